"""Medians of many small windows at once, by a sorting network."""

from functools import cache

import numpy as np

from . import simd
from .jit import as_read_only, compiled
from .planes import allocate_aligned
from .simd import SIMD_WIDTH


def compute_window_medians(values: np.ndarray, offsets: np.ndarray, count: int) -> np.ndarray:
    """Return the median of ``values[i + offsets]`` for each i below `count`.

    NaN is ignored. `values` is flat float32, with `SIMD_WIDTH` padding values at its end.
    """
    if count + offsets.max() + SIMD_WIDTH > len(values) + 1:
        raise ValueError(
            f"values has {len(values)} items, but these windows need "
            f"{count + offsets.max() + SIMD_WIDTH - 1}. Pad it."
        )
    medians = allocate_aligned(1, count + SIMD_WIDTH)
    window = allocate_aligned(len(offsets), SIMD_WIDTH)
    _select_medians(
        as_read_only(values[None]),
        offsets,
        count,
        _build_sorting_network(len(offsets)),
        window,
        medians,
    )
    return medians[0, :count]


def compute_median(arrays: list[np.ndarray]) -> np.ndarray:
    """Return the elementwise median of an odd number of arrays, in their own dtype."""
    arrays = list(arrays)
    for low, high in _build_sorting_network(len(arrays)):
        first = arrays[low]
        second = arrays[high]
        arrays[low] = np.minimum(first, second)
        arrays[high] = np.maximum(first, second)
    return arrays[len(arrays) // 2]


@cache
def _build_sorting_network(size: int) -> np.ndarray:
    """List the exchanges of Batcher's merge sort that sort the lower half."""
    exchanges = []
    for run in (1 << power for power in range((size - 1).bit_length())):
        for distance in (run >> power for power in range(run.bit_length())):
            exchanges += [
                (low, low + distance)
                for low in range(distance % run, size - distance)
                if (low - distance % run) // distance % 2 == 0
                and low // (2 * run) == (low + distance) // (2 * run)
            ]
    needed = set(range(size // 2 + 1))
    kept = []
    for exchange in reversed(exchanges):
        if needed.intersection(exchange):
            needed.update(exchange)
            kept.append(exchange)
    return np.array(kept[::-1], np.uint32).reshape(-1, 2)


@compiled
def _select_medians(
    values: np.ndarray,
    offsets: np.ndarray,
    count: int,
    exchanges: np.ndarray,
    window: np.ndarray,
    medians: np.ndarray,
) -> None:
    for start in range(0, count, SIMD_WIDTH):
        n_valid = simd.spread(0)
        for item in range(len(offsets)):
            value = simd.load(values, 0, start + offsets[item])
            n_valid += simd.where_less(value, np.inf, 1, 0)
            simd.store(window, item, 0, simd.minimum(value, np.inf))  # NaN sorts last.
        for exchange in range(len(exchanges)):
            low, high = exchanges[exchange, 0], exchanges[exchange, 1]
            first, second = simd.load(window, low, 0), simd.load(window, high, 0)
            simd.store(window, low, 0, simd.minimum(first, second))
            simd.store(window, high, 0, simd.maximum(first, second))
        lower = upper = simd.spread(0)
        for rank in range(len(offsets) // 2 + 1):
            value = simd.load(window, rank, 0)
            lower = simd.where_less(2 * rank, n_valid, value, lower)
            upper = simd.where_less(2 * rank - 1, n_valid, value, upper)
        simd.store(medians, 0, start, (lower + upper) * 0.5)
