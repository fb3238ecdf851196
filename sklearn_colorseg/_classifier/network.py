"""A small network that gives each colour its memberships."""

from typing import NamedTuple

import numpy as np

from .._numeric import simd
from .._numeric.jit import compiled, subroutine
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH


class Network(NamedTuple):
    """Each row is a bias and then weights, in float32."""

    hidden: np.ndarray
    """Shape (n_units, 1 + n_channels), for rectified units."""
    output: np.ndarray
    """Shape (n_classes, 1 + n_channels + n_units), for the logits."""
    projections: np.ndarray
    """Shape (n_projections, 1 + n_channels): the main axes of colour, scaled to run from 0 to 1."""

    @property
    def n_rows(self) -> int:
        return len(self.output) + len(self.projections)

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Return memberships and then projections, for planes that fill whole vectors."""
        affinities = np.empty((self.n_rows + 1, points.shape[1]), np.float32)
        _apply_network(self, points, self.allocate_units(), affinities)
        return affinities[:-1] / affinities[-1]

    def allocate_units(self) -> np.ndarray:
        return allocate_aligned(self.output.shape[1] - 1, SIMD_WIDTH)


@compiled
def _apply_network(
    network: Network, planes: np.ndarray, units: np.ndarray, affinities: np.ndarray
) -> None:
    find_affinities(network, planes, planes.shape[1], units, affinities)


@subroutine
def find_affinities(
    network: Network, planes: np.ndarray, count: int, units: np.ndarray, affinities: np.ndarray
) -> None:
    """Write rows that, over the last, are each pixel's memberships and then its projections."""
    n_classes, n_channels = len(network.output), network.hidden.shape[1] - 1
    for at in range(0, count, SIMD_WIDTH):
        for channel in range(n_channels):
            simd.store(units, channel, 0, simd.load(planes, channel, at))
        for unit in range(len(network.hidden)):
            activity = simd.maximum(_compute_weighted_sum(network.hidden, unit, units), 0)
            simd.store(units, n_channels + unit, 0, activity)
        top, total = simd.spread(-1e30), simd.spread(0)
        for label in range(n_classes):
            logits = simd.maximum(
                simd.minimum(_compute_weighted_sum(network.output, label, units), 1e30), -1e30
            )
            simd.store(affinities, label, at, logits)
            top = simd.maximum(logits, top)
        for label in range(n_classes):
            # Ten squarings give the exponential to within 0.0003.
            power = 1 + simd.maximum(simd.load(affinities, label, at) - top, -40) * (1 / 1024)
            for _ in range(10):
                power *= power
            simd.store(affinities, label, at, power)
            total += power
        for axis in range(len(network.projections)):
            projection = simd.minimum(
                simd.maximum(_compute_weighted_sum(network.projections, axis, units), 0), 1
            )
            simd.store(affinities, n_classes + axis, at, projection * total)
        simd.store(affinities, len(affinities) - 1, at, total)


@subroutine
def _compute_weighted_sum(weights: np.ndarray, row: int, units: np.ndarray) -> object:
    total = simd.spread(weights[row, 0])
    for unit in range(weights.shape[1] - 1):
        total += simd.load(units, unit, 0) * weights[row, 1 + unit]
    return total
