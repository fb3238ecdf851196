"""Shrink a map by merging neurons, the cheapest pair first."""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled, subroutine

# The minimum weight of a neuron in the quality criterion, as a fraction of the pixels. A small
# distinct region is visible even though it barely changes the mean error.
_MIN_CLUSTER_FRACTION = 5e-4


class _Clusters(NamedTuple):
    """For each neuron, its pixels' weight and their weighted sum of squared errors."""

    centers: np.ndarray
    update_mask: np.ndarray
    weights: np.ndarray
    squared_errors: np.ndarray
    n_error_planes: int
    """How many planes count towards the error."""
    uses_fourth_power: bool


class MergeResult(NamedTuple):
    """The neurons that remain after merging."""

    neurons: np.ndarray
    update_mask: np.ndarray
    weights: np.ndarray


def merge_to_size(
    neurons: np.ndarray, update_mask: np.ndarray, win_counts: np.ndarray, target_size: int
) -> MergeResult:
    """Merge the pairs that add least squared error, as Ward's method does."""
    weights = win_counts.astype(float) + 1e-9
    squared_errors = np.zeros(len(win_counts))
    clusters = _Clusters(
        neurons.astype(float), update_mask.copy(), weights, squared_errors, len(neurons), False
    )
    return _merge_clusters(clusters, target_size, np.inf)


def merge_to_error(
    neurons: np.ndarray,
    update_mask: np.ndarray,
    colors: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    max_error: float,
    visibility: np.ndarray,
) -> MergeResult:
    """Merge pairs while the fourth-power mean of the pixels' error is below `max_error`.

    The fourth power makes a few large errors outweigh many small ones, as they do
    perceptually. `colors` has the first planes of the pixels, and `visibility` scales each
    neuron's errors.
    """
    fractions = weights / weights.sum(dtype=float)
    count = neurons.shape[1]
    squared_errors = np.square(colors - neurons[: len(colors)].take(labels, 1)).sum(
        axis=0, dtype=float
    )
    cluster_fractions = np.maximum(
        np.bincount(labels, fractions, count), min(_MIN_CLUSTER_FRACTION, 1 / count)
    )
    cluster_errors = np.bincount(labels, fractions * squared_errors, count)
    clusters = _Clusters(
        neurons.astype(float),
        update_mask.copy(),
        cluster_fractions * visibility**4,
        cluster_errors * visibility**4,
        len(colors),
        True,
    )
    return _merge_clusters(clusters, 1, max_error**4 - float((fractions * squared_errors**2).sum()))


def _merge_clusters(clusters: _Clusters, target_size: int, error_budget: float) -> MergeResult:
    count = len(clusters.weights)
    _merge_cheapest_pairs(
        clusters, count - target_size, error_budget, np.full(count, -1), np.zeros(count)
    )
    kept = np.flatnonzero(clusters.weights)
    neurons = clusters.centers.take(kept, 1).astype(np.float32)
    return MergeResult(neurons, clusters.update_mask.take(kept, 1), clusters.weights[kept])


@subroutine
def _evaluate_merge(clusters: _Clusters, kept: int, removed: int, commit: bool) -> float:
    """Return the error that merging two clusters adds, and merge them if `commit`."""
    centers, update_mask, weights, squared_errors, n_error_planes, uses_fourth_power = clusters
    fraction = weights[removed] / (weights[kept] + weights[removed])
    kept_shift = removed_shift = 0.0
    for plane in range(len(centers) if commit else n_error_planes):
        difference = centers[plane, removed] - centers[plane, kept]
        step_fraction = update_mask[plane, kept] * (
            fraction if update_mask[plane, removed] else 1.0
        )
        if plane < n_error_planes:
            kept_shift += (step_fraction * difference) ** 2
            removed_shift += ((1 - step_fraction) * difference) ** 2
        if commit:
            centers[plane, kept] += step_fraction * difference
            update_mask[plane, kept] *= update_mask[plane, removed]
    added_squares = weights[kept] * kept_shift + weights[removed] * removed_shift
    # Assume an isotropic cluster. The factor is 2 + 4 / 3, for three dimensions.
    added_fourth_powers = kept_shift * (10 / 3 * squared_errors[kept] + weights[kept] * kept_shift)
    added_fourth_powers += removed_shift * (
        10 / 3 * squared_errors[removed] + weights[removed] * removed_shift
    )
    if commit:
        squared_errors[kept] += squared_errors[removed] + added_squares
        weights[kept], weights[removed] = weights[kept] + weights[removed], 0
    return added_fourth_powers if uses_fourth_power else added_squares


@compiled
def _merge_cheapest_pairs(
    clusters: _Clusters, n_merges: int, error_budget: float, partners: np.ndarray, costs: np.ndarray
) -> None:
    """Merge greedily. `partners` and `costs` cache each movable cluster's best merge."""
    weights, kept, removed = clusters.weights, -1, -1
    for _ in range(n_merges):
        for cluster in range(len(weights)):
            is_stale = cluster == kept or partners[cluster] == kept or partners[cluster] == removed
            if is_stale or not weights[cluster]:
                costs[cluster] = np.inf
            if weights[cluster] and clusters.update_mask[0, cluster]:
                for other in range(len(weights)) if is_stale else range(kept, kept + 1):
                    if other != cluster and weights[other]:
                        cost = _evaluate_merge(clusters, other, cluster, False)
                        if cost < costs[cluster]:
                            partners[cluster], costs[cluster] = other, cost
        removed = 0
        for cluster in range(len(weights)):
            removed = cluster if costs[cluster] <= costs[removed] else removed
        if not costs[removed] < error_budget:
            return
        kept = partners[removed]
        error_budget -= _evaluate_merge(clusters, kept, removed, True)
