"""Checks of parameters, whose messages name the parameter, its value and the fix."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterName(str):
    """The name of a parameter, as a part of a message."""


class ParameterError(ValueError):
    """A parameter has an invalid value.

    Parameters
    ----------
    *parts : str
        The parts of the message. Those that are names of parameters can be replaced.
    """

    def __init__(self, *parts: str) -> None:
        super().__init__("".join(parts))
        self.parts = parts

    def format_with(self, names: Mapping[str, str]) -> str:
        """Return the message with other names for the parameters.

        Parameters
        ----------
        names : dict
            The name to show for each parameter, such as a command's option.

        Returns
        -------
        str
            The message.
        """
        return "".join(names.get(p, p) if isinstance(p, ParameterName) else p for p in self.parts)


def _is_one_of(value: Any, options: Collection[Any]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    if not _is_one_of(value, options):
        option_list = ", ".join(map(repr, options))
        raise ParameterError(ParameterName(name), f" must be one of {option_list}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(ParameterName(name), f" must be True or False; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    integer: bool = False,
    exclude_low: bool = False,
    allowed_values: Collection[Any] = (),
) -> None:
    """Require a finite number from `low` to `high`, or one of the values in `allowed_values`."""
    if _is_one_of(value, allowed_values):
        return
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (exclude_low and number == low):
            return
    expected = "an integer" if integer else "a number"
    expected += f" above {low}" if exclude_low else f" of at least {low}"
    if high < math.inf:
        expected += f" and at most {high}"
    expected += "".join(f", or {option!r}" for option in allowed_values)
    raise ParameterError(ParameterName(name), f" must be {expected}; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ParameterError(
            ParameterName("n_jobs"), f" must be None or a non-zero integer; got {n_jobs!r}."
        )


def check_unchanged(name: str, previous: object, current: object) -> None:
    if previous != current:
        raise ParameterError(
            ParameterName(name),
            f" has changed from {previous!r} to {current!r} since the last partial_fit. "
            "Set it back, or call fit to start again.",
        )


def check_seed(random_state: Any) -> None:
    if not isinstance(random_state, np.random.RandomState):
        check_number("random_state", random_state, 0, integer=True, allowed_values=[None])
