"""Replace a file atomically."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SIDECAR_SUFFIXES = (".aux.xml", ".ovr", ".msk")


@contextmanager
def replace_file(
    path: str | os.PathLike[str], *, copy_of: str | os.PathLike[str] | None = None
) -> Iterator[Path]:
    """Yield a temporary path to write, and move it to `path` if no exception is raised.

    All functions that save a file use this, so a failed save leaves the old file intact. An
    existing file's owner, group and permissions are kept, and a symbolic link is written
    through. A TIFF's new sidecars replace all those of :func:`find_sidecars`.

    Parameters
    ----------
    path : path
        The file to create or replace. If the temporary path is not written, it is unchanged.
    copy_of : path, default=None
        The original, if `path` is part of a copied tree. The file then gets its permissions,
        a link at `path` is itself replaced, and no sidecar is touched.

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
    path = Path(path)
    target = path if copy_of else Path(os.path.realpath(path))
    is_stream = not copy_of and path.exists() and not (path.is_file() or path.is_dir())
    try:
        with _create_temporary_directory(None if is_stream else target.parent) as directory:
            temporary_path = Path(directory, path.name)
            yield temporary_path
            if not os.path.lexists(temporary_path):
                return
            if is_stream:  # A rename would replace the device or pipe itself.
                path.write_bytes(temporary_path.read_bytes())
                return
            if not temporary_path.is_symlink():
                _copy_permissions(Path(copy_of or target), temporary_path)
            temporary_path.replace(target)
            # GDAL looks for a sidecar under the name that it opens, which may be the link's.
            for name in () if copy_of else {path, target}:
                for sidecar in find_sidecars(name):
                    sidecar.unlink()
                for sidecar in find_sidecars(temporary_path):
                    shutil.copyfile(sidecar, f"{name}{sidecar.name.removeprefix(path.name)}")
    except OSError as error:
        is_other_file = error.filename and ".colorseg-" not in str(error.filename)
        if error.errno is None or is_other_file:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def find_sidecars(path: str | os.PathLike[str]) -> list[Path]:
    """List the files in which GDAL keeps a TIFF's further metadata, overviews and mask.

    Parameters
    ----------
    path : path
        It need not exist. A file of another format has no such files.

    Returns
    -------
    list of pathlib.Path
        Those that exist. They would be stale if the TIFF were replaced without them.
    """
    if not (name := os.fspath(path)).lower().endswith((".tif", ".tiff")):
        return []
    return [Path(name + suffix) for suffix in _SIDECAR_SUFFIXES if os.path.lexists(name + suffix)]


@contextmanager
def _create_temporary_directory(parent: Path | None) -> Iterator[str]:
    """Like ``TemporaryDirectory``, whose recursive removal costs as much as writing an icon."""
    directory = tempfile.mkdtemp(prefix=".colorseg-", dir=parent)
    try:
        yield directory
    finally:
        try:
            os.rmdir(directory)
        except OSError:
            shutil.rmtree(directory, ignore_errors=True)


def _copy_permissions(source: Path, target: Path) -> None:
    if not source.exists():
        return
    status = source.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # That needs membership of the group, or root.
            os.chown(target, *owner)
    shutil.copymode(source, target)


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    with replace_file(path) as temporary_path:
        temporary_path.write_bytes(content)
