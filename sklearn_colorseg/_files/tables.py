"""Write a table as CSV, escaped so that a spreadsheet does not interpret its text."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .atomic import write_file

_PATH_COLUMNS = ("file", "output")
# Text that starts with a letter, but that a spreadsheet parses as a boolean or a date.
_BOOLEAN_OR_DATE = re.compile(
    r"true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[-/ ,.]*\d[-/ ,.\d]*",
    re.IGNORECASE,
)
# Hex colours and ISO 8601 times are never formulas.
_SAFE_LITERAL = re.compile(r"#[0-9a-f]{6,8}|\d{4}-\d\d-\d\dT[\d:.+-]+")


def save_table(table: Mapping[str, Sequence[Any]], path: str | os.PathLike[str]) -> None:
    """Write a dict of columns as a CSV file in UTF-8.

    Text that a spreadsheet would take for a formula, a number or a date gets an apostrophe
    in front. In the columns ``file`` and ``output`` it gets ``./`` instead.

    Parameters
    ----------
    table : dict of lists
        Such as :func:`~sklearn_colorseg.measure.compute_cover` returns. None is a blank cell.
    path : path
        An existing file is replaced.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_escape_cell(str(name)) for name in table)
    columns = (map(_escape_path if n in _PATH_COLUMNS else _escape_cell, table[n]) for n in table)
    writer.writerows(zip(*columns, strict=True))
    # Without the byte-order mark, Excel misreads accented names.
    write_file(path, text.getvalue().encode("utf-8-sig", "backslashreplace"))


def _escape_cell(cell: Any) -> Any:
    if isinstance(cell, tuple):
        return str(list(cell))
    if not isinstance(cell, str) or not cell or _SAFE_LITERAL.fullmatch(cell):
        return cell
    return cell if cell[0].isalpha() and not _BOOLEAN_OR_DATE.fullmatch(cell) else f"'{cell}"


def _escape_path(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    is_safe = Path(cell).is_absolute() or re.fullmatch(r"\w.*\.[A-Za-z]\w*", cell, re.DOTALL)
    return cell if is_safe or not cell else f"./{cell}"
