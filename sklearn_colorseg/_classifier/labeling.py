"""Turn a rule's logits into labels or probabilities, in strips on threads."""

from collections.abc import Callable

import numpy as np

from .._input.raster import Raster, flatten_valid_mask
from .._numeric import simd
from .._numeric.jit import as_read_only, compiled
from .._numeric.planes import set_masked_labels
from .._numeric.simd import SIMD_WIDTH
from .._numeric.threads import map_on_threads, split_rows
from .rule import Rule

SURE_MARGIN = float(np.log(4))
"""A pixel is sure if its class is this much more likely than the next: 0.8 against 0.2."""
_MAX_STRIP_LOGITS = 2**18
"""A strip's logits stay in the second-level cache."""


def label_pixels(
    rule: Rule, order: np.ndarray, has_runner_ups: bool, n_jobs: int | None, raster: Raster
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Return each pixel's index in `order`, and optionally `Segmentation.runner_ups`."""
    labels = np.empty(raster.shape, np.int32)
    runner_ups = np.empty((raster.shape[0], raster.shape[1] * has_runner_ups), np.uint16)
    order = as_read_only(order)

    def label_strip(rows: slice, logits: np.ndarray) -> None:
        valid = flatten_valid_mask(None if raster.valid is None else raster.valid[rows])
        results = labels[rows].ravel(), runner_ups[rows].ravel()
        _choose_labels(logits, order, valid, *results)

    _map_strips(label_strip, rule, raster, len(order), n_jobs)
    return (labels, runner_ups) if has_runner_ups else labels


def compute_class_probabilities(
    rule: Rule, class_count: int, n_jobs: int | None, raster: Raster
) -> np.ndarray:
    """Return probabilities along the last axis, with NaN for masked pixels."""
    result = np.empty((*raster.shape, class_count), np.float32)

    def fill_strip(rows: slice, logits: np.ndarray) -> None:
        logits = logits[:, :-SIMD_WIDTH].reshape(class_count, -1, raster.shape[1])
        scores = np.exp(logits - logits.max(axis=0))
        scores /= scores.sum(axis=0)
        for label, plane in enumerate(scores):
            result[rows, :, label] = plane

    _map_strips(fill_strip, rule, raster, class_count, n_jobs)
    if raster.valid is not None:
        result[~raster.valid] = np.nan
    return result


def _map_strips(
    function: Callable[[slice, np.ndarray], None],
    rule: Rule,
    raster: Raster,
    class_count: int,
    n_jobs: int | None,
) -> None:
    score_strip = rule.create_scorer(raster, n_jobs)
    strips = split_rows(*raster.shape, rule.min_strip_height, _MAX_STRIP_LOGITS // class_count)
    map_on_threads(lambda rows: function(rows, score_strip(rows)), strips, n_jobs)


@compiled
def _choose_labels(
    logits: np.ndarray,
    order: np.ndarray,
    valid: np.ndarray,
    labels: np.ndarray,
    runner_ups: np.ndarray,
) -> None:
    """Write the labels and any runner-ups. The first two rows of `logits` are overwritten."""
    for at in range(0, len(labels), SIMD_WIDTH):
        best, second = simd.load(logits, order[0], at), simd.spread(-np.inf)
        winner = runner_up = simd.spread(0)
        for label in range(1, len(order)):
            values = simd.load(logits, order[label], at)
            loser = simd.where_less(best, values, winner, label)
            runner_up = simd.where_less(second, values, loser, runner_up)
            second = simd.maximum(second, simd.minimum(best, values))
            winner = simd.where_less(best, values, label, winner)
            best = simd.maximum(best, values)
        simd.store(logits, 0, at, winner)
        simd.store(logits, 1, at, simd.where_less(best - second, SURE_MARGIN, runner_up + 1, 0))
    for i in range(len(labels)):
        labels[i] = np.int32(logits[0, i])
    for i in range(len(runner_ups)):
        runner_ups[i] = np.int32(logits[1, i])
    set_masked_labels(valid, 0, labels)
