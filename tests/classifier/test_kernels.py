"""The classifier's kernels, against slow versions of the manual's formulas."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

from sklearn_colorseg import PixelClassifier, Pixels
from sklearn_colorseg._classifier.context import compute_context, list_blur_steps
from sklearn_colorseg._classifier.examples import compute_inputs
from sklearn_colorseg._classifier.labeling import compute_class_probabilities, label_pixels
from sklearn_colorseg._classifier.network import Network
from sklearn_colorseg._classifier.optimizer import compute_gradients, optimize_network


def apply_network(network, inputs):
    """The channels are on the first axis."""
    inputs = np.concatenate([np.ones_like(inputs[:1]), inputs])
    units = np.maximum(np.tensordot(network.hidden, inputs, 1), 0)
    return np.tensordot(network.output, np.concatenate([inputs, units]), 1)


def estimate_log2(values):
    mantissas, exponents = np.frexp(values)
    return exponents - 2 + 2 * mantissas


def encode_image(image):
    powers = estimate_log2(np.moveaxis(image, 2, 0) / 255 + 0.35)
    logarithms = (powers + 0.3466 * (powers % 1) * (1 - powers % 1)) * np.log(2)
    assert_allclose(logarithms, np.log(np.moveaxis(image, 2, 0) / 255 + 0.35), atol=0.006)
    contrasts = [logarithms[:k].mean(axis=0) - logarithms[k] for k in range(1, len(logarithms))]
    return np.array([logarithms.mean(axis=0), *contrasts])


def subtract_neighbor(planes, is_valid, down, across):
    shift = (-down, -across)
    is_pair = is_valid & ndimage.shift(is_valid, shift, order=0)
    return (ndimage.shift(planes, (0, *shift), order=0) - planes) * is_pair


def average_cells(planes):
    """Return the mean of each cell, with one empty cell on every side."""
    padded = np.pad(planes, [(0, 0), *((8, 8 + -side % 8) for side in planes.shape[1:])])
    return padded.reshape(len(planes), -1, 8, padded.shape[2] // 8, 8).mean(axis=(2, 4))


def blur_cells(planes, weights, step):
    taps = np.zeros(2 * step + 1)
    taps[::step] = 1, 2, 1
    sums = [
        ndimage.correlate(values, np.outer(taps, taps)[None], mode="constant")
        for values in (planes * weights, weights)
    ]
    return sums[0] / sums[1].clip(1e-6)


def split_energies(planes):
    return np.array([np.abs(planes[0]), np.abs(planes[1:]).sum(axis=0)])


def compute_expected_context(planes, is_valid, radius):
    """Return the context's inputs, the surrounds and the weights."""
    right, left, down, up = (
        subtract_neighbor(planes, is_valid, *step) for step in ((0, 1), (0, -1), (1, 0), (-1, 0))
    )
    x, y = (right - left)[0], (down - up)[0]
    textures = np.array(
        [x * x - y * y, 2 * x * y, x * x + y * y, *split_energies(right) + split_energies(down)]
    )
    textures[:, 1::2] = 0
    weights = average_cells(is_valid[None] * 1.0)
    means = [average_cells(planes * is_valid) / weights.clip(1e-6)]
    textures = average_cells(textures) / weights.clip(1e-6)
    energies, coherences = [*textures[3:]], []
    for level, step in enumerate(list_blur_steps(radius)):
        if level in (1, 2):
            textures = np.concatenate([textures, split_energies(means[-2] - means[-1])])
        if level < 3:
            textures = blur_cells(textures, weights, step)
            energies += [*textures[3:]]
            coherences.append(np.hypot(*textures[:2]) / (textures[2] + 20 * 0.0015**2))
        means.append(blur_cells(means[-1], weights, step))
    logarithms = estimate_log2(np.array(energies) + 0.0015) * np.log(2)
    inputs = np.concatenate([means[0], *-np.diff(means, axis=0), logarithms])
    return np.array([*inputs, *coherences]), means[:5][-1], weights


