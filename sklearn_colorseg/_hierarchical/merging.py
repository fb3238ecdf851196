"""Agglomerative merging, with a linkage cost based on colour and spatial adjacency."""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled, subroutine
from .._numeric.moments import Moments
from . import constants


class ClassStatistics(NamedTuple):
    """The inputs of the linkage cost. Weights count sampled pixels."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    areas: np.ndarray
    """The weights before mixed pixels are down-weighted."""
    cooccurrence: np.ndarray
    """How often two classes lie along one side of a square. Its rows, divided by their
    sums, are the paper's neighbourhood probabilities. Empty for a table."""
    contrasts: np.ndarray
    """The sum of the whitened distances along those sides."""


class _LinkageParameters(NamedTuple):
    # Compiling would freeze the constants, which the ablation benchmark changes.
    contrast_power: float
    separation_power: float
    smooth_contrast: float
    flat_separation: float
    mixing_power: float
    size_power: float
    purity_power: float
    table_contrast_factor: float
    min_std: float
    total_weight: float
    min_weight: float


def merge_classes(
    classes: ClassStatistics, min_share: float, threshold: float, n_classes: int
) -> tuple[np.ndarray, Moments, np.ndarray]:
    """Merge the cheapest pair while it costs at most `threshold`, down to `n_classes`.

    Returns each class's new index, the merged moments, and a row for each merge with its two
    classes and its cost. `classes` is modified in place.
    """
    count = len(classes.weights)
    total = float(classes.weights.sum())
    linkage = _LinkageParameters(
        constants.CONTRAST_POWER,
        constants.SEPARATION_POWER,
        constants.SMOOTH_CONTRAST,
        constants.FLAT_SEPARATION,
        constants.MIXING_POWER,
        constants.SIZE_POWER,
        constants.PURITY_POWER,
        constants.TABLE_CONTRAST_FACTOR,
        constants.BIN_WIDTH / 3,
        total,
        min_share * total * (1 - 1e-9),
    )
    groups = np.arange(count)
    costs = np.full((count, count), np.inf)
    steps = np.empty((count - n_classes, 3))
    _agglomerate(classes, linkage, threshold, steps, costs, groups.copy(), groups)
    is_kept = groups == np.arange(count)
    moments = Moments(*(values[is_kept] for values in classes[:3]))
    return (is_kept.cumsum() - 1)[groups], moments, steps[: count - len(moments.weights)]


@subroutine
def _compute_linkage_cost(
    classes: ClassStatistics, linkage: _LinkageParameters, a: int, b: int
) -> float:
    """Return the cost of merging classes `a` and `b`. Counts use add-one smoothing."""
    means, weight_a, weight_b = classes.means, classes.weights[a], classes.weights[b]
    squared_distance, variance_a, variance_b = 1e-30, 0.0, 0.0
    for i in range(means.shape[1]):
        squared_distance += (means[a, i] - means[b, i]) ** 2
        for j in range(means.shape[1]):
            product = (means[a, i] - means[b, i]) * (means[a, j] - means[b, j])
            variance_a += product * classes.covariances[a, i, j]
            variance_b += product * classes.covariances[b, i, j]
    distance, min_variance = np.sqrt(squared_distance), linkage.min_std**2
    if min(weight_a, weight_b) < linkage.min_weight:
        return -1 / (1 + distance)  # A class below min_weight merges first, with its nearest.
    std_sum = np.sqrt(abs(variance_a) / squared_distance + min_variance) + np.sqrt(
        abs(variance_b) / squared_distance + min_variance
    )
    size = 2 * weight_a * weight_b / (weight_a + weight_b) / linkage.total_weight
    log_cost = linkage.separation_power * np.log(distance / std_sum) + linkage.size_power * np.log(
        size
    )
    log_cost += np.log(max(distance / std_sum / linkage.flat_separation, 1))
    if not len(classes.contrasts):
        return linkage.table_contrast_factor * distance / std_sum * np.exp(log_cost)
    cooccurrence = classes.cooccurrence
    contrast = (classes.contrasts[a, b] + distance) / (cooccurrence[a, b] + 1)
    # This is 1 for randomly interleaved classes, regardless of the other classes.
    odds_ratio = np.sqrt((cooccurrence[a, a] + 1) * (cooccurrence[b, b] + 1)) / (
        cooccurrence[a, b] + 1
    )
    log_cost += linkage.contrast_power * np.log(
        contrast / distance
    ) + linkage.mixing_power * np.log(odds_ratio)
    log_cost += 2 * np.log(min(contrast / distance / linkage.smooth_contrast, 1))
    purity = min(weight_a / classes.areas[a], weight_b / classes.areas[b], 1)
    return distance * np.exp(log_cost + linkage.purity_power * np.log(purity))


@compiled
def _agglomerate(
    classes: ClassStatistics,
    linkage: _LinkageParameters,
    threshold: float,
    steps: np.ndarray,
    costs: np.ndarray,
    nearest: np.ndarray,
    groups: np.ndarray,
) -> None:
    """`nearest` caches each class's lowest-cost partner, or its own index when stale."""
    count = len(groups)
    for a in range(count):
        for b in range(a):
            costs[a, b] = costs[b, a] = _compute_linkage_cost(classes, linkage, a, b)
    for step in range(len(steps)):
        min_cost, target = np.inf, 0
        for a in range(count):
            for b in range(count if nearest[a] == a == groups[a] else 0):
                if costs[a, b] < costs[a, nearest[a]]:
                    nearest[a] = b
            if costs[a, nearest[a]] < min_cost:
                min_cost, target = costs[a, nearest[a]], a
        if min_cost > threshold or min_cost == np.inf:
            return
        source = nearest[target]
        steps[step, 0], steps[step, 1], steps[step, 2] = target, source, min_cost
        _merge_statistics(classes, target, source)
        for a in range(count):
            costs[a, source] = costs[source, a] = np.inf
            if groups[a] == source:
                groups[a] = target
            elif groups[a] == a != target:
                costs[a, target] = costs[target, a] = _compute_linkage_cost(
                    classes, linkage, a, target
                )
            if nearest[a] == target or nearest[a] == source:
                nearest[a] = a
            elif costs[a, target] < costs[a, nearest[a]]:
                nearest[a] = target


@subroutine
def _merge_statistics(classes: ClassStatistics, target: int, source: int) -> None:
    means, covariances = classes.means, classes.covariances
    classes.weights[target] += classes.weights[source]
    classes.areas[target] += classes.areas[source]
    fraction = classes.weights[source] / classes.weights[target]
    for i in range(means.shape[1]):
        for j in range(means.shape[1]):
            between = (means[source, i] - means[target, i]) * (means[source, j] - means[target, j])
            covariances[target, i, j] += fraction * (
                covariances[source, i, j] - covariances[target, i, j] + (1 - fraction) * between
            )
    for i in range(means.shape[1]):
        means[target, i] += fraction * (means[source, i] - means[target, i])
    for table in (classes.cooccurrence, classes.contrasts):
        for other in range(len(table)):
            table[target, other] += table[source, other]
        for other in range(len(table)):
            table[other, target] += table[other, source]
