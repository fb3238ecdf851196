"""Shared helpers for data loading, baselines, timing and tables."""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from sklearn_colorseg.io import read_image, read_mask

RELEASE_OPTIONS = {
    "release": {"type": Path, "help": "a checkout of an earlier release, to measure too"},
    "json": {"action": "store_true", "help": "print only this package's raw results"},
}


def parse_arguments(description, **extra_arguments):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, help="the data directory: see the manual's benchmarks page"
    )
    for name, options in extra_arguments.items():
        parser.add_argument(f"--{name}", **options)
    return parser.parse_args()


def time_call(function, *args, repeats=5):
    """Return a call's median time in seconds, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def measure_peak_bytes(function, *args):
    """Return a call's peak allocation. Kernels allocate nothing, so tracemalloc misses none."""
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def geometric_mean(values, axis=0):
    return np.exp(np.mean(np.log(values), axis=axis))


def measure_release(args, results):
    """Return the column of any ``--release``. In that run itself, print `results` and exit."""
    if args.json:
        print(json.dumps(results))
        sys.exit()
    if not args.release:
        return {}
    command = [sys.executable, sys.argv[0], args.data, "--part", args.part, "--json"]
    environment = os.environ | {"PYTHONPATH": str(args.release)}
    return {"Release": json.loads(subprocess.check_output(command, env=environment))}


def print_table(header, rows):
    """Print a reStructuredText simple table for the manual."""
    rows = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    separator = ["=" * width for width in widths]
    for row in (separator, rows[0], separator, *rows[1:], separator):
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())
    print(flush=True)


def load_photos(data, pattern):
    return [read_image(path) for path in sorted((data / "photos").glob(pattern))]


def load_held_out_cq100(data):
    """Load CQ100 without every third image, on which the quantizer's constants were tuned."""
    paths = sorted((data / "cq100").glob("*.png"))
    return [read_image(path) for position, path in enumerate(paths) if position % 3]


def list_plant_paths(data, name):
    mask_directory = "masks" if name == "cwfid" else "labels"
    return [sorted((data / name / directory).iterdir()) for directory in ("images", mask_directory)]


def load_plants(data, name):
    """Return pairs of a photograph and its mask, which is True for plant."""
    background_color = "white" if name == "cwfid" else "black"
    return [
        (read_image(image), read_mask(mask, binary=True, background=background_color))
        for image, mask in zip(*list_plant_paths(data, name), strict=True)
    ]


def run_libimagequant(image, n_colors, dithering=0.0, repeats=1):
    """Return the time of the raw-bytes call alone, and the quantized image."""
    import imagequant

    height, width = image.shape[:2]
    rgba = np.full((height, width, 4), 255, np.uint8)
    rgba[..., :3] = image
    call = imagequant.quantize_raw_rgba_bytes
    seconds, (indices, palette) = time_call(
        call, rgba.tobytes(), width, height, dithering, n_colors, repeats=repeats
    )
    colors = np.uint8(palette).reshape(-1, 4)[:, : image.shape[2]]
    return seconds, colors[np.frombuffer(indices, np.uint8)].reshape(image.shape)


def compute_squared_error(image, result):
    return np.square(image.astype(np.float32) - result).mean(dtype=np.float64)
