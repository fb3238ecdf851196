"""The public readers and writers of images and palettes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._files import palettes
from .._files.animation import read_animation
from .._files.atomic import write_file
from .._files.bands import combine_masks
from .._files.decoding import decode
from .._files.image import PathOrImage, as_image_file
from .._files.indexed import build_indexed_image, to_rgba8
from .._input.inputs import open_file
from .._input.pixels import Pixels
from .._input.source import Tile
from .._prediction.binding import (
    Purpose,
    Segmentation,
    bind_image,
    check_labels,
    open_for_model,
    segment,
    segment_image,
)
from .._prediction.saving import check_output_path, save_frames, save_tiles
from ..metrics._summary import tabulate_classes


def read_image(
    source: PathOrImage,
    *,
    bands: Sequence[int] | None = None,
    nodata: float | None = None,
    max_pixels: int | None = None,
) -> np.ndarray:
    """Read an image as a viewer shows it: upright, in sRGB and at its full depth.

    The estimators read paths and Pillow images in the same way. Passing them the path is
    better for a file with four bands, or with alpha that is mostly partial, because the
    file says which its last channel is and an array cannot.

    Parameters
    ----------
    source : path or Pillow image
        PNG, JPEG, TIFF, WebP, BMP, GIF, HEIC, or any other that Pillow or GDAL opens.
    bands : list of int, default=None
        The bands to keep, counted from 1 as in the file. None keeps them all.
    nodata : float, default=None
        A value that marks missing pixels, such as a border that the file does not declare.
    max_pixels : int, default=None
        A file that declares more pixels is refused before it is decoded. None takes the
        environment variable ``COLORSEG_MAX_PIXELS``, or else 1,000,000,000.

    Returns
    -------
    ndarray of shape (h, w, c)
        One channel for grey, three for colour, RGBA if there is any kind of
        transparency, or the bands of a multispectral TIFF. It is a masked array if
        any pixel is nodata, or is transparent in a file of bands.

    Raises
    ------
    ValueError
        If the file is not an image, is damaged, is too large, or has several frames.

    Examples
    --------
    >>> from PIL import Image
    >>> from sklearn_colorseg.io import read_image
    >>> read_image(Image.new("P", (6, 4))).shape
    (4, 6, 3)
    """
    image = decode(as_image_file(source, bands=bands, nodata=nodata, max_pixels=max_pixels))
    if image.has_alpha and image.array.shape[2] == 2:  # Expand grey and alpha to RGBA.
        image = image._replace(array=image.array[..., [0, 0, 0, 1]])
    elif image.has_alpha and image.array.shape[2] != 4:  # Turn alpha into a nodata mask.
        nodata_mask = combine_masks([image.array[..., -1] == 0, image.nodata_mask])
        image = image._replace(array=image.array[..., :-1].copy(), nodata_mask=nodata_mask)
    return image.to_masked_array()


def open_image(source: PathOrImage) -> Pixels:
    """Decode a file once, for several calls of estimators and of this module.

    Unlike an array, the result keeps the file's data range, georeference and timing.

    Parameters
    ----------
    source : path, ImageFile or Pillow image
        An image, an animation or a mosaic.

    Returns
    -------
    Pixels
        An animation is a stack. A large mosaic stays on disk, and is read in windows where
        possible: see :doc:`/mosaics`.
    """
    return open_file(source, allows_frames=True)


def to_indexed_image(estimator: Any, image: Any) -> Image.Image:
    """Apply a fitted model to an image, and return a Pillow image with its palette.

    Each opaque pixel's index is its label. A quantizer's dithering applies. Transparency
    takes further entries: one for all masked pixels, and one for each pair of a label and
    a partial alpha, which PNG keeps and GIF cannot. A palette learned with `quantize_alpha`
    needs none. For a smaller file than Pillow writes, see :func:`save_indexed_image`.

    Parameters
    ----------
    estimator : estimator
        A fitted clusterer, classifier, labeler or finder of regions, or a pipeline or
        search that ends in one.
    image : array, Pillow image or path
        One image.

    Returns
    -------
    PIL.Image.Image
        An image of mode "P", ready to save as PNG or GIF. If the classes have names,
        ``info["names"]`` lists the name of each index. Pillow does not save that list.

    Raises
    ------
    ValueError
        If more than 256 entries are needed.

    Examples
    --------
    >>> from skimage.data import coffee
    >>> from sklearn_colorseg import SOFMQuantizer
    >>> from sklearn_colorseg.io import to_indexed_image
    >>> indexed = to_indexed_image(SOFMQuantizer(8).fit(coffee()), coffee())
    >>> indexed.mode, len(indexed.getcolors())
    ('P', 8)
    """
    result = segment_image(estimator, image, "transform")
    alpha = None if result.has_alpha else result.raster.get_alpha()
    indexed = build_indexed_image(
        result.labels, to_rgba8(result.get_display_palette(), result.has_alpha), alpha
    )
    if indexed is None:
        raise ValueError(
            "An indexed image holds 256 entries, and this one's colours and levels of "
            "transparency need more. Use fewer classes or regions, or quantize_alpha=True, or "
            "save the result of transform or predict."
        )
    indexed = indexed if result.given_entries is None else indexed.reindex(result.given_entries)
    pillow_image = indexed.to_pillow()
    if result.names is not None:
        pillow_image.info["names"] = result.classes
    return pillow_image


def save_indexed_image(
    estimator: Any,
    image: Any,
    path: str | os.PathLike[str],
    *,
    labels: np.ndarray | None = None,
    software: str | None = None,
) -> dict[str, list[Any]]:
    """Apply a fitted model to an image or an animation, and save it in few bytes.

    This writes what ``colorseg quantize`` writes. A result that 256 entries cannot hold
    becomes a full-colour PNG.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator, pipeline or search that has a palette.
    image : array, Pillow image or path
        One image, or the path of an animation. That keeps its durations and its loop, and
        its static pixels do not flicker.
    path : path
        Ends in .png, .gif, .tif or .bmp. An existing file is replaced. A .tif of a
        georeferenced image is a GeoTIFF.
    labels : ndarray of shape (h, w), default=None
        The image's labels, such as `labels_` after a fit to it, so that they are not computed
        again. They are not used for a dithered result or an animation.
    software : str, default=None
        The Software field. A BMP has none.

    Returns
    -------
    dict of lists
        The table of :func:`~sklearn_colorseg.metrics.class_table` for the written pixels.

    Examples
    --------
    >>> from skimage.data import logo
    >>> from sklearn_colorseg import SOFMQuantizer
    >>> from sklearn_colorseg.io import save_indexed_image
    >>> quantizer = SOFMQuantizer(64, quantize_alpha=True).fit(logo())
    >>> save_indexed_image(quantizer, logo(), "logo.png")  # doctest: +SKIP
    """
    return _save_segmentation(estimator, image, path, labels, software, "transform")


def save_label_image(
    estimator: Any,
    image: Any,
    path: str | os.PathLike[str],
    *,
    labels: np.ndarray | None = None,
    software: str | None = None,
) -> dict[str, list[Any]]:
    """Apply a fitted model to an image, and save an image whose indices are its labels.

    This writes what ``colorseg segment`` writes. A classifier's indices follow its names.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator, pipeline or search that has a palette.
    image : array, Pillow image or path
        One image. A large mosaic is read in windows.
    path : path
        Ends in .png, .gif, .tif or .bmp. An existing file is replaced. A .tif of a
        georeferenced image is a GeoTIFF with the same georeference.
    labels : ndarray of shape (h, w), default=None
        As in :func:`save_indexed_image`.
    software : str, default=None
        The Software field. None is "colorseg segment", by which :func:`list_directory` tells
        the file from a photograph. A BMP has no such field.

    Returns
    -------
    dict of lists
        The table of :func:`~sklearn_colorseg.metrics.class_table`.
    """
    return _save_segmentation(estimator, image, path, labels, software, "predict")


def _save_segmentation(
    estimator: Any, image: Any, path: Any, labels: Any, software: str | None, purpose: Purpose
) -> dict[str, list[Any]]:
    path = check_output_path(path)
    image = open_for_model(estimator, image, allows_frames=purpose == "transform")
    if isinstance(image, Pixels) and image.timing and purpose == "transform":
        results = segment(estimator, image, purpose)
        save_frames(results, image.timing, path, software)
        return tabulate_classes(results[0], sum(result.count_pixels() for result in results))
    bound = bind_image(estimator, image, purpose)
    if labels is not None and bound.takes_known_labels and not bound.image.is_tiled:
        labels = check_labels(np.reshape(labels, bound.image.shape), bound.template.palette)
        bound = replace(bound, label_tile=lambda raster: np.asarray(labels))
    counts = []

    def count_tile(tile: Tile, result: Segmentation) -> tuple[Tile, Segmentation]:
        result = result.crop_halo(tile)
        counts.append(result.count_pixels())
        return tile, result

    save_tiles(bound.map_tiles(count_tile), bound.image, path, purpose == "predict", software)
    return tabulate_classes(bound.template, np.sum(counts, axis=0).round(3))


def read_frames(path: str | os.PathLike[str], *, max_pixels: int | None = None) -> np.ndarray:
    """Read the frames of an animated GIF, PNG or WebP, to fit one palette to them all.

    Parameters
    ----------
    path : path
        An animation. A still image gives one frame.
    max_pixels : int, default=None
        As for :func:`read_image`, counting all frames together.

    Returns
    -------
    ndarray of shape (n, h, w, c)
        Whole frames as a viewer shows them: RGB, or RGBA if any pixel is not opaque.

    Examples
    --------
    >>> from sklearn_colorseg import SOFMQuantizer, io
    >>> quantizer = SOFMQuantizer(32).fit(io.read_frames("clip.gif"))  # doctest: +SKIP
    >>> io.save_indexed_image(quantizer, "clip.gif", "small.gif")  # doctest: +SKIP
    """
    animation = read_animation(as_image_file(path, max_pixels=max_pixels))
    return animation.frames if animation else read_image(path, max_pixels=max_pixels)[None]


def load_palette(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a palette, to give to a quantizer as `fixed_colors`.

    Parameters
    ----------
    path : path
        A GIMP or Paint.NET palette, a text file of hex codes, or an image, whose visible
        colours are taken in reading order.

    Returns
    -------
    ndarray of shape (n, 3) or (n, 4)
        The colours as 8-bit RGB, or RGBA if any is not opaque. A text file's repeats are kept.

    Examples
    --------
    >>> from sklearn_colorseg import SOFMQuantizer, io
    >>> colors = io.load_palette("brand.gpl")  # doctest: +SKIP
    >>> quantizer = SOFMQuantizer(len(colors), fixed_colors=colors)  # doctest: +SKIP
    """
    return palettes.load_palette(Path(path))


def save_palette(palette: Any, path: str | os.PathLike[str]) -> None:
    """Write a palette, at 8 bits.

    Parameters
    ----------
    palette : array-like of shape (n, n_channels)
        Grey or RGB colours, with or without alpha, such as an estimator's `palette_`.
    path : path
        Ends in .gpl for GIMP's format, .hex or .txt for hex codes, or .png for an image
        of swatches. An existing file is replaced.

    Examples
    --------
    >>> from sklearn_colorseg.io import save_palette
    >>> save_palette([[255, 136, 0], [0, 0, 0]], "brand.gpl")  # doctest: +SKIP
    """
    colors = np.asarray(palette)
    if (
        colors.dtype.kind not in "buif"
        or colors.ndim != 2
        or not (len(colors) and 0 < colors.shape[1] < 5)
    ):
        raise ValueError(
            "palette must be a table of numbers with a row for each colour and 1 to 4 columns; "
            f"got {colors.dtype} values of shape {colors.shape}."
        )
    write_file(path, palettes.encode_palette(colors, Path(path)))
