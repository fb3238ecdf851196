"""List the image files in a directory."""

import os
from functools import cache
from pathlib import Path

from PIL import Image

# Pillow identifies these formats, but has no decoder of its own for them.
_UNDECODED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}


@cache
def get_image_suffixes() -> frozenset[str]:
    formats = Image.registered_extensions()
    suffixes = {suffix for suffix, name in formats.items() if name not in _UNDECODED_FORMATS}
    suffixes -= {".pdf", ".palm"}  # Pillow only writes these.
    return frozenset(suffixes | {".heic", ".heif", ".img", ".vrt", ".bil", ".bsq", ".bip", ".svs"})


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
        In sorted order.
    """
    paths = []
    for path in sorted(Path(directory).iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            paths += (
                find_images(path, recursive=True) if recursive and not path.is_symlink() else []
            )
        elif path.suffix.lower() in get_image_suffixes():
            paths.append(path)
    return paths
