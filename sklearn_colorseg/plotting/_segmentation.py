"""The display of one image's classes or regions."""

from typing import Any

import numpy as np

from .._input.images import read_array
from .._masks.alignment import align_mask, check_mask_shape
from .._masks.inputs import list_masks
from .._masks.reading import read_mask
from .._numeric.labels import compute_shares, count_labels, paint, to_keys
from .._numeric.moments import compute_mean_colors
from .._numeric.ranges import to_rgb8
from .._prediction.binding import get_final_step, segment_image
from .._regions.estimator import ConnectedRegions
from ._axes import DisplayMixin, add_legend, format_count, get_axes_grid, show_image
from ._errors import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    MISCLASSIFIED,
    TRUE_POSITIVE,
    classify_pixel_outcomes,
    factorize_names,
)

_MAX_LEGEND_ENTRIES = 24
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_OUTCOME_STYLES = {
    TRUE_POSITIVE: ("Found", (160, 160, 160)),
    FALSE_NEGATIVE: ("Missed", (0, 114, 178)),
    FALSE_POSITIVE: ("Added", (230, 159, 0)),
    MISCLASSIFIED: ("Confused", (204, 121, 167)),
}


class SegmentationDisplay(DisplayMixin):
    """An image with its classes outlined, beside the image in its classes' colours.

    Classes that have names are listed with their shares. Given a true mask, a third panel
    marks what was missed, what was added, and what was confused with another class.

    Parameters
    ----------
    image : ndarray of shape (h, w, c)
        The colours.
    labels : ndarray of shape (h, w)
        The class of each pixel, or -1.
    palette : ndarray of shape (n_classes, c)
        The colour of each class.
    names : array-like of shape (n_classes,), default=None
        The name of each class. Labels that share a name share a colour.
    y : array or path, default=None
        The true mask. Negative and masked values mean unknown. If its values are not among
        `names`, each is paired with the class that overlaps it best, and any further
        class counts as the value that most of its pixels have.
    background : object, default=None
        The background value in `y`. By default it is False, 0 or black, or
        the most frequent value if there are several and none is that.
    are_regions : bool, default=False
        Whether each label is a region, to be counted as one.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
        The two panels, or three with `y`.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_colorseg import HierarchicalHistogramClusterer
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.plotting import SegmentationDisplay
    >>> image, mask = make_seedlings()
    >>> clusterer = HierarchicalHistogramClusterer().fit(image)
    >>> len(SegmentationDisplay.from_estimator(clusterer, image, mask).ax_)
    3
    """

    def __init__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        palette: np.ndarray,
        *,
        names: Any = None,
        y: Any = None,
        background: Any = None,
        are_regions: bool = False,
    ) -> None:
        self.image = image
        self.labels = labels
        self.palette = palette
        self.names = names
        self.y = y
        self.background = background
        self.are_regions = are_regions

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: Any,
        y: Any = None,
        *,
        background: Any = None,
        ax: Any = None,
        outlines: bool = True,
    ) -> SegmentationDisplay:
        """Apply a model to an image, and plot the result.

        Parameters
        ----------
        estimator : estimator
            A fitted clusterer, classifier, labeler or ``ConnectedRegions``, or a pipeline or
            search that ends in one.
        image : array, Pillow image or path
            One image.
        y : array or path, default=None
            Its true mask.
        background : object, default=None
            The background value in `y`, if that is not False, 0 or black.
        ax : matplotlib Axes or one for each panel, default=None
            Where to draw. A single Axes is divided.
        outlines : bool, default=True
            Whether to outline the classes on the image.

        Returns
        -------
        SegmentationDisplay
            The plotted display.
        """
        result = segment_image(estimator, image)
        raster = result.raster
        colors = raster.data[..., : raster.n_colors].astype(raster.dtype, copy=False)
        if y is not None:
            y = align_mask(read_mask(list_masks(y, [result.labels.shape])[0]), raster)
        are_regions = isinstance(get_final_step(estimator), ConnectedRegions)
        return cls(
            colors,
            result.labels,
            result.convert_palette(),
            names=result.names,
            y=y,
            background=background,
            are_regions=are_regions,
        ).plot(ax, outlines=outlines)

    def plot(self, ax: Any = None, *, outlines: bool = True) -> SegmentationDisplay:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or one for each panel, default=None
            Where to draw. A single Axes is divided.
        outlines : bool, default=True
            Whether to outline the classes on the image.

        Returns
        -------
        SegmentationDisplay
            This display.
        """
        labels = self.labels
        count = len(self.palette)
        names = None if self.names is None else to_keys(np.asarray(self.names))
        if labels.max() >= count:
            raise ValueError(
                f"labels must be below {count}, the length of palette; got {labels.max()}."
            )
        if names is not None and len(names) != count:
            raise ValueError(
                f"names must have {count} entries, one per palette colour; got {len(names)}."
            )
        outcomes = None
        if self.y is not None:
            mask = check_mask_shape(read_mask(list_masks(self.y, [labels.shape])[0]), labels.shape)
            outcomes = classify_pixel_outcomes(labels, count, names, mask, self.background)

        n_panels, side = (2, 5) if outcomes is None else (3, 4.4)
        height = np.clip(side * labels.shape[0] / labels.shape[1], 1, 8)
        height += 1.1 if names or outcomes is not None else 0.5
        (axes,) = get_axes_grid(ax, 1, n_panels, figsize=(side * n_panels, height))
        data_range = read_array(self.image, alpha=False).data_range
        original = to_rgb8(self.image, data_range)
        show_image(axes[0], original, labels, "Image")
        if outlines:
            _draw_outlines(axes[0], labels)
        # The palette is in the fitted data range, which may differ from this image's.
        colors = to_rgb8(
            self.palette, data_range if self.palette.dtype == self.image.dtype else None
        )
        self._show_classes(axes[1], colors, names)
        if outcomes is not None:
            _show_errors(axes[2], original, outcomes)
        return self._store_axes(axes)

    def _show_classes(self, ax: Any, colors: np.ndarray, names: list[Any] | None) -> None:
        if names:
            unique_names, classes = factorize_names(names)
            areas = count_labels(self.labels.ravel(), len(names))
            means = compute_mean_colors(colors, classes, areas.clip(1), len(unique_names))
            legend_colors = np.rint(means).astype(np.uint8)
            shares = compute_shares(np.bincount(classes, areas), 0.0)
            texts = [
                f"{name}: {share:.1%}"
                + (f" in {format_count(int(n), 'region')}" if self.are_regions else "")
                for name, share, n in zip(unique_names, shares, np.bincount(classes), strict=True)
            ]
            if len(texts) <= _MAX_LEGEND_ENTRIES:
                add_legend(ax, legend_colors, texts)
            colors = legend_colors[classes]
        title = format_count(len(colors), "region" if self.are_regions else "class")
        show_image(ax, paint(self.labels, colors), self.labels, title)


def _draw_outlines(ax: Any, labels: np.ndarray) -> None:
    from skimage.segmentation import find_boundaries

    # An outline one pixel wide would vanish when a large image is downsampled.
    step = 1 + max(labels.shape) // 1000
    edges = find_boundaries(labels[::step, ::step] + 1, mode="inner", background=-1)
    yellow = np.array([255, 240, 0, 200], np.uint8)
    ax.imshow(edges[..., None] * yellow, extent=ax.images[-1].get_extent())


def _show_errors(ax: Any, original: np.ndarray, outcomes: np.ndarray) -> None:
    counts = count_labels(outcomes.ravel().astype(np.int32), MISCLASSIFIED + 1)
    shown_outcomes = [
        outcome for outcome in _OUTCOME_STYLES if outcome != MISCLASSIFIED or counts[outcome]
    ]
    rgb_image = (original[..., 1:2] // 6 + 213).repeat(3, axis=2)  # A faded copy, for context.
    for outcome in shown_outcomes:
        rgb_image[outcomes == outcome] = _OUTCOME_STYLES[outcome][1]
    show_image(ax, rgb_image, outcomes, "Against the mask")
    texts = [
        f"{_OUTCOME_STYLES[outcome][0]}: {counts[outcome] / counts.sum():.2%}"
        for outcome in shown_outcomes
    ]
    add_legend(ax, [_OUTCOME_STYLES[outcome][1] for outcome in shown_outcomes], texts)
