"""A network with one layer of rectified units, beside a linear path."""

from typing import NamedTuple

import numpy as np

from .._numeric import simd
from .._numeric.jit import compiled, inlined, subroutine
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH

_MAX_ACTIVATION = 1e30
"""Units and logits are clipped to this, so that their sums and blurs stay finite."""


class Network(NamedTuple):
    """Each row is a bias and then weights, in float32."""

    hidden: np.ndarray
    """Shape (n_units, 1 + n_inputs)."""
    output: np.ndarray
    """Shape (n_classes, 1 + n_inputs + n_units)."""

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logits of each column. Unlike BLAS, this rounds all columns alike."""
        count = inputs.shape[1]
        logits = np.empty((len(self.output), count + SIMD_WIDTH), np.float32)
        _apply_network(self, np.ascontiguousarray(inputs), self.allocate_units(), logits)
        return logits[:, :count]

    def allocate_units(self) -> np.ndarray:
        """Allocate a vector for each input, unit and logit."""
        return allocate_aligned(self.output.shape[1] - 1 + len(self.output), SIMD_WIDTH)


@compiled
def _apply_network(
    network: Network, inputs: np.ndarray, units: np.ndarray, logits: np.ndarray
) -> None:
    for at in range(0, inputs.shape[1], SIMD_WIDTH):
        count = min(SIMD_WIDTH, inputs.shape[1] - at)
        for row in range(len(inputs)):
            if count == SIMD_WIDTH:
                simd.store(units, row, 0, simd.load(inputs, row, at))
            for i in range(count % SIMD_WIDTH):
                units[row, i] = inputs[row, at + i]
        first_logit = propagate_units(network, units)
        for label in range(len(logits)):
            simd.store(logits, label, at, simd.load(units, first_logit + label, 0))


@inlined
def propagate_units(network: Network, units: np.ndarray) -> int:
    """Compute the units and logits from the inputs, and return the index of the first logit."""
    _apply_layer(network.hidden, units, 0.0)
    _apply_layer(network.output, units, -_MAX_ACTIVATION)
    return network.output.shape[1] - 1


@subroutine
def _apply_layer(weights: np.ndarray, units: np.ndarray, minimum: float) -> None:
    input_count = weights.shape[1] - 1
    for first in range(0, len(weights), 2):  # Two rows share each load.
        rows = first, min(first + 1, len(weights) - 1)
        upper, lower = weights[np.uint64(rows[0])], weights[np.uint64(rows[1])]
        upper_sum, lower_sum = simd.spread(upper[0]), simd.spread(lower[0])
        for index in range(input_count):
            values = simd.load(units, index, 0)
            upper_sum += values * upper[np.uint64(index + 1)]
            lower_sum += values * lower[np.uint64(index + 1)]
        upper_sum = simd.minimum(simd.maximum(upper_sum, minimum), _MAX_ACTIVATION)
        lower_sum = simd.minimum(simd.maximum(lower_sum, minimum), _MAX_ACTIVATION)
        simd.store(units, input_count + rows[0], 0, upper_sum)
        simd.store(units, input_count + rows[1], 0, lower_sum)
