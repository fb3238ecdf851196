"""Protect existing files: inputs are never replaced, and other files only with ``--force``."""

import filecmp
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_temporary_directories: set[Path] = set()
_temporary_lock = threading.Lock()


class ExistsError(ValueError):
    """A file exists at the path of an output."""


class Writer:
    def __init__(self, inputs: Iterable[Path], force: bool) -> None:
        self._inputs = {_get_identity(path) for path in inputs if path.exists()}
        self.force = force

    def check(self, target: Path, resumes: bool = False) -> None:
        """Refuse a target. With `resumes` a file may exist, if it proves to be the same."""
        if target.exists() and _get_identity(target) in self._inputs:
            raise ValueError(
                f"{target} is an input, and is never overwritten. Choose another output."
            )
        if target.is_dir():
            raise ValueError(f"{target} is a directory.")
        if os.path.lexists(target) and not self.force and not (resumes and target.is_file()):
            raise ExistsError(f"{target} exists. Pass --force to replace it.")

    @contextmanager
    def create(self, target: Path, resumes: bool = False, replaces: bool = False) -> Iterator[Path]:
        """Give a temporary path to write, which then becomes `target` if that is allowed."""
        from ..io import replace_file

        target.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with _temporary_lock:  # After an interruption, no thread may start another file.
                path = stack.enter_context(replace_file(target))
                _temporary_directories.add(path.parent)
            yield path
            if resumes and path.exists() and target.is_file() and filecmp.cmp(path, target, False):
                path.unlink()
            elif path.exists():
                self.check(target, replaces)
        _temporary_directories.discard(path.parent)


def remove_temporary_files() -> None:
    """Remove the half-written files, and block new ones. The process is about to exit."""
    _temporary_lock.acquire()
    for directory in list(_temporary_directories):
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def lock_directory(directory: Path, is_exclusive: bool) -> Iterator[None]:
    """Wait for other runs that write to a directory. The lock ends with the process."""
    if os.name == "posix":
        import fcntl

        descriptor = os.open(directory, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH)
    else:  # Windows cannot lock a directory, but deletes such a file when it is closed.
        flags = os.O_CREAT | os.O_EXCL * is_exclusive | getattr(os, "O_TEMPORARY", 0)
        descriptor = os.open(directory / ".colorseg-lock", flags)
    try:
        yield
    finally:
        os.close(descriptor)


def _get_identity(path: Path) -> tuple[int, int]:
    """Return what links and other spellings of a path have in common."""
    status = path.stat()
    return status.st_dev, status.st_ino
