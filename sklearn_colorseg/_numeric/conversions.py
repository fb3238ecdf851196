"""Conversions between sRGB and the two perceptual spaces, CIELAB and Oklab.

Both have one form: undo sRGB's gamma, mix the channels, take cube roots, and mix again.
scikit-image has no Oklab, and its CIELAB alone would take longer than a whole fit.
"""

from typing import NamedTuple

import numpy as np

from .jit import subroutine

HEADROOM = 16.0
"""A model's white is an estimate, so values convert up to this many times it."""


class PerceptualSpace(NamedTuple):
    """The constants of one space."""

    before: np.ndarray
    """From linear RGB to the values whose cube roots are taken."""
    after: np.ndarray
    """From the cube roots, less `black`, to lightness and two chroma axes."""
    linear_threshold: float
    """The value below which a straight line replaces the cube root."""
    black: float
    white: float
    """The lightness of white."""

    def pack(self, white: float, headroom: float = 1.0) -> np.ndarray:
        """Lay out the constants for `convert_planes`. It clips at `headroom` times `white`."""
        slope = (np.cbrt(self.linear_threshold) - self.black) / self.linear_threshold
        scalars = [1 / white, self.linear_threshold, slope, self.black, headroom]
        return np.concatenate([self.before.ravel(), self.after.ravel(), scalars], dtype="f4")


def _normalize_rows(matrix: list[list[float]]) -> np.ndarray:
    return np.array(matrix) / np.sum(matrix, axis=1, keepdims=True)


SPACES = {
    "lab": PerceptualSpace(
        before=_normalize_rows(
            [
                [0.412453, 0.357580, 0.180423],
                [0.212671, 0.715160, 0.072169],
                [0.019334, 0.119193, 0.950227],
            ]
        ),
        after=np.array([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]]),
        linear_threshold=(6 / 29) ** 3,
        black=4 / 29,
        white=100.0,
    ),
    # Björn Ottosson, "A perceptual color space for image processing", 2020.
    "oklab": PerceptualSpace(
        before=_normalize_rows(
            [
                [0.4122214708, 0.5363325363, 0.0514459929],
                [0.2119034982, 0.6806995451, 0.1073969566],
                [0.0883024619, 0.2817188376, 0.6299787005],
            ]
        ),
        after=np.array(
            [
                [0.2104542553, 0.7936177850, -0.0040720468],
                [1.9779984951, -2.4285922050, 0.4505937099],
                [0.0259040371, 0.7827717662, -0.8086757660],
            ]
        ),
        linear_threshold=1e-12,
        black=0.0,
        white=1.0,
    ),
}

_GAMMA_KNEE = 0.04045
# Values up to this become 0, because the inverse of so small a spread would overflow.
_MIN_VALUE = 1e-12
# The series below is accurate up to twice white. Above that, the curve is quadratic.
_MAX_ROOT = 1.4
# A library power function does not vectorise. With t = (v + 0.055) / 1.055, t ** 2.4 is
# t * t * sqrt(t) ** 0.8, and the last factor is close to a short polynomial.
_POWER_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(lambda root: root**0.8, 5, (0.3, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@subroutine
def _decode_gamma(value: np.float32, headroom: np.float32) -> np.float32:
    value = min(value, headroom) if value > np.float32(_MIN_VALUE) else np.float32(0)
    shifted = value * np.float32(1 / 1.055) + np.float32(0.055 / 1.055)
    root = min(np.sqrt(shifted), np.float32(_MAX_ROOT))
    series = _POWER_SERIES[0] * root + _POWER_SERIES[1]
    series = (series * root + _POWER_SERIES[2]) * root + _POWER_SERIES[3]
    series = (series * root + _POWER_SERIES[4]) * root + _POWER_SERIES[5]
    curved = shifted * shifted * series
    return curved if value > np.float32(_GAMMA_KNEE) else value * np.float32(1 / 12.92)


@subroutine
def _compute_cube_root(value: np.float32) -> np.float32:
    # Dividing the exponent's bits by -3 gives an estimate within 4% of the inverse root.
    # Two third-order steps, which need no division, bring that to float32 precision.
    bits = np.float32(np.float32(value).view(np.int32))
    inverse = np.int32(np.float32(0x54A23000) - bits * np.float32(1 / 3)).view(np.float32)
    for _ in range(2):
        error = np.float32(1) - value * inverse * inverse * inverse
        inverse += inverse * error * (np.float32(1 / 3) + np.float32(2 / 9) * error)
    return value * inverse * inverse


@subroutine
def convert_planes(planes: np.ndarray, count: int, constants: np.ndarray) -> None:
    """Convert the first `count` columns of three sRGB planes in place."""
    to_unit, linear_threshold, slope, black = (
        constants[18],
        constants[19],
        constants[20],
        constants[21],
    )
    headroom = constants[22]
    for channel in range(3):
        plane = planes[channel]
        for i in range(count):
            plane[i] = _decode_gamma(plane[i] * to_unit, headroom)
    _apply_matrix(planes, count, constants[:9])
    for channel in range(3):
        plane = planes[channel]
        for i in range(count):
            value = plane[i]
            root = _compute_cube_root(value) - black
            plane[i] = root if value > linear_threshold else value * slope
    _apply_matrix(planes, count, constants[9:18])


@subroutine
def _apply_matrix(planes: np.ndarray, count: int, matrix: np.ndarray) -> None:
    first, second, third = planes[0], planes[1], planes[2]
    a, b, c, d, e, f, g, h, k = matrix
    for i in range(count):
        x, y, z = first[i], second[i], third[i]
        first[i] = a * x + b * y + c * z
        second[i] = d * x + e * y + f * z
        third[i] = g * x + h * y + k * z


def to_srgb(coordinates: np.ndarray, space: PerceptualSpace, top: float = 1.0) -> np.ndarray:
    """Convert a table of colours back to sRGB with white at 1, clipped from 0 to `top`."""
    roots = coordinates @ np.linalg.inv(space.after).T
    knee = np.cbrt(space.linear_threshold) - space.black
    mixed = np.where(
        roots > knee, (roots + space.black) ** 3, roots * space.linear_threshold / knee
    )
    linear = (mixed @ np.linalg.inv(space.before).T).clip(0)
    max_series = np.polyval(_POWER_SERIES, _MAX_ROOT)
    curved = 1.055 * np.maximum(linear ** (1 / 2.4), np.sqrt(linear / max_series)) - 0.055
    return np.where(linear > _GAMMA_KNEE / 12.92, curved, linear * 12.92).clip(0, top)
