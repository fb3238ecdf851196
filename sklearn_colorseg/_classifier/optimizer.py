"""Fit a network by Adam, to the weighted cross-entropy of its softmax."""

import numpy as np

from .network import Network

BATCH_SIZE = 256
_STEP_COUNT, _LEARNING_RATE = 250, 0.03
_MOMENTUM, _VARIANCE_MOMENTUM = 0.9, 0.99


def optimize_network(
    start: Network, decays: np.ndarray, inputs: np.ndarray, targets: np.ndarray
) -> Network:
    """Return the trained network. A hidden weight that starts at 0 stays so.

    `decays` has a rate for each input and unit. The output weights decay towards `start`.
    `inputs` has a column for each example, in random order and whole batches. A column
    of `targets` sums to its weight.
    """
    weights = _flatten(start)
    center = _flatten(Network(np.zeros_like(start.hidden), start.output))
    is_free = _flatten(Network(start.hidden != 0, np.ones_like(start.output)))
    rates = _flatten(Network(*(np.tile(decays[: w.shape[1]], (len(w), 1)) for w in start)))
    gradient, momentum, variance = np.zeros((3, len(weights)), np.float32)
    network = _view_as_network(weights, start)
    gradients = _view_as_network(gradient, start)
    input_batches, target_batches = (
        np.ascontiguousarray(array.reshape(len(array), -1, BATCH_SIZE).swapaxes(0, 1))
        for array in (inputs, targets / np.float32(BATCH_SIZE))
    )
    for step in range(_STEP_COUNT):
        batch = input_batches[step % len(input_batches)]
        compute_gradients(network, batch, target_batches[step % len(input_batches)], gradients)
        gradient *= is_free
        gradient += rates * (weights - center)
        momentum += (1 - _MOMENTUM) * (gradient - momentum)
        variance += (1 - _VARIANCE_MOMENTUM) * (gradient * gradient - variance)
        bias_correction = (1 - _VARIANCE_MOMENTUM ** (step + 1)) ** 0.5
        bias_correction /= 1 - _MOMENTUM ** (step + 1)
        rate = _LEARNING_RATE * min(1, 2 * (1 - step / _STEP_COUNT)) * bias_correction
        weights -= rate * momentum / (np.sqrt(variance) + 1e-8)
    return network


def compute_gradients(
    network: Network, inputs: np.ndarray, targets: np.ndarray, gradients: Network
) -> None:
    """Write the gradients of the cross-entropy."""
    direct, indirect = network.output[:, : len(inputs)], network.output[:, len(inputs) :]
    units = network.hidden @ inputs
    is_active = (units > 0).astype(units.dtype)
    units *= is_active
    logits = direct @ inputs + indirect @ units
    errors = np.exp(np.maximum(logits - logits.max(axis=0), -30))  # Subnormal floats are slow.
    errors *= targets.sum(axis=0) / errors.sum(axis=0)
    errors -= targets
    gradients.output[:, : len(inputs)] = errors @ inputs.T
    gradients.output[:, len(inputs) :] = errors @ units.T
    unit_errors = indirect.T @ errors
    unit_errors *= is_active
    np.matmul(unit_errors, inputs.T, out=gradients.hidden)


def _flatten(network: Network) -> np.ndarray:
    return np.concatenate(network, axis=None, dtype=np.float32)


def _view_as_network(flat: np.ndarray, like: Network) -> Network:
    hidden, output = np.split(flat, [like.hidden.size])
    return Network(hidden.reshape(like.hidden.shape), output.reshape(like.output.shape))
