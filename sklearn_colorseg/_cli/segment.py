"""The command ``segment``, and what ``quantize`` shares with it."""

import argparse
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from .. import HierarchicalHistogramClusterer, HilbertSampler, LocalFeatures, io
from . import parameters
from .batch import Batch
from .messages import print_columns, print_line
from .options import COMMANDS
from .outputs import Outputs
from .parameters import get_given

type Table = dict[str, list[Any]]

_COLUMNS = ("file", "output", "class", "hex", "color", "pixels", "share", "warning")


def run(args: argparse.Namespace) -> int:
    given = get_given(args, parameters.CLUSTERER)
    return SegmentRun(args, build_pipeline(args, HierarchicalHistogramClusterer, given)).run()


def build_pipeline(args: argparse.Namespace, estimator: Any, given: dict[str, Any]) -> Pipeline:
    """Assemble the steps, and check their parameters before any file is read."""
    steps: list[Any] = []
    if features := get_given(args, parameters.FEATURES):
        steps.append(LocalFeatures(**features))
    if sampling := get_given(args, parameters.SAMPLER):
        steps.append(HilbertSampler(**sampling))
    steps.append((estimator.from_paper if args.paper else estimator)(**given))
    for step in steps:
        step.check_parameters()
    return make_pipeline(*steps)


class SegmentRun:
    """Fit a pipeline to each file, or to them all, and write the results."""

    def __init__(self, args: argparse.Namespace, pipeline: Pipeline) -> None:
        self.args = args
        self.pipeline = pipeline
        self.as_rgb = bool(getattr(args, "palette", None))
        self.batch = Batch(args, [args.output])
        self.batch.plan.add_inputs([getattr(args, "palette", None)])
        self.outputs = Outputs(self.batch, args.output, args.command)
        self.batch.plan.add_output(args.report, is_marked=True)

    def run(self) -> int:
        batch = self.batch
        args = self.args
        batch.start()
        shared = self._fit_shared() if args.shared else None
        results = self.convert_all(shared)
        tables = {path: table for path, table in results.items() if table}
        rows = []
        for path in batch.plan.sources:
            table = tables.get(path, {})
            start = {"file": str(path), "output": str(self.outputs.targets[path])}
            rows += [
                start | dict(zip(table, row, strict=True))
                for row in zip(*table.values(), strict=True)
            ]
            rows += (
                [{"file": str(path), "warning": batch.errors[path]}] if path in batch.errors else []
            )
        batch.write_report(
            args.report, {name: [row.get(name) for row in rows] for name in _COLUMNS}
        )

        if tables and (len(batch.plan.sources) == 1 or shared):
            _print_classes(list(tables.values()))
        if len(batch.plan.sources) > 1:
            written_count = len(results if batch.plan.is_mirror else tables)
            print_line(f"Wrote {written_count} of {len(batch.plan.sources)} files.")
        return int(bool(batch.errors))

    def create_model(self, path: Path, image: Any) -> Pipeline:
        """Return an unfitted pipeline for files like this one."""
        return clone(self.pipeline)

    def open_image(self, source: Path) -> Any:
        """Return a file's pixels, or None if it is not to be converted."""
        return io.open_image(self.batch.get_file(source, self.as_rgb))

    def save(self, model: Any, image: Any, path: Path, **options: Any) -> Table:
        return io.save_label_image(model, image, path, **options)

    def convert_all(self, shared: Pipeline | None) -> dict[Path, Table | None]:
        with self.outputs.lock_for_model(self._compute_digest(shared)):
            return self.batch.map_files(self.args.command, lambda path: self.convert(path, shared))

    def convert(self, source: Path, shared: Pipeline | None) -> Table | None:
        """Write a file's result, and return its classes."""
        with self.outputs.create(source) as temporary_path:
            return self.write(source, temporary_path, shared)

    def write(self, source: Path, path: Path, shared: Pipeline | None) -> Table | None:
        if (image := self.open_image(source)) is None:
            return None
        labels = None
        model = shared or self.create_model(source, image)
        if shared is None and not image.is_tiled:
            labels = getattr(_fit(model, image, "fit"), "labels_", None)
        elif shared is None:  # partial_fit reads a mosaic once, where fit would also count it.
            _fit(model, image, "partial_fit")
        return self.save(model, image, path, labels=labels, software=self.outputs.stamp)

    def _fit_shared(self) -> Pipeline | None:
        """Fit each kind of file apart, one file at a time, and keep the most frequent kind."""
        models: dict[tuple[int, str], tuple[Pipeline, list[Path]]] = {}

        def add(path: Path) -> None:
            if (image := self.open_image(path)) is None:
                return
            data_range = image.data_range
            # partial_fit would take floats to 1 and to 255 for tiles of one image.
            if data_range.source == "inferred" and data_range.dtype.kind != "u":
                file = self.batch.get_file(path, self.as_rgb)
                image = io.open_image(replace(file, data_range=data_range.white))
            kind = image.n_bands, "" if data_range.span else f" of {data_range.dtype} measurements"
            model, paths = models.get(kind) or (self.create_model(path, image), [])
            _fit(model, image, "partial_fit")
            models[kind] = model, [*paths, path]

        self.batch.map_files("fit", add, is_serial=True)
        if any(band_count == 1 and (3, values) in models for band_count, values in models):
            self.as_rgb = True  # Grey files among colour ones: start again in RGB.
            return self._fit_shared()
        best = max(models, key=lambda kind: (len(models[kind][1]), kind == (3, "")), default=None)
        for kind, (_, paths) in models.items():
            for path in paths if best and kind != best else ():
                actual, expected = (
                    f"{n} band{'s' * (n > 1)}{text}" for n, text in (kind, best or kind)
                )
                message = (
                    f"it has {actual}, but the shared model has {expected}. "
                    "Run it by itself, or choose --bands that all files have."
                )
                self.batch.record_error(path, ValueError(message))
        return models[best][0] if best else None

    def _compute_digest(self, shared: Pipeline | None) -> str:
        """Return what differs between any two shared models."""
        if shared is None:
            return ""
        options = get_given(self.args, COMMANDS[self.args.command].parameters)
        digest = hashlib.sha256(repr((self.args.paper, self.args.bands, options)).encode())
        digest.update(shared[-1].palette_.tobytes() + shared[-1].cluster_centers_.tobytes())
        return digest.hexdigest()[:16]


def _fit(model: Pipeline, image: Any, method: str) -> Any:
    """Call a method of the last step, which a Pipeline does not offer for partial_fit."""
    for _, step in model.steps[:-1]:
        image = step.fit_transform(image)
    if method == "partial_fit":
        model[-1].set_params(compute_labels=False)
    return getattr(model[-1], method)(image)


def _print_classes(tables: list[Table]) -> None:
    first = tables[0]
    counts = np.sum([table["pixels"] for table in tables], axis=0)
    shares = counts / (counts.sum() or 1)
    rows = [
        [str(label), code, " ".join(f"{value:g}" for value in color), f"{share:.2%}"]
        for label, code, color, share in zip(
            first["class"], first["hex"], first["color"], shares, strict=True
        )
    ]
    print_columns([["class", "colour", "values", "share"], *rows], left_aligned=(1, 2))
