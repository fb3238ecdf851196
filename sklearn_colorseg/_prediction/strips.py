"""Run a fitted model on a raster, in strips on threads: labels, counts, colours, probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._input.inputs import Weights
from .._input.pixels import Pixels, restore_layout
from .._input.raster import Raster
from .._input.source import ImageSource, Tile
from .._input.space import WorkingSpace
from .._numeric.jit import compiled
from .._numeric.labels import count_labels, paint
from .._numeric.ranges import round_to
from .._numeric.threads import map_on_threads, split_rows

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

StripLabeler = Callable[[slice, np.ndarray], None]
"""Writes the labels of some rows of a raster into a flat int32 array."""

Ditherer = Callable[[Raster], np.ndarray]
"""Chooses the palette entry to paint at each pixel, in place of the model."""

Weigher = Callable[[Raster, np.ndarray | None], np.ndarray | None]
"""Multiplies flat weights by those of a raster's own pixels. None stands for ones."""


class Model(Protocol):
    """A fitted, immutable model that labels pixels."""

    @property
    def space(self) -> WorkingSpace: ...

    @property
    def palette(self) -> np.ndarray:
        """The colour of each class, in the model's data range."""

    @property
    def centers(self) -> np.ndarray:
        """The centre of each class in the working space, one column for each."""

    @property
    def halo_width(self) -> int:
        """The maximum distance in pixels at which a neighbour affects a label."""

    def create_labeler(self, raster: Raster) -> StripLabeler: ...

    def drop_neighbors(self) -> Self:
        """Return the model without its spatial terms, for the rows of a table."""


@dataclass(frozen=True, eq=False)
class EmptyModel:
    """The model of an image whose every pixel is masked."""

    space: WorkingSpace
    palette: np.ndarray
    centers: np.ndarray
    halo_width: int = 0

    @classmethod
    def from_space(cls, space: WorkingSpace, n_colors: int) -> EmptyModel:
        palette = np.empty((0, n_colors), space.data_range.dtype)
        return cls(space, palette, np.empty((space.n_channels, 0)))

    def create_labeler(self, raster: Raster) -> StripLabeler:
        if raster.n_valid:
            raise ValueError(
                "The model has no classes: it saw only masked pixels, or a sample_weight of zero."
            )
        return lambda rows, labels: labels.fill(-1)

    def drop_neighbors(self) -> Self:
        return self


class LabelingResult(NamedTuple):
    """A model, with the labels and class counts of its training pixels."""

    model: Model
    labels: list[np.ndarray]
    """The labels of each raster. Empty if they were not kept."""
    counts: np.ndarray


def label_and_count(
    model: Model,
    data: Pixels,
    weights: Weights,
    keeps_labels: bool,
    n_jobs: int | None,
    weigh: Weigher | None = None,
) -> LabelingResult:
    """Count the pixels of each class. A tiled image's labels are never kept."""
    if not len(model.palette):
        return LabelingResult(model, [], np.zeros(0, np.int64))
    adapted_model = adapt_model_to_layout(model, data)
    keeps_labels &= not data.is_tiled
    kept_labels: list[Any] = []

    def count_tile(tile: Tile, raster: Raster, weights: np.ndarray | None) -> np.ndarray:
        label_strip = adapted_model.create_labeler(raster)
        weights = weigh(raster.crop(tile.core), weights) if weigh else weights
        labels = np.empty(raster.shape, np.int32) if keeps_labels else None
        top = tile.core[0].start

        def count_strip(rows: slice) -> np.ndarray:
            shape = rows.stop - rows.start, raster.shape[1]
            strip = np.empty(shape, np.int32) if labels is None else labels[rows]
            label_strip(slice(rows.start + top, rows.stop + top), strip.ravel())
            strip_weights = (
                None if weights is None else weights.reshape(len(tile.rows), -1)[rows].ravel()
            )
            return count_labels(strip[:, tile.core[1]].ravel(), len(model.palette), strip_weights)

        kept_labels.extend([labels] * keeps_labels)
        strips = split_into_strips(model, (len(tile.rows), raster.shape[1]))
        return np.sum(map_on_threads(count_strip, strips, n_jobs), axis=0)

    counts = sum(
        sum(image.reduce_tiles(count_tile, _add_counts, w, "count", model.halo_width, n_jobs))
        for image, w in zip(data.images, weights, strict=True)
    )
    return LabelingResult(model, kept_labels, np.asarray(counts))


def _add_counts(parts: list[np.ndarray], key: tuple[int, int]) -> np.ndarray:
    return np.sum(parts, axis=0)


def label_images(model: Model, data: Pixels, n_jobs: int | None) -> list[Any]:
    """Return the ``(h, w)`` labels of each image. A chunked image's are a dask array."""
    label = partial(label_raster, adapt_model_to_layout(model, data), n_jobs=n_jobs)
    return [image.map_labels(label, model.halo_width, None) for image in data.images]


