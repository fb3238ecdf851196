"""Find the class colours of a mask, ignoring soft edges and compression artifacts.

Colours are in 8-bit levels. `codes` holds each pixel's row of `colors`, or -1, and
`class_rows` lists the rows that are class colours.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from .._files.image import RefusedError
from .._numeric.labels import count_labels, remap_labels
from .mask import ARTIFACT_TOLERANCE

MAX_CLASS_COLORS = 32
"""The limit for a mask that must be cleaned. An exact mask may have any number of values."""

_ROUNDING_TOLERANCE = 15
_RINGING_TOLERANCE = 150
"""At an edge, compression can take a colour this far from every blend of the class colours."""
_FLAT_REGION_TOLERANCE = 6
"""Two large, exactly flat areas that differ by more are two classes, even in a lossy file."""
_MIN_PIXELS, _MIN_AREA = 5, 25
_MAX_BLENDED_FRACTION = 0.4
_MIN_PHOTOGRAPH_PIXELS = 4096


def find_mask_colors(
    colors: np.ndarray, codes: np.ndarray, is_named: np.ndarray, is_lossy: bool, is_strokes: bool
) -> list[int] | None:
    """Return the rows of `colors` that are classes, or None if they all are."""
    counts = count_labels(codes.ravel(), len(colors))
    left, right, above, below = neighbors = _get_neighbors(codes)
    is_interior = np.logical_and.reduce([neighbor == codes for neighbor in neighbors])
    interior_counts = count_labels(codes[is_interior], len(colors))
    # A pixel of a soft edge lies between two other values. One of a thin line does not.
    is_transition = (left != right) & (left != codes) & (right != codes)
    is_transition |= (above != below) & (above != codes) & (below != codes)
    is_thin = (4 * interior_counts < counts) & ~is_named
    is_blend = is_thin & (2 * count_labels(codes[is_transition], len(colors)) > counts)
    is_photograph = counts[is_thin].sum() > _MAX_BLENDED_FRACTION * codes.size
    if not is_lossy and is_photograph and len(colors) <= MAX_CLASS_COLORS:
        return None
    # The blends of a soft edge touch one another. A rim of a single value is a class.
    has_blend = np.append(is_blend, False)
    is_beside_blend = np.logical_or.reduce([has_blend[n] & (n != codes) for n in neighbors])
    is_soft_edge = is_blend & (count_labels(codes[is_beside_blend], len(colors)) > 0)
    if not is_lossy and 20 * counts[is_soft_edge].sum() <= (counts - interior_counts).sum():
        return None

    is_noisy = is_lossy or (len(colors) > MAX_CLASS_COLORS and not is_strokes)
    planes = (plane.astype(np.float32)[codes] for plane in np.unique(colors, axis=1).T)
    window = 4 if is_lossy else 7  # A blur is wider than the edge of a compressed mask.
    gradients = (ndimage.morphological_gradient(plane, window) for plane in planes)
    is_flat = np.logical_and.reduce([values <= ARTIFACT_TOLERANCE / 2 for values in gradients])
    flat_counts = count_labels(codes[is_flat], len(colors))
    is_flat_region = flat_counts >= np.maximum(counts / 10, _MIN_AREA)
    is_solid = (4 * interior_counts >= 3 * counts) & (counts >= 4 * _MIN_AREA)
    _check_class_count(np.flatnonzero(is_solid).tolist())
    is_line = ~is_blend & (counts >= _MIN_AREA) & (not is_lossy)
    is_flat_region[counts.argmax()] = True
    class_rows = np.flatnonzero(is_named & (counts >= _MIN_AREA * is_lossy)).tolist()
    candidates = np.flatnonzero(is_flat_region | is_solid | is_line)
    for index in candidates[np.argsort(-counts[candidates], kind="stable")][
        : 32 * MAX_CLASS_COLORS
    ]:
        tolerance = _FLAT_REGION_TOLERANCE if is_solid[index] else ARTIFACT_TOLERANCE
        if (_measure_distances(colors[class_rows], colors[index]) > tolerance).all():
            class_rows.append(index)
    if len(class_rows) == 1:
        _add_thin_line_colors(class_rows, colors, counts, 2 * ARTIFACT_TOLERANCE, max_count=2)
    _add_thin_line_colors(
        class_rows, colors, counts, _RINGING_TOLERANCE if is_noisy else _ROUNDING_TOLERANCE
    )

    distances = _find_nearest(colors, class_rows[:MAX_CLASS_COLORS])[1]
    is_blended = counts[distances > _ROUNDING_TOLERANCE].sum() > _MAX_BLENDED_FRACTION * codes.size
    if is_photograph and (is_blended or len(class_rows) > MAX_CLASS_COLORS):
        if codes.size < _MIN_PHOTOGRAPH_PIXELS and not is_lossy:
            return None
        raise RefusedError(
            "is no mask: it does not consist of a few flat colours. If it is an image with "
            "strokes on it, save the layer of strokes by itself."
        )
    _check_class_count(class_rows)
    return class_rows


def assign_to_class_colors(
    colors: np.ndarray, codes: np.ndarray, class_rows: list[int], is_strokes: bool
) -> np.ndarray:
    """Return each pixel's index in `class_rows`. A blend takes the nearest adjacent class.

    With `is_strokes`, a blend is unknown instead.
    """
    nearest, distances = _find_nearest(colors, class_rows)
    nearest[is_strokes & (distances > _ROUNDING_TOLERANCE)] = -1
    result = remap_labels(codes, nearest)
    if len(class_rows) < 3 or is_strokes:
        return result
    # Otherwise the edge between black and white would become a line of a grey class.
    is_pure = np.append(distances <= _FLAT_REGION_TOLERANCE, False)[codes]
    is_near = np.append(distances <= ARTIFACT_TOLERANCE, False)[codes]
    blend_indices = np.nonzero(~is_pure & (codes >= 0))
    min_costs = np.inf
    blend_colors = colors[codes[blend_indices]]
    assigned = result[blend_indices]
    for index, class_row in enumerate(class_rows):
        core = ndimage.minimum_filter(is_near & (result == index), 2)
        is_far = ~ndimage.maximum_filter(core, 9)[blend_indices]
        costs = _measure_distances(blend_colors, colors[class_row]) + is_far * 128
        assigned = np.where(costs < min_costs, index, assigned)
        min_costs = np.minimum(costs, min_costs)
    result[blend_indices] = assigned
    return result


def find_stroke_colors(
    colors: np.ndarray, codes: np.ndarray, opacity: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """Return the class rows of a transparent layer, and each pixel's index in them, or -1."""
    counts = count_labels(codes.ravel(), len(colors))
    is_visible = codes >= 0
    matches_neighbor = [(neighbor == codes) | (neighbor < 0) for neighbor in _get_neighbors(codes)]
    is_core = np.logical_and.reduce(matches_neighbor) & (opacity == 1)
    class_rows = np.flatnonzero(2 * count_labels(codes[is_core], len(colors)) > counts).tolist()
    max_opacities = np.zeros(len(colors))
    np.maximum.at(max_opacities, codes[is_visible], opacity[is_visible])
    _add_thin_line_colors(class_rows, colors, counts, _ROUNDING_TOLERANCE, max_opacities)
    _check_class_count(class_rows)
    if not class_rows:
        return class_rows, np.full_like(codes, -1)
    nearest, distances = _find_nearest(colors, class_rows)
    class_opacities = np.zeros(len(class_rows))
    np.maximum.at(class_opacities, nearest, max_opacities)
    is_labeled = is_visible & (distances <= _ROUNDING_TOLERANCE)[codes]
    is_labeled &= opacity >= (class_opacities[nearest] / 2)[codes]
    return class_rows, np.where(is_labeled, nearest[codes], -1)


