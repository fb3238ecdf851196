"""A mask: its distinct values, and the runs of pixels that have each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from .._files.georeference import Georeference
from .._numeric.labels import remap_labels, to_keys
from .._numeric.ranges import get_full_scale
from .._numeric.rows import expand_ranges, find_run_starts, find_unique_rows

BACKGROUND = "background"
ARTIFACT_TOLERANCE = 28
"""Compression changes a flat colour by less than this."""
MAX_CLASS_INDEX = 31
"""An 8-bit mask whose values are at most this holds class indices, not colours."""
MAX_16_BIT_INDEX = 2**12 - 1
_MAX_LISTED_VALUES = 8
_BAND_PIXELS = 2**22


class Runs(NamedTuple):
    """Runs in reading order, which continue from one row to the next."""

    shape: tuple[int, int]
    starts: np.ndarray
    codes: np.ndarray
    """Each run's class, or -1 if it is unknown."""

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> Runs:
        return cls(codes.shape, *encode_bands([codes.astype(np.int32, copy=False)]))


@dataclass(frozen=True, eq=False)
class Mask:
    """It is run-length encoded, so that a mosaic's mask, or many masks, fit in memory."""

    runs: Runs
    values: np.ndarray
    """Shape (n_classes, c): each class's number, text or colour."""
    name: str = "The mask"
    indices: np.ndarray | None = None
    """Each class's index, in a palette file."""
    is_exact: bool = True
    """False if the `values` were estimated from a lossy or resampled file."""
    has_transparency: bool = False
    is_upright: bool = False
    """Whether it is known to be drawn on the upright image, and not on the stored pixels."""
    georeference: Georeference | None = None
    coordinates: dict[Any, Any] | None = None
    """For a DataArray, the pandas index, or None, of each of its two dimensions."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.runs.shape

    @property
    def lengths(self) -> np.ndarray:
        starts = self.runs.starts
        return np.concatenate([starts[1:], [self.shape[0] * self.shape[1]]]) - starts

    @property
    def codes(self) -> np.ndarray:
        """Each pixel's row of `values`, or -1 if it is unknown."""
        return self.runs.codes.repeat(self.lengths).reshape(self.shape)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.runs.codes + 1, self.lengths, len(self.values) + 1)[1:]

    @property
    def classes(self) -> np.ndarray:
        """The `values`, as an estimator's ``classes_`` holds them."""
        return self.values[:, 0] if self.values.shape[1] == 1 else self.values

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "SU"

    @property
    def colors(self) -> np.ndarray:
        """The `values` in 8-bit RGB levels. Class indices stay as they are."""
        values = self.values
        peak = values.max(initial=0)
        is_wide = values.dtype.kind in "iu" and values.itemsize > 2 and values.shape[1] == 1
        if is_wide and peak > 255:  # As io.read_mask packs colours.
            return (values.astype(np.int64) >> [16, 8, 0] & 255).astype(np.float64)
        is_16_bit = values.dtype == np.uint16 and peak > MAX_16_BIT_INDEX
        is_fraction = values.dtype.kind in "bf" and peak <= 1
        scale = 255 / get_full_scale(values.dtype) if is_16_bit or is_fraction else 1
        return values[:, [0, 1, 2] if values.shape[1] >= 3 else [0, 0, 0]] * np.float64(scale)

    def read(self, rows: Any, columns: range) -> np.ndarray:
        """Return the codes of some `rows`, in a range of `columns`."""
        if isinstance(rows, range) and (len(rows), len(columns)) == self.shape:
            return self.codes  # A search for each row would be slow for a table.
        starts = np.asarray(rows, np.int64) * self.shape[1] + columns.start
        first, stop = (np.searchsorted(self.runs.starts, starts + n) for n in (1, len(columns)))
        run_indices, row_indices = expand_ranges(first - 1, stop)
        offsets = (self.runs.starts[run_indices] - starts[row_indices]).clip(0)
        lengths = np.diff(offsets + row_indices * len(columns), append=len(rows) * len(columns))
        return self.runs.codes[run_indices].repeat(lengths).reshape(len(rows), len(columns))

    def resample(self, shape: tuple[int, int], read: Callable[[range], np.ndarray]) -> Mask:
        """Return the mask on another grid. `read` gives the codes of some of its rows."""
        runs = Runs(shape, *encode_bands(map(read, split_into_bands(shape))))
        return replace(self, runs=runs, georeference=None, coordinates=None, is_upright=True)

    def relabel(self, new_codes: Any, values: np.ndarray) -> Mask:
        """Map class i to row ``new_codes[i]`` of the new `values`. -1 makes it unknown."""
        runs = self.runs._replace(codes=remap_labels(self.runs.codes, new_codes))
        return replace(self, runs=runs, values=values, indices=None)

    def drop(self, is_dropped: np.ndarray) -> Mask:
        """Make the classes that `is_dropped` flags unknown."""
        new_codes = np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1)
        indices = None if self.indices is None else self.indices[~is_dropped]
        return replace(self.relabel(new_codes, self.values[~is_dropped]), indices=indices)

    def match(self, value: Any) -> np.ndarray:
        """Flag the classes that a label, a number, a colour or a CSS name stands for.

        In a palette file a number is an index, or else a grey.
        """
        if self.is_text:  # Among labels, "black" means the background too.
            return np.isin(self.values[:, 0], [str(value), BACKGROUND * (str(value) == "black")])
        numbers = self.classes if self.indices is None else self.indices
        if np.ndim(value) == 0 and value in numbers.tolist():
            return np.asarray(numbers == value)
        # A number or a tuple may be as it is stored, in 8-bit levels, or a packed colour.
        tables = [self.colors] if isinstance(value, str) else [self.values, self.colors]
        value = np.asarray(ImageColor.getrgb(value)[:3] if isinstance(value, str) else value, float)
        if value.size not in (1, 3, self.values.shape[1]):
            raise ValueError(f"A mask's value must be a number or a colour; got {value.tolist()}.")
        if value.max() > 255 and self.values.dtype.kind in "iu":
            tables.append(self.pack_values()[:, None])
        tables = [table for table in tables if value.size in (1, table.shape[1])]
        distances = np.min([np.abs(table - value).max(axis=1) for table in tables], axis=0)
        tolerance = 0 if self.is_exact else ARTIFACT_TOLERANCE
        return np.asarray(distances <= min(distances.min(initial=np.inf), tolerance))

    def find_background(self, background: Any) -> np.ndarray:
        """Flag the classes of `background`, which a mask of several classes must have."""
        is_background = self.match(background)
        if len(self.values) > 1 and not is_background.any():
            keys = to_keys(self.classes[np.argsort(-self.counts, kind="stable")])
            raise ValueError(
                f"{self.name} has no pixel that is the background, {background}, or transparent. "
                f"Its most frequent values are {', '.join(map(str, keys[:_MAX_LISTED_VALUES]))}."
            )
        return is_background

    def pack_values(self) -> np.ndarray:
        """Return each class's single value, or its colour as ``0xRRGGBB``."""
        if self.values.shape[1] == 1:
            return self.values[:, 0]
        bit_count = 16 if self.values.dtype == np.uint16 else 8
        return self.values @ (1 << bit_count * np.arange(self.values.shape[1])[::-1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Give each pixel its class's packed value, or -1 if it is unknown."""
        values = self.pack_values()
        if self.runs.codes.min() < 0:
            values = np.append(values, "" if self.is_text else np.int32(-1))
        return np.asarray(values[self.codes], dtype)


def split_into_bands(shape: tuple[int, int], block_height: int = 1) -> list[range]:
    """Split the rows into ranges that fit in memory, each a whole number of blocks."""
    height = -(-_BAND_PIXELS // shape[1] // block_height) * block_height
    return [range(shape[0])[top : top + height] for top in range(0, shape[0], height)]


def encode_bands(bands: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the value of each run in successive rows, which may be masked."""
    parts = []
    offset = 0
    for band in bands:
        table = band.reshape(band.shape[0] * band.shape[1], -1)
        indices = find_run_starts(np.ma.getdata(table))
        if np.ma.is_masked(table):
            indices = np.union1d(indices, find_run_starts(np.ma.getmaskarray(table)))
        parts.append((indices + offset, table[indices].reshape(-1, *band.shape[2:])))
        offset += len(table)
    starts, values = zip(*parts, strict=True)
    join = np.ma.concatenate if any(map(np.ma.is_masked, values)) else np.concatenate
    return np.concatenate(starts), join(values)


def encode_mask(bands: Iterable[np.ndarray], shape: tuple[int, int]) -> Mask:
    """Encode ``(h, w, c)`` values. Masked, negative, NaN and empty ones are unknown."""
    starts, rows = encode_bands(bands)
    table = np.ma.getdata(rows)
    is_valid = table != table.dtype.type() if table.dtype.kind in "SU" else table >= 0
    is_known = (is_valid & ~np.ma.getmaskarray(rows)).all(axis=1)
    codes = np.full(len(starts), -1, np.int32)
    values, codes[is_known] = find_unique_rows(table[is_known])
    return Mask(Runs(shape, starts, codes), values)
