"""The interface of one image, whether it is in memory, in a file's windows or on dask."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._numeric.labels import labels_to_mask
from .._numeric.ranges import DataRange

if TYPE_CHECKING:
    from .raster import Raster


class Tile(NamedTuple):
    """The row and column ranges of a tile, without and with its halo."""

    rows: range
    columns: range
    padded_rows: range
    padded_columns: range
    key: tuple[int, int] = (0, 0)
    """Differs between the tiles of an image, to seed their random numbers."""

    @property
    def slices(self) -> tuple[slice, slice]:
        """Selects the tile from the whole image."""
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)

    @property
    def core(self) -> tuple[slice, slice]:
        """Selects the tile from its pixels with their halo."""
        top = self.rows.start - self.padded_rows.start
        left = self.columns.start - self.padded_columns.start
        return slice(top, top + len(self.rows)), slice(left, left + len(self.columns))

    def subsample(self, step: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """Return the slices of the tile and of ``image[::step, ::step]`` that correspond."""
        spans = self.rows, self.columns
        return (
            tuple(slice(-span.start % step, None, step) for span in spans),
            tuple(slice(-(-span.start // step), -(-span.stop // step)) for span in spans),
        )


def make_tile(rows: range, columns: range, shape: tuple[int, int], halo_width: int = 0) -> Tile:
    padded_rows, padded_columns = (
        range(max(span.start - halo_width, 0), min(span.stop + halo_width, size))
        for span, size in zip((rows, columns), shape, strict=True)
    )
    return Tile(rows, columns, padded_rows, padded_columns, (rows.start, columns.start))


def split_into_tiles(
    shape: tuple[int, int], tile_shape: tuple[int, int], halo_width: int = 0
) -> list[Tile]:
    """Cover an image with tiles, row by row."""
    rows, columns = (
        [range(size)[start : start + side] for start in range(0, size, side)]
        for size, side in zip(shape, tile_shape, strict=True)
    )
    return [make_tile(row, column, shape, halo_width) for row in rows for column in columns]


class ImageSource:
    """One image. These methods take it as a single tile, and tiled images override them."""

    is_tiled = False
    shape: tuple[int, int]
    n_valid: int
    """The number of pixels that are not masked. A tiled image does not know it."""
    data_range: DataRange
    prototype: Raster
    """At least one pixel, with the image's dtype, channels and metadata."""

    def load(self, n_jobs: int | None = None) -> Raster:
        """Return the whole image."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def thumbnail(self) -> Raster:
        """The pixels from which `Raster.sample_grid` chooses, at most about a million."""
        raster = self.load()
        step = get_grid_step(self.shape)
        return raster.crop(np.s_[::step, ::step]) if step > 1 else raster

    def sample_grid(self) -> np.ndarray:
        return self.thumbnail.sample_grid()

    def sample_evenly(self, count: int) -> Raster:
        return self.thumbnail.sample_evenly(count)

    def prefetch(self, n_jobs: int | None = None) -> ImageSource:
        """Load the image if it would otherwise be decoded in windows at each use."""
        return self

    def check_alpha(self) -> None:
        """Refuse a fourth channel that was taken for alpha unseen, and proves to be a band."""

    def transform(
        self, function: Callable[[Raster], Raster], halo_width: int | None, is_masking: bool = False
    ) -> ImageSource:
        """Add features or, if `is_masking`, mask pixels. No `halo_width` needs the whole image."""
        return function(self.load())

    def map_tiles[Result](
        self,
        function: Callable[[Tile, Raster], Result],
        stage: str,
        halo_width: int = 0,
        n_jobs: int | None = None,
    ) -> Iterator[Result]:
        """Call `function` on each tile and its pixels with their halo. `stage` names the pass."""
        spans = range(self.shape[0]), range(self.shape[1])
        yield function(Tile(*spans, *spans), self.load(n_jobs))

    def reduce_tiles[Result](
        self,
        function: Callable[[Tile, Raster, np.ndarray | None], Result],
        merge: Callable[[list[Result], tuple[int, int]], Result],
        weights: Any,
        stage: str,
        halo_width: int = 0,
        n_jobs: int | None = None,
    ) -> Iterator[Result]:
        """Like `map_tiles`, with each tile's weights. Remote workers may `merge` the results."""
        return self.map_tiles(
            lambda t, raster: function(t, raster, weights), stage, halo_width, n_jobs
        )

    def map_pixels(
        self, function: Callable[[Raster], np.ndarray], halo_width: int, like: Any = None
    ) -> Any:
        """Return a value for each pixel, lazily on dask.

        `like` has the result's dtype and any third axis. None is for a painted image.
        """
        return function(self.load())

    def map_labels(
        self, function: Callable[[Raster], np.ndarray], halo_width: int, classes: np.ndarray | None
    ) -> Any:
        """Return each pixel's label or, with `classes`, the class that it stands for."""
        labels = self.map_pixels(function, halo_width, np.empty((0, 0), np.int32))
        return labels if classes is None else self._look_up_classes(labels, classes)

    def _look_up_classes(self, labels: Any, classes: np.ndarray) -> Any:
        return labels_to_mask(labels, classes)


def get_grid_step(shape: tuple[int, int]) -> int:
    """Return the step of the fine grid in `Raster.sample_grid`."""
    return max(1, int((shape[0] * shape[1]) ** 0.5) // 512)
