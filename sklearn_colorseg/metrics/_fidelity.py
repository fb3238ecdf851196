"""How close a recoloured image is to its original."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._input.data_arrays import is_data_array
from .._input.images import is_file_or_pillow, read_array, read_raster
from .._input.inputs import MAX_IMPLICIT_CHANNELS, read_files, read_pixels, read_weights
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.sampling import draw_rows
from .._input.space import WorkingSpace, resolve_space
from .._numeric.conversions import SPACES
from .._numeric.labels import paint
from .._numeric.ranges import round_to
from .._numeric.threads import map_on_threads, split_rows
from .._prediction.binding import Segmentation, add_file_options, segment
from .._validation import check_option

# An infinite PSNR would make a search's standard deviations NaN.
_MAX_PSNR = 100.0


def psnr(original: Any, result: Any, *, sample_weight: Any = None) -> float:
    """Return the peak signal-to-noise ratio over all pixels and channels, in decibels.

    Parameters
    ----------
    original : table, image, stack or collection
        The pixels before quantizing. Alpha and masked pixels are skipped.
    result : table, image, stack or collection
        The same pixels after it.
    sample_weight : array-like, default=None
        A weight for each pixel.

    Returns
    -------
    float
        Higher is better, up to 100 for an exact result. The peak is the image's white,
        or the range of its values if it has none.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg.metrics import psnr
    >>> round(psnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), 0.1)), 3)
    20.0
    """
    pixels = _read_original(original)
    space, error = _compute_mean_error(pixels, result, None, lambda squares: squares, sample_weight)
    extents = [raster.extent for raster in pixels.rasters if raster.extent]
    peak = space.data_range.span or float(np.ptp(extents)) or 1.0
    normalized_mse = error / space.n_colors / (peak * space.scale) ** 2
    return float(min(-10 * np.log10(normalized_mse), _MAX_PSNR)) if normalized_mse else _MAX_PSNR


def mean_color_difference(
    original: Any, result: Any, *, color_space: str = "lab", sample_weight: Any = None
) -> float:
    """Return the mean perceptual distance between the pixels of two RGB or grey images.

    Parameters
    ----------
    original : table, image, stack or collection
        The pixels before quantizing. Masked pixels are skipped.
    result : table, image, stack or collection
        The same pixels after it.
    color_space : {"lab", "oklab"}, default="lab"
        Where the Euclidean distance is taken. In CIELAB it is the 1976 delta E.
    sample_weight : array-like, default=None
        A weight for each pixel.

    Returns
    -------
    float
        Lower is better. Black to white is 100 in CIELAB and 1 in Oklab.
    """
    check_option("color_space", color_space, SPACES)
    pixels = _read_original(original)
    if pixels.n_bands not in (1, 3):
        raise ValueError(f"A colour difference needs RGB or grey; got {pixels.n_bands} channels.")
    return _compute_mean_error(pixels, result, color_space, np.sqrt, sample_weight)[1]


def psnr_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score an estimator by the :func:`psnr` of its classes' colours, undithered.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator or pipeline that has a palette.
    X : table, image, stack or collection
        The pixels.
    y : None
        Ignored.

    Returns
    -------
    float
        Higher is better.
    """
    return psnr(*_read_and_recolor(estimator, X))


def color_difference_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score an estimator by minus its :func:`mean_color_difference` in CIELAB.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator or pipeline that has a palette.
    X : table, image, stack or collection
        The pixels.
    y : None
        Ignored.

    Returns
    -------
    float
        Negative, so that higher is better.
    """
    return -mean_color_difference(*_read_and_recolor(estimator, X))


def recolor(results: list[Segmentation], pixels: Pixels) -> Pixels:
    """Return `pixels` with each colour replaced by its class's palette colour."""
    recolored = []
    for result in results:
        raster = result.raster
        labels = result.labels
        palette = result.convert_palette()
        if labels.min() < 0 and (is_outlier := (labels.ravel() < 0) & ~raster.is_masked).any():
            # Score outliers as an extra class, because skipping them would inflate the score.
            mean = raster.colors[is_outlier].mean(axis=0, dtype=np.float64)
            labels = np.where(labels < 0, len(palette), labels)
            palette = np.vstack([palette, round_to(mean, palette.dtype)])
        recolored.append(
            read_array(paint(labels, palette), alpha=False, data_range=raster.data_range)
        )
    return replace(pixels, images=tuple(recolored))


