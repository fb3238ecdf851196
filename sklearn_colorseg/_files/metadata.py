"""Read what a file's header declares, without decoding its pixels."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from .decoding import open_reader
from .forking import delay_forks
from .gdal import GdalReader
from .image import (
    ImageFile,
    Reader,
    as_image_file,
    prefix_errors_with_name,
    translate_decoder_errors,
)
from .pillow import PillowReader
from .text import GIF_SOFTWARE_PREFIX
from .tiff import open_tiff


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
    return parse_metadata(open_reader(file), file)


def parse_metadata(reader: Reader, file: ImageFile) -> FileMetadata:
    with delay_forks(), prefix_errors_with_name(file), translate_decoder_errors():
        tags = _read_tags(reader, Path(file))
    is_georeferenced = getattr(reader, "georeference", None) is not None
    return FileMetadata(is_georeferenced, str(tags.get("Software", "")), _parse_capture_time(tags))


def find_dependencies(source: Any) -> list[Path]:
    """List the other files that belong to an image, and that reading it may open.

    Parameters
    ----------
    source : path or ImageFile
        The file.

    Returns
    -------
    list of pathlib.Path
        Its world file and GDAL sidecars, the sources of a VRT, or an OME-TIFF's other files.
        A file that cannot be read has none.
    """
    pending = [source]
    paths = {Path(source).resolve()}
    while pending:  # The sources of a VRT have dependencies too.
        with suppress(OSError, ValueError, ImportError):
            files = getattr(open_reader(as_image_file(pending.pop())), "files", ())
            new_paths = {Path(file).resolve() for file in files} - paths
            paths |= new_paths
            pending += new_paths
    return sorted(paths - {Path(source).resolve()})


def _parse_capture_time(tags: dict[str, Any]) -> str | None:
    """Return the first valid time, with its own offset. Cameras write blanks for unknown ones."""
    for kind in ("Original", "Digitized"):
        with suppress(OverflowError, ValueError):
            fields = re.findall(r"\d+", str(tags.get(f"DateTime{kind}")))
            year, month, day, hour, minute, second = map(int, fields[:6])
            offset = re.findall(r"^[+-]\d\d:\d\d", str(tags.get(f"OffsetTime{kind}")))
            return datetime(year, month, day, hour, minute, second).isoformat() + "".join(offset)
    return None


def _read_tags(reader: Reader, path: Path) -> dict[str, Any]:
    """Return the Software tag and the EXIF tags, by name."""
    if isinstance(reader, PillowReader):
        exif = Image.Image.getexif(reader.image)
        tags: dict[Any, Any] = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        comment = reader.image.info.get("comment", b"") if reader.image.format == "GIF" else b""
        if comment.startswith(GIF_SOFTWARE_PREFIX):
            line = comment.splitlines()[0].removeprefix(GIF_SOFTWARE_PREFIX)
            tags[ExifTags.Base.Software] = line.decode("latin-1")
        return {ExifTags.TAGS.get(tag, ""): v for tag, v in tags.items()} | reader.image.info
    if isinstance(reader, GdalReader):
        tags = {key.removeprefix("EXIF_"): value for key, value in reader.tags.items()}
        return tags | {"Software": tags.get("TIFFTAG_SOFTWARE", tags.get("Software", ""))}
    with open_tiff(path) as tiff:
        page = tiff.pages.first
        return page.tags.valueof("ExifTag", {}) | {"Software": page.software}
