"""The interface that the quantizer and the clusterer share, and their fitted state."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags

from .._input.data_arrays import is_data_frame
from .._input.inputs import Weights, read_input, read_weights
from .._input.pixels import Pixels, iterate_images, restore_layout, split_labels
from .._input.sampling import Summarizer, draw_seed, summarize
from .._input.space import WorkingSpace
from .._numeric.ranges import describe_range_mismatch
from .._prediction.binding import BoundModel, Purpose, create_template
from .._prediction.strips import (
    Ditherer,
    LabelingResult,
    Model,
    adapt_model_to_layout,
    label_images,
    label_raster,
    paint_images,
)
from .._validation import check_n_jobs
from .channels import warn_of_range_mismatch
from .output import PixelTransformerMixin
from .summary import InputSpec, Summary

_PRIVATE_STATE = ("_model", "_summary", "_smooth_share")


class ColorClusterer(PixelTransformerMixin, ClusterMixin, BaseEstimator, metaclass=ABCMeta):
    """Holds a fitted model and applies it. Subclasses implement the training."""

    color_space: str | None
    compute_labels: bool
    n_jobs: int | None
    _summary: Summary
    _model: Model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the classes of `X`.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels. Several images share one model.
        y : None
            Ignored.
        sample_weight : array-like, default=None
            A weight for each pixel, laid out like the labels or flat.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, sample_weight, is_partial=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add `X` to all that was seen so far, and learn the classes again.

        The estimator keeps a bounded sample of every call's pixels, so the order of the
        calls matters only by chance. A call may renumber the classes. `labels_` are
        those of `X`, and `counts_` is an estimate for all calls together. `color_space`
        and any `bin_width` cannot change between calls.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            More pixels, such as the next tile.
        y : None
            Ignored.
        sample_weight : array-like, default=None
            A weight for each pixel, laid out like the labels or flat.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, sample_weight, is_partial=True)

    def predict(self, X: Any) -> Any:
        """Predict the class index of each pixel.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels, with the channels that the fit had.

        Returns
        -------
        ndarray or list of ndarray
            The int32 labels, without the channel axis. Masked pixels get -1. A dask
            array gives a lazy one.
        """
        data = self._read_fitted(X)
        return restore_layout(label_images(self._model, data, self.n_jobs), data)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit to `X`, and label it.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels.
        y : None
            Ignored.
        sample_weight : array-like, default=None
            A weight for each pixel, laid out like the labels or flat.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`predict`.
        """
        if self.compute_labels:
            return self.fit(X, sample_weight=sample_weight).labels_
        data, _ = self._read_and_fit(X, sample_weight=sample_weight)
        return restore_layout(label_images(self._model, data, self.n_jobs), data)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the channels that :meth:`transform` returns: the colours.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input's channels.

        Returns
        -------
        ndarray of str
            One name for each column of `palette_`.
        """
        names = self._get_input_names(input_features)
        n_colors = self.palette_.shape[1]
        if self._model.space.n_colors:
            return names[:n_colors]
        return np.array([f"x{channel}" for channel in range(n_colors)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def check_parameters(self) -> None: ...

    @abstractmethod
    def _create_summarizer(self, input_spec: InputSpec, previous: Any) -> Summarizer[Any]:
        """`previous` is the summary of earlier calls of `partial_fit`, or None."""

    @abstractmethod
    def _learn(
        self, summary: Any, rng: np.random.Generator, data: Pixels, weights: Weights | None
    ) -> LabelingResult:
        """Train a model, and count its classes: in `data` or, with no `weights`, in `summary`."""

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        data = self._read_fitted(X, allows_windows=True)
        label = partial(label_raster, adapt_model_to_layout(self._model, data), n_jobs=self.n_jobs)
        for image in iterate_images(data):
            warnings = describe_range_mismatch(image.data_range, self.data_range_)
            template = create_template(self, warnings=warnings)
            yield BoundModel(image, template, label, self._model.halo_width, self.n_jobs)

    def _get_space(self) -> WorkingSpace:
        return self._model.space

    def _create_ditherer(self, data: Pixels) -> Ditherer | None:
        return None

    def _transform(self, X: Any) -> Any:
        data = self._read_fitted(X)
        return paint_images(self._model, data, self.n_jobs, (), self._create_ditherer(data))

    def _fit_transform(self, X: Any, y: Any, **params: Any) -> Any:
        data, labels = self._read_and_fit(X, **params)
        return paint_images(self._model, data, self.n_jobs, labels, self._create_ditherer(data))

    def _fit(self, X: Any, sample_weight: Any, is_partial: bool) -> Self:
        self.check_parameters()
        # A large file stays on disk if no array of its size is needed.
        allows_windows = not self.compute_labels and sample_weight is None
        if previous := getattr(self, "_summary", None) if is_partial else None:
            data = self._read_same_channels(X, allows_windows)
            input_spec = previous.input_spec.extend_with(data, self.color_space)
            rng = deepcopy(self._rng)
        else:
            data = read_input(X, self.n_jobs, allows_windows)
            input_spec = InputSpec.from_data(data, self.color_space, is_partial)
            rng = np.random.default_rng(draw_seed(getattr(self, "random_state", 0)))
        weights = read_weights(sample_weight, data)
        summarizer = self._create_summarizer(input_spec, previous)
        summary = summarize(summarizer, data.images, weights, rng, self.n_jobs, previous)
        if not (is_partial or sample_weight is None or len(summary.sample)):
            raise ValueError("sample_weight is zero, or under 1e-30, for every pixel not masked.")
        if not previous:
            warn_of_range_mismatch(data, input_spec.data_range)
            for name in [n for n in vars(self) if n.endswith("_") or n in _PRIVATE_STATE]:
                delattr(self, name)
            self._check_channels(X, data.prototype.n_channels, reset=True)
        model, labels, self.counts_ = self._learn(
            summary, rng, data, None if is_partial else weights
        )
        self._summary = summary
        self._rng: np.random.Generator = rng
        self._model = model
        self.palette_ = model.palette.copy()
        self.n_clusters_ = len(model.palette)
        column_count = self.n_features_in_ + (model.palette.shape[1] > data.n_bands)  # With alpha.
        self.cluster_centers_ = model.space.to_public(model.centers)[:, :column_count]
        self.data_range_ = model.space.data_range
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = restore_layout(labels or label_images(model, data, self.n_jobs), data)
        return self

    def _read_and_fit(self, X: Any, **params: Any) -> tuple[Pixels, list[np.ndarray]]:
        """Fit, and return the parsed input and any labels, so that neither is computed twice."""
        check_n_jobs(self.n_jobs)
        data = read_input(X, self.n_jobs)
        self.fit(X if is_data_frame(X) else data, **params)
        if self.compute_labels and not data.is_tiled:
            return data, split_labels(self.labels_, data)
        return data, []
