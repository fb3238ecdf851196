"""Find the distinct rows or columns of a table."""

import numpy as np

from .jit import compiled


def find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do ``numpy.unique(rows, axis=0, return_inverse=True)``, many times faster."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(rows), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
    return ordered[is_first], inverse


def deduplicate_columns(planes: np.ndarray, numbers: np.ndarray) -> int:
    """Write to `numbers` an index for each column of 32-bit `planes`, in order of appearance.

    This moves the distinct columns to the front, and returns their count.
    """
    slots = np.full(2 << len(numbers).bit_length(), -1, np.int32)
    return int(_number_columns(planes.view(np.uint32), slots, numbers))


@compiled
def _number_columns(bits: np.ndarray, slots: np.ndarray, numbers: np.ndarray) -> int:
    count, slot_mask = 0, len(slots) - 1
    for column in range(len(numbers)):
        hash_value = np.uint64(0)
        for row in range(len(bits)):
            bits[row, count] = bits[row, column]
            hash_value = (hash_value + bits[row, column]) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(hash_value >> np.uint64(33))
        while True:
            slot = (slot + 1) & slot_mask
            if slots[slot] < 0:
                slots[slot] = count
                count += 1
            differs = False
            for row in range(len(bits)):
                differs |= bits[row, slots[slot]] != bits[row, column]
            if not differs:
                break
        numbers[column] = slots[slot]
    return count


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the integers of some ranges, each with the index of its range."""
    lengths = (stops - starts).clip(0)
    indices = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(indices)) + (starts - np.cumsum(lengths) + lengths)[indices], indices


def drop_repeated_rows(rows: np.ndarray) -> np.ndarray:
    """Keep the first of equal rows, in their order."""
    return rows[np.sort(np.unique(find_unique_rows(rows)[1], return_index=True)[1])]


def find_run_starts(rows: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal rows starts."""
    flat = rows.ravel()
    flat = flat.view(f"u{min(flat.itemsize, 8)}") if flat.dtype.kind == "f" else flat  # For NaN.
    width = len(flat) // len(rows)
    is_changed = np.ones(len(flat), bool)
    np.not_equal(flat[width:], flat[:-width], out=is_changed[width:])
    starts = is_changed.nonzero()[0]
    return starts if width == 1 else (starts // width)[np.diff(starts // width, prepend=-1) > 0]
