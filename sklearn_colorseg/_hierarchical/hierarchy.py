"""The agglomerative hierarchy of classes, and its cuts.

Its leaves are the peak kernels and some extra classes. Each level has one class fewer.
"""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled
from .._numeric.moments import Moments, compute_class_moments, compute_norms
from . import constants
from .merging import ClassStatistics, merge_classes
from .settings import Settings
from .splitting import split_widest_classes


class NeighborPairs(NamedTuple):
    """The colour indices at the two ends of each side of the sampled squares."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    contrasts: np.ndarray
    """The whitened distance between the two ends, times the weight."""


class WeightedColors(NamedTuple):
    """The colours to cluster: cells of the sample, or the bins of a histogram."""

    points: np.ndarray
    """Whitened, with one column for each."""
    weights: np.ndarray
    """In sampled pixels."""
    areas: np.ndarray
    """The weights before mixed pixels are down-weighted."""
    pairs: NeighborPairs | None


class Hierarchy(NamedTuple):
    merges: np.ndarray = np.empty((0, 3))
    """A row for each merge, in order: a leaf of each class, and the linkage cost."""
    leaf_labels: np.ndarray = np.empty(0, np.intp)
    """Each leaf's class at the cut."""

    def compute_children(self) -> np.ndarray:
        """Return the nodes that each merge joins. Merge i makes node ``n_leaves + i``."""
        parents = list(range(len(self.leaf_labels)))
        children = []
        for leaves in self.merges[:, :2].astype(np.intp).tolist():
            new_node = len(parents)
            roots = []
            for node in leaves:
                while parents[node] != node:
                    parents[node], node = new_node, parents[node]
                parents[node] = new_node
                roots.append(node)
            parents.append(new_node)
            children.append(sorted(roots))
        return np.array(children, np.intp).reshape(-1, 2)


def pair_colors(
    color_of_point: np.ndarray,
    whitened: np.ndarray,
    weights: np.ndarray,
    neighbor_indices: np.ndarray | None,
) -> NeighborPairs | None:
    """Pair each sampled point's colour, which is -1 if it has none, with its neighbour's."""
    if neighbor_indices is None:
        return None
    weights = weights * (color_of_point >= 0)
    color_of_point = np.maximum(color_of_point, 0)
    pair_weights = weights * weights[neighbor_indices]
    contrasts = pair_weights * compute_norms(whitened - whitened.take(neighbor_indices, axis=1))
    return NeighborPairs(color_of_point, color_of_point[neighbor_indices], pair_weights, contrasts)


def cut_hierarchy(
    colors: WeightedColors, labels: np.ndarray, settings: Settings, refines_labels: bool
) -> tuple[np.ndarray, Hierarchy]:
    """Cluster the colours, starting from `labels`, their assignment to peak kernels.

    Merging stops at ``settings.n_clusters``, or else before the first linkage cost above
    ``settings.merge_threshold``. With too few colours, the result has fewer classes.
    """
    labels = _drop_empty_classes(labels, colors.weights)
    n_leaves = int(labels.max()) + 1 + constants.N_EXTRA_CLASSES * bool(settings.merge_threshold)
    labels = split_widest_classes(
        colors.points, colors.weights, labels, max(n_leaves, settings.n_clusters or 1)
    )
    threshold = np.inf if settings.n_clusters else settings.merge_threshold or -np.inf
    n_requested = settings.n_clusters or 1
    merges = []
    moments = compute_class_moments(colors.points, labels, colors.weights, int(labels.max()) + 1)
    leaf_labels = np.arange(len(moments.weights))

    def merge_down_to(count: int, max_cost: float) -> tuple[np.ndarray, Moments]:
        classes = _compute_class_statistics(colors, labels, moments)
        groups, merged, steps = merge_classes(classes, settings.min_peak_share, max_cost, count)
        first_leaves = np.unique(leaf_labels, return_index=True)[1]
        merges.append(np.c_[first_leaves[steps[:, :2].astype(np.intp)], steps[:, 2]])
        return groups, merged

    while (count := len(moments.weights)) > n_requested:
        n_next = max(
            n_requested, min(count - 1, constants.N_EXTRA_CLASSES) if refines_labels else 1
        )
        groups, moments = merge_down_to(n_next, threshold)
        labels = groups[labels]
        leaf_labels = groups[leaf_labels]
        if len(moments.weights) > n_next:
            break
        if refines_labels and 1 < n_next <= constants.N_EXTRA_CLASSES:
            labels, moments = refine_labels(colors.points, colors.weights, labels, moments)
    merge_down_to(1, np.inf)  # The levels above the cut.
    return labels, Hierarchy(np.concatenate(merges), leaf_labels)


def refine_labels(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, moments: Moments
) -> tuple[np.ndarray, Moments]:
    """Reassign each point to its most probable class, under the pooled covariance."""
    count, n_axes = moments.means.shape
    for _ in range(2):
        pooled = moments.weights @ moments.covariances.reshape(count, -1) / moments.weights.sum()
        coefficients = np.linalg.solve(pooled.reshape(n_axes, -1) + np.eye(n_axes), moments.means.T)
        scores = points.T @ coefficients
        scores -= (moments.means.T * coefficients).sum(axis=0) / 2
        # Without priors a rare class would take the tail of a common one, and be diluted.
        scores += constants.PRIOR_POWER * np.log(moments.weights)
        new_labels = scores.argmax(axis=1)
        new_moments = compute_class_moments(points, new_labels, weights, count)
        if not new_moments.weights.all():
            break
        labels = new_labels
        moments = new_moments
    return labels, moments


def _drop_empty_classes(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    is_used = np.bincount(labels, weights) > 0
    return np.where(is_used, np.cumsum(is_used) - 1, 0)[labels]


def _compute_class_statistics(
    colors: WeightedColors, labels: np.ndarray, moments: Moments
) -> ClassStatistics:
    count = len(moments.weights)
    tables = np.zeros((2, 0, 0))
    if colors.pairs is not None:
        tables = np.zeros((2, count, count))
        _accumulate_pairs(colors.pairs, labels.astype(np.intp, copy=False), tables)
        tables = tables + tables.transpose(0, 2, 1)
    areas = np.bincount(labels, colors.areas, count)
    weights, means, covariances = (values.copy() for values in moments)
    return ClassStatistics(weights, means, covariances, areas, tables[0], tables[1])


@compiled
def _accumulate_pairs(pairs: NeighborPairs, labels: np.ndarray, tables: np.ndarray) -> None:
    for i in range(len(pairs.weights)):
        first = np.uint64(labels[np.uint64(pairs.first[i])])
        second = np.uint64(labels[np.uint64(pairs.second[i])])
        tables[0, first, second] += pairs.weights[i]
        tables[1, first, second] += pairs.contrasts[i]
