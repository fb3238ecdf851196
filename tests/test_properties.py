"""Invariants that hold for both clusterers, over shapes, dtypes and masks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    MaskLabeler,
    PerImage,
    PerPixel,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg._numeric.ranges import get_full_scale, round_to
from sklearn_colorseg.metrics import adjusted_rand

DTYPES = ["u1", "u2", ">u2", "u4", "i2", "i8", "f2", "f4", ">f4", "f8", "?"]


def rescale_colors(colors, dtype):
    dtype = np.dtype(dtype)
    return round_to(colors * (get_full_scale(dtype) / get_full_scale(colors.dtype)), dtype)


def make_random_image(seed):
    """Draw blocks of noisy colour, of any shape, dtype and mask."""
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1, 2, 3, 17, 40, 70], 2)
    n_channels = rng.choice([1, 2, 3, 3, 3, 5, 9])
    blocks = rng.integers(0, 256, (height // 12 + 1, width // 12 + 1, n_channels))
    values = blocks.repeat(12, 0).repeat(12, 1)[:height, :width]
    values = (values + rng.normal(0, rng.choice([0, 3, 40]), values.shape)).clip(0, 255)
    image = rescale_colors(values.astype(np.uint8), DTYPES[seed % len(DTYPES)])
    is_masked = rng.random((height, width)) < rng.choice([0, 0.3, 0.95])
    return np.ma.masked_array(image, np.repeat(is_masked[..., None], n_channels, 2)), is_masked


@pytest.mark.parametrize("seed", range(44))
def test_results_are_consistent_for_any_image(clusterer, seed):
    image, is_masked = make_random_image(seed)
    labels = clusterer.fit_predict(image)
    assert labels.dtype == np.int32
    assert_array_equal(labels == -1, is_masked)
    assert_array_equal(np.unique(labels[~is_masked]), np.arange(clusterer.n_clusters_))
    assert_array_equal(clusterer.counts_, np.bincount(labels[~is_masked]))
    assert_array_equal(clusterer.predict(image), labels)
    assert clusterer.cluster_centers_.shape == (clusterer.n_clusters_, image.shape[2])

    recolored = clusterer.transform(image)
    assert recolored.dtype == image.dtype
    assert_array_equal(np.ma.getmaskarray(recolored), image.mask)
    assert_array_equal(np.asarray(recolored)[~is_masked], clusterer.palette_[labels[~is_masked]])
    assert_array_equal(np.asarray(recolored)[is_masked], image.data[is_masked])
    assert is_masked.all() or np.isfinite(clusterer.score(image))

    scrambled = image.copy()
    scrambled.data[is_masked] = scrambled.data[is_masked][::-1, ::-1]
    assert_array_equal(clone(clusterer).fit_predict(scrambled), labels)


@pytest.mark.parametrize("seed", range(22))
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(
            LocalFeatures(["laplacian", "median", "entropy"]),
            HilbertSampler(3),
            SOFMQuantizer(5, convert_colors=True),
        ),
        make_pipeline(LocalFeatures(["mean", "contrast"]), HierarchicalHistogramClusterer(3)),
        PerImage(HierarchicalHistogramClusterer(neighborhood="circle", metric="euclidean")),
        HierarchicalHistogramClusterer(4, decision="color"),
        make_pipeline(HilbertSampler(2), PerPixel(KMeans(1))),
    ],
    ids=["features", "features-then-cluster", "per-image", "by-colour", "per-pixel"],
)
def test_compositions_label_exactly_the_unmasked_pixels(estimator, seed):
    image, is_masked = make_random_image(seed)
    is_masked[0, 0], image.mask[0, 0] = False, False
    assert_array_equal(clone(estimator).fit(image).predict(image) == -1, is_masked)
    labeler = MaskLabeler(estimator).fit(image, np.ones(is_masked.shape, bool))
    assert_array_equal(np.ma.filled(labeler.predict(image), False), ~is_masked)


@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x / 255,
        lambda x: x * np.float32(1 / 255),
        lambda x: x.astype("u2") * 257,
        lambda x: x.astype("i8"),
    ],
)
def test_a_uint8_model_gives_the_same_labels_for_other_dtypes(
    clusterer, small_photo, n_channels, as_table, convert
):
    image = small_photo[..., :n_channels]
    image = image.reshape(-1, n_channels) if as_table else image
    labels = clusterer.fit_predict(image)
    assert_array_equal(clusterer.predict(convert(image)), labels)
    assert_allclose(
        clusterer.transform(convert(image)), convert(clusterer.transform(image)), atol=1e-6
    )


def test_labels_are_independent_of_memory_layout(clusterer, small_photo):
    expected = clone(clusterer).fit_predict(small_photo)
    for image in (np.asfortranarray(small_photo), small_photo.repeat(2, 1)[:, ::2]):
        assert_array_equal(clusterer.fit_predict(image), expected)


def test_labels_have_the_input_layout(clusterer, small_photo):
    assert clusterer.fit_predict(small_photo[0].tolist()).shape == (100,)
    assert clusterer.fit_predict(np.stack([small_photo] * 2)).shape == (2, 80, 100)
    labels = clusterer.fit_predict([small_photo, small_photo[:30, :7]])
    assert [part.shape for part in labels] == [(80, 100), (30, 7)]
    assert clusterer.counts_.sum() == 8000 + 210


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (30, 30)])
def test_one_colour_is_one_class(clusterer, shape):
    white = np.full((*shape, 3), 255, np.uint8)
    assert_array_equal(clusterer.set_params(n_jobs=1).fit_transform(white[..., :1] * 0), 0)
    assert_array_equal(clusterer.fit_predict(white), 0)
    assert clusterer.palette_.min() == 255


@pytest.mark.parametrize("shape", [(1, 50), (2, 1), (30, 30)])
def test_two_colours_are_two_classes(clusterer, shape):
    image = np.full((*shape, 3), (200, 40, 40), np.uint8)
    image.reshape(-1, 3)[: image.size // 6] = (20, 40, 200)
    assert_array_equal(clusterer.fit_transform(image), image)


def test_a_transparent_image_has_no_classes(clusterer, small_photo):
    transparent = np.dstack([small_photo, np.zeros((80, 100), np.uint8)])
    assert_array_equal(clusterer.fit_transform(transparent), transparent)
    assert_array_equal(clusterer.labels_, -1)
    assert clusterer.n_clusters_ == 0
    with pytest.raises(ValueError, match="no classes"):
        clusterer.predict(small_photo)


def test_alpha_is_preserved_and_opaque_alpha_has_no_effect(clusterer, small_photo):
    expected = clone(clusterer).fit_transform(small_photo)
    image = np.dstack([small_photo, np.full((80, 100), 255, np.uint8)])
    clusterer.fit(image)
    image[:10, :, 3] = 100
    assert_array_equal(clusterer.transform(image), np.dstack([expected, image[..., 3]]))
    assert clusterer.n_features_in_ == 3


def test_every_kind_of_mask_gives_the_same_labels(clusterer, small_photo, rng):
    image, is_masked = small_photo / 255, rng.random((80, 100)) < 0.2
    expected = clone(clusterer).fit_predict(Pixels.from_image(image, mask=is_masked))
    with_nan = image.copy()
    with_nan[is_masked, 1] = np.nan
    with_infinity = np.ma.masked_invalid(np.where(np.isnan(with_nan), np.inf, image))
    for masked in (with_nan, with_infinity, np.dstack([image, ~is_masked])):
        assert_array_equal(clusterer.fit_predict(masked), expected)
    assert_array_equal(clusterer.transform(with_nan)[is_masked], with_nan[is_masked])


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (-5, 1e-3), (0, 1e200), (0, 1e-200)])
@pytest.mark.parametrize("estimator", [SOFMQuantizer(3), HierarchicalHistogramClusterer()])
def test_a_float_table_may_have_any_range(estimator, rng, offset, scale):
    expected = np.arange(900) % 3
    table = (10 * np.eye(3)[expected] + rng.normal(size=(900, 3))) * scale + offset
    assert adjusted_rand(expected, estimator.fit_predict(table)) == 1


def test_zero_weight_pixels_do_not_affect_the_classes(clusterer, small_photo):
    image, weights = small_photo.copy(), np.ones((80, 100))
    image[:, 50:], weights[:, 50:] = (0, 255, 0), 0
    clusterer.fit(image, sample_weight=weights)
    assert np.abs(clusterer.palette_.astype(int) - (0, 255, 0)).sum(axis=1).min() > 100
    assert clusterer.counts_.sum() == 4000
    assert_array_equal(
        clone(clusterer).fit(image, sample_weight=weights.ravel()).labels_, clusterer.labels_
    )


def test_results_are_independent_of_thread_count(clusterer, photo):
    serial, parallel = (clone(clusterer).set_params(n_jobs=n).fit(photo) for n in (1, 2))
    assert_array_equal(serial.labels_, parallel.labels_)
    assert_array_equal(serial.cluster_centers_, parallel.cluster_centers_)


def test_compute_labels_false_stores_no_labels(clusterer, small_photo):
    expected = clone(clusterer).fit(small_photo)
    clusterer.fit(small_photo).set_params(compute_labels=False)
    assert_array_equal(clusterer.fit_predict(small_photo), expected.labels_)
    assert not hasattr(clusterer, "labels_")
    assert_array_equal(pickle.loads(pickle.dumps(clusterer)).predict(small_photo), expected.labels_)


def test_pandas_output_wraps_tables_only(clusterer, small_photo):
    table = pd.DataFrame(small_photo[0], columns=list("rgb"), index=range(5, 105))
    with config_context(transform_output="pandas"):
        result = clusterer.fit_transform(table)
        grey = make_pipeline(LocalFeatures(), clusterer).fit_transform(
            Pixels.from_image(small_photo[..., 0])
        )
    assert list(result.columns) == list("rgb")
    assert result.index.equals(table.index)
    assert isinstance(grey, np.ndarray)
    assert grey.shape == (80, 100)


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (estimator, name, value)
        for estimator in (
            SOFMQuantizer(),
            HierarchicalHistogramClusterer(),
            LocalFeatures(),
            HilbertSampler(),
        )
        for name in estimator.get_params()
        for value in (-2.5, "nonsense", np.nan)
    ],
)
def test_invalid_parameter_error_names_the_parameter(estimator, name, value, small_photo):
    with pytest.raises(ValueError, match=name):
        clone(estimator).set_params(**{name: value}).fit(small_photo)
