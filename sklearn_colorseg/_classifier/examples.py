"""A bounded sample of each label's pixels, each with some neighbours from every window."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._base.summary import InputSpec
from .._input.class_names import Names, apply_names
from .._input.masks import Mask, encode_mask, to_keys
from .._input.raster import Raster
from .._input.sampling import MERGED_TABLE_ROWS, Sample, SamplingTask, draw_rows, join, subsample
from ..histogram import ring_weights

MAX_LABELS = 256
NEIGHBORS = 16
"""The number of pixels sampled from each window, so that a fit does not depend on image size."""

_N_EXAMPLES, _MIN_EXAMPLES = 4096, 64
_N_PATTERNS = 64


class Examples(NamedTuple):
    """Each draw is a pixel and then its neighbours. Its first weight is the whole draw's."""

    by_label: dict[Any, Sample]
    unknown: Sample | None
    dtypes: set[np.dtype]
    """Those of the masks that label anything."""
    values_by_mask: set[frozenset[Any]]
    """What each mask or chunk holds, before it is named."""

    def compute_digest(self) -> bytes:
        """Return a key that sorts the examples of several images in one order."""
        samples = [self.by_label[key] for key in sorted(self.by_label, key=str)]
        return hashlib.sha256(b"".join(part.colors[:64].tobytes() for part in samples)).digest()


@dataclass(frozen=True)
class ExampleSummarizer:
    input_spec: InputSpec
    radii: tuple[int, ...]
    names: Names
    image_count: int

    def summarize_task(self, task: SamplingTask) -> Examples:
        raster, weights, share, rng, _, mask = task
        mask = mask if isinstance(mask, Mask) else encode_mask(mask, raster.shape)
        values, mask = frozenset(to_keys(mask.classes)), apply_names(mask, self.names)
        _check_count(len(mask.classes))
        codes = mask.codes if raster.valid is None else np.where(raster.is_masked, -2, mask.codes)
        # A label may lie in one image or chunk alone, so each gives more than its share.
        count = max(
            1,
            int(
                _get_quota(len(mask.classes))
                * max(share / self.image_count, min(1 / 8, 8 / self.image_count))
            ),
        )
        count = max(count, MERGED_TABLE_ROWS) if self.input_spec.is_table else count
        by_label = {}
        for code, key in enumerate([None, *to_keys(mask.classes)], -1):
            rows = raster.train_rows
            rows = np.flatnonzero(codes == code) if rows is None else rows[codes[rows] == code]
            rows, masses = draw_rows(replace(raster, train_rows=rows), weights, count, rng)
            if len(rows) and key is not None and not self.input_spec.is_table:
                # A short stroke is drawn again, with other neighbours and in another light.
                times = max(count // len(rows), 1)
                rows, masses = rows.repeat(times), masses.repeat(times) / times
            if len(rows):
                by_label[key] = self._take_examples(raster, rows, masses, rng)
        unknown = by_label.pop(None, None)
        return Examples(by_label, unknown, {mask.classes.dtype} if by_label else set(), {values})

    def merge_summaries(self, parts: Sequence[Examples], rng: np.random.Generator) -> Examples:
        drawn: dict[Any, list[Sample]] = {}
        for part in parts:
            for key, sample in (*part.by_label.items(), (None, part.unknown)):
                if sample is not None:
                    drawn.setdefault(key, []).append(sample)
        _check_count(n_labels := len(drawn.keys() - {None}))
        limit = 3 * _get_quota(n_labels) // 2
        by_label = {key: subsample(join(samples), limit, rng) for key, samples in drawn.items()}
        dtypes = {dtype for part in parts for dtype in part.dtypes}
        values = {values for part in parts for values in part.values_by_mask}
        return Examples(by_label, by_label.pop(None, None), dtypes, values)

    def _take_examples(
        self, raster: Raster, rows: np.ndarray, masses: np.ndarray, rng: np.random.Generator
    ) -> Sample:
        groups = append_neighbors(raster, rows, self.radii, rng)
        weights = np.zeros(groups.shape, masses.dtype)
        weights[:, 0] = masses
        sample = Sample.from_raster(
            raster.take(groups.ravel()), weights, self.input_spec.data_range
        )
        return sample.merge_duplicates() if self.input_spec.is_table else sample


def _check_count(count: int) -> None:
    if count > MAX_LABELS:
        raise ValueError(
            f"The masks hold {count} labels, and the most is {MAX_LABELS}. If they have soft "
            "edges or lossy compression, read them with io.read_mask and binary=True or "
            "strokes=True."
        )


def _get_quota(n_labels: int) -> int:
    return max(_N_EXAMPLES // max(n_labels, 2), _MIN_EXAMPLES)


def append_neighbors(
    raster: Raster, rows: np.ndarray, radii: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Follow each flat position by neighbours, as likely as each tent's weight for them."""
    if not radii:
        return rows[:, None]
    patterns = rng.integers(_N_PATTERNS, size=len(rows))
    coordinates = []
    for center, steps, size in zip(
        np.divmod(rows, raster.shape[1]), _make_patterns(radii), raster.shape, strict=True
    ):
        center, steps = center.astype(np.int32)[:, None], steps[patterns]
        coordinate = center + steps
        coordinate = np.where(coordinate.view(np.uint32) < size, coordinate, center - steps)
        coordinates.append(np.clip(coordinate, 0, size - 1, out=coordinate))
    groups = coordinates[0] * np.intp(raster.shape[1]) + coordinates[1]
    if raster.valid is not None:
        groups = np.where(raster.valid.take(groups), groups, rows[:, None])
    return groups


@cache
def _make_patterns(radii: tuple[int, ...]) -> np.ndarray:
    """Return steps down and across. Each window has one from every cell of a square grid."""
    rng, side = np.random.default_rng(0), int(NEIGHBORS**0.5)
    cells = np.indices((side, side)).reshape(2, 1, NEIGHBORS)
    steps = [np.zeros((2, _N_PATTERNS, 1))]
    for radius in radii:
        tent = ring_weights(radius, "tent")[0].cumsum()
        quantiles = (cells + rng.random((2, _N_PATTERNS, NEIGHBORS))) / side
        steps.append(np.searchsorted(tent, quantiles * tent[-1]) - radius)
    return np.concatenate(steps, axis=2).astype(np.int32)