def _read_and_recolor(estimator: Any, X: Any) -> tuple[Pixels, Pixels]:
    X = read_files(add_file_options(estimator, X))
    pixels = read_pixels(X)
    return pixels, recolor(segment(estimator, X), pixels)


def _read_original(X: Any) -> Pixels:
    # A 2-D array is ambiguous elsewhere, but a grey image and a table give the same distance.
    is_grey = isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] > MAX_IMPLICIT_CHANNELS
    return Pixels.from_image(X) if is_grey else read_pixels(X)


def _read_result(result: Any, pixels: Pixels) -> list[Raster]:
    """Read a result with its original's channels, whatever their number."""
    if isinstance(result, Pixels) or is_data_array(result) or pixels.layout == "table":
        return list(read_pixels(result).rasters)
    images = [result] if pixels.layout == "image" else result
    n_colors = pixels.n_bands
    return [
        read_pixels(image).rasters[0]
        if is_data_array(image)
        else read_raster(
            image,
            alpha="auto" if is_file_or_pillow(image) else np.shape(image)[2:] == (n_colors + 1,),
        )
        for image in images
    ]


def _compute_mean_error(
    pixels: Pixels,
    result: Any,
    color_space: str | None,
    measure: Callable[[np.ndarray], np.ndarray],
    sample_weight: Any,
) -> tuple[WorkingSpace, float]:
    """Return the mean over valid pixels of `measure` of their squared distances."""
    originals = [raster.drop_features() for raster in pixels.rasters]
    results = [raster.drop_features() for raster in _read_result(result, pixels)]
    shapes = [
        [(*raster.shape, raster.n_colors) for raster in side] for side in (originals, results)
    ]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"The original has shape {shapes[0][:3]}, but the result has {shapes[1][:3]}."
        )
    data_range = pixels.data_range
    sample_rows = draw_rows(originals[0], None, 1024, np.random.default_rng(0))[0]
    name = resolve_space(originals[0], data_range, color_space, pixels.layout == "table")
    space = WorkingSpace.from_sample(originals[0].take(sample_rows), data_range, name)
    for index, (original_raster, result_raster) in enumerate(zip(originals, results, strict=True)):
        if (
            original_raster.dtype == result_raster.dtype
            and result_raster.data_range.source != "declared"
        ):
            # Quantizing removes the highlights, from which the range would be inferred.
            results[index] = replace(result_raster, data_range=original_raster.data_range)

    def compare_strip(task: tuple[Raster, Raster, np.ndarray | None, slice]) -> tuple[float, float]:
        original_raster, result_raster, weights, rows = task
        start = rows.start * original_raster.shape[1]
        stop = rows.stop * original_raster.shape[1]
        with np.errstate(invalid="ignore", over="ignore"):
            differences = space.to_planes(original_raster, start, stop)
            differences -= space.to_planes(result_raster, start, stop)
            values = measure(np.einsum("cn,cn->n", differences, differences)[: stop - start])
        weights = None if weights is None else weights[start:stop]
        valid_masks = [
            raster.valid[rows].ravel()
            for raster in (original_raster, result_raster)
            if raster.valid is not None
        ]
        if valid_masks:
            is_valid = np.logical_and.reduce(valid_masks)
            values = values[is_valid]
            weights = None if weights is None else weights[is_valid]
        if weights is None:
            return values.sum(dtype=np.float64), len(values)
        return (values * weights).sum(), weights.sum()

    tasks = [
        (original_raster, result_raster, weights, rows)
        for original_raster, result_raster, weights in zip(
            originals, results, read_weights(sample_weight, pixels), strict=True
        )
        for rows in split_rows(*original_raster.shape)
    ]
    total, weight = np.sum(map_on_threads(compare_strip, tasks, None), axis=0)
    if not weight:
        raise ValueError("There is nothing to score: every pixel is masked.")
    return space, float(total / weight)
