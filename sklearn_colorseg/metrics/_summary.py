"""A table of a model's classes."""

from typing import Any, cast

import numpy as np

from .._base.segmenter import Segmentation, get_final_step, get_palette, get_palette_range, segment
from .._files.indexed import to_rgba8
from .._input.masks import to_keys
from .._numeric.labels import compute_shares


def class_table(estimator: Any, X: Any = None) -> dict[str, list[Any]]:
    """Tabulate each class's colour, pixel count and share.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator, pipeline or search that has a palette.
    X : table, image, stack or collection, default=None
        The pixels to count. By default, those of the fit.

    Returns
    -------
    dict of lists
        The columns ``class``, ``color`` (in the input's units), ``hex``, ``pixels`` and
        ``share``. A class is its value in ``classes_``, or else its index.
        ``pandas.DataFrame`` takes it as it is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg import SOFMQuantizer
    >>> from sklearn_colorseg.metrics import class_table
    >>> image = np.uint8([[[0, 0, 0], [255, 0, 0], [255, 0, 0], [255, 0, 0]]])
    >>> table = class_table(SOFMQuantizer().fit(image))
    >>> table["hex"], table["share"]
    (['#000000', '#ff0000'], [0.25, 0.75])
    """
    palette, step = get_palette(estimator), get_final_step(estimator)[0]
    if X is not None:
        results = segment(estimator, X)
        return tabulate_classes(results[0], sum(result.count_pixels() for result in results))
    if not hasattr(step, "counts_"):
        raise ValueError(f"{type(step).__name__} keeps no counts. Pass the images to count as X.")
    has_alpha = bool(getattr(step, "quantize_alpha", False)) and palette.shape[1] in (2, 4)
    names, no_pixels = getattr(step, "classes_", None), cast(Any, None)
    result = Segmentation(no_pixels, no_pixels, palette, get_palette_range(step), names, has_alpha)
    return tabulate_classes(result, step.counts_)


def tabulate_classes(result: Segmentation, counts: Any) -> dict[str, list[Any]]:
    counts, palette = np.asarray(counts), result.palette
    entries = to_rgba8(result.get_display_palette(), result.has_alpha)
    if result.has_alpha and entries[:, 3].min(initial=255) == 255:
        palette = palette[:, :-1]
    return {
        "class": to_keys(np.arange(len(palette)) if result.names is None else result.names),
        "color": [tuple(color) for color in palette.tolist()],
        "hex": ["#" + entry[: 3 + (entry[3] < 255)].tobytes().hex() for entry in entries],
        "pixels": counts.tolist(),
        "share": compute_shares(counts, 0.0).tolist(),
    }
