"""Decide which class each value of a mask stands for."""

from collections.abc import Mapping, Sequence
from colorsys import rgb_to_hsv
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np
from PIL import ImageColor

from .._numeric.labels import to_keys
from .._numeric.rows import find_unique_rows
from .._validation import ParameterError, ParameterName
from .mask import ARTIFACT_TOLERANCE, MAX_CLASS_INDEX, Mask

type NamedValues = Sequence[tuple[Any, Any]]
"""Pairs of a class and a value that stands for it: a label, a number, a colour or a CSS name."""

_MAX_HUE_DIFFERENCE = 25 / 360
_TRUE_VALUES = {1, 255, 65535, 0xFFFFFF}
"""What programs write for the foreground of a binary mask."""


def list_named_values(values_by_name: Mapping[Any, Any] | None) -> NamedValues:
    """Flatten a dict that gives each name a value, or a list of them."""
    return [
        (name, value)
        for name, values in (values_by_name or {}).items()
        for value in (values if isinstance(values, list) else [values])
    ]


def invert_names(estimator: Any) -> NamedValues:
    """Convert any `names` of an estimator, which gives each value a name."""
    return [(name, value) for value, name in (getattr(estimator, "names", None) or {}).items()]


def list_own_values(classes: Sequence[Any], mask: Mask) -> NamedValues:
    """Let each class stand for itself. A name such as "green" is a label, and not a colour."""
    # The class True is one value, whereas a name that is given to True takes all but 0.
    values = [int(name) if isinstance(name, bool) else name for name in classes]
    return [p for p in zip(classes, values, strict=True) if isinstance(p[0], str) == mask.is_text]


def match_classes(mask: Mask, named_values: NamedValues, is_exact: bool = False) -> list[Any]:
    """Return the name of each of the mask's classes, or None.

    Unless `is_exact`, a value that the mask lacks stands for the class that is most like it.
    """
    mask = select_indices(mask, named_values)
    names: dict[int, Any] = {}
    absent = []
    for name, value in named_values:
        with suppress(ValueError):  # A label is no colour.
            indices = np.flatnonzero(mask.match(value)).tolist()
            names = dict.fromkeys(indices, name) | names
            absent += [] if indices or is_exact or mask.is_text else [(name, value)]
    is_binary = len({name for name, _ in named_values}) <= 2
    for name, value in absent:
        free = np.setdiff1d(range(len(mask.values)), list(names)).astype(int)
        names |= dict.fromkeys(free[_find_similar(mask, free, value, is_binary)].tolist(), name)
    return [names.get(index) for index in range(len(mask.values))]


def select_indices(mask: Mask, named_values: NamedValues) -> Mask:
    """Keep a palette's indices only if numbers are named, and those are not its greys."""
    numbers = {value for _, value in named_values if isinstance(value, Real)}
    is_grey = mask.values.shape[1] == 1 and numbers >= set(mask.classes.tolist())
    return (
        mask if mask.indices is None or (numbers and not is_grey) else replace(mask, indices=None)
    )


def _find_similar(mask: Mask, free: np.ndarray, value: Any, is_binary: bool) -> Any:
    """Select those of the `free` classes that an absent `value` may stand for."""
    is_foreground = mask.values.any(axis=1)
    if isinstance(value, bool | np.bool_):
        return is_foreground[free] == value
    if np.ndim(value) == 0 and not isinstance(value, str):
        foreground = mask.pack_values()[is_foreground].tolist()
        is_true = is_binary and len(foreground) == 1 and {value, *foreground} <= _TRUE_VALUES
        return is_foreground[free] & is_true
    if mask.colors.max(initial=0) <= MAX_CLASS_INDEX:  # Class indices have no hue.
        return []
    color = ImageColor.getrgb(value) if isinstance(value, str) else value
    return find_similar_color(color[:3], mask.colors[free])  # CSS's green is not an editor's.


def find_similar_color(color: Sequence[float], candidates: np.ndarray) -> list[int]:
    """List the index of the nearest candidate of a similar hue or grey, if there is one."""
    distances = np.abs(candidates - color).max(axis=1)
    is_grey = np.ptp(candidates, axis=1) <= ARTIFACT_TOLERANCE
    hues = np.array([rgb_to_hsv(*candidate)[0] for candidate in candidates.tolist()])
    hue_differences = np.abs((hues - rgb_to_hsv(*color)[0] + 0.5) % 1 - 0.5)
    if np.ptp(color) <= ARTIFACT_TOLERANCE:
        is_similar = is_grey & (distances <= 2 * ARTIFACT_TOLERANCE)
    else:
        is_similar = ~is_grey & (hue_differences <= _MAX_HUE_DIFFERENCE)
    return sorted(np.flatnonzero(is_similar).tolist(), key=distances.__getitem__)[:1]


