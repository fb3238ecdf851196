"""Statistics of the window around each pixel.

Masked pixels, and pixels outside the image, are excluded from every window.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._numeric.jit import compiled
from .._numeric.median import compute_window_medians
from .._numeric.simd import SIMD_WIDTH

_LEVEL_COUNT = 256


class Strip:
    """A range of rows of an image, with the halo that their windows need."""

    def __init__(
        self,
        planes: np.ndarray,
        valid: np.ndarray | None,
        top_halo: int,
        bottom_halo: int,
        size: int,
    ) -> None:
        """`planes` is (c, h, w), including `top_halo` rows above and `bottom_halo` rows below."""
        self.planes = planes
        self._valid = valid
        self.size = size
        self.height = planes.shape[1] - top_halo - bottom_halo
        self.width = planes.shape[2]
        self._top_halo, self.row_stride = top_halo, self.width + size - 1
        self.flat_size = self.height * self.row_stride

    def crop_halo(self, plane: np.ndarray) -> np.ndarray:
        return plane[self._top_halo : self._top_halo + self.height]

    def pad(self, plane: np.ndarray | float, fill: float) -> np.ndarray:
        """Flatten a plane with `fill` for masked and outside pixels. Shifts are then slices."""
        n_rows = self.height + self.size - 1
        halo_width = self.size // 2
        flat = np.empty(n_rows * self.row_stride + self.size + SIMD_WIDTH, np.float32)
        grid = flat[: n_rows * self.row_stride].reshape(n_rows, -1)
        top = halo_width - self._top_halo
        bottom = top + self.planes.shape[1]
        grid[:top] = grid[bottom:] = grid[:, :halo_width] = grid[:, -halo_width:] = fill
        flat[grid.size :] = fill
        grid[top:bottom, halo_width:-halo_width] = plane
        if self._valid is not None:
            np.copyto(grid[top:bottom, halo_width:-halo_width], fill, where=~self._valid)
        return flat

    def crop(self, flat: np.ndarray) -> np.ndarray:
        return flat[: self.flat_size].reshape(self.height, -1)[:, : self.width]

    def reduce(self, function: np.ufunc, flat: np.ndarray) -> np.ndarray:
        """Combine each window's values: vertically, and then horizontally."""
        for step, count in ((self.row_stride, self.flat_size + self.size), (1, self.flat_size)):
            shifts = [flat[i * step : i * step + count] for i in range(self.size)]
            flat = function(shifts[0], shifts[1])
            for shift in shifts[2:]:
                function(flat, shift, out=flat)
        return self.crop(flat)

    @cached_property
    def valid_counts(self) -> np.ndarray:
        return np.ascontiguousarray(self.reduce(np.add, self.pad(1, 0)))

    @cached_property
    def inverse_neighbor_counts(self) -> np.ndarray:
        return 1 / np.maximum(self.valid_counts - 1, 1)


def compute_mean(
    strip: Strip, plane: np.ndarray, extent: tuple[float, float], out: np.ndarray
) -> None:
    np.divide(strip.reduce(np.add, strip.pad(plane, 0)), strip.valid_counts, out=out)


def compute_laplacian(
    strip: Strip, plane: np.ndarray, extent: tuple[float, float], out: np.ndarray
) -> None:
    """Equation 5: how far a pixel is from the mean of the others in its window."""
    difference = strip.crop_halo(plane) * strip.valid_counts
    difference -= strip.reduce(np.add, strip.pad(plane, 0))
    np.multiply(np.abs(difference, out=difference), strip.inverse_neighbor_counts, out=out)


def compute_median(
    strip: Strip, plane: np.ndarray, extent: tuple[float, float], out: np.ndarray
) -> None:
    steps = np.arange(strip.size)
    offsets = (steps[:, None] * strip.row_stride + steps).ravel()
    out[:] = strip.crop(compute_window_medians(strip.pad(plane, np.nan), offsets, strip.flat_size))


def compute_contrast(
    strip: Strip, plane: np.ndarray, extent: tuple[float, float], out: np.ndarray
) -> None:
    """The window's maximum minus its minimum."""
    padded = strip.pad(plane, np.nan)
    np.subtract(strip.reduce(np.fmax, padded), strip.reduce(np.fmin, padded), out=out)


def compute_entropy(
    strip: Strip, plane: np.ndarray, extent: tuple[float, float], out: np.ndarray
) -> None:
    """The entropy of the window's 8-bit levels, scaled to the width of `extent`."""
    low, high = extent
    levels = np.rint((plane - low) * np.float32((_LEVEL_COUNT - 1) / (high - low))).clip(
        0, _LEVEL_COUNT - 1
    )
    shape = strip.height + strip.size - 1, strip.width + strip.size - 1
    grid = strip.pad(levels, _LEVEL_COUNT)[: shape[0] * shape[1]].astype(np.uint16).reshape(shape)
    counts = np.arange(strip.size**2 + 2)
    # Integers make the running sum exact, so it does not depend on where a row starts.
    count_logs = np.rint(counts * np.log2(np.maximum(counts, 1)) * 2**32).astype(np.int64)
    scale = (high - low) / np.log2(min(strip.size**2, _LEVEL_COUNT)) / 2**32
    _slide_histogram(
        grid, strip.size, count_logs, scale, np.zeros(_LEVEL_COUNT + 1, np.uint32), out
    )


@compiled
def _slide_histogram(
    levels: np.ndarray,
    size: int,
    count_logs: np.ndarray,
    scale: float,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    one = np.uint32(1)
    for y in range(out.shape[0]):
        for level in range(len(counts)):
            counts[level] = 0
        total = 0
        for x in range(levels.shape[1]):
            for row in range(y, y + size):
                level = levels[row, x]
                total += count_logs[counts[level] + one] - count_logs[counts[level]]
                counts[level] += one
            if x >= size - 1:
                n_missing = counts[_LEVEL_COUNT]
                n_valid = size * size - n_missing
                information = count_logs[n_valid] - (total - count_logs[n_missing])
                out[y, x - size + 1] = information * scale / n_valid
                for row in range(y, y + size):
                    level = levels[row, x - size + 1]
                    counts[level] -= one
                    total -= count_logs[counts[level] + one] - count_logs[counts[level]]


def compute_hue_saturation(planes: np.ndarray, span: float, out: np.ndarray) -> None:
    """Encode hue as a point on a circle, so that it wraps around at red, and add saturation.

    The circle's diameter is the saturation, because a grey has no hue.
    """
    red, green, blue = planes
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    np.divide(chroma * np.float32(span), np.maximum(value, np.float32(1e-30)), out=out[2])
    chroma_x = red - (green + blue) * np.float32(0.5)
    chroma_y = (green - blue) * np.float32(np.sqrt(0.75))
    gain = out[2] / np.maximum(
        2 * np.sqrt(chroma_x * chroma_x + chroma_y * chroma_y), np.float32(1e-30)
    )
    np.multiply(chroma_x, gain, out=out[0])
    np.multiply(chroma_y, gain, out=out[1])


WINDOW_FEATURES: dict[str, Callable[[Strip, np.ndarray, tuple[float, float], np.ndarray], None]] = {
    "laplacian": compute_laplacian,
    "mean": compute_mean,
    "median": compute_median,
    "entropy": compute_entropy,
    "contrast": compute_contrast,
}
