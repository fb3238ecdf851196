"""Read checked values from parsed JSON. Compiled code trusts every size."""

from typing import Any

import numpy as np


def read_dtype(name: Any) -> np.dtype:
    known = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefd"}
    require(name in known, f"{name!r:.40} is no type of number")
    return known[name]


def read_numbers(
    fields: Any, key: str, shape: tuple[int, ...], dtype: Any = np.float32
) -> np.ndarray:
    # Among numbers, one long text would make numpy give every item its length.
    items = np.array(fields[key], object)
    are_numbers = items.shape == shape and set(map(type, items.flat)) <= {bool, int, float}
    require(are_numbers, f"{key} is not {shape} numbers")
    given = np.array(fields[key])
    with np.errstate(all="ignore"):
        values = given.astype(dtype)
    is_whole = values.dtype.kind == "f" or np.array_equal(values, given)
    require(is_whole and np.isfinite(values).all(), f"{key} is out of range")
    return values


def read_positive(fields: dict[str, Any], key: str) -> float | None:
    value = fields[key]
    require(value is None or 0 < float(value) < np.inf, f"{key} is out of range")
    return None if value is None else float(value)


def read_count(what: str, value: Any, low: int, high: int) -> int:
    require(type(value) is int and low <= value <= high, f"{what} is not from {low} to {high}")
    return int(value)


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
