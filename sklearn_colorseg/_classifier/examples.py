"""A bounded sample of each label's pixels, each with some neighbours from every window."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from .._base.summary import InputSpec
from .._input.raster import Raster
from .._input.sampling import MERGED_TABLE_ROWS, Sample, SamplingTask, draw_rows, join, subsample
from .._masks.mask import Mask
from .._numeric.labels import count_labels
from ..histogram import ring_weights

MAX_LABELS = 256
NEIGHBORS = 16
"""The number of pixels sampled from each window, so that a fit does not depend on image size."""

_N_EXAMPLES, _MIN_EXAMPLES = 4096, 64
_N_PATTERNS = 64


type Examples = dict[int, Sample]
"""The draws of each code of the masks, -1 included. A draw is a pixel and then its neighbours,
and its first weight is the whole draw's."""


def compute_digest(classes: list[Any], examples: Examples) -> bytes:
    """Return a key that sorts the examples of several images in one order."""
    codes = sorted(examples.keys() - {-1}, key=lambda code: str(classes[code]))
    return hashlib.sha256(b"".join(examples[c].colors[:64].tobytes() for c in codes)).digest()


@dataclass(frozen=True)
class ExampleSummarizer:
    input_spec: InputSpec
    radii: tuple[int, ...]
    image_count: int
    mask: Mask

    def summarize_task(self, task: SamplingTask) -> Examples:
        raster, weights, share, rng, _, tile = task
        codes = self.mask.read(tile.rows, tile.columns).ravel()
        present = np.flatnonzero(count_labels(codes, len(self.mask.values))).tolist()
        codes = codes if raster.valid is None else np.where(raster.is_masked, -2, codes)
        # A label may lie in one image or chunk alone, so each gives more than its share.
        share = max(share / self.image_count, min(1 / 8, 8 / self.image_count))
        count = max(1, int(_get_quota(len(present)) * share))
        count = max(count, MERGED_TABLE_ROWS) if self.input_spec.is_table else count
        examples = {}
        for code in (-1, *present):
            chosen = raster.train_rows
            chosen = (
                np.flatnonzero(codes == code) if chosen is None else chosen[codes[chosen] == code]
            )
            pixel_indices, masses = draw_rows(
                replace(raster, train_rows=chosen), weights, count, rng
            )
            if len(pixel_indices):
                # A short stroke is drawn again, with other neighbours and in another light.
                is_repeated = code >= 0 and not self.input_spec.is_table
                times = max(count // len(pixel_indices), 1) if is_repeated else 1
                draws = pixel_indices.repeat(times), masses.repeat(times) / times
                examples[code] = self._take_examples(raster, *draws, rng)
        return examples

    @staticmethod
    def merge_summaries(parts: Sequence[Examples], rng: np.random.Generator) -> Examples:
        # The order decides which random numbers each code gets.
        codes = dict.fromkeys(c for part in parts for c in sorted(part, key=lambda code: code < 0))
        limit = 3 * _get_quota(len(codes.keys() - {-1})) // 2
        return {c: subsample(join([p[c] for p in parts if c in p]), limit, rng) for c in codes}

    def _take_examples(
        self,
        raster: Raster,
        pixel_indices: np.ndarray,
        masses: np.ndarray,
        rng: np.random.Generator,
    ) -> Sample:
        groups = append_neighbors(raster, pixel_indices, self.radii, rng)
        weights = np.zeros(groups.shape, masses.dtype)
        weights[:, 0] = masses
        sample = Sample.from_raster(
            raster.take(groups.ravel()), weights, self.input_spec.data_range
        )
        return sample.merge_duplicates() if self.input_spec.is_table else sample


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise ValueError(
            f"The masks hold {count} labels, and the most is {MAX_LABELS}. If they have soft "
            "edges or lossy compression, read them with io.read_mask and binary=True or "
            "strokes=True."
        )


def _get_quota(n_labels: int) -> int:
    return max(_N_EXAMPLES // max(n_labels, 2), _MIN_EXAMPLES)


def append_neighbors(
    raster: Raster, pixel_indices: np.ndarray, radii: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Follow each flat position by neighbours, as likely as each tent's weight for them."""
    if not radii:
        return pixel_indices[:, None]
    patterns = rng.integers(_N_PATTERNS, size=len(pixel_indices))
    coordinates = []
    for center, steps, size in zip(
        np.divmod(pixel_indices, raster.shape[1]), _make_patterns(radii), raster.shape, strict=True
    ):
        center = center.astype(np.int32)[:, None]
        steps = steps[patterns]
        coordinate = center + steps
        coordinate = np.where(coordinate.view(np.uint32) < size, coordinate, center - steps)
        coordinates.append(np.clip(coordinate, 0, size - 1, out=coordinate))
    groups = coordinates[0] * np.intp(raster.shape[1]) + coordinates[1]
    if raster.valid is not None:
        groups = np.where(raster.valid.take(groups), groups, pixel_indices[:, None])
    return groups


@cache
def _make_patterns(radii: tuple[int, ...]) -> np.ndarray:
    """Return steps down and across. Each window has one from every cell of a square grid."""
    rng = np.random.default_rng(0)
    side = int(NEIGHBORS**0.5)
    cells = np.indices((side, side)).reshape(2, 1, NEIGHBORS)
    steps = [np.zeros((2, _N_PATTERNS, 1))]
    for radius in radii:
        tent = ring_weights(radius, "tent")[0].cumsum()
        quantiles = (cells + rng.random((2, _N_PATTERNS, NEIGHBORS))) / side
        steps.append(np.searchsorted(tent, quantiles * tent[-1]) - radius)
    return np.concatenate(steps, axis=2).astype(np.int32)
