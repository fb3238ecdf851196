"""What every command does with many files: find them, go on past a bad one, and report."""

import argparse
import csv
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

from joblib import effective_n_jobs, parallel_config

from .. import io
from .messages import USER_ERRORS, describe_error, print_message, print_progress
from .options import get_flags
from .paths import is_directory, is_same_path
from .writing import ExistsError, Writer


class Batch:
    """The input files, the writer that protects them, and their errors."""

    def __init__(
        self,
        args: argparse.Namespace,
        outputs: Iterable[str | None] = (),
        others: Iterable[Any] = (),
    ) -> None:
        """`outputs` may hold results of earlier runs. `others` are further input files."""
        self.args, self.mirrors = args, getattr(args, "copy_if_larger", False)
        others = [Path(path) for path in others if path]
        self.sources = self._find_sources(
            [Path(o) for o in outputs if o and is_directory(o)], others
        )
        """Each input file, and its path relative to the directory that was given."""
        self.writer = Writer([*self.sources, *others], args.force)
        self.errors: dict[Path, str] = {}
        self._reserved: set[str] = set()
        self._has_blocked_output = False

    @property
    def pending(self) -> list[Path]:
        return [source for source in self.sources if source not in self.errors]

    def get_file(self, path: Path, as_rgb: bool = False) -> io.ImageFile:
        options = {
            name: getattr(self.args, name)
            for name in ("bands", "nodata", "data_range", "max_pixels")
        }
        return io.ImageFile(path, as_rgb=as_rgb, **options)

    def map_files[Result](
        self, title: str, action: Callable[[Path], Result], *, is_serial: bool = False
    ) -> dict[Path, Result]:
        """Call `action` on each file that has not failed. Return the results, and print errors."""
        sources, counter = self.pending, count(1)
        thread_count = effective_n_jobs(self.args.jobs or -1)
        worker_count = 1 if is_serial else min(thread_count, len(sources))
        results: dict[Path, Result] = {}

        def attempt(source: Path) -> None:
            try:
                with parallel_config(n_jobs=thread_count):
                    results[source] = action(source)
            except USER_ERRORS as error:
                self.fail(source, error)
            print_progress(title, next(counter), len(sources))

        with ThreadPoolExecutor(worker_count or 1) as pool:
            list((pool.map if worker_count > 1 else map)(attempt, sources))
        return {source: results[source] for source in sources if source in results}

    def fail(self, source: Path, error: Exception) -> None:
        self.errors[source] = message = describe_error(error, get_flags(self.args.command))
        print_message(message if str(source) in message else f"{source}: {message}")
        self._has_blocked_output |= isinstance(error, ExistsError)

    def reserve(self, targets: Iterable[Path]) -> None:
        """Refuse a path that two outputs would have."""
        for target in targets:
            if (path := os.path.realpath(target)) in self._reserved:
                raise ValueError(f"{target} cannot hold two of the outputs. Choose another path.")
            self._reserved.add(path)

    def check_report(self, path: str | None) -> None:
        """Refuse a table's path before the work, unless an earlier run may have written it."""
        if path:
            self.reserve([Path(path)])
            self.writer.check(Path(path), resumes=self._read_own_rows(Path(path)) is not None)

    def write_report(
        self, path: str | None, table: Mapping[str, Sequence[Any]], may_change: bool = False
    ) -> None:
        """Write a table. It replaces an earlier run's if that loses no measurement.

        With `may_change`, the results depend on which files were read, so they may differ when
        more files are measured.
        """
        if not path:
            return
        if self._has_blocked_output:
            print_message(f"{path} is not written, because it would lack the files named above.")
            return
        old_rows = self._read_own_rows(Path(path))
        with self.writer.create(Path(path), resumes=True, replaces=True) as temporary_path:
            io.save_table(table, temporary_path)
            new_rows = self._read_own_rows(temporary_path) or set()
            has_grown = may_change and {r[0] for r in old_rows or ()} < {r[0] for r in new_rows}
            self.writer.check(
                Path(path), old_rows is not None and (old_rows <= new_rows or has_grown)
            )

    def _read_own_rows(self, path: Path) -> set[tuple[Any, ...]] | None:
        """Return the measured rows of a table in our format about these files, or else None."""
        text = path.read_text("utf-8", "replace", newline="") if path.is_file() else ""
        if not text.startswith('\ufeff"file",'):
            return None
        rows = list(csv.DictReader(text[1:].splitlines(keepends=True)))
        if not {Path(row["file"]) for row in rows} <= set(self.sources):
            return None
        measured = (row for row in rows if row.get("pixels") != "")
        return {tuple((key, str(cell)) for key, cell in row.items() if cell) for row in measured}

    def _find_sources(self, output_directories: list[Path], others: list[Path]) -> dict[Path, Path]:
        """List each file once. A link counts by its own name."""
        found: dict[tuple[str, str], tuple[Path, Path]] = {}
        for root in map(Path, self.args.inputs):
            for file in self._list_directory(root, output_directories) if root.is_dir() else [root]:
                relative = file.relative_to(root) if root.is_dir() else Path(file.name)
                found.setdefault((os.path.realpath(file.parent), file.name), (file, relative))
        excluded = set() if self.mirrors else set(map(os.path.realpath, others))
        sources = {
            file: relative
            for file, relative in found.values()
            if not (excluded and os.path.realpath(file) in excluded)
            and not (
                any(is_same_path(file, directory / relative) for directory in output_directories)
                and read_stamp(file) is not None
            )
        }
        if not sources:
            raise ValueError("There is no image to read: all are outputs of colorseg, or options.")
        return sources

    def _list_directory(self, root: Path, output_directories: list[Path]) -> list[Path]:
        if self.mirrors:
            paths = root.rglob("*") if self.args.recursive else root.iterdir()
            files = sorted(path for path in paths if path.is_file())
        else:
            files = io.find_images(root, recursive=self.args.recursive)
        for directory in map(Path.resolve, output_directories):
            if root.resolve() in directory.parents:  # Outputs inside the tree are no inputs.
                inner = root / directory.relative_to(root.resolve())
                files = [file for file in files if inner not in file.parents]
        if not files:
            raise ValueError(f"The directory {root} holds no image files.")
        return files


def read_stamp(path: Path) -> str | None:
    """Return the shared model that wrote a file, "" for any other output, or None."""
    try:
        program, _, model = io.read_metadata(path).software.partition(" ")
    except USER_ERRORS:
        return None
    return model if program == "colorseg" else None
