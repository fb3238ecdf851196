"""Read the formats that Pillow identifies. Use other decoders where it truncates to 8 bits."""

import io
import logging
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .._extras import import_extra
from .._numeric.overrides import SharedOverride
from .bands import expand_depth, mask_nodata, select_bands
from .image import (
    DecodedImage,
    ImageFile,
    RefusedError,
    check_frame_count,
    translate_decoder_errors,
)
from .png_chunks import iterate_chunks
from .profiles import is_valid_profile

_NETPBM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*+)++(\d+)){3}\s")
_NUMERIC_METADATA = ("chromaticity", "cicp", "dpi", "gamma", "icc_profile", "loop", "srgb")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
# A camera's further frames are previews and depth maps.
_CAMERA_FORMATS = ("MPO", "HEIF")


@SharedOverride
@contextmanager
def _no_pillow_pixel_limit() -> Iterator[None]:
    """Pillow's limit rejects 200-megapixel photographs. `check_pixel_count` replaces it."""
    limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None
    yield
    Image.MAX_IMAGE_PIXELS = limit


@SharedOverride
@contextmanager
def _no_interlace_warning() -> Iterator[None]:
    """Imagecodecs triggers this warning of libpng for valid interlaced files."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return "Interlace handling should be turned on" not in record.getMessage()

    logging.getLogger("imagecodecs").addFilter(is_relevant)
    yield
    logging.getLogger("imagecodecs").removeFilter(is_relevant)


class UnknownFormatError(RefusedError):
    """Pillow does not identify the file."""


def open_with_pillow(stream: IO[bytes]) -> Any:
    """Read a file's header."""
    start = stream.read(32)
    stream.seek(0)
    opener: Any = Image.open
    if start[4:8] == b"ftyp" and any(brand in start for brand in _HEIC_BRANDS):
        opener = import_extra("pillow_heif", "files", "Reading HEIC").HeifImageFile
    with translate_decoder_errors(), _no_pillow_pixel_limit:
        try:
            return opener(stream)
        except UnidentifiedImageError:
            raise UnknownFormatError(
                "is not an image in a known format, or its header is damaged."
            ) from None


def open_with_metadata(content: bytes) -> Any:
    """Read a file's header, and add the chunks of a PNG that Pillow's ``info`` would lack."""
    image = open_with_pillow(io.BytesIO(content))
    if image.format == "PNG":
        # Pillow stores a text chunk under its keyword, which may be that of other metadata.
        for key in _NUMERIC_METADATA:
            if isinstance(image.info.get(key), str):
                del image.info[key]
        chunks = dict(iterate_chunks(content))
        if b"eXIf" in chunks:
            image.info["exif"] = chunks[b"eXIf"]
        # An ICC profile converts the colours to sRGB, which cICP then no longer describes.
        if b"cICP" in chunks and not is_valid_profile(image.info.get("icc_profile")):
            image.info["cicp"] = chunks[b"cICP"]
    return image


def get_orientation(image: Any) -> int | None:
    # The base class's method reads the metadata without decoding the pixels.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


def is_lossy_webp(content: bytes) -> bool:
    start = 12
    while start + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, start)
        if name in (b"VP8 ", b"VP8L"):
            return bool(name == b"VP8 ")
        start += 8 + size + size % 2
    return False


