"""Find the winner: the neuron, or any other centre, nearest to a pixel.

Pixels and neurons are both stored as planes, with one row for each channel and never
fewer than three rows.
"""

import numpy as np

from . import simd
from .jit import compiled, subroutine
from .simd import SIMD_WIDTH

# Float32 holds 24 bits exactly. A score of 8-bit colours takes 18, which leaves 6 for an index.
_GROUP_SIZE = 64


@subroutine
def find_winners(
    planes: np.ndarray, start: int, stop: int, neurons: np.ndarray, count: int, winners: np.ndarray
) -> None:
    """Find the nearest of the first `count` neurons for each of ``planes[:, start:stop]``.

    Row 0 of `winners` receives the winner and row 1 its squared distance. Of equally
    near neurons the first wins. Both `planes` and `winners` must be padded to a
    whole vector.
    """
    for offset in range(start, stop, SIMD_WIDTH):
        first = simd.load(planes, 0, offset)
        second = simd.load(planes, 1, offset)
        third = simd.load(planes, 2, offset)
        best, winner = simd.spread(np.inf), simd.spread(0)
        for neuron in range(count):
            a = first - neurons[0, neuron]
            b = second - neurons[1, neuron]
            c = third - neurons[2, neuron]
            distance = a * a + b * b + c * c
            for channel in range(3, len(neurons)):
                difference = simd.load(planes, channel, offset) - neurons[channel, neuron]
                distance += difference * difference
            winner = simd.where_less(distance, best, np.int32(neuron), winner)
            best = simd.minimum(distance, best)
        simd.store(winners, 0, offset - start, winner)
        simd.store(winners, 1, offset - start, best)


@subroutine
def tabulate(neurons: np.ndarray, count: int, table: np.ndarray) -> None:
    """Prepare neurons for `find_byte_winners`. They are rounded to half levels."""
    half, max_doubled, group = np.float32(0.5), np.float32(510), np.float32(_GROUP_SIZE)
    for channel in range(3):
        values, factors = neurons[channel], table[channel]
        for neuron in range(count):
            doubled = np.floor(values[neuron] + values[neuron] + half)
            factors[neuron] = -group * min(max(doubled, np.float32(0)), max_doubled)
    first, second, third, biases = table[0], table[1], table[2], table[3]
    for neuron in range(count):
        a, b, c = first[neuron], second[neuron], third[neuron]
        square = np.floor((a * a + b * b + c * c) * np.float32(1 / (2 * _GROUP_SIZE) ** 2) + half)
        biases[neuron] = square * group + np.float32(np.int32(neuron) & (_GROUP_SIZE - 1))


@subroutine
def find_byte_winners(
    planes: np.ndarray, start: int, stop: int, table: np.ndarray, count: int, winners: np.ndarray
) -> None:
    """Do what `find_winners` does, in under half the time, for three planes of 8-bit values.

    The score |w|² - 2 x·w is an integer, so the neuron's index fits in the low bits, and one
    minimum finds both.
    """
    for offset in range(start, stop, SIMD_WIDTH):
        first = simd.load(planes, 0, offset)
        second = simd.load(planes, 1, offset)
        third = simd.load(planes, 2, offset)
        min_score, winner = simd.spread(np.inf), simd.spread(0)
        for base in range(0, count, _GROUP_SIZE):
            best = simd.spread(np.inf)
            for neuron in range(np.uint64(base), np.uint64(min(base + _GROUP_SIZE, count))):
                score = table[3, neuron] + first * table[0, neuron]
                score = score + second * table[1, neuron] + third * table[2, neuron]
                best = simd.minimum(best, score)
            score = simd.floor(best * (1 / _GROUP_SIZE))
            winner = simd.where_less(score, min_score, best - score * _GROUP_SIZE + base, winner)
            min_score = simd.minimum(min_score, score)
        distance = min_score + first * first + second * second + third * third
        simd.store(winners, 0, offset - start, winner)
        simd.store(winners, 1, offset - start, simd.maximum(distance, 0))


@subroutine
def search(
    planes: np.ndarray,
    start: int,
    stop: int,
    neurons: np.ndarray,
    count: int,
    table: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Find the winners. A non-empty `table`, from `allocate_score_table`, is rebuilt first."""
    if len(table):
        tabulate(neurons, count, table)
        find_byte_winners(planes, start, stop, table, count, winners)
    else:
        find_winners(planes, start, stop, neurons, count, winners)


def allocate_score_table(n_neurons: int, are_bytes: bool = True) -> np.ndarray:
    return np.empty((4 * are_bytes, n_neurons), np.float32)


def pad_neurons(points: np.ndarray) -> np.ndarray:
    """Pad neurons with zeros to at least three rows."""
    neurons = np.zeros((max(3, len(points)), points.shape[1]), np.float32)
    neurons[: len(points)] = points
    return neurons


def assign(
    planes: np.ndarray, count: int, centers: np.ndarray, are_bytes: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest centre to each of the first columns, and its squared distance."""
    winners = np.empty((2, (count // SIMD_WIDTH + 1) * SIMD_WIDTH), np.float32)
    if are_bytes:
        _assign_bytes(
            planes, count, pad_neurons(centers), allocate_score_table(centers.shape[1]), winners
        )
    else:
        _assign(planes, count, pad_neurons(centers), winners)
    return winners[0, :count].astype(np.intp), winners[1, :count]


def find_nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the nearest centre to each point. Both have one column for each."""
    n_axes, count = points.shape
    planes = np.zeros((max(3, n_axes), count + SIMD_WIDTH), np.float32)
    planes[:n_axes, :count] = points
    return assign(planes, count, centers)[0]


@compiled
def _assign(planes: np.ndarray, count: int, neurons: np.ndarray, winners: np.ndarray) -> None:
    find_winners(planes, 0, count, neurons, neurons.shape[1], winners)


@compiled
def _assign_bytes(
    planes: np.ndarray, count: int, neurons: np.ndarray, table: np.ndarray, winners: np.ndarray
) -> None:
    search(planes, 0, count, neurons, neurons.shape[1], table, winners)
