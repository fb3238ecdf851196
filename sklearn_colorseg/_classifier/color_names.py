"""Make training masks from colour names: cluster some images, and match the names to classes.

A colour is compared by its tint, which is Oklab's a and b over its lightness and so does not
change with exposure, and by the logarithm of its lightness.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._files.image import get_source_name
from .._hierarchical.estimator import HierarchicalHistogramClusterer
from .._input.colors import parse_reference_colors
from .._input.images import read_array
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.labels import remap_labels
from .._numeric.ranges import RANGE_ADVICE, DataRange
from .._numeric.threads import map_on_threads

_TRAINING_COUNT, _MAX_TRIED_COUNT = 12, 48
_CUTS, _HALFWAY_CUT = [(0, 0), (3, 0)], (4, 2)
"""Classes beyond the names, and k-means steps. A rare thing may need the finer cut."""
_MIN_CLASS_PIXELS, _MIN_RELATIVE_SHARE = 12, 0.05
_MIN_LINKAGE_COST = 5.5
"""Classes that merge below this are one textured surface, such as bare soil."""

_MAX_TINT = 0.15
"""Beyond this only the hue matters, so a leaf is as green as CSS's green."""
_GREY_TINT, _MAX_GREY_TINT = 0.03, 0.09
"""A name under the first is a grey. A class over the second cannot have such a name."""
_MIN_HUE_COSINE = 0.25
_LIGHTNESS_WEIGHT, _HUE_LIGHTNESS_SHARE = 0.15, 0.3
"""Lightness counts fully for a grey name, and by that share for any other."""
_MIN_LIGHTNESS = 0.2
"""Below this lightness, a tint is mostly noise."""
# People call much duller things brown than CSS's brick red, down to grey soil.
_BROWN_HUES, _BROWN_CHROMA = (20, 95), 0.17
_BROWN_TINT = 0.07 * np.cos(np.radians([85, -5]))
_MIN_CONTRAST = 0.045
"""Two classes must differ by this in the direction in which their names do."""


class NameReferences(NamedTuple):
    """A row for each colour that was given."""

    class_indices: np.ndarray
    """The index of its name."""
    colors: np.ndarray
    points: np.ndarray
    is_grey: np.ndarray
    is_brown: np.ndarray

    @classmethod
    def parse(cls, colors: Mapping[Any, Any]) -> NameReferences:
        byte_range = DataRange(np.dtype(np.uint8), 255)
        values, class_indices = parse_reference_colors(colors, 3, byte_range)
        points = _to_points(values, byte_range)
        tints = np.hypot(*points[:, :2].T)
        hues = np.degrees(np.arctan2(points[:, 1], points[:, 0]))
        is_grey = tints < _GREY_TINT
        chromas = tints * np.exp(points[:, 2] / _LIGHTNESS_WEIGHT)
        is_brown = find_browns(hues, chromas) & ~is_grey
        points = clip_tints(points, _MAX_TINT)
        if len(set(class_indices[is_brown])) == 1:  # Several browns must stay apart.
            points[is_brown, :2] = _BROWN_TINT
        return cls(class_indices, values, points, is_grey, is_brown)

    def match(self, classes: np.ndarray) -> dict[int, int]:
        """Give each reference its own one of some classes' points, if the match is plausible."""
        scales = np.ones_like(self.points)
        scales[~self.is_grey, 2] = _HUE_LIGHTNESS_SHARE
        tints = np.hypot(*classes[:, :2].T)
        capped = clip_tints(classes, 2 * _MAX_TINT)
        costs = np.square((self.points[:, None] - capped) * scales[:, None]).sum(axis=2)
        cosines = (
            self.points[:, :2]
            @ classes[:, :2].T
            / np.outer(np.hypot(*self.points[:, :2].T), tints).clip(1e-9)
        )
        is_possible = np.where(
            self.is_grey[:, None], tints < _MAX_GREY_TINT, cosines > _MIN_HUE_COSINE
        )
        if self.is_brown.any():  # Grey soil has a faint hue, but it is brown.
            is_possible &= self.is_grey[:, None] | (tints > _GREY_TINT)
        costs += ~(is_possible | self.is_brown[:, None])

        left = np.arange(len(costs))
        while True:
            rows, columns = linear_sum_assignment(costs[left])
            matches = dict(zip(left[rows].tolist(), columns.tolist(), strict=True))
            doubtful = {row for row, column in matches.items() if costs[row, column] >= 1}
            for first, second in combinations(matches, 2):
                scale = np.maximum(scales[first], scales[second])
                direction = (self.points[first] - self.points[second]) * scale
                contrast = (classes[matches[first]] - classes[matches[second]]) * scale @ direction
                is_faint = contrast < _MIN_CONTRAST * np.linalg.norm(direction)
                if is_faint and self.class_indices[first] != self.class_indices[second]:
                    doubtful |= {first, second}
            if not doubtful or len(left) == 1:
                return matches
            left = left[left != max(doubtful, key=lambda row: costs[row, matches[row]])]


