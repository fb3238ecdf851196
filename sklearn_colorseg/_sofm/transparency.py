"""The quantizer's handling of images and palettes with alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import ImageColor

from .._input.colors import parse_colors
from .._input.inputs import Weights
from .._input.space import WorkingSpace
from .._numeric.ranges import DataRange, get_full_scale
from .._numeric.rows import drop_repeated_rows
from .._numeric.threads import split_rows
from .._prediction.binding import Segmentation
from .alpha import AlphaSpace
from .codebook import Codebook
from .summary import AlphaSummary

# Below this fraction of opaque pixels training may miss them, so one opaque entry is fixed.
_MIN_OPAQUE_FRACTION = 0.01


def needs_alpha(summary: AlphaSummary, *palettes: Any) -> bool:
    """Return whether the pixels, or any of the user-supplied palettes, have alpha."""
    n_columns = summary.sample.colors.shape[2]
    is_given = any(_parse_alpha_table(colors, n_columns) is not None for colors in palettes)
    return len(summary.sample) > 0 and (summary.has_alpha or is_given)


def parse_palette(colors: Any, n_columns: int, space: WorkingSpace, name: str) -> np.ndarray:
    """Parse user-supplied colours. If `space` has alpha, those without it are opaque."""
    data_range = space.data_range
    if not isinstance(space, AlphaSpace):
        return parse_colors(colors, n_columns, data_range, name)
    table = _parse_alpha_table(colors, n_columns)
    if table is None:
        opaque = parse_colors(colors, n_columns - 1, data_range, name)
        return np.insert(opaque, n_columns - 1, get_full_scale(data_range.dtype), axis=1)
    alpha_range = DataRange(data_range.dtype, get_full_scale(data_range.dtype))
    palette = parse_colors(table, n_columns, alpha_range, name)
    palette[:, :-1] = parse_colors(table[:, :-1], n_columns - 1, data_range, name)
    return palette * (palette[:, -1:] > 0)


def _parse_alpha_table(colors: Any, n_columns: int) -> np.ndarray | None:
    """Return a user's colours as a table, if they have alpha."""
    try:
        if all(isinstance(color, str) for color in colors):
            mode = "LA" if n_columns == 2 else "RGBA"
            table = np.array([ImageColor.getcolor(color, mode) for color in colors], np.uint8)
            return table if len(table) and table[:, -1].min() < 255 else None
        return np.asarray(colors) if np.shape(colors)[1:] == (n_columns,) else None
    except TypeError, ValueError:  # `parse_colors` reports the error later.
        return None


def add_required_entries(summary: AlphaSummary, fixed: np.ndarray, n_clusters: int) -> np.ndarray:
    """Add the entries to `fixed` that preserve opaque and fully transparent pixels."""
    sample = summary.sample
    full_scale = get_full_scale(fixed.dtype)
    opaque_fraction = np.average(sample.colors[..., -1] >= full_scale, weights=sample.weights)
    if opaque_fraction < _MIN_OPAQUE_FRACTION and not (fixed[:, -1] >= full_scale).any():
        fixed = np.vstack([fixed, summary.opaque_color.astype(fixed.dtype)])
    if summary.has_transparent and n_clusters > 1:
        fixed = drop_repeated_rows(np.vstack([fixed, np.zeros((1, fixed.shape[1]), fixed.dtype)]))
    return fixed[:n_clusters]


def move_transparent_last(codebook: Codebook) -> Codebook:
    """Move any transparent entry last, so that label -1 (transparent pixels) indexes it."""
    if not codebook.has_alpha:
        return codebook
    return codebook.take(np.argsort(codebook.palette[:, -1] == 0, kind="stable"))


def compute_composited_psnr(
    codebook: Codebook, results: Sequence[Segmentation], weights: Weights
) -> float:
    """Return the PSNR of the visible pixels over black and over white."""
    codebook = codebook.to_channel_space()
    error = 0.0
    total_weight = 0.0
    space = codebook.space
    for (raster, labels, *_), image_weights in zip(results, weights, strict=True):
        for rows in split_rows(*raster.shape):
            pixel_range = slice(rows.start * raster.shape[1], rows.stop * raster.shape[1])
            strip_labels = labels[rows].ravel()
            valid_indices = np.flatnonzero(strip_labels >= 0)
            points = space.to_planes(raster.drop_features(), pixel_range.start, pixel_range.stop)[
                : space.n_channels, valid_indices
            ]
            squared_errors = np.square(
                points - codebook.centers[:, strip_labels[valid_indices]]
            ).sum(axis=0)
            weight = (
                np.ones(len(valid_indices))
                if image_weights is None
                else image_weights[pixel_range][valid_indices]
            )
            error = error + (squared_errors * weight).sum()
            total_weight = total_weight + weight.sum()
    if not total_weight:
        raise ValueError(
            "There is nothing to score: every pixel is masked. Pass an X with valid pixels."
        )
    peak = space.white * space.scale
    return float(-10 * np.log10(max(error / total_weight / (space.n_colors - 1) / peak**2, 1e-10)))
