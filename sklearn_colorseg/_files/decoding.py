"""Select a file's reader, convert its pixels to sRGB and apply its EXIF orientation."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._numeric.ranges import get_full_scale
from . import jpeg2000
from .forking import delay_forks
from .gdal import GdalReader, get_georeference, has_sidecar, open_dataset
from .image import (
    DecodedImage,
    ImageFile,
    Reader,
    RefusedError,
    as_image_file,
    check_pixel_count,
    prefix_errors_with_name,
    translate_decoder_errors,
)
from .pillow import PillowReader, UnknownFormatError
from .profiles import convert_to_srgb
from .tiff import SIGNATURES, TiffReader, open_tiff, uses_gdal_features
from .tiff_pages import find_image_pages

_GDAL_FORMATS = ("PNG", "JPEG", "MPO", "GIF", "BMP", "WEBP")
# Pillow opens these with less than the file's depth or bands.
_REREAD_FORMATS = ("PNG", "TIFF", "PPM", "JPEG2000", "AVIF")


def decode(source: Any, is_mask: bool = False, n_jobs: int | None = None) -> DecodedImage:
    """Read all of a path, a Pillow image or an ImageFile.

    The values of a mask stand for classes, so no profile, scale or inversion applies to them.
    """
    file = as_image_file(source)
    return read_full_image(open_reader(file, is_mask), file, is_mask, n_jobs)


def read_full_image(
    reader: Reader, file: ImageFile, is_mask: bool, n_jobs: int | None
) -> DecodedImage:
    with prefix_errors_with_name(file):
        check_pixel_count(reader.shape, file.max_pixels)
    return read_window(
        reader, file, range(reader.shape[0]), range(reader.shape[1]), is_mask, n_jobs
    )


def read_window(
    reader: Reader,
    file: ImageFile,
    rows: range,
    columns: range,
    is_mask: bool = False,
    n_jobs: int | None = 1,
) -> DecodedImage:
    """Decode the stored `rows` and `columns`, and apply the profile and the orientation."""
    with delay_forks(), prefix_errors_with_name(file):
        image = reader.read(rows, columns, n_jobs)
        profile = None if is_mask else image.info.get("icc_profile")
        array = convert_to_srgb(image.array, image.has_alpha, image.is_cmyk, profile)
    if file.as_rgb and array.shape[2] - image.has_alpha == 1:
        array = array.take([0, 0, *range(array.shape[2])], axis=2)
    white = image.white
    if white is None and (profile or "cicp" in image.info) and array.dtype.kind == "u":
        white = get_full_scale(array.dtype)
    array = apply_orientation(array, image.orientation)
    nodata_mask, indices = (
        None if values is None else apply_orientation(values, image.orientation)
        for values in (image.nodata_mask, image.indices)
    )
    return image._replace(
        array=array,
        info=orient_resolution(image.info, image.orientation),
        nodata_mask=nodata_mask,
        indices=indices,
        white=file.data_range or white,
    )


def apply_orientation(array: np.ndarray, orientation: int | None) -> Any:
    """Rotate or mirror stored pixels as an EXIF orientation says."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return array if array.flags.c_contiguous else array.copy()


def orient_resolution(info: dict[Any, Any], orientation: int | None) -> dict[Any, Any]:
    """Swap the horizontal and vertical resolution if `orientation` swaps the axes."""
    is_transposed = orientation in (5, 6, 7, 8) and info.get("dpi")
    return info | {"dpi": info["dpi"][::-1]} if is_transposed else info


def open_reader(file: ImageFile, is_mask: bool = False) -> Reader:
    """Select the reader for `file`. This parses its header."""
    with delay_forks(), prefix_errors_with_name(file):
        if not isinstance(image := file.path, Image.Image):
            return _choose_reader(check_regular_file(Path(os.fspath(file))), file, is_mask)
        # Pillow clears `readonly` when it loads or changes the pixels.
        stream = getattr(image, "fp", None)
        if stream and image.readonly and image.format in _REREAD_FORMATS and not image.tell():
            if os.path.isfile(path := getattr(image, "filename", "")):
                return _choose_reader(Path(os.fsdecode(path)), file, is_mask)
            stream.seek(0)
            return _choose_reader(stream.read(), file, is_mask)
        return PillowReader(image, file, is_mask)


def check_regular_file(path: Path) -> Path:
    path.stat()
    if not path.is_file():  # Opening a pipe would block until it has a writer.
        raise ValueError(f"{path} is not a regular file.")
    return path


def _choose_reader(source: Path | bytes, file: ImageFile, is_mask: bool) -> Reader:
    header = source
    is_gdal_file = False
    if isinstance(source, Path):
        with source.open("rb") as stream:
            header = stream.read(8)
            is_gdal_file = has_sidecar(source)
    assert isinstance(header, bytes)

    if header.startswith(SIGNATURES):
        with open_tiff(source) as tiff:
            pages = find_image_pages(tiff, allows_pages=file.bands is not None)
            is_first_page = len(pages) == 1 and pages[0].offset == tiff.pages.first.offset
            with translate_decoder_errors():
                is_gdal_file = is_gdal_file or uses_gdal_features(tiff)
        if not is_gdal_file:
            return TiffReader(source, file, is_mask)
        if is_first_page:
            return GdalReader(source, file, is_mask)
        with translate_decoder_errors(), open_dataset(source) as dataset:
            georeference = get_georeference(dataset)
        return TiffReader(source, file, is_mask, georeference)  # GDAL reads the first page only.

    if header.startswith(jpeg2000.SIGNATURES):
        color_space, profile = jpeg2000.read_color_box(source)
        if color_space != jpeg2000.YCC:  # GDAL does not convert those colours.
            return GdalReader(source, file, is_mask, color_space == jpeg2000.CMYK, profile)
    try:
        reader = PillowReader(source, file, is_mask)
    except UnknownFormatError:  # GDAL has other geospatial formats, such as ENVI and VRT.
        with suppress(RefusedError):
            if (gdal_reader := GdalReader(source, file, is_mask)).georeference:
                return gdal_reader
        raise
    # GDAL would read only the first frame of an animation.
    if is_gdal_file and reader.frame_count == 1 and reader.image.format in _GDAL_FORMATS:
        return GdalReader(source, file, is_mask)
    return reader
