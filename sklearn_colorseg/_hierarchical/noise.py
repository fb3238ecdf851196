"""Denoise the sampled pixels with a box mean where a median of nine is insufficient."""

import math
from collections.abc import Callable

import numpy as np

from .._numeric.ranges import round_to
from . import constants


@np.errstate(all="ignore")  # Outliers may overflow, and are then excluded like edges.
def denoise_samples(
    crosses: np.ndarray, medians: np.ndarray, read_colors: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the `medians`, or means over as wide a box as their noise needs.

    `read_colors` reads the pixels at given offsets from the centres of the `crosses`. As in Lee's
    sigma filter, the mean excludes pixels across an edge.
    """
    step = 1 + len(medians) // 512
    subsample = crosses[:, ::step]
    is_used = (
        (subsample != subsample[0]).any(axis=0).any(axis=1)
    )  # A flat border would hide the noise.
    if not is_used.any():
        return medians
    values = medians[::step][is_used].astype(np.float64)
    residuals = subsample[0, is_used] - values
    levels = np.sort(np.abs(values), axis=0)[len(values) * 99 // 100]
    # Texture is correlated across bands, so estimate noise on the minimum-variance axis.
    relative = np.nan_to_num(residuals / levels / constants.MIN_VARIATION).clip(-1e6, 1e6)
    min_variance_axis = np.linalg.eigh(relative.T @ relative)[1][:, 0]
    if (subsample == subsample[..., :1]).all():  # Grey that is stored as RGB has one band.
        min_variance_axis = np.eye(len(min_variance_axis))[0]
    # A box of this side reduces the noise to MIN_VARIATION. The median equals a side of 3.
    side = min(float(_estimate_std(relative @ min_variance_axis)), constants.MIN_SIDE - 1)
    if side <= 3:
        return medians
    halo_width = math.ceil((side - 1) / 2)
    noise = _estimate_std(residuals)
    offsets = np.indices((2 * halo_width + 1,) * 2).reshape(2, -1).T - halo_width
    total = np.zeros(medians.shape)
    count = np.ones(len(medians))
    for row in np.split(offsets, 2 * halo_width + 1):  # A row at a time bounds the memory.
        differences = (read_colors(row) - medians.astype(np.float64)) / noise
        is_inlier = np.abs(differences).max(axis=2) < constants.EDGE_DISTANCE
        total += differences.sum(axis=0, where=is_inlier[..., None])
        count += is_inlier.sum(axis=0)
    return round_to(medians + total * noise / count[:, None], medians.dtype)


def _estimate_std(values: np.ndarray) -> np.ndarray:
    """Estimate a normal standard deviation from the median absolute value."""
    return np.sort(np.abs(values), axis=0)[len(values) // 2] / 0.6745
