"""Floyd and Steinberg's error diffusion, attenuated at edges and in flat areas."""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled, subroutine
from .._numeric.nearest import find_winners, pad_neurons
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH

# Detail masks banding, and diffusing across an edge blurs it. So the gain falls towards
# _MIN_GAIN as a pixel's contrast exceeds _EDGE_FRACTION of its entry's spacing.
_EDGE_FRACTION, _MIN_GAIN = np.float32(0.25), np.float32(0.3)
# A flat area within this fraction of the spacing from its entry, clipped to _FLAT_LEVELS
# per channel, diffuses no error. Dithering it would only add isolated dots.
_FLAT_FRACTION, _FLAT_LEVELS = 0.1, (1.75, 3.5)


class _PaletteBounds(NamedTuple):
    """The palette. The bounds, one for each entry, are squared distances."""

    neurons: np.ndarray
    edge_threshold: np.ndarray
    flat_threshold: np.ndarray
    error_limit: np.ndarray


class _Wavefront(NamedTuple):
    """One pixel of each row of a strip, with one row per SIMD lane."""

    pixels: np.ndarray
    targets: np.ndarray
    winners: np.ndarray
    errors: np.ndarray
    """A ring buffer of the last four wavefronts. Column 0 is for the row above the strip."""


class ErrorDiffusion:
    """Dithers the strips of one image, from the top down."""

    def __init__(
        self,
        centers: np.ndarray,
        spacing: np.ndarray,
        limits: np.ndarray,
        level_size: float,
        strength: float,
        width: int,
    ) -> None:
        """`limits` holds, for each entry, the maximum error that a pixel diffuses."""
        neurons = pad_neurons(centers)
        n_planes = max(3, len(centers))
        flat_threshold = np.clip(
            _FLAT_FRACTION * spacing, *np.multiply(_FLAT_LEVELS, level_size * len(centers) ** 0.5)
        )
        thresholds = np.square([_EDGE_FRACTION * spacing, flat_threshold, limits], dtype=np.float32)
        self._bounds = _PaletteBounds(neurons, *thresholds)
        self._wavefront = _Wavefront(
            allocate_aligned(n_planes, SIMD_WIDTH),
            allocate_aligned(n_planes, SIMD_WIDTH),
            allocate_aligned(2, SIMD_WIDTH),
            np.zeros((4, n_planes, SIMD_WIDTH + 1), np.float32),
        )
        self._errors_above = np.zeros((n_planes, width), np.float32)
        self._strength = np.float32(strength)

    def skip_strip(self) -> None:
        self._errors_above.fill(0)

    def dither_strip(
        self, planes: np.ndarray, has_above: bool, has_below: bool, labels: np.ndarray
    ) -> None:
        """Fill in up to `SIMD_WIDTH` rows of labels, except where they are -1.

        `planes` holds those rows, and the one above and below where there is one.
        """
        n_rows, width = labels.shape
        contrast = np.zeros((2, n_rows + 2, width), np.float32)
        _measure_contrast(planes, n_rows + has_above + has_below, contrast)
        self._wavefront.errors.fill(0)
        _diffuse_strip(
            planes,
            contrast[0].ravel(),
            has_above * width,
            self._bounds,
            self._strength,
            self._wavefront,
            self._errors_above,
            labels,
        )


@compiled
def _measure_contrast(planes: np.ndarray, n_rows: int, contrast: np.ndarray) -> None:
    """Put the greater squared second difference, horizontal or vertical, in ``contrast[0]``.

    It is zero on a ramp, however steep.
    """
    width = contrast.shape[2]
    for row in range(n_rows):
        horizontal, vertical = contrast[0, row], contrast[1, row]
        for channel in range(len(planes)):
            current = planes[channel, row * width :]
            above = planes[channel, max(row - 1, 0) * width :]
            below = planes[channel, min(row + 1, n_rows - 1) * width :]
            for x in range(width):
                vertical[x] += (above[x] + below[x] - current[x] - current[x]) ** 2
            for x in range(width - 2):
                horizontal[x + 1] += (
                    current[x] + current[x + 2] - current[x + 1] - current[x + 1]
                ) ** 2
        for x in range(width):
            horizontal[x] = max(horizontal[x], vertical[x])


@subroutine
def _compute_gain(
    bounds: _PaletteBounds, entry: int, contrast: float, squared_distance: float, error: float
) -> np.float32:
    """Return the fraction of a pixel's error to diffuse. The distances given are squared."""
    edge_threshold, error_limit = bounds.edge_threshold[entry], bounds.error_limit[entry]
    if max(contrast, squared_distance) <= bounds.flat_threshold[entry] or error_limit == 0:
        return np.float32(0)
    gain = _MIN_GAIN + (np.float32(1) - _MIN_GAIN) * edge_threshold / (edge_threshold + contrast)
    return gain * np.sqrt(error_limit / max(error, error_limit))


@compiled
def _diffuse_strip(
    planes: np.ndarray,
    contrast: np.ndarray,
    start: int,
    bounds: _PaletteBounds,
    strength: float,
    wavefront: _Wavefront,
    errors_above: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Dither a strip along a diagonal wavefront. `errors_above` carries errors between strips.

    Each row lags the one above by two pixels, so it has received all of its error, and
    the wavefront's nearest-colour searches can run in parallel.
    """
    n_rows, width = labels.shape
    pixels, targets, winners, errors = wavefront
    neurons, error_scale = bounds.neurons, strength / np.float32(16)
    for step in range(-2, width + 2 * (n_rows - 1)):
        first, last = max(0, (step - width + 2) // 2), min(n_rows, step // 2 + 1)
        outgoing = errors[step & 3]
        for channel in range(len(neurons)):
            for row in range(first, last):
                pixel_index = np.uint64(start + step + row * (width - 2))
                pixels[channel, np.uint64(row)] = planes[channel, pixel_index]
            previous1, previous2 = errors[(step - 1) & 3, channel], errors[(step - 2) & 3, channel]
            previous3 = errors[(step - 3) & 3, channel]
            for lane in range(SIMD_WIDTH):
                incoming = np.float32(7) * previous1[lane + 1] + np.float32(3) * previous1[lane]
                incoming += np.float32(5) * previous2[lane] + previous3[lane]
                targets[channel, lane] = pixels[channel, lane] + incoming * error_scale
                outgoing[channel, lane + 1] = 0
            outgoing[channel, 0] = errors_above[channel, step + 2] if step + 2 < width else 0
        find_winners(targets, 0, SIMD_WIDTH, neurons, neurons.shape[1], winners)
        for row in range(first, last):
            y, x = np.uint64(row), np.uint64(step - 2 * row)
            if labels[y, x] < 0:
                continue
            entry = labels[y, x] = np.uint32(winners[0, y])
            squared_distance = np.float32(0)
            for channel in range(len(neurons)):
                squared_distance += (pixels[channel, y] - neurons[channel, entry]) ** 2
            pixel_index = np.uint64(start + step + row * (width - 2))
            gain = _compute_gain(
                bounds, entry, contrast[pixel_index], squared_distance, winners[1, y]
            )
            for channel in range(len(neurons)):
                outgoing[channel, y + np.uint64(1)] = gain * (
                    targets[channel, y] - neurons[channel, entry]
                )
        if first < last == n_rows:
            for channel in range(len(neurons)):
                errors_above[channel, step - 2 * (n_rows - 1)] = outgoing[channel, n_rows]
