"""Draw classes and zones over their image, so that a person can check them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from .._input.source import Tile
from .._numeric.labels import paint
from .._numeric.ranges import to_rgb8
from .._numeric.rows import expand_ranges
from .._prediction.binding import Segmentation
from ._runs import Runs

# Few subjects have the first of these colours.
_TINTS = ("magenta", "cyan", "yellow", "red", "blue", "lime", "orange", "white")
_CELL_SIDE, _CAPTION_HEIGHT = 256, 32
_MAX_SHEET_SIDE = 8192


def choose_tints(class_count: int, background: int) -> list[str | None]:
    """Return each class's tint. The background has None."""
    tints: list[str | None] = [_TINTS[label % len(_TINTS)] for label in range(class_count - 1)]
    tints.insert(background, None)
    return tints


class OverlayCanvas:
    """Collects every `step`-th pixel of an image's tiles, with its label and its zone."""

    def __init__(self, shape: tuple[int, int], max_side: int | None) -> None:
        self._step = math.ceil(max(shape) / max_side) if max_side else 1
        size = [-(-side // self._step) for side in shape]
        self._colors = np.zeros((*size, 3), np.uint8)
        self._labels = np.full(size, -1, np.int32)
        self.zones: np.ndarray | None = None

    def add_tile(self, tile: Tile, result: Segmentation) -> None:
        raster = result.raster
        source, target = tile.subsample(self._step)
        self._colors[target] = to_rgb8(
            raster.data[source][..., : raster.n_colors], raster.data_range
        )
        self._labels[target] = result.labels[source]

    def add_zones(self, runs: Runs) -> None:
        if self.zones is None:
            self.zones = np.full(self._labels.shape, -1, np.int32)
        runs = runs.take(runs.rows % self._step == 0)
        columns, run_indices = expand_ranges(
            -(-runs.starts // self._step), -(-runs.stops // self._step)
        )
        self.zones[runs.rows[run_indices] // self._step, columns] = runs.codes[run_indices]

    def draw(self, tints: list[str | None], zone_names: list[Any]) -> np.ndarray:
        """Tint and outline each class, dim what is not counted, and name each zone."""
        labels = self._labels
        shown = self._colors
        painted = paint(
            labels, np.array([ImageColor.getrgb(t or "black") for t in tints], np.uint8)
        )
        is_tinted = np.array([*map(bool, tints), False])[labels]
        np.copyto(shown, shown - shown // 4 + painted // 4, where=is_tinted[..., None])
        np.copyto(shown, painted, where=(is_tinted & _find_edges(labels))[..., None])
        shown[labels < 0] //= 3
        if self.zones is None:
            return shown
        shown[_find_edges(self.zones)] = 255
        image = Image.fromarray(shown)
        rows, columns = np.nonzero(self.zones >= 0)
        zones = self.zones[rows, columns]
        draw = ImageDraw.Draw(image)
        areas, row_sums, column_sums = (
            np.bincount(zones, values) for values in (None, rows, columns)
        )
        font = ImageFont.load_default(int(np.clip(np.sqrt(areas.max(initial=0)) / 6, 10, 64)))
        for zone in np.flatnonzero(areas):
            center = (column_sums[zone] / areas[zone], row_sums[zone] / areas[zone])
            text = zone_names[zone]
            draw.text(center, str(text), "white", font, "mm", stroke_width=2, stroke_fill="black")
        return np.array(image)


def _find_edges(labels: np.ndarray) -> np.ndarray:
    is_edge = np.zeros(labels.shape, bool)
    for values, flags in ((labels, is_edge), (labels.T, is_edge.T)):
        differs = values[1:] != values[:-1]
        flags[1:] |= differs
        flags[:-1] |= differs
    return is_edge


def draw_contact_sheet(measurements: Sequence[Any]) -> Image.Image:
    """Draw the overlays of many images on one sheet, the least confident first.

    Parameters
    ----------
    measurements : list
        Results of :meth:`CoverMeter.measure` that have an overlay. Others are skipped.

    Returns
    -------
    PIL.Image.Image
        Each overlay has its file's name and its confidence under it, in red if it has a
        warning. The sheet holds the first 896.
    """
    drawn = [item for item in measurements if getattr(item, "overlay", None) is not None]
    if not drawn:
        raise ValueError("No measurement has an overlay. Pass overlay=True to CoverMeter.measure.")
    drawn.sort(key=lambda item: (1 if item.confidence is None else item.confidence, str(item.file)))
    cell_height = min(
        max(_CELL_SIDE * m.overlay.shape[0] // m.overlay.shape[1] for m in drawn), _CELL_SIDE
    )
    pitch = max(cell_height, 1) + _CAPTION_HEIGHT
    drawn = drawn[
        : _MAX_SHEET_SIDE // _CELL_SIDE * (_MAX_SHEET_SIDE // (_CELL_SIDE + _CAPTION_HEIGHT))
    ]
    column_count = min(
        math.ceil(math.sqrt(len(drawn) * 1.2)), len(drawn), _MAX_SHEET_SIDE // _CELL_SIDE
    )
    sheet = Image.new(
        "RGB", (column_count * _CELL_SIDE, -(-len(drawn) // column_count) * pitch), "white"
    )
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(12)
    for index, item in enumerate(drawn):
        left = index % column_count * _CELL_SIDE
        top = index // column_count * pitch
        image = Image.fromarray(item.overlay)
        image.thumbnail((_CELL_SIDE - 4, max(cell_height - 2, 1)))
        sheet.paste(image, (left + 2, top + 2))
        confidence = "" if item.confidence is None else f"confidence {item.confidence:.2f}"
        name = "/".join(Path(str(item.file)).parts[-2:]).encode(errors="replace").decode()
        caption = f"{name[-40:]}\n{confidence}  {item.warning}"[:84]
        draw.text(
            (left + 2, top + cell_height),
            caption,
            "red" if item.warning else "black",
            font,
            spacing=1,
        )
    return sheet
