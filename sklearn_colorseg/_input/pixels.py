"""The table of pixels that passes between the steps of a pipeline."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from PIL import Image

from .._files.animation import Timing
from .._numeric.ranges import DataRange, to_rgb8
from .._validation import check_number
from .chunked import ChunkedImage, is_dask_array
from .data_arrays import is_data_array, unwrap_data_array
from .files import map_rasters
from .images import Alpha, read_raster
from .raster import ImageMetadata, Raster
from .source import ImageSource

_PREVIEW_SIDE = 800

Layout = Literal["table", "image", "stack", "collection"]


@dataclass(frozen=True, eq=False, repr=False)
class Pixels:
    """An immutable table of pixels that keeps the layout of its source images.

    :class:`LocalFeatures`, :class:`HilbertSampler` and :class:`PerPixel` return one, and
    every estimator takes one. Make one with :meth:`from_image`.

    ``numpy.asarray(pixels)`` is the table: one row for each pixel, masked or not, with
    its colours and then its features.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg import Pixels
    >>> pixels = Pixels.from_image(np.zeros((40, 60), np.uint8))
    >>> np.asarray(pixels).shape, pixels.to_image().shape
    ((2400, 1), (40, 60, 1))
    """

    images: Sequence[ImageSource]
    layout: Layout
    stack_dimension: Any = None
    """The dimension along which a DataArray holds a stack."""
    timing: Timing | None = None
    """The frame timing, if the stack is an animation."""

    @classmethod
    def from_image(
        cls, image: Any, mask: Any = None, alpha: Alpha = "auto", *, data_range: float | None = None
    ) -> Pixels:
        """Read an array as one image, whatever its shape.

        Parameters
        ----------
        image : array of shape (h, w) or (h, w, c), DataArray, Pillow image or path
            A grey image, or one with any number of bands.
        mask : array of shape (h, w), default=None
            True where a pixel is **left out**, as in :mod:`numpy.ma`.
        alpha : bool or "auto", default="auto"
            Whether the last channel is transparency. With "auto" a file's metadata decides,
            and an array has alpha if it has four channels. Use False for a fourth band
            such as near infrared.
        data_range : float, default=None
            The value of white, such as 4095 for 12 bits. None takes it from a file's
            metadata, or else from the values: see :doc:`/inputs`.

        Returns
        -------
        Pixels
            It shares memory with `image` where it can. A dask array stays lazy.
        """
        if not isinstance(alpha, bool | np.bool_) and alpha != "auto":
            raise ValueError(f"alpha must be True, False or 'auto'; got {alpha!r}.")
        check_number("data_range", data_range, 0, exclude_low=True, allowed_values=[None])
        return read_image(image, mask, alpha, data_range)

    @property
    def rasters(self) -> Sequence[Raster]:
        """Each image in memory. A file may be decoded at each access."""
        return map_rasters(lambda image: image.load(), self.images)

    @property
    def prototype(self) -> Raster:
        """Some pixels with the channels of the first image."""
        return self.images[0].prototype

    @property
    def is_tiled(self) -> bool:
        """Whether the image stays in a large file or on dask, and is read a tile at a time."""
        return self.images[0].is_tiled

    @property
    def shape(self) -> tuple[int, int]:
        """The number of pixels, and of colours plus features."""
        return sum(image.size for image in self.images), self.prototype.n_channels

    @property
    def image_shapes(self) -> list[tuple[int, int]]:
        """The height and width of each image."""
        return [image.shape for image in self.images]

    @property
    def colors(self) -> np.ndarray:
        """The original colours, one row for each pixel."""
        data_range = self.data_range
        colors = [raster.convert_colors(data_range) for raster in self.rasters]
        return np.concatenate(colors).astype(data_range.dtype, copy=False)

    @property
    def data_range(self) -> DataRange:
        """The dtype of the colours and, as ``data_range.white``, their value of white."""
        return DataRange.combine([image.data_range for image in self.images])

    @property
    def n_bands(self) -> int:
        """The number of colour channels, without alpha and features."""
        return self.prototype.n_colors

    @property
    def mask(self) -> np.ndarray:
        """True for each row that is masked, fully transparent or NaN."""
        return np.concatenate([raster.is_masked for raster in self.rasters])

    @property
    def train_rows(self) -> np.ndarray:
        """The rows to train on: a sampler's choice, or all that are not masked."""
        starts = np.cumsum([0, *(image.size for image in self.images)])
        pairs = zip(self.rasters, starts, strict=False)
        return np.concatenate([raster.get_training_rows() + start for raster, start in pairs])

    def to_image(self, values: Any = None) -> Any:
        """Give the table, or any values with one row for each pixel, the images' shape.

        Parameters
        ----------
        values : array of shape (n_pixels, ...), default=None
            For instance the flat labels of an estimator that accepts only tables.

        Returns
        -------
        ndarray or list of ndarray
            One array for an image or a stack, and a list for a collection.
        """
        values = np.asarray(self if values is None else values)
        if len(values) != len(self):
            raise ValueError(f"values has {len(values)} rows, but there are {len(self)} pixels.")
        pairs = zip(split_flat(values, self), self.image_shapes, strict=True)
        return restore_layout([part.reshape(shape + part.shape[1:]) for part, shape in pairs], self)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        first = self.prototype
        columns = [self.colors] if first.uses_colors else []
        if first.features is not None:
            get_factor = self.data_range.get_factor
            features = [
                raster.features
                * np.float32(get_factor(raster.data_range) if first.uses_colors else 1)
                for raster in self.rasters
                if raster.features is not None
            ]
            columns.append(np.concatenate(features, axis=1).T)
        return np.asarray(np.hstack(columns), dtype=dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Act as the table, but keep the image layout when ``FeatureUnion`` joins columns."""
        if function is np.hstack or (function is np.concatenate and kwargs.get("axis") == 1):
            parts = args[0] if args else ()
            if self.layout != "table" and parts and all(map(self._has_same_shapes, parts)):
                groups = zip(*(part.rasters for part in parts), strict=True)
                return replace(self, images=tuple(map(_join_columns, groups)))
        return function(
            *_convert_to_arrays(args), **{key: _convert_to_arrays(v) for key, v in kwargs.items()}
        )

    def _has_same_shapes(self, other: Any) -> bool:
        return isinstance(other, Pixels) and other.image_shapes == self.image_shapes

    def __getitem__(self, key: Any) -> Pixels:
        """Take rows, with their mask, as cross-validation does."""
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        rows = np.arange(len(self))[key]
        if rows.ndim == 1 and np.array_equal(rows, np.arange(len(self))):
            return self
        if rows.ndim != 1 or len(self.images) > 1:
            raise TypeError(
                "Only the rows of one image can be taken from Pixels. Index "
                "numpy.asarray(pixels) instead, or pass a list of images."
            )
        return replace(self, images=(self.rasters[0].take(rows),), layout="table")

    def __repr__(self) -> str:
        n_pixels, n_channels = self.shape
        return f"<Pixels: {self.layout} of {n_pixels} pixels by {n_channels} channels>"

    def _repr_png_(self) -> bytes | None:
        """Show the first image in a notebook, transparent where it is masked."""
        if self.layout == "table" or self.is_tiled:
            return None
        step = 1 + max(self.images[0].shape) // _PREVIEW_SIDE
        raster = self.rasters[0].crop(np.s_[::step, ::step])
        rgb = to_rgb8(raster.data[..., : raster.n_colors], raster.data_range)
        alpha = ~raster.is_masked.reshape(raster.shape) * np.uint8(255)
        Image.fromarray(np.dstack([rgb, alpha])).save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def _convert_to_arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_convert_to_arrays, value))
    return np.asarray(value) if isinstance(value, Pixels) else value


def _join_columns(rasters: Sequence[Raster]) -> Raster:
    """Keep the first raster's colours, and make features of all the other columns."""
    first, *others = rasters
    blocks = [] if first.features is None else [first.features]
    blocks += [np.asarray(Pixels((raster,), "image"), np.float32).T for raster in others]
    if not blocks:
        return first
    features = np.ascontiguousarray(np.concatenate(blocks))
    features[:, first.is_masked] = 0
    sampled_rows = (raster.train_rows for raster in rasters if raster.train_rows is not None)
    return replace(first, features=features, train_rows=next(sampled_rows, None))


def read_image(
    image: Any,
    mask: Any = None,
    alpha: Alpha = "auto",
    white: float | None = None,
    n_jobs: int | None = None,
) -> Pixels:
    """Read an array, a DataArray, a dask array or a whole file as one image."""
    metadata = ImageMetadata()
    if is_data_array(image):
        image, nodata_mask, alpha, stored_white, layout = unwrap_data_array(image, alpha)
        metadata = ImageMetadata(georeference=layout.georeference, data_array_layout=layout)
        white = white or stored_white
        mask = mask.data if is_data_array(mask) else mask
        if nodata_mask is not None and (mask is None or np.shape(mask) == nodata_mask.shape):
            mask = nodata_mask if mask is None else np.logical_or(nodata_mask, mask)
    if is_dask_array(image):
        return Pixels((ChunkedImage(image, mask, alpha, white, metadata),), "image")
    raster = read_raster(image, mask, alpha, white, n_jobs)
    return Pixels(
        (replace(raster, metadata=metadata) if metadata.data_array_layout else raster,), "image"
    )


def transform_images(
    function: Callable[[Raster], Raster], pixels: Pixels, halo_width: int | None = None
) -> Pixels:
    """Apply `function` to each image. With a `halo_width`, a tiled image stays tiled."""
    return replace(
        pixels, images=[image.transform(function, halo_width) for image in pixels.images]
    )


def iterate_images(pixels: Pixels) -> Iterator[ImageSource]:
    """Yield each image, ready for several passes: a file of a collection is decoded once."""
    return (image if image.is_tiled else image.load() for image in pixels.images)


def restore_layout(results: Sequence[Any], like: Pixels, is_painted: bool = False) -> Any:
    """Return one ``(h, w, ...)`` result for each image, in the input's form.

    A result that `is_painted` has the input's own channels and data range.
    """
    layouts = (image.prototype.metadata.data_array_layout for image in like.images)
    results = [
        layout.wrap(result, is_painted) if layout and like.layout != "table" else result
        for result, layout in zip(results, layouts, strict=True)
    ]
    if like.layout == "stack" and like.stack_dimension is not None:
        import xarray

        return xarray.concat(results, like.stack_dimension, coords="different", compat="equals")
    return join_results(results, like.layout)


def split_flat(values: np.ndarray, like: Pixels) -> list[np.ndarray]:
    """Split values with a row for each pixel into a flat part for each image."""
    return np.split(values, np.cumsum([h * w for h, w in like.image_shapes[:-1]], dtype=int))


def split_labels(labels: Any, like: Pixels) -> list[np.ndarray]:
    """Undo :func:`restore_layout` for labels."""
    parts = [labels] if like.layout in ("table", "image") else labels
    pairs = zip(parts, like.image_shapes, strict=True)
    return [np.asanyarray(part).reshape(shape) for part, shape in pairs]


def join_results(results: Sequence[Any], layout: Layout) -> Any:
    """Combine per-image results according to `layout`."""
    if layout == "collection" or (layout == "stack" and isinstance(results[0], Pixels)):
        return list(results)
    if layout == "stack":
        is_masked = any(np.ma.isMaskedArray(result) for result in results)
        return np.ma.stack(results) if is_masked else np.stack(results)
    return results[0][:, 0] if layout == "table" else results[0]
