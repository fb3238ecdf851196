"""The input and numeric kernels, against reference implementations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2lab

from sklearn_colorseg._input.distinct import find_distinct_rows
from sklearn_colorseg._input.images import read_raster
from sklearn_colorseg._input.sampling import draw_rows, resample
from sklearn_colorseg._input.space import WorkingSpace
from sklearn_colorseg._numeric.labels import count_labels
from sklearn_colorseg._numeric.median import compute_median, compute_window_medians
from sklearn_colorseg._numeric.nearest import assign
from sklearn_colorseg._numeric.ranges import get_full_scale, round_to


def rescale_colors(colors, dtype):
    dtype = np.dtype(dtype)
    return round_to(colors * (get_full_scale(dtype) / get_full_scale(colors.dtype)), dtype)


def make_space_and_raster(image, name):
    raster = read_raster(image)
    return WorkingSpace.from_raw_channels(raster, raster.data_range, name), raster


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("n_channels", [1, 2, 3, 7])
def test_planes_hold_the_pixels(rng, dtype, n_channels):
    image = rescale_colors(rng.random((9, 131, n_channels)), dtype)
    space, raster = make_space_and_raster(image, None)
    assert_array_equal(space.to_points(raster).T, image.reshape(-1, n_channels).astype("f4"))


def test_lab_agrees_with_scikit_image(rng):
    image = rng.integers(0, 256, (100, 100, 3), np.uint8)
    image[:20] //= 16
    space, raster = make_space_and_raster(image, "lab")
    assert_allclose(space.to_points(raster).T, rgb2lab(image).reshape(-1, 3), atol=0.01)


def test_oklab_has_the_known_values_of_the_primaries():
    space, raster = make_space_and_raster(
        np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]]]), "oklab"
    )
    expected = [
        [0.628, 0.225, 0.126],
        [0.866, -0.234, 0.179],
        [0.452, -0.032, -0.312],
        [1, 0, 0],
        [0, 0, 0],
    ]
    assert_allclose(space.to_points(raster).T, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["lab", "oklab"])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_color_conversion_round_trips_uint8(rng, name, n_channels):
    image = rng.integers(0, 256, (100, 100, n_channels), np.uint8)
    space, raster = make_space_and_raster(image, name)
    assert_array_equal(space.to_colors(space.to_points(raster)), image.reshape(-1, n_channels))


@pytest.mark.parametrize("n_channels", [3, 4, 11])
def test_nearest_center_ties_choose_the_lowest_index(rng, n_channels):
    planes = rng.integers(0, 6, (n_channels, 256)).astype("f4")
    centers = rng.integers(0, 6, (n_channels, 45)).astype("f4")
    distances = np.square(planes[:, :201, None] - centers[:, None]).sum(axis=0)
    labels, min_distances = assign(planes, 201, centers)
    assert_array_equal(labels, distances.argmin(axis=1))
    assert_array_equal(min_distances, distances.min(axis=1))


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_distinct_rows_finds_every_valid_colour(rng, dtype):
    image = rng.integers(0, 4, (700, 20, 3)).repeat(40, axis=1).astype(dtype)
    image[-1, -1], image[5, 5] = 9, 8
    is_masked = rng.random((700, 800)) < 0.5
    is_masked[-1, -1], is_masked[5, 5] = False, True
    raster = read_raster(image, is_masked)
    actual = raster.colors[find_distinct_rows(raster, 100, None)]
    assert len(actual) == 65
    assert_array_equal(np.unique(actual, axis=0), np.unique(image[~is_masked], axis=0))
    assert len(find_distinct_rows(raster, 10, None)) == 10


@pytest.mark.parametrize("size", [2, 5, 9, 25, 49])
def test_medians_agree_with_numpy(rng, size):
    values = rng.random(400).astype("f4")
    values[1::3] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(values, size)[:300]
    assert_allclose(
        compute_window_medians(values, np.arange(size), 300), np.nanmedian(windows, axis=1)
    )
    stack = rng.integers(0, 256, (size | 1, 50), np.uint8)
    assert_array_equal(compute_median(list(stack)), np.median(stack, axis=0))


@pytest.mark.parametrize("count", [1, 50, 5000])
def test_resampled_counts_are_within_one_of_expected(rng, count):
    weights = rng.exponential(size=300) * (rng.random(300) < 0.7)
    sample_counts = np.bincount(resample(weights, count, rng), minlength=300)
    assert sample_counts.sum() == count
    assert np.abs(sample_counts - count * weights / weights.sum()).max() < 1
    assert not sample_counts[weights == 0].any()


def test_sampled_indices_cover_the_valid_pixels_uniformly(rng):
    is_masked = np.zeros((400, 400), bool)
    is_masked[:, 100:] = True
    pixel_indices, weights = draw_rows(
        read_raster(np.zeros((400, 400, 1)), is_masked), None, 4000, rng
    )
    assert not is_masked.take(pixel_indices).any()
    assert weights.sum() == pytest.approx(40000)
    assert_allclose(np.bincount(pixel_indices // 40000), 1000, rtol=0.1)


@pytest.mark.parametrize("n_classes", [9, 40])
def test_counting_skips_masked_labels(rng, n_classes):
    labels, weights = rng.integers(-1, n_classes - 2, 9003).astype(np.int32), rng.random(9003)
    for sample_weight in (None, weights):
        expected = np.bincount(labels + 1, sample_weight, n_classes + 1)[1:]
        assert_allclose(count_labels(labels, n_classes, sample_weight), expected)


@pytest.mark.parametrize("n_centers", [1, 2, 63, 64, 65, 300])
@pytest.mark.parametrize("levels", [range(256), [0, 1, 254, 255], range(0, 256, 64)], ids=len)
def test_uint8_search_is_exact_and_ties_choose_the_lowest_index(rng, n_centers, levels):
    planes, centers = (np.float32(rng.choice(levels, (3, size))) for size in (1056, n_centers))
    distances = np.square(planes[:, :1000, None] - centers[:, None]).sum(axis=0)
    labels, min_distances = assign(planes, 1000, centers, are_bytes=True)
    assert_array_equal(labels, distances.argmin(axis=1))
    assert_array_equal(min_distances, distances.min(axis=1))
