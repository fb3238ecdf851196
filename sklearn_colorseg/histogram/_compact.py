"""The compact histogram: only the colours that occur, and how often."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .._input.inputs import read_pixels, read_weights


@dataclass(frozen=True, eq=False)
class CompactHistogram:
    """The occupied cells of a colour histogram. Histograms can be summed with ``+``.

    Attributes
    ----------
    colors : ndarray of shape (n_colors, n_channels)
        The distinct colours in lexicographic order, in the image's dtype.
    counts : ndarray of shape (n_colors,)
        The number of pixels of each, as uint32 where the total fits, or their weight.
    """

    colors: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_table(cls, colors: np.ndarray, weights: np.ndarray | None = None) -> CompactHistogram:
        """Count the rows of a table of integers.

        Parameters
        ----------
        colors : ndarray of shape (n, n_channels)
            One row for each pixel.
        weights : ndarray of shape (n,), default=None
            The weight of each row. Rows of zero weight are excluded.

        Returns
        -------
        CompactHistogram
            The distinct rows and their totals.
        """
        if weights is not None:
            colors = colors[weights > 0]
            weights = weights[weights > 0]
        keys, inverse = np.unique(_make_sort_keys(colors), return_inverse=True)
        row_indices = np.empty(len(keys), np.intp)
        row_indices[inverse] = np.arange(len(colors))
        counts: np.ndarray = np.bincount(inverse, weights, len(keys))
        if weights is None or weights.dtype.kind in "ui":
            counts = counts.astype(np.uint32 if counts.sum() < 2**32 else np.uint64)
        return cls(colors[row_indices], counts)

    @property
    def nbytes(self) -> int:
        """The memory that the colours and counts take."""
        return self.colors.nbytes + self.counts.nbytes

    def index(self, colors: Any) -> np.ndarray:
        """Find colours in the histogram.

        Parameters
        ----------
        colors : array-like of shape (..., n_channels)
            One colour, a table or an image.

        Returns
        -------
        ndarray of shape (...)
            The index of each in :attr:`colors`, or -1 if it does not occur.
        """
        queries = np.asarray(colors)
        if queries.shape[-1:] != self.colors.shape[1:]:
            raise ValueError(
                f"colors must have {self.colors.shape[1]} channels; got the shape {queries.shape}."
            )
        if not len(self):
            return np.full(queries.shape[:-1], -1)
        table = queries.reshape(-1, queries.shape[-1])
        cast = table.astype(self.colors.dtype, copy=False)
        keys = _make_sort_keys(cast)
        indices = np.searchsorted(self._keys, keys).clip(max=len(self) - 1)
        is_found = self._keys[indices] == keys
        if cast is not table:
            is_found &= (cast == table).all(axis=1)
        return np.where(is_found, indices, -1).reshape(queries.shape[:-1])

    @cached_property
    def _keys(self) -> np.ndarray:
        return _make_sort_keys(self.colors)

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: CompactHistogram) -> CompactHistogram:
        if not isinstance(other, CompactHistogram):
            return NotImplemented
        descriptions = [
            f"{operand.colors.shape[1]} {operand.colors.dtype} channels"
            for operand in (self, other)
        ]
        if descriptions[0] != descriptions[1]:
            raise ValueError(
                f"A histogram of {descriptions[0]} cannot be added to one of {descriptions[1]}. "
                "Convert both images to the same dtype and channel count."
            )
        return self.from_table(
            np.concatenate([self.colors, other.colors]), np.concatenate([self.counts, other.counts])
        )


def compact_histogram(X: Any, sample_weight: Any = None) -> CompactHistogram:
    """Count the distinct colours of some pixels, with no loss.

    Parameters
    ----------
    X : table, image, stack or collection
        Integer pixels, with any number of channels. Masked pixels are excluded.
    sample_weight : array-like, default=None
        A weight for each pixel.

    Returns
    -------
    CompactHistogram
        Its colours and counts.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg.histogram import compact_histogram
    >>> histogram = compact_histogram(np.uint8([[[9, 0, 0], [0, 0, 5], [9, 0, 0]]]))
    >>> histogram.colors.tolist(), histogram.counts.tolist()
    ([[0, 0, 5], [9, 0, 0]], [1, 2])
    """
    pixels = read_pixels(X)
    parts = []
    for raster, weights in zip(pixels.rasters, read_weights(sample_weight, pixels), strict=True):
        if raster.dtype.kind == "f":
            raise ValueError(
                f"A compact histogram needs integer colours; got {raster.dtype}. Convert the "
                "image with skimage.util.img_as_ubyte or img_as_uint."
            )
        selection = slice(None) if raster.valid is None else raster.valid.ravel()
        colors = raster.colors[selection].astype(raster.dtype.newbyteorder("="), copy=False)
        parts.append(
            CompactHistogram.from_table(colors, None if weights is None else weights[selection])
        )
    return reduce(CompactHistogram.__add__, parts)


def _make_sort_keys(colors: np.ndarray) -> np.ndarray:
    """Encode each row of integers as one key that preserves lexicographic order."""
    size = colors.itemsize
    n_channels = colors.shape[1]
    unsigned = colors.view(f"u{size}")
    if colors.dtype.kind == "i":
        unsigned = unsigned ^ unsigned.dtype.type(1 << (8 * size - 1))
    if size * n_channels > 8:
        return np.ascontiguousarray(unsigned, f">u{size}").view(f"S{size * n_channels}")[:, 0]
    keys: Any = unsigned[:, 0].astype(np.uint32 if size * n_channels <= 4 else np.uint64)
    for column in unsigned.T[1:]:
        keys <<= keys.dtype.type(8 * size)
        keys |= column
    return keys
