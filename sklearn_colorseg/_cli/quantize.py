"""The command ``quantize``."""

import argparse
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
WEB_SIGNATURES = {".png": b"\x89PNG", ".gif": b"GIF8"}


def run(args: argparse.Namespace) -> int:
    return QuantizeRun(args).run()


class QuantizeRun(SegmentRun):
    def __init__(self, args: argparse.Namespace) -> None:
        given = {"random_state": 0} | get_given(args, parameters.QUANTIZER)
        if args.palette:
            colors = io.load_palette(args.palette)
            if args.exact_alpha and colors.shape[1] == 4:
                raise ValueError(f"{args.palette} has alpha of its own, so drop --exact-alpha.")
            given |= {"fixed_colors": colors, "n_clusters": len(colors)}
        super().__init__(args, build_pipeline(args, SOFMQuantizer, given))
        self._has_skipped = False

    def run(self) -> int:
        return super().run() or _SKIPPED_STATUS * self._has_skipped

    def create_model(self, path: Path, image: Any) -> Pipeline:
        model = super().create_model(path, image)
        step = model[-1]
        data_range = image.data_range
        fixed = [] if step.fixed_colors is None else step.fixed_colors
        paths = self.batch.pending if self.args.shared and not self.batch.plan.is_mirror else [path]
        is_for_web = all(self.outputs.targets[p].suffix.lower() in WEB_SIGNATURES for p in paths)
        # A palette of given, opaque colours would have no entry for a shadow.
        is_free = len(fixed) != step.n_clusters and not self.args.exact_alpha
        has_colors = image.n_bands in (1, 3) and data_range.display_limits == (0, data_range.span)
        learns_alpha = np.shape(fixed)[1:] == (4,) or (is_for_web and is_free and has_colors)
        # A dithered result is not made from labels_.
        step.set_params(quantize_alpha=learns_alpha, compute_labels=step.dither in (None, "auto"))
        return model

    def save(self, model: Any, image: Any, path: Path, **options: Any) -> Table:
        return io.save_indexed_image(model, image, path, **options)

    def write(self, source: Path, path: Path, shared: Pipeline | None) -> Table | None:
        table = super().write(source, path, shared)
        if self.args.skip_if_larger and path.stat().st_size >= source.stat().st_size:
            path.unlink()
            print_message(f"{source} is skipped, because the result would be no smaller.")
            self._has_skipped = True
            return None
        return table