def make_training_set(
    images: Sequence[Any],
    read: Callable[[Any], Pixels],
    references: NameReferences,
    n_jobs: int | None,
) -> tuple[list[Raster], list[np.ndarray]]:
    """Label about a dozen of some images, chosen by their content and not by their order.

    A file that cannot be used is skipped, unless none can.
    """

    def label(image: Any) -> tuple[Raster, np.ndarray, int] | Exception:
        try:
            source = read(image).images[0]
            raster = replace(source.thumbnail, data_range=source.data_range)
            return raster, *_label_image(raster, references)
        except (OSError, ValueError) as error:
            if not isinstance(image, str | os.PathLike):
                raise
            return error

    ordered = sorted(images, key=_compute_digest)
    name_count = references.class_indices.max() + 1
    results: list[tuple[Raster, np.ndarray, int]] = []
    errors: list[Exception] = []
    for start in range(0, len(ordered), _TRAINING_COUNT):
        for result in map_on_threads(label, ordered[start : start + _TRAINING_COUNT], n_jobs):
            if isinstance(result, Exception):
                errors.append(result)
            else:
                results.append(result)
        complete_count = sum(count == name_count for *_, count in results)
        if 2 * complete_count >= _TRAINING_COUNT or len(results) >= _MAX_TRIED_COUNT:
            break
    results = [result for result in results if result[2]]
    if errors and not results:
        raise errors[0]
    # An image in which fewer names were found may show one that was missed.
    best_count = max((count for *_, count in results), default=0)
    chosen = [result for result in results if result[2] == best_count][:_TRAINING_COUNT]
    # A name that is far rarer in one image than in the others is probably a look-alike there.
    rarest = [np.unique(r[1][r[1] >= 0], return_counts=True)[1].min() / r[1].size for r in chosen]
    chosen = [
        r
        for r, share in zip(chosen, rarest, strict=True)
        if share >= _MIN_RELATIVE_SHARE * np.median(rarest)
    ]
    seen = {-1}.union(*(np.unique(labels) for _, labels, _ in chosen))
    for raster, labels, count in results:
        if (count > 1 or best_count == 1) and (unseen := set(np.unique(labels)) - seen):
            chosen.append((raster, labels, count))
            seen |= unseen
    # Where most images show only the most common name, they are right: the rest is rare.
    common = np.bincount(
        np.concatenate([[0], *(labels[labels >= 0] for _, labels, _ in chosen)])
    ).argmax()
    uniform = [r for r in results if r[2] == 1 < best_count and r[1].max() == common]
    chosen += uniform[:_TRAINING_COUNT] if 2 * len(uniform) > len(results) else []
    n_colors = max((raster.n_colors for raster, *_ in chosen), default=3)
    rasters = [raster for raster, *_ in chosen if raster.n_colors == n_colors]
    masks = [labels for raster, labels, _ in chosen if raster.n_colors == n_colors]
    # A name that no image shows is learned from its own colours, and so gets only pixels like them.
    present = {class_index for labels in masks for class_index in np.unique(labels)}
    for class_index, color in zip(references.class_indices, references.colors, strict=True):
        if class_index not in present:
            rasters.append(read_array(np.tile(color[:n_colors], (4, 4, 1))))
            masks.append(np.full((4, 4), class_index))
    return rasters, masks


