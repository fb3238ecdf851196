"""Equation 4 with learned weights: each class scores a pixel and the windows around it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.jit import compiled, subroutine
from .._numeric.planes import (
    BLOCK_SIZE,
    Source,
    allocate_aligned,
    allocate_scratch,
)
from .._numeric.threads import map_on_threads
from .._numeric.windows import Sweep, Windows, plan_sweeps, sweep_rows
from .._prediction.strips import split_into_strips
from .light import LightModel
from .network import Network, find_affinities

MAX_RADIUS = 50
"""Windows add integers. Past this radius, too few levels would fit in their sums."""

_SURE_MARGIN = np.float32(np.log(4))
"""A pixel is sure if its class is this much more likely than the next: 0.8 against 0.2."""
_NO_LOGITS, _NO_RUNNER_UPS = np.empty((0, 0), np.float32), np.empty(0, np.uint16)


@dataclass(frozen=True, eq=False)
class LearnedRule:
    space: WorkingSpace
    palette: np.ndarray
    network: Network
    radii: tuple[int, ...]
    biases: np.ndarray
    weights: np.ndarray
    """Shape (n_classes, 1 + n_windows, network.n_rows): for the pixel, then for each window."""
    light: LightModel | None = None
    gains: np.ndarray | None = None
    """Those of the image that is being labelled."""

    @property
    def centers(self) -> np.ndarray:
        return self.space.from_colors(self.palette)

    @property
    def halo_width(self) -> int:
        return max(self.radii, default=0)

    def drop_neighbors(self) -> LearnedRule:
        """Take each pixel as the middle of a flat surface."""
        return replace(self, radii=(), weights=self.weights.sum(axis=1, keepdims=True))

    def reorder(self, order: np.ndarray) -> LearnedRule:
        """Number the classes in another order."""
        return replace(
            self,
            palette=self.palette[order],
            biases=self.biases[order],
            weights=self.weights[order],
        )

    def create_labeler(self, raster: Raster) -> partial[None]:
        return partial(self.classify, self.space.create_source(raster, self.gains), raster.shape)

    def score_classes(self, raster: Raster, rows: slice, labels: np.ndarray) -> np.ndarray:
        """Write the labels of some rows, and return each class's unnormalised probabilities."""
        logits = np.empty((len(self.biases), len(labels)), np.float32)
        source = self.space.create_source(raster, self.gains)
        self.classify(source, raster.shape, rows, labels, logits)
        return np.exp(logits - logits.max(axis=0), out=logits)

    def label_with_runner_ups(self, raster: Raster, n_jobs: int | None) -> tuple[np.ndarray, ...]:
        labels = np.empty(raster.shape, np.int32)
        others = np.empty(raster.shape, np.uint16)
        classify = self.create_labeler(raster)
        strips = split_into_strips(self, raster.shape)
        map_on_threads(lambda r: classify(r, labels[r], runner_ups=others[r]), strips, n_jobs)
        return labels, others

    def classify(
        self,
        source: Source,
        shape: tuple[int, int],
        rows: slice,
        labels: np.ndarray,
        logits: np.ndarray = _NO_LOGITS,
        runner_ups: np.ndarray = _NO_RUNNER_UPS,
    ) -> None:
        """Write the labels of some rows and, if they are given, their logits and runner-ups."""
        network = self.network
        class_count = len(self.biases)
        scratch = (
            *allocate_scratch(source),
            network.allocate_units(),
            allocate_aligned(network.n_rows + 1, BLOCK_SIZE),
        )
        projection_count = len(network.projections)
        for windows, sweep in plan_sweeps(
            shape, rows, class_count, self.radii, None, projection_count
        ):
            results = (
                labels.reshape(-1, sweep.width),
                logits.reshape(len(logits), labels.size // sweep.width, sweep.width),
                runner_ups.reshape(-1, sweep.width),
            )
            _classify(
                source, network, (self.biases, self.weights), windows, sweep, scratch, results
            )


@compiled
def _classify(
    source: Source,
    network: Network,
    weights: tuple[np.ndarray, np.ndarray],
    windows: Windows,
    sweep: Sweep,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    sweep_rows(
        source, network, weights, windows, sweep, scratch, results, find_affinities, _choose_labels
    )


@subroutine
def _choose_labels(
    network: Network,
    layer: tuple[np.ndarray, np.ndarray],
    windows: Windows,
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
    y: int,
    left: int,
    right: int,
) -> None:
    """Give each pixel of a row the class with the highest logit."""
    (biases, weights), (all_labels, logits, runner_ups) = layer, results
    labels, others = all_labels[y, left:right], windows.sums[2]
    # The buffers of the window sums are free now.
    best, second, logit = (
        windows.scales,
        windows.sums[0].view(np.float32),
        windows.sums[1].view(np.float32),
    )
    for x in range(len(labels)):
        best[x], second[x], labels[x] = -np.inf, -np.inf, 0
    for label in range(len(biases)):
        for x in range(len(labels)):
            logit[x] = biases[label]
        for window in range(weights.shape[1]):
            for row in range(weights.shape[2]):
                weight, means = weights[label, window, row], windows.means[window, row]
                for x in range(len(labels) if weight else 0):
                    logit[x] += weight * means[x]
        for x in range(len(labels) if len(runner_ups) else 0):
            loser = labels[x] if logit[x] > best[x] else np.int32(label)
            others[x] = loser if logit[x] > second[x] else others[x]
            second[x] = max(second[x], min(best[x], logit[x]))
        for x in range(len(labels)):
            labels[x] += np.int32(logit[x] > best[x]) * (np.int32(label) - labels[x])
            best[x] = max(best[x], logit[x])
        for x in range(len(labels) if len(logits) else 0):
            logits[label, y, left + x] = logit[x]
    if len(runner_ups):
        row_runner_ups = runner_ups[y, left:right]
        for x in range(len(labels)):
            row_runner_ups[x] = (others[x] + 1) * np.int32(best[x] - second[x] < _SURE_MARGIN)
