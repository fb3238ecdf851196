"""Write segmentations as an indexed image, an animation or a GeoTIFF."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .._files.animation import Timing, freeze_static_labels
from .._files.atomic import replace_file, write_file
from .._files.encoding import encode
from .._files.geotiff import LabeledWindow, write_labels
from .._files.image import OUTPUT_FORMATS
from .._files.text import add_software
from .._input.source import ImageSource, Tile
from .._numeric.ranges import to_rgb8
from .binding import Segmentation

_logger = logging.getLogger(__name__)


def check_output_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in OUTPUT_FORMATS:
        raise ValueError(f"path must end in {', '.join(OUTPUT_FORMATS)}; got {path}.")
    return Path(path)


def save_tiles(
    tiles: Iterable[tuple[Tile, Segmentation]],
    image: ImageSource,
    path: Path,
    preserve_indices: bool,
    software: str | None,
) -> None:
    """Write one image's labels. A TIFF of a georeferenced or tiled image is a GeoTIFF."""
    software = software or ("colorseg segment" if preserve_indices else None)
    first_tile, first = next(tiles := iter(tiles))
    tiles = chain([(first_tile, first)], tiles)
    shape = image.shape
    is_tiled = first.labels.shape != shape
    name, _, _, georeference, _ = image.prototype.metadata
    if OUTPUT_FORMATS[path.suffix.lower()] == "TIFF" and (georeference or image.is_tiled):
        if first.has_alpha:
            raise ValueError("A GeoTIFF cannot hold a palette with alpha. Use .png.")
        windows: Iterator[LabeledWindow] = (
            (tile.rows.start, tile.columns.start, result.labels) for tile, result in tiles
        )
        with replace_file(path) as temporary_path:
            write_labels(
                temporary_path,
                shape,
                windows,
                to_rgb8(first.palette, first.data_range),
                georeference,
                may_have_nodata=image.is_tiled or bool(first.labels.min() < 0),
                names=() if first.names is None else first.classes,
                software=software,
            )
        return

    labels = first.labels
    alpha = _get_alpha(first)
    if is_tiled:
        labels = np.empty(shape, np.int32)
        alpha = None
        for tile, result in tiles:
            labels[tile.slices] = result.labels
            if (part := _get_alpha(result)) is not None:
                alpha = (
                    np.full(shape, np.iinfo(part.dtype).max, part.dtype) if alpha is None else alpha
                )
                alpha[tile.slices] = part
    _write_encoded(path, labels, alpha, first, preserve_indices, software)
    if georeference:
        _logger.warning(
            "%s has lost the georeference of %s. A .tif would keep it.", path.name, name
        )


def save_frames(
    results: Sequence[Segmentation], timing: Timing, path: Path, software: str | None
) -> None:
    """Write the frames of an animation, which must share a palette."""
    if any(not np.array_equal(result.palette, results[0].palette) for result in results):
        raise ValueError("The frames of an animation must share a palette: drop PerImage.")
    labels = np.stack([result.labels for result in results])
    freeze_static_labels(labels, [result.raster.data for result in results])
    alphas = list(map(_get_alpha, results))
    alpha = None
    if dtype := next((part.dtype for part in alphas if part is not None), None):
        opaque = np.full(labels.shape[1:], np.iinfo(dtype).max, dtype)
        alpha = np.stack([opaque if part is None else part for part in alphas])
    _write_encoded(path, labels, alpha, results[0], False, software, timing)


def _get_alpha(result: Segmentation) -> np.ndarray | None:
    """Return the alpha that passes through, in 8 or 16 bits, or None."""
    full_scale = 255 if result.palette.dtype == np.uint8 else 65535
    return None if result.has_alpha else result.raster.get_alpha(full_scale)


def _write_encoded(
    path: Path,
    labels: np.ndarray,
    alpha: np.ndarray | None,
    reference: Segmentation,
    preserve_indices: bool,
    software: str | None,
    timing: Timing | None = None,
) -> None:
    info: dict[Any, Any] = reference.raster.metadata.info or {}
    palette = reference.get_display_palette()
    suffix = path.suffix
    content = encode(
        labels,
        palette,
        reference.has_alpha,
        alpha,
        suffix,
        info,
        preserve_indices,
        timing,
        reference.given_entries,
        software,
    )
    write_file(path, add_software(content, software) if software else content)
