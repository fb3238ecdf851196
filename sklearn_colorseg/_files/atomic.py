"""Replace a file atomically."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .gdal import SIDECAR_SUFFIXES


@contextmanager
def replace_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write, and move it to `path` if no exception is raised.

    All functions that save a file use this, so a failed save leaves the old file intact. An
    existing file's permissions are kept, and a symbolic link is written through.

    Parameters
    ----------
    path : path
        The file to create or replace. If the temporary path is not written, it is unchanged.

    Yields
    ------
    pathlib.Path
        A path with the same name, in a hidden directory that is removed afterwards.

    Examples
    --------
    >>> from sklearn_colorseg.io import replace_file
    >>> with replace_file("cover.csv") as temporary_path:  # doctest: +SKIP
    ...     table.to_csv(temporary_path)
    """
    path, target, directory = Path(path), Path(os.path.realpath(path)), None
    is_stream = path.exists() and not (path.is_file() or path.is_dir())
    try:
        directory = tempfile.mkdtemp(prefix=".colorseg-", dir=None if is_stream else target.parent)
        temporary_path = Path(directory, path.name)
        yield temporary_path
        if not temporary_path.exists():
            return
        if is_stream:  # A rename would replace the device or pipe itself.
            path.write_bytes(temporary_path.read_bytes())
            return
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
        if path.suffix.lower() in (".tif", ".tiff"):  # Remove stale GDAL sidecars.
            for suffix in SIDECAR_SUFFIXES:
                Path(f"{path}{suffix}").unlink(missing_ok=True)
    except OSError as error:
        is_other_file = error.filename and ".colorseg-" not in str(error.filename)
        if error.errno is None or is_other_file:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if directory:
            shutil.rmtree(directory, ignore_errors=True)


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    with replace_file(path) as temporary_path:
        temporary_path.write_bytes(content)
