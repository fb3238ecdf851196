"""The spatial neighbourhood probability matrix, and the distance ds."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from .._input.inputs import read_pixels, require_images
from .._validation import check_number, check_option
from ._compact import CompactHistogram, compact_histogram

NEIGHBORHOODS = ("tent", "square", "circle", "diamond")
MAX_RADIUS = 100
# A stored entry takes 12 bytes, and adding two matrices holds three of them.
_BYTES_PER_ENTRY = 36


def ring_weights(radius: int, neighborhood: str = "square") -> np.ndarray:
    """Weigh the pixels around a centre: ring i counts ``1 + radius - i`` (equation 2).

    Parameters
    ----------
    radius : int
        The paper's d.
    neighborhood : {"square", "circle", "diamond", "tent"}, default="square"
        The shape of the rings. At radius 1, "square" is 8-connexity and "diamond" is
        4-connexity. "circle" rounds the Euclidean distance. "tent" is not in the paper:
        it multiplies vertical and horizontal weights, which is fast at any radius.

    Returns
    -------
    ndarray of shape (2 * radius + 1, 2 * radius + 1)
        Integer weights.

    Examples
    --------
    >>> from sklearn_colorseg.histogram import ring_weights
    >>> ring_weights(1, "diamond").tolist()
    [[0, 1, 0], [1, 2, 1], [0, 1, 0]]
    """
    check_number("radius", radius, 0, MAX_RADIUS, integer=True)
    check_option("neighborhood", neighborhood, NEIGHBORHOODS)
    dx = np.abs(np.arange(-int(radius), int(radius) + 1))
    dy = dx[:, None]
    if neighborhood == "tent":
        return (1 + radius - dy) * (1 + radius - dx)
    rings = {
        "square": np.maximum(dy, dx),
        "circle": np.rint(np.hypot(dy, dx)).astype(int),
        "diamond": dy + dx,
    }
    return np.maximum(1 + radius - rings[neighborhood], 0)


def neighborhood_probabilities(
    X: Any, radius: int = 1, neighborhood: str = "square", *, max_bytes: int | None = None
) -> tuple[sparse.csr_array, CompactHistogram]:
    """Find how likely each colour is in the neighbourhood of each other (equations 1 to 3).

    A pixel is part of its own neighbourhood. Masked pixels, and coordinates outside the image,
    are not.

    Parameters
    ----------
    X : image, stack or collection
        Integer pixels.
    radius : int, default=1
        The paper's d.
    neighborhood : {"square", "circle", "diamond", "tent"}, default="square"
        See :func:`ring_weights`.
    max_bytes : int, default=None
        The memory that building the matrix may take. None is half of the machine's, or
        4 GB where that is not known.

    Returns
    -------
    probabilities : scipy.sparse.csr_array of shape (n_colors, n_colors)
        Entry ``[a, b]`` is the probability of colour b around colour a. Rows sum to 1.
    histogram : CompactHistogram
        The colours, in the order of the rows and columns.

    Raises
    ------
    MemoryError
        Before any work, if the matrix might need more than `max_bytes`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg.histogram import neighborhood_probabilities
    >>> probabilities, _ = neighborhood_probabilities(np.uint8([[[0], [0], [9]]]))
    >>> probabilities.toarray().round(2).tolist()
    [[0.86, 0.14], [0.33, 0.67]]
    """
    weights = ring_weights(radius, neighborhood)
    pixels = read_pixels(X)
    require_images(pixels, "The neighbourhood probability matrix")
    histogram = compact_histogram(pixels)
    n_colors = len(histogram)
    n_entries = np.minimum(histogram.counts * float(np.count_nonzero(weights)), n_colors).sum()
    limit = _get_default_max_bytes() if max_bytes is None else max_bytes
    if n_entries * _BYTES_PER_ENTRY > limit:
        raise MemoryError(
            f"The matrix of {n_colors:,} colours at radius {radius} may take "
            f"{n_entries * _BYTES_PER_ENTRY / 1e9:.3g} GB to build, and max_bytes allows "
            f"{limit / 1e9:.3g} GB. Lower the radius, or quantize the image first. "
            "HierarchicalHistogramClusterer does not need this matrix."
        )

    totals = sparse.csr_array((n_colors, n_colors))
    for raster in pixels.rasters:
        with np.errstate(invalid="ignore"):
            colors = histogram.index(raster.data[..., : raster.n_colors]).astype(np.int32)
        if raster.valid is not None:
            colors[~raster.valid] = -1
        padded = np.pad(colors, radius, constant_values=-1)
        for (dy, dx), weight in np.ndenumerate(weights):
            if weight:
                neighbors = padded[dy : dy + raster.shape[0], dx : dx + raster.shape[1]]
                is_valid = (colors >= 0) & (neighbors >= 0)
                pairs = (
                    np.full(is_valid.sum(), float(weight)),
                    (colors[is_valid], neighbors[is_valid]),
                )
                totals += sparse.csr_array(pairs, shape=totals.shape)
    totals.data /= np.repeat(totals.sum(axis=1), np.diff(totals.indptr))
    return totals, histogram


def spatial_distance(probabilities: sparse.csr_array, first: Any, second: Any) -> np.ndarray:
    """Return ds: 1 minus the greater probability of either colour around the other.

    Parameters
    ----------
    probabilities : scipy.sparse.csr_array of shape (n_colors, n_colors)
        From :func:`neighborhood_probabilities`.
    first, second : int or array-like of int
        Indices of colours, as :meth:`CompactHistogram.index` gives them. They
        broadcast together. A colour that does not occur, -1, has distance 1.

    Returns
    -------
    ndarray
        From 0 to 1, which is for colours that are never neighbours.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg.histogram import neighborhood_probabilities, spatial_distance
    >>> probabilities, _ = neighborhood_probabilities(np.uint8([[[0], [0], [9]]]))
    >>> spatial_distance(probabilities, 0, 1).round(2).item()
    0.67
    """
    first, second = np.broadcast_arrays(first, second)
    rows = first.ravel()
    columns = second.ravel()
    max_probability = np.maximum(probabilities[rows, columns], probabilities[columns, rows])
    return np.where((rows >= 0) & (columns >= 0), 1 - max_probability, 1).reshape(first.shape)


def _get_default_max_bytes() -> int:
    if not hasattr(os, "sysconf"):
        return 4 * 10**9
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
