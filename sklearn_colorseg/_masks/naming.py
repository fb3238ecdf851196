"""Give the classes of a training set's mask files common values, and names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ImageColor

from .._numeric.labels import to_keys
from .classes import (
    NamedValues,
    check_true_values,
    find_similar_color,
    match_classes,
    select_indices,
)
from .mask import BACKGROUND, MAX_CLASS_INDEX, Mask
from .reading import drop_canvas

_COLOR_NAMES = "black white grey red lime blue yellow cyan magenta orange".split()  # noqa: SIM905


class NamedMasks(list[Mask]):
    """Masks with common values, and the name of each value."""

    names: dict[Any, str]


def name_classes(masks: Sequence[Mask], named_values: NamedValues, strokes: bool) -> NamedMasks:
    """Name every class as `named_values` says, or else after its label, colour or number.

    With `strokes` and `named_values`, the unnamed values of an opaque mask become unknown.
    """
    masks = [drop_canvas(mask, None) if strokes and not named_values else mask for mask in masks]
    tables = [_get_common_values(select_indices(mask, named_values)) for mask in masks]
    width = 1 if all((table == table[:, :1]).all() for table in tables) else 3
    result = NamedMasks(
        replace(mask, values=table[:, :width], indices=None, is_exact=True)
        for mask, table in zip(masks, tables, strict=True)
    )
    name_by_key = _match_names(masks, result, named_values)
    for index, mask in enumerate(result):
        if strokes and named_values and not (mask.has_transparency or mask.is_text):
            is_unnamed = [key not in name_by_key for key in to_keys(mask.classes)]
            result[index] = mask.drop(np.array(is_unnamed, bool))
    keys = _list_all_keys(result)
    are_numbers = any(isinstance(value, int) for _, value in named_values) or all(
        isinstance(key, int) and key <= MAX_CLASS_INDEX for key in keys
    )
    unnamed = [key for key in keys if key not in name_by_key]
    for key in unnamed:
        name = key if isinstance(key, str) else _choose_name(key, are_numbers, len(unnamed) == 1)
        is_taken = name != key and name in name_by_key.values()
        name_by_key[key] = f"{name} {_format_key(key)}" if is_taken else name
    order = [*dict(named_values), *sorted(name_by_key.values())]
    keys.sort(
        key=lambda key: (key == name_by_key[key] == BACKGROUND, order.index(name_by_key[key]))
    )
    result.names = {key: name_by_key[key] for key in keys}
    return result


def _match_names(
    masks: Sequence[Mask], common: Sequence[Mask], named_values: NamedValues
) -> dict[Any, str]:
    """Name the values of `common`. Only a colour that no mask has stands for a similar one."""
    name_by_key: dict[Any, str] = {}
    absent = []
    for name, value in reversed(named_values):
        matched = [
            key
            for mask, other in zip(masks, common, strict=True)
            for key, is_match in zip(
                to_keys(other.classes),
                match_classes(select_indices(mask, named_values), [(name, value)], is_exact=True),
                strict=True,
            )
            if is_match
        ]
        name_by_key |= dict.fromkeys(matched, name)
        absent += [] if matched else [(name, value)]
    check_true_values([to_keys(mask.classes) for mask in common], list(name_by_key))
    keys = _list_all_keys(common)
    for name, value in reversed(absent):
        colors = [key for key in keys if key not in name_by_key and not isinstance(key, str)]
        if colors and not isinstance(value, int):
            pooled = replace(common[0], values=np.reshape(colors, (len(colors), -1)))
            pairs = zip(colors, match_classes(pooled, [(name, value)]), strict=True)
            name_by_key |= {key: name for key, is_match in pairs if is_match}
        if colors and name not in name_by_key.values():
            present = ", ".join(map(_format_key, keys[:32]))
            raise ValueError(f"No mask has {value!r}, the value of {name!r}. They have {present}.")
    return name_by_key


def _list_all_keys(masks: Sequence[Mask]) -> list[Any]:
    keys = {key for mask in masks for key in to_keys(mask.classes)}
    return sorted(keys, key=lambda key: (isinstance(key, str), key))


def _get_common_values(mask: Mask) -> np.ndarray:
    """Return each class's label, its 8-bit colour, or its number three times."""
    if mask.is_text:
        return mask.values
    if mask.indices is not None and mask.values.shape[1] > 1:
        return mask.indices[:, None].repeat(3, axis=1).astype(np.int64)
    is_number = mask.values.dtype.kind in "iu" and mask.values.itemsize > 2
    return np.rint(mask.values[:, [0, 0, 0]] if is_number else mask.colors).astype(np.int64)


def _format_key(key: Any) -> str:
    return "#" + "".join(f"{value:02x}" for value in key) if isinstance(key, tuple) else str(key)


def _choose_name(key: Any, is_number: bool, is_last: bool) -> str:
    color = np.broadcast_to(key, 3).tolist()
    similar = find_similar_color(color, np.array(list(map(ImageColor.getrgb, _COLOR_NAMES))))
    if is_number:
        name = f"class {_format_key(key) if np.ptp(color) else color[0]}"
    elif similar:
        name = _COLOR_NAMES[similar[0]].replace("lime", "green")
    else:
        name = f"colour {_format_key(tuple(color) if max(color) < 256 else key)}"
    return BACKGROUND if is_last and name in ("black", "white", "class 0") else name
