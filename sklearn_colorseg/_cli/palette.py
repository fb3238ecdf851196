"""The command ``palette``."""

import argparse
import json
from pathlib import Path

import numpy as np

from .. import SOFMQuantizer, io, measure
from . import parameters
from .batch import Batch
from .parameters import get_given


def run(args: argparse.Namespace) -> int:
    batch = Batch(args)
    given = get_given(args, parameters.PALETTE)
    batch.plan.add_output(args.output)
    batch.start()
    quantizer = SOFMQuantizer(random_state=0).set_params(**given)
    quantizer.check_parameters()

    def check_file(path: Path) -> io.ImageFile:
        io.open_image(file := batch.get_file(path, as_rgb=True))
        return file

    if len(batch.pending) > 1:  # A bad file is reported, and the others go on.
        files = list(batch.map_files("read", check_file).values())
    else:
        files = [batch.get_file(path, as_rgb=True) for path in batch.pending]
    if not files:
        return 1
    table = measure.find_main_colors(
        files,
        given.get("n_clusters", 16),
        ignore=args.ignore,
        ignore_within=args.ignore_within,
        quantizer=quantizer if args.least_error or given.keys() - {"n_clusters"} else None,
        n_jobs=args.jobs,
    )
    if args.output:
        with batch.writer.create(Path(args.output)) as temporary_path:
            io.save_palette(np.array(table["rgb"], np.uint8), temporary_path)
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    if args.json:
        print("[\n  " + ",\n  ".join(map(json.dumps, rows)) + "\n]", flush=True)
    else:
        print("\n".join(f"{row['hex']}  {row['share']:7.2%}" for row in rows), flush=True)
    return int(bool(batch.errors))
