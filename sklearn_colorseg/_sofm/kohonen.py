"""Kohonen's rule, and the growth of a map between its rounds."""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled, inlined, subroutine
from .._numeric.nearest import search

# The uint8 search rounds neurons to half levels. If most of a batch lies within this squared
# distance of its winners, as in a dark image, rounding matters and the exact search is used.
_MIN_SQUARED_DISTANCE = np.float32(4)


class TrainingSchedule(NamedTuple):
    """The number of training steps, the batch size and the initial rate and radius."""

    n_steps: int
    batch_size: int
    learning_rate: float
    """The paper's a at the start. 0 gives each neuron one over its win count."""
    map_radius: int
    """The paper's d at the start."""


class Neurons(NamedTuple):
    """Training state: a column for each neuron, preallocated for the final map size."""

    weights: np.ndarray
    update_mask: np.ndarray
    """0 for each value that is fixed."""
    win_counts: np.ndarray
    errors: np.ndarray
    score_table: np.ndarray


@compiled
def train_rounds(
    stream: np.ndarray,
    stream_length: int,
    step: int,
    schedule: TrainingSchedule,
    rounds: np.ndarray,
    neurons: Neurons,
    winners: np.ndarray,
) -> int:
    """Train for each (size, n_steps, next_size) in `rounds`. Return the next step's index."""
    n_steps, batch_size, learning_rate, map_radius = schedule
    weights, _, _, errors, score_table = neurons
    active_table = score_table
    for round_index in range(len(rounds)):
        n_neurons = rounds[round_index, 0]
        for neuron in range(n_neurons):
            errors[neuron] = 0
        for _ in range(max(1, rounds[round_index, 1] // batch_size)):
            remaining, start = max(0.0, 1 - step / n_steps), step % stream_length
            rate = np.float32(learning_rate * remaining if learning_rate else -1)
            # The radius reaches zero halfway, which leaves time for the neurons to separate.
            radius = max(0, int((map_radius + 1) * (2 * remaining - 1) - 1e-9))
            search(stream, start, start + batch_size, weights, n_neurons, active_table, winners)
            n_close = 0
            for i in range(batch_size):
                n_close += winners[1, i] < _MIN_SQUARED_DISTANCE
            active_table = score_table[:0] if 2 * n_close > batch_size else score_table
            if len(weights) == 3 and not radius:  # Constants unroll the inner loops.
                _apply_kohonen_rule(
                    stream, start, batch_size, winners, rate, 0, 3, neurons, n_neurons
                )
            else:
                n_planes = len(weights)
                _apply_kohonen_rule(
                    stream, start, batch_size, winners, rate, radius, n_planes, neurons, n_neurons
                )
            step += batch_size
        if rounds[round_index, 2] > n_neurons:
            _split_worst_neurons(neurons, n_neurons, rounds[round_index, 2])
    return step


@inlined
def _apply_kohonen_rule(
    stream: np.ndarray,
    start: int,
    batch_size: int,
    winners: np.ndarray,
    fixed_rate: np.float32,
    radius: int,
    n_planes: int,
    neurons: Neurons,
    n_neurons: int,
) -> None:
    """Apply equation 2 for a batch, whose winners were all found before any moved."""
    weights, update_mask, win_counts, errors, _ = neurons
    for i in range(batch_size):
        pixel_index, winner = np.uint64(start + i), np.int64(winners[0, i])
        sample_weight = stream[n_planes, pixel_index]
        errors[np.uint64(winner)] += sample_weight * winners[1, i]
        for offset in range(-radius, radius + 1):
            neuron = np.uint64(winner + offset)
            if not radius or neuron < np.uint64(n_neurons):
                win_counts[neuron] += sample_weight
                rate = fixed_rate if fixed_rate >= 0 else sample_weight / win_counts[neuron]
                for channel in range(n_planes):
                    difference = stream[channel, pixel_index] - weights[channel, neuron]
                    weights[channel, neuron] += rate * update_mask[channel, neuron] * difference


@subroutine
def _split_worst_neurons(neurons: Neurons, n_neurons: int, target_size: int) -> None:
    """Grow to `target_size`, with a new neuron after each of those with the largest error."""
    weights, update_mask, win_counts, errors, _ = neurons
    for _ in range(target_size - n_neurons):
        worst = 0
        for neuron in range(n_neurons):
            worst = neuron if errors[neuron] > errors[worst] else worst
        errors[worst] = -1
    for channel in range(len(weights)):
        values, is_free, new_index = weights[channel], update_mask[channel], target_size
        next_value = values[n_neurons - 1] + values[n_neurons - 1] - values[max(n_neurons - 2, 0)]
        if n_neurons == 1:
            next_value += abs(values[0]) / 64 + 1e-6
        for old_index in range(n_neurons - 1, -1, -1):
            value = values[old_index]
            if errors[old_index] < 0:  # An offset towards the next neuron keeps the map ordered.
                new_index -= 1
                values[new_index], is_free[new_index] = value + (next_value - value) / 32, 1
            new_index -= 1
            values[new_index], is_free[new_index], next_value = value, is_free[old_index], value
    for old_index in range(n_neurons - 1, -1, -1):
        n_children = 1 + (errors[old_index] < 0)
        # Decay the win counts, which come from a smaller map.
        child_win_counts = win_counts[old_index] * np.float32(0.1 / n_children**2)
        for _ in range(n_children):
            target_size -= 1
            win_counts[target_size] = child_win_counts
