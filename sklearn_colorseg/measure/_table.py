"""The cover table: its columns, their order, and its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._numeric.labels import compute_shares

_FIXED_COLUMNS = ("file", "zone", "pixels", "area_unit", "captured", "confidence", "warning")
_SUFFIXES = ("", "_area", "_true", "_iou", "_known")


@dataclass(eq=False)
class Measurement:
    """What is known of one image. The arrays have a row for each zone, a column for each class."""

    file: Any
    warning: str = ""
    has_failed: bool = False
    classes: list[Any] = field(default_factory=list)
    zones: list[Any] | None = None
    counts: np.ndarray = field(default_factory=lambda: np.zeros((1, 0), np.int64))
    zone_sizes: np.ndarray | None = None
    """The number of pixels of the image in each zone, counted or not."""
    areas: np.ndarray | None = None
    area_unit: str | None = None
    true_shares: np.ndarray | None = None
    ious: np.ndarray | None = None
    known_shares: np.ndarray | None = None
    """The predicted shares of the pixels whose true class is known, if others are unknown."""
    captured: str | None = None
    confidence: float | None = None
    colors: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.uint8))
    """A few of its pixels in 8-bit RGB, if the classes are colour names."""
    objects: dict[str, list[Any]] | None = None
    overlay: np.ndarray | None = None
    tints: dict[Any, str | None] = field(default_factory=dict)
    """The CSS colour of each class in the overlay, or None for the background."""


def tabulate_cover(
    measurements: Sequence[Measurement], classes: list[Any], has_zones: bool
) -> dict[str, list[Any]]:
    """Join measurements. `classes` come first, and get columns even if every file failed."""
    classes = list(dict.fromkeys([*classes, *(c for item in measurements for c in item.classes)]))
    heading_of = {}
    taken = set(_FIXED_COLUMNS)
    for name in classes:
        heading = str(name)
        while any(heading + suffix in taken for suffix in _SUFFIXES):
            heading += "_"
        heading_of[name] = heading
        taken |= {heading + suffix for suffix in _SUFFIXES}
    rows = [
        row
        for index, item in enumerate(measurements)
        for row in _list_rows(item, index, heading_of)
    ]
    present = {column for row in rows for column in row}
    headings = list(heading_of.values())
    optional = [*(f"{heading}_area" for heading in headings), "area_unit", "captured"]
    optional += [heading + suffix for heading in headings for suffix in _SUFFIXES[2:]]
    columns = ["file", *["zone"] * has_zones, *headings, "pixels"]
    return join_rows(
        rows, [*columns, *(c for c in optional if c in present), "confidence", "warning"]
    )


def join_rows(rows: list[dict[str, Any]], columns: list[str]) -> dict[str, list[Any]]:
    return {column: [row.get(column) for row in rows] for column in columns}


def _list_rows(
    item: Measurement, index: int, heading_of: dict[Any, str]
) -> Iterator[dict[str, Any]]:
    shared = {"file": index if item.file is None else item.file, "confidence": item.confidence}
    if item.has_failed or item.zones == []:
        yield shared | {"warning": item.warning or "no object was found"}
        return
    optional = {"area_unit": item.area_unit, "captured": item.captured}
    shared |= {column: value for column, value in optional.items() if value}
    tables = compute_shares(item.counts), item.areas, item.true_shares, item.ious, item.known_shares
    columns = {
        heading_of[name] + suffix: [None if value != value else value for value in values.tolist()]
        for suffix, table in zip(_SUFFIXES, tables, strict=True)
        if table is not None
        for name, values in zip(item.classes, table.T, strict=True)
    }
    for row, pixel_count in enumerate(
        np.ceil(item.counts.sum(axis=1).round(3)).astype(int).tolist()
    ):
        warnings = [item.warning] * bool(item.warning)
        if not pixel_count:
            is_outside = item.zone_sizes is not None and not item.zone_sizes[row]
            warnings.append("the zone lies off the image" if is_outside else "no pixel to measure")
        cells = {"zone": item.zones and item.zones[row], "pixels": pixel_count}
        yield (
            shared
            | cells
            | {c: values[row] for c, values in columns.items()}
            | {"warning": "; ".join(warnings)}
        )
