"""Compare georeferences, and resample between their pixel grids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .forking import delay_forks


class Georeference(NamedTuple):
    """The fields are the keywords of ``rasterio.open``, with rasterio's types."""

    crs: Any = None
    transform: Any = None
    gcps: Any = None
    rpcs: Any = None


def are_grids_different(first: Georeference, second: Georeference) -> bool:
    """Return whether two rasters with transforms differ in CRS or pixel grid."""
    if first.crs and second.crs and first.crs != second.crs:
        return True
    relative = ~first.transform @ second.transform  # In pixels, so that the unit is irrelevant.
    tolerances = [1e-7, 1e-7, 1e-3] * 2
    return bool((np.abs(np.subtract(relative[:6], [1, 0, 0, 0, 1, 0])) > tolerances).any())


@delay_forks()
def resample_codes(
    read_codes: Callable[[range, range], np.ndarray],
    source: Georeference,
    source_shape: tuple[int, ...],
    target: Georeference,
    rows: range,
    columns: range,
) -> np.ndarray:
    """Return a window of the `target` grid, with the nearest int32 code of `source`, or -1."""
    from rasterio import Affine
    from rasterio.warp import reproject, transform

    # Without a CRS, a raster is assumed to have the other raster's CRS.
    source_crs = source.crs or target.crs or "EPSG:3857"
    target_crs = target.crs or source_crs
    window_transform = target.transform @ Affine.translation(columns.start, rows.start)
    grid = np.meshgrid(np.linspace(0, len(columns), 9), np.linspace(0, len(rows), 9))
    points = transform(target_crs, source_crs, *window_transform @ tuple(map(np.ravel, grid)))
    x, y = np.nan_to_num(~source.transform @ tuple(map(np.array, points)))
    source_rows, source_columns = (
        range(int(np.clip(values.min() - 2, 0, size)), int(np.clip(values.max() + 2, 0, size)))
        for values, size in zip((y, x), source_shape, strict=True)
    )
    result = np.full((len(rows), len(columns)), -1, np.int32)
    if source_rows and source_columns:
        offset = Affine.translation(source_columns.start, source_rows.start)
        reproject(
            read_codes(source_rows, source_columns).astype(np.int32),
            result,
            src_transform=source.transform @ offset,
            src_crs=source_crs,
            dst_transform=window_transform,
            dst_crs=target_crs,
            src_nodata=-1,
            tolerance=0,  # An approximate transform would depend on the window.
        )
    return result