def label_truth(mask: Mask, classes: list[Any], named_values: NamedValues) -> Mask:
    """Return a true mask whose codes are indices into a model's `classes`.

    A value is the class that `named_values` gives it, or else the class that equals it. If just
    one class has no values listed, it takes the rest of a mask that has a listed value.
    """
    unlisted = [name for name in classes if name not in dict(named_values)]
    rest = unlisted if named_values and len(unlisted) == 1 else []
    pairs = [*named_values, *([] if rest else list_own_values(unlisted, mask))]
    names = match_classes(mask, pairs)
    rest = [] if len(names) > 1 and set(names) == {None} else rest
    labels = []
    for name, key in zip(names, _list_keys(mask, pairs), strict=True):
        candidates = [name, format_value(key), *rest] if name is None else [name]
        if not (matches := [classes.index(c) for c in candidates if c in classes]):
            raise ValueError(
                f"{mask.name} holds {key!r}, which is none of the classes {brief(classes)}. Say "
                "what its values mean with the classifier's names, mask_names= or --mask-name, "
                "as in plant=white."
            )
        labels.append(matches[0])
    return mask.relabel(labels, np.arange(len(classes))[:, None])


def merge_masks(masks: Sequence[Mask], named_values: NamedValues = ()) -> list[Mask]:
    """Give training masks the same, sorted classes: their names, or else their values."""
    keys = [_list_keys(mask, named_values) for mask in masks]
    check_true_values(keys, [value for _, value in named_values])
    tables = _name_values(masks, keys, named_values) if named_values else [m.values for m in masks]
    if len({(table.shape[1], table.dtype.kind in "SU") for table in tables if len(table)}) > 1:
        raise ValueError(
            "The masks differ in kind: colours, numbers or text. Read them all with "
            "io.read_mask, or save them alike."
        )
    values, codes = find_unique_rows(np.concatenate([t for t in tables if len(t)] or tables[:1]))
    parts = np.split(codes, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
    return [mask.relabel(part, values) for mask, part in zip(masks, parts, strict=True)]


def _name_values(
    masks: Sequence[Mask], keys: list[list[Any]], named_values: NamedValues
) -> list[np.ndarray]:
    """Return a column of names for each mask. A value that has none is named by itself."""
    pairs = [
        list(zip(mask_keys, match_classes(mask, named_values, is_exact=True), strict=True))
        for mask, mask_keys in zip(masks, keys, strict=True)
    ]
    name_by_key = dict(pair for mask_pairs in pairs for pair in mask_pairs)
    given = dict(named_values)
    unnamed = sorted((k for k, name in name_by_key.items() if not name and k not in given), key=str)
    # A fold of a search may lack a value, so unused names are an error only beside unnamed values.
    unused = [value for name, value in named_values if name not in name_by_key.values()]
    if unnamed and unused:
        raise ParameterError(
            ParameterName("names"),
            f" has the keys {brief(unused)}, which no mask holds, and lacks {brief(unnamed)}, "
            "which they do hold. Give each of the masks' values a name.",
        )
    if taken := [key for key in unnamed if format_value(key) in given]:
        raise ParameterError(
            ParameterName("names"),
            f" calls a class {format_value(taken[0])!r}, so the value {taken[0]!r} would join it. "
            "Give that value a name too.",
        )
    return [np.array([name or format_value(k) for k, name in p], str)[:, None] for p in pairs]


def check_true_values(keys_by_mask: Sequence[Sequence[Any]], named: Sequence[Any]) -> None:
    """Refuse masks of which some have True or 1 where the others have white."""
    for white in 255, 65535:
        is_mixed = set().union(*keys_by_mask) == {0, 1, white}
        if is_mixed and not any({1, white} <= set(keys) for keys in (*keys_by_mask, named)):
            raise ValueError(
                f"Some masks hold True or 1 and others {white}, which may be one class or two. "
                f"Use one value, or name both, as in names={{1: 'plant', {white}: 'plant'}} "
                f"or plant=1,{white}."
            )


def format_value(value: Any) -> str:
    """Name a value by itself. True, 1 and 1.0 are one value."""
    return str(int(value) if isinstance(value, int | float) and value % 1 == 0 else value)


def _list_keys(mask: Mask, named_values: NamedValues) -> list[Any]:
    indices = select_indices(mask, named_values).indices
    return to_keys(mask.classes if indices is None else indices)
