"""Count the classes of one image in each of its zones, one tile at a time."""

import threading
from collections.abc import Collection
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from .._input.areas import find_pixel_area
from .._input.source import Tile
from .._masks.mask import Mask
from .._numeric.jit import as_read_only, compiled
from .._numeric.labels import (
    MIN_CLASS_SHARE,
    compute_ious,
    compute_shares,
    count_labels,
    remap_labels,
)
from .._numeric.ranges import to_rgb8
from .._prediction.binding import BoundModel, Segmentation
from .._regions.objects import find_objects, resolve_min_area, tabulate_regions
from .._validation import ParameterError, ParameterName
from ._margins import correct_margins, get_margin_width
from ._overlays import OverlayCanvas, choose_tints
from ._runs import Runs, connect_runs, count_in_runs, encode_runs, join_runs
from ._table import Measurement
from ._zones import Zones

_MAX_MOSAIC_OVERLAY_SIDE = 4096


class Settings(NamedTuple):
    """The options of a `CoverMeter`, checked."""

    zones: Any
    pixel_size: Any
    ignored: list[Any]
    min_size: float | str
    split: bool
    has_names: bool
    """Whether the classes are colour names, of which the last is the background."""


class _TileCounts(NamedTuple):
    runs: Runs
    tables: np.ndarray
    """For each run, a column for each label, and these rows: the run's length, the area, the count
    where the truth is unknown and, with a true mask, the confusion matrix."""
    margin_counts: np.ndarray
    """For each class: see `_count_margins`."""


def check_class_names(parameter: str, names: Collection[Any], classes: list[Any]) -> None:
    if unknown := [name for name in names if name not in classes]:
        raise ParameterError(
            ParameterName(parameter), f" has {unknown[0]!r}, but the model's classes are {classes}."
        )
    if parameter == "ignore" and names and set(classes) <= set(names):
        raise ParameterError(ParameterName(parameter), " leaves no class to measure.")


