"""Parse colour parameters."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from PIL import ImageColor

from .._numeric.ranges import DataRange, get_full_scale, round_to
from .._validation import ParameterError, ParameterName


def parse_colors(colors: Any, n_colors: int, data_range: DataRange, name: str) -> np.ndarray:
    """Convert a list of CSS names or of numbers, the parameter `name`, to `data_range`."""
    try:
        if all(isinstance(color, str) for color in colors):
            mode = "L" if n_colors == 1 else "RGB"
            colors = np.array([ImageColor.getcolor(color, mode) for color in colors], np.uint8)
        input_colors = np.asarray(colors)
        values = input_colors.astype(np.float64).reshape(-1, n_colors)
        if len(values) != len(input_colors) or not np.isfinite(values).all():
            raise ValueError("the shape is wrong, or a value is not finite")
    except (TypeError, ValueError) as error:
        raise ParameterError(
            ParameterName(name),
            f" must be a list of colours with {n_colors} values each, or of "
            f"names such as '#3a7d2c' ({error}).",
        ) from None
    dtype = data_range.dtype
    white = data_range.white
    if white and len(values):
        if input_colors.dtype.kind == "u" and input_colors.dtype != dtype:
            values *= white / get_full_scale(input_colors.dtype)
        elif input_colors.dtype.kind == "f" and values.max() <= 1:
            values *= white
    if data_range.span and len(values) and (dtype.kind != "f" or n_colors == 3):
        limit = max(data_range.span, get_full_scale(dtype))
        if values.min() < 0 or values.max() > limit:
            raise ParameterError(
                ParameterName(name),
                f" must lie between 0 and {limit:g}, like the image's {dtype} values; "
                f"got {values.min():g} to {values.max():g}.",
            )
    return round_to(values, dtype)


def parse_reference_colors(
    colors: Any, n_colors: int, data_range: DataRange
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colours in the mapping `colors`, and the index of each colour's key."""
    if not isinstance(colors, Mapping) or not colors:
        raise ValueError(f"colors must be a dict from names to colours; got {colors!r}.")
    references = []
    label_indices = []
    for label_index, (name, color_spec) in enumerate(colors.items()):
        is_single_color = np.isscalar(color_spec) or (
            n_colors > 1 and all(isinstance(v, Number) for v in color_spec)
        )
        if not (is_single_color or len(color_spec)):
            raise ValueError(f"colors[{name!r}] is empty. Give it a colour, such as 'green'.")
        for color in [color_spec] if is_single_color else color_spec:
            references.append(parse_colors([color], n_colors, data_range, f"colors[{name!r}]"))
            label_indices.append(label_index)
    return np.concatenate(references), np.array(label_indices)
