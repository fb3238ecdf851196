"""Run any scikit-learn estimator on pixels, keeping the images' layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from .._base.output import OutputMixin, PixelTransformerMixin
from .._input.data_arrays import is_data_frame
from .._input.inputs import expand_paths, read_pixels, read_weights
from .._input.pixels import Pixels, iterate_images, restore_layout, transform_images
from .._input.raster import Raster
from .._numeric.moments import compute_mean_colors
from .._numeric.ranges import round_to
from .._prediction.binding import BoundModel, Purpose, check_labels, create_template, get_final_step
from .._prediction.outputs import predict_masks
from .._validation import check_number
from .routing import RoutingMixin, estimator_has
from .training import RowSelection, select_labeled_rows, subsample_rows

_CLASSIFIER_SAMPLE_SIZE = 20_000
_TRANSDUCTIVE_SAMPLE_SIZE = 5_000
"""A clusterer without ``predict`` may need memory for each pair of rows."""


class _OptionalTransformMixin:
    # Defined in a plain class, because scikit-learn's set_output wraps its subclasses' methods.
    transform = available_if(estimator_has("transform"))(OutputMixin.transform)
    fit_transform = available_if(estimator_has("transform"))(OutputMixin.fit_transform)


class PerPixel(
    _OptionalTransformMixin, RoutingMixin, PixelTransformerMixin, MetaEstimatorMixin, BaseEstimator
):
    """Make a scikit-learn transformer, clusterer or classifier work on images.

    The wrapped estimator trains on the rows that :class:`HilbertSampler` chose, or on those
    that are not masked. A transformer's output replaces the values that later steps
    cluster by, while their palettes stay in the image's own colours. A clusterer's labels
    come back in the images' shape. A classifier learns from masks, and predicts masks.

    Parameters
    ----------
    estimator : estimator
        A transformer, clusterer or classifier of tables. If a clusterer has no ``predict``,
        a pixel takes the label of the nearest training pixel.
    sample_size : int, "auto" or None, default="auto"
        About how many of those rows to train on, spread evenly over them. A rare label
        keeps at least 1% of the sample. None is all. "auto" is 20,000 labelled pixels for
        an estimator that needs masks, 5,000 for a clusterer without ``predict``, and otherwise all.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    classes_ : ndarray of shape (n_classes,) or (n_classes, 3)
        For a classifier, the masks' values or colours.
    palette_ : ndarray of shape (n_classes, n_colors)
        The mean colour of each class's training pixels.
    counts_ : ndarray of shape (n_classes,)
        The number of training pixels in each class, or their weight.
    n_clusters_ : int
        The number of classes. A transformer has none of these three.
    n_features_in_ : int
        The number of channels, with features and without alpha.

    Examples
    --------
    >>> from skimage.data import coffee
    >>> from sklearn.cluster import KMeans
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_colorseg import HilbertSampler, PerPixel
    >>> make_pipeline(HilbertSampler(5), PerPixel(KMeans(4))).fit_predict(coffee()).shape
    (400, 600)
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> image, mask = make_seedlings()
    >>> PerPixel(DecisionTreeClassifier()).fit(image, mask).predict(image).dtype
    dtype('bool')
    """

    def __init__(self, estimator: Any, *, sample_size: int | str | None = "auto") -> None:
        self.estimator = estimator
        self.sample_size = sample_size

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of the estimator to the training pixels.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : array, path or list of them, default=None
            For an estimator that needs targets, a mask for each image: boolean, 0/255, integers
            or colours. Negative and masked values mean unknown. Other estimators ignore it.
        sample_weight : array-like, default=None
            A weight for each pixel, for an estimator that takes weights.
        **params : dict
            Passed to the estimator, or routed to it.

        Returns
        -------
        PerPixel
            The fitted wrapper.
        """
        check_number(
            "sample_size", self.sample_size, 1, integer=True, allowed_values=["auto", None]
        )
        pixels = read_pixels(X)
        params = self._route_params("fit", sample_weight, params)
        pixel_indices = [raster.get_training_rows() for raster in pixels.rasters]
        selection = RowSelection(pixel_indices)
        size = self.sample_size
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_classifier(self.estimator) or (y is not None and _requires_targets(self.estimator)):
            classes = getattr(self.estimator, "classes_", None) if is_frozen else None
            selection = select_labeled_rows(y, pixels, pixel_indices, classes)
        if size == "auto":
            size = None if selection.classes is None else _CLASSIFIER_SAMPLE_SIZE
            if hasattr(self.estimator, "fit_predict") and not hasattr(self.estimator, "predict"):
                size = _TRANSDUCTIVE_SAMPLE_SIZE
        selection = subsample_rows(selection, int(size)) if size else selection

        self._check_channels(X, pixels.shape[1], reset=True)
        self.data_range_ = pixels.data_range
        self._classes = selection.classes
        # KMeans predicts only in the dtype that it was fitted in.
        centers = (
            getattr(get_final_step(self.estimator), "cluster_centers_", None) if is_frozen else None
        )
        self._dtype = getattr(centers, "dtype", np.result_type(self.data_range_.dtype, np.float32))
        table, params = self._gather_rows(pixels, selection, params)
        self.estimator_ = self.estimator
        if not is_frozen:
            self.estimator_ = clone(self.estimator).fit(table, *selection.get_targets(), **params)
        if hasattr(self, "predict"):
            pairs = zip(pixels.rasters, selection.pixel_indices, strict=True)
            colors = np.concatenate(
                [r.take(kept).convert_colors(self.data_range_) for r, kept in pairs]
            )
            self._fit_palette(table, colors, selection, params.get("sample_weight"))
        return self

    @available_if(estimator_has("predict", "fit_predict"))
    def predict(self, X: Any) -> Any:
        """Label every pixel.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.

        Returns
        -------
        ndarray or list of ndarray
            The labels, without the channel axis. Masked pixels get -1. A classifier gives
            values from `classes_`, in a masked array if any pixel is masked.
        """
        pixels = self._read_fitted(X)
        return predict_masks(self.__colorseg_bind__(pixels, "predict"), pixels)

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Give every pixel the probability of each class.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.

        Returns
        -------
        ndarray or list of ndarray
            The classes are along the last axis. Masked pixels get NaN.
        """
        pixels = self._read_fitted(X)
        method = self.estimator_.predict_proba
        flat = (
            (r, self._apply_to_valid_rows(method, r, np.float64(np.nan))) for r in pixels.rasters
        )
        return restore_layout(
            [values.reshape(*raster.shape, -1) for raster, values in flat], pixels
        )

    @available_if(estimator_has("predict", "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Fit to `X`, and label it.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : array, path or list of them, default=None
            As in :meth:`fit`.
        sample_weight : array-like, default=None
            A weight for each pixel.
        **params : dict
            Passed to the estimator, or routed to it.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`predict`.
        """
        return self.fit(X := expand_paths(X), y, sample_weight, **params).predict(X)

    @available_if(estimator_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Return the wrapped estimator's score on the pixels that are not masked or unknown.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : array, path or list of them, default=None
            As in :meth:`fit`.
        sample_weight : array-like, default=None
            A weight for each pixel.
        **params : dict
            Passed to the estimator, or routed to it.

        Returns
        -------
        float
            Higher is better.
        """
        pixels = self._read_fitted(X)
        selection = RowSelection([np.flatnonzero(~raster.is_masked) for raster in pixels.rasters])
        if self._classes is not None:
            selection = select_labeled_rows(y, pixels, selection.pixel_indices, self._classes)
        table, params = self._gather_rows(
            pixels, selection, self._route_params("score", sample_weight, params)
        )
        return float(self.estimator_.score(table, *selection.get_targets(), **params))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the transformed table.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input's channels.

        Returns
        -------
        ndarray of str
            The wrapped transformer's names.
        """
        names = self._get_input_names(input_features)
        return np.asarray(self.estimator_.get_feature_names_out(names))

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        for image in iterate_images(self._read_fitted(X, allows_windows=True)):
            yield BoundModel(image, create_template(self, self._classes), self._predict_raster)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.positive_only = get_tags(self.estimator).input_tags.positive_only
        tags.target_tags.required = is_classifier(self.estimator)
        if not hasattr(self.estimator, "transform"):
            tags.transformer_tags = None
        return tags

    def _gather_rows(
        self, pixels: Pixels, selection: RowSelection, params: dict[str, Any]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the table of the selected rows, and `params` with their weights."""
        for key, value in params.items():
            if key.rpartition("__")[2] == "sample_weight" and value is not None:
                pairs = zip(read_weights(value, pixels), selection.pixel_indices, strict=True)
                params = params | {key: np.concatenate([np.asarray(w)[kept] for w, kept in pairs])}
        rasters = map(Raster.take, pixels.rasters, selection.pixel_indices, strict=False)
        return np.concatenate([self._to_table(raster) for raster in rasters]), params

    def _predict_raster(self, raster: Raster) -> np.ndarray:
        def predict(table: np.ndarray) -> Any:
            labels = self._predictor.predict(table)
            if self._classes is None or self._classes.ndim > 1:
                return labels
            return np.searchsorted(self._classes, np.ravel(labels))

        labels = self._apply_to_valid_rows(predict, raster, np.int32(-1))
        return check_labels(labels, self.palette_).reshape(raster.shape)

    def _fit_palette(
        self,
        table: np.ndarray,
        colors: np.ndarray,
        selection: RowSelection,
        weights: np.ndarray | None,
    ) -> None:
        self._predictor = fitted = self.estimator_
        if selection.classes is not None:
            self.classes_ = selection.classes
            labels = np.concatenate(selection.codes)
            self.n_clusters_ = len(selection.classes)
        else:
            if not hasattr(fitted, "predict"):
                from sklearn.neighbors import KNeighborsClassifier

                self._predictor = KNeighborsClassifier(1).fit(table, fitted.labels_)
            has_labels = hasattr(fitted, "labels_") and not isinstance(fitted, FrozenEstimator)
            labels = fitted.labels_ if has_labels else fitted.predict(table)
            self.n_clusters_ = _count_classes(fitted, labels)
        kept = labels >= 0  # Some clusterers label outliers -1.
        labels = labels[kept]
        weights = None if weights is None else weights[kept]
        self.counts_ = np.bincount(labels, weights, self.n_clusters_)
        means = compute_mean_colors(colors[kept], labels, weights, self.n_clusters_)
        self.palette_ = round_to(means, self.data_range_.dtype)

    def _to_table(self, raster: Raster) -> np.ndarray:
        """Return a float table in the fitted data range. Unsigned integers could underflow."""
        table = np.asarray(Pixels((raster,), "table"))
        table = table.astype(self._dtype, copy=False)
        factor = self.data_range_.get_factor(raster.data_range) if raster.uses_colors else 1
        return table if factor == 1 else table * factor

    def _apply_to_valid_rows(
        self, method: Callable[[np.ndarray], Any], raster: Raster, fill: np.generic
    ) -> np.ndarray:
        """Call `method` on the valid rows of `raster`, and set masked rows to `fill`."""
        table = self._to_table(raster)
        if raster.valid is not None:
            # Estimators reject an empty table, so pass a dummy row to get the output width.
            table = table[raster.valid.ravel()] if raster.n_valid else np.zeros_like(table[:1])
        values = method(table)
        values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, fill.dtype)
        if raster.valid is None:
            return values
        result = np.full((raster.size, *values.shape[1:]), fill)
        result[raster.valid.ravel()] = values[: raster.n_valid]
        return result

    def _transform(self, X: Any) -> Any:
        pixels = self._read_fitted(X, allows_windows=isinstance(X, Pixels))
        is_plain_table = pixels.layout == "table" and not isinstance(X, Pixels)
        if is_plain_table and pixels.rasters[0].valid is None:
            result = self.estimator_.transform(self._to_table(pixels.rasters[0]))
            # The wrapped estimator received no column names. The wrapper restores them.
            return np.asarray(result) if is_data_frame(result) else result

        def transform_raster(raster: Raster) -> Raster:
            values = self._apply_to_valid_rows(self.estimator_.transform, raster, np.float32(0))
            if not np.isfinite(values).all():
                raise ValueError(
                    f"{type(self.estimator).__name__} returned NaN, or values beyond float32. "
                    "PerPixel's estimator must return finite float32 values."
                )
            return replace(raster, features=np.ascontiguousarray(values.T), uses_colors=False)

        return transform_images(transform_raster, pixels, halo_width=0)

    def _fit_transform(self, X: Any, y: Any, **params: Any) -> Any:
        return self.fit(X := expand_paths(X), y, **params)._transform(X)


def _requires_targets(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return any(_requires_targets(step) for _, step in estimator.steps if hasattr(step, "fit"))
    return isinstance(estimator, SelectorMixin) or get_tags(estimator).target_tags.required


def _count_classes(clusterer: Any, labels: np.ndarray) -> int:
    """Count the classes that a clusterer can predict, even those that no training pixel has."""
    clusterer = get_final_step(clusterer)
    labels = getattr(clusterer, "subcluster_labels_", labels)
    centers = getattr(clusterer, "cluster_centers_", getattr(clusterer, "means_", ()))
    return max(int(labels.max(initial=-1)) + 1, len(centers))
