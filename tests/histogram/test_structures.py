"""The paper's three structures, against reference implementations of its definitions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sklearn_colorseg import Pixels
from sklearn_colorseg.histogram import (
    compact_histogram,
    neighborhood_probabilities,
    peak_tree,
    ring_weights,
    spatial_distance,
)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2"])
@pytest.mark.parametrize("n_channels", [1, 3, 5, 12])
def test_the_compact_histogram_is_lossless_sorted_and_additive(rng, dtype, n_channels):
    image = rng.choice([0, 1, -256, -1], (20, 30, n_channels)).astype(dtype)
    colors, counts = np.unique(image.reshape(-1, n_channels), axis=0, return_counts=True)
    for histogram in (
        compact_histogram(image),
        compact_histogram(image[:7]) + compact_histogram(image[7:]),
    ):
        assert_array_equal(histogram.colors, colors)
        assert_array_equal(histogram.counts, counts)
        assert_array_equal(histogram.colors[histogram.index(image)], image)
        assert histogram.index([2] * n_channels) == -1


def test_the_worst_256_by_256_histogram_is_under_500_kb():
    image = np.arange(256 * 256, dtype=">u4").view(np.uint8).reshape(256, 256, 4)[..., 1:]
    histogram = compact_histogram(image)
    assert len(histogram) == 256 * 256
    assert histogram.nbytes < 500_000


def test_adding_histograms_of_different_dtypes_raises():
    with pytest.raises(ValueError, match="cannot be added"):
        compact_histogram(np.uint8([[1]])) + compact_histogram(np.uint16([[1]]))


RING_INDEX_FUNCTIONS = {
    "square": max,
    "diamond": lambda a, b: a + b,
    "circle": lambda a, b: round(np.hypot(a, b)),
}


@pytest.mark.parametrize("neighborhood", RING_INDEX_FUNCTIONS)
@pytest.mark.parametrize("radius", [0, 1, 3])
def test_probabilities_follow_equations_1_to_3(rng, neighborhood, radius):
    image, is_masked = rng.integers(0, 3, (7, 9, 2), np.uint8), rng.random((7, 9)) < 0.2
    probabilities, histogram = neighborhood_probabilities(
        Pixels.from_image(image, is_masked), radius, neighborhood
    )
    expected = np.zeros(probabilities.shape)
    for center, neighbor in itertools.product(np.argwhere(~is_masked), repeat=2):
        ring = RING_INDEX_FUNCTIONS[neighborhood](*np.abs(center - neighbor))
        if ring <= radius:
            expected[
                histogram.index(image[tuple(center)]), histogram.index(image[tuple(neighbor)])
            ] += 1 + radius - ring
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(probabilities.toarray(), expected)
    indices = np.arange(len(histogram))
    assert_allclose(
        spatial_distance(probabilities, indices[:, None], indices),
        np.minimum(1 - expected, 1 - expected.T),
    )


def test_radius_one_is_8_and_4_connexity():
    assert np.count_nonzero(ring_weights(1, "square")) == 1 + 8
    assert np.count_nonzero(ring_weights(1, "diamond")) == 1 + 4


def test_matrix_over_max_bytes_raises_memory_error(photo):
    with pytest.raises(MemoryError, match="Lower the radius"):
        neighborhood_probabilities(photo, radius=30, max_bytes=10**9)


def find_reference_peaks(colors, counts):
    """Threshold at each population, and label the connected components."""
    grid = np.zeros(colors.max(axis=0) + 1)
    grid[tuple(colors.T)] = counts
    peaks = set()
    for level in np.unique(counts):
        labels = ndimage.label(grid >= level, np.ones((3,) * grid.ndim))[0][tuple(colors.T)]
        peaks |= {frozenset(np.flatnonzero(labels == label)) for label in set(labels) - {0}}
    return peaks


def get_peak_bins(tree, peak):
    return frozenset(np.flatnonzero(tree.bins_within(np.array([peak])) == 0))


@pytest.mark.parametrize("seed", range(20))
def test_the_tree_and_its_peak_kernels_follow_the_papers_definition(seed):
    rng, n_channels = np.random.default_rng(seed), seed % 5 + 1
    histogram = compact_histogram(
        rng.integers(0, [40, 12, 7, 6, 5][n_channels - 1], (250, n_channels)),
        rng.integers(1, 4, 250),
    )
    counts, tree = histogram.counts, peak_tree(histogram.colors, histogram.counts)
    peaks = find_reference_peaks(histogram.colors, counts)
    assert {get_peak_bins(tree, peak) for peak in range(1, len(tree.parents))} == peaks
    assert_array_equal(
        tree.populations,
        [counts[list(get_peak_bins(tree, peak))].sum() for peak in range(len(tree.parents))],
    )

    all_bins = frozenset(range(len(counts)))
    for share in (0.005, 0.03, 0.9):
        significant = {
            peak for peak in peaks | {all_bins} if counts[list(peak)].sum() >= share * counts.sum()
        }
        kernels = {peak for peak in significant if not any(other < peak for other in significant)}
        order, ranges = tree.kernel_ranges(tree.kernels(share))
        assert {get_peak_bins(tree, kernel) for kernel in order} == kernels
        for bin_, (start, stop) in enumerate(ranges):
            narrowest_peak = min((peak for peak in significant if bin_ in peak), key=len)
            assert {get_peak_bins(tree, kernel) for kernel in order[start:stop]} == {
                kernel for kernel in kernels if kernel <= narrowest_peak
            }


def test_the_tree_agrees_with_higra(rng):
    higra = pytest.importorskip("higra")
    counts = rng.integers(1, 30, (25, 25))
    expected, altitudes = higra.component_tree_max_tree(
        higra.get_8_adjacency_graph(counts.shape), counts
    )
    populations = higra.accumulate_sequential(expected, counts.ravel(), higra.Accumulators.sum)
    tree = peak_tree(np.argwhere(counts), counts.ravel())
    assert sorted(zip(tree.levels[1:], tree.populations[1:], strict=True)) == sorted(
        zip(altitudes[625:], populations[625:], strict=True)
    )
