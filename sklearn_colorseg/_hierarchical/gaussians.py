"""Model each class as a Gaussian, and compute each colour's affinity to it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._numeric import simd
from .._numeric.jit import inlined, subroutine
from .._numeric.moments import Moments
from .._numeric.simd import SIMD_WIDTH
from . import constants

# The offset of a pinned class. At its mean, its energy E is below that of any other class.
PINNED_ENERGY = 1e-18


class Gaussians(NamedTuple):
    """The parameters of each class's Gaussian."""

    means: np.ndarray
    whiteners: np.ndarray
    """Shape (n_classes, n_axes, n_channels). They whiten a difference from the mean."""
    offsets: np.ndarray
    """The energy E is this plus the squared whitened distance."""

    @property
    def is_pinned(self) -> np.ndarray:
        """Whether a pixel equal to the class mean takes that class, regardless of neighbours."""
        return self.offsets <= np.float32(PINNED_ENERGY)


def fit_gaussians(
    moments: Moments, whitening: np.ndarray, shading_directions: np.ndarray, is_euclidean: bool
) -> Gaussians:
    """Fit Gaussians with a shared covariance, each widened along its shading direction.

    A shared covariance puts each decision boundary at an equal mixture, so blur preserves
    areas. `shading_directions` run from black to each mean. An empty class is assigned no
    pixel until it is pinned.
    """
    n_classes, n_channels = moments.means.shape
    is_used = moments.weights > 0
    if is_euclidean:
        scale = np.exp(np.log(np.linalg.svd(whitening, compute_uv=False)).mean())
        whiteners = np.tile(np.eye(n_channels) * scale, (n_classes, 1, 1))
    else:
        shared_covariance = whitening @ moments.covariances[is_used].mean(axis=0) @ whitening.T
        factor = np.linalg.cholesky(
            shared_covariance + np.eye(len(shared_covariance)) * (constants.BIN_WIDTH / 2) ** 2
        )
        whitener = np.linalg.inv(factor) @ whitening
        whiteners = _compute_shading_transforms(moments, whitener, shading_directions) @ whitener
    return Gaussians(
        moments.means.astype(np.float32),
        np.ascontiguousarray(whiteners, np.float32),
        np.where(is_used, 1, np.inf).astype(np.float32),
    )


def _compute_shading_transforms(
    moments: Moments, whitener: np.ndarray, shading_directions: np.ndarray
) -> np.ndarray:
    """Return a matrix per class that shrinks differences along its shading direction.

    Towards another class, shading is indistinguishable from a mixture. So only the orthogonal
    component estimates the brightness variance, and two grey classes get no shrinkage.
    """
    means = moments.means @ whitener.T
    directions = _normalize_rows(shading_directions @ whitener.T)
    projections = directions @ means.T
    cosines = np.abs(projections - projections.diagonal()[:, None]) / (cdist(means, means) + 1e-300)
    class_directions = _normalize_rows(
        means[(cosines * (moments.weights > 0)).argmax(axis=1)] - means
    )
    residuals = (
        directions - class_directions * (class_directions * directions).sum(axis=1, keepdims=True)
    ) @ whitener
    variances = np.abs(np.einsum("kc,kcd,kd->k", residuals, moments.covariances, residuals))
    shrinkage = 1 / np.sqrt(1 + constants.SHADE_STD_FACTOR**2 * variances[:, None, None])
    return np.eye(len(whitener)) - (1 - shrinkage) * directions[:, :, None] * directions[:, None]


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)


def make_pinned_gaussians(centers: np.ndarray) -> Gaussians:
    """Make one pinned class for each column of `centers`."""
    n_channels, count = centers.shape
    return Gaussians(
        np.ascontiguousarray(centers.T),
        np.tile(np.eye(n_channels, dtype=np.float32), (count, 1, 1)),
        np.full(count, PINNED_ENERGY, np.float32),
    )


@subroutine
def compute_affinities(
    classes: Gaussians,
    planes: np.ndarray,
    count: int,
    differences: np.ndarray,
    affinities: np.ndarray,
) -> None:
    """Write 1 / E² for each class and pixel to `affinities`, with their sum in the last row.

    A membership is an affinity divided by that sum. Without the square, a thin object far from
    every mean would have near-uniform memberships and take the label of its background.
    """
    _, n_axes, n_channels = classes.whiteners.shape
    if n_axes == n_channels == 3:  # Constants unroll the inner loops.
        _compute_affinities(classes, planes, count, differences, affinities, 3, 3)
    else:
        _compute_affinities(classes, planes, count, differences, affinities, n_axes, n_channels)


@inlined
def _compute_affinities(
    classes: Gaussians,
    planes: np.ndarray,
    count: int,
    differences: np.ndarray,
    affinities: np.ndarray,
    n_axes: int,
    n_channels: int,
) -> None:
    n_classes = len(classes.means)
    for offset in range(0, count, SIMD_WIDTH):
        total = simd.spread(0)
        for label in range(n_classes):
            for channel in range(n_channels):
                difference = simd.load(planes, channel, offset) - classes.means[label, channel]
                simd.store(differences, channel, 0, difference)
            energy = simd.spread(classes.offsets[label])
            for axis in range(n_axes):
                deviation = simd.spread(0)
                for channel in range(n_channels):
                    factor = classes.whiteners[label, axis, channel]
                    deviation += simd.load(differences, channel, 0) * factor
                energy += deviation * deviation
            energy = simd.minimum(energy, 1e15)
            affinity = 1 / (energy * energy)
            simd.store(affinities, label, offset, affinity)
            total += affinity
        simd.store(affinities, n_classes, offset, total)
