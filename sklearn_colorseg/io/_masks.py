"""The public readers of masks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._files.image import PathOrImage
from .._masks import reading
from .._masks.classes import list_named_values
from .._masks.inputs import read_mask_list
from .._masks.naming import NamedMasks, name_classes
from .._masks.reading import MaskOptions, drop_canvas


def read_mask(
    source: PathOrImage,
    *,
    binary: bool = False,
    strokes: bool = False,
    background: Any = None,
    ignore_value: Any = None,
) -> np.ndarray:
    """Read a ground-truth mask. Soft edges and compression artifacts get the nearest class.

    Read more in :doc:`/inputs`.

    Parameters
    ----------
    source : path or Pillow image
        A grey or colour-coded mask. Without `strokes`, transparent pixels count as black.
    binary : bool, default=False
        Whether to make everything but the background one class.
    strokes : bool, default=False
        Whether only some pixels are painted, and the transparent rest is unknown. So are
        the faint edges of a soft brush, and the blends where two colours meet.
    background : str, number or tuple, default=None
        A CSS name, value or colour. In a palette file, a number is an index. It is the
        background for `binary`, and what is unpainted in `strokes` with no transparency.
        None is black or, for strokes on a mostly white canvas, white.
    ignore_value : str, number or tuple, default=None
        A value whose pixels are unknown, given like `background`.

    Returns
    -------
    ndarray of shape (h, w)
        The grey values, or each colour as the integer ``0xRRGGBB``, so that classes agree
        from one file to the next. Unknown pixels, and a GeoTIFF's nodata other than 0,
        are -1. With `binary`, True off the background, and masked where it is unknown.

    Raises
    ------
    ValueError
        If the file is not a mask or, with `binary`, if none of its colours is the background.

    Examples
    --------
    >>> from PIL import Image
    >>> from sklearn_colorseg.io import read_mask
    >>> mask = Image.new("RGB", (2, 1))
    >>> mask.putpixel((1, 0), (0, 255, 0))
    >>> read_mask(mask).tolist(), read_mask(mask, binary=True).tolist()
    ([[0, 65280]], [[False, True]])
    """
    if binary and strokes:
        raise ValueError("Pass binary=True or strokes=True, not both: each colour is a class.")
    mask = reading.read_mask(source, MaskOptions(strokes, ignore_value))
    if not binary:
        return np.asarray(drop_canvas(mask, background) if strokes else mask)
    is_background = mask.find_background("black" if background is None else background)
    codes = mask.relabel(~is_background, np.array([[False], [True]])).codes
    return codes > 0 if codes.min() >= 0 else np.ma.masked_array(codes > 0, codes < 0)


def read_named_masks(
    sources: Sequence[PathOrImage],
    names: Mapping[str, Any] | None = None,
    *,
    strokes: bool = False,
    ignore_value: Any = None,
) -> NamedMasks:
    """Read the masks of a training set, and name their classes, as ``colorseg train`` does.

    Parameters
    ----------
    sources : list of paths
        Masks, layers of strokes, or LabelMe's JSON files.
    names : dict, default=None
        A value, or a list of them, for each name: numbers, colours or CSS names. A colour
        that no mask has stands for the nearest of its hue. Other classes are named after
        their colour or number, and a last black or white one is "background".
    strokes : bool, default=False
        Whether the transparent pixels are unknown or, in a file that has none, those whose
        value is not in `names`.
    ignore_value : str, number or tuple, default=None
        A value whose pixels are unknown.

    Returns
    -------
    list
        A compact mask for each file, which ``fit`` and the scorers take. The list's attribute
        ``names`` is the `names` parameter for a :class:`~sklearn_colorseg.PixelClassifier`.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier, io
    >>> masks = io.read_named_masks(paths, {"plant": "white"})  # doctest: +SKIP
    >>> PixelClassifier(names=masks.names).fit(images, masks)  # doctest: +SKIP
    """
    options = MaskOptions(strokes, ignore_value, list_named_values(names))
    sources = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    return name_classes(read_mask_list(sources, options), options.named_values, strokes)
