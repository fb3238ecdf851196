"""Cover tables of many images, and their errors against true masks."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._classifier.estimator import PixelClassifier
from .._input.inputs import is_directory, split_images
from .._masks.inputs import list_masks
from .._masks.pairing import pair_masks
from .._numeric.threads import map_on_threads
from ._meter import CoverMeter


def compute_cover(
    model: Any,
    images: Any,
    *,
    zones: Any = None,
    region: Any = None,
    pixel_size: float | str | None = None,
    ignore: Any = None,
    masks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> dict[str, list[Any]]:
    """Tabulate the share of each image, or of each of its zones, that each class covers.

    This is the table of ``colorseg cover --report``. :doc:`/cover` lists its columns.

    Parameters
    ----------
    model : estimator
        Any fitted classifier, clusterer or labeler of images, or a pipeline or search. An
        unfitted ``PixelClassifier(colors=...)`` is fitted to `images`, as ``cover --name`` does.
    images : image, stack, collection or directory
        A file that cannot be measured gives a warning, and a row with its error.
    zones : tuple, path, array, dict or "objects", default=None
        The parts of each image that get a row each: see :doc:`/zones`.
    region : path or array, default=None
        A mask outside which nothing counts. Black, 0 or transparent is outside.
    pixel_size : float or str, default=None
        The side of a pixel in mm, or with a unit, as in ``"2.5cm"``. None takes it from a map.
    ignore : str or list, default=None
        Classes to leave out of the shares, such as the paper under a leaf.
    masks : list or directory, default=None
        A true mask, or None, for each image. In a directory they are found by name.
    n_jobs : int, default=None
        How many images are measured at a time. None is one for each core.
    **options : dict
        Further parameters of :class:`CoverMeter`, such as `mask_names`.

    Returns
    -------
    dict of lists
        ``pandas.DataFrame`` takes it as it is. For an array, ``file`` is its index.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.measure import compute_cover
    >>> image, mask = make_seedlings()
    >>> model = PixelClassifier(names={True: "plant", False: "soil"}).fit(image, mask)
    >>> table = compute_cover(model, image)
    >>> list(table), round(table["plant"][0], 2)
    (['file', 'plant', 'soil', 'pixels', 'confidence', 'warning'], 0.04)
    """
    meter = CoverMeter(
        model, zones=zones, region=region, pixel_size=pixel_size, ignore=ignore, **options
    )

    def measure(pair: tuple[Any, Any]) -> Any:
        try:
            return meter.measure(*pair)
        except (OSError, ValueError) as error:
            if isinstance(error, NotFittedError) or not isinstance(pair[0], str | os.PathLike):
                raise
            return pair[0], error

    pairs = _pair_inputs(images, masks)
    if isinstance(model, PixelClassifier) and model.colors and not hasattr(model, "classes_"):
        meter.fit([image for image, _ in pairs])
    results = map_on_threads(measure, pairs, n_jobs)
    for path, error in (result for result in results if isinstance(result, tuple)):
        warnings.warn(f"{path} was not measured: {error}", stacklevel=2)
    return meter.tabulate(results)


def evaluate_cover(model: Any, images: Any, masks: Any, **options: Any) -> dict[str, list[Any]]:
    """Compare a model's cover with true masks, as a paper's methods section needs.

    Parameters
    ----------
    model : estimator
        A fitted classifier or labeler, or a pipeline or search that ends in one.
    images : image, stack, collection or directory
        Images that the model was not trained on.
    masks : array, path, list or directory
        Their true masks.
    **options : dict
        Parameters of :func:`compute_cover`, such as ``mask_names={"plant": "black"}``.

    Returns
    -------
    dict of lists
        The table of :func:`summarize_errors`.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.measure import evaluate_cover
    >>> model = PixelClassifier(names={True: "plant", False: "soil"}).fit(*make_seedlings())
    >>> table = evaluate_cover(model, *make_seedlings(random_state=1))
    >>> table["class"], table["iou"][0] > 0.9
    (['plant', 'soil'], True)
    """
    table = compute_cover(model, images, masks=masks, **options)
    if not (errors := summarize_errors(table))["class"]:
        raise ValueError(f"No image was compared with a mask. {table['warning'][0]}".strip())
    return errors


def summarize_errors(table: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Summarise the rows of a cover table that have a true mask.

    Parameters
    ----------
    table : dict of lists
        What :func:`compute_cover` returned with `masks`.

    Returns
    -------
    dict of lists
        A row for each ``class``: ``iou``, the mean over the images or zones where it is
        predicted or true; ``bias``, the mean of the predicted share less the true one; the
        ``mean_absolute_error`` of that share; and ``count``, the number of rows compared.
        Pixels whose true class is unknown count in none of them.
    """
    columns = "class", "iou", "bias", "mean_absolute_error", "count"
    rows = []
    for name in (name for name in table if f"{name}_true" in table and f"{name}_iou" in table):
        predicted, expected, ious, known = (
            np.array(table.get(name + end, np.nan), float)
            for end in ("", "_true", "_iou", "_known")
        )
        errors = np.where(np.isnan(known), predicted, known) - expected
        errors = errors[~np.isnan(errors)]
        means = (
            float(values.mean()) if len(values) else None
            for values in (ious[~np.isnan(ious)], errors, np.abs(errors))
        )
        rows.append((name, *means, len(errors)))
    return {column: [row[index] for row in rows] for index, column in enumerate(columns)}


def _pair_inputs(images: Any, masks: Any) -> list[tuple[Any, Any]]:
    images = split_images(images)[0]
    if is_directory(masks):
        pairs = pair_masks(images, masks).masks
        masks = [pairs.get(Path(image)) for image in images]
    masks = [None] * len(images) if masks is None else list_masks(masks, [None] * len(images))
    return list(zip(images, masks, strict=True))
