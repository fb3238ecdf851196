"""One image or table, in the form that compiled code reads."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._files.georeference import Georeference
from .._numeric.jit import as_read_only, compiled
from .._numeric.ranges import DataRange, get_full_scale, round_to
from .data_arrays import DataArrayLayout
from .source import ImageSource, get_grid_step

_MIN_GRID_SIZE = 4096


def get_compiled_dtype(dtype: np.dtype) -> np.dtype:
    """Return the one of uint8, uint16, float32 and float64 that can hold `dtype`."""
    if dtype.kind in "bu" and dtype.itemsize <= 2:
        return np.dtype(f"u{dtype.itemsize}")
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def flatten_valid_mask(valid: np.ndarray | None) -> np.ndarray:
    """Flatten a validity mask for kernels. An empty array means that all pixels are valid."""
    return as_read_only(np.empty(0, bool) if valid is None else valid.ravel())


def is_alpha_at_least(data: np.ndarray, level: float) -> np.ndarray:
    """Flag the pixels whose last channel is at least `level`."""
    if data.dtype == np.uint8 and data.shape[2] == 4:  # Comparing uint32 words vectorises.
        return data.view("<u4")[..., 0] >= np.uint32(int(level) << 24)
    return data[..., -1] >= data.dtype.type(level)


def _take_rows(table: np.ndarray, pixel_indices: np.ndarray) -> np.ndarray:
    if table.dtype != np.uint8 or table.shape[1] != 3:
        return table.take(pixel_indices, axis=0)
    # Numpy calls memmove for each three-byte row, which is a tenth of a small fit.
    result = np.empty((len(pixel_indices), 3), np.uint8)
    indices = as_read_only(pixel_indices.astype(np.intp, copy=False))
    _take_rgb_rows(as_read_only(table).ravel(), indices, result.ravel())
    return result


@compiled
def _take_rgb_rows(values: np.ndarray, rows: np.ndarray, result: np.ndarray) -> None:
    for i in range(len(rows)):
        offset = 3 * rows[i]
        # Unsigned indices skip the negative-index check, so the loads can overlap.
        red, green, blue = (
            values[np.uint64(offset)],
            values[np.uint64(offset + 1)],
            values[np.uint64(offset + 2)],
        )
        result[3 * i], result[3 * i + 1], result[3 * i + 2] = red, green, blue


class ImageMetadata(NamedTuple):
    """What a file or a DataArray declares besides its pixels."""

    name: str = "The image"
    info: dict[Any, Any] | None = None
    orientation: int | None = None
    """The EXIF orientation that has been applied."""
    georeference: Georeference | None = None
    data_array_layout: DataArrayLayout | None = None
    """The coordinates of a DataArray, to put back on results."""


_NO_METADATA = ImageMetadata()


@dataclass(frozen=True, eq=False)
class Raster(ImageSource):
    """The pixels of one image in memory. A table is an image one pixel wide."""

    data: np.ndarray
    """Shape (h, w, channels), contiguous, of a compiled dtype, with any alpha last."""
    n_colors: int
    data_range: DataRange
    """The data range of the whole image, even in a tile or a sample."""
    extent: tuple[float, float] | None = None
    """The minimum and maximum colour value, if the dtype does not bound them."""
    valid: np.ndarray | None = None
    """Shape (h, w). None if all pixels are valid."""
    input_mask: np.ndarray | None = None
    """The ``numpy.ma`` mask to put back on a result. It broadcasts to `data`."""
    has_channel_axis: bool = True
    features: np.ndarray | None = None
    """Shape (k, h * w), float32."""
    uses_colors: bool = True
    """False once a transformer's output, held in `features`, replaces the colours."""
    train_rows: np.ndarray | None = None
    origin: tuple[int, int] = (0, 0)
    """The (row, column) offset of a chunk or tile in the whole image."""
    metadata: ImageMetadata = _NO_METADATA

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the input, and of painted results."""
        return self.data_range.dtype

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.data.shape[0], self.data.shape[1]

    @property
    def prototype(self) -> Raster:  # type: ignore[override]
        return self

    def load(self, n_jobs: int | None = None) -> Raster:
        return self

    @property
    def n_valid(self) -> int:  # type: ignore[override]
        return self.size if self.valid is None else int(np.count_nonzero(self.valid))

    @property
    def n_channels(self) -> int:
        """The number of values by which a pixel is clustered."""
        n_features = 0 if self.features is None else len(self.features)
        return self.n_colors * self.uses_colors + n_features

    @property
    def rows(self) -> np.ndarray:
        """The data with one row for each pixel, alpha included."""
        return self.data.reshape(self.size, self.data.shape[2])

    @property
    def colors(self) -> np.ndarray:
        return self.rows[:, : self.n_colors]

    @property
    def is_masked(self) -> np.ndarray:
        return np.zeros(self.size, bool) if self.valid is None else ~self.valid.ravel()

    def get_training_rows(self) -> np.ndarray:
        return np.flatnonzero(~self.is_masked) if self.train_rows is None else self.train_rows

    def take(self, pixel_indices: np.ndarray) -> Raster:
        """Return a table of the pixels at some flat indices."""
        return replace(
            self,
            data=_take_rows(self.rows, pixel_indices)[:, None],
            valid=None if self.valid is None else self.valid.take(pixel_indices)[:, None],
            input_mask=None,
            features=None if self.features is None else self.features.take(pixel_indices, 1),
            train_rows=None,
        )

    def crop(self, slices: tuple[slice, ...]) -> Raster:
        """Return a copy of some rows and columns, or this raster if those are all."""
        if self.data[slices].shape == self.data.shape:
            return self
        features = self.features
        if features is not None:
            features = (
                features.reshape(-1, *self.shape)[:, *slices].copy().reshape(len(features), -1)
            )
        return replace(
            self,
            data=self.data[slices].copy(),
            valid=None if self.valid is None else self.valid[slices].copy(),
            input_mask=None,
            features=features,
            train_rows=None,
        )

    def mask_outside(self, is_inside: np.ndarray) -> Raster:
        return replace(self, valid=is_inside if self.valid is None else self.valid & is_inside)

    def sample_evenly(self, count: int) -> Raster:
        """Return a table of about `count` valid pixels, spaced evenly and deterministically."""
        return self.take(self.list_even_indices(count))

    def list_even_indices(self, count: int) -> np.ndarray:
        if self.valid is not None and (n_valid := self.n_valid) < self.size:
            count = count * self.size // max(n_valid, 1)
        # Golden-ratio steps avoid aliasing with the row length or a periodic pattern.
        pixel_indices = np.arange(min(count, self.size))
        if count < self.size:
            pixel_indices = (pixel_indices * 0.6180339887498949 % 1 * self.size).astype(np.intp)
        return (
            pixel_indices if self.valid is None else pixel_indices[self.valid.take(pixel_indices)]
        )

    def sample_grid(self) -> np.ndarray:
        """Return the valid colours on a regular grid, which a tiled image reproduces exactly."""
        for step in np.multiply(get_grid_step(self.shape), (4, 1)):
            colors = self.data[::step, ::step, : self.n_colors]
            colors = colors if self.valid is None else colors[self.valid[::step, ::step]]
            if colors.size >= _MIN_GRID_SIZE * self.n_colors:
                break
        return colors.reshape(-1, self.n_colors) if colors.size else self.sample_evenly(256).colors

    def infer_range(self) -> Raster:
        is_byte = self.dtype.itemsize == 1 and self.dtype.kind != "i"
        colors = self.colors[:0] if is_byte else self.sample_grid()
        return replace(self, data_range=DataRange.infer(colors, self.dtype))

    def convert_colors(self, data_range: DataRange, has_alpha: bool = False) -> np.ndarray:
        """Return the colours as a table in another range. Alpha has its dtype's range."""
        factors = np.full(self.n_colors, data_range.get_factor(self.data_range))
        if has_alpha:
            factors[-1] = get_full_scale(data_range.dtype) / get_full_scale(self.dtype)
        dtype = get_compiled_dtype(data_range.dtype)
        if (factors == 1).all() and self.data.dtype == dtype:
            return self.colors
        return round_to(self.colors * factors, dtype)

    def convert_palette(self, palette: np.ndarray, data_range: DataRange) -> np.ndarray:
        """Convert a palette from `data_range` to this raster's. A further column is alpha."""
        factors = np.full(palette.shape[1], data_range.get_factor(self.data_range))
        factors[self.n_colors :] = get_full_scale(data_range.dtype) / get_full_scale(self.dtype)
        if self.dtype != palette.dtype or (factors != 1).any():
            palette = round_to(palette / factors, self.dtype)
        return palette.astype(self.data.dtype)

    def drop_features(self) -> Raster:
        return replace(self, features=None, uses_colors=True)

    def get_alpha(self, full: int = 255) -> np.ndarray | None:
        """Return alpha from 0 to `full`, with 0 for every masked pixel, or None if opaque."""
        alpha = np.full((1, 1), full, np.min_scalar_type(full))
        if self.n_colors < self.data.shape[2]:
            values = np.nan_to_num(
                self.data[..., -1] * np.float32(full / get_full_scale(self.dtype))
            )
            alpha = np.rint(values).clip(0, full).astype(alpha.dtype)
        if self.valid is not None:
            alpha = alpha * self.valid
        return None if alpha.min() == full else alpha

    def restore(self, data: np.ndarray) -> np.ndarray:
        """Restore the input's dtype, axes and mask on an array shaped like `data`."""
        result = data.astype(self.dtype, copy=False)
        if self.input_mask is not None:
            mask = np.broadcast_to(self.input_mask, result.shape).copy()
            result = np.ma.masked_array(result, mask)
        return result if self.has_channel_axis else result[..., 0]
