"""The interface that the quantizer and the clusterer share, and their fitted state."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags

from .._input.frames import is_data_frame
from .._input.inputs import read_input
from .._input.pixels import Data, Pixels, get_prototype, restore_layout, split_labels
from .._input.space import WorkingSpace
from .._validation import check_n_jobs
from .labeling import LabelingResult, Model, label_images
from .output import PixelTransformerMixin
from .segmenter import BoundModel, Segmentation, segment_by_predict
from .summary import InputSpec, Summary


class ColorClusterer(PixelTransformerMixin, ClusterMixin, BaseEstimator, metaclass=ABCMeta):
    """Holds a fitted model and applies it. Subclasses implement the training."""

    color_space: str | None
    compute_labels: bool
    n_jobs: int | None
    _summary: Summary
    _model: Model

    @abstractmethod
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

    @abstractmethod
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
        names, n_colors = self._get_input_names(input_features), self.palette_.shape[1]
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

    def __colorseg_segment__(self, X: Any, dithered: bool) -> list[Segmentation]:
        return segment_by_predict(self, X)

    def __colorseg_bind__(self, image: Data, dithered: bool) -> BoundModel:
        prototype = get_prototype(self._read_fitted(image, allows_windows=True))
        result = Segmentation(prototype, np.empty(0), self.palette_, self.data_range_)
        return BoundModel(self._model, result, self.n_jobs)

    def _get_space(self) -> WorkingSpace:
        return self._model.space

    def _read_fit_input(self, X: Any, sample_weight: Any) -> Data:
        """Read the input of a fit. A large file stays on disk if no array of its size is needed."""
        return read_input(X, self.n_jobs, not self.compute_labels and sample_weight is None)

    def _read_partial_fit_input(self, X: Any, sample_weight: Any) -> tuple[Data, InputSpec]:
        """Read the input of `partial_fit`, with the InputSpec of its first call."""
        if not self.__sklearn_is_fitted__():
            data = self._read_fit_input(X, sample_weight)
            self._reset(X, data)
            return data, InputSpec.from_data(data, self.color_space, is_part=True)
        data = self._read_fitted(X, not self.compute_labels and sample_weight is None)
        return data, self._summary.input_spec.extend_with(data, self.color_space)

    def _reset(self, X: Any, data: Data) -> None:
        """Delete the fitted attributes, and record the channels of `data`."""
        for name in [n for n in vars(self) if n.endswith("_") or n in ("_model", "_summary")]:
            delattr(self, name)
        self._check_channels(X, get_prototype(data).n_channels, reset=True)

    def _set_fitted_attributes(
        self, summary: Summary, rng: np.random.Generator, labeled: LabelingResult, data: Data
    ) -> Self:
        model, labels, self.counts_ = labeled
        self._summary, self._rng, self._model = summary, rng, model
        self.palette_, self.n_clusters_ = model.palette.copy(), len(model.palette)
        has_alpha = model.palette.shape[1] > get_prototype(data).n_colors
        self.cluster_centers_ = model.space.to_public(model.centers)[
            :, : self.n_features_in_ + has_alpha
        ]
        self.data_range_ = model.space.data_range
        if self.compute_labels:
            self.labels_ = restore_layout(labels or label_images(model, data, self.n_jobs), data)
        else:
            self.__dict__.pop("labels_", None)
        return self

    def _read_and_fit(self, X: Any, **params: Any) -> tuple[Data, list[np.ndarray]]:
        """Fit, and return the parsed input and any labels, so that neither is computed twice."""
        check_n_jobs(self.n_jobs)
        data = read_input(X, self.n_jobs)
        self.fit(X if is_data_frame(X) else data, **params)
        if self.compute_labels and isinstance(data, Pixels):
            return data, split_labels(self.labels_, data)
        return data, []
