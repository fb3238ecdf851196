"""Bounded, weighted samples of pixels, from which both clusterers learn.

Samples of several images, tiles or chunks pool into one, so ``fit``, ``partial_fit``
and dask arrays all learn in the same way.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import default_rng
from sklearn.utils import check_random_state

from .._numeric.jit import as_read_only, compiled
from .._numeric.ranges import DataRange
from .._numeric.rows import find_unique_rows
from .chunked import FAN_IN
from .raster import Raster
from .source import ImageSource, Tile

# A table this small is sorted and merged, so that row order cannot matter and a
# weight means exactly what repeating the row means.
MERGED_TABLE_ROWS = 4096


class SamplingTask(NamedTuple):
    """An image, tile or chunk that contributes `share` of a sample."""

    raster: Raster
    weights: np.ndarray | None
    share: float
    rng: np.random.Generator
    n_jobs: int | None
    tile: Tile
    padded_raster: Raster
    """`raster` with the tile's halo."""


class Summarizer[S](Protocol):
    """Makes one kind of summary. It holds only settings, so it can go to dask's workers."""

    def summarize_task(self, task: SamplingTask) -> S: ...

    def merge_summaries(self, parts: Sequence[S], rng: np.random.Generator) -> S:
        """Summarise two or more summaries, within the same bounds."""


def summarize[S](
    summarizer: Summarizer[S],
    images: Sequence[ImageSource],
    weights: Sequence[Any],
    rng: np.random.Generator,
    n_jobs: int | None,
    earlier: S | None = None,
    halo_width: int = 0,
) -> S:
    """Summarise some images, together with the `earlier` summary."""
    parts = [] if earlier is None else [earlier]
    totals = np.ones(1)
    if len(images) > 1:
        pairs = zip(images, weights, strict=True)
        totals = np.array([image.n_valid if w is None else w.sum() for image, w in pairs])
    for image, image_weights, total in zip(images, weights, totals, strict=True):
        share = total / (totals.sum() or 1)
        for part in _summarize_tiles(
            summarizer, image, image_weights, share, rng, n_jobs, halo_width
        ):
            parts.append(part)
            if len(parts) > FAN_IN:  # A part may hold a whole histogram.
                parts = [summarizer.merge_summaries(parts, rng)]
    return parts[0] if len(parts) == 1 else summarizer.merge_summaries(parts, rng)


def _summarize_tiles[S](
    summarizer: Summarizer[S],
    image: ImageSource,
    weights: Any,
    share: float,
    rng: np.random.Generator,
    n_jobs: int | None,
    halo_width: int,
) -> Iterator[S]:
    # Tiles run in any order, so each has its own random numbers.
    seed = int(rng.integers(2**31)) if image.is_tiled else None
    size = image.size

    def summarize_tile(tile: Tile, raster: Raster, weights: np.ndarray | None) -> S:
        task = SamplingTask(raster.crop(tile.core), weights, share, rng, n_jobs, tile, raster)
        if seed is not None:  # Oversample 4 times, to allow for masked tiles.
            tile_share = min(1.0, 4 * task.raster.size / size)
            task = task._replace(share=tile_share, rng=default_rng((seed, *tile.key)), n_jobs=1)
        return summarizer.summarize_task(task)

    def merge(parts: list[S], key: tuple[int, int]) -> S:
        return summarizer.merge_summaries(parts, default_rng((seed or 0, *key)))

    return image.reduce_tiles(summarize_tile, merge, weights, "read", halo_width, n_jobs)


@dataclass(frozen=True, eq=False)
class Sample:
    """Draws of one pixel each, or of a fixed group of related pixels."""

    colors: np.ndarray
    """Shape (n_draws, group, n_colors), in the model's data range."""
    features: np.ndarray
    """Shape (n_features, n_draws, group)."""
    weights: np.ndarray
    """Shape (n_draws, group): how many pixels each represents."""
    uses_colors: bool

    @classmethod
    def from_raster(
        cls, table: Raster, weights: np.ndarray, data_range: DataRange, has_alpha: bool = False
    ) -> Sample:
        """Wrap the pixels of `table`, grouped by the two axes of `weights`."""
        colors = np.ascontiguousarray(table.convert_colors(data_range, has_alpha))
        features = np.empty((0, table.size), np.float32)
        if table.features is not None:
            factor = data_range.get_factor(table.data_range) if table.uses_colors else 1
            features = table.features * np.float32(factor)
        return cls(
            colors.reshape(*weights.shape, table.n_colors),
            features.reshape(len(features), *weights.shape),
            weights,
            table.uses_colors,
        )

    def __len__(self) -> int:
        return len(self.weights)

    def table(self, data_range: DataRange) -> Raster:
        """Return the pixels as a raster, group after group."""
        n_colors = self.colors.shape[2]
        size = self.weights.size
        is_float = self.colors.dtype.kind == "f" and size > 0
        return Raster(
            self.colors.reshape(size, 1, n_colors),
            n_colors,
            data_range,
            extent=(float(self.colors.min()), float(self.colors.max())) if is_float else None,
            features=self.features.reshape(len(self.features), size)
            if len(self.features)
            else None,
            uses_colors=self.uses_colors,
        )

    def take(self, draws: np.ndarray) -> Sample:
        return replace(
            self,
            colors=self.colors.take(draws, 0),
            features=self.features.take(draws, 1),
            weights=self.weights.take(draws, 0),
        )

    def members(self, selection: slice | np.ndarray) -> Sample:
        """Keep only some pixels of each group."""
        return replace(
            self,
            colors=np.ascontiguousarray(self.colors[:, selection]),
            features=self.features[:, :, selection],
            weights=self.weights[:, selection],
        )

    def ungroup_draws(self) -> Sample:
        """Make each pixel a draw of its own."""
        size = self.weights.size
        return replace(
            self,
            colors=self.colors.reshape(size, 1, self.colors.shape[2]),
            features=self.features.reshape(len(self.features), size, 1),
            weights=self.weights.reshape(size, 1),
        )

    def drop_features(self) -> Sample:
        return replace(self, features=self.features[:0], uses_colors=True)

    def merge_duplicates(self) -> Sample:
        """Sort a small sample of single pixels, and add up the weights of equal ones."""
        if not 0 < len(self) <= MERGED_TABLE_ROWS:
            return self
        distinct, inverse = find_unique_rows(
            np.hstack([self.colors[:, 0], self.features[:, :, 0].T])
        )
        representatives = np.empty(len(distinct), np.intp)
        representatives[inverse] = np.arange(len(self))
        return replace(
            self.take(representatives), weights=np.bincount(inverse, self.weights[:, 0])[:, None]
        )