class ImageCounter:
    """Several threads may call `count_tile`. `sum_tiles` then gives the measurement."""

    def __init__(
        self,
        settings: Settings,
        bound: BoundModel,
        truth: Mask | None,
        zones: Zones,
        overlay: bool | int,
        objects: bool,
    ) -> None:
        self._settings = settings
        self._template = bound.template
        self._truth = truth
        self._zones = zones
        self._lists_objects = objects
        self._shape = bound.image.shape
        self._is_ignored = np.array([c in settings.ignored for c in bound.template.classes], bool)
        georeference = bound.image.prototype.metadata.georeference
        self._area = find_pixel_area(settings.pixel_size, georeference, self._shape)
        default_side = _MAX_MOSAIC_OVERLAY_SIDE if bound.image.is_tiled else None
        max_side = default_side if overlay is True else overlay
        self._canvas = OverlayCanvas(self._shape, max_side) if overlay else None
        self._tiles: dict[tuple[int, int], _TileCounts] = {}
        self._lock = threading.Lock()

    def count_tile(self, tile: Tile, result: Segmentation) -> tuple[Tile, Segmentation]:
        if self._is_ignored.any() and np.count_nonzero(~self._is_ignored) > 1:
            width = get_margin_width(self._shape)
            result = result._replace(labels=correct_margins(result.labels, self._is_ignored, width))
        result = result.crop_halo(tile)
        if self._settings.zones == "objects":
            runs = encode_runs(self._find_object_codes(result), tile)
        else:
            runs = self._zones.find_runs(tile)
        if self._canvas:
            self._canvas.add_tile(tile, result)
        if self._lists_objects:
            self._whole = tile, result
        if self._canvas and self._settings.zones not in (None, "objects"):
            with self._lock:
                self._canvas.add_zones(runs)
        tables = self._count_runs(tile, result, runs)
        if self._settings.zones != "objects":  # Objects keep their runs, for later tiles to join.
            codes, firsts, inverse = np.unique(runs.codes, return_index=True, return_inverse=True)
            runs = runs.take(firsts)
            tables = _sum_by_code(inverse, tables, len(codes))
        self._tiles[tile.key] = _TileCounts(runs, tables, _count_margins(result))
        return tile, result

    def sum_tiles(self) -> Measurement:
        runs, tables, margin_counts = zip(*map(self._tiles.get, sorted(self._tiles)), strict=True)
        runs = join_runs(runs)
        tables = np.concatenate(tables)
        names = self._zones.names
        if self._settings.zones == "objects":
            runs, tables, names = self._number_objects(runs, tables)
        sums = _sum_by_code(runs.codes, tables, len(names))
        is_kept = ~self._is_ignored
        classes = self._template.classes
        result = Measurement(
            None,
            "; ".join(self._template.warnings),
            classes=list(compress(classes, is_kept)),
            zones=None if self._settings.zones is None else names,
            counts=sums[:, 2:, is_kept].sum(axis=1),
            zone_sizes=sums[:, 0].max(axis=1, initial=0),
            tints=dict(
                zip(classes, choose_tints(len(classes), self._find_background()), strict=False)
            ),
        )
        if self._area:
            result.areas = sums[:, 1, is_kept]
            result.area_unit = f"{self._area.unit}²"
        if self._truth:
            result.true_shares = compute_shares(sums[:, 3:].sum(axis=2)[:, is_kept])
            result.ious = compute_ious(sums[:, 3:]).diagonal(0, 1, 2)[:, is_kept]
        if self._truth and sums[:, 2].any():
            result.known_shares = compute_shares(sums[:, 3:, is_kept].sum(axis=1))
        if result.counts.any() and np.any(margin_counts):
            counts = np.sum(margin_counts, axis=0)
            result.confidence = _compute_confidence(counts)
            unsure_share = counts[1].sum() / counts[0].sum()
            if unsure_share > self._template.max_unsure_share:
                text = f"uncertain: {unsure_share:.0%} of its pixels are near a decision"
                result.warning = "; ".join([*self._template.warnings, text])
        if self._lists_objects:
            result.objects = self._list_objects(
                runs if self._settings.zones == "objects" else None, names
            )
        if self._canvas:
            result.overlay = self._canvas.draw(list(result.tints.values()), names)
        return result

    def _count_runs(self, tile: Tile, result: Segmentation, runs: Runs) -> np.ndarray:
        cells = result.labels
        shape = 1 + len(result.palette) * bool(self._truth), len(result.palette)
        if self._truth:
            true_rows = self._truth.read(tile.rows, tile.columns) + 1
            cells = np.where(cells < 0, -1, true_rows * shape[1] + cells)
        counts = count_in_runs(cells, tile, runs, shape[0] * shape[1], result.weights)
        counts = counts.reshape(len(counts), *shape)
        pixel_areas = np.zeros(len(counts))
        if self._area:
            pixel_areas = self._area.interpolate(runs.rows + 0.5, (runs.starts + runs.stops) / 2)
        areas = counts.sum(axis=1, keepdims=True) * pixel_areas[:, None, None]
        lengths = np.broadcast_to((runs.stops - runs.starts)[:, None, None], areas.shape)
        return np.concatenate([lengths, areas, counts], axis=1)

    def _find_object_codes(self, result: Segmentation) -> np.ndarray:
        """Return -1 outside the objects. Only with `split` do the codes tell them apart."""
        codes = remap_labels(result.labels, np.where(self._is_ignored, -1, 0))
        if not self._settings.split:
            return codes
        return find_objects(result._replace(labels=codes), 0, split=True).labels

    def _number_objects(self, runs: Runs, tables: np.ndarray) -> tuple[Runs, np.ndarray, list[Any]]:
        codes = runs.codes if self._settings.split else connect_runs(runs, self._shape[1])
        sizes = np.bincount(codes, runs.stops - runs.starts)
        is_kept = sizes >= resolve_min_area(
            self._settings.min_size, self._shape[0] * self._shape[1]
        )
        runs = runs._replace(codes=(np.cumsum(is_kept) - 1)[codes]).take(is_kept[codes])
        if self._canvas:
            self._canvas.add_zones(runs)
        return runs, tables[is_kept[codes]], list(range(1, np.count_nonzero(is_kept) + 1))

    def _list_objects(self, runs: Runs | None, zone_names: list[Any]) -> dict[str, list[Any]]:
        tile, result = self._whole
        settings = self._settings
        min_area = resolve_min_area(settings.min_size, np.count_nonzero(result.labels >= 0))
        regions = find_objects(result, min_area, settings.split)
        table = tabulate_regions(regions, result, 0, self._area)
        if settings.zones is not None:  # An object belongs to the zone that holds most of it.
            canvas = OverlayCanvas(self._shape, None)
            canvas.add_zones(self._zones.find_runs(tile) if runs is None else runs)
            zones = find_majority(
                regions.labels, cast(np.ndarray, canvas.zones), len(regions.areas)
            )
            table = {"zone": [zone_names[zone] if zone >= 0 else None for zone in zones]} | table
        is_kept = ~self._is_ignored[regions.classes]
        return {name: list(compress(column, is_kept)) for name, column in table.items()}

    def _find_background(self) -> int:
        """Choose the class that overlays leave as it is."""
        classes = self._template.classes
        if self._is_ignored.any():
            return int(self._is_ignored.argmax())
        if self._settings.has_names or not classes:
            return len(classes) - 1
        if "background" in classes:
            return classes.index("background")
        colors = to_rgb8(self._template.palette, self._template.data_range)
        return int(np.argmin(np.ptp(colors, axis=1) / colors.max(axis=1).clip(1)))


