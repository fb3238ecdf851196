"""The command ``quantize --copy-if-larger``: copy a tree, and shrink its PNGs and GIFs."""

import argparse
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .. import io
from .messages import USER_ERRORS, print_line, print_message
from .provenance import read_stamp
from .quantize import WEB_SIGNATURES, QuantizeRun
from .segment import Table


def run(args: argparse.Namespace) -> int:
    return _MirrorRun(args).run()


class _MirrorRun(QuantizeRun):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        plan = self.batch.plan
        self._directories = {
            target: source
            for target, source in plan.copies.items()
            if plan.is_source_directory(source) and source not in plan.errors
        }
        root = Path(args.inputs[0])
        # An output directory that the user made keeps its own permissions.
        if len(args.inputs) == 1 and root.is_dir() and _is_new_or_copy(Path(args.output), root):
            self._directories = {Path(args.output): root} | self._directories
        self._undecodable: set[Path] = set()
        self._saved_bytes: dict[Path, int] = {}

    def run(self) -> int:
        status = super().run()
        print_line(f"Saved {sum(self._saved_bytes.get(p, 0) for p in self.batch.pending)} bytes.")
        return status or int(bool(self._undecodable))

    def open_image(self, source: Path) -> Any:
        """Return None for all but an 8-bit PNG or GIF whose values are only colours."""
        if source in self.batch.plan.links or source in self._undecodable or not source.is_file():
            return None
        with source.open("rb") as file:
            if file.read(4) != WEB_SIGNATURES.get(source.suffix.lower()):
                return None
        # A sidecar may give values a meaning, and the indices of our masks are classes.
        if io.find_dependencies(source) or (read_stamp(source) or [""])[0] in ("segment", "cover"):
            return None
        try:
            image = super().open_image(source)
        except ValueError as error:
            print_message(f"{error} It is copied.")
            self._undecodable.add(source)
            return None
        return image if image.data_range.dtype == np.uint8 else None

    def convert_all(self, shared: Pipeline | None) -> dict[Path, Table | None]:
        plan = self.batch.plan
        plan.sources = {
            source: path
            for source, path in plan.sources.items()
            if source in plan.errors or not plan.is_source_directory(source)
        }
        modes = {}
        for target, source in self._directories.items():
            try:
                modes[target] = self._create_directory(target, source)
            except USER_ERRORS as error:
                self.batch.record_error(source, error)
        results = self.batch.map_files("quantize", lambda path: self.convert(path, shared))
        for target, mode in reversed(modes.items()):
            _set_mode(target, mode)
        return results

    def write(self, source: Path, path: Path, shared: Pipeline | None) -> Table | None:
        if source in self.batch.plan.links:
            path.symlink_to(os.readlink(source), target_is_directory=source.is_dir())
            return None
        if not stat.S_ISREG((status := source.stat()).st_mode):
            raise ValueError(f"{source} is not a regular file, so it is not copied.")
        try:
            if table := super().write(source, path, shared):
                io.copy_metadata(source, path)
                if (saved_bytes := status.st_size - path.stat().st_size) > 0:
                    self._saved_bytes[source] = saved_bytes
                    return table
        except ValueError as error:
            print_message(f"{source} is copied: {error}")
        shutil.copy2(source, path)
        return None

    def _create_directory(self, target: Path, source: Path) -> int:
        """Make a directory that its owner can write to for now, and return its final mode."""
        status = source.stat()
        self.batch.plan.check_links(target / "entry")
        if not _is_new_or_copy(target, source):
            self.batch.plan.check_replacement(target)
        if not target.exists():
            target.mkdir(parents=True)
            with suppress(AttributeError, OSError):  # That needs membership of the group, or root.
                os.chown(target, -1, status.st_gid)
                os.chown(target, status.st_uid, -1)
        _set_mode(target, status.st_mode | stat.S_IRWXU)
        return status.st_mode


def _is_new_or_copy(target: Path, source: Path) -> bool:
    """Return whether a directory is absent, or has a mode that mirroring `source` gives it."""
    mode = source.stat().st_mode
    return not target.exists() or target.stat().st_mode in (mode, mode | stat.S_IRWXU)


def _set_mode(directory: Path, mode: int) -> None:
    if directory.stat().st_mode != mode:  # Only its owner may call chmod.
        directory.chmod(stat.S_IMODE(mode))
