"""An ``xarray.DataArray`` as an image, and results as DataArrays with its coordinates."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._files.bands import find_nodata, is_alpha_band
from .._files.georeference import Georeference
from .._numeric.ranges import get_full_scale

_BAND_NAMES = ("band", "bands", "channel", "channels", "c", "rgb", "rgba", "variable", "wavelength")
_X_NAMES = ("x", "lon", "longitude", "easting", "col", "cols", "column", "columns", "width")
_Y_NAMES = ("y", "lat", "latitude", "northing", "row", "rows", "height")
_SPATIAL_NAMES = _X_NAMES + _Y_NAMES
_NODATA_NAMES = ("_FillValue", "nodata", "missing_value")


def is_data_array(value: Any) -> bool:
    # A caller that holds a DataArray has imported xarray, so no import is needed here.
    data_array_type = getattr(sys.modules.get("xarray"), "DataArray", None)
    return data_array_type is not None and isinstance(value, data_array_type)


def is_data_frame(value: Any) -> bool:
    return hasattr(value, "columns") and not is_data_array(value)


def is_grey(array: Any) -> bool:
    """Return whether a DataArray is a single-band image and not a table."""
    return array.ndim == 2 and len(_find_dimensions(array, _SPATIAL_NAMES)) == 2


def get_fill_value(array: Any) -> Any:
    value = next((array.attrs[name] for name in _NODATA_NAMES if name in array.attrs), None)
    return value if isinstance(value, int | float | np.number) else None


def get_georeference(array: Any) -> Georeference | None:
    """Return the CRS and the transform, if rioxarray is imported and the array has them."""
    if not hasattr(array, "rio") or array.rio.crs is None:
        return None
    from rasterio import Affine

    x_dims, y_dims = (_find_dimensions(array, names) for names in (_X_NAMES, _Y_NAMES))
    if not (x_dims and y_dims):
        return None
    rio = array.copy(deep=False).rio.set_spatial_dims(x_dims[0], y_dims[0]).rio
    transform = rio.transform(recalc=min(rio.shape) > 1)
    is_transposed = array.dims.index(x_dims[0]) < array.dims.index(y_dims[0])
    return Georeference(rio.crs, transform @ Affine.permutation() if is_transposed else transform)


def _find_dimensions(array: Any, names: tuple[str, ...]) -> list[Any]:
    return [dim for dim in array.dims if str(dim).lower() in names]


def find_band_dimension(array: Any) -> Any:
    """Return the band dimension, inferred from the dimension names, or None."""
    spatial = _find_dimensions(array, _SPATIAL_NAMES)
    others = [dim for dim in array.dims if dim not in spatial]
    return next(
        iter(_find_dimensions(array, _BAND_NAMES) or others[-1:] * (len(spatial) == 2)), None
    )


def move_bands_last(array: Any) -> Any:
    band = find_band_dimension(array)
    return array if band is None else array.transpose(..., band)


@dataclass(frozen=True, eq=False)
class DataArrayLayout:
    """The dimensions, coordinates and attributes of a DataArray, without its values."""

    dims: tuple[Any, ...]
    band: Any
    """The dimension of the bands, or None for a grey image."""
    order: list[int]
    """The band indices in read order, with any alpha last."""
    coords: dict[Any, Any]
    attrs: dict[Any, Any]
    encoding: dict[Any, Any]
    name: Any
    is_nodata_filled: bool
    georeference: Georeference | None

    @property
    def spatial_dims(self) -> list[Any]:
        return [dim for dim in self.dims if dim != self.band]

    def wrap(self, values: Any, is_painted: bool) -> Any:
        """Wrap an ``(h, w, ...)`` result as a DataArray, with the input's bands if `is_painted`."""
        import xarray

        band_dims = [self.band or "band"] * (values.ndim - 2)
        if is_painted:
            # Masked pixels keep their input values, so the input's nodata value still applies.
            values = _map_blocks(np.ma.filled, values, np.nan) if self.is_nodata_filled else values
            values = _map_blocks(np.ma.getdata, values)
            values = _reorder_bands(values, np.argsort(self.order).tolist())
            coords = self.coords
            attrs = self.attrs
            encoding = self.encoding
        else:
            has_nan = np.ma.is_masked(values) or (values.ndim > 2 and values.dtype.kind == "f")
            if has_nan and values.dtype.kind in "biu":
                values = values.astype(np.result_type(values.dtype, np.float32))
            coords = {key: c for key, c in self.coords.items() if self.band not in c.dims}
            attrs = {"_FillValue": np.nan if has_nan else -1} if values.dtype.kind in "if" else {}
            attrs |= _select_keys(self.attrs, "grid_mapping", "crs", "transform", "AREA_OR_POINT")
            encoding = _select_keys(self.encoding, "grid_mapping")
        result = xarray.DataArray(values, coords, self.spatial_dims + band_dims, attrs=attrs)
        result = result.transpose(
            *(self.dims if band_dims and self.band else band_dims + self.spatial_dims)
        )
        result.name = self.name if is_painted else None
        result.encoding = dict(encoding)
        return result


