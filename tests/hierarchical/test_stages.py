"""Each stage of the default method, and its compiled kernels against reference versions."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.filters import threshold_otsu

from sklearn_colorseg import HierarchicalHistogramClusterer, Pixels
from sklearn_colorseg._hierarchical import constants, density, hierarchy, merging, squares, surfaces
from sklearn_colorseg._hierarchical.gaussians import fit_gaussians
from sklearn_colorseg._hierarchical.splitting import split_widest_classes
from sklearn_colorseg._input.space import WorkingSpace
from sklearn_colorseg._numeric.moments import Moments, compute_class_moments
from sklearn_colorseg._numeric.ranges import DataRange
from sklearn_colorseg.histogram import ring_weights


def sample_image(image, side=8, mask=None):
    raster = Pixels.from_image(np.float32(image), mask, alpha=False).rasters[0]
    data_range, rng = DataRange(raster.dtype, None), np.random.default_rng(0)
    space = WorkingSpace.from_raw_channels(raster, data_range)
    sample = squares.sample_squares(raster, None, data_range, (side,), 4096, rng)
    return squares.read_points(sample, space, 0), space


@pytest.fixture
def medians_only(monkeypatch):
    monkeypatch.setattr(squares, "denoise_samples", lambda crosses, medians, read_colors: medians)


def test_denoising_preserves_edges_and_ignores_constant_borders(rng):
    image = rng.normal(np.where(np.arange(100) % 20 < 10, 200, 800), 60, (100, 100))
    smooth = sample_image(np.pad(image, ((0, 200), (0, 0))))[0].smooth[0]
    errors = np.abs(smooth[:, None] - [0, 200, 800]).min(axis=1)[smooth > 0]
    assert np.median(errors) < 10
    assert np.mean(errors > 100) < 0.02


@pytest.mark.usefixtures("medians_only")
def test_a_sampled_pixel_is_the_median_of_its_cross(rng):
    image, is_masked = rng.permutation(600).reshape(20, 30), rng.random((20, 30)) < 0.2
    points = sample_image(image, mask=is_masked)[0]
    padded = np.pad(np.where(is_masked, np.nan, image), 2, constant_values=np.nan)
    for raw, smooth in zip(points.raw[0, ::7], points.smooth[0, ::7], strict=True):
        ((y, x),) = np.argwhere(image == raw)
        cross = np.append(padded[y : y + 5, x + 2], padded[y + 2, [x, x + 1, x + 3, x + 4]])
        assert smooth == np.median(np.nan_to_num(cross, nan=raw))


@pytest.mark.usefixtures("medians_only")
def test_whitening_is_invariant_to_edges_borders_and_band_scale(rng):
    noise = 100 + rng.normal(size=(200, 200, 3)) * [10, 20, 40]

    def compute_whitening_scales(image):
        return np.linalg.norm(surfaces.estimate_whitening(*sample_image(image)), axis=0)

    expected = compute_whitening_scales(noise)
    assert_allclose(expected[:2] / expected[1:], 2, rtol=0.15)
    assert_allclose(
        compute_whitening_scales(noise + 90 * (np.arange(200) > 99)[:, None]), expected, rtol=0.15
    )
    assert_allclose(
        compute_whitening_scales(np.pad(noise, ((0, 400), (0, 0), (0, 0)))), expected, rtol=0.15
    )
    assert_allclose(compute_whitening_scales(noise * [1, 50, 1]) * [1, 50, 1], expected, rtol=1e-3)


def test_purity_is_low_only_at_blurred_edges():
    image = np.tile([0, 0, 0, 50, 100, 100, 100, 0, 0, 0, 70, 0, 0, 0], (30, 1))
    points = sample_image(image)[0]
    purity = surfaces.compute_purity(points, np.eye(1))
    assert purity[points.raw[0] == 50].max() < 0.05
    assert_array_equal(purity[points.raw[0] != 50], 1)


@pytest.mark.parametrize("n_axes", [1, 2, 3, 5])
def test_the_density_is_a_smoothed_count_of_the_occupied_bins(rng, n_axes):
    points, weights = rng.normal(size=(n_axes, 900)).astype("f4"), rng.random(900)
    cells = density.aggregate_cells(points, weights)
    bins = np.rint(points / np.float32(constants.BIN_WIDTH)).astype(int)
    assert_array_equal(cells.bins[cells.cell_of_point], bins.T)
    assert len(cells.bins) == len(np.unique(bins.T, axis=0))

    dense = np.zeros((41,) * min(n_axes, 3))
    np.add.at(dense, tuple(bins[:3] + 20), weights)
    is_occupied = dense > 0
    for axis in range(dense.ndim):
        dense = ndimage.correlate1d(dense, [1, 2, 1], axis)
    histogram = density.compute_smoothed_histogram(np.eye(n_axes), cells)[1]
    assert_array_equal(histogram.colors + 20, np.argwhere(is_occupied))
    assert_allclose(histogram.counts, dense[is_occupied] * weights.sum() / dense[is_occupied].sum())


@pytest.mark.parametrize("seed", range(5))
def test_splitting_agrees_with_otsus_threshold_along_the_widest_axis(seed):
    rng = np.random.default_rng(seed)
    points = (rng.standard_t(4, (3, 500)) * [[3], [1], [2]]).astype("f4")
    weights, labels = rng.random(500), rng.integers(0, 2, 500)
    actual = split_widest_classes(points, weights, labels, 9)
    for new in range(2, 9):
        parts = [labels == label for label in range(new)]
        covariances = [np.cov(points[:, part], aweights=weights[part], bias=True) for part in parts]
        widest = np.argmax(np.trace(covariances, 0, 1, 2) * np.sqrt(np.bincount(labels, weights)))
        members = np.flatnonzero(parts[widest])
        projections = np.linalg.eigh(covariances[widest])[1][:, -1] @ points[:, members]
        bins = ((projections - projections.min()) * 63.5 / np.ptp(projections)).astype(int)
        counts = np.bincount(bins, weights[members])
        labels[members[bins > threshold_otsu(hist=(counts, np.arange(64)))]] = new
    assert_array_equal(actual, labels)


def make_random_colors(rng):
    points, (first, second) = rng.normal(size=(3, 400)).astype("f4"), rng.integers(0, 400, (2, 900))
    pairs = hierarchy.NeighborPairs(first, second, np.ones(900), rng.uniform(1, 2, 900))
    return hierarchy.WeightedColors(points, np.ones(400), rng.uniform(1, 3, 400), pairs)


def compute_reference_linkage_cost(colors, labels, a, b):
    points, pairs, size = colors.points.astype(float), colors.pairs, len(labels)
    inside = {k: points[:, labels == k] for k in (a, b)}
    n_a, n_b = (inside[k].shape[1] for k in (a, b))
    step = inside[a].mean(axis=1) - inside[b].mean(axis=1)
    distance, min_std = np.linalg.norm(step), constants.BIN_WIDTH / 3
    widths = sum(np.hypot(np.std(step / distance @ inside[k]), min_std) for k in (a, b))

    def sum_pairs(x, y, values):
        first, second = labels[pairs.first], labels[pairs.second]
        return values @ ((first == x) & (second == y)) + values @ ((first == y) & (second == x))

    n_adjacent = sum_pairs(a, b, pairs.weights) + 1
    odds_ratio = np.sqrt(np.prod([sum_pairs(k, k, pairs.weights) + 1 for k in (a, b)])) / n_adjacent
    contrast = (sum_pairs(a, b, pairs.contrasts) + distance) / n_adjacent / distance
    return (
        distance
        * contrast**constants.CONTRAST_POWER
        * min(contrast / constants.SMOOTH_CONTRAST, 1) ** 2
        * (distance / widths) ** constants.SEPARATION_POWER
        * max(distance / widths / constants.FLAT_SEPARATION, 1)
        * odds_ratio**constants.MIXING_POWER
        * (2 / (size / n_a + size / n_b)) ** constants.SIZE_POWER
        * min(1 / colors.areas[labels == k].mean() for k in (a, b)) ** constants.PURITY_POWER
    )


@pytest.mark.parametrize("seed", range(5))
def test_merging_agrees_with_recomputing_every_cost(seed):
    rng = np.random.default_rng(seed)
    colors, labels = make_random_colors(rng), rng.integers(0, 12, 400)
    moments = compute_class_moments(colors.points, labels, colors.weights, 12)
    classes = hierarchy._compute_class_statistics(colors, labels, moments)
    merged = merging.merge_classes(classes, 0, np.inf, 3)[0][labels]
    while len(remaining := np.unique(labels)) > 3:
        costs = {
            p: compute_reference_linkage_cost(colors, labels, *p)
            for p in combinations(remaining, 2)
        }
        a, b = min(costs, key=costs.get)
        labels = np.where(labels == b, a, labels)
    assert_array_equal(merged[:, None] == merged, labels[:, None] == labels)


def test_refining_moves_the_boundary_halfway_between_the_means(rng):
    points = np.float32([np.repeat([0, 10], 300) + rng.uniform(-3, 3, 600)])
    labels, weights = np.intp(points[0] > 1), np.ones(600)
    labels, _ = hierarchy.refine_labels(
        points, weights, labels, compute_class_moments(points, labels, weights, 2)
    )
    assert_array_equal(labels, np.repeat([0, 1], 300))


def compute_energies(classes, points):
    differences = np.asarray(points, float)[None] - classes.means[:, None]
    deviations = np.einsum("kac,knc->kna", classes.whiteners, differences)
    return np.square(deviations).sum(axis=2) + classes.offsets[:, None]


def test_midpoint_has_equal_energy_for_greys_of_unequal_variance():
    means = np.array([[20.0] * 3, [120.0] * 3])
    moments = Moments(
        np.array([9.0, 1]), means, np.array([1, 400])[:, None, None] * np.ones((3, 3))
    )
    dark, light = compute_energies(fit_gaussians(moments, np.eye(3), means, False), [[70] * 3])
    assert dark == pytest.approx(light, rel=1e-3)


def test_a_class_that_varies_in_brightness_keeps_its_shaded_colours():
    means, shaded = np.array([[60.0, 60, 60], [50, 200, 50]]), [[27, 108, 27]]
    covariances = np.array([np.eye(3) * 900, np.outer(means[1], means[1]) / 16 + np.eye(3) * 25])
    moments = Moments(np.ones(2), means, covariances)
    assert compute_energies(fit_gaussians(moments, np.eye(3), means, True), shaded).argmin() == 0
    assert compute_energies(fit_gaussians(moments, np.eye(3), means, False), shaded).argmin() == 1


@pytest.mark.parametrize("neighborhood", ["tent", "square", "circle", "diamond"])
@pytest.mark.parametrize(
    ("shape", "radius", "theta"),
    [
        ((41, 700), 3, 0.5),
        ((41, 20), 1, 0.9),
        ((41, 70), 12, 1),
        ((41, 1), 2, 0.6),
        ((41, 9), 5, 0),
    ],
)
def test_strips_of_any_height_follow_equation_4(rng, photo, neighborhood, shape, radius, theta):
    model = HierarchicalHistogramClusterer(5, color_space=None).fit(photo[::4, ::4])._model
    changes = {"spatial_weight": theta, "radius": radius, "neighborhood": neighborhood}
    model = replace(model, label_map=None, **changes)
    image, mask_values = (
        photo[rng.integers(0, 512, shape), rng.integers(0, 512, shape)],
        rng.random(shape),
    )
    raster, labels = (
        Pixels.from_image(image, mask_values < 0.15).rasters[0],
        np.empty(shape, np.int32),
    )
    for top, bottom in [(0, 1), (1, 3), (3, 30), (30, 41)]:
        model.create_labeler(raster)(slice(top, bottom), labels[top:bottom].ravel())

    affinities = compute_energies(model.classes, image.reshape(-1, 3)).reshape(5, *shape) ** -2
    memberships, is_valid = affinities / affinities.sum(axis=0), mask_values >= 0.15
    window = ring_weights(radius, neighborhood)[None].astype(float)
    sums = ndimage.correlate(memberships * is_valid, window, mode="constant")
    distances = theta * (1 - sums / np.maximum(sums.sum(axis=0), 1e-9)) + (1 - theta) * (
        1 - memberships
    )
    assigned_distances = np.take_along_axis(distances, labels[None], axis=0)[0]
    assert_array_equal(labels >= 0, is_valid)
    assert_allclose(assigned_distances[is_valid], distances.min(axis=0)[is_valid], atol=4e-4)


def test_moments_agree_with_numpy(rng):
    points, labels = rng.normal(50, 3, (4, 200)).astype("f4"), rng.integers(0, 3, 200)
    weights = rng.random(200)
    totals, means, covariances = compute_class_moments(points, labels, weights, 3)
    for label in range(3):
        members, member_weights = points[:, labels == label], weights[labels == label]
        assert totals[label] == pytest.approx(member_weights.sum())
        assert_allclose(means[label], np.average(members, axis=1, weights=member_weights))
        assert_allclose(
            covariances[label], np.cov(members, aweights=member_weights, bias=True), atol=1e-9
        )
