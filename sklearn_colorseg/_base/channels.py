"""Channel counts and names, checked and reported in scikit-learn's way."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._input.data_arrays import is_data_frame
from .._input.inputs import read_input
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.ranges import DataRange, describe_range_mismatch


class ChannelsMixin:
    n_features_in_: int
    data_range_: DataRange

    def _check_channels(self, X: Any, n_channels: int, reset: bool) -> None:
        """Record, or check, the number of channels and the names of a DataFrame's."""
        if is_data_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            self.n_features_in_ = n_channels
            vars(self).pop("feature_names_in_", None)
        elif n_channels != self.n_features_in_:
            raise ValueError(
                f"X has {n_channels} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. An image's features are its "
                "channels, without alpha: give it the channels that it was fitted on."
            )

    def _read_fitted(self, X: Any, allows_windows: bool = False) -> Pixels:
        data = self._read_same_channels(X, allows_windows)
        warn_of_range_mismatch(data, self.data_range_)
        return data

    def _read_same_channels(self, X: Any, allows_windows: bool) -> Pixels:
        check_is_fitted(self)
        if is_data_frame(X):  # Check column names first: they are the likelier error.
            self._check_channels(X, len(X.columns), reset=False)
        data = read_input(X, getattr(self, "n_jobs", None), allows_windows)
        space = self._get_space()
        prototype = data.prototype
        is_plain_image = data.layout != "table" and prototype.features is None
        if is_plain_image and self._converts_grey() and _is_grey(self.n_features_in_, prototype):
            return data
        self._check_channels(None, prototype.n_channels, reset=False)
        feature_count = 0 if prototype.features is None else len(prototype.features)
        if space and feature_count != space.n_channels - space.n_colors:
            raise ValueError(
                f"{feature_count} of the channels of X are features and not colours, but in the "
                f"fit {space.n_channels - space.n_colors} were. Pass X through the same steps of "
                "the pipeline as in the fit."
            )
        return data

    def _get_space(self) -> WorkingSpace | None:
        """Return the working space of the fitted model, if the estimator has one."""
        return None

    def _converts_grey(self) -> bool:
        """Return whether a grey image can substitute for three equal channels, or the reverse."""
        space = self._get_space()
        return bool(space and space.name and space.n_colors == space.n_channels == 3)


def warn_of_range_mismatch(data: Pixels, data_range: DataRange) -> None:
    """Warn of each image that shares an unsigned `data_range`, and does not fit it."""
    for image in data.images if data.layout != "table" and data_range.dtype.itemsize > 1 else ():
        if data_range.is_shared_with(image.data_range):
            for text in describe_range_mismatch(image.data_range, data_range):
                warnings.warn(f"{image.prototype.metadata.name}: {text}.", stacklevel=1)


def _is_grey(fitted_count: int, image: Raster) -> bool:
    """Return whether `image` has one channel or, for a model of one, three equal ones."""
    if (fitted_count, image.n_colors) == (1, 3):
        return not np.ptp(image.sample_evenly(1024).colors, axis=1).any()
    return image.n_colors == 1
