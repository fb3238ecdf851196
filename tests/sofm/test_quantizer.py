import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from skimage import data
from skimage.color import rgb2lab
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import LocalFeatures, SOFMQuantizer
from sklearn_colorseg._sofm.kohonen import TrainingSchedule
from sklearn_colorseg._sofm.palette import match_greedily
from sklearn_colorseg._sofm.training import KohonenMap
from sklearn_colorseg.metrics import mean_color_difference


@pytest.mark.parametrize("n_clusters", [1, 2, 16, 64, 300, 3000])
def test_labels_are_nearest_entries_and_all_entries_are_used(photo, n_clusters):
    image = photo[:200, 100:400]
    quantizer = SOFMQuantizer(n_clusters, random_state=0).fit(image)
    assert len(np.unique(quantizer.palette_, axis=0)) == n_clusters
    assert quantizer.counts_.min() > 0
    nearest = cdist(image[::3].reshape(-1, 3), quantizer.palette_, "sqeuclidean").argmin(axis=1)
    assert_array_equal(quantizer.labels_[::3].ravel(), nearest)


def test_lab_labels_are_nearest_rounded_entries(small_photo):
    quantizer = SOFMQuantizer(32, color_space="lab").fit(small_photo)
    assert_allclose(quantizer.cluster_centers_, rgb2lab(quantizer.palette_), atol=0.01)
    distances = cdist(rgb2lab(small_photo).reshape(-1, 3), rgb2lab(quantizer.palette_))
    assert_allclose(
        distances[np.arange(8000), quantizer.labels_.ravel()], distances.min(axis=1), atol=0.02
    )


def test_labels_with_features_are_nearest_neurons(small_photo):
    pixels = LocalFeatures().fit_transform(small_photo)
    quantizer = SOFMQuantizer(12, random_state=0).fit(pixels)
    assert_array_equal(
        quantizer.labels_.ravel(),
        cdist(np.asarray(pixels), quantizer.cluster_centers_).argmin(axis=1),
    )
    assert_array_equal(quantizer.palette_, quantizer.cluster_centers_[:, :3].round())


@pytest.mark.parametrize("color_space", ["lab", "oklab"])
def test_perceptual_space_reduces_error_in_that_space(photo, color_space):
    baseline, perceptual = (
        SOFMQuantizer(32, color_space=space, random_state=0).fit_transform(photo)
        for space in (None, color_space)
    )
    assert mean_color_difference(
        photo, perceptual, color_space=color_space
    ) < mean_color_difference(photo, baseline, color_space=color_space)


@pytest.mark.parametrize("n_clusters", [8, 64])
def test_the_error_is_close_to_that_of_kmeans(n_clusters):
    image = data.coffee()[::2, ::2]
    error = np.square(
        SOFMQuantizer(n_clusters, random_state=0).fit_transform(image) - image.astype(float)
    ).sum()
    assert error < 1.05 * KMeans(n_clusters, random_state=0).fit(image.reshape(-1, 3)).inertia_


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_image_with_few_colors_is_reproduced_exactly(dtype):
    image = np.zeros((900, 900, 3), dtype)
    image[450:], image[3, 800], image[899, 899] = (1, 1, 0), (0, 0, 1), (1, 1, 1)
    quantizer = SOFMQuantizer(4)
    assert_array_equal(quantizer.fit_transform(image), image)
    assert quantizer.set_params(n_clusters=9).fit(image).n_clusters_ == 4


def test_unsampled_colors_fill_unused_entries():
    image = np.zeros((900, 900, 3), np.uint8)
    image[500, :20, 0] = np.arange(1, 21)
    quantizer = SOFMQuantizer(16, random_state=0).fit(image)
    assert len(np.unique(quantizer.transform(image)[500], axis=0)) == quantizer.n_clusters_ == 16


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("color", [(255, 0, 255), (0, 220, 40)])
def test_small_saturated_region_keeps_its_color(photo, seed, color):
    image = photo.copy()
    image[300:316, 40:56] = color + np.random.default_rng(seed).integers(
        -4, 1, (16, 16, 3)
    ) * np.sign(color)
    quantized = SOFMQuantizer(64, random_state=seed).fit_transform(image)
    assert np.abs(quantized[300:316, 40:56] - np.array(color)).max() < 12


def test_palette_is_ordered_from_darker_end(photo):
    greys = SOFMQuantizer(40).fit(photo[..., :1]).palette_.ravel()
    assert (np.diff(greys.astype(int)) > 0).all()
    for seed in range(5):
        palette = SOFMQuantizer(16, random_state=seed).fit(photo).palette_.astype(float)
        assert palette[0].sum() < palette[-1].sum()
        assert (
            np.linalg.norm(np.diff(palette, axis=0), axis=1).mean()
            < 0.6 * cdist(palette, palette).mean()
        )


