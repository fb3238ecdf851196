"""Papamarkos' three experiments, on substitute images."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage import data, measure
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import HilbertSampler, LocalFeatures, SOFMQuantizer
from sklearn_colorseg.datasets import make_probe
from sklearn_colorseg.metrics import adjusted_rand

IMAGES = {name: getattr(data, name)()[::2, ::2] for name in ("astronaut", "coffee", "chelsea")}
parametrize_images = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)


def fit_pipeline(image, *steps, n_clusters=8, seed=0, **options):
    quantizer = SOFMQuantizer.from_paper(n_clusters=n_clusters, random_state=seed, **options)
    return make_pipeline(*steps, quantizer).fit(image)


def compute_contrast(image):
    """Return the mean distance in colour between neighbours."""
    return np.linalg.norm(np.diff(image.astype(float), axis=1), axis=2).mean()


@parametrize_images
def test_experiment_1_laplacian_features_keep_more_contrast_only_if_weighted(image):
    def compute_mean_contrast(weight):
        steps = LocalFeatures("laplacian", weight=weight), HilbertSampler(6)
        results = [
            fit_pipeline(image, *steps, n_clusters=6, seed=seed, convert_colors=True).transform(
                image
            )
            for seed in range(5)
        ]
        return np.mean([compute_contrast(result) for result in results])

    baseline = compute_mean_contrast(0)
    assert compute_mean_contrast(1) == pytest.approx(baseline, rel=0.02)
    assert compute_mean_contrast(2) > 1.05 * baseline


@parametrize_images
def test_experiment_1_a_hilbert_sample_gives_nearly_the_full_palette(image):
    full, sampled = (
        fit_pipeline(image, n_clusters=6),
        fit_pipeline(image, HilbertSampler(6), n_clusters=6),
    )
    assert sampled.score(image) > full.score(image) - 0.3
    distances = cdist(full[-1].palette_, sampled[-1].palette_)
    assert np.median(distances[linear_sum_assignment(distances)]) < 10


@parametrize_images
@pytest.mark.parametrize("feature", ["mean", "median"])
def test_experiment_2_mean_and_median_give_smoother_regions(image, feature):
    baseline, smooth = (
        measure.label(fit_pipeline(image, LocalFeatures(features))[-1].labels_ + 1).max()
        for features in ([], feature)
    )
    assert smooth < 0.85 * baseline


def test_experiment_3_mean_features_segment_flat_regions_better():
    image, regions = make_probe(0.25, return_regions=True)
    mean, laplacian = (
        adjusted_rand(
            regions == 1,
            fit_pipeline(image, LocalFeatures(feature), HilbertSampler(6), n_clusters=2).predict(
                image
            ),
        )
        for feature in ("mean", "laplacian")
    )
    assert mean > laplacian
