"""Show the training examples in other light, and as if their image were smaller."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from .context import SURROUND_LEVEL, count_context_inputs
from .encoding import Encoder
from .pixel_term import count_pixel_inputs

_EXPOSURE_DEVIATION, _CAST_DEVIATION = 0.3, 0.035
_STRONG_CAST_SHARE, _STRONG_CAST_FACTOR = 0.25, 3.5
"""Most images have a slight cast, and some a wrong white balance."""
_CONTRAST_DEVIATION = 0.3
_SHADOW_SHARE = 0.2
_SHADOW_CHANGE = np.array([-1.0, -0.12, -0.27])
"""A typical shadow's change of log exposure and chroma. Skylight is blue."""
_MIN_SEPARATION = 8.0
"""In deviations of the light."""
_MAD_TO_DEVIATION = 1.48
_CROP_SHARE = 0.25


class InputLayout(NamedTuple):
    """What each input of the two terms is. The pixel term's come first."""

    planes: np.ndarray
    """The plane that it is computed from, or -1 for an energy or a coherence."""
    levels: np.ndarray
    """For a difference, the level of its wider blur. Otherwise -1."""
    is_energy: np.ndarray
    is_context: np.ndarray

    @classmethod
    def create(cls, radius: int, plane_count: int) -> InputLayout:
        pixel_count = count_pixel_inputs(radius, plane_count)
        color_count, energy_count, coherence_count = count_context_inputs(radius, plane_count)
        color_count += pixel_count
        indices = np.arange(color_count + energy_count + coherence_count)
        levels = np.full(len(indices), -1)
        levels[:pixel_count] = np.repeat([-1, 0, SURROUND_LEVEL], plane_count)[:pixel_count]
        groups = (indices[pixel_count:color_count] - pixel_count) // plane_count
        levels[pixel_count:color_count] = np.where(groups, groups, -1)
        planes = np.where(indices < color_count, indices % plane_count, -1)
        is_energy = (planes < 0) & (indices < color_count + energy_count)
        return cls(planes, levels, is_energy, indices >= pixel_count)

    @property
    def is_absolute(self) -> np.ndarray:
        """Whether an input is the pixel's or its cell's own value of a plane."""
        return (self.planes >= 0) & (self.levels < 0)

    def take(self, indices: np.ndarray) -> InputLayout:
        return InputLayout(*(field[indices] for field in self))


def crop_context(
    inputs: np.ndarray, layout: InputLayout, is_distorted: np.ndarray, rng: np.random.Generator
) -> None:
    """Zero the wide differences of some examples, as an image of only their class would."""
    is_cropped = is_distorted & (rng.random(len(is_distorted)) < _CROP_SHARE)
    max_levels = np.where(is_cropped, rng.integers(SURROUND_LEVEL, size=len(is_cropped)), np.inf)
    inputs *= layout.levels[:, None] <= max_levels


def change_light(
    inputs: np.ndarray,
    labels: np.ndarray,
    layout: InputLayout,
    encoder: Encoder,
    is_distorted: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Change each example's exposure, colour cast and contrast."""
    planes = layout.planes
    is_feature = planes >= encoder.space.n_colors
    # The means of the cells, if there are any, are free of the sensor's noise.
    is_smooth = layout.is_absolute & (layout.is_context == layout.is_context.any())
    rows = np.flatnonzero(is_smooth & ~is_feature)
    if not len(rows) or planes[rows[0]]:  # Light has not changed a brightness that is constant.
        return
    brightness = inputs[rows[0]].copy()
    # The change of the planes for each unit of log exposure. It is less in the shadows.
    slopes = np.maximum((encoder.expose(brightness, 1.01)[0] - brightness) * 100, 0.01)
    deviations = np.where(planes[rows], _CAST_DEVIATION, _EXPOSURE_DEVIATION)
    colors = np.vstack([brightness / slopes.mean(), inputs[rows[1:]] / slopes])
    strength = _find_strength(colors / deviations[:, None], labels)
    strengths = np.float32(strength) * is_distorted
    draws = rng.standard_normal((len(rows) + 1, len(labels)), np.float32) * strengths
    changes = draws[1:] * deviations[:, None].astype(np.float32)
    changes[1:, rng.random(len(labels)) < _STRONG_CAST_SHARE] *= _STRONG_CAST_FACTOR
    if encoder.space.n_colors == len(rows) == 3:  # Among greys, a shadow changes all there is.
        depths = rng.uniform(0.4, 1.2, len(labels)) * (rng.random(len(labels)) < _SHADOW_SHARE)
        changes += np.outer(_SHADOW_CHANGE, depths * strengths)
    gains = np.exp(changes[0])
    factors = encoder.expose(brightness, gains)[1]
    contrasts = factors * np.exp(draws[0] * _CONTRAST_DEVIATION)
    inputs[is_feature] *= gains  # Features are linear in the colours.
    inputs[(layout.levels >= 0) & ~is_feature] *= contrasts
    inputs[layout.is_energy] += np.log(contrasts)
    for row in np.flatnonzero(layout.is_absolute & ~is_feature):
        if planes[row]:
            cast = changes[np.searchsorted(planes[rows], planes[row])]
            inputs[row] = (inputs[row] + cast * slopes) * factors
        else:
            inputs[row] = encoder.expose(inputs[row], gains)[0]


def _find_strength(colors: np.ndarray, labels: np.ndarray) -> float:
    """Return up to 1: the light varies by less than the classes differ, or than each one varies.

    Otherwise only contrasts would be learned, and an image of one class has none. `colors` are in
    deviations of the light.
    """
    means = np.transpose([np.median(colors[:, labels == k], axis=1) for k in np.unique(labels)])
    spread = np.median(np.abs(colors[0] - means[0, labels]))
    separation = pdist(means.T).min()
    return float(min(1.0, max(separation / _MIN_SEPARATION, spread * _MAD_TO_DEVIATION)))