def test_sample_weight_shifts_palette():
    table = np.uint8([[0], [10], [200], [210]])
    assert SOFMQuantizer(2).fit(table, sample_weight=[9, 1, 1, 4]).palette_.ravel().tolist() == [
        1,
        208,
    ]
    ramp = np.linspace(0, 1, 300 * 300).reshape(300, 300, 1)
    assert SOFMQuantizer(1).fit(ramp, sample_weight=ramp[..., 0]).palette_.item() == pytest.approx(
        2 / 3, abs=0.01
    )


def test_training_resumes_from_init_palette(photo):
    first = SOFMQuantizer(16, random_state=0).fit(photo)
    second = SOFMQuantizer(16, init=first.palette_, random_state=1).fit(photo)
    assert np.abs(second.palette_ - first.palette_.astype(int)).mean() < 4
    assert SOFMQuantizer(20, init=first.palette_).fit(photo).n_clusters_ == 20
    with pytest.raises(ValueError, match="init has 16 colours"):
        SOFMQuantizer(4, init=first.palette_).fit(photo)


@pytest.mark.parametrize("color_space", [None, "oklab"])
@pytest.mark.parametrize("features", [[], "mean"])
def test_palette_contains_fixed_colors(small_photo, color_space, features):
    quantizer = SOFMQuantizer(8, fixed_colors=["lime", "#000000", "black"], color_space=color_space)
    make_pipeline(LocalFeatures(features), quantizer).fit(small_photo)
    assert quantizer.n_clusters_ == 8
    assert {(0, 255, 0), (0, 0, 0)} <= set(map(tuple, quantizer.palette_.tolist()))


def test_fully_fixed_palette_is_used_unchanged(small_photo):
    palette = [[255, 255, 255], [0, 0, 0], [0, 255, 0], [200, 80, 40]]
    quantizer = SOFMQuantizer(4, fixed_colors=palette).fit(small_photo)
    assert quantizer.palette_.tolist() == palette
    assert_array_equal(
        quantizer.labels_.ravel(), cdist(small_photo.reshape(-1, 3), palette).argmin(axis=1)
    )
    with pytest.raises(ValueError, match="fixed_colors must lie between 0 and 1"):
        quantizer.fit(small_photo / 255)


def test_convert_colors_matches_color_only_map_one_to_one():
    assert match_greedily(
        np.array([[0.9, 0.8, 0.0], [0.85, 0.1, 0.0], [0.0, 0.7, 0.2]])
    ).tolist() == [0, 2, 1]
    image = np.uint8([[20], [120], [240]]).repeat(8, 0).repeat(24, 1)[..., None]
    unconverted, converted = (
        make_pipeline(
            LocalFeatures("mean", size=9, weight=3),
            SOFMQuantizer(3, convert_colors=flag, random_state=0),
        ).fit(image)[-1]
        for flag in (False, True)
    )
    assert_array_equal(unconverted.labels_, converted.labels_)
    assert converted.palette_.ravel().tolist() == [20, 120, 240]


def test_paper_schedule_matches_equation_2(rng):
    planes, initial_neurons = rng.random((4, 128)).astype("f4"), rng.random((4, 7)).astype("f4")
    schedule = TrainingSchedule(n_steps=700, batch_size=1, learning_rate=0.2, map_radius=2)
    kohonen = KohonenMap(
        planes, np.ones(64), initial_neurons.copy(), np.ones_like(initial_neurons), schedule, rng
    )
    kohonen.grow(7)
    trained, expected = kohonen.fine_tune().T, initial_neurons.T.astype(float)
    for step in range(700):
        pixel = kohonen.stream[:4, step % kohonen.stream_length]
        rate, radius = 0.2 * (1 - step / 700), max(0, np.ceil(3 * (1 - step / 350)) - 1)
        winner = np.square(expected - pixel).sum(axis=1).argmin()
        is_near = np.abs(np.arange(7) - winner) <= radius
        expected[is_near] += rate * (pixel - expected[is_near])
    assert_allclose(trained, expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_cached_colors_map_to_nearest_entry(photo, dtype):
    image = photo if dtype == "u1" else np.float32(photo / 256)
    quantizer = SOFMQuantizer(100, random_state=0).fit(image)
    distances = cdist(image[::7].reshape(-1, 3), quantizer.palette_, "sqeuclidean")
    actual = distances[np.arange(len(distances)), quantizer.labels_[::7].ravel()]
    assert_allclose(actual, distances.min(axis=1), rtol=1e-4)
