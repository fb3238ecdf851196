"""The base class of the two image-only pipeline steps."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._base.output import PixelTransformerMixin
from .._input.inputs import read_input
from .._input.pixels import Pixels


class PixelStep(PixelTransformerMixin, BaseEstimator):
    """A step that learns only the number of channels, and returns :class:`Pixels`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and record the number of channels.

        Parameters
        ----------
        X : image, stack or collection
            The pixels.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted step.
        """
        self._read_input(X, reset=True)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the result's table.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input's channels.

        Returns
        -------
        ndarray of str
            One name for each column.
        """
        return self._get_input_names(input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def check_parameters(self) -> None:
        """Raise a ValueError if a parameter is invalid, without waiting for :meth:`fit`."""
        raise NotImplementedError

    def _check_input_supported(self, pixels: Pixels) -> None:
        raise NotImplementedError

    def _transform_pixels(self, pixels: Pixels) -> Pixels:
        raise NotImplementedError

    def _read_input(self, X: Any, reset: bool) -> Pixels:
        self.check_parameters()
        pixels = read_input(X, allows_windows=isinstance(X, Pixels))
        self._check_input_supported(pixels)
        self._check_channels(X, pixels.shape[1], reset)
        if reset:
            self._record_input(pixels)
        return pixels

    def _record_input(self, pixels: Pixels) -> None:
        """Store any further attributes of the fitted input."""

    def _transform(self, X: Any) -> Pixels:
        return self._transform_pixels(self._read_input(X, reset=False))

    def _fit_transform(self, X: Any, y: Any) -> Pixels:  # type: ignore[override]
        return self._transform_pixels(self._read_input(X, reset=True))
