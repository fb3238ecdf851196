"""Estimate an image's exposure and colour cast, as a model file of version 2 requires.

The logarithms of the training colours are modelled by a Gaussian mixture with one covariance.
A gain is a shift of those logarithms, so expectation-maximisation finds the shift under which
an image's colours are most likely. The shares of the classes are estimated with it, so the
result does not follow the cover, as a mean or a median would.
"""

from typing import NamedTuple

import numpy as np

_SAMPLE_SIZE = 384
_DARKEST, _CLIPPED = 0.02, 0.99
"""Outside these shares of white, a value does not follow the light."""
_EXPOSURE_DEVIATION, _CAST_DEVIATION = 1.0, 0.07
"""The prior of the shift. A small cast keeps an image of one class from becoming another."""
_EVIDENCE = 15.0
"""An image counts as this many independent colours against the prior."""
_OUTLIER_LOGIT = -12.0
_START_EXPOSURES = np.log([1, 0.6, 1.8, 3.5])
_SEARCH_STEPS, _FINAL_STEPS = 3, 5
_SHARE_PRIOR = 0.1
"""How much of each group's share comes from the training images, and not from this one."""


class LightModel(NamedTuple):
    """A mixture of the training colours. A group is a class, in light or in shadow."""

    means: np.ndarray
    """Shape (n_components, n_colors), as logarithms of shares of white."""
    whitening: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def estimate_gains(self, colors: np.ndarray, scale: float) -> np.ndarray:
        """Return the gains that bring an image's colours to the training's.

        `scale` converts the colours to shares of white.
        """
        n_colors = self.means.shape[1]
        # A golden-ratio stride does not alias with the image width.
        if len(colors) > 2 * _SAMPLE_SIZE:
            colors = colors[
                np.intp(np.arange(2 * _SAMPLE_SIZE) * 0.6180339887498949 % 1 * len(colors))
            ]
        colors = np.broadcast_to(colors * scale, (len(colors), n_colors))
        is_clipped = ((colors >= _CLIPPED) & (colors <= 1)).any(axis=1)
        usable = colors[~is_clipped & (colors.max(axis=1, initial=0) > _DARKEST)][:_SAMPLE_SIZE]
        if len(usable) < max(0.05 * len(colors), 1):
            return np.ones(n_colors)
        points = self.whitening @ np.log(np.maximum(usable, _DARKEST / 2, dtype=np.float64)).T
        shifts = np.outer(_START_EXPOSURES, np.ones(n_colors))
        shifts, scores = self._maximize(points[:, :128], shifts, _SEARCH_STEPS)
        return np.asarray(
            np.exp(self._maximize(points, shifts[[scores.argmax()]], _FINAL_STEPS)[0][0])
        )

    def _maximize(
        self, points: np.ndarray, shifts: np.ndarray, step_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve each row of `shifts`. Also return its log posterior."""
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
            squares = (
                np.square(shifted).sum(axis=1)[:, None] + np.square(means).sum(axis=1)[:, None]
            )
            logits = (means @ shifted - squares / 2).clip(-60)
            shares = np.exp(logits.astype(np.float32)) * weights[..., None]
            totals = shares.sum(axis=1) + np.exp(_OUTLIER_LOGIT)
            scores = np.log(totals).mean(axis=1) - ((shifts @ prior) * shifts).sum(axis=1) / 2
            inliers = 1 - np.exp(_OUTLIER_LOGIT) / totals
            masses = (shares @ (1 / totals)[..., None])[..., 0] / points.shape[1]
            gradients = (masses @ means - inliers @ points.T / points.shape[1]) @ whitening
            curvatures = inliers.mean(axis=1)[:, None, None] * (whitening.T @ whitening) + prior
            shifts = np.linalg.solve(curvatures, gradients[..., None])[..., 0]
            weights = (1 - _SHARE_PRIOR) * masses @ pooling + _SHARE_PRIOR * self.weights
        return shifts, scores
