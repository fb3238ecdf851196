"""Each named colour owns a region of Oklab, which a plane parts from that of each other name."""

from typing import NamedTuple

import numpy as np

from .._input.colors import parse_colors
from .._input.space import convert_rgb8
from .._numeric import simd
from .._numeric.jit import as_read_only, compiled
from .._numeric.labels import MAX_LABELS
from .._numeric.ranges import BYTE_RANGE
from .._numeric.simd import SIMD_WIDTH
from .._validation import ParameterError, ParameterName, check_number
from .borders import DULL_CHROMA, NOISE, choose_thresholds, find_border

_BROWNS = "saddlebrown", "#705740"
"""A vivid colour near the first has the chroma of the second. CSS's browns are brick red, but
people call soil and bark brown."""
_STIFFNESSES = 0.12, 2.0
"""How little a border moves from its default for all images, and from there for one image."""


class ColorRegions(NamedTuple):
    """A colour is in the region whose nearest border it is furthest inside."""

    points: np.ndarray
    """A row of L, a and b for each named colour."""
    class_indices: np.ndarray
    """The class of each named colour."""
    pairs: np.ndarray
    """A row for each two colours of different classes. The next fields have the same rows."""
    axes: np.ndarray
    limits: np.ndarray
    """The least and the greatest threshold."""
    thresholds: np.ndarray
    """A colour whose product with the axis is greater belongs to the pair's first."""

    @classmethod
    def from_colors(cls, colors: np.ndarray, class_indices: np.ndarray) -> ColorRegions:
        """Put the borders between some 8-bit RGB colours at their defaults."""
        check_number("the number of colors", len(colors), 1, MAX_LABELS)
        points = convert_rgb8(colors, "oklab")
        vivid_brown, dull_brown = convert_rgb8(parse_colors(_BROWNS, 3, BYTE_RANGE, ""), "oklab")
        is_brown = np.linalg.norm(points - vivid_brown, axis=1) < DULL_CHROMA
        is_brown &= np.hypot(*points[:, 1:].T) >= DULL_CHROMA
        if len(set(class_indices[is_brown])) == 1:  # The browns of two names must stay apart.
            points[is_brown, 1:] = dull_brown[1:]
        pairs = list_pairs(class_indices)
        axes, limits = np.empty((2, len(pairs), 3))
        for index, pair in enumerate(pairs):
            if np.array_equal(*points[pair]):
                text = f" gives #{bytes(colors[pair[0]]).hex()} to two names. Change one of them."
                raise ParameterError(ParameterName("colors"), text)
            axes[index], limits[index] = find_border(*points[pair])
        return cls(points, class_indices, pairs, axes, limits[:, ::2], limits[:, 1])

    @property
    def are_greys(self) -> bool:
        return bool(np.hypot(*self.points[:, 1:].T).max() < DULL_CHROMA / 4)

    def move_borders(self, sample: np.ndarray, is_one_image: bool) -> ColorRegions:
        """Fit each border to the colours on its two sides. `sample` has a row for each colour."""
        color_indices = self._score_colors(sample).argmax(axis=0)
        members = [sample[color_indices == index] for index in range(len(self.points))]
        positions = [
            members[index] @ axis
            for pair, axis in zip(self.pairs, self.axes, strict=True)
            for index in pair
        ]
        pair_indices = np.repeat(np.arange(len(positions)) // 2, list(map(len, positions)))
        thresholds = choose_thresholds(
            np.concatenate([[], *positions]),
            pair_indices.astype(np.intp),
            self.limits,
            self.thresholds,
            _STIFFNESSES[is_one_image],
        )
        return self._replace(thresholds=thresholds)

    def label_colors(self, sample: np.ndarray) -> np.ndarray:
        return np.asarray(self.class_indices[self._score_colors(sample).argmax(axis=0)])

    def compute_logits(self, planes: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return a flat row and a vector of padding for each class, or for each of `rows`."""
        rows = self.class_indices if rows is None else rows
        padded = np.zeros((3, planes[0].size + SIMD_WIDTH), np.float32)
        padded[:, :-SIMD_WIDTH].reshape(planes.shape, copy=False)[:] = planes
        logits = np.empty((rows.max() + 1, padded.shape[1]), np.float32)
        # Two classes' logits differ by the distance from their border, in units of the noise.
        weights = np.float32(np.c_[self.axes, -self.thresholds] / (2 * NOISE))
        margins = np.empty((len(rows), SIMD_WIDTH), np.float32)
        _score_planes(padded, weights, *map(as_read_only, (self.pairs, rows)), margins, logits)
        return logits

    def find_unnamed(self, sample: np.ndarray) -> np.ndarray:
        """Flag the colours that are far from every name, as blue is from green and brown."""
        chromas = np.hypot(*self.points[:, 1:].T)
        is_vivid = chromas >= DULL_CHROMA
        hues = self.points[:, 1:] / chromas.clip(NOISE)[:, None]
        # A vivid name stands for all but the palest of its hue, and a dull one reaches grey.
        nearest = (sample[:, 1:] @ hues.T).clip(
            is_vivid * DULL_CHROMA / 2, np.where(is_vivid, np.inf, 2 * chromas)
        )
        squares = np.square(sample[:, None, 1:] - nearest[..., None] * hues).sum(axis=2)
        # White is no shade of a hue, though every grey is a shade of white.
        excess = (sample[:, :1] - self.points[:, 0]).clip(0) * (chromas > NOISE) * DULL_CHROMA
        tolerances = (DULL_CHROMA + np.hypot(*sample[:, 1:].T)) / 2.5
        return np.asarray((squares + excess**2).min(axis=1) > tolerances**2)

    def _score_colors(self, sample: np.ndarray) -> np.ndarray:
        return self.compute_logits(sample.T, np.arange(len(self.points)))[:, : len(sample)]


def list_pairs(class_indices: np.ndarray) -> np.ndarray:
    """Return the indices of each two colours that have different classes, in sorted order."""
    return np.argwhere(np.triu(class_indices[:, None] != class_indices))


@compiled
def _score_planes(
    planes: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
    margins: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Give each row of `logits` the greatest, among its colours, of the least margin."""
    for at in range(0, planes.shape[1] - SIMD_WIDTH, SIMD_WIDTH):
        for color in range(len(rows)):
            simd.store(margins, color, 0, simd.spread(np.inf))
            simd.store(logits, rows[color], at, simd.spread(-np.inf))
        for index in range(len(pairs)):
            margin = simd.spread(weights[index, 3])
            for plane in range(3):
                margin += simd.load(planes, plane, at) * weights[index, plane]
            first, second = pairs[index, 0], pairs[index, 1]
            simd.store(margins, first, 0, simd.minimum(simd.load(margins, first, 0), margin))
            simd.store(margins, second, 0, simd.minimum(simd.load(margins, second, 0), 0 - margin))
        for color in range(len(rows)):
            best = simd.maximum(simd.load(logits, rows[color], at), simd.load(margins, color, 0))
            simd.store(logits, rows[color], at, best)
