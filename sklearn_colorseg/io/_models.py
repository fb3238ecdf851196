"""Save and load a classifier."""

import os
from pathlib import Path
from typing import Any

from .._classifier.estimator import PixelClassifier
from .._files.atomic import write_file
from .._files.decoding import check_regular_file
from .._model_file.container import encode_model, read_model
from .._prediction.binding import get_final_step


def save_model(classifier: Any, path: str | os.PathLike[str]) -> None:
    """Save a fitted classifier, with its names, in a file that every later release opens.

    Parameters
    ----------
    classifier : PixelClassifier
        A fitted one, or a search whose best estimator is one.
    path : path
        Any name, such as "plants.model". An existing file is replaced.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier, io
    >>> io.save_model(PixelClassifier().fit(images, masks), "plants.model")  # doctest: +SKIP
    """
    classifier = getattr(classifier, "best_estimator_", classifier)
    if not isinstance(classifier, PixelClassifier):
        is_final_step = isinstance(get_final_step(classifier), PixelClassifier)
        raise ValueError(
            f"A model file holds a PixelClassifier, not a {type(classifier).__name__}."
            + " Save its last step, and put the others before it again after loading."
            * is_final_step
        )
    write_file(path, encode_model(classifier))


def load_model(path: str | os.PathLike[str]) -> PixelClassifier:
    """Read a file that :func:`save_model` or ``colorseg train`` wrote. This runs no code.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    PixelClassifier
        It predicts as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, is over 16 MiB, or has a newer format.

    Examples
    --------
    >>> from sklearn_colorseg import io
    >>> io.load_model("plants.model").cover(["tray.jpg"])  # doctest: +SKIP
    """
    return read_model(check_regular_file(Path(path)))
