"""scikit-learn's ``set_output``, applied to tables only."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._input.pixels import Pixels
from .channels import ChannelsMixin


class _TableOutputMixin(TransformerMixin):
    def transform(self, X: Any, table: Any) -> Any:
        # scikit-learn wraps this method, and so turns `table` into a DataFrame on request.
        return table


class OutputMixin(ChannelsMixin):
    """A ``transform`` that takes images too.

    scikit-learn wraps each ``transform`` that one of its subclasses defines, and crashes
    if the result is an image. This class is no such subclass, so the two methods here
    stay unwrapped, and they pass only tables to the wrapped one.
    """

    def transform(self, X: Any) -> Any:
        """Transform the pixels. The class docstring describes the output.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.

        Returns
        -------
        object
            A result for each pixel, laid out like `X`.
        """
        check_is_fitted(self)
        return self._wrap_table(X, self._transform(X))

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit to `X`, and transform it.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : None
            Ignored.
        **params : dict
            Passed to :meth:`fit`.

        Returns
        -------
        object
            The same as :meth:`transform`.
        """
        return self._wrap_table(X, self._fit_transform(X, y, **params))

    def _transform(self, X: Any) -> Any:
        raise NotImplementedError

    def _fit_transform(self, X: Any, y: Any, **params: Any) -> Any:
        raise NotImplementedError

    def _wrap_table(self, X: Any, result: Any) -> Any:
        is_table = isinstance(result, np.ndarray) and result.ndim == 2
        if is_table and not (isinstance(X, Pixels) and X.layout != "table"):
            return _TableOutputMixin.transform(self, X, result)  # type: ignore[arg-type]
        return result

    def _get_input_names(self, input_features: Any) -> np.ndarray:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)


class PixelTransformerMixin(OutputMixin, _TableOutputMixin):  # type: ignore[misc]
    """A transformer of tables and images."""
