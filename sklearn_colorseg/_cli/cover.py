"""The command ``cover``: the share of each image, or zone, that each name has."""

import argparse
import hashlib
import pickle
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from .. import PixelClassifier, io, measure
from .batch import Batch
from .messages import format_cell, print_columns, print_message
from .options import group_names
from .outputs import Outputs

_SHEET_OVERLAY_SIDE = 384


def run(args: argparse.Namespace) -> int:
    return _CoverRun(args).run()


class _CoverRun:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, zone_file = (
            args,
            args.zones if args.zones != "objects" and isinstance(args.zones, str) else None,
        )
        if args.model:
            model = io.load_model(args.model)
        else:
            model = PixelClassifier(colors=group_names(args.name), random_state=args.seed)
        options = ("zones", "region", "pixel_size", "ignore", "ignore_value", "min_size", "split")
        self.meter = measure.CoverMeter(
            model,
            mask_names=group_names(args.mask_name) or None,
            **{name: getattr(args, name) for name in options},
        )
        others = [args.model, args.region, zone_file]
        self.batch = Batch(args, [args.output, args.overlays], others)
        self.truth = io.pair_masks(list(self.batch.sources), args.masks) if args.masks else None
        if self.truth:
            if not self.truth.masks:
                raise ValueError(
                    f"No image has a mask in {args.masks}. Name that of a.jpg a.png or a_mask.png."
                )
            self.batch = Batch(
                args, [args.output, args.overlays], [*others, *self.truth.masks.values()]
            )
        self.masks = Outputs(self.batch, args.output) if args.output else None
        self.overlays = Outputs(self.batch, args.overlays, ".png") if args.overlays else None
        self.batch.check_report(args.report)
        self.batch.check_report(args.objects)
        if args.sheet:
            self.batch.reserve([Path(args.sheet)])
            self.batch.writer.check(Path(args.sheet), resumes=True)

    def run(self) -> int:
        args, batch, meter = self.args, self.batch, self.meter
        if not args.model:
            meter.fit([batch.get_file(path) for path in batch.sources])
        with self.masks.claim(self._compute_digest()) if self.masks else nullcontext():
            results = batch.map_files("cover", self._measure)
        items = [results.get(path) or (path, batch.errors[path]) for path in batch.sources]
        table = meter.tabulate(items)
        batch.write_report(args.report, table, may_change=not args.model)
        if args.objects:
            batch.write_report(
                args.objects, meter.tabulate_objects(items), may_change=not args.model
            )
        if args.sheet and results:
            with batch.writer.create(Path(args.sheet), resumes=True) as temporary_path:
                sheet = measure.draw_contact_sheet(list(results.values()))
                sheet.save(temporary_path, compress_level=1)

        if results and not args.report:
            _print_shares(table)
        elif len(batch.sources) > 1:
            print(f"Measured {len(results)} of {len(batch.sources)} images.", flush=True)
        if results and self.truth:
            _print_errors(measure.summarize_errors(table))
        if results and (self.overlays or args.sheet):
            tints = next(iter(results.values())).tints.items()
            parts = (f"{name} is {tint or 'as it was'}" for name, tint in tints)
            print(f"In the overlays, {', '.join(parts)}.", flush=True)
        return int(bool(batch.errors))

    def _compute_digest(self) -> str:
        model = self.meter.model
        content = (
            Path(self.args.model).read_bytes()
            if self.args.model
            else pickle.dumps((model.colors, model.rule_))
        )
        return f"cover {hashlib.sha256(content).hexdigest()[:16]}"

    def _measure(self, path: Path) -> Any:
        for outputs in filter(None, (self.masks, self.overlays)):
            outputs.check(path)
        with self.masks.create(path) if self.masks else nullcontext() as output:
            result = self.meter.measure(
                self.batch.get_file(path),
                self.truth and self.truth.masks.get(path),
                output=output,
                software=self.masks.stamp if self.masks else None,
                overlay=bool(self.overlays) or _SHEET_OVERLAY_SIDE * bool(self.args.sheet),
                objects=bool(self.args.objects),
            )
        if self.overlays and result.overlay is not None:
            image, notes = Image.fromarray(result.overlay), PngInfo()
            if self.overlays.stamp:
                notes.add_text("Software", self.overlays.stamp)
            with self.overlays.create(path) as temporary_path:
                image.save(temporary_path, "PNG", compress_level=1, pnginfo=notes)
            image.thumbnail((_SHEET_OVERLAY_SIDE,) * 2 if self.args.sheet else (1, 1))
            result.overlay = np.asarray(image)
        if result.warning or not result.counts.any():
            print_message(
                f"{path}: {result.warning or 'no pixel to measure, so its shares are blank'}"
            )
        return result


def _print_shares(table: dict[str, list[Any]]) -> None:
    """Print the columns up to ``pixels``, and any areas."""
    columns = list(table)
    names = [name for name in columns[: columns.index("pixels")] if name not in ("file", "zone")]
    formats = {
        "file": "",
        **({"zone": ""} if "zone" in table else {}),
        **dict.fromkeys(names, ".2%"),
    }
    if "area_unit" in table:
        formats |= {f"{name}_area": ".6g" for name in names} | {"area_unit": ""}
    rows = [
        [format_cell(table[name][row], specification) for name, specification in formats.items()]
        for row, pixel_count in enumerate(table["pixels"])
        if pixel_count is not None
    ]
    print_columns([list(formats), *rows])


def _print_errors(errors: dict[str, list[Any]]) -> None:
    formats = "", ".3f", "+.2%", ".2%", ""
    rows = [
        list(map(format_cell, row, formats, strict=True))
        for row in zip(*errors.values(), strict=True)
    ]
    print_columns([["class", "IoU", "bias", "mean absolute error", "masks"], *rows])
