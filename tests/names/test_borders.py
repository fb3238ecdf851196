"""The borders between named colours, against slow versions and worked cases."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageColor

from sklearn_colorseg._input.space import convert_rgb8
from sklearn_colorseg._names.borders import NOISE, choose_thresholds, find_border
from sklearn_colorseg._names.regions import ColorRegions

CSS_COLORS = np.unique(np.uint8([ImageColor.getrgb(name) for name in ImageColor.colormap]), axis=0)


def choose_threshold(positions, default=0.03, stiffness=0.12):
    indices = np.zeros(len(positions), int)
    limits, defaults = np.array([[0.02, 0.08]]), np.array([default])
    return choose_thresholds(np.asarray(positions), indices, limits, defaults, stiffness)[0]


def test_every_color_lies_on_its_own_side_of_every_default_border(rng):
    colors = np.vstack([CSS_COLORS, rng.integers(256, size=(60, 3), dtype="u1")])
    for first, second in combinations(convert_rgb8(colors, "oklab"), 2):
        axis, (low, default, high) = find_border(first, second)
        assert low < default < high
        assert axis @ second < default < axis @ first, (first, second)


def test_border_is_independent_of_the_order_of_its_colors(rng):
    points = convert_rgb8(rng.integers(256, size=(200, 3), dtype="u1"), "oklab")
    for first, second in points.reshape(-1, 2, 3):
        axis, limits = find_border(first, second)
        reverse_axis, reverse_limits = find_border(second, first)
        assert_allclose([axis, limits], [-reverse_axis, -reverse_limits[::-1]])


@pytest.mark.parametrize("seed", range(5))
def test_threshold_of_overlapping_modes_minimizes_the_published_criterion(seed):
    rng = np.random.default_rng(seed)
    positions = np.r_[rng.normal(0.025, 0.008, 6000), rng.normal(0.06, 0.017, 3000)]

    def compute_cost(threshold):
        sides = positions[positions < threshold], positions[positions >= threshold]
        return sum(len(s) * np.log(np.hypot(s.std(), NOISE / 3) / len(s)) for s in sides)

    expected = min(np.linspace(0.02, 0.08, 61), key=compute_cost)
    assert choose_threshold(positions, stiffness=0) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("count", [20, 2000, 100_000])
def test_threshold_is_centered_in_a_gap_whatever_the_shares(count):
    assert choose_threshold([0.01] * 2000 + [0.09] * count) == pytest.approx(0.05, abs=0.001)


def test_long_tail_of_one_class_is_not_cut_off(rng):
    positions = rng.laplace(0, 0.008, 50_000)
    assert np.mean(positions > 0.03) > 0.01
    assert np.mean(positions > choose_threshold(positions)) < 0.003


@pytest.mark.parametrize("deviation", [0.002, 0.004, 0.006])
@pytest.mark.parametrize(
    ("mean", "expected_share"), [(0, 0), (0.022, 0), (0.038, 1), (0.05, 1), (0.2, 1)]
)
def test_single_mode_stays_whole(rng, mean, deviation, expected_share):
    positions = rng.normal(mean, deviation, 4000)
    assert np.mean(positions > choose_threshold(positions)) == pytest.approx(
        expected_share, abs=0.02
    )


def test_threshold_stays_within_its_limits_and_at_its_default_without_pixels():
    assert choose_threshold([0.07, 0.2] * 500) == 0.08
    assert choose_threshold([-0.1, 0.025] * 500) == 0.02
    assert choose_threshold([], default=0.05) == pytest.approx(0.05)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 500])
def test_logits_match_a_slow_version(rng, count):
    class_indices = np.array([0, 1, 1, 2, 0, 3])
    regions = ColorRegions.from_colors(rng.integers(256, size=(6, 3), dtype="u1"), class_indices)
    sample = convert_rgb8(rng.integers(256, size=(count, 3), dtype="u1"), "oklab")
    margins = np.full((6, 6, count), np.inf)
    for (first, second), axis, threshold in zip(
        regions.pairs, regions.axes, regions.thresholds, strict=True
    ):
        margins[first, second] = sample @ axis - threshold
        margins[second, first] = threshold - sample @ axis
    expected = [margins.min(axis=1)[class_indices == label].max(axis=0) for label in range(4)]
    logits = regions.compute_logits(sample.T)[:, :count]
    assert_allclose(logits * 2 * NOISE, expected, atol=1e-6)
    assert_array_equal(regions.label_colors(sample), np.argmax(expected, axis=0))
