"""A bounded sample of each label's pixels, with the inputs of both terms as their features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.summary import InputSpec
from .._input.inputs import Weights
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.sampling import (
    MERGED_TABLE_ROWS,
    Sample,
    SamplingTask,
    draw_rows,
    join,
    subsample,
    summarize,
)
from .._masks.mask import Mask
from .._numeric.labels import MAX_LABELS, count_labels, to_keys
from .._numeric.moments import compute_mean_colors
from .._numeric.ranges import round_to
from .context import MIN_CONTEXT_RADIUS, compute_context, fill_empty_cells, get_cell_indices
from .encoding import Encoder
from .pixel_term import NO_COARSE_PLANES, CoarsePlanes, count_pixel_inputs, gather_pixel_inputs

_EXAMPLE_COUNT, _MIN_EXAMPLE_COUNT = 6144, 64


type Examples = dict[int, Sample]
"""The draws of each code of the masks, -1 included."""


class TrainingSet(NamedTuple):
    encoder: Encoder
    radius: int
    is_table: bool
    parts: list[Examples]
    """The examples of each image."""


def gather_examples(
    data: Pixels,
    masks: list[Mask],
    weights: Weights,
    spec: InputSpec,
    radius: int,
    seed: int,
    n_jobs: int | None,
) -> TrainingSet:
    """Sample each image by itself, so that their order changes nothing."""

    def sample_images(encoder: Encoder | None, radius: int) -> list[Examples]:
        return [
            summarize(
                _ExampleSummarizer(spec, encoder, radius, len(masks), mask),
                [image],
                [image_weights],
                np.random.default_rng(seed),
                n_jobs,
                halo_width=radius,
            )
            for image, image_weights, mask in zip(data.images, weights, masks, strict=True)
        ]

    if not (encoder := Encoder.from_range(data.prototype, spec)):
        pixels = pool_examples(sample_images(None, 0), masks[0].classes, np.random.default_rng(0))
        sample = join(list(pixels.values())).table(spec.data_range)
        encoder = Encoder.from_sample(sample)
    radius = 0 if spec.is_table else radius
    return TrainingSet(encoder, radius, spec.is_table, sample_images(encoder, radius))


def pool_examples(parts: list[Examples], classes: np.ndarray, rng: np.random.Generator) -> Examples:
    """Merge the examples of several images, in an order that depends only on their content."""
    keys = to_keys(classes)

    def compute_digest(examples: Examples) -> bytes:
        codes = sorted(examples.keys() - {-1}, key=lambda code: str(keys[code]))
        return hashlib.sha256(
            b"".join(examples[c].colors[:64, :, 0].tobytes() for c in codes)
        ).digest()

    examples = _ExampleSummarizer.merge_summaries(sorted(parts, key=compute_digest), rng)
    if len(codes := examples.keys() - {-1}) < 2:
        shown = f"one class, {keys[codes.pop()]!r}" if codes else "no class"
        raise ValueError(
            f"The masks show {shown}, where the pixels are not masked and any sample_weight "
            "is not zero. Label at least two: with strokes, paint the background too."
        )
    return examples


def compute_palette(labelled: list[Sample], dtype: np.dtype) -> np.ndarray:
    sample = join(labelled)
    labels = np.repeat(np.arange(len(labelled)), [len(part) for part in labelled])
    colors = compute_mean_colors(sample.colors[:, 0], labels, sample.weights[:, 0], len(labelled))
    return round_to(colors, dtype)


@dataclass(frozen=True)
class _ExampleSummarizer:
    input_spec: InputSpec
    encoder: Encoder | None
    """None keeps the pixels' own features, for choosing an encoder."""
    radius: int
    image_count: int
    mask: Mask

    def summarize_task(self, task: SamplingTask) -> Examples:
        raster = task.raster
        codes = self.mask.read(task.tile.rows, task.tile.columns).ravel()
        present = np.flatnonzero(count_labels(codes, len(self.mask.values))).tolist()
        codes = codes if raster.valid is None else np.where(raster.is_masked, -2, codes)
        # A label may lie in one image or chunk alone, so each gives more than its share.
        share = max(task.share / self.image_count, min(1 / 8, 8 / self.image_count))
        count = max(1, int(_get_quota(len(present)) * share))
        count = max(count, MERGED_TABLE_ROWS) if self.input_spec.is_table else count
        draws = {}
        for code in (-1, *present):
            chosen = raster.train_rows
            chosen = (
                np.flatnonzero(codes == code) if chosen is None else chosen[codes[chosen] == code]
            )
            indices, masses = draw_rows(
                replace(raster, train_rows=chosen), task.weights, count, task.rng
            )
            if len(indices):
                draws[code] = indices, masses
        if not draws:
            return {}
        indices, masses = map(np.concatenate, zip(*draws.values(), strict=True))
        sample = Sample.from_raster(
            raster.take(indices), masses[:, None], self.input_spec.data_range
        )
        if self.encoder:
            rows, columns = np.divmod(indices, raster.shape[1])
            position = rows + task.tile.core[0].start, columns + task.tile.core[1].start
            inputs = compute_inputs(
                self.encoder, task.padded_raster, self.radius, *position, task.n_jobs
            )
            sample = replace(sample, features=inputs[..., None])
        ends = np.cumsum([len(masses) for _, masses in draws.values()])
        parts = map(sample.take, np.split(np.arange(len(sample)), ends[:-1]))
        parts = map(Sample.merge_duplicates, parts) if self.input_spec.is_table else parts
        return dict(zip(draws, parts, strict=True))

    @staticmethod
    def merge_summaries(parts: Sequence[Examples], rng: np.random.Generator) -> Examples:
        # The order decides which random numbers each code gets.
        codes = dict.fromkeys(c for part in parts for c in sorted(part, key=lambda code: code < 0))
        limit = 3 * _get_quota(len(codes.keys() - {-1})) // 2
        return {c: subsample(join([p[c] for p in parts if c in p]), limit, rng) for c in codes}


def compute_inputs(
    encoder: Encoder,
    raster: Raster,
    radius: int,
    rows: np.ndarray,
    columns: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Return a column for each of some pixels: its own inputs, and then those of its cell."""
    coarse = NO_COARSE_PLANES
    context_inputs = []
    if radius >= MIN_CONTEXT_RADIUS:
        context = compute_context(encoder, raster, radius, n_jobs)
        coarse = CoarsePlanes(context.grid, fill_empty_cells(context.surrounds, context))
        context_inputs = [context.inputs[:, get_cell_indices(context.grid, rows, columns)]]
    count = count_pixel_inputs(radius, encoder.space.n_channels)
    reader = encoder.create_reader(encoder.space.create_source(raster), raster.shape)
    inputs = gather_pixel_inputs(reader, coarse, count, rows * raster.shape[1] + columns)
    return np.vstack([inputs, *context_inputs])


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise ValueError(
            f"The masks hold {count} labels, and the most is {MAX_LABELS}. If they have soft "
            "edges or lossy compression, read them with io.read_mask and binary=True or "
            "strokes=True."
        )


def _get_quota(label_count: int) -> int:
    return max(_EXAMPLE_COUNT // max(label_count, 2), _MIN_EXAMPLE_COUNT)
