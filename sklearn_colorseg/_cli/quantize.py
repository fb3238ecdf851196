"""The command ``quantize``."""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .. import SOFMQuantizer, io
from . import parameters
from .messages import print_message
from .parameters import get_given
from .segment import SegmentRun, Table, build_pipeline

_SKIPPED_STATUS = 98
"""pngquant's exit status for the same event."""
_WEB_SIGNATURES = {".png": b"\x89PNG", ".gif": b"GIF8"}


def run(args: argparse.Namespace) -> int:
    given = {"random_state": 0} | get_given(args, parameters.QUANTIZER)
    if args.palette:
        colors = io.load_palette(args.palette)
        if args.exact_alpha and colors.shape[1] == 4:
            raise ValueError(f"{args.palette} has alpha of its own, so drop --exact-alpha.")
        given |= {"fixed_colors": colors, "n_clusters": len(colors)}
    return _QuantizeRun(args, build_pipeline(args, SOFMQuantizer, given)).run()


class _QuantizeRun(SegmentRun):
    def run(self) -> int:
        self.as_rgb, self._has_skipped = bool(self.args.palette), False
        return super().run() or _SKIPPED_STATUS * self._has_skipped

    def create_model(self, path: Path, image: Any) -> Pipeline:
        model = super().create_model(path, image)
        step, data_range = model[-1], image.data_range
        fixed = [] if step.fixed_colors is None else step.fixed_colors
        paths = self.batch.sources if self.args.shared and not self.batch.mirrors else [path]
        is_for_web = all(self.outputs.targets[p].suffix.lower() in _WEB_SIGNATURES for p in paths)
        # A palette of given, opaque colours would have no entry for a shadow.
        is_free = len(fixed) != step.n_clusters and not self.args.exact_alpha
        has_colors = image.n_bands in (1, 3) and data_range.display_limits == (0, data_range.span)
        learns_alpha = np.shape(fixed)[1:] == (4,) or (is_for_web and is_free and has_colors)
        # A dithered result is not made from labels_.
        step.set_params(quantize_alpha=learns_alpha, compute_labels=step.dither in (None, "auto"))
        return model

    def save(self, model: Any, image: Any, path: Path, **options: Any) -> Table:
        return io.save_indexed_image(model, image, path, **options)

    def is_image(self, source: Path) -> bool:
        if not self.batch.mirrors:
            return True
        with source.open("rb") as file:
            return file.read(4) == _WEB_SIGNATURES.get(source.suffix.lower())

    def write(self, source: Path, path: Path, shared: Pipeline | None) -> Table | None:
        table, copies = None, self.args.copy_if_larger
        try:
            table = super().write(source, path, shared) if self.is_image(source) else None
        except ValueError as error:
            if not copies:
                raise
            print_message(f"{source} is copied: {error}")
        must_shrink = copies or self.args.skip_if_larger
        if table and not (must_shrink and path.stat().st_size >= source.stat().st_size):
            return table
        if copies:
            shutil.copyfile(source, path)
        else:
            path.unlink()
            print_message(f"{source} is skipped, because the result would be no smaller.")
            self._has_skipped = True
        return None
