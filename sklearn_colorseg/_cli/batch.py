"""Carry out a plan on many files: go on past a bad one, and report."""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any

from joblib import effective_n_jobs, parallel_config

from .. import io
from .messages import USER_ERRORS, describe_error, print_message, print_progress
from .options import get_flags
from .plan import ExistsError, Plan
from .provenance import is_report_extended
from .writing import Writer

_MAX_LISTED_ENTRIES = 20
_OVERSUBSCRIPTION = 8


class Batch:
    """A plan, its writer, and the errors of its files."""

    def __init__(self, args: argparse.Namespace, outputs: Iterable[str | None] = ()) -> None:
        """`outputs` are the options that may name an output directory."""
        self.args = args
        self.plan = Plan(args, outputs)
        self.errors: dict[Path, str] = {}
        self._has_blocked_output = False

    def start(self) -> None:
        """Print what the plan leaves out, and check it. Only then is there a writer."""
        names_by_reason = defaultdict(list)
        for path, reason in self.plan.skipped.items():
            names_by_reason[reason].append(str(path))
        for reason, names in names_by_reason.items():
            extra_count = len(names[_MAX_LISTED_ENTRIES:])
            listed = ", ".join(names[:_MAX_LISTED_ENTRIES])
            print_message(
                f"skipped, {reason}: {listed}" + f" and {extra_count} more" * bool(extra_count)
            )
        self.plan.check()
        self.writer = Writer(self.plan)
        for path, error in self.plan.errors.items():
            self.record_error(path, error)

    @property
    def pending(self) -> list[Path]:
        return [source for source in self.plan.sources if source not in self.errors]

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
        sources = self.pending
        counter = count(1)
        thread_count = effective_n_jobs(self.args.jobs or -1)
        worker_count = 1 if is_serial else min(thread_count, len(sources))
        sizes = {path: 1 + (os.path.isfile(path) and os.path.getsize(path)) for path in sources}
        # Threads within a file compete with other files, so only a large part of the work has them.
        bytes_per_thread = sum(sizes.values()) / (_OVERSUBSCRIPTION * thread_count)
        results: dict[Path, Result] = {}

        def process_file(source: Path) -> None:
            share = thread_count if is_serial else ceil(sizes[source] / bytes_per_thread)
            try:
                with parallel_config(n_jobs=min(share, thread_count)):
                    results[source] = action(source)
            except USER_ERRORS as error:
                self.record_error(source, error)
            print_progress(title, next(counter), len(sources))

        with ThreadPoolExecutor(worker_count or 1) as pool:
            list((pool.map if worker_count > 1 else map)(process_file, sources))
        return {source: results[source] for source in sources if source in results}

    def record_error(self, source: Path, error: Exception) -> None:
        self.errors[source] = message = describe_error(error, get_flags(self.args.command))
        print_message(message if str(source) in message else f"{source}: {message}")
        self._has_blocked_output |= isinstance(error, ExistsError)

    def write_report(self, path: str | None, table: Mapping[str, Sequence[Any]]) -> None:
        if path and self._has_blocked_output:
            print_message(f"{path} is not written, because it would lack the files listed above.")
        elif path:
            with self.writer.create(Path(path), is_report_extended) as temporary_path:
                io.save_table(table, temporary_path)