class UnwrappedDataArray(NamedTuple):
    """The components of a DataArray, as numpy or dask arrays."""

    image: Any
    mask: Any
    has_alpha: bool
    white: float | None
    layout: DataArrayLayout


def unwrap_data_array(array: Any, alpha: Any = "auto") -> UnwrappedDataArray:
    """Read a DataArray of two or three dimensions as one image."""
    if array.ndim not in (2, 3):
        raise ValueError(
            f"A DataArray must be one image; got the dimensions {array.dims}. Choose one "
            "with .isel(), or pass a list of them."
        )
    band = (find_band_dimension(array) or array.dims[-1]) if array.ndim == 3 else None
    image = array.data if band is None else array.transpose(..., band).data
    stored_dtype = np.dtype(array.encoding.get("dtype", array.dtype))
    order = list(range(1 if band is None else image.shape[2]))
    if alpha == "auto":
        alpha_index = next(
            (
                index
                for index in order[3:5] + order[5:][-1:]
                if _is_alpha_channel(image, index, stored_dtype)
            ),
            0,
        )
        order.sort(key=lambda index: index == alpha_index > 0)
        image = _reorder_bands(image, order)
        alpha = alpha_index > 0

    mask = None
    is_nodata_filled = False
    nodata = get_fill_value(array)
    is_scaled = (array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)) != (
        1,
        0,
    )
    # Opening a file with masked=True puts NaN in each band that has the nodata value.
    if nodata is None and not is_scaled and array.dtype.kind == "f" and band is not None:
        fill_value = array.encoding.get("_FillValue")
        if (
            fill_value is not None
            and not find_nodata(np.array([[fill_value], [1]]), fill_value, stored_dtype).any()
        ):
            nodata = fill_value
            is_nodata_filled = True
            image = np.where(np.isnan(image), image.dtype.type(nodata), image)
    if nodata is not None:
        planes = [image] if band is None else [image[..., i] for i in range(len(order) - alpha)]
        mask = find_nodata(planes, nodata, stored_dtype)
    coords = {key: coord.variable for key, coord in array.coords.items()}
    encoding = {key: value for key, value in array.encoding.items() if key != "source"}
    if array.dtype.kind == "f" and stored_dtype.kind != "f" and "_FillValue" not in encoding:
        # The stored integer dtype has no fill value for NaN, so encode as floats.
        encoding |= {"dtype": array.dtype, "rasterio_dtype": array.dtype.name, "_FillValue": np.nan}
    metadata = coords, dict(array.attrs), encoding, array.name
    layout = DataArrayLayout(
        array.dims, band, order, *metadata, is_nodata_filled, get_georeference(array)
    )
    white = 255 if stored_dtype == np.uint8 and not is_scaled else None
    return UnwrappedDataArray(image, mask, bool(alpha), white, layout)


def _is_alpha_channel(image: Any, band: int, stored_dtype: np.dtype) -> bool:
    step = 1 + int((image.shape[0] * image.shape[1]) ** 0.5) // 256
    values = np.asarray(image[::step, ::step, band])
    values = values[~np.isnan(values)]
    if not values.any():
        return image.shape[2] == 4
    # A spectral band can exceed the opaque value, and alpha cannot.
    return is_alpha_band(values, opaque := get_full_scale(stored_dtype)) and values.max() <= opaque


def _reorder_bands(image: Any, order: list[int]) -> Any:
    return image if order == sorted(order) else image[..., order]


def _map_blocks(function: Any, values: Any, *args: Any) -> Any:
    if isinstance(values, np.ndarray):
        return function(values, *args)
    return values.map_blocks(function, *args, meta=np.empty((0,) * values.ndim, values.dtype))


def _select_keys(mapping: dict[Any, Any], *keys: str) -> dict[Any, Any]:
    return {key: mapping[key] for key in keys if key in mapping}
