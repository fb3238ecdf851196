"""The main colours of images."""

from dataclasses import replace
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
from .._input.space import WorkingSpace
from .._numeric.labels import compute_shares
from .._numeric.nearest import assign
from .._numeric.ranges import BYTE_RANGE, to_rgb8
from .._numeric.threads import split_rows
from .._validation import ParameterError, ParameterName, check_number

_MERGE_THRESHOLD = 3.5
"""Below the default, because a designer names accents that are too small to be measured."""
_MODE_RADII = (6, 60)
"""In 8-bit levels. The wide one chooses the middle of a gradient, which has no narrow mode."""
_MAX_MODE_CANDIDATES = 512


def find_main_colors(
    image: Any,
    n_colors: int = 16,
    *,
    ignore: Any = None,
    ignore_within: float = 12.0,
    quantizer: Any = None,
    n_jobs: int | None = None,
) -> dict[str, list[Any]]:
    """Find the colours that a designer would name, by falling share.

    A shaded surface is one colour, and the blends along edges are none.

    Parameters
    ----------
    image : image, stack or collection
        Several images share one list of colours.
    n_colors : int, default=16
        The greatest number of colours. There are fewer if the image has fewer.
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
    check_number("n_colors", n_colors, 1, integer=True)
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
        pixels = pixels if quantizer else transform_images(_mask_faint_pixels, pixels)
        if not len(ignored):
            return pixels
        return transform_images(lambda raster: _mask_colors(raster, ignored, ignore_within), pixels)

    model = clone(
        quantizer
        or HierarchicalHistogramClusterer(merge_threshold=_MERGE_THRESHOLD, spatial_weight=0)
    )
    model.set_params(compute_labels=False, n_jobs=n_jobs)
    for source in images:  # One image's shares are counted, and those of several are sampled.
        (model.fit if len(images) == 1 else model.partial_fit)(read(source))
    palette = model.palette_
    counts = model.counts_
    if quantizer is None and len(counts):
        palette, counts = _find_class_modes(model, n_colors)
    colors = to_rgb8(palette, model.data_range_)
    if not len(colors):
        raise ValueError("There are no colours: every pixel is transparent, masked or ignored.")
    order = np.argsort(-counts, kind="stable")
    rgb = [tuple(color) for color in colors[order].tolist()]
    shares = compute_shares(counts[order]).tolist()
    return {"hex": ["#" + bytes(color).hex() for color in rgb], "rgb": rgb, "share": shares}


def _find_class_modes(
    model: HierarchicalHistogramClusterer, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most frequent colour of each class, and its count, for up to `max_count`.

    A mean or a median would mix a thin ink with its edges.
    """
    groups = np.arange(model.n_clusters_)
    node_labels = model.leaf_labels_.tolist()
    for left, right in model.children_:  # Continue up the hierarchy while there are too many.
        node_labels.append(node_labels[left])
        if len(set(groups)) > max_count:
            groups[groups == groups[node_labels[right]]] = groups[node_labels[left]]
    groups = np.unique(groups, return_inverse=True)[1]
    pixels, (weights,) = model._summary.to_weighted_table()
    colors = pixels.rasters[0].colors
    labels = groups[model.predict(pixels)]
    counts = np.bincount(groups, model.counts_)
    modes = model.palette_[np.unique(groups, return_index=True)[1]]
    paper = to_rgb8(modes, model.data_range_)[counts.argmax()].astype(float)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        members = members[:: 1 + len(members) // _MAX_MODE_CANDIDATES]
        levels = to_rgb8(colors[members], model.data_range_)
        squares = cdist(levels, levels, "sqeuclidean")
        densities = [
            np.exp(-squares / (2 * r**2)) @ np.asarray(weights)[members] for r in _MODE_RADII
        ]
        # An ink is further from the paper than its blends are.
        contrasts = np.square(levels - paper).sum(axis=1) if label != counts.argmax() else 1
        modes[label] = colors[members[np.argmax(np.prod(densities, axis=0) * contrasts**2)]]
    return modes, counts


def _mask_faint_pixels(raster: Raster) -> Raster:
    """Mask the pixels of under half the greatest opacity, such as a drop shadow."""
    if (alpha := raster.get_alpha()) is None:
        return raster
    return replace(raster, valid=alpha > alpha.max() // 2)


def _mask_colors(raster: Raster, colors: np.ndarray, distance: float) -> Raster:
    """Mask the pixels within a CIELAB distance of any of some 8-bit colours."""
    if raster.n_colors != 3:
        raise ParameterError(
            ParameterName("ignore"), f" needs RGB, not {raster.n_colors} bands. Choose three."
        )
    space = WorkingSpace.from_raw_channels(raster, BYTE_RANGE, "lab")
    centers = space.from_colors(colors)
    width = raster.shape[1]
    valid = np.ones(raster.shape, bool) if raster.valid is None else raster.valid.copy()
    for rows in split_rows(*raster.shape):
        planes = space.to_planes(raster, rows.start * width, rows.stop * width)
        valid[rows].ravel()[assign(planes, valid[rows].size, centers)[1] <= distance**2] = False
    return replace(raster, valid=valid)
