"""The options, result type, protocol and errors that all readers share."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from .._validation import check_number
from .georeference import Georeference

type PathOrImage = str | os.PathLike[str] | Image.Image

DEFAULT_MAX_PIXELS = 1_000_000_000
MAX_PIXELS_ENV_VAR = "COLORSEG_MAX_PIXELS"
OUTPUT_FORMATS = {".png": "PNG", ".gif": "GIF", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}
"""The formats that keep colours and labels exactly."""


@dataclass(frozen=True)
class ImageFile:
    """The path of an image, with options for reading it. It is accepted wherever a path is.

    Parameters
    ----------
    path : path
        The file.
    bands : list of int, default=None
        The bands to keep, counted from 1 as in the file. None keeps them all.
    nodata : float, default=None
        A value that marks missing pixels, in addition to any that the file declares.
    data_range : float, default=None
        The value of white. None takes it from the file's metadata, or else its values.
    max_pixels : int, default=None
        A file that declares more pixels is refused before it is decoded. None takes the
        environment variable ``COLORSEG_MAX_PIXELS``, or else 1,000,000,000.
    alpha : bool, default=None
        Whether a band that is tagged as alpha is transparency. None checks its values.
    as_stored : bool, default=False
        Whether to ignore the band order, scale and offset that a GeoTIFF declares.
    as_rgb : bool, default=False
        Whether to give a grey image three channels, for use together with colour images.

    Examples
    --------
    >>> from sklearn_colorseg.io import ImageFile
    >>> mosaic = ImageFile("mosaic.tif", bands=[3, 2, 1], nodata=0)
    >>> clusterer.fit(mosaic)  # doctest: +SKIP
    """

    path: Any
    _: KW_ONLY
    bands: Sequence[int] | None = None
    nodata: float | None = None
    data_range: float | None = None
    max_pixels: float | None = None
    alpha: bool | None = None
    as_stored: bool = False
    as_rgb: bool = False

    def __post_init__(self) -> None:
        bands = np.asarray([1] if self.bands is None else self.bands)
        if not (bands.ndim == 1 and bands.dtype.kind in "ui" and bands.min() >= 1):
            raise ValueError(
                f"bands must be a list of band numbers, counted from 1; got {self.bands!r}."
            )
        check_number("data_range", self.data_range, 0, exclude_low=True, allowed_values=[None])

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return get_source_name(self.path)


def as_image_file(source: Any, **options: Any) -> ImageFile:
    """Add options to a path, a Pillow image or an ImageFile. None leaves an option as it is."""
    file = source if isinstance(source, ImageFile) else ImageFile(source)
    return replace(file, **{name: value for name, value in options.items() if value is not None})


class DecodedImage(NamedTuple):
    """The pixels of a file, or of a window of it, and what the file declares about them."""

    array: np.ndarray
    """Shape (h, w, c), with any alpha last."""
    has_alpha: bool
    info: dict[Any, Any]
    """Metadata under Pillow's keys, such as "icc_profile" and "dpi", and "cicp"."""
    nodata_mask: np.ndarray | None = None
    """Shape (h, w). True where a pixel is missing."""
    white: float | None = None
    """The value of full intensity, if the metadata gives one."""
    is_lossy: bool = False
    is_cmyk: bool = False
    orientation: int | None = None
    """The EXIF orientation of the stored pixels."""
    georeference: Georeference | None = None
    indices: np.ndarray | None = None
    """Each pixel's palette index, if a palette file was read as a mask."""

    def to_masked_array(self) -> np.ndarray:
        """Return the array, masked if any pixel is missing."""
        if self.nodata_mask is None:
            return self.array
        mask = self.nodata_mask[..., None].repeat(self.array.shape[2], axis=2)
        return np.ma.masked_array(self.array, mask)


class Reader(Protocol):
    """Decodes windows of one file. Several threads may call `read` at once."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    """The smallest window that can be decoded by itself."""
    pixel_bytes: int

    def read(self, rows: range, columns: range, n_jobs: int | None = 1) -> DecodedImage: ...


class RefusedError(ValueError):
    """A file that cannot or should not be read. The message follows the file's name."""


def check_pixel_count(
    shape: tuple[int, int], limit: float | None, default: float | None = None
) -> None:
    if limit is None:
        limit = float(os.environ.get(MAX_PIXELS_ENV_VAR, default or DEFAULT_MAX_PIXELS))
    if shape[0] * shape[1] > limit:
        raise RefusedError(
            f"declares {shape[1]} x {shape[0]} pixels, more than the limit of {limit:,.0f}. "
            f"Raise the limit with the environment variable {MAX_PIXELS_ENV_VAR}, with "
            "read_image(max_pixels=...) or with the command's --max-pixels."
        )


def check_frame_count(frame_count: int) -> None:
    if frame_count > 1:
        raise RefusedError(
            f"has {frame_count} frames or pages. If they are the bands of one TIFF, choose them "
            "with bands= or --bands, as in --bands 1,2,3. Otherwise save each as its own file."
        )


def get_source_name(source: Any) -> str:
    """Return the name of a path or a Pillow image, for use in messages."""
    source = source.path if isinstance(source, ImageFile) else source
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    return str(getattr(source, "filename", "") or "The image")


@contextmanager
def prefix_errors_with_name(source: Any) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise ValueError(f"{get_source_name(source)} {error}") from error.__cause__


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Turn the many exception types that a decoder raises on bad bytes into RefusedError."""
    try:
        yield
    except ImportError, MemoryError, RefusedError:
        raise
    except NotImplementedError as error:
        raise RefusedError(f"is stored in a way that cannot be read: {error}") from error
    except Exception as error:
        # An errno means a file system error, except EINVAL from a seek to a bad offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise RefusedError(f"is damaged or truncated: {error.__cause__ or error}") from error
