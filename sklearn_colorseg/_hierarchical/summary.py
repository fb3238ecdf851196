"""The clusterer's training state: sampled squares, and any exact histogram with its grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from numpy.random import Generator

from .._base.summary import InputSpec, Summary, draw_pixels, find_distinct_colors, pool_samples
from .._input.sampling import SamplingTask
from .._input.space import WorkingSpace
from .._validation import check_unchanged
from ..histogram import CompactHistogram
from . import constants
from .binning import compute_exact_histogram, make_exact_grid
from .patches import Patches
from .squares import SampledPoints, choose_square_side, read_points, sample_squares

# The image size is unknown until the last tile, so squares of each side are sampled.
_TILE_SIDES = (8, 16, 32, 64)


@dataclass(frozen=True, eq=False)
class HistogramSummary(Summary):
    n_pixels: int
    bin_width: float | None
    """With `input_spec`, this is the grid of `histogram`. Both are None for smoothed bins."""
    histogram: CompactHistogram | None
    patches: Patches | None

    def space(self) -> WorkingSpace:
        if self.bin_width is None:
            return super().space()
        data_range = self.input_spec.first_data_range
        return WorkingSpace.from_raw_channels(
            self.sample.table(data_range), data_range, self.input_spec.space_name
        )

    def read_points(self, space: WorkingSpace) -> SampledPoints:
        """Convert the squares whose side best matches the image size."""
        best_side = choose_square_side(self.input_spec.image_size or self.n_pixels)
        log_ratios = np.log(np.divide(_get_square_sides(self.input_spec), best_side))
        return read_points(self.sample, space, int(np.abs(log_ratios).argmin()))


@dataclass(frozen=True)
class HistogramSummarizer:
    input_spec: InputSpec
    n_clusters: int | None
    bin_width: float | None
    needs_patches: bool

    @property
    def sample_size(self) -> int:
        return constants.N_SQUARES * (4 if self.input_spec.is_table else 1)

    def summarize_task(self, task: SamplingTask) -> HistogramSummary:
        raster, weights, share, rng, n_jobs, *_ = task
        input_spec = self.input_spec
        data_range = self.input_spec.data_range
        width = self.bin_width
        count = max(1, int(self.sample_size * share))
        limit = (self.n_clusters or 0) + 1
        if input_spec.is_table:
            sample = draw_pixels(task, self.sample_size, input_spec)
        else:
            # A square reads 36 pixels, so more squares would oversample a small image.
            count = min(count, max(2 * raster.size // 36, constants.N_SQUARES // 4))
            sample = sample_squares(
                raster, weights, data_range, _get_square_sides(input_spec), count, rng
            )
        distinct = find_distinct_colors(raster, weights, data_range, limit, n_jobs)
        histogram = None
        if width is not None:
            space = WorkingSpace.from_raw_channels(
                raster, input_spec.first_data_range, input_spec.space_name
            )
            histogram = compute_exact_histogram(
                make_exact_grid(space, width), space, raster, weights, n_jobs
            )
        patches = Patches.from_raster(raster, rng) if self.needs_patches else None
        return HistogramSummary(
            input_spec, sample, distinct, limit, raster.size, width, histogram, patches
        )

    def merge_summaries(
        self, parts: Sequence[HistogramSummary], rng: Generator
    ) -> HistogramSummary:
        check_unchanged("bin_width", parts[0].bin_width or "auto", self.bin_width or "auto")
        if self.needs_patches and parts[0].patches is None:
            raise ValueError(
                "decision='color' with a spatial_weight needs image patches that earlier calls "
                "of partial_fit did not keep. Call fit to start again."
            )
        return replace(
            pool_samples(parts, self.sample_size, rng),
            n_pixels=sum(part.n_pixels for part in parts),
            histogram=reduce(add, [part.histogram for part in parts]) if self.bin_width else None,
            patches=reduce(add, [part.patches for part in parts]) if self.needs_patches else None,
        )


def _get_square_sides(input_spec: InputSpec) -> tuple[int, ...]:
    return (
        _TILE_SIDES
        if input_spec.image_size is None
        else (choose_square_side(input_spec.image_size),)
    )
