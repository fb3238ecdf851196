"""A table of a model's classes."""

from typing import Any

import numpy as np

from .._files.indexed import to_rgba8
from .._numeric.labels import compute_shares
from .._prediction.binding import Segmentation, bind_model, create_template, get_final_step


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
    step = get_final_step(estimator)
    template = create_template(step, getattr(step, "classes_", None))
    if X is not None:
        models = list(bind_model(estimator, X))
        return tabulate_classes(models[0].template, sum(bound.count_pixels() for bound in models))
    if not hasattr(step, "counts_"):
        raise ValueError(f"{type(step).__name__} keeps no counts. Pass the images to count as X.")
    has_alpha = getattr(step, "quantize_alpha", False) and template.palette.shape[1] in (2, 4)
    return tabulate_classes(template._replace(has_alpha=bool(has_alpha)), step.counts_)


def tabulate_classes(result: Segmentation, counts: Any) -> dict[str, list[Any]]:
    counts = np.asarray(counts)
    palette = result.palette
    entries = to_rgba8(result.get_display_palette(), result.has_alpha)
    if result.has_alpha and entries[:, 3].min(initial=255) == 255:
        palette = palette[:, :-1]
    return {
        "class": result.classes,
        "color": [tuple(color) for color in palette.tolist()],
        "hex": ["#" + entry[: 3 + (entry[3] < 255)].tobytes().hex() for entry in entries],
        "pixels": counts.tolist(),
        "share": compute_shares(counts, 0.0).tolist(),
    }