def _label_image(raster: Raster, references: NameReferences) -> tuple[np.ndarray, int]:
    """Return each pixel's name index or -1, and how many names were found."""
    if raster.n_colors not in (1, 3) or (raster.n_colors == 1 and not references.is_grey.all()):
        fix = (
            "Choose red, green and blue with --bands"
            if raster.n_colors > 1
            else "Name greys, as in cell=black"
        )
        kind = f"has {raster.n_colors} bands" if raster.n_colors > 1 else "is grey"
        raise ValueError(
            f"{raster.metadata.name} {kind}, so the colours cannot name it. "
            f"{fix}, or train on masks."
        )
    if raster.data_range.white is None:
        raise ValueError(
            f"{raster.metadata.name} has no white, which colour names need. {RANGE_ADVICE}"
        )
    best = np.full(raster.shape, -1)
    best_count = 0
    # A grey fades into its neighbour, as cloud does into sky, so its border is found halfway.
    cuts = [_HALFWAY_CUT] if references.is_grey.any() else _CUTS
    for extra_count, step_count in cuts if raster.n_valid else ():
        clusterer = HierarchicalHistogramClusterer(
            len(references.class_indices) + extra_count, n_jobs=1
        )
        labels = clusterer.fit_predict(Pixels((raster.drop_features(),), "image"))
        points = _to_points(clusterer.palette_, raster.data_range)
        large_count = max(1, np.count_nonzero(clusterer.counts_ >= _MIN_CLASS_PIXELS))
        matches = references.match(points[:large_count])
        # Brown matches any hue, so only a border shows that something else is there.
        height = _find_merge_height(clusterer, set(matches.values()))
        is_one_surface = references.is_brown.any() and height < _MIN_LINKAGE_COST
        if is_one_surface or len(set(references.class_indices[list(matches)])) == 1:
            mean = np.average(points, axis=0, weights=clusterer.counts_)
            matches = dict.fromkeys(references.match(mean[None]), 0)
        class_indices = references.class_indices[list(matches)]
        seeds = points[list(matches.values())]
        if len(set(class_indices)) > best_count:
            nearest = _group_classes(points, clusterer.counts_, seeds, step_count)
            best = remap_labels(labels, class_indices[nearest])
            best_count = len(set(class_indices))
        if best_count > references.class_indices.max():
            break
    return best, best_count


def _group_classes(
    points: np.ndarray, counts: np.ndarray, seeds: np.ndarray, step_count: int
) -> np.ndarray:
    """Return each class's nearest seed, after `step_count` steps of k-means."""
    for _ in range(step_count + 1):
        differences = (points[:, None] - seeds) * [1, 1, _HUE_LIGHTNESS_SHARE]
        nearest = np.square(differences).sum(axis=2).argmin(axis=1)
        weights = (nearest == np.arange(len(seeds))[:, None]) * counts + 1e-9
        seeds = weights @ points / weights.sum(axis=1, keepdims=True)
    return np.asarray(nearest)


def _find_merge_height(clusterer: HierarchicalHistogramClusterer, classes: set[int]) -> float:
    """Return the linkage cost at which `classes` become one."""
    members = [{label} for label in clusterer.leaf_labels_.tolist()]
    for (left, right), height in zip(clusterer.children_, clusterer.distances_, strict=True):
        members.append(members[left] | members[right])
        if classes <= members[-1]:
            return float(height)
    return np.inf  # The image has so few colours that each is a class.


def convert_to_oklab(colors: np.ndarray, data_range: DataRange) -> np.ndarray:
    """Return the planes L, a and b of a table of RGB `colors`."""
    # Oklab, because CIELAB shifts the hue of pure blue towards violet relative to sky blue.
    raster = read_array(colors[None], data_range=replace(data_range, dtype=colors.dtype))
    space = WorkingSpace.from_raw_channels(raster, data_range, "oklab")
    return space.to_points(raster).astype(np.float64)


def compute_tint_points(
    colors: np.ndarray, data_range: DataRange, lightness_weight: float
) -> np.ndarray:
    """Return a row for each RGB colour: its tint, and its weighted log lightness."""
    lightness, *chroma = convert_to_oklab(colors, data_range)
    lightness = lightness.clip(_MIN_LIGHTNESS)
    return np.c_[np.transpose(chroma / lightness), lightness_weight * np.log(lightness)]


def clip_tints(points: np.ndarray, max_tint: float) -> np.ndarray:
    """Return `points` with the norm of each tint clipped to `max_tint`."""
    factors = max_tint / np.hypot(*points[:, :2].T).clip(max_tint)
    return np.c_[points[:, :2] * factors[:, None], points[:, 2]]


def find_browns(hues: np.ndarray, chromas: np.ndarray) -> np.ndarray:
    """Return a mask of the browns, which have less chroma than red or orange of the same hue."""
    return (_BROWN_HUES[0] < hues) & (hues < _BROWN_HUES[1]) & (chromas < _BROWN_CHROMA)


def _to_points(colors: np.ndarray, data_range: DataRange) -> np.ndarray:
    colors = np.broadcast_to(colors / np.float32(data_range.display_limits[1]), (len(colors), 3))
    return compute_tint_points(colors, DataRange(colors.dtype, 1.0), _LIGHTNESS_WEIGHT)


def _compute_digest(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        if not os.path.isfile(image) or not os.access(image, os.R_OK):
            return b""
        with open(image, "rb") as file:
            return hashlib.sha256(file.read(2**14)).digest() + os.fsencode(get_source_name(image))
    rasters = () if image.is_tiled else image.rasters
    return hashlib.sha256(b"".join(r.sample_evenly(64).colors.tobytes() for r in rasters)).digest()
