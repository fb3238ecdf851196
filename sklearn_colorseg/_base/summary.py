"""Bounded summaries of the training pixels, and the functions that compute them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .._input.distinct import find_distinct_rows
from .._input.inputs import Weights
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.sampling import Sample, SamplingTask, draw_rows, join, subsample
from .._input.space import WorkingSpace, choose_space, resolve_space
from .._numeric.ranges import DataRange
from .._validation import check_unchanged

# A negligible weight, so that a colour that the sample missed still counts as present.
_DISTINCT_COLOR_WEIGHT = 1e-9


@dataclass(frozen=True)
class InputSpec:
    """How pixels are read. The first call of a fit determines it."""

    data_range: DataRange
    is_table: bool
    color_space: str | None
    """The parameter as it was given."""
    space_name: str | None
    """With `first_data_range`, the space of data converted on reading, such as exact bins."""
    first_data_range: DataRange
    image_size: int | None
    """The mean pixel count of an image, or None for `partial_fit`."""

    @classmethod
    def from_data(cls, data: Pixels, color_space: str | None, is_part: bool = False) -> InputSpec:
        data.images[0].check_alpha()
        is_table = data.layout == "table"
        data_range = replace(data.data_range, keeps_values=is_part or is_table)
        space = resolve_space(data.prototype, data_range, color_space, is_table)
        size = len(data) // len(data.images)
        return cls(data_range, is_table, color_space, space, data_range, None if is_part else size)

    def extend_with(self, data: Pixels, color_space: str | None) -> InputSpec:
        """Return how to read a further part. Its values are not rescaled, but white may rise."""
        check_unchanged("color_space", self.color_space, color_space)
        if (data.layout == "table") != self.is_table:
            raise ValueError("partial_fit needs tables in every call, or images in every call.")
        data_range = replace(self.data_range, keeps_values=True).widen(data.data_range)
        was_black = self.first_data_range.source != "declared" and self.first_data_range.limits == (
            0,
            0,
        )
        first_data_range = replace(
            data_range if was_black else self.first_data_range, keeps_values=True
        )
        return replace(self, data_range=data_range, first_data_range=first_data_range)


@dataclass(frozen=True, eq=False)
class Summary:
    """A bounded summary of some pixels, from which a model can be learned."""

    input_spec: InputSpec
    sample: Sample
    distinct: Sample
    """One pixel of each colour. A sample can miss a colour that covers one pixel."""
    distinct_limit: int
    """The maximum length of `distinct`: the number of classes plus 1."""

    def space(self) -> WorkingSpace:
        input_spec = self.input_spec
        return choose_space(
            self.sample.table(input_spec.data_range), input_spec.color_space, input_spec.is_table
        )

    def get_sampled_pixels(self) -> Sample:
        """Return the sampled pixels and the distinct ones, as single draws."""
        pixels = self.sample.ungroup_draws()
        return join([pixels.take(np.flatnonzero(pixels.weights)), self.distinct])

    def to_weighted_table(self) -> tuple[Pixels, Weights]:
        """Return a weighted table that represents all training pixels."""
        sampled = self.get_sampled_pixels()
        return Pixels((sampled.table(self.input_spec.data_range),), "table"), [
            sampled.weights.ravel()
        ]


def draw_pixels(
    task: SamplingTask, sample_size: int, input_spec: InputSpec, has_alpha: bool = False
) -> Sample:
    """Draw a task's share of a sample of single pixels."""
    raster, weights, share, rng, *_ = task
    pixel_indices, pixel_weights = draw_rows(raster, weights, max(1, int(sample_size * share)), rng)
    sample = Sample.from_raster(
        raster.take(pixel_indices), pixel_weights[:, None], input_spec.data_range, has_alpha
    )
    return sample.merge_duplicates() if input_spec.is_table else sample


def find_distinct_colors(
    raster: Raster,
    weights: np.ndarray | None,
    data_range: DataRange,
    limit: int,
    n_jobs: int | None,
    has_alpha: bool = False,
) -> Sample:
    """Take one training pixel of each colour, up to `limit` colours."""
    if weights is not None:
        raster = raster.mask_outside(weights.reshape(raster.shape) > 0)
    if raster.train_rows is not None:
        raster = raster.take(raster.train_rows)
    pixel_indices = find_distinct_rows(raster, limit, n_jobs)
    return Sample.from_raster(
        raster.take(pixel_indices),
        np.full((len(pixel_indices), 1), _DISTINCT_COLOR_WEIGHT),
        data_range,
        has_alpha,
    )


def pool_samples[AnySummary: Summary](
    parts: Sequence[AnySummary], limit: int, rng: Generator
) -> AnySummary:
    """Return the last summary with the samples and the distinct colours of them all."""
    data_range = parts[-1].input_spec.data_range
    n_distinct = parts[-1].distinct_limit
    # A `distinct` list cut at a lower limit is incomplete, so add the sampled pixels to it.
    colors = join(
        [p.get_sampled_pixels() if p.distinct_limit < n_distinct else p.distinct for p in parts]
    )
    return replace(
        parts[-1],
        sample=subsample(join([part.sample for part in parts]), limit, rng),
        distinct=find_distinct_colors(colors.table(data_range), None, data_range, n_distinct, 1),
    )
