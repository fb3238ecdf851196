"""Map clusters to labels, using masks or reference colours."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._input.colors import parse_reference_colors
from .._input.inputs import read_files, read_input, read_pixels, require_images
from .._input.pixels import Pixels
from .._input.space import WorkingSpace
from .._masks.classes import merge_masks
from .._masks.inputs import read_masks
from .._masks.mask import Mask
from .._names.regions import ColorRegions
from .._names.samples import convert_sample, create_space, sample_image
from .._numeric.labels import remap_labels, to_keys
from .._numeric.ranges import DataRange, round_to, to_rgb8
from .._prediction.binding import (
    BoundModel,
    Purpose,
    Segmentation,
    bind_model,
    create_template,
    get_final_step,
    segment,
)
from .._prediction.outputs import compute_mean_iou, count_confusion, predict_masks, tabulate_shares
from .per_image import PerImage

# A label is significant if it has this many pixels, and this share of the pixels outside the
# most frequent label. Blended values along an anti-aliased edge fall below these thresholds.
_MIN_SIGNIFICANT_PIXELS, _MIN_SIGNIFICANT_SHARE = 25, 0.05
_BRIGHTNESS_WEIGHT = 0.2
"""Small beside the ratios of the bands, but enough to part white from black."""


class MaskLabeler(MetaEstimatorMixin, BaseEstimator):
    """Turn a clusterer's numbered classes into masks, such as plant and soil.

    With masks, each class takes the label that most of its pixels have. Several classes
    may take one label. It is an error if no class takes a significant label of the masks. If
    each image has its own classes, as with :class:`PerImage`, a class takes the label of the
    training class of nearest colour, where brightness counts little, so sunlit and shaded leaves
    count as the same.

    With `colors`, a class takes the name whose region holds its colour, as a pixel does in
    :class:`PixelClassifier`. An approximate colour, such as "green", suffices. In images that are
    not RGB, it takes the name of the nearest colour.

    Parameters
    ----------
    estimator : estimator
        A clusterer of images, a :class:`PerImage`, or a pipeline that ends in one.
    colors : dict, default=None
        A colour, or a list of them, for each name: CSS names, or values in the image's
        units. If it is given, masks are not used.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    classes_ : ndarray of shape (n_labels,) or (n_labels, 3)
        The masks' values or colours, or the names in `colors`.
    palette_ : ndarray of shape (n_labels, n_colors)
        The colour that displays give each label: the mean of the classes under it in the
        masks, or its first reference colour.

    Examples
    --------
    >>> from sklearn_colorseg import HierarchicalHistogramClusterer, MaskLabeler
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> image, mask = make_seedlings()
    >>> labeler = MaskLabeler(HierarchicalHistogramClusterer()).fit([image], [mask])
    >>> labeler.predict(make_seedlings(random_state=1)[0]).dtype
    dtype('bool')
    >>> labeler.set_params(colors={"leaf": "olivedrab", "soil": "#6b5440"}).fit(image)
    MaskLabeler(...)
    >>> round(labeler.cover(image)["leaf"][0], 2)
    0.04
    """

    def __init__(self, estimator: Any, *, colors: Mapping[Any, Any] | None = None) -> None:
        self.estimator = estimator
        self.colors = colors

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the estimator, and map its classes to labels.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : array, path or list of them, default=None
            A mask for each image: boolean, 0/255, integers or colours. Negative and
            masked values mean unknown, so a few strokes are enough.

        Returns
        -------
        MaskLabeler
            The fitted labeler.
        """
        if self.colors is None and y is None:
            raise ValueError(
                "MaskLabeler needs masks, as in fit(images, masks), or reference colours, "
                "as in colors={'leaf': 'green', 'soil': 'brown'}."
            )
        X = read_files(X)
        pixels = read_pixels(X)
        require_images(pixels, "MaskLabeler")
        self.data_range_ = pixels.data_range
        masks = merge_masks(read_masks(y, pixels)) if self.colors is None else []
        self.__dict__.pop("classes_", None)  # A failed refit must leave the labeler unfitted.
        self.estimator_ = clone(self.estimator).fit(X, None)
        self._cluster_to_label: np.ndarray | None = None
        if self.colors is None:
            self._fit_from_masks(segment(self.estimator_, X), masks)
        else:
            self._fit_from_colors(self.colors, pixels)
        return self

    def predict(self, X: Any) -> Any:
        """Return a mask for each image.

        Parameters
        ----------
        X : image, stack or collection
            The images.

        Returns
        -------
        ndarray or list of ndarray
            Values from `classes_`. An image with masked pixels gives a masked array.
        """
        X = read_files(X)
        return predict_masks(bind_model(self, X), read_input(X))

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit to the images, and return their masks.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : array, path or list of them, default=None
            As in :meth:`fit`.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`predict`.
        """
        X = read_files(X)
        return self.fit(X, y).predict(X)

    def cover(self, X: Any) -> dict[Any, list[float]]:
        """Tabulate the share of each image that each label covers.

        Parameters
        ----------
        X : image, stack or collection
            The images. Files are read one at a time. Masked pixels do not count.

        Returns
        -------
        dict of lists
            A column for each of `classes_`, with a row for each image.
            ``pandas.DataFrame`` takes it as it is.
        """
        return tabulate_shares(self, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean intersection over union of the labels, over all pixels.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : array, path or list of them
            Their true masks, with the values of `classes_`.
        sample_weight : array-like, default=None
            A weight for each pixel.

        Returns
        -------
        float
            From 0 to 1.
        """
        return compute_mean_iou(self, X, y, sample_weight)

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        check_is_fitted(self, "classes_")
        for bound in bind_model(self.estimator_, X):
            labels = self._cluster_to_label
            if labels is None:
                palette = self._convert_palette(bound.template)  # Empty for a masked image.
                labels = self._match_labels(palette) if len(palette) else np.zeros(1, int)
            template = create_template(self, self.classes_, warnings=bound.template.warnings)
            label_tile = partial(_label_clusters, bound.label_tile, labels)
            yield replace(bound, template=template, label_tile=label_tile, takes_known_labels=False)

    def _fit_from_masks(self, results: list[Segmentation], masks: list[Mask]) -> None:
        classes = masks[0].classes
        votes = [
            count_confusion(mask, result.labels, len(result.palette)).T
            for result, mask in zip(results, masks, strict=True)
        ]
        is_shared = not isinstance(get_final_step(self.estimator_), PerImage)
        palettes = list(map(self._convert_palette, results[:1] if is_shared else results))
        vote_counts = np.sum(votes, axis=0) if is_shared else np.concatenate(votes)
        has_votes = vote_counts.any(axis=1)
        if not has_votes.any():
            raise ValueError("The masks label no pixel: all of them are masked or unknown.")
        _check_labels_are_predicted(vote_counts[has_votes], classes)
        self.classes_ = classes
        sums = vote_counts.T @ np.concatenate(palettes)
        self.palette_ = round_to(sums / vote_counts.sum(axis=0).clip(1)[:, None], palettes[0].dtype)
        self._match_labels = partial(
            _match_nearest,
            self.data_range_,
            np.concatenate(palettes)[has_votes],
            vote_counts.argmax(axis=1)[has_votes],
        )
        if is_shared:
            self._cluster_to_label = np.where(
                has_votes, vote_counts.argmax(axis=1), self._match_labels(palettes[0])
            )

    def _fit_from_colors(self, colors: Any, pixels: Pixels) -> None:
        references, label_indices = parse_reference_colors(colors, pixels.n_bands, self.data_range_)
        if pixels.n_bands == 3 and self.data_range_.white:
            rgb = to_rgb8(references, replace(self.data_range_, source="declared"))
            samples = [sample_image(image).drop_features() for image in pixels.images]
            space = create_space(samples)
            regions = ColorRegions.from_colors(rgb, label_indices)
            regions = regions.move_borders(convert_sample(space, *samples), is_one_image=False)
            self._match_labels = partial(_match_regions, space, regions)
        else:
            self._match_labels = partial(
                _match_nearest, self.data_range_, references, label_indices
            )
        self.classes_ = np.array(list(colors))
        self.palette_ = references[np.unique(label_indices, return_index=True)[1]]

    def _convert_palette(self, result: Segmentation) -> np.ndarray:
        """Return the palette in the fit's range. Under PerImage, each image has its own."""
        return round_to(
            result.palette * self.data_range_.get_factor(result.data_range), self.data_range_.dtype
        )


