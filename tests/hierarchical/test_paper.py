"""Torres and Clément's figures 4 and 5, and their decision rule."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from sklearn_colorseg import HierarchicalHistogramClusterer
from sklearn_colorseg.datasets import make_probe, make_seedlings
from sklearn_colorseg.histogram import neighborhood_probabilities

NOISE_LEVELS = [0, 0.02, 0.05]


def compute_patch_is_red(noise, **parameters):
    """Assert that red and green are the two classes, and return where the blue patch is red."""
    image, regions = make_probe(noise, return_regions=True)
    clusterer = HierarchicalHistogramClusterer.from_paper(**parameters).fit(image)
    assert clusterer.n_clusters_ == 2
    is_red = clusterer.labels_ == clusterer.labels_[0, 0]
    assert is_red[regions == 0].all()
    assert not is_red[regions == 1].any()
    return is_red[regions == 2].reshape(12, 12)


@pytest.mark.parametrize("noise", NOISE_LEVELS)
def test_figure_4a_by_colour_alone_blue_joins_green(noise):
    assert not compute_patch_is_red(noise, spatial_weight=0).any()


@pytest.mark.parametrize("noise", NOISE_LEVELS)
def test_figure_4b_with_a_wide_neighbourhood_blue_joins_red(noise):
    assert compute_patch_is_red(noise, spatial_weight=0.5, radius=12).all()


def test_figure_5_with_a_small_neighbourhood_all_of_a_clean_patch_joins_red():
    assert compute_patch_is_red(0, spatial_weight=0.5, radius=2).all()


@pytest.mark.parametrize("noise", NOISE_LEVELS[1:])
def test_figure_5_with_a_small_neighbourhood_only_a_noisy_patchs_edge_joins_red(noise):
    is_red, is_edge = (
        compute_patch_is_red(noise, spatial_weight=0.5, radius=2),
        np.ones((12, 12), bool),
    )
    is_edge[1:-1, 1:-1] = False
    assert is_red[is_edge].mean() > 0.9
    # As in the paper, a few inner pixels share their colour with one on the edge.
    assert is_red[2:-2, 2:-2].mean() <= (0.05 if noise == 0.02 else 0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("neighborhood", ["square", "diamond"])
def test_the_decision_is_equation_4_on_the_full_matrix(seed, neighborhood):
    rng, theta = np.random.default_rng(seed), 0.1
    image = (
        rng.integers(0, 3, (4, 4, 1)).repeat(6, 0).repeat(6, 1) * 7 + rng.normal(20, 2, (24, 24, 2))
    ).astype(np.uint8)
    clusterer = HierarchicalHistogramClusterer.from_paper(
        spatial_weight=theta, radius=2, neighborhood=neighborhood, min_peak_share=0.04
    ).fit(image)
    probabilities, histogram = neighborhood_probabilities(image, 2, neighborhood)
    kernels, ranges = clusterer.tree_.kernel_ranges(clusterer.kernels_)
    kernel_of_bin = clusterer.tree_.bins_within(kernels)
    assert len(kernels) > 1

    distances = np.full((len(histogram), len(kernels)), np.inf)
    for k in range(len(kernels)):
        center = np.average(
            histogram.colors, axis=0, weights=histogram.counts * (kernel_of_bin == k)
        )
        dc = np.linalg.norm(histogram.colors - center, axis=1) / (255 * np.sqrt(2))
        ds = 1 - probabilities @ (ranges == (k, k + 1)).all(axis=1)
        is_descendant = (ranges[:, 0] <= k) & (k < ranges[:, 1])
        distances[is_descendant, k] = (theta * ds + (1 - theta) * dc)[is_descendant]
    label_of_kernel = clusterer.predict(
        np.array([histogram.colors[kernel_of_bin == k][:1] for k in range(len(kernels))])
    )[:, 0]
    assert_array_equal(
        clusterer.labels_, label_of_kernel[distances.argmin(axis=1)][histogram.index(image)]
    )


def test_figure_6_spatial_weight_assigns_specks_to_the_soil():
    image, mask = make_seedlings((240, 320), n_plants=25, n_specks=120)
    is_far = ~ndimage.binary_dilation(mask, iterations=2)
    clusterer = HierarchicalHistogramClusterer.from_paper(bin_width=6, min_peak_share=0.02)
    color_labels, spatial_labels = (
        clusterer.set_params(spatial_weight=theta).fit_predict(image) for theta in (0, 0.5)
    )
    assert spatial_labels[mask].mean() > 0.95
    assert spatial_labels[is_far].sum() < color_labels[is_far].sum() / 20


def test_mahalanobis_assigns_a_colour_to_the_wider_peak_kernel():
    table = np.uint8([[100]] * 300 + [[value] for value in range(130, 191)] * 5)
    by_metric = {}
    for metric in ("euclidean", "mahalanobis"):
        clusterer = HierarchicalHistogramClusterer.from_paper(
            metric=metric, min_peak_share=0.2
        ).fit(table)
        by_metric[metric] = clusterer.transform(np.uint8([[115]])).item()
    assert by_metric == {"euclidean": 100, "mahalanobis": 160}


def test_too_many_peak_kernels_raise_value_error(photo):
    with pytest.raises(ValueError, match="Raise min_peak_share"):
        HierarchicalHistogramClusterer.from_paper(min_peak_share=0).fit(photo)


def test_with_no_significant_peak_there_is_one_class(rng):
    noise = rng.integers(0, 256, (30, 30, 3), np.uint8)
    assert HierarchicalHistogramClusterer.from_paper().fit(noise).n_clusters_ == 1


@pytest.mark.parametrize("noise", NOISE_LEVELS[:2])
def test_three_clusters_separate_the_patch(noise):
    image, regions = make_probe(noise, return_regions=True)
    labels = HierarchicalHistogramClusterer.from_paper(n_clusters=3, spatial_weight=0).fit_predict(
        image
    )
    assert_array_equal(labels == 2, regions == 2)
