"""Zones as runs of pixels. Runs may overlap, and counting them costs only their area."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._input.source import Tile
from .._numeric.jit import as_read_only, compiled
from .._numeric.labels import count_cooccurrences
from .._numeric.rows import expand_ranges

_MAX_VECTOR_CLASSES = 8
"""Up to this many, a vector comparison for each class is faster than a scalar increment."""


class Runs(NamedTuple):
    """Horizontal runs in the coordinates of the whole image. `stops` are exclusive."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    codes: np.ndarray

    def take(self, indices: np.ndarray) -> Runs:
        return Runs(*(column[indices] for column in self))

    def clip(self, tile: Tile) -> Runs:
        starts, stops = (x.clip(tile.columns.start, tile.columns.stop) for x in self[1:3])
        is_inside = (starts < stops) & (tile.rows.start <= self.rows) & (self.rows < tile.rows.stop)
        return self._replace(starts=starts, stops=stops).take(is_inside)


def join_runs(parts: Iterable[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def encode_runs(codes: np.ndarray, tile: Tile) -> Runs:
    """Encode the codes of a tile, without those that are negative."""
    is_start = np.ones(codes.shape, bool)
    np.not_equal(codes[:, 1:], codes[:, :-1], out=is_start[:, 1:])
    offsets = np.flatnonzero(is_start)
    rows, starts = np.divmod(offsets, codes.shape[1])
    lengths = np.diff(offsets, append=codes.size)
    run_codes = codes[rows, starts]
    starts += tile.columns.start
    return Runs(rows + tile.rows.start, starts, starts + lengths, run_codes).take(run_codes >= 0)


def connect_runs(runs: Runs, width: int) -> np.ndarray:
    """Number the 8-connected components of disjoint runs, in reading order."""
    pitch = width + 2
    order = np.argsort(runs.rows * pitch + runs.starts, kind="stable")
    starts, stops = ((runs.rows * pitch + x)[order] for x in runs[1:3])
    above, below = expand_ranges(
        np.searchsorted(stops, starts - pitch), np.searchsorted(starts, stops - pitch, "right")
    )
    beside = np.flatnonzero(starts[1:] == stops[:-1])
    edges = np.append(above, beside), np.append(below, beside + 1)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), (len(order),) * 2)
    components = np.empty(len(order), np.int64)
    components[order] = connected_components(graph, directed=False)[1]
    return components


def count_in_runs(
    labels: np.ndarray, tile: Tile, runs: Runs, class_count: int, weights: np.ndarray | None
) -> np.ndarray:
    """Return a row of class counts for each run inside `tile`. Negative labels are skipped."""
    counts = np.zeros((len(runs.rows), class_count), np.int32)
    offsets = (runs.rows - tile.rows.start) * labels.shape[1] - tile.columns.start
    flat = as_read_only(labels.astype(np.int32, copy=False)).ravel()
    if weights is not None:
        pixels, run_indices = expand_ranges(offsets + runs.starts, offsets + runs.stops)
        return count_cooccurrences(run_indices, flat[pixels], counts.shape, weights[pixels])
    _count_in_runs(flat, offsets + runs.starts, offsets + runs.stops, counts)
    return counts


@compiled
def _count_in_runs(
    labels: np.ndarray, starts: np.ndarray, stops: np.ndarray, counts: np.ndarray
) -> None:
    for run in range(len(starts)):
        values = labels[starts[run] : stops[run]]
        if counts.shape[1] <= _MAX_VECTOR_CLASSES:
            for label in range(counts.shape[1]):
                count = np.int32(0)
                for i in range(len(values)):
                    count = np.int32(count + np.int32(values[i] == np.int32(label)))
                counts[run, label] = count
        else:
            for i in range(len(values)):
                if values[i] >= 0:
                    counts[run, values[i]] += 1
