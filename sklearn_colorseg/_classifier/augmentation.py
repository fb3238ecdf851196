"""Show the training examples in other light: slightly changed, in shadow, and overexposed."""

import numpy as np

from .light import LightModel

_EXPOSURE_JITTER, _CAST_JITTER = 0.1, 0.035
"""The standard deviations of the error that is left after an image's gains are applied."""
_MIN_SEPARATION = 4.0
"""The jitter keeps the classes this many of its standard deviations apart."""
_SHADOW_SHARE, _OVEREXPOSED_SHARE = 0.2, 0.1
_SHADOW_GAINS = (0.28, 0.6)
_SKY_CAST = np.array([-0.12, 0.0, 0.2])
"""The cast of a shadow, as a share of the logarithm of its gain. Skylight is blue."""
_MAX_OVEREXPOSURE = 1.3
_MIN_JITTER_SCALE = 0.05
"""Classes that allow less of the jitter are closer than gains can be estimated."""
_MAX_CONFUSION = 0.1
"""A class is shown in shadow only if under this share of it then looks like another."""
_NEAR_LOGIT = -3.0
_SHADOW_PRIOR = 0.1


def augment(
    colors: np.ndarray, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, LightModel | None]:
    """Change `colors` in place, and return each example's gain and the model of the light.

    `colors` has the shape (n_examples, group, n_colors), in shares of white. `weights` are the
    shares of the images that the examples stand for.
    """
    centers = colors[:, 0].copy()
    count, _, n_colors = colors.shape
    has_hues = n_colors > 1 and bool(np.ptp(centers, axis=1).any())
    lit = LightModel.fit(centers, labels, weights)
    if (jitter_scale := _find_jitter_scale(lit)) < _MIN_JITTER_SCALE:
        return np.ones(count), None

    depths = np.log(rng.uniform(*_SHADOW_GAINS, (count, 1)))
    casts = _SKY_CAST * rng.uniform(0, 1.5, (count, 1)) if has_hues and n_colors == 3 else 0
    shadows = np.exp(depths * (1 - casts + np.zeros(n_colors)))
    logits = lit.compute_logits(centers * shadows)
    is_confused = (lit.groups[logits.argmax(axis=0)] != labels) & (logits.max(axis=0) > _NEAR_LOGIT)
    # A lesion is itself a darker leaf, and among greys a shadow changes all that there is.
    allows_shadow = np.bincount(labels, is_confused) < _MAX_CONFUSION * np.bincount(labels)
    choices = rng.random(count)
    is_shadowed = (choices < _SHADOW_SHARE) & allows_shadow[labels] & has_hues

    draws = rng.normal(0, jitter_scale, (count, 1 + n_colors))
    gains = np.exp(_EXPOSURE_JITTER * draws[:, :1] + _CAST_JITTER * has_hues * draws[:, 1:])
    gains *= np.where(is_shadowed[:, None], shadows, 1)
    is_overexposed = choices > 1 - _OVEREXPOSED_SHARE
    limits = 1 / rng.uniform(1, _MAX_OVEREXPOSURE, (np.count_nonzero(is_overexposed), 1, 1))
    colors[is_overexposed] = np.minimum(colors[is_overexposed], limits)
    colors *= gains[:, None].astype(np.float32)

    light = LightModel.fit(
        np.vstack([centers, (centers * shadows)[is_shadowed]]),
        np.append(labels, labels[is_shadowed] + labels.max() + 1),
        np.append(weights, weights[is_shadowed] * _SHADOW_PRIOR / _SHADOW_SHARE),
    )
    return gains.mean(axis=1), light


def _find_jitter_scale(lit: LightModel) -> float:
    """Return up to 1. Classes that differ subtly need steady light, and get less jitter."""
    n_colors = lit.means.shape[1]
    is_member = lit.groups == np.unique(lit.groups)[:, None]
    means = (is_member * lit.weights) @ lit.means / (is_member @ lit.weights)[:, None]
    covariance = _EXPOSURE_JITTER**2 + np.eye(n_colors) * _CAST_JITTER**2
    differences = (means[:, None] - means)[np.triu_indices(len(means), 1)]
    distances = np.sqrt(np.sum(differences * np.linalg.solve(covariance, differences.T).T, axis=1))
    return float(min(1.0, distances.min() / _MIN_SEPARATION))
