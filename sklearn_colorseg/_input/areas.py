"""The area of a pixel, from a stated size or from a map's transform."""

import re
from typing import Any, NamedTuple

import numpy as np

from .._files.georeference import Georeference
from .._validation import ParameterError, ParameterName

_LENGTH_UNITS = ("nm", "µm", "mm", "cm", "m", "km", "in", "ft")
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # WGS 84
_MAX_DISTORTION = 0.005
"""Up to this relative area distortion, as in UTM, the nominal pixel area is used."""
_GRID_SIDE = 33


class PixelArea(NamedTuple):
    unit: str
    """The unit of length."""
    grid: np.ndarray
    """The area at evenly spaced points from corner to corner. Shape (1, 1) if it is constant."""
    shape: tuple[int, int]

    def interpolate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the area at some coordinates, which run from 0 to the image's size."""
        if self.grid.size == 1:
            return np.full(len(rows), self.grid.item())
        from scipy.interpolate import RectBivariateSpline

        axes = (np.linspace(0, size, _GRID_SIDE) for size in self.shape)
        return np.asarray(RectBivariateSpline(*axes, self.grid).ev(rows, columns))


def parse_pixel_size(pixel_size: Any) -> tuple[float, str]:
    """Parse a number of millimetres, or text such as "2.5 cm"."""
    text = re.sub("[uμ]m", "µm", str(pixel_size).strip().lower())
    match = re.fullmatch(rf"(\d*\.?\d+(?:e[-+]?\d+)?)\s*({'|'.join(_LENGTH_UNITS)})?", text)
    if not (match and 0 < float(match[1]) < np.inf):
        raise ParameterError(
            ParameterName("pixel_size"),
            f" must be a positive number of mm, or one with a unit "
            f"({', '.join(_LENGTH_UNITS)}) such as '2.5cm'; got {pixel_size!r}.",
        )
    return float(match[1]), match[2] or "mm"


def find_pixel_area(
    pixel_size: Any, georeference: Georeference | None, shape: tuple[int, int]
) -> PixelArea | None:
    """Return None if neither `pixel_size` nor a CRS and a transform give the area."""
    if pixel_size is not None:
        size, unit = parse_pixel_size(pixel_size)
        return PixelArea(unit, np.full((1, 1), size**2), shape)
    crs, transform, *_ = georeference or Georeference()
    if not crs or transform is None:
        return None
    nominal_area = abs(transform.determinant) * crs.units_factor[1] ** 2
    if not (crs.is_geographic or crs.is_projected):  # A local survey grid.
        return PixelArea("m", np.full((1, 1), nominal_area), shape)
    areas = _measure_on_ellipsoid(crs, transform, shape)
    is_undistorted = (
        not crs.is_geographic and not (np.abs(areas / nominal_area - 1) > _MAX_DISTORTION).any()
    )
    return PixelArea("m", np.full((1, 1), nominal_area) if is_undistorted else areas, shape)


def _measure_on_ellipsoid(crs: Any, transform: Any, shape: tuple[int, int]) -> np.ndarray:
    """Return the pixel area in square metres at each point of the grid."""
    from rasterio.warp import transform as transform_points

    axes = (np.linspace(0, size, _GRID_SIDE) for size in shape)
    rows, columns = (values.ravel() for values in np.meshgrid(*axes, indexing="ij"))
    corners = []
    for row_step, column_step in ((-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)):
        x, y = transform @ (columns + column_step, rows + row_step)
        longitude, latitude = np.radians(transform_points(crs, "EPSG:4326", x, y))
        # Earth-centred coordinates have no seam at the antimeridian or the poles.
        radius = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
        axis_distance = radius * np.cos(latitude)
        z = radius * np.sin(latitude) * (1 - _ECCENTRICITY_SQUARED)
        corners.append(
            np.c_[axis_distance * np.cos(longitude), axis_distance * np.sin(longitude), z]
        )
    normals = np.cross(corners[1] - corners[0], corners[3] - corners[2])
    return np.linalg.norm(normals, axis=1).reshape(_GRID_SIDE, _GRID_SIDE)
