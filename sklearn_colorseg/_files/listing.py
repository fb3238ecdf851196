"""List the entries of a directory, and give the reason for each that is left out."""

import logging
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image

from .._validation import check_option
from .image import OUTPUT_FORMATS
from .metadata import read_metadata

EARLIER_OUTPUT = "as an earlier output of colorseg"

_logger = logging.getLogger(__name__)

# Pillow identifies these formats, but has no decoder of its own for them.
_UNDECODED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}


@cache
def get_image_suffixes() -> frozenset[str]:
    formats = Image.registered_extensions()
    suffixes = {suffix for suffix, name in formats.items() if name not in _UNDECODED_FORMATS}
    suffixes -= {".pdf", ".palm"}  # Pillow only writes these.
    return frozenset(suffixes | {".heic", ".heif", ".img", ".vrt", ".bil", ".bsq", ".bip", ".svs"})


class Listing(NamedTuple):
    """The result of :func:`list_directory`. Each entry is in exactly one field."""

    paths: list[Path]
    skipped: dict[Path, str]
    errors: dict[Path, OSError]


def list_directory(
    directory: str | os.PathLike[str],
    *,
    select: Literal["photographs", "images", "all"] = "photographs",
    recursive: bool = False,
    output_directories: Sequence[str | os.PathLike[str]] = (),
) -> Listing:
    """List a directory as the commands do, with the reason for each entry that is left out.

    Parameters
    ----------
    directory : path
        Links to directories in it are not followed.
    select : {"photographs", "images", "all"}, default="photographs"
        "images" takes what is not hidden and has the suffix of a readable format. "photographs"
        also skips the masks, overlays, sheets and palettes that this package wrote. "all" takes
        every file and link and, if `recursive`, every subdirectory.
    recursive : bool, default=False
        Whether to list its subdirectories too.
    output_directories : list of paths, default=()
        Where the caller will write. In one that is `directory` or lies inside it, "photographs"
        also skips quantized images. "all" skips such a subdirectory whole.

    Returns
    -------
    named tuple
        ``paths``, in sorted order; ``skipped``, a dict from each other entry to the reason; and
        ``errors``, a dict from each entry that cannot be listed to its ``OSError``.
    """
    check_option("select", select, ("photographs", "images", "all"))
    outputs = [path for path in output_directories if os.path.isdir(path)]
    listing = Listing([], {}, {})
    pending = [(Path(directory), False)]
    while pending:
        path, is_in_output = pending.pop()
        is_root = path == Path(directory)
        try:
            is_directory = is_root or stat.S_ISDIR(path.lstat().st_mode)
            is_in_output |= is_directory and any(map(path.samefile, outputs))
            if not is_root and (reason := _get_skip_reason(path, select, recursive, is_in_output)):
                listing.skipped[path] = reason
                continue
            if is_directory:
                pending += [(child, is_in_output) for child in sorted(path.iterdir(), reverse=True)]
            if not is_directory or (select == "all" and not is_root):
                listing.paths.append(path)
        except OSError as error:
            listing.errors[path] = error
    return listing


def _get_skip_reason(path: Path, select: str, recursive: bool, is_in_output: bool) -> str | None:
    if select != "all" and path.name.startswith("."):
        return "as hidden"
    if os.path.isdir(path) and path.is_symlink():
        return None if select == "all" else "as a link to a directory"
    if os.path.isdir(path):
        if is_in_output and select == "all":
            return "as the output directory"
        return None if recursive else "as a subdirectory in a run that is not recursive"
    if select != "all" and path.suffix.lower() not in get_image_suffixes():
        return "with no image suffix"
    if select == "photographs" and path.suffix.lower() in (*OUTPUT_FORMATS, ".jpg", ".jpeg"):
        with suppress(OSError, ValueError, ImportError):  # A bad file is reported when it is read.
            program, kind, *_ = *read_metadata(path).software.split(), "", ""
            if program == "colorseg" and (is_in_output or kind not in ("", "quantize")):
                return EARLIER_OUTPUT
    return None


def find_images(directory: str | os.PathLike[str], *, recursive: bool = False) -> list[Path]:
    """List the files in a directory that have the suffix of a readable image format.

    Parameters
    ----------
    directory : path
        Hidden files and hidden directories in it are skipped.
    recursive : bool, default=False
        Whether to list its subdirectories too. Links to directories are not followed.

    Returns
    -------
    list of pathlib.Path
        In sorted order. :func:`list_directory` can also leave out this package's results.
    """
    return get_complete_paths(list_directory(directory, select="images", recursive=recursive))


def find_photographs(directory: str | os.PathLike[str]) -> list[Path]:
    """List the images that a directory stands for as an input, and log the results among them."""
    listing = list_directory(directory)
    if names := [path.name for path, reason in listing.skipped.items() if reason == EARLIER_OUTPUT]:
        _logger.warning("Skipped in %s, %s: %s", directory, EARLIER_OUTPUT, ", ".join(names))
    return get_complete_paths(listing)


def get_complete_paths(listing: Listing) -> list[Path]:
    if listing.errors:
        raise next(iter(listing.errors.values()))
    return listing.paths
