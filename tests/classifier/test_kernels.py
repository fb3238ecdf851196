import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, special
from skimage.color import rgb2lab
from sklearn_colorseg._classifier.softmax import fit_softmax

from sklearn_colorseg import PixelClassifier, Pixels
from sklearn_colorseg._classifier.examples import NEIGHBORS, append_neighbors
from sklearn_colorseg.histogram import ring_weights


def apply_layer(weights, inputs):
    return weights[:, 0] + inputs @ weights[:, 1:].T


def compute_window_means(values, is_valid, radius):
    tent = ring_weights(radius, "tent").astype(float)
    sums = ndimage.correlate(values * is_valid[..., None], tent[..., None], mode="constant")
    return (
        sums / np.maximum(ndimage.correlate(is_valid * 1.0, tent, mode="constant"), 1e-9)[..., None]
    )


@pytest.mark.parametrize("radius", [0, 3, 16])
def test_probabilities_agree_with_the_manuals_formula(small_photo, rng, radius):
    mask, is_valid = np.digitize(small_photo[..., 0], [80, 190]), rng.random((80, 100)) > 0.1
    mask = np.where(rng.random(mask.shape) < 0.3, rng.integers(3, size=mask.shape), mask)
    classifier = PixelClassifier(radius=radius).fit(small_photo, mask)
    image = Pixels.from_image(small_photo, mask=~is_valid)
    rule, lab = classifier.rule_, rgb2lab(small_photo / 255 * classifier.estimate_gains(image))
    units = np.dstack([lab, np.maximum(apply_layer(rule.network.hidden, lab), 0)])
    memberships = special.softmax(apply_layer(rule.network.output, units), axis=2)
    features = np.dstack([memberships, apply_layer(rule.network.projections, lab).clip(0, 1)])
    means = [compute_window_means(features, is_valid, radius) for radius in (0, *rule.radii)]
    scores = rule.biases + np.einsum("wyxr,kwr->yxk", means, rule.weights)
    actual = classifier.predict_proba(image)
    assert_allclose(actual[is_valid], special.softmax(scores, axis=2)[is_valid], atol=0.01)


def test_sampled_neighbors_approximate_tent_window_means(rng):
    image = ndimage.gaussian_filter(rng.normal(size=(90, 110, 1)), 2)
    raster, pixel_indices = Pixels.from_image(image).rasters[0], np.full(2000, 40 * 110 + 50)
    groups = append_neighbors(raster, pixel_indices, (2, 8), rng)
    actual = image.ravel()[groups[:, 1:]].reshape(-1, 2, NEIGHBORS).mean(axis=(0, 2))
    expected = [
        compute_window_means(image, np.ones((90, 110)), radius)[40, 50, 0] for radius in (2, 8)
    ]
    assert_allclose(actual, expected, atol=image.std() / 20)


def test_sampled_neighbors_are_unmasked_and_in_bounds(rng):
    is_masked = rng.random((5, 7)) < 0.5
    raster = Pixels.from_image(np.zeros((5, 7)), mask=is_masked).rasters[0]
    groups = append_neighbors(raster, np.flatnonzero(~is_masked), (2, 32), rng)
    assert groups.min() >= 0
    assert not is_masked.ravel()[groups].any()


def test_softmax_regression_recovers_known_coefficients(rng):
    inputs = rng.normal(size=(2, 500))
    targets = special.softmax([np.zeros(500), 0.5 + [1.5, -1] @ inputs], axis=0) / 500
    _, output = fit_softmax(inputs, targets, np.zeros((2, 3)), n_units=0)
    assert_allclose(output[1] - output[0], [0.5, 1.5, -1], atol=0.02)
