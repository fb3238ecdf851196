"""Extreme values, weights and parameters. CI runs these with NUMBA_BOUNDSCHECK=1 too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    PixelClassifier,
    Pixels,
    SOFMQuantizer,
    io,
)
from sklearn_colorseg.metrics import adjusted_rand

ERROR_PATTERN = (
    "too far|sample_weight|weight must|needs colours from|needs RGB|bin_width|data_range"
)
MAGNITUDES = [1e-320, 1e-200, 1e-44, 1e-30, 1e-10, 1, 1, 255, 1e4, 1e10, 1e19, 1e30, 3.4e38, 1e300]
PARAMETER_CHOICES = {
    SOFMQuantizer: {
        "n_clusters": [1, 2, 31, 33, 300],
        "color_space": [None, "lab", "oklab"],
        "init": ["grow", "random"],
        "learning_rate": [1e-320, 1],
        "map_radius": [1, 65536],
        "batch_size": [1, 33, 4096],
        "sample_size": [1, 33, None, 2**62],
        "n_steps": [1, 100],
        "dither": ["floyd-steinberg", "ordered"],
        "dither_strength": [0, 1e-320],
    },
    HierarchicalHistogramClusterer: {
        "n_clusters": [1, 2, 33, 70],
        "min_peak_share": [0, 1e-320, 1],
        "spatial_weight": [0, 1e-320, 1],
        "radius": [1, 100],
        "neighborhood": ["circle"],
        "metric": ["euclidean"],
        "color_space": [None, "oklab"],
        "bin_width": [1e-320, 1e-15, 1e-3, 1, 4, 4, 1e15, 1e300],
        "merge_threshold": [None, 0, 1e300],
        "decision": ["color"],
    },
}
for kind in list(PARAMETER_CHOICES):
    PARAMETER_CHOICES[kind.from_paper] = PARAMETER_CHOICES[kind]


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def make_extreme_image(rng):
    height, width = rng.choice([1, 2, 33, 50], 2)
    shape = height, width, choose_option(rng, [1, 3, 3, 5])
    dtype = np.dtype(choose_option(rng, ["f4", "f4", "f8", "f8", "f2", "i8", "u8"]))
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    values = rng.random(shape) * choose_option(rng, MAGNITUDES + [1] * 10)
    values += choose_option(rng, [0, 0, 0, -1]) * choose_option(rng, MAGNITUDES)
    is_outlier = rng.random(shape[:2]) < choose_option(rng, [0, 0.001, 0.3])
    values[is_outlier] = choose_option(rng, [-1, 1]) * choose_option(rng, MAGNITUDES)
    image = values.clip(float(limits.min), float(limits.max) * 0.999).astype(dtype)
    is_masked = is_outlier & (rng.random() < 0.4)
    if dtype.kind == "f" and rng.random() < 0.5:
        image[is_masked] = choose_option(rng, [np.nan, np.inf])
    return Pixels.from_image(image, mask=is_masked), is_masked


def make_extreme_weights(rng, shape):
    if rng.random() >= 0.3:
        return None
    return rng.choice([choose_option(rng, MAGNITUDES), choose_option(rng, [0, *MAGNITUDES])], shape)


def add_extreme_features(rng, pixels):
    if rng.random() >= 0.25:
        return pixels
    name = choose_option(rng, ["laplacian", "mean", "median", "contrast", "entropy"])
    weight = choose_option(rng, [0, 1e-320, 1, 1e6, 1e6, 1e18, 1e39])
    return LocalFeatures(name, weight=weight).fit_transform(pixels)


@pytest.mark.parametrize("kind", PARAMETER_CHOICES, ids=lambda kind: kind.__qualname__)
def test_extreme_input_often_gives_a_result_and_otherwise_names_its_cause(kind):
    assert sum(check_extreme_fit(kind, seed) for seed in range(100)) >= 40


def check_extreme_fit(kind, seed):
    """Return whether the input was accepted."""
    rng = np.random.default_rng(seed)
    params = {name: choose_option(rng, values) for name, values in PARAMETER_CHOICES[kind].items()}
    estimator = kind(**{name: value for name, value in params.items() if rng.random() < 0.3})
    pixels, is_masked = make_extreme_image(rng)
    weights = make_extreme_weights(rng, is_masked.shape)
    try:
        pixels = add_extreme_features(rng, pixels)
        if rng.random() < 0.25:
            for _ in range(2):
                estimator.partial_fit(pixels, sample_weight=weights)
            estimator.predict(pixels)
        labels = estimator.fit_predict(pixels, sample_weight=weights)
        estimator.transform(pixels)
    except ValueError as error:
        with pytest.raises(ValueError, match=ERROR_PATTERN):
            raise error
        return False
    assert_array_equal(labels == -1, is_masked)
    assert labels.max() < estimator.n_clusters_
    assert np.isfinite(estimator.palette_).all()
    assert np.isfinite(estimator.cluster_centers_).all()
    total = np.sum(~is_masked) if weights is None else weights[~is_masked].sum()
    assert estimator.counts_.sum() == pytest.approx(total, rel=1e-6, abs=1e-26)
    return True


@pytest.mark.parametrize("seed", range(150))
def test_extreme_input_gives_a_classifier_or_names_its_cause(seed, tmp_path):
    rng = np.random.default_rng(seed)
    space = choose_option(rng, ["auto", "auto", "auto", None, "oklab"])
    classifier = PixelClassifier(radius=choose_option(rng, [0, 1, 32, 50]), color_space=space)
    pixels, is_masked = make_extreme_image(rng)
    weights = make_extreme_weights(rng, is_masked.shape)
    mask = rng.integers(
        choose_option(rng, [-9, -1, 0]), choose_option(rng, [2, 2, 5]), is_masked.shape
    )
    try:
        pixels = add_extreme_features(rng, pixels)
        labels = classifier.fit(pixels, mask, weights).predict(pixels)
    except ValueError as error:
        with pytest.raises(ValueError, match=f"{ERROR_PATTERN}|at least two"):
            raise error
        return
    assert_array_equal(np.ma.getmaskarray(labels), is_masked)
    assert np.isfinite(classifier.palette_).all()
    probabilities = classifier.predict_proba(pixels)
    assert_allclose(probabilities[~is_masked].sum(axis=1), 1, atol=1e-5)
    io.save_model(classifier, tmp_path / "m")
    assert_array_equal(io.load_model(tmp_path / "m").predict_proba(pixels), probabilities)


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_error_names_an_unmasked_fill_value(clusterer, rng, method):
    image = rng.random((100, 100, 1), dtype="f4")
    clusterer.fit(image)
    image[7, 7] = -3.4e38
    with pytest.raises(ValueError, match=r"-3.4e\+38 is too far out.*mask"):
        getattr(clusterer, method)(image)


def test_values_beyond_the_last_bin_are_rejected_unless_outliers():
    image = np.repeat([10.0, 20.0], 800).reshape(40, 40, 1)
    with pytest.raises(ValueError, match="bin_width=1 is too narrow"):
        HierarchicalHistogramClusterer.from_paper().fit(image * 1e6)
    wide = HierarchicalHistogramClusterer.from_paper(bin_width=1e3).fit(image * 1e6)
    assert wide.counts_.tolist() == [800, 800]
    image[0, 0] = 1e9
    assert HierarchicalHistogramClusterer.from_paper().fit(image).n_clusters_ == 2


def test_values_far_under_one_bin_are_one_class(rng):
    image = rng.random((40, 40, 1), dtype="f4") * np.float32(1e-44)
    assert HierarchicalHistogramClusterer(bin_width=4).fit(image).n_clusters_ == 1


def test_an_extreme_outlier_does_not_reduce_inlier_precision(rng):
    expected = np.arange(900) % 3
    table = (10 * np.eye(3)[expected] + rng.normal(size=(900, 3))).astype("f4")
    table[0], expected[0] = -1e10, 3
    assert adjusted_rand(expected, SOFMQuantizer(4, random_state=0).fit_predict(table)) > 0.95


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**-30, 2.0**90])
def test_labels_are_invariant_to_weight_scale(clusterer, small_photo, rng, scale):
    weights = rng.integers(1, 4, (80, 100))
    expected = clone(clusterer).fit(small_photo, sample_weight=weights)
    clusterer.fit(small_photo, sample_weight=weights * scale)
    assert_array_equal(clusterer.labels_, expected.labels_)
    assert_allclose(clusterer.counts_, expected.counts_ * scale)


@pytest.mark.parametrize("weight", [1e-310, 1e300])
def test_out_of_range_weights_are_rejected(clusterer, small_photo, weight):
    with pytest.raises(ValueError, match="sample_weight"):
        clusterer.fit(small_photo, sample_weight=weight)


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize(
    "estimator",
    [
        SOFMQuantizer(100, learning_rate=0.5, map_radius=2, sample_size=120, random_state=1),
        SOFMQuantizer(100, n_steps=120, dither="ordered", random_state=1, n_jobs=2),
        HierarchicalHistogramClusterer(8, radius=100, min_peak_share=0.25, merge_threshold=2.5),
        HierarchicalHistogramClusterer.from_paper(bin_width=4, spatial_weight=0.5, n_jobs=2),
        make_pipeline(LocalFeatures(size=21), HilbertSampler(5), SOFMQuantizer(random_state=0)),
    ],
)
def test_numpy_scalars_work_as_python_numbers(estimator, integer, small_photo):
    kinds = {int: integer, float: np.float16}
    params = estimator.get_params().items()
    scalars = {n: kinds[type(v)](v) for n, v in params if type(v) in kinds and v * 4 % 1 == 0}
    assert_array_equal(
        clone(estimator).set_params(**scalars).fit_transform(small_photo),
        clone(estimator).fit_transform(small_photo),
    )