def _add_thin_line_colors(
    class_rows: list[int],
    colors: np.ndarray,
    counts: np.ndarray,
    tolerance: float,
    max_opacities: np.ndarray | None = None,
    max_count: int = MAX_CLASS_COLORS + 1,
) -> None:
    """Append to `class_rows` the colours, as of thin lines, that are not blends of its colours.

    `max_opacities` holds each colour's maximum opacity on a transparent layer. A translucent
    edge may blend with a black or white matte.
    """
    rows = np.flatnonzero(counts >= (_MIN_PIXELS if tolerance == _ROUNDING_TOLERANCE else 1))
    residuals = np.full(len(rows), 256.0)
    checked: set[tuple[int, ...]] = set()
    while len(class_rows) < max_count:
        for pair in set(combinations_with_replacement(class_rows, 2)) - checked:
            checked.add(pair)
            residuals = np.minimum(
                residuals, _measure_segment_distances(colors[rows], *colors[[*pair]])
            )
            for matte in (0, 255) if max_opacities is not None and pair[0] == pair[1] else ():
                is_faded = (
                    _measure_segment_distances(colors[rows], colors[pair[0]], matte) <= tolerance
                )
                is_faded &= _measure_distances(colors[rows], matte) > tolerance
                residuals[is_faded & (max_opacities is not None and max_opacities[rows] < 1)] = 0
        rows = rows[residuals > tolerance]
        residuals = residuals[residuals > tolerance]
        if counts[rows].sum() < _MIN_PIXELS:
            return
        if max_opacities is not None:
            class_rows.append(rows[np.argmax(counts[rows] * max_opacities[rows] ** 2)])
        else:  # The farthest colour may be an overshoot, so take the most frequent one near it.
            distances = _measure_distances(colors[rows], colors[rows[residuals.argmax()]])
            class_rows.append(rows[np.argmax(counts[rows] * (distances <= ARTIFACT_TOLERANCE))])


def _check_class_count(class_rows: list[int]) -> None:
    if len(class_rows) > MAX_CLASS_COLORS:
        raise RefusedError(
            f"has soft edges or lossy compression, and more than {MAX_CLASS_COLORS} colours. "
            "Save it as PNG with hard edges."
        )


def _get_neighbors(codes: np.ndarray) -> list[np.ndarray]:
    """Return the codes to the left, to the right, above and below."""
    padded = np.pad(codes, 1, mode="edge")
    return [padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]]


def _find_nearest(colors: np.ndarray, class_rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
    distances = np.array(
        [_measure_distances(colors, colors[class_row]) for class_row in class_rows]
    )
    return distances.argmin(axis=0), distances.min(axis=0)


def _measure_distances(colors: np.ndarray, color: np.ndarray | float) -> np.ndarray:
    return np.abs(colors - color).max(axis=1)


def _measure_segment_distances(
    colors: np.ndarray, first: np.ndarray, second: np.ndarray | float
) -> np.ndarray:
    """Return each colour's distance from the nearest blend of two others."""
    direction = second - first
    fractions = ((colors - first) @ direction / (direction @ direction or 1)).clip(0, 1)
    return _measure_distances(colors, first + fractions[:, None] * direction)