def upsample_cells(planes, weights, shape):
    filled = np.where(weights > 0, planes, blur_cells(planes, weights, 1))
    coordinates = (np.indices(shape) + 0.5) / 8 + 0.5
    return np.array([ndimage.map_coordinates(plane, coordinates, order=1) for plane in filled])


def compute_expected_inputs(image, is_valid, radius):
    """Return the pixel term's inputs, and then the context's and the cells' weights."""
    planes = encode_image(image)
    steps = (0, 1), (0, -1), (1, 0), (-1, 0)
    inputs = [planes, sum(subtract_neighbor(planes, is_valid, *step) for step in steps)]
    if radius < 20:
        return np.concatenate(inputs[: 1 + bool(radius)]), None, None
    context, surrounds, weights = compute_expected_context(planes, is_valid, radius)
    inputs.append(upsample_cells(surrounds, weights, is_valid.shape) - planes)
    return np.concatenate(inputs), context, weights


def make_case(photo, rng, channel_count, radius):
    """Return an image, its valid pixels, and a classifier of three classes."""
    image = np.tile(photo, (1, 2, 2))[:75, :157, :channel_count]
    image = np.uint8((image + rng.normal(0, 4, image.shape)).clip(0, 255))
    is_valid = rng.random(image.shape[:2]) > 0.1
    is_valid[20:45, 30:70] = False
    mask = np.digitize(image[..., 0] + rng.normal(0, 30, is_valid.shape), [80, 190])
    return image, is_valid, PixelClassifier(radius=radius).fit(image, mask)


@pytest.mark.parametrize("channel_count", [1, 3, 5])
@pytest.mark.parametrize("radius", [0, 3, 20, 50, 256])
def test_probabilities_agree_with_the_manuals_formula(small_photo, rng, channel_count, radius):
    image, is_valid, classifier = make_case(small_photo, rng, channel_count, radius)
    inputs, context, weights = compute_expected_inputs(image, is_valid, radius)
    logits = apply_network(classifier.rule_.pixel_network, inputs)
    if context is not None:
        context_logits = apply_network(classifier.rule_.context_network, context)
        logits += upsample_cells(context_logits, weights, is_valid.shape)
    actual = classifier.predict_proba(Pixels.from_image(image, mask=~is_valid))
    assert_allclose(actual[is_valid], special.softmax(logits[:, is_valid], axis=0).T, atol=2e-4)