class PillowReader:
    """Decodes the whole image, whichever window is requested."""

    def __init__(self, source: Path | bytes | Image.Image, file: ImageFile, is_mask: bool) -> None:
        self._source = source
        self._file = file
        self._is_mask = is_mask
        self.image: Any = source
        if isinstance(source, Image.Image):
            self._read_header()
        else:
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
                self.image = open_with_pillow(stream)
                self._read_header()

    def _read_header(self) -> None:
        self.shape = self.block_shape = self.image.height, self.image.width
        self.pixel_bytes = 4
        self.frame_count = 1
        if self.image.format not in _CAMERA_FORMATS:
            with translate_decoder_errors(), _no_pillow_pixel_limit:
                self.frame_count = getattr(self.image, "n_frames", 1)

    def read(self, rows: range, columns: range, n_jobs: int | None = 1) -> DecodedImage:
        check_frame_count(self.frame_count)
        content = self._source
        image = self.image
        if isinstance(content, Image.Image):
            content = b""
        else:
            content = content if isinstance(content, bytes) else content.read_bytes()
            image = open_with_metadata(content)
        is_large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or 0)
        with (
            translate_decoder_errors(),
            _no_pillow_pixel_limit if is_large else nullcontext(),
        ):
            decoded = _decode_high_bit_depth(image, content, self._is_mask) if content else None
            if decoded is None:
                image.load()
            orientation = get_orientation(image)
        if decoded is None:
            decoded = _convert_to_array(image)
        alpha_index = decoded.array.shape[2] - 1 if decoded.has_alpha else None
        decoded = decoded._replace(
            nodata_mask=mask_nodata(decoded.array, self._file, alpha_index),
            is_lossy=image.format in _LOSSY_FORMATS
            or (image.format == "WEBP" and is_lossy_webp(content)),
            orientation=orientation,
            indices=np.asarray(image) if self._is_mask and image.mode == "P" else None,
        )
        return select_bands(decoded, self._file.bands, alpha_index)


def _convert_to_array(image: Image.Image) -> DecodedImage:
    """Resolve any palette or colour key of a loaded image."""
    info = image.info
    if image.mode not in ("1", "L", "I", "F") and not image.mode.startswith("I;16"):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        if image.mode not in ("LA", "CMYK", mode):
            image = image.convert(mode)
        return DecodedImage(
            np.array(image), image.mode[-1] == "A", info, is_cmyk=image.mode == "CMYK"
        )
    grey = np.array(image.convert("L") if image.mode == "1" else image)[..., None]
    if "transparency" not in info:
        return DecodedImage(grey, False, info)
    alpha = (grey != info["transparency"]) * grey.dtype.type(np.iinfo(grey.dtype).max)
    return DecodedImage(np.dstack([grey, alpha]), True, info)


def _decode_high_bit_depth(image: Any, content: bytes, is_mask: bool) -> DecodedImage | None:
    """Decode a format that may have over 8 bits a sample. Return None if Pillow should."""
    info = image.info
    bit_count = 16
    white = None
    if image.format == "PNG" and not (is_mask and image.mode == "P"):
        with _no_interlace_warning:
            array = imagecodecs.png_decode(content)  # Also twice as fast as Pillow at 8 bits.
    elif image.format == "PPM" and (header := _NETPBM_HEADER.match(content)):
        if (maximum := int(header[2])) < 256 and not is_mask:  # Pillow would rescale indices.
            return None
        samples = content[header.end() :]
        shape = (image.height, image.width, len(image.getbands()))
        if header[1] in b"56":
            array = np.frombuffer(samples, ">u2" if maximum > 255 else "u1", np.prod(shape))
        else:
            array = np.array(re.sub(rb"#.*", b"", samples).split()[: np.prod(shape)])
        # Cameras store 12-bit data with a maxval of 65535, so that value does not set `white`.
        array = array.astype(np.min_scalar_type(maximum)).reshape(shape)
        white = maximum if maximum < 65535 else None
    elif image.format == "AVIF" and (flags := re.search(rb"av1C..(.)", content, re.DOTALL)):
        if not flags[1][0] & 0x40:  # The AV1 configuration's high_bitdepth flag.
            return None
        array = imagecodecs.avif_decode(content)
        bit_count = 12 if flags[1][0] & 0x20 else 10
    elif image.format == "HEIF" and info.get("bit_depth", 8) > 8:
        heif = import_extra("pillow_heif", "files", "Reading HEIC")
        array = np.array(heif.open_heif(content, convert_hdr_to_8bit=False))
        white = 65535
    elif image.format == "SGI" and content[3] > 1:
        raise RefusedError("has 16 bits a sample, which cannot be read from SGI. Save it as PNG.")
    else:
        return None
    array = np.atleast_3d(array)
    decoded = DecodedImage(array, array.shape[2] in (2, 4), info, white=white)
    return expand_depth(decoded, bit_count, is_mask)
