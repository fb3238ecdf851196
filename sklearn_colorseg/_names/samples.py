"""Sample the colours of the images that names are fitted to, and describe them in warnings."""

import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .._files.image import get_source_name
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.source import ImageSource
from .._input.space import WorkingSpace, convert_rgb8
from .._numeric.labels import MIN_CLASS_SHARE, compute_shares
from .._numeric.moments import compute_mean_colors
from .._numeric.ranges import BYTE_RANGE, RANGE_ADVICE, DataRange, format_hex_colors
from .._numeric.threads import map_on_threads
from .borders import DULL_CHROMA

_SAMPLE_SIZE, _MAX_IMAGE_COUNT = 4096, 48


def sample_image(image: ImageSource) -> Raster:
    """Return a table of some pixels, the same ones in memory, in windows and on dask."""
    return replace(image.thumbnail.sample_evenly(_SAMPLE_SIZE), data_range=image.data_range)


def sample_images(
    images: Sequence[Any], read: Callable[[Any], Pixels], are_greys: bool, n_jobs: int | None
) -> list[Raster]:
    """Sample some of the images, chosen by their content and not by their order.

    `read` opens a path. A file that cannot be used is skipped, unless none can.
    """

    def sample(image: Any) -> Raster | Exception:
        is_path = isinstance(image, str | os.PathLike)
        try:
            raster = sample_image((read(image) if is_path else image).images[0])
            _check_nameable(raster, are_greys)
        except (OSError, ValueError) as error:
            if not is_path:
                raise
            return error
        return raster

    opened = [image if isinstance(image, str | os.PathLike) else read(image) for image in images]
    ordered = sorted(opened, key=_compute_digest)
    results: list[Any] = []
    for start in range(0, len(ordered), _MAX_IMAGE_COUNT):
        results += map_on_threads(sample, ordered[start : start + _MAX_IMAGE_COUNT], n_jobs)
        if rasters := [result for result in results if isinstance(result, Raster)]:
            n_colors = max(raster.n_colors for raster in rasters)
            return [raster for raster in rasters if raster.n_colors == n_colors]
    raise results[0] if results else ValueError("There is no image to fit the colours to.")


def create_space(samples: Sequence[Raster]) -> WorkingSpace:
    """Return Oklab in the samples' data range. Reflectance is brightened, as it is for display."""
    data_range = DataRange.combine([sample.data_range for sample in samples])
    space = WorkingSpace.from_raw_channels(samples[0], data_range, "oklab")
    return replace(space, scale=space.white / data_range.display_limits[1])


def convert_sample(space: WorkingSpace, *tables: Raster) -> np.ndarray:
    """Return a row of L, a and b for each pixel of some tables."""
    space = space.drop_features()
    return np.hstack([space.to_planes(t.drop_features())[:, : t.size] for t in tables]).T


def describe_colors(colors: np.ndarray, max_count: int) -> str:
    """List the most common of some 8-bit RGB colours, in coarse cells of Oklab."""
    cells = np.rint(convert_rgb8(colors, "oklab") * [0.25, 1, 1] / (DULL_CHROMA / 2))
    _, labels, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    means = compute_mean_colors(colors, labels, None, len(counts))
    order = np.argsort(-counts, kind="stable")[:max_count]
    return ", ".join(format_hex_colors(means[order], BYTE_RANGE))


def warn_of_absent_names(names: Sequence[Any], counts: Any, colors: np.ndarray) -> None:
    """Report the names that no image's row of `counts` has, with the main 8-bit `colors`."""
    is_absent = compute_shares(np.asarray(counts), 0.0).max(axis=0) < MIN_CLASS_SHARE
    if is_absent.any() and not is_absent.all():
        listed = " or ".join(repr(name) for name in compress(names, is_absent))
        warnings.warn(
            f"No image has the colour of {listed}. "
            f"The main colours are {describe_colors(colors, 5)}.",
            stacklevel=3,
        )


def _check_nameable(raster: Raster, are_greys: bool) -> None:
    name = raster.metadata.name
    if raster.n_colors not in (1, 3):
        raise ValueError(
            f"{name} has {raster.n_colors} bands, so the colours cannot name it. "
            "Choose red, green and blue with --bands, or train on masks."
        )
    if raster.n_colors == 1 and not are_greys:
        raise ValueError(
            f"{name} is grey, so the colours cannot name it. "
            "Name greys, as in cell=black, or train on masks."
        )
    if not raster.uses_colors:
        raise ValueError("A step has replaced the colours that names need. Remove it.")
    if raster.data_range.white is None:
        raise ValueError(f"{name} has no white, which colour names need. {RANGE_ADVICE}")


def _compute_digest(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        if not os.path.isfile(image) or not os.access(image, os.R_OK):
            return b""
        with open(image, "rb") as file:
            return hashlib.sha256(file.read(2**14)).digest() + os.fsencode(get_source_name(image))
    rasters = () if image.is_tiled else image.rasters
    return hashlib.sha256(b"".join(r.sample_evenly(64).colors.tobytes() for r in rasters)).digest()
