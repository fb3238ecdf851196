"""Count the classes of one image in each of its zones, one tile at a time."""

import threading
from collections.abc import Collection
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from .._base.segmenter import Segmentation
from .._base.tiling import crop_result
from .._input.areas import find_pixel_area
from .._input.masks import to_keys
from .._input.pixels import Data, get_prototype
from .._input.tiled import Tile, TiledImage
from .._numeric.labels import compute_shares, count_labels
from .._numeric.ranges import to_rgb8
from .._regions.objects import find_objects, resolve_min_area, tabulate_regions
from .._validation import ParameterError, ParameterName
from ._margins import correct_margins, get_margin_width
from ._overlays import OverlayCanvas, choose_tints
from ._runs import Runs, connect_runs, count_in_runs, encode_runs, join_runs
from ._table import Measurement
from ._truth import read_truth
from ._zones import Zones, get_shape

_MAX_MOSAIC_OVERLAY_SIDE = 4096
_MIN_CLASS_SHARE = 0.001


class Settings(NamedTuple):
    """The options of a `CoverMeter`, checked."""

    zones: Any
    pixel_size: Any
    ignored: list[Any]
    values_by_name: dict[Any, list[Any]]
    ignore_value: Any
    min_size: float | str
    split: bool
    has_last_background: bool
    """Whether the last class is the background, as it is among colour names."""


class _TileCounts(NamedTuple):
    runs: Runs
    tables: np.ndarray
    """For each run and class: the zone's size, the area, the count and, with a true mask, the
    counts of true pixels, of correct ones, and of labels where the truth is known."""
    rival_counts: np.ndarray | None
    """For each class: see `_count_rivals`."""


def check_class_names(parameter: str, names: Collection[Any], classes: list[Any]) -> None:
    if unknown := [name for name in names if name not in classes]:
        raise ParameterError(
            ParameterName(parameter), f" has {unknown[0]!r}, but the model's classes are {classes}."
        )
    if parameter == "ignore" and names and set(classes) <= set(names):
        raise ParameterError(ParameterName(parameter), " leaves no class to measure.")


