"""The hierarchy of a histogram's peaks, and the selection of peak kernels in it."""

from dataclasses import dataclass

import numpy as np

from .._numeric.jit import as_read_only, compiled, subroutine

_SWEPT_AXES = 3
_KEY_BITS = 21
_ROW_OFFSETS = np.array(
    [(i << 2 * _KEY_BITS) + (j << _KEY_BITS) for i in (-1, 0, 1) for j in (-1, 0, 1)]
)


@dataclass(frozen=True, eq=False)
class PeakTree:
    """The peaks of a histogram: its connected components at each population level.

    Bins that touch by a face, an edge or a corner are connected. Peak 0 is the root,
    which holds every bin at level 0, and each peak comes after its parent.

    Attributes
    ----------
    parents : ndarray of shape (n_peaks,)
        The next wider peak. The root is its own parent.
    levels : ndarray of shape (n_peaks,)
        The minimum population of a bin in the peak.
    populations : ndarray of shape (n_peaks,)
        The total population of the peak's bins.
    peak_of_bin : ndarray of shape (n_bins,)
        The narrowest peak that holds each bin.
    """

    parents: np.ndarray
    levels: np.ndarray
    populations: np.ndarray
    peak_of_bin: np.ndarray

    def kernels(self, min_peak_share: float) -> np.ndarray:
        """Return the significant peaks that have no significant descendant.

        Parameters
        ----------
        min_peak_share : float
            The paper's S: the share of the population that makes a peak significant.

        Returns
        -------
        ndarray of shape (n_kernels,)
            Peak indices. If no other peak is significant, the root is the only peak kernel.
        """
        # The tolerance keeps a peak of exactly S, such as 7 pixels of 100 at 0.07.
        threshold = min_peak_share * self.populations[0] * (1 - 1e-12)
        significant = self.populations >= threshold
        is_kernel = significant.copy()
        is_kernel[self.parents[1:][significant[1:]]] = False
        return np.flatnonzero(is_kernel)

    def kernel_ranges(self, kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the candidate peak kernels of each bin: the descendants of its peak.

        A bin whose peak contains no peak kernel uses the nearest ancestor that
        does. A bin with one candidate lies on that peak kernel's branch.

        Parameters
        ----------
        kernels : ndarray of shape (n_kernels,)
            The result of :meth:`kernels`.

        Returns
        -------
        order : ndarray of shape (n_kernels,)
            The peak kernels, sorted so that those below any one peak are consecutive.
        ranges : ndarray of shape (n_bins, 2)
            The start and stop of each bin's candidates in `order`.
        """
        kernel_counts = np.bincount(kernels, minlength=len(self.parents))
        ranges = np.empty((len(self.parents), 2), np.int64)
        _rank_kernels(
            as_read_only(self.parents), kernel_counts, np.empty_like(kernel_counts), ranges
        )
        order = np.empty_like(kernels)
        order[ranges[kernels, 0]] = kernels
        return order, ranges.take(self.peak_of_bin, axis=0)

    def bins_within(self, peaks: np.ndarray) -> np.ndarray:
        """Return the index of the peak in `peaks` that contains each bin.

        Parameters
        ----------
        peaks : ndarray of shape (n,)
            Peaks of which none lies inside another, such as the peak kernels.

        Returns
        -------
        ndarray of shape (n_bins,)
            An index into `peaks`, or -1.
        """
        peak_indices = np.full(len(self.parents), -1)
        peak_indices[peaks] = np.arange(len(peaks))
        _propagate_to_descendants(as_read_only(self.parents), peak_indices)
        return peak_indices[self.peak_of_bin]


def peak_tree(colors: np.ndarray, counts: np.ndarray) -> PeakTree:
    """Decompose a compact histogram into its hierarchy of peaks.

    Parameters
    ----------
    colors : ndarray of shape (n_bins, n_channels)
        Distinct integer coordinates in lexicographic order.
    counts : ndarray of shape (n_bins,)
        The positive population of each bin.

    Returns
    -------
    PeakTree
        The max-tree of the histogram.

    References
    ----------
    C. Torres and A. Clément, "Unsupervised hierarchical spatio-colorimetric
    classification for color image segmentation", section "Hierarchical classification".

    Examples
    --------
    >>> from sklearn_colorseg.histogram import peak_tree
    >>> tree = peak_tree([[0], [1], [2], [3]], [5, 1, 4, 2])
    >>> tree.populations[tree.kernels(min_peak_share=0.3)].tolist()
    [4.0, 5.0]
    """
    colors = np.asarray(colors)
    counts = np.asarray(counts, dtype=np.float64)
    if colors.dtype.kind not in "bui" or colors.ndim != 2 or not colors.size:
        raise ValueError(
            "colors must be a table of integers with at least one row; got "
            f"{colors.dtype} of shape {colors.shape}. Round floats to bins first."
        )
    if counts.shape != colors.shape[:1] or not counts.min() > 0:
        raise ValueError(
            f"counts must hold one positive number for each of the {len(colors)} rows of "
            f"colors; got shape {counts.shape} with minimum {counts.min(initial=np.inf):g}."
        )
    coordinates = colors.astype(np.int64)
    coordinates -= coordinates.min() - 1
    if coordinates.max() >= 2**_KEY_BITS - 1:
        raise ValueError(
            f"colors must span fewer than {2**_KEY_BITS - 2} values; got {colors.min()} to "
            f"{colors.max()}. Use wider bins."
        )
    keys = np.zeros(len(colors), np.int64)
    for axis in coordinates.T[:_SWEPT_AXES]:
        keys = (keys << _KEY_BITS) + axis
    if (keys[1:] < keys[:-1]).any():
        raise ValueError("colors must be in lexicographic order. Sort its rows and counts.")

    descending_order = np.argsort(-counts)
    other_axes = np.ascontiguousarray(coordinates[:, _SWEPT_AXES:])
    parent_bins = np.empty(len(keys), np.int64)
    run_starts = np.empty((len(keys), len(_ROW_OFFSETS)), np.int32)
    _build_max_tree(
        np.append(keys, [np.iinfo(np.int64).max] * 4),
        other_axes,
        as_read_only(counts),
        descending_order,
        _ROW_OFFSETS,
        run_starts,
        np.full(len(keys) + 4, -1, np.int32),
        np.empty(len(keys), np.int32),
        parent_bins,
    )

    parents = np.zeros(len(keys) + 1, np.int64)
    peak_of_bin = np.empty_like(parent_bins)
    levels, populations = np.zeros((2, len(keys) + 1))
    n_peaks = _collect_peaks(
        parent_bins,
        as_read_only(counts),
        descending_order,
        parents,
        levels,
        populations,
        peak_of_bin,
    )
    return PeakTree(
        parents[:n_peaks].copy(), levels[:n_peaks].copy(), populations[:n_peaks].copy(), peak_of_bin
    )


@subroutine
def _find_root(roots: np.ndarray, bin_index: int) -> int:
    while roots[bin_index] != bin_index:
        roots[bin_index] = roots[roots[bin_index]]
        bin_index = roots[bin_index]
    return bin_index


@compiled
def _build_max_tree(
    keys: np.ndarray,
    other_axes: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    row_offsets: np.ndarray,
    run_starts: np.ndarray,
    roots: np.ndarray,
    last_added: np.ndarray,
    parent_bins: np.ndarray,
) -> None:
    """Add bins in `order` with union-find, and record each bin's parent in `parent_bins`.

    `keys` and `roots` end with four sentinel entries, so no loop checks bounds.
    """
    # In the first three axes a bin's neighbours are nine runs of the sorted keys. The
    # other axes only filter them, so eight bands do not cost 6,560 look-ups a bin.
    for bin_index in range(len(order)):
        for run in range(len(row_offsets)):
            start = np.uint32(run_starts[bin_index - 1, run] if bin_index else 0)
            key = keys[bin_index] + row_offsets[run] - 1
            for _ in range(2):  # A run seldom moves further, and these need no branch.
                start = np.uint32(start + (keys[start] < key))
            while keys[start] < key:
                start = np.uint32(start + 1)
            run_starts[bin_index, run] = start

    for bin_index in order:
        parent_bins[bin_index], current_root = bin_index, -1
        for run in range(len(row_offsets)):
            last_key = keys[bin_index] + row_offsets[run] + 1
            first = np.uint32(run_starts[bin_index, run])
            while True:
                # With three axes a run has at most three bins, and a fixed count is
                # easier on the branch predictor than an exact one.
                for step in range(3):
                    other = np.uint32(first + step)
                    # The higher component keeps its root, so this is rarely true.
                    is_new = (
                        (keys[other] <= last_key)
                        & (roots[other] >= 0)
                        & (roots[other] != current_root)
                    )
                    if is_new and _are_adjacent(other_axes, bin_index, other):
                        root = roots[other] = _find_root(roots, np.int64(other))
                        if root != current_root:
                            parent_bins[last_added[root]] = bin_index
                            if current_root < 0:
                                current_root = root
                            elif counts[root] > counts[current_root]:
                                root, current_root = current_root, root
                            roots[root] = current_root
                first = np.uint32(first + 3)
                if keys[first] > last_key:
                    break
        roots[bin_index] = bin_index if current_root < 0 else current_root
        last_added[roots[bin_index]] = bin_index


@subroutine
def _are_adjacent(coordinates: np.ndarray, first: int, second: int) -> bool:
    for axis in range(coordinates.shape[1]):
        if not -1 <= coordinates[first, axis] - coordinates[second, axis] <= 1:
            return False
    return True


@compiled
def _collect_peaks(
    parent_bins: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    parents: np.ndarray,
    levels: np.ndarray,
    populations: np.ndarray,
    peak_of_bin: np.ndarray,
) -> int:
    """Create a peak for each component whose level is above its parent's."""
    n_peaks = 1
    for rank in range(len(order) - 1, -1, -1):
        bin_index = order[rank]
        parent_peak = (
            0 if parent_bins[bin_index] == bin_index else peak_of_bin[parent_bins[bin_index]]
        )
        if levels[parent_peak] == counts[bin_index]:
            peak_of_bin[bin_index] = parent_peak
        else:
            peak_of_bin[bin_index] = n_peaks
            parents[n_peaks], levels[n_peaks] = parent_peak, counts[bin_index]
            n_peaks += 1
        populations[peak_of_bin[bin_index]] += counts[bin_index]
    for peak in range(n_peaks - 1, 0, -1):
        populations[parents[peak]] += populations[peak]
    return n_peaks


@compiled
def _rank_kernels(
    parents: np.ndarray, kernel_counts: np.ndarray, next_rank: np.ndarray, ranges: np.ndarray
) -> None:
    """Rank the peak kernels depth first, and record the range of ranks below each peak."""
    n_peaks = len(parents)
    for peak in range(n_peaks - 1, 0, -1):
        kernel_counts[parents[peak]] += kernel_counts[peak]
    ranges[0, 0], ranges[0, 1], next_rank[0] = 0, kernel_counts[0], 0
    for peak in range(1, n_peaks):
        parent = parents[peak]
        if kernel_counts[peak]:
            ranges[peak, 0] = next_rank[peak] = next_rank[parent]
            next_rank[parent] += kernel_counts[peak]
            ranges[peak, 1] = next_rank[parent]
        else:
            ranges[peak, 0], ranges[peak, 1] = ranges[parent, 0], ranges[parent, 1]


@compiled
def _propagate_to_descendants(parents: np.ndarray, values: np.ndarray) -> None:
    for peak in range(len(parents)):
        if values[peak] < 0:
            values[peak] = values[parents[peak]]
