"""Read images, masks and palettes from files, and save images, palettes, tables and models."""

from .._files.atomic import find_sidecars, replace_file
from .._files.image import ImageFile
from .._files.listing import find_images, list_directory
from .._files.metadata import find_dependencies, read_metadata
from .._files.tables import save_table
from .._files.text import copy_metadata
from .._masks.pairing import pair_masks
from ._images import (
    load_palette,
    open_image,
    read_frames,
    read_image,
    save_indexed_image,
    save_label_image,
    save_palette,
    to_indexed_image,
)
from ._masks import read_mask, read_named_masks
from ._models import load_model, save_model

__all__ = [
    "ImageFile",
    "copy_metadata",
    "find_dependencies",
    "find_images",
    "find_sidecars",
    "list_directory",
    "load_model",
    "load_palette",
    "open_image",
    "pair_masks",
    "read_frames",
    "read_image",
    "read_mask",
    "read_metadata",
    "read_named_masks",
    "replace_file",
    "save_indexed_image",
    "save_label_image",
    "save_model",
    "save_palette",
    "save_table",
    "to_indexed_image",
]
