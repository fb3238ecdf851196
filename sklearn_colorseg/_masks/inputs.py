"""Read the `y` or `masks` of a call: a mask for each image, aligned with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._input.data_arrays import is_data_array
from .._input.images import is_file_or_pillow
from .._input.inputs import expand_paths, is_directory
from .._input.pixels import Pixels
from .._numeric.threads import map_on_threads
from .alignment import align_mask, check_mask_shape
from .classes import NamedValues
from .mask import ARTIFACT_TOLERANCE, Mask, Runs
from .pairing import pair_masks
from .reading import MaskOptions, read_mask


def read_masks(
    masks: Any,
    pixels: Pixels,
    named_values: NamedValues = (),
    is_training: bool = False,
    has_minus_one: bool = False,
) -> list[Mask]:
    """For training, transparent pixels are ambiguous, and so raise an error.

    `has_minus_one` says that -1 is a class of a table's rows, and not unknown.
    """
    if masks is None:
        raise ValueError(
            "This requires y to be passed, but the target y is None, and it needs masks. Give a "
            "mask for each image, as in fit(images, masks)."
        )
    if pixels.layout == "table":
        mask = _read_table_labels(
            masks, has_minus_one or -1 in [value for _, value in named_values]
        )
        return [check_mask_shape(mask, pixels.images[0].shape)]
    if is_directory(masks):
        paths = [Path(image.prototype.metadata.name) for image in pixels.images]
        pairs = pair_masks(paths, masks).masks
        if unpaired := [path for path in paths if path not in pairs]:
            raise ValueError(f"{unpaired[0]} has no mask in {masks}. Name that of a.jpg a.png.")
        masks = [pairs[path] for path in paths]
    options = MaskOptions(named_values=named_values, allows_transparent=not is_training)
    opened = read_mask_list(list_masks(masks, pixels.image_shapes), options)
    return list(map(align_mask, opened, pixels.images, strict=True))


def read_mask_list(sources: Sequence[Any], options: MaskOptions) -> list[Mask]:
    """Read masks that belong together. An estimated value moves to a close one of another mask."""
    masks = map_on_threads(lambda source: read_mask(source, options), sources, None)
    if all(mask.is_exact for mask in masks):
        return masks
    known_values: dict[bytes, np.ndarray] = {}
    for index in sorted(range(len(masks)), key=lambda i: (not masks[i].is_exact, masks[i].name)):
        values = masks[index].values.copy()
        others = [value for value in known_values.values() if value.shape == values.shape[1:]]
        for value in values if others and not masks[index].is_exact else ():
            distances = np.abs(np.array(others, float) - value).max(axis=1)
            if distances.min() <= ARTIFACT_TOLERANCE:
                value[:] = others[distances.argmin()]
        known_values |= {} if masks[index].is_text else {v.tobytes(): v for v in values[:256]}
        masks[index] = replace(masks[index], values=values)
    return masks


def _read_table_labels(labels: Any, has_minus_one: bool) -> Mask:
    """Read a label for each row. -1 is unknown, unless it is a class or the only other is 1."""
    labels = np.asanyarray(labels)
    if type(labels) is np.ndarray and labels.dtype.kind in "if" and labels.ndim == 1:
        values, codes = np.unique(labels, return_inverse=True)
        if has_minus_one or values.tolist() == [-1, 1]:
            return Mask(Runs.from_codes(codes[:, None]), values[:, None])
    return read_mask(labels[:, None])


def list_masks(masks: Any, shapes: Sequence[Any]) -> list[Any]:
    """Pair masks with images of some `shapes`, or None. A single image's mask may be bare."""
    masks = expand_paths(masks)
    is_bare = _is_file(masks) or (len(shapes) == 1 and not _is_mask_list(masks, shapes[0]))
    masks = [masks] if is_bare else list(masks)
    if len(masks) != len(shapes):
        raise ValueError(f"There are {len(shapes)} images but {len(masks)} masks.")
    return masks


def _is_file(mask: Any) -> bool:
    return is_file_or_pillow(mask) or isinstance(mask, Mask)


def _is_mask_list(masks: Any, shape: tuple[int, int] | None) -> bool:
    if is_data_array(masks) or not (len(masks) == 1 or isinstance(masks, list | tuple)):
        return False
    item = next(iter(masks), None)
    if item is None or _is_file(item):
        return True
    # The one row of a colour mask has two axes too.
    is_row = shape and len(masks) == shape[0] and np.shape(item)[:2] != shape
    return np.ndim(item) >= 2 and not is_row
