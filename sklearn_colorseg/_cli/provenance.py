"""Recognise the files that colorseg wrote, and compare a report with its replacement."""

import csv
from collections import Counter
from contextlib import suppress
from pathlib import Path

from .. import io
from .messages import USER_ERRORS

_REPORT_START = '\ufeff"file"'.encode()
_PALETTE_MARK = b"\n# colorseg palette\n"
_HEADER_BYTES = 512


def read_stamp(path: Path) -> list[str] | None:
    """Return the words after "colorseg" in an image's Software field, or None without it.

    They are the kind of output, and the digest of any shared model.
    """
    with suppress(*USER_ERRORS):
        program, *words = io.read_metadata(path).software.split(" ")
        return words if program == "colorseg" else None
    return None


def is_own_file(path: Path) -> bool:
    """Return whether a file is an image, a report, a GIMP palette or a model of ours."""
    if read_stamp(path) is not None or _read_report(path) or _PALETTE_MARK in _read_header(path):
        return True
    with suppress(*USER_ERRORS):
        io.load_model(path)
        return True
    return False


def is_report_extended(old_path: Path, new_path: Path) -> bool:
    """Return whether the new report has every column and row of the old one.

    The row of a file that failed holds no measurement, so any row of that file replaces it.
    """
    if not (old := _read_report(old_path)):
        return False
    old_columns, *old_rows = old
    new_columns, *new_rows = _read_report(new_path)
    if not set(old_columns) <= set(new_columns):
        return False
    indices = list(map(new_columns.index, old_columns))
    kept_rows = Counter(tuple(row[index] for index in indices) for row in new_rows)
    lost_rows = Counter(map(tuple, old_rows)) - kept_rows
    files = {row[0] for row in new_rows}
    return all(
        row[0] in files and len(row) == len(old_columns) and not any(row[1:-1]) for row in lost_rows
    )


def _read_report(path: Path) -> list[list[str]]:
    """Return the heading and the rows of a table of ours. Any other file gives none."""
    if _read_header(path).startswith(_REPORT_START):
        with suppress(csv.Error, UnicodeError), path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(filter(None, csv.reader(file)))
            # The table of objects has no column of warnings, and only "file" if it is empty.
            if rows[0][-1] in ("warning", "file") or "touches_border" in rows[0]:
                return rows
    return []


def _read_header(path: Path) -> bytes:
    if not path.is_file():  # Opening a pipe would block.
        return b""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)
