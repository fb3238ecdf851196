"""The display of one image under each pair of values of two parameters."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring

from .._input.inputs import read_files, read_one_image
from .._numeric.labels import paint
from .._numeric.ranges import to_rgb8
from .._prediction.binding import segment_image
from ..metrics import adjusted_rand_scorer
from ._axes import DisplayMixin, format_count, get_axes_grid, show_image


class ParameterGridDisplay(DisplayMixin):
    """One image in its classes' colours, across a grid of two parameters, with the scores.

    The best score is in bold.

    Parameters
    ----------
    param_grid : dict
        The values of the parameter of the rows, and then of that of the columns.
    labels : list of ndarray of shape (h, w)
        The classes in each cell, row by row.
    palettes : list of ndarray of shape (n_classes, c)
        Their colours.
    scores : ndarray of shape (n_rows, n_columns)
        The score of each cell.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes of shape (n_rows, n_columns)
        The cells.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_colorseg import HierarchicalHistogramClusterer
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.plotting import ParameterGridDisplay
    >>> image, mask = make_seedlings()
    >>> grid = {"radius": [2, 8], "spatial_weight": [0, 0.4, 0.8]}
    >>> clusterer = HierarchicalHistogramClusterer()
    >>> ParameterGridDisplay.from_estimator(clusterer, image, mask, param_grid=grid).scores.shape
    (2, 3)
    """

    def __init__(
        self,
        param_grid: Mapping[str, Sequence[Any]],
        labels: Sequence[np.ndarray],
        palettes: Sequence[np.ndarray],
        scores: np.ndarray,
    ) -> None:
        self.param_grid = param_grid
        self.labels = labels
        self.palettes = palettes
        self.scores = scores

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: Any,
        y: Any = None,
        *,
        param_grid: Mapping[str, Sequence[Any]],
        scoring: Any = None,
        ax: Any = None,
    ) -> ParameterGridDisplay:
        """Fit a copy of an estimator to an image for each cell, and plot the results.

        Parameters
        ----------
        estimator : estimator
            An estimator or pipeline that labels images. It need not be fitted.
        image : array, Pillow image or path
            One image.
        y : array or path, default=None
            Its true mask, which is passed to ``fit`` and to the scorer.
        param_grid : dict
            Two parameters' names, each with a list of values. The first makes the rows.
        scoring : callable, default=None
            A scorer from :mod:`~sklearn_colorseg.metrics`. By default it is the adjusted
            Rand index if there is a mask, and otherwise the estimator's ``score``.
        ax : matplotlib Axes or one for each cell, default=None
            Where to draw. A single Axes is divided.

        Returns
        -------
        ParameterGridDisplay
            The plotted display.
        """
        is_pair = isinstance(param_grid, Mapping) and len(param_grid) == 2
        if not (is_pair and all(map(_is_nonempty_sequence, param_grid.values()))):
            raise ValueError(
                "param_grid must give a list of values for each of two parameters, as in "
                f"{{'radius': [2, 8], 'spatial_weight': [0, 0.5]}}; got {param_grid!r}."
            )
        if scoring is None and y is not None:
            scoring = adjusted_rand_scorer
        scorer = check_scoring(estimator, scoring)
        image = read_files(image)
        read_one_image(image)
        labels = []
        palettes = []
        scores = []
        for values in product(*param_grid.values()):
            settings = clone(dict(zip(param_grid, values, strict=True)), safe=False)
            model = clone(estimator).set_params(**settings).fit(image, y)
            result = segment_image(model, image)
            labels.append(result.labels)
            palettes.append(result.get_display_palette())
            scores.append(scorer(model, image, y))
        shape = [len(values) for values in param_grid.values()]
        return cls(param_grid, labels, palettes, np.reshape(scores, shape)).plot(ax)

    def plot(self, ax: Any = None) -> ParameterGridDisplay:
        """Draw the cells.

        Parameters
        ----------
        ax : matplotlib Axes or one for each cell, default=None
            Where to draw. A single Axes is divided.

        Returns
        -------
        ParameterGridDisplay
            This display.
        """
        n_rows, n_columns = self.scores.shape
        height, width = self.labels[0].shape
        side = min(3.6, 13 / n_columns)
        size = side * n_columns + 0.3, (np.clip(side * height / width, 1, 5) + 0.3) * n_rows + 0.3
        axes = get_axes_grid(ax, n_rows, n_columns, figsize=size)
        for cell, labels, palette, score in zip(
            axes.flat, self.labels, self.palettes, self.scores.flat, strict=True
        ):
            rgb_image = paint(labels, to_rgb8(palette))
            count = len(palette)
            show_image(cell, rgb_image, labels, f"{score:.3f} with {format_count(count, 'label')}")
            is_best = score == np.nanmax(self.scores)
            cell.title.set(size="medium", weight="bold" if is_best else "normal")
        edges = [cell.yaxis for cell in axes[:, 0]], [cell.xaxis for cell in axes[-1]]
        for edge, (name, values) in zip(edges, self.param_grid.items(), strict=True):
            for axis, value in zip(edge, values, strict=True):
                axis.set_label_text(f"{name.rpartition('__')[2]} = {value}", parse_math=False)
        return self._store_axes(axes)


def _is_nonempty_sequence(values: Any) -> bool:
    return isinstance(values, list | tuple | range | np.ndarray) and len(values) > 0
