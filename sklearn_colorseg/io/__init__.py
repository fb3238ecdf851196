"""Read images, masks and palettes from files, and save images, palettes, tables and models."""

from .._files.atomic import replace_file
from .._files.image import ImageFile
from .._files.listing import find_images
from .._files.metadata import read_metadata
from .._files.pairing import pair_masks
from .._files.tables import save_table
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
    "find_images",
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