class ImageCounter:
    """Several threads may call `count_tile`. `finish` then adds up the tiles."""

    def __init__(
        self,
        settings: Settings,
        image: Data,
        mask: Any,
        zones: Zones,
        overlay: bool | int,
        objects: bool,
    ) -> None:
        self._settings, self._mask, self._zones, self._lists_objects = (
            settings,
            mask,
            zones,
            objects,
        )
        self.shape, self._stub = get_shape(image), get_prototype(image)
        self._area = find_pixel_area(
            settings.pixel_size, self._stub.metadata.georeference, self.shape
        )
        default_side = _MAX_MOSAIC_OVERLAY_SIDE if isinstance(image, TiledImage) else None
        max_side = default_side if overlay is True else overlay
        self._canvas = OverlayCanvas(self.shape, max_side) if overlay else None
        self._tiles: dict[tuple[int, int], _TileCounts] = {}
        self._lock = threading.Lock()
        self._first: Segmentation | None = None

    def count_tile(self, tile: Tile, result: Segmentation) -> tuple[Tile, Segmentation]:
        with self._lock:
            if self._first is None:
                self._read_classes(result)
        class_count, labels = len(self._classes), result.labels
        if len(self._label_classes) > class_count:  # Regions of one class share its name.
            labels = np.append(self._label_classes, -1).astype(np.int32)[labels]
            result = result._replace(palette=self._palette, names=self._names)
        if self._is_ignored.any() and np.count_nonzero(~self._is_ignored) > 1:
            labels = correct_margins(labels, self._is_ignored, get_margin_width(self.shape))
        result = crop_result(tile, result._replace(labels=labels))
        labels = result.labels
        if self._settings.zones == "objects":
            runs = encode_runs(self._find_object_codes(result), tile)
        else:
            runs = self._zones.find_runs(tile)
        layers = [labels]
        if self._truth is not None:
            truth = np.where(labels < 0, -1, self._truth[tile.slices])
            layers += truth, np.where(truth == labels, labels, -1), np.where(truth < 0, -1, labels)
        counts = [count_in_runs(layer, tile, runs, class_count) for layer in layers]
        rival_counts = (
            None
            if result.runner_ups is None
            else _count_rivals(labels, result.runner_ups, class_count)
        )
        if self._canvas:
            self._canvas.add_tile(tile, result)
        if self._lists_objects:
            self._whole = tile, result
        if self._canvas and self._settings.zones not in (None, "objects"):
            with self._lock:
                self._canvas.add_zones(runs)
        self._tiles[tile.rows.start, tile.columns.start] = self._add_up(runs, counts, rival_counts)
        return tile, result

    def finish(self) -> Measurement:
        tiles, names = [self._tiles[key] for key in sorted(self._tiles)], self._zones.names
        runs, tables = (
            join_runs([tile.runs for tile in tiles]),
            np.concatenate([tile.tables for tile in tiles]),
        )
        if self._settings.zones == "objects":
            runs, tables, names = self._number_objects(runs, tables)
        sums = _sum_by_code(runs.codes, tables, len(names))
        sizes, areas, counts, *compared = np.moveaxis(sums[..., ~self._is_ignored], 1, 0)
        assert self._first is not None
        result = Measurement(
            None,
            "; ".join(self._first.warnings),
            classes=[name for name in self._classes if name not in self._settings.ignored],
            zones=None if self._settings.zones is None else names,
            counts=counts.astype(np.int64),
            zone_sizes=sizes.max(axis=1, initial=0),
            tints=dict(
                zip(
                    self._classes,
                    choose_tints(len(self._classes), self._find_background()),
                    strict=False,
                )
            ),
        )
        if self._area:
            result.areas, result.area_unit = areas, f"{self._area.unit}²"
        if compared:
            true, overlaps, found = compared
            unions = true + found - overlaps
            result.true_shares, result.ious = (
                compute_shares(true),
                overlaps / np.where(unions, unions, np.nan),
            )
        if tiles[0].rival_counts is not None and counts.any():
            result.confidence = _compute_confidence(np.sum([t.rival_counts for t in tiles], axis=0))
        if self._lists_objects:
            result.objects = self._list_objects(
                runs if self._settings.zones == "objects" else None, names
            )
        if self._canvas:
            result.overlay = self._canvas.draw(list(result.tints.values()), names)
        return result

    def _read_classes(self, result: Segmentation) -> None:
        """Settle what the first tile shows: the classes, and so the meaning of the true mask."""
        names = np.arange(len(result.palette)) if result.names is None else result.names
        self._classes, settings = list(dict.fromkeys(to_keys(names))), self._settings
        indices = {name: index for index, name in enumerate(self._classes)}
        self._label_classes = np.array([indices[name] for name in to_keys(names)], np.intp)
        firsts = np.unique(self._label_classes, return_index=True)[1]
        self._names, self._palette = names[firsts], result.palette[firsts]
        self._is_ignored = np.array([name in settings.ignored for name in self._classes], bool)
        if result.names is None:
            check_class_names("ignore", settings.ignored, self._classes)
        self._truth = None
        if self._mask is not None:
            values_by_name = {n: v for n, v in settings.values_by_name.items() if n in indices}
            self._truth = read_truth(
                self._mask,
                self._stub,
                self.shape,
                self._classes,
                values_by_name,
                settings.ignore_value,
            )
        self._first = result

    def _add_up(
        self, runs: Runs, counts: list[np.ndarray], rival_counts: np.ndarray | None
    ) -> _TileCounts:
        """Sum a tile's counts by zone. Objects keep their runs, which later tiles may connect."""
        areas = np.zeros(len(runs.rows))
        if self._area:
            areas = self._area.interpolate(runs.rows + 0.5, (runs.starts + runs.stops) / 2)
        lengths = np.broadcast_to((runs.stops - runs.starts)[:, None], counts[0].shape)
        tables = np.stack([lengths, counts[0] * areas[:, None], *counts], axis=1)
        if self._settings.zones == "objects":
            return _TileCounts(runs, tables, rival_counts)
        codes, firsts, inverse = np.unique(runs.codes, return_index=True, return_inverse=True)
        return _TileCounts(
            runs.take(firsts), _sum_by_code(inverse, tables, len(codes)), rival_counts
        )

    def _find_object_codes(self, result: Segmentation) -> np.ndarray:
        """Return -1 outside the objects. Only with `split` do the codes tell them apart."""
        codes = np.append(np.where(self._is_ignored, -1, 0), -1).astype(np.int32)[result.labels]
        if not self._settings.split:
            return codes
        return find_objects(result._replace(labels=codes), 0, split=True).labels

    def _number_objects(self, runs: Runs, tables: np.ndarray) -> tuple[Runs, np.ndarray, list[Any]]:
        codes = runs.codes if self._settings.split else connect_runs(runs, self.shape[1])
        sizes = np.bincount(codes, runs.stops - runs.starts)
        is_kept = sizes >= resolve_min_area(self._settings.min_size, self.shape[0] * self.shape[1])
        runs = runs._replace(codes=(np.cumsum(is_kept) - 1)[codes]).take(is_kept[codes])
        if self._canvas:
            self._canvas.add_zones(runs)
        return runs, tables[is_kept[codes]], list(range(1, np.count_nonzero(is_kept) + 1))

    def _list_objects(self, runs: Runs | None, zone_names: list[Any]) -> dict[str, list[Any]]:
        (tile, result), settings = self._whole, self._settings
        min_area = resolve_min_area(settings.min_size, np.count_nonzero(result.labels >= 0))
        regions = find_objects(result, min_area, settings.split)
        table = tabulate_regions(regions, result, 0, self._area)
        if settings.zones is not None:  # An object belongs to the zone that holds most of it.
            canvas = OverlayCanvas(self.shape, None)
            canvas.add_zones(self._zones.find_runs(tile) if runs is None else runs)
            zones = find_majority(
                regions.labels, cast(np.ndarray, canvas.zones), len(regions.areas)
            )
            table = {"zone": [zone_names[zone] if zone >= 0 else None for zone in zones]} | table
        is_kept = ~self._is_ignored[regions.classes]
        return {name: list(compress(column, is_kept)) for name, column in table.items()}

    def _find_background(self) -> int:
        """Choose the class that overlays leave as it is."""
        if self._is_ignored.any():
            return int(self._is_ignored.argmax())
        if self._settings.has_last_background or not self._classes:
            return len(self._classes) - 1
        if "background" in self._classes:
            return self._classes.index("background")
        assert self._first is not None
        colors = to_rgb8(self._palette, self._first.data_range)
        return int(np.argmin(np.ptp(colors, axis=1) / colors.max(axis=1).clip(1)))


