"""Read polygons from GeoJSON, and convert them to runs of pixels."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._files.decoding import check_regular_file
from .._files.georeference import Georeference
from .._input.source import Tile
from .._numeric.rows import expand_ranges
from ._runs import Runs


class Polygons(NamedTuple):
    """The vertices of all rings, each ring closed by a repeat of its first vertex."""

    names: list[Any]
    vertices: np.ndarray
    """Shape (n, 2): x and y."""
    zones: np.ndarray
    """For each vertex, the zone of the edge that starts there, or -1 at the end of a ring."""
    crs: str | None

    def project(self, georeference: Georeference | None) -> Polygons:
        """Convert the vertices to pixel coordinates. Without a map, they are those already."""
        if georeference is None:
            return self
        if georeference.transform is None:
            raise ValueError("Polygons need a map with a transform. Warp it with gdalwarp.")
        x, y = self.vertices.T
        # GeoJSON is in degrees, unless it names a CRS or its numbers cannot be degrees.
        is_degrees = np.abs(x).max() <= 360 and np.abs(y).max() <= 90
        crs = self.crs or ("OGC:CRS84" if is_degrees else None)
        if crs and georeference.crs:
            from rasterio.warp import transform

            try:
                x, y = map(np.array, transform(crs, georeference.crs, x, y))
            except Exception as error:  # GDAL's errors have no public base class.
                raise ValueError(
                    f"The polygons cannot be projected from {crs} to the map's CRS: {error}"
                ) from None
        vertices = np.nan_to_num(np.column_stack(~georeference.transform @ (x, y)))
        return self._replace(vertices=vertices.clip(-1e12, 1e12))

    def find_runs(self, tile: Tile) -> Runs:
        """Return the pixels whose centres are inside each polygon, as GDAL rasterizes them."""
        x, y = self.vertices.T
        edges = np.flatnonzero(self.zones >= 0)
        # An edge crosses the rows whose centres are at or below its top, and above its bottom.
        ends = np.ceil(np.sort([y[edges], y[edges + 1]], axis=0) - 0.5)
        rows, edge_indices = expand_ranges(
            *ends.clip(tile.rows.start, tile.rows.stop).astype(np.int64)
        )
        slopes = np.diff(x)[edges] / np.where(np.diff(y)[edges], np.diff(y)[edges], 1)
        crossings = (
            x[edges][edge_indices] + (rows + 0.5 - y[edges][edge_indices]) * slopes[edge_indices]
        )
        columns = np.floor(crossings + 0.5).clip(tile.columns.start, tile.columns.stop)
        # Sorting one key by zone, row and column pairs each entry with its exit.
        height = tile.rows.stop
        width = tile.columns.stop + 1
        keys = np.sort(
            (self.zones[edges][edge_indices] * height + rows) * width + columns.astype(np.int64)
        )
        lines, starts = np.divmod(keys[::2], width)
        zones, rows = np.divmod(lines, height)
        return Runs(rows, starts, keys[1::2] % width, zones).clip(tile)


def read_polygons(source: Any) -> Polygons:
    """Read a GeoJSON file, or its content as a dict."""
    is_file = isinstance(source, str | os.PathLike)
    name = os.fsdecode(source) if is_file else "zones"
    content = check_regular_file(Path(source)).read_bytes() if is_file else b""
    try:
        return _parse(json.loads(content) if is_file else source)
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is not GeoJSON with polygons: {cause}.") from None


def _parse(fields: Any) -> Polygons:
    is_collection = isinstance(fields, list) or fields["type"] == "FeatureCollection"
    features = (
        (fields if isinstance(fields, list) else fields["features"]) if is_collection else [fields]
    )
    if not features:
        raise ValueError("it has no features")
    names = []
    rings = []
    zones = []
    for index, feature in enumerate(features):
        properties = {key.lower(): v for key, v in (feature.get("properties") or {}).items()}
        labels = properties.get("name"), properties.get("id"), feature.get("id"), index + 1
        label = next(label for label in labels if label not in (None, ""))
        names.append(label if isinstance(label, int | float) else str(label))
        geometry = feature.get("geometry", feature) or {"type": "Polygon", "coordinates": []}
        if geometry["type"] not in ("Polygon", "MultiPolygon"):
            raise ValueError(f"feature {label!r} is a {geometry['type']}, which has no area")
        parts = (
            [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
        )
        for ring in (ring for part in parts for ring in part):
            if len(ring) < 3:
                raise ValueError(f"feature {label!r} has a ring of under three points")
            rings += [*ring, ring[0]]
            zones += [index] * len(ring) + [-1]
    vertices = np.array([(point[0], point[1]) for point in rings], float)
    if not len(vertices) or not np.isfinite(vertices).all():
        raise ValueError("its coordinates are missing or not finite")
    crs = None if isinstance(fields, list) else fields.get("crs")
    return Polygons(names, vertices, np.array(zones), crs and crs["properties"]["name"])