def _sum_by_code(codes: np.ndarray, tables: np.ndarray, count: int) -> np.ndarray:
    size = tables.shape[1] * tables.shape[2]
    indices = codes[:, None] * np.intp(size) + np.arange(size)
    sums = np.bincount(indices.ravel(), tables.ravel(), count * size)
    return sums.reshape(count, *tables.shape[1:]).astype(float)


def find_majority(labels: np.ndarray, zones: np.ndarray, count: int) -> np.ndarray:
    """Return the zone that holds most pixels of each label, or -1 if none holds any."""
    is_inside = (labels >= 0) & (zones >= 0)
    pairs = labels[is_inside], zones[is_inside] + 1
    overlaps = csr_array((np.ones(len(pairs[0]), np.int32), pairs), (count, zones.max() + 2))
    return np.asarray(overlaps.argmax(axis=1)).ravel() - 1 if count else np.zeros(0, int)


def _count_margins(result: Segmentation) -> np.ndarray:
    """Count each class's pixels, those with a low margin, and those where it is the runner-up."""
    if result.runner_ups is None:
        return np.zeros(0)
    labels = as_read_only(result.labels).ravel()
    counts = np.zeros((3, len(result.palette)), np.int64)
    counts[0] = count_labels(labels, len(result.palette))
    _count_runner_ups(labels, as_read_only(result.runner_ups).ravel(), counts[1], counts[2])
    return counts


@compiled
def _count_runner_ups(
    labels: np.ndarray, runner_ups: np.ndarray, label_counts: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(labels)):
        if runner_ups[i] and labels[i] >= 0:
            label_counts[labels[i]] += 1
            counts[runner_ups[i] - 1] += 1


def _compute_confidence(counts: np.ndarray) -> float:
    """Return the mean over classes of the share of their candidate pixels with a wide margin."""
    predicted_counts, low_margin_counts, runner_up_counts = counts
    candidate_counts = predicted_counts + runner_up_counts
    # A few stray pixels of an absent class say little about the image.
    weights = np.minimum(candidate_counts / (MIN_CLASS_SHARE * predicted_counts.sum()), 1)
    shares = (predicted_counts - low_margin_counts) / candidate_counts.clip(1)
    return float(np.average(shares, weights=weights))