def _sum_by_code(codes: np.ndarray, tables: np.ndarray, count: int) -> np.ndarray:
    matrix = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (count, len(codes)))
    sums = matrix @ tables.reshape(len(codes), tables.shape[1] * tables.shape[2])
    return np.reshape(sums, (count, *tables.shape[1:]))


def find_majority(labels: np.ndarray, zones: np.ndarray, count: int) -> np.ndarray:
    """Return the zone that holds most pixels of each label, or -1 if none holds any."""
    is_inside = (labels >= 0) & (zones >= 0)
    pairs = labels[is_inside], zones[is_inside] + 1
    overlaps = csr_array((np.ones(len(pairs[0]), np.int32), pairs), (count, zones.max() + 2))
    return np.asarray(overlaps.argmax(axis=1)).ravel() - 1 if count else np.zeros(0, int)


def _count_rivals(labels: np.ndarray, runner_ups: np.ndarray, class_count: int) -> np.ndarray:
    """Count for each class its pixels, those of them that are unsure, and its near misses."""
    unsure = np.flatnonzero(runner_ups.ravel() != 0)
    winners, losers = labels.ravel()[unsure], runner_ups.ravel()[unsure] - 1
    parts = labels.ravel(), winners, losers[winners >= 0].astype(np.int32)
    return np.array([count_labels(part, class_count) for part in parts])


def _compute_confidence(counts: np.ndarray) -> float:
    """Return the mean over classes of the share of their possible pixels that are sure."""
    won, unsure, nearly_won = counts
    possible = won + nearly_won
    # A few stray pixels of an absent class say little about the image.
    weights = np.minimum(possible / (_MIN_CLASS_SHARE * won.sum()), 1)
    return float(np.average((won - unsure) / possible.clip(1), weights=weights))
