"""The exceptions that callers may want to tell apart."""

from ._validation import ParameterError

__all__ = ["ParameterError"]
