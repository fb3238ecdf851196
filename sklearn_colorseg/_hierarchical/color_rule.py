"""The paper's decision rule: each colour has one class, regardless of its location."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.jit import compiled
from .._numeric.moments import compute_norms, transform
from .._numeric.threads import map_on_threads, split_rows
from .._prediction.strips import StripLabeler
from ..histogram import CompactHistogram, PeakTree
from .binning import Grid, compute_kernel_moments, quantize_strip

_MAX_TABLE_SIZE = 2**22


class ColorDistance(NamedTuple):
    """The paper's dc, from bins to the peak kernels' mass centres, in the range 0 to 1."""

    means: np.ndarray
    whiteners: np.ndarray
    bound: float
    is_euclidean: bool

    @classmethod
    def from_kernels(
        cls,
        histogram: CompactHistogram,
        kernel_of_bin: np.ndarray,
        is_euclidean: bool,
        diagonal: float | None,
    ) -> ColorDistance:
        """`diagonal` is that of the colour cube in bins, or None to use the histogram's."""
        n_axes = histogram.colors.shape[1]
        _, means, covariances = compute_kernel_moments(histogram, kernel_of_bin)
        if is_euclidean:
            extent = np.linalg.norm(np.ptp(histogram.colors.astype(float), axis=0))
            return cls(
                means,
                np.broadcast_to(np.eye(n_axes), covariances.shape),
                diagonal or float(extent) or 1.0,
                True,
            )
        # A single colour has zero covariance, so add a variance of one bin.
        unbounded = cls(
            means, np.linalg.inv(np.linalg.cholesky(covariances + np.eye(n_axes))), 1.0, True
        )
        return unbounded._replace(bound=float(unbounded(means).max()) or 1.0, is_euclidean=False)

    def __call__(self, bins: np.ndarray) -> np.ndarray:
        """Return a row for each bin and a column for each peak kernel."""
        points = np.ascontiguousarray(bins.T, np.float32)
        distances = np.empty((len(bins), len(self.means)), np.float32)
        for column, (mean, whitener) in enumerate(
            zip(self.means.astype(np.float32), self.whiteners, strict=True)
        ):
            distances[:, column] = compute_norms(transform(whitener, points - mean[:, None]))
        # A Mahalanobis distance is unbounded, so map it monotonically to [0, 1).
        return distances / (self.bound if self.is_euclidean else distances + self.bound)

    def split_into_chunks(self, n_bins: int) -> list[slice]:
        """Return slices of bins whose distance tables fit in `_MAX_TABLE_SIZE` entries."""
        size = max(1, _MAX_TABLE_SIZE // len(self.means))
        return [slice(start, min(start + size, n_bins)) for start in range(0, n_bins, size)]


@dataclass(frozen=True, eq=False)
class ColorRule:
    """A class for each bin. An unseen colour takes the class of the nearest peak kernel."""

    space: WorkingSpace
    palette: np.ndarray
    centers: np.ndarray
    grid: Grid
    histogram: CompactHistogram
    class_of_bin: np.ndarray
    distance: ColorDistance
    class_of_kernel: np.ndarray
    halo_width: int = 0

    def create_labeler(self, raster: Raster) -> StripLabeler:
        def label_strip(rows: slice, labels: np.ndarray) -> None:
            bins = quantize_strip(self.grid, self.space, raster, rows)
            bin_indices = self.histogram.index(bins)
            labels[:] = self.class_of_bin[bin_indices]
            unseen = np.flatnonzero(bin_indices < 0)
            for chunk in self.distance.split_into_chunks(len(unseen)):
                labels[unseen[chunk]] = self.class_of_kernel[
                    self.distance(bins[unseen[chunk]]).argmin(axis=1)
                ]
            if raster.valid is not None:
                labels[~raster.valid[rows].ravel()] = -1

        return label_strip

    def drop_neighbors(self) -> ColorRule:
        return self

    def reorder(self, order: np.ndarray, label_map: np.ndarray) -> ColorRule:
        return replace(
            self,
            palette=self.palette[order],
            centers=self.centers[:, order],
            class_of_bin=label_map[self.class_of_bin],
            class_of_kernel=label_map[self.class_of_kernel],
        )


def index_pixels(
    grid: Grid, histogram: CompactHistogram, space: WorkingSpace, raster: Raster, n_jobs: int | None
) -> np.ndarray:
    """Return each pixel's bin: -1 if it is masked, and ``len(histogram)`` if it has none."""
    bin_indices = np.empty(raster.shape, np.int32)

    def index_strip(rows: slice) -> None:
        strip_indices = histogram.index(quantize_strip(grid, space, raster, rows))
        bin_indices[rows].ravel()[:] = np.where(strip_indices < 0, len(histogram), strip_indices)

    map_on_threads(index_strip, split_rows(*raster.shape), n_jobs)
    if raster.valid is not None:
        bin_indices[~raster.valid] = -1
    return bin_indices


def assign_bins_to_kernels(
    histogram: CompactHistogram,
    tree: PeakTree,
    kernels: np.ndarray,
    distance: ColorDistance,
    spatial_weight: float,
    window: np.ndarray,
    bin_images: Sequence[np.ndarray],
) -> np.ndarray:
    """Assign each bin the descendant peak kernel that minimises θ ds + (1 - θ) dc (equation 4).

    `kernels` are in the order of ``tree.kernel_ranges``, and `bin_images` hold each pixel's
    bin index. The paper measures ds to a peak kernel's mass centre, a colour that is rare in
    a photograph. Here it is measured to the whole branch. A branch outnumbers any undecided
    colour, so of the two probabilities in ds, that of the branch around the colour is
    the greater.
    """
    starts, stops = tree.kernel_ranges(kernels)[1].T
    chosen = starts.copy()
    undecided = np.flatnonzero(stops - starts > 1)
    columns = np.arange(len(kernels))
    # The last column counts the neighbours that are on no branch.
    branch_of_bin = np.append(np.where(stops - starts == 1, starts, len(kernels)), len(kernels))
    for chunk in distance.split_into_chunks(len(undecided)):
        bins = undecided[chunk]
        distances = (1 - spatial_weight) * distance(histogram.colors[bins]).astype(np.float64)
        if spatial_weight:
            row_of_bin = np.full(len(branch_of_bin), -1)
            row_of_bin[bins] = np.arange(len(bins))
            branch_weights = np.zeros((len(bins), len(kernels) + 1))
            for bin_image in bin_images:
                _count_branches(bin_image, row_of_bin, branch_of_bin, window, branch_weights)
            distances += spatial_weight * (
                1
                - branch_weights[:, :-1] / np.maximum(branch_weights.sum(axis=1, keepdims=True), 1)
            )
            if spatial_weight == 1:  # dc breaks ties for colours adjacent to no branch.
                distances += 1e-12 * distance(histogram.colors[bins])
        is_descendant = (starts[bins, None] <= columns) & (columns < stops[bins, None])
        chosen[bins] = np.where(is_descendant, distances, np.inf).argmin(axis=1)
    return chosen


@compiled
def _count_branches(
    bin_image: np.ndarray,
    row_of_bin: np.ndarray,
    branch_of_bin: np.ndarray,
    window: np.ndarray,
    branch_weights: np.ndarray,
) -> None:
    """Accumulate equation 3's weights by branch, for bins with ``row_of_bin >= 0``."""
    (height, width), radius = bin_image.shape, len(window) // 2
    for y in range(height):
        for x in range(width):
            row = row_of_bin[bin_image[y, x]]
            if row < 0:
                continue
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    if bin_image[v, u] >= 0:
                        branch_weights[row, branch_of_bin[bin_image[v, u]]] += window[
                            v - y + radius, u - x + radius
                        ]
