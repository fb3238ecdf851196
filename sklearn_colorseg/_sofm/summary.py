"""The sample of pixels on which a map is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .._base.summary import InputSpec, Summary, draw_pixels, find_distinct_colors, pool_samples
from .._input.raster import Raster
from .._input.sampling import Sample, SamplingTask, subsample
from .._input.space import WorkingSpace
from .._numeric.ranges import get_full_scale
from .alpha import AlphaSpace, get_alpha, is_translucent, normalize_alpha

# The sample limit for `sample_size=None` when the pixels arrive in several parts.
_MAX_POOLED_PIXELS = 2**22
# Weighting every pixel by its alpha would copy the image several times. Instead, draw this
# multiple of the sample size and thin it by alpha.
_ALPHA_OVERSAMPLING = 4


@dataclass(frozen=True, eq=False)
class AlphaSummary(Summary):
    """A summary whose last colour channel is alpha."""

    has_alpha: bool
    """Whether any image had alpha or a mask. If none had, the alpha channel is synthetic."""
    has_transparent: bool
    opaque_color: np.ndarray
    """One row, or none if no pixel is opaque."""

    def drop_alpha(self) -> Summary:
        sample, distinct = (
            replace(part, colors=np.ascontiguousarray(part.colors[..., :-1]))
            for part in (self.sample, self.distinct)
        )
        return Summary(self.input_spec, sample, distinct, self.distinct_limit)

    def space(self) -> WorkingSpace:
        return AlphaSpace.from_opaque(self.drop_alpha().space())


@dataclass(frozen=True)
class PixelSummarizer:
    """Draws single pixels: `sample_size` of them, or with None all."""

    input_spec: InputSpec
    n_clusters: int
    sample_size: int | None
    quantizes_alpha: bool

    def summarize_task(self, task: SamplingTask) -> Summary:
        raster, weights, share, rng, n_jobs, *_ = task
        sample_size = self.sample_size or (raster.size if share == 1 else _MAX_POOLED_PIXELS)
        data_range = self.input_spec.data_range
        distinct_limit = self.n_clusters + 1
        has_alpha = get_alpha(raster) is not None
        alpha_task = task._replace(raster=replace(raster, n_colors=raster.data.shape[2]))

        if not self.quantizes_alpha:
            if has_alpha and is_translucent(raster).any():
                sample = draw_pixels(
                    alpha_task, _ALPHA_OVERSAMPLING * sample_size, self.input_spec, True
                )
                sample = subsample(
                    self._alpha_to_weights(sample), max(1, int(sample_size * share)), rng
                )
            else:
                sample = draw_pixels(task, sample_size, self.input_spec)
            distinct = find_distinct_colors(raster, weights, data_range, distinct_limit, n_jobs)
            return Summary(self.input_spec, sample, distinct, distinct_limit)

        sample = draw_pixels(alpha_task, sample_size, self.input_spec, has_alpha)
        distinct = find_distinct_colors(
            alpha_task.raster, weights, data_range, distinct_limit, n_jobs, has_alpha
        )
        opaque = alpha_task.raster.take(_find_opaque_index(raster)).convert_colors(
            data_range, has_alpha
        )
        if not has_alpha:
            sample, distinct = (
                replace(s, colors=self._append_opaque_alpha(s.colors)) for s in (sample, distinct)
            )
            opaque = self._append_opaque_alpha(opaque)
        has_transparent = raster.valid is not None
        return AlphaSummary(
            self.input_spec,
            sample,
            distinct,
            distinct_limit,
            has_alpha or has_transparent,
            has_transparent,
            opaque,
        )

    def merge_summaries(self, parts: Sequence[Summary], rng: Generator) -> Summary:
        pooled = pool_samples(parts, self.sample_size or _MAX_POOLED_PIXELS, rng)
        if not isinstance(pooled, AlphaSummary):
            return pooled
        alpha_summaries = [part for part in parts if isinstance(part, AlphaSummary)]
        return replace(
            pooled,
            has_alpha=any(part.has_alpha for part in alpha_summaries),
            has_transparent=any(part.has_transparent for part in alpha_summaries),
            opaque_color=np.vstack([part.opaque_color for part in alpha_summaries])[:1],
        )

    def _alpha_to_weights(self, sample: Sample) -> Sample:
        """Remove the alpha channel, and multiply the weights by it."""
        # Rounding to a model's coarser dtype must not leave a visible pixel without weight.
        fractions = normalize_alpha(sample.colors[..., -1], self.input_spec.data_range.dtype).clip(
            2.0**-16
        )
        colors = np.ascontiguousarray(sample.colors[..., :-1])
        return replace(sample, colors=colors, weights=sample.weights * fractions)

    def _append_opaque_alpha(self, colors: np.ndarray) -> np.ndarray:
        shape = *colors.shape[:-1], colors.shape[-1] + 1
        result = np.full(shape, get_full_scale(self.input_spec.data_range.dtype), colors.dtype)
        for channel in range(colors.shape[-1]):  # Numpy is slow at copying short rows.
            result[..., channel] = colors[..., channel]
        return result


def _find_opaque_index(raster: Raster) -> np.ndarray:
    """Return the flat index of the first opaque pixel as an array, empty if there is none."""
    is_opaque = (
        ~is_translucent(raster) if raster.valid is None else raster.valid ^ is_translucent(raster)
    )
    first = np.atleast_1d(is_opaque.argmax())
    return first[is_opaque.take(first)]
