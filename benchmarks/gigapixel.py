"""Segment a one-gigapixel GeoTIFF from file to file, and report the peak memory."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import rasterio

from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import adjusted_rand

# SIDE does not divide the window size, so window boundaries cross `image` at many offsets.
SIDE, N_REPEATS = 1008, 32


def get_window(row, column):
    return (row * SIDE, (row + 1) * SIDE), (column * SIDE, (column + 1) * SIDE)


def write_mosaic(path, image):
    """Tile `image`, with a nodata border on the left."""
    size, bands = SIDE * N_REPEATS, np.moveaxis(image, 2, 0).clip(1)
    georeference = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 5e6)}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "yes"}
    with (
        rasterio.Env(GDAL_CACHEMAX=2**27),
        rasterio.open(
            path, "w", "GTiff", size, size, 3, dtype="uint8", nodata=0, **georeference | layout
        ) as file,
    ):
        for row, column in np.ndindex(N_REPEATS, N_REPEATS):
            file.write(bands * (column > 0), window=get_window(row, column))


def main(directory):
    image, mask = make_seedlings((SIDE, SIDE), n_plants=180, n_specks=800)
    mosaic, classes = f"{directory}/mosaic.tif", f"{directory}/classes.tif"
    write_mosaic(mosaic, image)
    start = time.perf_counter()
    command = [sys.executable, "-m", "sklearn_colorseg", "segment", mosaic, "-o", classes]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9  # Linux gives KiB.
    if status:
        sys.exit("The command failed.")

    # Away from the edges every repeat has the same neighbours, so a difference is a seam.
    with rasterio.open(classes) as file:
        reference_labels = file.read(1, window=get_window(1, 2))
        n_changed = sum(
            np.count_nonzero(file.read(1, window=get_window(row, column)) != reference_labels)
            for row in range(1, N_REPEATS - 1)
            for column in range(2, N_REPEATS - 1)
        )
    print(
        f"{(SIDE * N_REPEATS) ** 2 / 1e9:.2f} gigapixels: {seconds:.0f} s, peak memory "
        f"{peak:.2f} GB, adjusted Rand index {adjusted_rand(mask, reference_labels):.3f}, "
        f"{n_changed} pixels changed by seams."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(directory)
