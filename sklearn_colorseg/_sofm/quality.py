"""The error that a quality allows, given where errors are most visible."""

import numpy as np

from .._input.pixels import Pixels
from .._input.space import WorkingSpace
from .._numeric.ranges import to_rgb8

MIN_DITHERED_SHARE = 0.3
_BANDING_GAIN = 16.0
"""How many times more visible an error is in an image that is all smooth gradient."""
_DARK_HUE_GAIN, _DARK_LEVEL = 4.0, 80
_GRID_SIDE, _MAX_IMAGES = 24, 8
_OFFSETS = np.array([-16, -4, -2, -1, 0, 1, 2, 4, 16])


def quality_to_max_error(quality: float, smooth_share: float) -> float:
    """Return the error that a quality allows, in 8-bit levels of distance in RGB.

    It is the fourth root of the mean fourth power.
    """
    loss = 100 - quality
    banding = (1 + _BANDING_GAIN**4 * smooth_share**5) ** 0.25
    return float((2.2 * loss**0.5 + 40 * (loss / 100) ** 3) / banding)


def estimate_smooth_share(data: Pixels) -> float:
    """Return the share of the pixels that lie in gradients with no noise to hide bands."""
    if data.is_tiled or data.layout == "table":
        return 0.0
    shares = []
    for index in range(0, len(data.rasters), 1 + len(data.rasters) // _MAX_IMAGES):
        raster = data.rasters[index]
        rows, columns = (
            np.linspace(0, size - 1, _GRID_SIDE + 2)[1:-1].astype(int) for size in raster.shape
        )
        y, x = np.meshgrid(rows, columns)
        offsets = np.multiply.outer(np.eye(2, dtype=int), _OFFSETS)[..., None, None]
        indices = np.ravel_multi_index((y + offsets[0], x + offsets[1]), raster.shape, mode="clip")
        colors = to_rgb8(np.nan_to_num(raster.take(indices.ravel()).colors), raster.data_range)
        # The axes are the direction, the offset, the point and the channel.
        lines = colors.reshape(2, len(_OFFSETS), -1, 3).astype(int)
        steps = np.diff(lines, axis=1)
        is_monotonic = (steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)
        is_gradual = (np.abs(steps) <= 1 + np.diff(_OFFSETS)[:, None, None]).all(axis=1)
        is_smooth = (is_monotonic & is_gradual).all(axis=(0, 2)) & steps.any(axis=(0, 1, 3))
        shares.append(is_smooth.mean())
    return float(np.mean(shares))


def compute_visibility(space: WorkingSpace, neurons: np.ndarray) -> np.ndarray:
    """Return a factor for each neuron's error. A dark hue is near black, yet distinct."""
    colors = space.to_colors(neurons[: space.n_channels])
    if colors.shape[1] not in (3, 4) or not space.data_range.span:
        return np.ones(len(colors))
    levels = to_rgb8(colors[:, :3], space.data_range).astype(float)
    saturations = np.ptp(levels, axis=1) / (levels.max(axis=1) + 8)
    return np.asarray(
        1 + _DARK_HUE_GAIN * saturations * (1 - levels.max(axis=1) / _DARK_LEVEL).clip(0)
    )
