"""Write labels as a GeoTIFF with the georeference of the source, through rasterio."""

import errno
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tifffile

from .forking import delay_forks
from .gdal import open_dataset
from .georeference import Georeference

TILE_SIZE = 256
"""The tile size in pixels. Windows aligned to it write each tile only once."""

LabeledWindow = tuple[int, int, np.ndarray]
"""The top row, the left column and the labels, with -1 for masked pixels."""


def write_labels(
    path: Path,
    shape: tuple[int, int],
    windows: Iterable[LabeledWindow],
    colors: np.ndarray,
    georeference: Georeference | None,
    *,
    may_have_nodata: bool = True,
    names: Sequence[object] = (),
    software: str | None = None,
) -> None:
    """Write one tiled, compressed band with a table of 8-bit RGB `colors`.

    Masked pixels get the dtype's maximum, as nodata. The band's metadata items
    CLASS_0, CLASS_1 and so on hold the `names`.
    """
    dtype = np.min_scalar_type(len(colors) if may_have_nodata else len(colors) - 1)
    nodata = np.iinfo(dtype).max
    layout = {
        "tiled": True,
        "blockxsize": TILE_SIZE,
        "blockysize": TILE_SIZE,
        "bigtiff": "if_safer",
    }
    with open_dataset(
        path,
        "w",
        "GTiff",
        *shape[::-1],
        count=1,
        dtype=dtype,
        nodata=nodata if nodata >= len(colors) else None,
        compress="deflate",
        **layout | (georeference._asdict() if georeference else {}),
    ) as file:
        if dtype.itemsize <= 2:  # TIFF colour maps have at most 16-bit indices.
            file.write_colormap(1, dict(enumerate(map(tuple, colors.tolist()))))
        file.update_tags(1, **{f"CLASS_{index}": str(name) for index, name in enumerate(names)})
        if software:
            file.update_tags(TIFFTAG_SOFTWARE=software)
        for top, left, labels in windows:
            window = (top, top + labels.shape[0]), (left, left + labels.shape[1])
            with delay_forks():
                file.write(labels.astype(dtype), 1, window=window)  # -1 wraps around to nodata.
    _check_file_complete(path)


def _check_file_complete(path: Path) -> None:
    """Raise OSError for a truncated file. Rasterio ignores a full disk while it closes one."""
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            end = max(np.add(page.dataoffsets, page.databytecounts))
            if min(page.databytecounts) > 0 and end <= path.stat().st_size:
                return
    except tifffile.TiffFileError, IndexError:
        pass
    raise OSError(errno.EIO, "The write was incomplete. Is the disk full?", str(path))
