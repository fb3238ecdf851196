"""The main colours of images."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone

from .._hierarchical.estimator import HierarchicalHistogramClusterer
from .._input.colors import parse_colors
from .._input.images import is_file_or_pillow
from .._input.inputs import expand_paths, is_collection, open_file, read_pixels
from .._input.pixels import Pixels, transform_images
from .._input.raster import Raster
from .._input.space import WorkingSpace, convert_rgb8
from .._numeric.labels import compute_shares
from .._numeric.nearest import assign
from .._numeric.ranges import BYTE_RANGE, format_hex_colors, to_rgb8
from .._numeric.threads import split_rows
from .._validation import ParameterError, ParameterName, check_number
from ._swatches import ColorSample, choose_swatches

_MERGE_THRESHOLD = 3.5
"""Below the default, because a designer names accents that are too small to be measured."""
_FLAT_DISTANCE = 4
"""A quarter of a graphic lies within this CIELAB distance of its paper."""
_DEFAULT_COUNT, _SAMPLE_SIZE, _MIN_SAMPLE_SIZE = 16, 2**15, 256


def find_main_colors(
    image: Any,
    n_colors: int | None = None,
    *,
    ignore: Any = None,
    ignore_within: float = 12.0,
    quantizer: Any = None,
    n_jobs: int | None = None,
) -> dict[str, list[Any]]:
    """Find the colours that a designer would name, by falling share.

    A share is that of the pixels nearest to a colour. If `n_colors` allows, most of them are
    within 20 CIELAB units of it. The blends along edges get no colour of their own.

    Parameters
    ----------
    image : image, stack or collection
        Several images share one list of colours.
    n_colors : int, default=None
        The greatest number of colours. There are fewer if the image has fewer. None is 16, or
        the `quantizer`'s number.
    ignore : list of str or array-like of shape (n, 3), default=None
        Backdrop colours to leave out, as CSS names or 8-bit values.
    ignore_within : float, default=12.0
        How near a pixel must be to one of those, in CIELAB units.
    quantizer : SOFMQuantizer, default=None
        An unfitted quantizer, whose palette of least error is returned instead.
    n_jobs : int, default=None
        The number of threads. None is all cores.

    Returns
    -------
    dict of lists
        The columns ``hex``, ``rgb`` and ``share``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg.measure import find_main_colors
    >>> flag = np.full((40, 80, 3), 255, np.uint8)
    >>> flag[:, :20] = 200, 0, 0
    >>> find_main_colors(flag)
    {'hex': ['#ffffff', '#c80000'], 'rgb': [(255, 255, 255), (200, 0, 0)], 'share': [0.75, 0.25]}
    """
    check_number("n_colors", n_colors, 1, integer=True, allowed_values=[None])
    check_number("ignore_within", ignore_within, 0, 300)
    ignored = parse_colors(
        [ignore] if isinstance(ignore, str) else [] if ignore is None else ignore,
        3,
        BYTE_RANGE,
        "ignore",
    )
    images = image if is_collection(image := expand_paths(image)) else [image]

    def read(source: Any) -> Pixels:
        pixels = read_pixels(
            open_file(source, n_jobs, True) if is_file_or_pillow(source) else source
        )
        if len(ignored) and pixels.n_bands != 3:
            raise ParameterError(
                ParameterName("ignore"), f" needs RGB, not {pixels.n_bands} bands. Choose three."
            )
        if quantizer is None:
            return transform_images(_mask_faint_pixels, pixels)
        mask_ignored = partial(_mask_colors, colors=ignored, distance=ignore_within)
        return transform_images(mask_ignored, pixels) if len(ignored) else pixels

    if quantizer is None:
        colors, counts = _find_swatches(
            map(read, images), len(images), n_colors, ignored, ignore_within, n_jobs
        )
    else:
        model = clone(quantizer).set_params(compute_labels=False, n_jobs=n_jobs)
        if n_colors and (model.n_clusters == "auto" or model.n_clusters > n_colors):
            model.set_params(n_clusters=n_colors)
        for source in images:  # One image's shares are counted, and those of several are sampled.
            (model.fit if len(images) == 1 else model.partial_fit)(read(source))
        colors, counts = to_rgb8(model.palette_, model.data_range_), model.counts_
    if not len(colors):
        raise ValueError("There are no colours: every pixel is transparent, masked or ignored.")
    order = np.argsort(-counts, kind="stable")
    rgb = [tuple(color) for color in colors[order].tolist()]
    shares = compute_shares(counts[order]).tolist()
    return {"hex": format_hex_colors(colors[order], BYTE_RANGE), "rgb": rgb, "share": shares}


def _find_swatches(
    images: Iterable[Pixels],
    image_count: int,
    max_count: int | None,
    ignored: np.ndarray,
    ignore_within: float,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return typical colours of the clusterer's classes, and how many pixels are nearest each."""
    model = HierarchicalHistogramClusterer(
        merge_threshold=_MERGE_THRESHOLD, spatial_weight=0, compute_labels=False, n_jobs=n_jobs
    )
    tables = []
    parts = []
    for pixels in images:  # An ignored colour is clustered too, so that it keeps its blends.
        model.partial_fit(pixels)
        count = max(_SAMPLE_SIZE // (image_count * len(pixels.images)), _MIN_SAMPLE_SIZE)
        for raster in pixels.rasters:
            pixel_indices = raster.list_even_indices(count)
            tables += [raster.take(pixel_indices)] if len(pixel_indices) else []
            parts.append(ColorSample.from_raster(raster, pixel_indices))
    sample = ColorSample(*map(np.concatenate, zip(*parts, strict=True)))
    distances = cdist(sample.points, convert_rgb8(ignored, "lab"))
    is_kept = (distances > ignore_within).all(axis=1)
    if not is_kept.any():
        return sample.colors[:0], sample.weights[:0]
    labels = np.concatenate(model.predict(Pixels(tables, "collection")), axis=None)
    paper = np.median(sample.points[labels == np.bincount(labels, sample.weights).argmax()], axis=0)
    is_graphic = bool(np.quantile(cdist(sample.points, [paper]), 0.25) < _FLAT_DISTANCE)
    sample = sample.take(is_kept)
    swatches = choose_swatches(
        sample, labels[is_kept], paper, is_graphic, max_count or _DEFAULT_COUNT
    )
    nearest = sample.find_nearest(sample.points[swatches])[0]
    return sample.colors[swatches], np.bincount(nearest, sample.weights)


def _mask_faint_pixels(raster: Raster) -> Raster:
    """Mask the pixels of under half the greatest opacity, such as a drop shadow."""
    if (alpha := raster.get_alpha()) is None:
        return raster
    return replace(raster, valid=alpha > alpha.max() // 2)


def _mask_colors(raster: Raster, colors: np.ndarray, distance: float) -> Raster:
    """Mask the pixels within a CIELAB distance of any of some 8-bit colours."""
    space = WorkingSpace.from_raw_channels(raster, BYTE_RANGE, "lab")
    centers = space.from_colors(colors)
    width = raster.shape[1]
    valid = np.ones(raster.shape, bool) if raster.valid is None else raster.valid.copy()
    for rows in split_rows(*raster.shape):
        planes = space.to_planes(raster, rows.start * width, rows.stop * width)
        valid[rows].ravel()[assign(planes, valid[rows].size, centers)[1] <= distance**2] = False
    return replace(raster, valid=valid)
