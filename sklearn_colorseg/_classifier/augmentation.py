"""Show the training examples in other light, and as if their image were smaller."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from .context import SURROUND_LEVEL, count_context_inputs
from .pixel_term import count_pixel_inputs

_EXPOSURE_DEVIATION, _CAST_DEVIATION = 0.2, 0.04
_CONTRAST_DEVIATION, _SATURATION_DEVIATION = 0.2, 0.1
_SHADOW_SHARE = 0.15
_SHADOW_SHIFT = np.array([-0.8, -0.1, -0.22])
"""A typical shadow's change of brightness and chroma. Skylight is blue."""
_MIN_SEPARATION = 8.0
"""In deviations of the light."""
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
    color_count: int,
    is_distorted: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Change exposure and cast, which shift the planes, and contrast, which scales differences."""
    planes = layout.planes
    is_color = (planes >= 0) & (planes < color_count)
    is_absolute = layout.is_absolute
    # The means of the cells, if there are any, are free of the sensor's noise.
    own_rows = np.flatnonzero(
        is_color & is_absolute & (layout.is_context == layout.is_context.any())
    )
    deviations = np.where(planes[own_rows], _CAST_DEVIATION, _EXPOSURE_DEVIATION)
    strengths = np.float32(_find_strength(inputs[own_rows], labels, deviations)) * is_distorted
    draws = rng.standard_normal((len(own_rows) + 2, len(labels)), np.float32) * strengths
    shifts = np.zeros((max(planes.max(), color_count) + 1, len(labels)), np.float32)
    shifts[planes[own_rows]] = draws[2:] * deviations[:, None]
    if color_count == len(own_rows) == 3:  # Among greys, a shadow changes all that there is.
        depths = rng.uniform(0.4, 1.2, len(labels)) * (rng.random(len(labels)) < _SHADOW_SHARE)
        shifts[:3] += np.outer(_SHADOW_SHIFT, depths * strengths)
    contrasts = draws[0] * _CONTRAST_DEVIATION
    inputs[is_color & (planes > 0)] *= np.exp(draws[1] * _SATURATION_DEVIATION)
    inputs[planes >= color_count] *= np.exp(shifts[0])  # Features are linear in the colours.
    inputs[layout.levels >= 0] *= np.exp(contrasts)
    inputs[layout.is_energy] += contrasts
    inputs[is_absolute] += shifts[planes[is_absolute]]


def _find_strength(colors: np.ndarray, labels: np.ndarray, deviations: np.ndarray) -> float:
    """Return up to 1: the light varies by less than the classes differ, or than each one varies.

    Otherwise only contrasts would be learned, and an image of one class has none.
    """
    means = np.transpose([np.median(colors[:, labels == k], axis=1) for k in np.unique(labels)])
    spread = np.median(np.abs(colors[0] - means[0, labels])) if len(colors) else 0
    separation = pdist(means.T / deviations).min()
    return float(min(1.0, max(separation / _MIN_SEPARATION, spread / _EXPOSURE_DEVIATION)))
