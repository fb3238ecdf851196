"""Read what a file's header declares, without decoding its pixels."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from .decoding import open_reader
from .gdal import GdalReader
from .image import Reader, as_image_file, prefix_errors_with_name, translate_decoder_errors
from .pillow import PillowReader
from .tiff import open_tiff

_EXIF_TIME = re.compile(r"([12]\d{3}):(\d\d):(\d\d) (\d\d:\d\d:\d\d)")


class FileMetadata(NamedTuple):
    """The result of :func:`read_metadata`."""

    is_georeferenced: bool
    software: str
    captured: str | None


def read_metadata(source: Any) -> FileMetadata:
    """Read an image file's header.

    Parameters
    ----------
    source : path or ImageFile
        The file.

    Returns
    -------
    named tuple
        ``is_georeferenced``; ``software``, the program that wrote it, or an empty string;
        and ``captured``, its EXIF capture time in ISO 8601, or None.
    """
    file = as_image_file(source)
    reader = open_reader(file)
    with prefix_errors_with_name(file), translate_decoder_errors():
        tags = _read_tags(reader, Path(file))
    time = _EXIF_TIME.match(str(tags.get("DateTimeOriginal") or tags.get("DateTimeDigitized")))
    offset = re.match(r"[+-]\d\d:\d\d|", str(tags.get("OffsetTimeOriginal")))
    captured = "{}-{}-{}T{}".format(*time.groups()) + offset[0] if time and offset else None
    is_georeferenced = getattr(reader, "georeference", None) is not None
    return FileMetadata(is_georeferenced, str(tags.get("Software", "")), captured)


def _read_tags(reader: Reader, path: Path) -> dict[str, Any]:
    """Return the Software tag and the EXIF tags, by name."""
    if isinstance(reader, PillowReader):
        exif = Image.Image.getexif(reader.image).get_ifd(ExifTags.IFD.Exif)
        return reader.image.info | {ExifTags.TAGS.get(tag, ""): v for tag, v in exif.items()}
    if isinstance(reader, GdalReader):
        tags = {key.removeprefix("EXIF_"): value for key, value in reader.tags.items()}
        return tags | {"Software": tags.get("TIFFTAG_SOFTWARE", tags.get("Software", ""))}
    with open_tiff(path) as tiff:
        page = tiff.pages.first
        return page.tags.valueof("ExifTag", {}) | {"Software": page.software}
