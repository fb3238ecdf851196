"""Print messages, tables and progress bars."""

import logging
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..exceptions import ParameterError

USER_ERRORS = (ValueError, OSError, ImportError, MemoryError)

_BAR_WIDTH = 30
_stderr_lock = threading.Lock()


def describe_error(error: BaseException, flags: Mapping[str, str]) -> str:
    """Return an error's message, with the options in `flags` in place of parameter names."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return error.format_with(flags) if isinstance(error, ParameterError) else str(error)


def print_message(message: str) -> None:
    _write_stderr(f"colorseg: {message}\n")


def print_progress(title: str, done: int, total: int) -> None:
    """Draw a bar on standard error. Where that is no terminal, print each tenth."""
    is_live = sys.stderr.isatty()
    if total > 1 and (is_live or 10 * done // total > 10 * (done - 1) // total):
        bar, end = "#" * (_BAR_WIDTH * done // total), "" if is_live and done < total else "\n"
        _write_stderr(f"{title} [{bar:{_BAR_WIDTH}}] {done}/{total}{end}")


def print_columns(rows: Sequence[Sequence[str]], left_aligned: Sequence[int] = (0,)) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            c.ljust(widths[i]) if i in left_aligned else c.rjust(widths[i])
            for i, c in enumerate(row)
        )
        # A file's name need not be valid Unicode.
        print("  ".join(cells).rstrip().encode(errors="backslashreplace").decode(), flush=True)


def format_cell(value: Any, specification: str = "") -> str:
    return "-" if value is None else format(value, specification)


def _write_stderr(text: str) -> None:
    """Write over any progress bar."""
    with _stderr_lock:
        sys.stderr.write(f"\r\x1b[K{text}" if sys.stderr.isatty() else text)
        sys.stderr.flush()


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            print_progress(record.getMessage(), *progress)
        else:
            print_message(record.getMessage())


@contextmanager
def print_library_log(prints_compilation: bool) -> Iterator[None]:
    """Show the library's warnings and the progress of mosaics."""
    logger, handler = logging.getLogger("sklearn_colorseg"), _LogPrinter()
    handler.addFilter(lambda record: prints_compilation or record.levelno != logging.INFO)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
