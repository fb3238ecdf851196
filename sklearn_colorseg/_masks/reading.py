"""Read a mask from a file or an array. Its values are classes, so no profile applies."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._files.decoding import open_reader, read_full_image, read_window
from .._files.image import (
    DecodedImage,
    RefusedError,
    as_image_file,
    get_source_name,
    prefix_errors_with_name,
)
from .._input.chunked import is_dask_array
from .._input.data_arrays import get_fill_value, get_georeference, is_data_array, move_bands_last
from .._input.images import is_file_or_pillow
from .._input.tiled import read_corner_if_large
from .._numeric.labels import remap_labels
from .._numeric.ranges import get_full_scale
from .cleaning import assign_to_class_colors, find_mask_colors, find_stroke_colors
from .labelme import read_labelme
from .mask import (
    BACKGROUND,
    MAX_16_BIT_INDEX,
    MAX_CLASS_INDEX,
    Mask,
    Runs,
    encode_mask,
    split_into_bands,
)


class MaskOptions(NamedTuple):
    strokes: bool = False
    ignore_value: Any = None
    named_values: Sequence[tuple[Any, Any]] = ()
    """Pairs of a name and a value. Cleaning keeps those values as classes."""
    allows_transparent: bool = True
    """False where transparent pixels could be either background or unknown."""


def read_mask(source: Any, options: MaskOptions = MaskOptions()) -> Mask:  # noqa: B008
    """Read an image file, a LabelMe file, or an array of NumPy, dask or xarray."""
    if isinstance(source, Mask):
        mask = source
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json":
        mask = read_labelme(Path(source))
        mask = mask.drop(mask.match(BACKGROUND) & options.strokes)
    elif is_file_or_pillow(source):
        with prefix_errors_with_name(source):
            mask = _read_file(source, options)
    else:
        mask = _read_array(source, options)
    return mask if options.ignore_value is None else mask.drop(mask.match(options.ignore_value))


def drop_canvas(mask: Mask, background: Any) -> Mask:
    """Make the `background` of an opaque stroke mask unknown. None detects white or black."""
    if mask.has_transparency or mask.is_text:
        return mask
    if background is None:
        is_white = 2 * mask.counts[mask.match("white")].sum() > mask.counts.sum()
        background = "white" if is_white else 0 if mask.indices is not None else "black"
    if not (is_canvas := mask.match(background)).any():
        raise ValueError(
            f"{mask.name} has no pixel that is transparent or {background}, so it holds no "
            "strokes. Save the layer of strokes by itself, or name its background."
        )
    return mask.drop(is_canvas)


def _read_array(source: Any, options: MaskOptions) -> Mask:
    if is_data_array(source):
        source = move_bands_last(source)
        mask = _read_array(source.data, options)
        # Programs that rasterize polygons declare 0 as nodata. Beside one class it is background.
        if (fill_value := get_fill_value(source)) != 0 or len(mask.values) > 2:
            mask = mask.drop((mask.values == fill_value).all(axis=1))
        coordinates = {dim: source.indexes.get(dim) for dim in source.dims[:2]}
        return replace(mask, coordinates=coordinates, georeference=get_georeference(source))
    array: Any = source if is_dask_array(source) else np.asanyarray(source)
    array = _convert_objects(np.asanyarray(array)) if array.dtype == object else array
    if array.dtype.kind == "c" or array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            "A mask must hold real numbers or text, in the shape (h, w) or (h, w, c); "
            f"got dtype {array.dtype} and shape {array.shape}."
        )
    array = array[..., None] if array.ndim == 2 else array
    rows = split_into_bands(array.shape[:2], getattr(array, "chunksize", [1])[0])
    bands = (array[span.start : span.stop] for span in rows)
    mask = encode_mask((b.compute() if is_dask_array(b) else b for b in bands), array.shape[:2])
    if not options.allows_transparent and array.shape[2] == 4 and not mask.values[:, 3].all():
        raise ValueError(
            "A mask has transparent pixels, which may be background or unknown. If they are "
            "background, pass mask[..., :3]. If it holds strokes and the rest is unknown, pass "
            "io.read_mask(path, strokes=True), or mask them with numpy.ma."
        )
    return mask


def _convert_objects(array: np.ndarray) -> np.ndarray:
    """Give an array of objects a dtype, and mask its None, NaN and NA."""
    items = np.ma.getdata(array).ravel().tolist()
    is_label = [
        isinstance(v, str) or (isinstance(v, Real | np.bool_) and float(v) >= 0) for v in items
    ]
    is_known = np.reshape(is_label, array.shape) & ~np.ma.getmaskarray(array)
    labels = np.ma.getdata(array)[is_known].tolist()
    if len({isinstance(label, str) for label in set(labels)}) > 1:
        raise ValueError("A mask holds both text and numbers. Give its labels as one or the other.")
    values = np.zeros(array.shape, np.array(labels).dtype)
    values[is_known] = labels
    return np.ma.masked_array(values, ~is_known)


def _read_file(source: Any, options: MaskOptions) -> Mask:
    file = as_image_file(source, alpha=True)
    reader = open_reader(file, is_mask=True)
    corner = None if options.strokes else read_corner_if_large(reader, file, is_mask=True)
    if corner and not corner.is_lossy:  # Cleaning would need it whole, so it stays as stored.
        rows = split_into_bands(reader.shape, reader.block_shape[0])
        windows = (read_window(reader, file, span, range(reader.shape[1]), True) for span in rows)
        bands = (_resolve_transparency(window, options)[0] for window in windows)
        return _encode_file(bands, reader.shape, corner, source)
    image = read_full_image(reader, file, True, None)
    if options.strokes and image.is_lossy:
        raise RefusedError("has lossy compression, which blurs strokes. Save it as PNG.")
    pixels, opacity = _resolve_transparency(image, options)
    mask = _encode_file([pixels], pixels.shape[:2], image, source)
    mask = replace(mask, has_transparency=opacity is not None or mask.runs.codes.min() < 0)
    return _clean_mask(mask, opacity, options)


def _encode_file(
    bands: Iterable[np.ndarray], shape: tuple[int, int], image: DecodedImage, source: Any
) -> Mask:
    """Encode what `_resolve_transparency` returned, with the metadata of `image`."""
    mask = encode_mask(bands, shape)
    values = mask.values
    if image.indices is not None:  # A palette of greys gives grey values.
        values = values[:, : 1 if (values[:, :-1] == values[:, :1]).all() else -1]
    return replace(
        mask,
        values=values.astype(image.array.dtype),
        name=get_source_name(source),
        indices=None if image.indices is None else mask.values[:, -1],
        is_exact=not image.is_lossy,
        is_upright=image.orientation not in (None, 1),
        georeference=image.georeference,
    )


def _resolve_transparency(
    image: DecodedImage, options: MaskOptions
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the colours and any index, masked where unknown, and the opacity if any is 0."""
    pixels = image.array[..., : -1 if image.has_alpha else None]
    white = pixels.dtype.type(min(get_full_scale(pixels.dtype), np.iinfo(np.uint16).max))
    opacity: Any = image.array[..., -1] / np.float32(white) if image.has_alpha else np.float32(1)
    is_unknown: Any = False if image.nodata_mask is None else image.nodata_mask
    # Programs that rasterize polygons declare 0 as nodata, whatever it means.
    stored = pixels if image.indices is None else image.indices
    if np.any(is_unknown) and not stored[is_unknown].any():
        opacity = ~is_unknown * opacity
        is_unknown = False
    if opacity.all():
        opacity = None
    elif options.strokes:
        is_unknown = is_unknown | (opacity <= opacity.max() / 8)
    elif options.allows_transparent:
        is_visible = (2 * opacity >= (opacity.max() or 1))[..., None]
        pixels = pixels * is_visible
        pixels = pixels if pixels.any() else pixels + white * is_visible  # A black foreground.
    else:
        raise RefusedError(
            "has transparent pixels, which may be background or unknown. If they are "
            "background, pass io.read_mask(path). If the file holds strokes and the rest "
            "is unknown, pass io.read_mask(path, strokes=True)."
        )
    pixels = pixels if image.indices is None else np.dstack([pixels, image.indices])
    if np.any(is_unknown):
        pixels = np.ma.masked_array(pixels, is_unknown[..., None].repeat(pixels.shape[2], axis=2))
    return pixels, opacity


