"""Estimate an image's exposure and colour cast, as a gain for each channel.

The logarithms of the training colours are modelled by a Gaussian mixture with one covariance.
A gain is a shift of those logarithms, so expectation-maximisation finds the shift under which
an image's colours are most likely. The shares of the classes are estimated with it, so the
result does not follow the cover, as a mean or a median would.
"""

from typing import NamedTuple

import numpy as np

from .._numeric.moments import Moments, compute_class_moments
from .._numeric.nearest import find_nearest_centers

_COMPONENTS_PER_GROUP, _MAX_COMPONENTS = 3, 512
_SAMPLE_SIZE = 384
_DARKEST, _CLIPPED = 0.02, 0.99
"""Outside these shares of white, a value does not follow the light."""
_MIN_DEVIATION = 0.02
_EXPOSURE_DEVIATION, _CAST_DEVIATION = 1.0, 0.07
"""The prior of the shift. A small cast keeps an image of one class from becoming another."""
_EVIDENCE = 15.0
"""An image counts as this many independent colours against the prior."""
_OUTLIER_LOGIT = -12.0
_START_EXPOSURES = np.log([1, 0.6, 1.8, 3.5])
_SEARCH_STEPS, _FINAL_STEPS = 3, 5
_MAX_CLIPPED_SHARE, _MAX_OUTLIER_SHARE, _MAX_CAST = 0.05, 0.2, 0.45
"""Past these an image gets a warning. The first is in addition to the training images' share."""
_SHARE_PRIOR = 0.1
"""How much of each group's share comes from the training images, and not from this one."""


