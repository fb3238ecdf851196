"""Find each image's mask by its name."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from .._files.listing import get_complete_paths, get_image_suffixes, list_directory
from .labelme import is_labelme

_MASK_AFFIXES = (
    "masks?|labels?|labell?ed|strokes?|scribbles?|annotations?|gt|seg|(simple )?segmentation"
)
_AFFIX_PAIRS = ("", ""), ("", _MASK_AFFIXES), ("image|img|photo|rgb", _MASK_AFFIXES)


class Pairing(NamedTuple):
    masks: dict[Path, Path]
    """The mask of each image that has one."""
    unpaired_images: list[Path]
    unpaired_masks: list[Path]


def pair_by_name(images: list[Path], masks: list[Path], root: Path | None = None) -> Pairing:
    """Pair equal names first, and then those that differ by words such as "_mask".

    A mask in a subdirectory of `root` needs an image whose parent directories end the same way.
    """
    if {path.parent.resolve() for path in images} & {path.parent.resolve() for path in masks}:
        # In a shared directory, a mask must have a mask affix or be a JSON file.
        masks = [
            mask
            for mask in masks
            if _get_pairing_key(mask, _MASK_AFFIXES) != _get_pairing_key(mask)
            or mask.suffix.lower() == ".json"
        ]
    mask_paths = {mask.resolve() for mask in masks}
    images = [image for image in images if image.resolve() not in mask_paths]
    pairs: dict[Path, Path] = {}
    # The longest common end of two paths wins, which tells equal file names apart.
    depths = range(max((len(path.parts) for path in mask_paths), default=0), -1, -1)
    for (image_affixes, mask_affixes), depth in product(_AFFIX_PAIRS, depths):
        groups: dict[Any, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for image in images:
            groups[_get_pairing_key(image, image_affixes, depth)][0].append(image)
        for mask in masks:
            if root is None or depth >= len(mask.parts) - len(root.parts) - 1:
                groups[_get_pairing_key(mask, mask_affixes, depth)][1].append(mask)
        for group_images, group_masks in filter(all, groups.values()):
            if len(group_images) > 1 or len(group_masks) > 1:
                names = ", ".join(map(str, [*group_images, *group_masks]))
                raise ValueError(f"The names {names} are too alike to pair. Rename or move one.")
            pairs[group_images[0]] = group_masks[0]
        paired_masks = set(pairs.values())
        images = [image for image in images if image not in pairs]
        masks = [mask for mask in masks if mask not in paired_masks]
    return Pairing(dict(sorted(pairs.items())), images, masks)


def _get_pairing_key(path: Path, affixes: str = "", depth: int = 0) -> tuple[str, ...]:
    """Return the file name without extensions and one of `affixes`, and `depth` parents' names."""
    name = path.stem.casefold()
    if affixes:
        name = re.sub(rf"[-_. ]*(?<![a-z])({affixes})$|^({affixes})[-_. ]+", "", name, count=1)
    stem, suffix = os.path.splitext(name)
    parents = os.path.abspath(path).casefold().split(os.sep)[-2::-1]
    return stem if suffix in get_image_suffixes() else name, *parents[:depth]


def pair_masks(images: Sequence[Any], masks: Any) -> Pairing:
    """Find each image's mask by its file name.

    A mask has its image's name, in any case and format. It may add a word such as ``_mask``,
    ``_labels`` or ``_Simple Segmentation``, or have it in place of ``_image``. A mask in a
    subdirectory pairs only with an image whose parent directories end the same way.

    Parameters
    ----------
    images : list of paths
        The images. If the masks are among them, those are left out.
    masks : path or list of paths
        The masks, or their directory. One image and one other file are a pair whatever their
        names. In a directory that holds LabelMe files, only those are masks.

    Returns
    -------
    named tuple
        ``masks``, a dict from each paired image to its mask, and the lists ``unpaired_images``
        and ``unpaired_masks``.
    """
    paths = list(map(Path, images))
    root = Path(masks) if isinstance(masks, str | os.PathLike) and os.path.isdir(masks) else None
    if root:
        listing = list_directory(root, select="images", recursive=True)
        others = [path for path in listing.skipped if path.is_file() and path.name[0] != "."]
        masks = list(filter(is_labelme, others))
        annotated = {path.parent for path in masks}
        masks += [path for path in get_complete_paths(listing) if path.parent not in annotated]
    masks = [Path(masks)] if isinstance(masks, str | os.PathLike) else list(map(Path, masks))
    is_single = len(paths) == len(masks) == 1 and root in (None, masks[0].parent)
    if is_single and paths[0].resolve() != masks[0].resolve():
        return Pairing({paths[0]: masks[0]}, [], [])
    return pair_by_name(paths, masks, root)