def _label_clusters(label_tile: Any, labels: np.ndarray, raster: Any) -> np.ndarray:
    return remap_labels(label_tile(raster), labels)


def _match_regions(space: WorkingSpace, regions: ColorRegions, palette: np.ndarray) -> np.ndarray:
    return regions.label_colors(space.from_colors(palette).T)


def _match_nearest(
    data_range: DataRange, references: np.ndarray, label_indices: np.ndarray, palette: np.ndarray
) -> np.ndarray:
    """Return the label of the nearest reference, by the ratios of bands where there are any."""
    values = np.concatenate([references, palette], dtype=np.float64)
    if data_range.white and values.shape[1] > 1:
        values = values / data_range.white + 1 / 255
        brightness = np.linalg.norm(values, axis=1, keepdims=True)
        values = np.hstack([values / brightness, _BRIGHTNESS_WEIGHT * np.log(brightness)])
    distances = cdist(values[len(references) :], values[: len(references)])
    return np.asarray(label_indices[distances.argmin(axis=1)])


def _check_labels_are_predicted(vote_counts: np.ndarray, classes: np.ndarray) -> None:
    """Raise if a significant label (a column) has the most votes in no cluster (a row)."""
    label_sizes = vote_counts.sum(axis=0)
    is_unpredicted = label_sizes >= max(
        _MIN_SIGNIFICANT_PIXELS, _MIN_SIGNIFICANT_SHARE * (label_sizes.sum() - label_sizes.max())
    )
    is_unpredicted[vote_counts.argmax(axis=1)] = False
    if is_unpredicted.any():
        label_index = int(is_unpredicted.argmax())
        share = label_sizes[label_index] / label_sizes.sum()
        raise ValueError(
            f"The label {to_keys(classes)[label_index]!r} has {share:.1%} of the "
            "labelled pixels, but no class lies mostly in it, so it would never be predicted. "
            "Raise the estimator's n_clusters, or learn from the masks with a classifier in "
            "PerPixel. If the masks are strokes, read them with io.read_mask(path, strokes=True)."
        )