class LightModel(NamedTuple):
    """A mixture of the training colours. A group is a class, in light or in shadow."""

    means: np.ndarray
    """Shape (n_components, n_colors), as logarithms of shares of white."""
    whitening: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    clipped_share: float
    """The share of the training colours that were clipped."""

    @classmethod
    def fit(cls, colors: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> LightModel:
        """Fit to rows of shares of white, by k-means within each group."""
        points = _to_logarithms(colors).T
        weights = weights / weights.sum()
        groups = np.unique(groups, return_inverse=True)[1]
        per_group = max(1, min(_COMPONENTS_PER_GROUP, _MAX_COMPONENTS // (int(groups.max()) + 1)))
        # The components start as equal slices of each group's brightness.
        order = np.lexsort((points.sum(axis=0), groups))
        sizes = np.bincount(groups)
        ranks = np.argsort(order) - (np.cumsum(sizes) - sizes)[groups]
        labels = groups * per_group + ranks * per_group // sizes[groups]
        count = len(sizes) * per_group
        whitening = _find_whitening(points, groups, weights, len(sizes))[1]
        whitened = (whitening @ points).astype(np.float32)
        for _ in range(4):
            moments = compute_class_moments(whitened, labels, weights, count)
            for group, members in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
                own = (
                    np.flatnonzero(moments.weights[group * per_group :][:per_group])
                    + group * per_group
                )
                labels[members] = own[
                    find_nearest_centers(whitened[:, members], moments.means[own].T)
                ]
        (totals, means, _), whitening = _find_whitening(points, labels, weights, count)
        kept = np.flatnonzero(totals)
        clipped_share = float(weights @ _is_clipped(colors))
        return cls(means[kept], whitening, totals[kept], kept // per_group, clipped_share)

    def compute_logits(self, colors: np.ndarray) -> np.ndarray:
        """Return minus half the squared distance from each component to each colour."""
        return self._compare(self.whitening @ _to_logarithms(colors).T)

    def estimate(self, colors: np.ndarray, scale: float) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return the gains that bring an image's colours to the training's, and any warnings.

        `scale` converts the colours to shares of white.
        """
        n_colors = self.means.shape[1]
        # A golden-ratio stride does not alias with the image width.
        if len(colors) > 2 * _SAMPLE_SIZE:
            colors = colors[
                np.intp(np.arange(2 * _SAMPLE_SIZE) * 0.6180339887498949 % 1 * len(colors))
            ]
        colors = np.broadcast_to(colors * scale, (len(colors), n_colors))
        is_clipped = _is_clipped(colors)
        usable = colors[~is_clipped & (colors.max(axis=1, initial=0) > _DARKEST)][:_SAMPLE_SIZE]
        is_overexposed = is_clipped.sum() > (self.clipped_share + _MAX_CLIPPED_SHARE) * len(colors)
        warnings = (
            (f"overexposed: {is_clipped.mean():.0%} of it is clipped",) if is_overexposed else ()
        )
        if len(usable) < max(0.05 * len(colors), 1):
            is_dark = 2 * is_clipped.sum() < len(colors)
            return np.ones(n_colors), (("too dark to correct",) if is_dark else warnings)
        points = self.whitening @ _to_logarithms(usable).T
        shifts = np.outer(_START_EXPOSURES, np.ones(n_colors))
        shifts, scores, _ = self._maximize(points[:, :128], shifts, _SEARCH_STEPS)
        shifts, _, outlier_shares = self._maximize(points, shifts[[scores.argmax()]], _FINAL_STEPS)
        is_far = outlier_shares[0] > _MAX_OUTLIER_SHARE or np.ptp(shifts) > _MAX_CAST
        return np.exp(shifts[0]), warnings + ("unlike the training images",) * bool(is_far)

    def _compare(self, points: np.ndarray) -> np.ndarray:
        means = self.means @ self.whitening.T
        squares = (
            np.square(points).sum(axis=-2, keepdims=True) + np.square(means).sum(axis=1)[:, None]
        )
        return np.asarray(means @ points - squares / 2)

    def _maximize(
        self, points: np.ndarray, shifts: np.ndarray, step_count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve each row of `shifts`. Also return its log posterior and its outlier share."""
        n_colors = len(points)
        whitening = self.whitening
        along_grey = np.full((n_colors, n_colors), 1 / n_colors)
        prior = along_grey / (n_colors * _EXPOSURE_DEVIATION**2)
        prior = (prior + (np.eye(n_colors) - along_grey) / _CAST_DEVIATION**2) / _EVIDENCE
        is_same_group = self.groups[:, None] == self.groups
        pooling = is_same_group * (self.weights / (is_same_group @ self.weights))
        weights = np.tile(self.weights, (len(shifts), 1))
        means = self.means @ whitening.T
        for _ in range(step_count):
            shifted = points + (shifts @ whitening.T)[..., None]
            shares = (
                np.exp(self._compare(shifted).clip(-60).astype(np.float32)) * weights[..., None]
            )
            totals = shares.sum(axis=1) + np.exp(_OUTLIER_LOGIT)
            scores = np.log(totals).mean(axis=1) - ((shifts @ prior) * shifts).sum(axis=1) / 2
            inliers = 1 - np.exp(_OUTLIER_LOGIT) / totals
            masses = (shares @ (1 / totals)[..., None])[..., 0] / points.shape[1]
            gradients = (masses @ means - inliers @ points.T / points.shape[1]) @ whitening
            curvatures = inliers.mean(axis=1)[:, None, None] * (whitening.T @ whitening) + prior
            shifts = np.linalg.solve(curvatures, gradients[..., None])[..., 0]
            weights = (1 - _SHARE_PRIOR) * masses @ pooling + _SHARE_PRIOR * self.weights
        return shifts, scores, 1 - inliers.mean(axis=1)


def _to_logarithms(colors: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(colors, _DARKEST / 2, dtype=np.float64))


def _is_clipped(colors: np.ndarray) -> np.ndarray:
    return np.asarray(((colors >= _CLIPPED) & (colors <= 1)).any(axis=1))


def _find_whitening(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int
) -> tuple[Moments, np.ndarray]:
    """Return the classes' moments, and the map that whitens their pooled covariance."""
    moments = compute_class_moments(points, labels, weights, count)
    pooled = (
        np.tensordot(moments.weights, moments.covariances, 1)
        + np.eye(len(points)) * _MIN_DEVIATION**2
    )
    return moments, np.linalg.inv(np.linalg.cholesky(pooled))