def _clean_mask(mask: Mask, opacity: np.ndarray | None, options: MaskOptions) -> Mask:
    """Give soft edges and compression artifacts a class, and say how many pixels that changes."""
    colors = mask.colors
    dtype = mask.values.dtype
    is_lossy = not mask.is_exact
    max_index = {1: MAX_CLASS_INDEX, 2: MAX_16_BIT_INDEX}.get(dtype.itemsize, np.inf)
    holds_indices = dtype.kind != "f" and mask.values.max(initial=0) <= max_index
    if holds_indices and is_lossy and len(colors) > 1:
        raise RefusedError("holds class indices with lossy compression. Save it as PNG.")
    if opacity is not None and options.strokes:
        if not len(colors) or (holds_indices and np.isin(opacity, (0, opacity.max())).all()):
            return mask
        class_rows, codes = find_stroke_colors(colors, mask.codes, opacity)
    elif holds_indices or len(colors) <= 2 - is_lossy:
        return mask
    else:
        is_named = np.zeros(len(colors), bool)
        for _, value in (*options.named_values, (None, options.ignore_value)):
            with suppress(ValueError):  # A label is no colour.
                is_named |= value is not None and mask.match(value)
        rows = find_mask_colors(colors, mask.codes, is_named, is_lossy, options.strokes)
        if rows is None:
            return mask
        class_rows = rows
        codes = assign_to_class_colors(colors, mask.codes, rows, options.strokes)
    if changed_count := np.count_nonzero(remap_labels(codes, class_rows) != mask.codes):
        warnings.warn(
            f"{mask.name}: {changed_count} pixels of soft edges or compression artifacts were "
            f"changed to the nearest class{', or to unknown' * options.strokes}.",
            stacklevel=2,
        )
    return replace(
        mask,
        runs=Runs.from_codes(codes),
        values=mask.values[class_rows],
        indices=None if mask.indices is None else mask.indices[class_rows],
        is_exact=False,
    )