def paint_images(
    model: Model,
    data: Pixels,
    n_jobs: int | None,
    labels: Sequence[np.ndarray] = (),
    dither: Ditherer | None = None,
) -> Any:
    """Return the input in its classes' colours, using its `labels` if they are known."""
    paint_raster = partial(_paint_raster, adapt_model_to_layout(model, data), dither, n_jobs)
    painted = [
        image.map_pixels(partial(paint_raster, image_labels), model.halo_width)
        for image, image_labels in zip_longest(data.images, labels)
    ]
    return restore_layout(painted, data, is_painted=True)


def compute_probabilities(model: Model, image: ImageSource, n_jobs: int | None) -> Any:
    """Return the probability of each class, along the last axis."""
    like = np.empty((0, 0, len(model.palette)), np.float32)
    return image.map_pixels(partial(_compute_probabilities, model, n_jobs), model.halo_width, like)


def adapt_model_to_layout[AnyModel: Model](model: AnyModel, data: Pixels) -> AnyModel:
    """Return `model`, without its spatial terms if `data` is a table."""
    return model.drop_neighbors() if data.layout == "table" else model


def match_channels(palette: np.ndarray, raster: Raster) -> np.ndarray:
    """Convert a palette between grey and RGB, to match the channels of `raster`."""
    if (palette.shape[1], raster.n_colors) == (3, 1):
        return round_to(palette @ LUMA_WEIGHTS[:, None], palette.dtype)
    return palette.repeat(3, axis=1) if (palette.shape[1], raster.n_colors) == (1, 3) else palette


def split_into_strips(model: Model, shape: tuple[int, int]) -> list[slice]:
    # Each strip reads `halo_width` extra rows on both sides. `min_rows` bounds that overhead.
    return split_rows(*shape, min_rows=max(1, 10 * model.halo_width))


def label_raster(model: Model, raster: Raster, n_jobs: int | None) -> np.ndarray:
    """Return the ``(h, w)`` labels of a raster."""
    label_strip = model.create_labeler(raster)
    labels = np.empty(raster.shape, np.int32)
    map_on_threads(
        lambda rows: label_strip(rows, labels[rows].ravel()),
        split_into_strips(model, raster.shape),
        n_jobs,
    )
    return labels


def renumber_labels(labels: np.ndarray, numbers: np.ndarray, n_jobs: int | None) -> None:
    """Replace each of the ``(h, w)`` `labels` by ``numbers[label]``, in place."""
    map_on_threads(
        lambda rows: look_up_labels(labels[rows].ravel(), numbers),
        split_rows(*labels.shape),
        n_jobs,
    )


def look_up_labels(labels: np.ndarray, numbers: np.ndarray) -> None:
    """Replace each flat label by ``numbers[label]``, in place and on this thread. -1 is kept."""
    _apply_lookup_table(labels, np.append(-1, numbers).astype(np.int32))


@compiled
def _apply_lookup_table(labels: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(labels)):
        labels[i] = table[np.uint64(labels[i] + 1)]


def _paint_raster(
    model: Model,
    dither: Ditherer | None,
    n_jobs: int | None,
    known_labels: np.ndarray | None,
    raster: Raster,
) -> np.ndarray:
    labels = known_labels if dither is None else dither(raster)
    label_strip = model.create_labeler(raster)
    palette = raster.convert_palette(match_channels(model.palette, raster), model.space.data_range)
    palette = palette[:, : raster.data.shape[2]]
    painted = np.empty_like(raster.data)

    def paint_strip(rows: slice) -> None:
        if labels is None:
            strip_labels = np.empty((rows.stop - rows.start) * raster.shape[1], np.int32)
            label_strip(rows, strip_labels)
        else:
            strip_labels = labels[rows].ravel()
        if raster.valid is not None or palette.shape[1] < painted.shape[2]:
            painted[rows] = raster.data[rows]
        if raster.valid is not None and palette.shape[1] > raster.n_colors:
            painted[rows][raster.data[rows, :, -1] == 0] = 0  # As a palette's transparent entry.
        paint(strip_labels, palette, painted[rows])

    map_on_threads(paint_strip, split_into_strips(model, raster.shape), n_jobs)
    return raster.restore(painted)


def _compute_probabilities(model: Model, n_jobs: int | None, raster: Raster) -> np.ndarray:
    if not (score := getattr(model, "score_classes", None)):  # Its decisions are hard.
        labels = label_raster(model, raster, n_jobs)[..., None]
        return np.where(labels < 0, np.float32(np.nan), labels == np.arange(len(model.palette)))
    result = np.empty((*raster.shape, len(model.palette)), np.float32)

    def fill_strip(rows: slice) -> None:
        labels = np.empty((rows.stop - rows.start) * raster.shape[1], np.int32)
        scores = score(raster, rows, labels)
        scores /= np.where(labels < 0, np.nan, scores.sum(axis=0))
        for label, plane in enumerate(scores):
            result[rows, :, label] = plane.reshape(-1, raster.shape[1])

    map_on_threads(fill_strip, split_into_strips(model, raster.shape), n_jobs)
    return result
