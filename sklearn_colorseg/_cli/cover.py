"""The command ``cover``: the share of each image, or zone, that each name has."""

import argparse
import hashlib
import pickle
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from .. import PixelClassifier, io, measure
from .batch import Batch
from .messages import format_cell, print_columns, print_line
from .options import group_names
from .outputs import Outputs

_SHEET_OVERLAY_SIDE = 384


def run(args: argparse.Namespace) -> int:
    return _CoverRun(args).run()


class _CoverRun:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        zone_file = args.zones if args.zones != "objects" and isinstance(args.zones, str) else None
        if args.model:
            model = io.load_model(args.model)
        else:
            model = PixelClassifier(colors=group_names(args.name), random_state=args.seed)
        options = ("zones", "region", "pixel_size", "ignore", "ignore_value", "min_size", "split")
        self.meter = measure.CoverMeter(
            model,
            mask_names=group_names(args.mask_name, "--mask-name") or None,
            **{name: getattr(args, name) for name in options},
        )
        self.batch = Batch(args, [args.output, args.overlays])
        plan = self.batch.plan
        plan.add_inputs([args.model, args.region, zone_file])
        self.truth = io.pair_masks(list(plan.sources), args.masks).masks if args.masks else {}
        if args.masks and not self.truth:
            raise ValueError(
                f"No image has a mask in {args.masks}. Name that of a.jpg a.png or a_mask.png."
            )
        plan.add_inputs([args.masks, *self.truth.values()])
        self.masks = Outputs(self.batch, args.output, "cover") if args.output else None
        self.overlays = Outputs(self.batch, args.overlays, "overlay") if args.overlays else None
        for path in (args.report, args.objects, args.sheet):
            plan.add_output(path, is_marked=True)

    def run(self) -> int:
        args = self.args
        batch = self.batch
        meter = self.meter
        batch.start()
        if not args.model:
            meter.fit([batch.get_file(path) for path in batch.pending])
        with self.masks.lock_for_model(self._compute_digest()) if self.masks else nullcontext():
            results = batch.map_files("cover", self._measure)
        items = [results.get(path) or (path, batch.errors[path]) for path in batch.plan.sources]
        table = meter.tabulate(items)
        batch.write_report(args.report, table)
        if args.objects:
            batch.write_report(args.objects, meter.tabulate_objects(items))
        if args.sheet and results:
            with batch.writer.create(Path(args.sheet)) as temporary_path:
                sheet = measure.draw_contact_sheet(list(results.values()))
                _save_image(sheet, temporary_path, "colorseg sheet")

        if results and not args.report:
            _print_shares(table)
        elif len(items) > 1:
            print_line(f"Measured {len(results)} of {len(items)} images.")
        if results and self.truth:
            _print_errors(measure.summarize_errors(table))
        if results and (self.overlays or args.sheet):
            tints = next(iter(results.values())).tints.items()
            parts = (f"{name} is {tint or 'as it was'}" for name, tint in tints)
            print_line(f"In the overlays, {', '.join(parts)}.")
        return int(bool(batch.errors))

    def _compute_digest(self) -> str:
        model = self.meter.model
        content = (
            Path(self.args.model).read_bytes()
            if self.args.model
            else pickle.dumps((model.colors, model.rule_))
        )
        return hashlib.sha256(content).hexdigest()[:16]

    def _measure(self, path: Path) -> Any:
        with self.masks.create(path) if self.masks else nullcontext() as output:
            result = self.meter.measure(
                self.batch.get_file(path),
                self.truth.get(path),
                output=output,
                software=self.masks.stamp if self.masks else None,
                overlay=bool(self.overlays) or _SHEET_OVERLAY_SIDE * bool(self.args.sheet),
                objects=bool(self.args.objects),
            )
        if self.overlays and result.overlay is not None:
            image = Image.fromarray(result.overlay)
            with self.overlays.create(path) as temporary_path:
                _save_image(image, temporary_path, "colorseg overlay")
            image.thumbnail((_SHEET_OVERLAY_SIDE,) * 2 if self.args.sheet else (1, 1))
            result.overlay = np.asarray(image)
        if result.warning or not result.counts.any():
            # The library may have warned of the same, and a warning is printed only once.
            for text in (result.warning or "no pixel to measure, so its shares are blank").split(
                "; "
            ):
                warnings.warn(f"{path}: {text}.", stacklevel=1)
        return result


def _save_image(image: Image.Image, path: Path, software: str) -> None:
    """Save a PNG or a JPEG with a Software field."""
    if path.suffix.lower() == ".png":
        text = PngInfo()
        text.add_text("Software", software)
        image.save(path, "PNG", compress_level=1, pnginfo=text)
    else:
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = software
        image.save(path, "JPEG", exif=exif)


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
