"""Print messages, tables and progress bars."""

import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TextIO

from ..exceptions import ParameterError

USER_ERRORS = (ValueError, OSError, ImportError, MemoryError)

_BAR_WIDTH = 30
# The decoders log warnings about files that they read correctly.
_LOG_LEVELS = {"sklearn_colorseg": logging.DEBUG} | dict.fromkeys(
    ("imagecodecs", "rasterio", "tifffile"), logging.CRITICAL
)
_stderr_lock = threading.Lock()


def describe_error(error: BaseException, flags: Mapping[str, str]) -> str:
    """Return an error's message, with the options in `flags` in place of parameter names."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return error.format_with(flags) if isinstance(error, ParameterError) else str(error)


def print_message(message: str) -> None:
    _write_stderr(f"colorseg: {_escape_text(message, sys.stderr)}\n")


def print_line(text: str) -> None:
    print(_escape_text(text, sys.stdout), flush=True)


def print_progress(title: str, done: int, total: int) -> None:
    """Draw a bar on standard error. Where that is no terminal, print each tenth."""
    is_live = sys.stderr.isatty()
    if total > 1 and (is_live or 10 * done // total > 10 * (done - 1) // total):
        bar, end = "#" * (_BAR_WIDTH * done // total), "" if is_live and done < total else "\n"
        _write_stderr(f"{_escape_text(title, sys.stderr)} [{bar:{_BAR_WIDTH}}] {done}/{total}{end}")


def print_columns(rows: Sequence[Sequence[str]], left_aligned: Sequence[int] = (0,)) -> None:
    rows = [[_escape_text(cell, sys.stdout) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            c.ljust(widths[i]) if i in left_aligned else c.rjust(widths[i])
            for i, c in enumerate(row)
        )
        print_line("  ".join(cells).rstrip())


def format_cell(value: Any, specification: str = "") -> str:
    return "-" if value is None else format(value, specification)


def _escape_text(text: str, stream: TextIO) -> str:
    """Escape control characters, and those that the stream cannot encode."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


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
    handler = _LogPrinter()
    handler.addFilter(lambda record: prints_compilation or record.levelno != logging.INFO)
    with ExitStack() as stack:
        for name, level in _LOG_LEVELS.items():
            stack.callback(logging.getLogger(name).setLevel, logging.getLogger(name).level)
            logging.getLogger(name).setLevel(level)
        logging.getLogger("sklearn_colorseg").addHandler(handler)
        stack.callback(logging.getLogger("sklearn_colorseg").removeHandler, handler)
        stack.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
        print_once = cache(print_message)
        warnings.showwarning = lambda message, *_, **__: print_once(str(message))
        yield
