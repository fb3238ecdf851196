"""Match colours to the nearest reference colour, nearly independently of illumination."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._classifier.color_names import clip_tints, compute_tint_points, convert_to_oklab, find_browns
from .._numeric.ranges import DataRange

# Chromaticity is Oklab (a, b) / L, which is invariant to illumination intensity. Its norm, the
# saturation, is clipped to this value, so that a leaf matches pure green by hue alone.
_MAX_SATURATION = 0.22
# Weights of log brightness, for RGB and for other bands. They are small relative to hue, but
# still separate white from black.
_BRIGHTNESS_WEIGHT, _MULTIBAND_BRIGHTNESS_WEIGHT = 0.075, 0.2
# The saturation of a brown is capped relative to the other references: "brown" objects are near
# grey, but CSS brown is red.
_BROWN_SATURATION_RATIO = 0.6
# Distances to the decision boundary: ambiguous below the first, confident above the second.
_AMBIGUOUS_MARGIN, _CONFIDENT_MARGIN = 0.1 * _MAX_SATURATION, 0.3 * _MAX_SATURATION


class ReferenceColors(NamedTuple):
    """Reference colours as feature vectors, each with its label index."""

    data_range: DataRange
    features: np.ndarray
    label_indices: np.ndarray

    @classmethod
    def from_measured(
        cls, colors: np.ndarray, label_indices: np.ndarray, data_range: DataRange
    ) -> ReferenceColors:
        """Build references from colours measured in images."""
        return cls(data_range, _compute_color_features(colors, data_range), label_indices)

    @classmethod
    def from_approximate(
        cls, colors: np.ndarray, label_indices: np.ndarray, data_range: DataRange
    ) -> ReferenceColors:
        """Build references from user-specified colours, desaturating browns to match greys."""
        features = _compute_color_features(colors, data_range)
        if _has_hues(colors, data_range):
            _, a, b = convert_to_oklab(colors, data_range)
            hues = np.degrees(np.arctan2(b, a))
            saturations = np.hypot(*features[:, :2].T)
            is_brown = find_browns(hues, np.hypot(a, b))
            other_saturations = saturations[~is_brown & (saturations > _MAX_SATURATION / 2)]
            if len(other_saturations):
                max_brown_saturation = _BROWN_SATURATION_RATIO * other_saturations.min()
                features[is_brown, :2] *= max_brown_saturation / saturations[is_brown, None].clip(
                    max_brown_saturation
                )
        return cls(data_range, features, label_indices)

    def match_labels(self, palette: np.ndarray) -> np.ndarray:
        """Return the label index of each colour in an image's `palette`."""
        if not len(palette):
            return np.zeros(1, int)
        distances = cdist(
            _compute_color_features(palette, self.data_range), self.features, "sqeuclidean"
        )
        nearest = distances.argmin(axis=1)
        label_indices = self.label_indices[nearest]
        if not _has_hues(palette, self.data_range):
            return np.asarray(label_indices)

        reference_distances = cdist(self.features[nearest], self.features).clip(1e-9)
        margins = (distances - distances.min(axis=1, keepdims=True)) / (2 * reference_distances)
        margins[label_indices[:, None] == self.label_indices] = np.inf
        min_margins = margins.min(axis=1)
        runner_ups = self.label_indices[margins.argmin(axis=1)]
        # An ambiguous colour takes its runner-up label if that is unused and its own has a
        # confident match.
        is_ambiguous = np.isin(label_indices, label_indices[min_margins > _CONFIDENT_MARGIN]) & (
            min_margins < _AMBIGUOUS_MARGIN
        )
        return np.where(
            is_ambiguous & ~np.isin(runner_ups, label_indices), runner_ups, label_indices
        )


def _has_hues(colors: np.ndarray, data_range: DataRange) -> bool:
    return colors.shape[1] == 3 and data_range.white is not None


def _compute_color_features(colors: np.ndarray, data_range: DataRange) -> np.ndarray:
    """Return colour features that are nearly invariant to illumination intensity."""
    if data_range.white is None or colors.shape[1] == 1:  # No chromaticity to compute.
        return colors.astype(np.float64)
    if _has_hues(colors, data_range):
        points = compute_tint_points(colors, data_range, _BRIGHTNESS_WEIGHT)
        return clip_tints(points, _MAX_SATURATION)
    values = colors / data_range.white
    values += 1 / 255
    brightness = np.linalg.norm(values, axis=1)
    return np.column_stack(
        [values / brightness[:, None], _MULTIBAND_BRIGHTNESS_WEIGHT * np.log(brightness)]
    )
