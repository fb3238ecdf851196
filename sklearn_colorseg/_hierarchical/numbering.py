"""Label the fitted pixels, and number the classes by descending population."""

from typing import NamedTuple

import numpy as np

from .._base.summary import Summary
from .._input.inputs import Weights
from .._input.pixels import Pixels
from .._numeric.labels import count_labels
from .._numeric.moments import compute_norms, transform
from .._prediction.strips import LabelingResult, Model, label_and_count, renumber_labels
from .color_rule import ColorRule
from .paper import Peaks
from .pixel_rule import PixelRule
from .summary import HistogramSummary


class ModeBins(NamedTuple):
    """The most populated bin of each peak kernel, which determines its final class."""

    bins: np.ndarray
    points: np.ndarray
    """In the working space, with one column for each."""

    @classmethod
    def from_peaks(cls, peaks: Peaks, kernels: np.ndarray, sample: np.ndarray) -> ModeBins:
        kernel_of_bin = peaks.tree.bins_within(kernels)
        bins = np.empty(len(kernels), np.intp)
        kernel_bins = np.flatnonzero(kernel_of_bin >= 0)
        ascending = kernel_bins[np.argsort(peaks.histogram.counts[kernel_bins], kind="stable")]
        bins[kernel_of_bin[ascending]] = ascending
        return cls(bins, peaks.grid.compute_centers(peaks.histogram.colors[bins], sample))

    def compute_labels(self, rule: Model) -> np.ndarray:
        if isinstance(rule, ColorRule):
            return rule.class_of_bin[self.bins].astype(np.int32)
        assert isinstance(rule, PixelRule)
        distances = [
            np.hypot(
                compute_norms(transform(whitener, self.points - mean[:, None])), np.sqrt(offset)
            )
            for mean, whitener, offset in zip(*rule.classes, strict=True)
        ]
        nearest = np.argmin(distances, axis=0).astype(np.int32)
        return nearest if rule.label_map is None else rule.label_map[nearest]


def label_and_sort_classes(
    rule: Model,
    data: Pixels,
    weights: Weights,
    keeps_labels: bool,
    pin_source: Summary | None,
    n_jobs: int | None,
) -> LabelingResult:
    """Pin each empty class to a pixel of `pin_source`, or else merge it into its nearest."""
    rule, labels, counts = label_and_count(rule, data, weights, keeps_labels, n_jobs)
    while (
        pin_source
        and isinstance(rule, PixelRule)
        and (pinned := _pin_empty_classes(rule, counts, pin_source))
    ):
        del labels  # Free them before making new ones.
        rule, labels, counts = label_and_count(pinned, data, weights, keeps_labels, n_jobs)
    return _sort_classes(LabelingResult(rule, labels, counts), n_jobs)


def sort_classes_by_summary(
    rule: Model, summary: HistogramSummary, pins_empty: bool, n_jobs: int | None
) -> LabelingResult:
    """Sort the classes without the pixels, by exact bin counts or else by sampled counts."""
    if isinstance(rule, ColorRule) and summary.histogram is not None:
        counts = count_labels(rule.class_of_bin, len(rule.palette), rule.histogram.counts)
        return _sort_classes(LabelingResult(rule, [], counts), n_jobs)
    return label_and_sort_classes(
        rule, *summary.to_weighted_table(), False, summary if pins_empty else None, n_jobs
    )


def _sort_classes(labeled: LabelingResult, n_jobs: int | None) -> LabelingResult:
    rule, labels, counts = labeled
    order = np.lexsort((*rule.palette.T[::-1], -counts))[: np.count_nonzero(counts)]
    if not isinstance(rule, PixelRule | ColorRule) or np.array_equal(order, np.arange(len(counts))):
        return labeled
    label_map = np.empty(len(counts), np.int32)
    label_map[order] = np.arange(len(order))
    for empty in np.flatnonzero(counts == 0):
        differences = rule.centers[:, order] - rule.centers[:, [empty]]
        label_map[empty] = np.square(differences).sum(axis=0).argmin()
    for raster_labels in labels:
        renumber_labels(raster_labels, label_map, n_jobs)
    return LabelingResult(rule.reorder(order, label_map), labels, counts[order])


def _pin_empty_classes(
    rule: PixelRule, counts: np.ndarray, pin_source: Summary
) -> PixelRule | None:
    empty = np.flatnonzero((counts == 0) & ~rule.classes.is_pinned)
    if not len(empty):
        return None
    table = pin_source.get_sampled_pixels().table(rule.space.data_range)
    pinned = rule.pin_classes(empty, rule.space.to_points(table), table.colors)
    return pinned if pinned.classes.is_pinned[empty].any() else None
