"""Merge small components into their neighbours, iterating on the region adjacency graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .components import Regions, find_group_argmins

# The size threshold grows by this factor, so that the smallest components merge first.
_THRESHOLD_GROWTH_FACTOR = 4


def merge_small_components(components: Regions, min_size: float) -> np.ndarray:
    """Merge until only isolated regions are under `min_size`. Return each component's class."""
    borders = compute_border_lengths(components.labels, len(components.areas))
    # A label for each component, not for each pixel, keeps the cost of a merge low.
    regions = components._replace(labels=np.arange(len(components.areas)))
    size_threshold = min(_THRESHOLD_GROWTH_FACTOR, min_size)
    while True:
        is_small = regions.areas[borders.row] < size_threshold
        if not is_small.any():
            if size_threshold == min_size:
                return np.asarray(regions.classes[regions.labels])
            size_threshold = min(size_threshold * _THRESHOLD_GROWTH_FACTOR, min_size)
            continue
        small = borders.row[is_small]
        neighbors = borders.col[is_small]
        squared_distances = np.square(regions.colors[small] - regions.colors[neighbors]).sum(axis=1)
        best_edges = find_group_argmins(small, squared_distances / borders.data[is_small])
        merge_graph = coo_array(
            (np.ones(len(best_edges)), (small[best_edges], neighbors[best_edges])), borders.shape
        )
        count, groups = connected_components(merge_graph, directed=False)
        regions = regions.merge_groups(groups)
        borders = _sum_border_lengths(groups[borders.row], groups[borders.col], borders.data, count)


def compute_border_lengths(labels: np.ndarray, count: int) -> coo_array:
    """Return the length of the border between each pair of labels, as a symmetric matrix."""
    firsts = []
    seconds = []
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        differs = first != second
        firsts.append(first[differs])
        seconds.append(second[differs])
    first = np.concatenate(firsts + seconds)
    second = np.concatenate(seconds + firsts)
    return _sum_border_lengths(first, second, np.ones(len(first), np.int32), count)


def _sum_border_lengths(
    first: np.ndarray, second: np.ndarray, lengths: np.ndarray, count: int
) -> coo_array:
    is_border = (first != second) & (first >= 0) & (second >= 0)
    return (
        coo_array((lengths[is_border], (first[is_border], second[is_border])), (count, count))
        .tocsr()
        .tocoo()
    )