@pytest.mark.parametrize("radius", [0, 3, 256])
def test_training_inputs_agree_with_the_manuals_formula(small_photo, rng, radius):
    image, is_valid, classifier = make_case(small_photo, rng, 3, radius)
    raster = Pixels.from_image(image, mask=~is_valid).rasters[0]
    rows, columns = rng.choice(np.argwhere(is_valid), 40).T
    inputs, context, _ = compute_expected_inputs(image, is_valid, radius)
    expected = [*inputs[:, rows, columns]]
    expected += [] if context is None else [*context[:, rows // 8 + 1, columns // 8 + 1]]
    actual = compute_inputs(classifier.rule_.encoder, raster, radius, rows, columns, None)
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_tile_with_a_halo_of_radius_has_the_same_probabilities(small_photo, seed):
    rng = np.random.default_rng(seed)
    radius = int(rng.choice([1, 20, 28, 36, 52, 70]))
    rule = make_case(small_photo, rng, 3, radius)[2].rule_
    is_masked = ndimage.gaussian_filter(rng.normal(size=(240, 300)), 4) > 0.05
    raster = Pixels.from_image(np.tile(small_photo, (3, 3, 1)), mask=is_masked).rasters[0]
    top, left = rng.integers(1, 60, 2)
    window = np.s_[top : top + 2 * radius + 17, left : left + 2 * radius + 19]
    tile = replace(raster.crop(window), origin=(int(top), int(left)))
    core = np.s_[radius:-radius, radius:-radius]
    whole, part = (compute_class_probabilities(rule, 3, None, x) for x in (raster, tile))
    assert_array_equal(part[core], whole[window][core])


@pytest.mark.parametrize(
    ("radius", "expected"), [(27, []), (28, [1]), (60, [1, 2, 2]), (256, [1, 2, 4, 8, 14])]
)
def test_blur_steps_double_within_the_radius(radius, expected):
    assert list_blur_steps(radius) == expected


def test_context_of_a_flat_image_has_its_color_and_no_texture(small_photo, rng):
    encoder = make_case(small_photo, rng, 3, 20)[2].rule_.encoder
    image = np.full((20, 30, 3), (200, 100, 50), np.uint8)
    context = compute_context(encoder, Pixels.from_image(image).rasters[0], 256, None)
    inputs = context.inputs[:, context.weights > 0]
    expected = [*encode_image(image)[:, 0, 0], *[0] * 15, *[np.log(0.0015)] * 14, 0, 0, 0]
    assert_allclose(inputs.T, np.tile(expected, (12, 1)), atol=0.06)


def test_labels_and_runner_ups_follow_the_probabilities(small_photo, rng):
    image, is_valid, classifier = make_case(small_photo, rng, 3, 256)
    pixels, order = Pixels.from_image(image, mask=~is_valid), np.array([2, 0, 1])
    labels, runner_ups = label_pixels(classifier.rule_, order, True, None, pixels.rasters[0])
    probabilities = classifier.predict_proba(pixels)[is_valid][:, order]
    _, second, best = np.argsort(probabilities).T
    is_unsure = probabilities.max(axis=1) < 4 * np.sort(probabilities)[:, 1]
    assert 0.05 < is_unsure.mean() < 0.95
    assert_array_equal(labels[is_valid], best)
    assert_array_equal(labels[~is_valid], -1)
    assert_array_equal(runner_ups[is_valid], (second + 1) * is_unsure)


@pytest.mark.parametrize(("unit_count", "class_count"), [(1, 2), (4, 3), (7, 10)])
@pytest.mark.parametrize("column_count", [0, 1, 32, 77])
def test_network_matches_matrix_products(rng, unit_count, class_count, column_count):
    shapes = (unit_count, 6), (class_count, 6 + unit_count)
    network = Network(*(rng.standard_normal(shape, np.float32) for shape in shapes))
    inputs = rng.standard_normal((5, column_count), np.float32)
    assert_allclose(network.apply(inputs), apply_network(network, inputs), atol=1e-5)


def test_gradients_match_finite_differences(rng):
    network = Network(rng.normal(size=(4, 3)), rng.normal(size=(3, 7)))
    inputs, targets = rng.normal(size=(2, 20)), rng.random((3, 20))
    gradients = Network(*map(np.empty_like, network))
    compute_gradients(network, np.vstack([np.ones(20), inputs]), targets, gradients)

    def compute_loss():
        return -np.sum(targets * special.log_softmax(apply_network(network, inputs), axis=0))

    for layer, gradient in zip(network, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            before = compute_loss()
            layer[index] += 1e-7
            assert gradient[index] == pytest.approx((compute_loss() - before) / 1e-7, abs=1e-3)


def test_optimizer_recovers_known_coefficients(rng):
    inputs = np.float32(np.vstack([np.ones(512), rng.normal(size=(2, 512))]))
    targets = np.float32(special.softmax([np.zeros(512), [0.5, 1.5, -1] @ inputs], axis=0))
    start = Network(np.zeros((1, 3)), np.zeros((2, 4)))
    hidden, output = optimize_network(start, np.zeros(4), inputs, targets)
    assert_allclose(output[1, :3] - output[0, :3], [0.5, 1.5, -1], atol=0.02)
    assert_array_equal(hidden, 0)
