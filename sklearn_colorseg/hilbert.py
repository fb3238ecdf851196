"""The Hilbert curve, and samples of an image that follow it."""

import math

import numpy as np

from ._validation import check_number

__all__ = ["hilbert_curve", "hilbert_sample"]

MAX_ORDER = 15


def hilbert_curve(order: int) -> np.ndarray:
    """List the cells of a square grid in the order of the Hilbert curve.

    Parameters
    ----------
    order : int
        The paper's k, up to 12. The grid has ``2 ** order`` cells on a side.

    Returns
    -------
    ndarray of shape (4 ** order, 2)
        The row and column of each cell. Each is next to the one before.

    Examples
    --------
    >>> from sklearn_colorseg.hilbert import hilbert_curve
    >>> hilbert_curve(1).tolist()
    [[0, 0], [1, 0], [1, 1], [0, 1]]
    """
    check_number("order", order, 0, 12, integer=True)
    return np.stack(_trace_curve(2**order, 2**order), axis=1)


def hilbert_sample(
    shape: tuple[int, int], order: int, valid: np.ndarray | None = None
) -> np.ndarray:
    """Choose ``4 ** order`` distinct pixels, spread evenly, in the curve's order.

    The curve runs over a grid of near-square cells that has the image's proportions.

    Parameters
    ----------
    shape : tuple of int
        The image's height and width.
    order : int
        The paper's k.
    valid : ndarray of shape (h, w), default=None
        True for the pixels that may be chosen.

    Returns
    -------
    ndarray of shape (n,)
        Flat indices. If there are too few pixels, each appears once.

    Examples
    --------
    >>> from sklearn_colorseg.hilbert import hilbert_sample
    >>> hilbert_sample((1, 40), order=1).tolist()
    [5, 15, 25, 35]
    """
    check_number("order", order, 0, MAX_ORDER, integer=True)
    height, width = shape
    sample_size = n_cells = 4 ** int(order)
    while True:
        n_rows = min(max(round(math.sqrt(n_cells * height / width)), 1), height, n_cells)
        n_columns = min(-(-n_cells // n_rows), width)
        n_rows = min(-(-n_cells // n_columns), height)
        rows, columns = _trace_curve(n_rows, n_columns)
        indices = _get_cell_centers(rows, n_rows, height) * width + _get_cell_centers(
            columns, n_columns, width
        )
        if valid is not None:
            indices = indices[valid.take(indices)]
        if len(indices) >= sample_size:
            return indices[_get_cell_centers(np.arange(sample_size), sample_size, len(indices))]
        if n_cells >= height * width:
            return indices
        n_cells *= 2  # A finer grid compensates for the masked cells.


def _get_cell_centers(cells: np.ndarray, n_cells: int, size: int) -> np.ndarray:
    return (2 * cells + 1) * size // (2 * n_cells)


def _trace_curve(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Follow the curve of the enclosing square, skipping what is outside the grid."""
    rows, columns, symmetries = (np.zeros(1, np.int64) for _ in range(3))
    for level in reversed(range((max(n_rows, n_columns) - 1).bit_length())):
        rows = (2 * rows[:, None] + _QUADRANT_ROWS[symmetries]).ravel()
        columns = (2 * columns[:, None] + _QUADRANT_COLUMNS[symmetries]).ravel()
        symmetries = (symmetries[:, None] ^ _QUADRANT_SYMMETRIES).ravel()
        inside = (rows << level < n_rows) & (columns << level < n_columns)
        rows = rows[inside]
        columns = columns[inside]
        symmetries = symmetries[inside]
    return rows, columns


# The order-1 curve visits four quadrants and recurs in each, reflected in one diagonal in
# the first and in the other diagonal in the last. The identity, those two reflections and
# their product are four symmetries, which compose by XOR.
_QUADRANT_SYMMETRIES = np.array([1, 0, 0, 2])
_QUADRANT_ROWS = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 0, 1]])
_QUADRANT_COLUMNS = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 0, 1], [1, 1, 0, 0]])
