"""Estimate the covariance of colour within a surface, and whiten colours by it.

Whitened distances discount shading, favour no hue and are invariant to a band's scale.
"""

import numpy as np
from scipy.spatial.distance import cdist

from .._input.space import WorkingSpace
from .._numeric.conversions import SPACES
from .._numeric.moments import compute_covariance, compute_norms, transform
from .._numeric.rows import find_unique_rows
from . import constants
from .squares import SampledPoints

# Beyond this many axes, further bands add time but few classes.
_MAX_AXES = 6
# Whitened values are clipped to this, so that bin coordinates fit in their keys.
_MAX_WHITENED_VALUE = 2.0**18
# The whitening of a fainter signal would overflow float32. Exact bins leave values unscaled.
_MIN_SIGNAL = 2.0**-50


def whiten(whitening: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whiten and clip `points`, which has one column for each point."""
    return transform(whitening, points).clip(-_MAX_WHITENED_VALUE, _MAX_WHITENED_VALUE)


def estimate_whitening(points: SampledPoints, space: WorkingSpace) -> np.ndarray:
    """Return the whitening matrix of the working space, with at most `_MAX_AXES` rows."""
    floor = np.diag((constants.MIN_VARIATION * _estimate_brightness(points.smooth, space)) ** 2)
    if points.neighbor_indices is None:
        # A table has no neighbours, so Scott's bandwidth rule gives the scale instead.
        total = _compute_clipped_covariance(points.smooth, points.weights)
        n_rows = max(points.weights.sum(), len(points.weights))
        within = total * (2 * n_rows ** (-1 / (min(space.n_channels, 3) + 4))) ** 2
        within += np.diag(total.diagonal()) / 100 + floor / 1e6
    else:
        within = _add_shading_variance(
            _estimate_surface_covariance(points, points.neighbor_indices, floor), space
        )
        if space.name and space.n_colors == 3:
            within = _limit_chroma(within, points, space.name)
    whitening = np.linalg.inv(np.linalg.cholesky(within[::-1, ::-1]))[::-1, ::-1]
    if space.n_channels <= 3:
        return whitening
    total = whitening @ _compute_clipped_covariance(points.smooth, points.weights) @ whitening.T
    return np.linalg.eigh(total)[1][:, ::-1][:, :_MAX_AXES].T @ whitening


def compute_purity(points: SampledPoints, whitening: np.ndarray) -> np.ndarray:
    """Return weights that are low for mixed pixels: those between the colours on either side.

    Mixed pixels would fill the valleys between peaks and form classes along edges.
    """
    n_channels, n_ends, count = points.cross_ends.shape
    if not n_ends:
        return np.ones(count)
    differences = (points.cross_ends - points.smooth[:, None]).reshape(n_channels, -1)
    differences = whiten(whitening, differences).reshape(-1, 2, 2, count)
    opposition = -np.einsum("adn,adn->dn", differences[:, :, 0], differences[:, :, 1]).min(
        axis=0, initial=0
    )
    return 1 / (1 + opposition / constants.BLUR_DISTANCE**2)


def compute_shading_directions(
    means: np.ndarray, space: WorkingSpace, points: SampledPoints
) -> np.ndarray:
    """Return the vector from black to each row of `means`, along which shading moves it."""
    directions = np.zeros_like(means)
    if space.name or points.neighbor_indices is not None:  # Other tables need not hold colours.
        directions[:, : space.n_colors] = means[:, : space.n_colors] - space.black
    return directions


def _estimate_brightness(points: np.ndarray, space: WorkingSpace) -> np.ndarray:
    """Return each channel's signal magnitude, which makes the whitening exposure-invariant."""
    subsample = points[:, :: 1 + points.shape[1] // 512].astype(np.float64)
    subsample[: space.n_colors] += space.offsets[:, None] * space.scale
    levels = np.sort(np.abs(subsample), axis=1)[:, subsample.shape[1] * 99 // 100]
    # For values with a large offset, such as temperatures, use the range instead.
    ranges = 3 * np.ptp(points, axis=1).astype(np.float64)
    if space.name:
        levels[: space.n_colors] = min(levels[0] or np.inf, ranges[: space.n_colors].max())
        levels[1 : space.n_colors] *= _get_chroma_scale(space.name)
        ranges[: space.n_colors] = levels[: space.n_colors]
    signal = np.where(levels > 0, np.minimum(levels, ranges), ranges)
    return np.where(signal > 0, signal, signal.max() or 1.0).clip(_MIN_SIGNAL)


def _get_chroma_scale(name: str) -> float:
    """Relative to its lightness, Oklab's chroma is a third of CIELAB's."""
    return 1 / 3 if name == "oklab" else 1.0


def _estimate_surface_covariance(
    points: SampledPoints, neighbor_indices: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    """Estimate half the covariance of the differences across squares, without edges."""
    squares = _find_varying_squares(points, np.sqrt(floor.diagonal()))
    first = 4 * squares + squares % 4  # One side of each square is sufficient.
    weights = np.minimum(points.weights[first], points.weights[neighbor_indices[first]])
    first = first[weights > 0]
    weights = weights[weights > 0]
    if not len(first):  # No pair varies, so use floor / 16 to separate faint colours.
        return floor / 16
    differences = points.smooth.take(first, axis=1) - points.smooth.take(
        neighbor_indices[first], axis=1
    )
    median = np.sort(np.abs(differences), axis=1)[:, len(first) // 2].astype(np.float64)
    within = np.diag(median**2) + floor
    for _ in range(3):
        distances = compute_norms(
            whiten(np.linalg.inv(np.linalg.cholesky(2 * within)), differences)
        )
        inlier_weights = 1 / (1 + np.square(np.square(distances / constants.EDGE_DISTANCE)))
        within = compute_covariance(differences, weights * inlier_weights) / 2 + floor
    return within


def _find_varying_squares(points: SampledPoints, floors: np.ndarray) -> np.ndarray:
    """Return the indices of squares that vary within a surface, excluding constant regions."""
    has_noise = (points.raw != points.smooth).any(axis=0).view(np.uint32) > 0
    if 2 * has_noise.sum() >= len(has_noise):
        return np.flatnonzero(has_noise)
    # A gradient or an upscaled image varies without noise. Unlike at the edge of a constant
    # patch, each of its colours has others within a few multiples of `floors`.
    corners = (points.smooth / floors[:, None]).T.reshape(-1, 4, len(floors))
    changing = np.flatnonzero((corners != corners[:, :1]).any(axis=(1, 2)))
    colors = find_unique_rows(corners.reshape(-1, len(floors)))[0]
    queries = corners[changing[:: 1 + len(changing) // 64]].reshape(-1, len(floors))
    distances = cdist(queries, colors, "chebyshev")
    max_distance = 1 + (constants.EDGE_DISTANCE - 1) * len(changing) / len(
        corners
    )  # Steep slopes skip colours.
    has_close_color = ((distances > 0) & (distances < max_distance)).any(axis=1)
    return changing if 2 * has_close_color.sum() > len(queries) else np.flatnonzero(has_noise)


def _add_shading_variance(within: np.ndarray, space: WorkingSpace) -> np.ndarray:
    deviations = np.sqrt(within.diagonal())
    n_shaded = 1 if space.name else space.n_colors
    if not n_shaded:
        return within
    shaded_deviations = deviations * (np.arange(space.n_channels) < n_shaded)
    mean_correlation = (within / np.outer(deviations, deviations))[:n_shaded, :n_shaded].mean()
    return within + (constants.SHADING_VARIANCE_FACTOR - 1) * mean_correlation * np.outer(
        shaded_deviations, shaded_deviations
    )


def _limit_chroma(within: np.ndarray, points: SampledPoints, name: str) -> np.ndarray:
    """Limit the chroma standard deviation to MAX_CHROMA_STD, but not below the noise."""
    max_std = constants.MAX_CHROMA_STD * _get_chroma_scale(name) * SPACES[name].white / 100
    chroma = (within[1, 1] + within[2, 2]) / 2
    # The mean of nine values would keep this much of the variance of their noise.
    noise = np.mean(np.square(points.raw[1:3] - points.smooth[1:3]), dtype=np.float64) / 9
    factors = np.ones(len(within))
    factors[1:3] = np.sqrt(max(1 / np.hypot(1, chroma / max_std**2), min(noise / chroma, 1)))
    return within * np.outer(factors, factors)


def _compute_clipped_covariance(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    subsample = np.sort(points[:, :: 1 + points.shape[1] // 4096], axis=1).astype(np.float64)
    low, high = (
        subsample[:, [end]] for end in (subsample.shape[1] // 1000, -1 - subsample.shape[1] // 1000)
    )
    margin = constants.OUTLIER_FACTOR * (high - low)
    return compute_covariance(points.clip(low - margin, high + margin), weights)
