"""Mix palette colours so that areas keep their mean colour."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.simd import SIMD_WIDTH
from .._numeric.threads import map_on_threads, split_rows
from .._prediction.strips import look_up_labels
from .alpha import is_translucent
from .codebook import Codebook
from .diffusion import ErrorDiffusion
from .mixing import apply_ordered_dither

DitherMethod = Callable[[Codebook, float, int | None, Raster], np.ndarray]


def dither_raster(
    method: DitherMethod, codebook: Codebook, strength: float, n_jobs: int | None, raster: Raster
) -> np.ndarray:
    """Return the dithered palette index of each pixel."""
    # Dithering averages the raw channels, not features or perceptual coordinates.
    codebook = codebook.to_channel_space()
    raster = raster.drop_features()
    if not codebook.has_alpha:
        return method(codebook, strength, n_jobs, raster)
    opaque_indices = codebook.get_opaque_indices()
    translucent_mask = is_translucent(raster)
    opaque_mask = ~translucent_mask if raster.valid is None else raster.valid ^ translucent_mask
    opaque_codebook = codebook.take(opaque_indices).drop_alpha()
    labels = method(opaque_codebook, strength, n_jobs, replace(raster, valid=opaque_mask))
    look_up_labels(labels.ravel(), opaque_indices)
    if translucent_mask.any():
        translucent_labels = method(
            codebook, strength, n_jobs, replace(raster, valid=translucent_mask)
        )
        np.maximum(labels, translucent_labels, out=labels)
    return labels


def _compute_spacing(centers: np.ndarray) -> np.ndarray:
    """Return each entry's distance to its second-nearest neighbour."""
    from scipy.spatial import KDTree

    distances = KDTree(centers.T).query(centers.T, k=[min(3, centers.shape[1])])[0]
    return np.asarray(distances[:, 0], np.float32)


def _compute_level_size(centers: np.ndarray) -> float:
    """Return the size of an 8-bit level: 1/255 of the palette's widest channel range."""
    return float(np.ptp(centers, axis=1).max() / 255)


def _read_rows(space: WorkingSpace, raster: Raster, rows: slice) -> np.ndarray:
    """Return planes in which masked pixels, which may be NaN, are zero."""
    planes = space.to_planes(raster, rows.start * raster.shape[1], rows.stop * raster.shape[1])
    if raster.valid is not None:
        is_masked = ~raster.valid[rows].ravel()
        np.copyto(planes[:, : len(is_masked)], 0, where=is_masked)
    return planes


def dither_floyd_steinberg(
    codebook: Codebook, strength: float, n_jobs: int | None, raster: Raster
) -> np.ndarray:
    """Label a raster, diffusing each pixel's error to its unprocessed neighbours."""
    height, width = raster.shape
    centers = codebook.centers
    spacing = _compute_spacing(centers)
    # A learned palette has entries near every colour, and larger errors cause
    # speckle. Given colours may have to be mixed across the largest spacing.
    limits = np.full_like(spacing, spacing.max()) if codebook.has_given_colors else spacing / 2
    diffusion = ErrorDiffusion(
        centers, spacing, limits, _compute_level_size(centers), strength, width
    )
    labels = np.empty(raster.shape, np.int32)
    for top in range(0, height, SIMD_WIDTH):
        rows = slice(top, top + SIMD_WIDTH)
        halo_rows = slice(max(top - 1, 0), min(top + SIMD_WIDTH + 1, height))
        labels[rows] = 0 if raster.valid is None else raster.valid[rows] - np.int32(1)
        if labels[rows].max() < 0:
            diffusion.skip_strip()
            continue
        planes = _read_rows(codebook.space, raster, halo_rows)
        diffusion.dither_strip(planes, top > 0, top + SIMD_WIDTH < height, labels[rows])
    return labels


def dither_ordered(
    codebook: Codebook, strength: float, n_jobs: int | None, raster: Raster
) -> np.ndarray:
    """Label a raster, showing each colour as a mix of entries in a Bayer pattern."""
    # One order for all mixes, from dark to light, keeps the pattern regular along a ramp.
    order = np.argsort(codebook.centers.sum(axis=0), kind="stable").astype(np.int32)
    centers = codebook.centers[:, order]
    spacing = _compute_spacing(centers)
    level_size = _compute_level_size(centers)
    labels = np.empty(raster.shape, np.int32)

    def dither_strip(rows: slice) -> None:
        planes = _read_rows(codebook.space, raster, rows)
        origin = raster.origin[0] + rows.start, raster.origin[1]
        apply_ordered_dither(planes, centers, spacing, level_size, strength, origin, labels[rows])
        look_up_labels(labels[rows].ravel(), order)

    map_on_threads(dither_strip, split_rows(*raster.shape, max_pixels=2**18), n_jobs)
    return labels if raster.valid is None else np.where(raster.valid, labels, np.int32(-1))


DITHERERS: dict[str, DitherMethod] = {
    "floyd-steinberg": dither_floyd_steinberg,
    "ordered": dither_ordered,
}