def join(samples: Sequence[Sample]) -> Sample:
    return replace(
        samples[0],
        colors=np.concatenate([sample.colors for sample in samples]),
        features=np.concatenate([sample.features for sample in samples], axis=1),
        weights=np.concatenate([sample.weights for sample in samples]),
    )


def subsample(sample: Sample, limit: int, rng: np.random.Generator) -> Sample:
    """Reduce a sample to `limit` draws of equal weight, if it has more."""
    if len(sample) <= limit:
        return sample
    draw_weights = sample.weights.sum(axis=1)
    draws = resample(draw_weights, limit, rng)
    subsample = sample.take(draws)
    scale = draw_weights.sum() / limit / draw_weights[draws]
    return replace(subsample, weights=subsample.weights * scale[:, None])


def draw_rows(
    raster: Raster, weights: np.ndarray | None, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Choose about `count` training pixels, spread evenly over the raster.

    Returns their flat indices and the weight that each represents. If there are no
    more than `count`, each is taken once.
    """
    pixel_indices = raster.train_rows
    if weights is not None:
        weights = weights if raster.valid is None else weights * raster.valid.ravel()
        pixel_indices = (
            np.flatnonzero(weights)
            if pixel_indices is None
            else pixel_indices[weights[pixel_indices] > 0]
        )
        weights = weights[pixel_indices]
        if len(pixel_indices) <= count:
            return pixel_indices, weights
        return pixel_indices[resample(weights, count, rng)], np.full(count, weights.sum() / count)

    if pixel_indices is not None:
        population = len(pixel_indices)
        pixel_indices = pixel_indices[_sample_stratified(population, count, rng)]
    else:
        population = raster.n_valid
        # Rejection sampling avoids listing the indices of all valid pixels.
        pixel_indices = _sample_stratified(
            raster.size, count * raster.size // max(population, 1), rng
        )
        if raster.valid is not None:
            pixel_indices = pixel_indices[raster.valid.take(pixel_indices)]
            if len(pixel_indices) == 0:
                pixel_indices = np.flatnonzero(raster.valid)[:count]
    return pixel_indices, np.full(len(pixel_indices), population / max(len(pixel_indices), 1))


def _sample_stratified(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Take one random index from each of `count` equal strata of ``range(size)``."""
    if count >= size:
        return np.arange(size)
    indices = np.empty(count, np.int64)
    _fill_stratified_indices(rng.random(count, dtype=np.float32), size, indices)
    return indices


@compiled
def _fill_stratified_indices(fractions: np.ndarray, size: int, indices: np.ndarray) -> None:
    step = size / len(fractions)
    for i in range(len(fractions)):
        indices[i] = min(np.int64((i + np.float64(fractions[i])) * step), size - 1)


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` ascending indices in proportion to `weights`, by systematic resampling."""
    indices = np.empty(count + 1, np.int64)
    _resample_systematic(as_read_only(weights), count / float(weights.sum()), rng.random(), indices)
    return indices[:count]


@compiled
def _resample_systematic(
    weights: np.ndarray, scale: float, phase: float, indices: np.ndarray
) -> None:
    count, drawn_count, cumulative_weight, last_index = len(indices) - 1, 0, phase, 0
    for index in range(len(weights)):
        cumulative_weight += weights[index] * scale
        target_count = min(int(cumulative_weight), count)
        # Most indices are drawn at most twice. Two unconditional writes avoid a branch miss.
        indices[np.uint64(drawn_count)] = indices[np.uint64(min(drawn_count + 1, count))] = index
        for draw in range(drawn_count + 2, target_count):
            indices[draw] = index
        drawn_count = target_count
        last_index = index if weights[index] > 0 else last_index
    for draw in range(drawn_count, count):  # Rounding can leave the sum just below `count`.
        indices[draw] = last_index


def find_golden_stride(size: int) -> int:
    """Return a stride coprime with `size` and near ``0.618 * size``, for an even traversal."""
    stride = max(1, round(size * (math.sqrt(5) - 1) / 2))
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride


def draw_seed(random_state: Any) -> int:
    """Return the seed of a Generator for an estimator's `random_state`."""
    if isinstance(random_state, Integral):  # Seeding a RandomState is slow.
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
