"""Write the outputs of a checked plan, each whole or not at all."""

import filecmp
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .plan import Plan

_temporary_directories: set[Path] = set()
_temporary_lock = threading.Lock()


class Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @contextmanager
    def create(
        self, target: Path, is_extended: Callable[[Path, Path], bool] | None = None
    ) -> Iterator[Path]:
        """Give a temporary path to write, which then becomes `target` if the plan allows that.

        `is_extended` tells whether a new file holds all that an old one does.
        """
        from ..io import replace_file

        assert target in self._plan.outputs
        self._plan.check_links(target)  # The run may have made a link since it was planned.
        target.parent.mkdir(parents=True, exist_ok=True)
        source = self._plan.copies.get(target)
        with ExitStack() as stack:
            with _temporary_lock:  # After an interruption, no thread may start another file.
                path = stack.enter_context(replace_file(target, copy_of=source))
                _temporary_directories.add(path.parent)
            yield path
            new_files = list(path.parent.iterdir()) if os.path.lexists(path) else []
            if new_files and all(
                _is_identical(n, target.with_name(n.name), source) for n in new_files
            ):
                path.unlink()
            elif new_files:
                self._plan.check_replacement(
                    target, bool(is_extended and is_extended(target, path))
                )
        _temporary_directories.discard(path.parent)


def _is_identical(new: Path, old: Path, source: Path | None) -> bool:
    """Compare two files. In a mirror, which has a `source`, links and permissions count too."""
    if source and (new.is_symlink() or old.is_symlink()):
        return new.is_symlink() and old.is_symlink() and os.readlink(new) == os.readlink(old)
    if not old.is_file() or (source and old.stat().st_mode != source.stat().st_mode):
        return False
    return filecmp.cmp(new, old, shallow=False)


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
