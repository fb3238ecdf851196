"""Leave classes out, and correct the blended pixels along their borders."""

import numpy as np

_NEIGHBORS = [(0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]


def get_margin_width(shape: tuple[int, int]) -> int:
    """Return how far the blur of a lens and of JPEG's chroma mixes two colours, in pixels."""
    return int(np.clip(round(0.005 * (shape[0] * shape[1]) ** 0.5), 4, 10))


def correct_margins(labels: np.ndarray, is_ignored: np.ndarray, width: int) -> np.ndarray:
    """Give each pixel within `width` of an ignored class the label of the interior beside it.

    A blend of leaf and paper has the colour of a lesion. A part that has no interior keeps its
    labels. The result depends on pixels up to ``3 * width`` away.
    """
    is_outside = np.append(is_ignored, False)[labels]
    is_near = is_outside.copy()
    for step in range(width):  # Alternating the shape makes an octagon.
        grown = is_near.copy()
        grown[1:] |= is_near[:-1]
        grown[:-1] |= is_near[1:]
        source = grown.copy() if step % 2 == 0 else is_near
        grown[:, 1:] |= source[:, :-1]
        grown[:, :-1] |= source[:, 1:]
        is_near = grown
    rows, columns = np.nonzero(is_near & ~is_outside & (labels >= 0))
    interior = np.pad(np.where(is_near, -1, labels), 1, constant_values=-1)
    result = labels.copy()
    for _ in range(2 * width):
        neighbors = np.full(len(rows), -1, labels.dtype)
        for down, across in _NEIGHBORS:
            neighbors = np.where(
                neighbors < 0, interior[rows + 1 + down, columns + 1 + across], neighbors
            )
        is_assigned = neighbors >= 0
        interior[rows[is_assigned] + 1, columns[is_assigned] + 1] = neighbors[is_assigned]
        result[rows[is_assigned], columns[is_assigned]] = neighbors[is_assigned]
        rows = rows[~is_assigned]
        columns = columns[~is_assigned]
    return result
