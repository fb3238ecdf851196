"""Train a one-dimensional Kohonen map."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from .._input.sampling import find_golden_stride, resample
from .._numeric.jit import compiled
from .._numeric.nearest import allocate_score_table, assign
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH
from .kohonen import Neurons, TrainingSchedule, train_rounds
from .merging import MergeResult, merge_to_error, merge_to_size

# Each growth round splits this fraction of the neurons: those with the largest error.
_GROWTH_RATE = 0.25
# From this many neurons, rare colours matter and pixels are importance-sampled by error.
_MIN_IMPORTANCE_NEURONS = 32
# A map below the limit often ends in a poor local optimum. Overgrowing and merging avoids most.
_OVERGROWTH_LIMIT, _OVERGROWTH_FACTOR = 32, 1.5
# Images with alpha often have flat colours and soft shadows, so larger maps benefit too.
_ALPHA_OVERGROWTH_LIMIT = 128
_FINE_TUNING_FRACTIONS = (1 / 7, 2 / 7, 4 / 7)
# Sums of squared distances between larger values would overflow float32.
_MAX_MAGNITUDE = 2.0**50


def check_magnitude(planes: np.ndarray) -> None:
    if not -_MAX_MAGNITUDE < planes.min() <= planes.max() < _MAX_MAGNITUDE:
        raise ValueError(
            "Some values are too far from the others for float32 distances: the working range is "
            f"{planes.min():g} to {planes.max():g}, and the limit is {_MAX_MAGNITUDE:g}. Mask any "
            "nodata values, and lower any extreme feature weight or colour."
        )


class KohonenMap:
    """A one-dimensional chain of neurons, with its stream of training pixels."""

    def __init__(
        self,
        planes: np.ndarray,
        weights: np.ndarray,
        initial_neurons: np.ndarray,
        update_mask: np.ndarray,
        schedule: TrainingSchedule,
        rng: np.random.Generator,
        alpha_plane: int | None = None,
        is_uint8: bool = False,
    ) -> None:
        """`initial_neurons` has a column for each neuron. `update_mask` is 0 for fixed values."""
        check_magnitude(planes)
        check_magnitude(initial_neurons)
        self.neurons: np.ndarray = np.ascontiguousarray(initial_neurons, np.float32)
        self._update_mask: np.ndarray = np.ascontiguousarray(update_mask, np.float32)
        self._win_counts: np.ndarray = np.zeros(initial_neurons.shape[1], np.float32)
        self._planes = planes
        self._weights = np.maximum(weights / weights.max(), 1e-200)
        self._schedule = schedule
        self._rng = rng
        self._alpha_plane = alpha_plane
        self._step = 0
        self._is_uint8 = is_uint8
        # A fixed learning rate ignores sample weights, so it cannot correct importance sampling.
        self._can_resample = not schedule.learning_rate

    @property
    def is_fixed(self) -> np.ndarray:
        return self._update_mask[0] == 0

    def grow(self, n_neurons: int) -> None:
        """Grow the map to `n_neurons`, using half of the training steps."""
        n_steps = self._schedule.n_steps
        will_resample = self._can_resample and n_neurons >= _MIN_IMPORTANCE_NEURONS
        # A stream that will be replaced early can be short. Any other lasts two epochs.
        self._draw_stream(
            self._weights, n_steps // 4 if will_resample else max(n_steps // 2, len(self._weights))
        )
        sizes = [self.neurons.shape[1]]
        max_size = n_neurons
        if sizes[0] < n_neurons < _OVERGROWTH_LIMIT:
            max_size = min(int(_OVERGROWTH_FACTOR * n_neurons), _OVERGROWTH_LIMIT - 1)
        elif sizes[0] < n_neurons < _ALPHA_OVERGROWTH_LIMIT and self._alpha_plane is not None:
            max_size = int(_OVERGROWTH_FACTOR * n_neurons)
        while sizes[-1] < max_size:
            sizes.append(min(max_size, sizes[-1] + max(1, int(sizes[-1] * _GROWTH_RATE))))
        step_scale = n_steps / 2 / sum(size**0.7 for size in sizes)
        rounds = [
            (size, int(step_scale * size**0.7), next_size) for size, next_size in pairwise(sizes)
        ]
        n_uniform = sum(size < _MIN_IMPORTANCE_NEURONS for size in sizes[:-1])
        self._run_rounds(rounds[:n_uniform])
        self._run_rounds(rounds[n_uniform:])
        if max_size > n_neurons:
            self._train_steps(int(step_scale * max_size**0.7))
            self._pin_opaque()
            self._apply_merge(
                merge_to_size(self.neurons, self._update_mask, self._win_counts, n_neurons)
            )

    def shrink(
        self,
        max_error: float,
        n_colors: int,
        compute_visibility: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """Keep the fewest neurons whose error in the colour planes is within `max_error`."""
        if not self._win_counts.any():  # The map started at its full size, and is untrained.
            self._train_steps(self._schedule.n_steps // 4)
        self._pin_opaque()
        pixels = self.stream[:, : self.stream_length]
        labels = self.find_winners(self.stream_length)
        self._apply_merge(
            merge_to_error(
                self.neurons,
                self._update_mask,
                pixels[:n_colors],
                labels,
                pixels[-1],
                max_error,
                compute_visibility(self.neurons),
            )
        )

    def fine_tune(self) -> np.ndarray:
        """Train for the remaining steps, and return the neurons."""
        remaining = self._schedule.n_steps - self._step
        for fraction in _FINE_TUNING_FRACTIONS:
            if self._win_counts.any():
                self._pin_opaque()
            self._train_steps(int(remaining * fraction))
            # Decay the win counts, because the neurons have moved since they were counted.
            self._win_counts *= 0.2
        self._pin_opaque()
        return self.neurons

    def find_winners(self, count: int, neurons: np.ndarray | None = None) -> np.ndarray:
        """Label the stream's first `count` pixels with `neurons`, by default the map's own."""
        neurons = self.neurons if neurons is None else neurons
        return assign(self.stream, count, neurons, self._is_uint8)[0]

    def _draw_stream(self, sampling_weights: np.ndarray, length: int) -> None:
        """Draw pixels in proportion to `sampling_weights`, with weights that undo the bias."""
        batch_size = self._schedule.batch_size
        length = max(1, min(length, max(len(self._weights), 1024)))
        length = -(-length // batch_size) * batch_size
        self.stream = allocate_aligned(
            len(self._planes) + 1, (length // SIMD_WIDTH + 2) * SIMD_WIDTH
        )
        self.stream_length = length
        # Raster and Hilbert order bring similar pixels in long runs, which would bias
        # the updates, so interleave them.
        _interleave_pixels(
            self._planes,
            self._weights,
            sampling_weights,
            resample(sampling_weights, length, self._rng),
            find_golden_stride(length),
            self.stream,
        )

    def _resample_by_error(self) -> None:
        """Redraw the stream by importance sampling, favouring pixels with a large error."""
        count = len(self._weights)
        errors = assign(self._planes, count, self.neurons, self._is_uint8)[1]
        mean_error = max(float(errors.mean(dtype=float)), 1e-30)
        sampling_weights = self._weights * (errors / (1.5 * mean_error) + 1 / 3)
        self._draw_stream(sampling_weights, self._schedule.n_steps // 2)
        self._can_resample = False

    def _train_steps(self, n_steps: int) -> None:
        self._run_rounds([(len(self._win_counts), n_steps, len(self._win_counts))])

    def _run_rounds(self, rounds: list[tuple[int, int, int]]) -> None:
        """Train on the next pixels of the stream. Each round is (size, n_steps, next_size)."""
        if not rounds:
            return
        count, *_ = rounds[0]
        *_, size = rounds[-1]
        n_planes = len(self.neurons)
        if self._can_resample and count >= _MIN_IMPORTANCE_NEURONS:
            self._resample_by_error()
        state = np.empty((2 * n_planes + 2, size), np.float32)
        buffers = state[:n_planes], state[n_planes:-2], state[-2]
        for new, old in zip(
            buffers, (self.neurons, self._update_mask, self._win_counts), strict=True
        ):
            new[..., :count] = old
        self.neurons, self._update_mask, self._win_counts = buffers
        neurons = Neurons(*buffers, state[-1], allocate_score_table(size, self._is_uint8))
        winners = np.empty((2, self._schedule.batch_size + SIMD_WIDTH), np.float32)
        stream = self.stream, self.stream_length, self._step
        self._step = train_rounds(*stream, self._schedule, np.array(rounds), neurons, winners)

    def _apply_merge(self, merged: MergeResult) -> None:
        self.neurons = merged.neurons
        self._update_mask = merged.update_mask
        scale = 0.1 * self._win_counts.sum() / merged.weights.sum()
        self._win_counts = (merged.weights * scale).astype(np.float32)

    def _pin_opaque(self) -> None:
        """Fix at full opacity the neurons that opaque pixels need: they match no others."""
        alpha_index = self._alpha_plane
        if alpha_index is None:
            return
        count = min(self.stream_length, 2048 + 32 * len(self._win_counts))
        labels = self.find_winners(count)
        weights = self.stream[-1, :count]
        total_weights = np.bincount(labels, weights, len(self._win_counts))
        opaque_weights = np.bincount(
            labels, weights * (self.stream[alpha_index, :count] == 0), len(total_weights)
        )
        is_free = self._update_mask[alpha_index] > 0
        is_opaque = (self.neurons[alpha_index] == 0) | (
            is_free & (2 * opaque_weights > total_weights)
        )
        # Pin a neuron if that adds less error than reassigning its opaque pixels would.
        candidates = np.flatnonzero(is_free & ~is_opaque & (opaque_weights > 0))
        for neuron in candidates[np.argsort(self.neurons[alpha_index, candidates], kind="stable")]:
            squared_distances = np.square(
                self.neurons[:alpha_index, is_opaque] - self.neurons[:alpha_index, [neuron]]
            ).sum(axis=0)
            cost = total_weights[neuron] * self.neurons[alpha_index, neuron] ** 2
            is_opaque[neuron] = cost < opaque_weights[neuron] * squared_distances.min(
                initial=np.inf
            )
        self.neurons[alpha_index, is_opaque] = self._update_mask[alpha_index, is_opaque] = 0


@compiled
def _interleave_pixels(
    planes: np.ndarray,
    weights: np.ndarray,
    sampling_weights: np.ndarray,
    pixel_indices: np.ndarray,
    stride: int,
    stream: np.ndarray,
) -> None:
    index = 0
    for pixel in pixel_indices:
        for channel in range(len(planes)):
            stream[channel, index] = planes[channel, pixel]
        stream[len(planes), index] = weights[pixel] / sampling_weights[pixel]
        index += stride
        index -= len(pixel_indices) if index >= len(pixel_indices) else 0
