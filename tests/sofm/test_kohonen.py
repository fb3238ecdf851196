import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg._numeric.nearest import allocate_score_table
from sklearn_colorseg._sofm.kohonen import Neurons, TrainingSchedule, train_rounds


def train_round_reference(pixels, neurons, wins, size):
    errors = np.zeros(len(neurons))
    for batch in np.split(pixels, len(pixels) // 32):
        distances = np.square(batch[:, None, :-1] - neurons).sum(axis=2)
        for (*pixel, sample_weight), pixel_distances in zip(batch, distances, strict=True):
            winner = pixel_distances.argmin()
            errors[winner] += sample_weight * pixel_distances[winner]
            wins[winner] += sample_weight
            neurons[winner] += sample_weight / wins[winner] * (pixel - neurons[winner])
    worst = np.sort(np.argsort(-errors)[: size - len(neurons)])
    directions = np.diff(neurons, axis=0)[np.minimum(worst, len(neurons) - 2)]
    wins[worst] /= 4
    return (
        np.insert(neurons, worst + 1, neurons[worst] + directions / 32, axis=0),
        np.insert(wins, worst + 1, wins[worst]) / 10,
    )


@pytest.mark.parametrize("n_planes", [3, 5])
def test_growth_matches_reference(rng, n_planes):
    stream = rng.random((n_planes + 1, 288), np.float32)
    rounds = np.array([(4, 128, 6), (6, 128, 9)])
    weights, wins = rng.random((n_planes, 9), np.float32), np.zeros(9, np.float32)
    expected = weights.T[:4].astype(float), np.zeros(4)
    neurons = Neurons(
        weights, np.ones_like(weights), wins, wins.copy(), allocate_score_table(9, False)
    )
    winners = np.empty((2, 64), np.float32)
    assert (
        train_rounds(stream, 256, 0, TrainingSchedule(256, 32, 0.0, 0), rounds, neurons, winners)
        == 256
    )
    for pixels, size in zip(np.split(stream.T[:256], 2), rounds[:, 2], strict=True):
        expected = train_round_reference(pixels, *expected, size)
    assert_allclose(weights.T, expected[0], atol=1e-5)
    assert_allclose(wins, expected[1], rtol=1e-5)


@pytest.mark.parametrize(("divisor", "n_clusters"), [(1, 16), (8, 64), (8, 256), (16, 64)])
def test_uint8_search_matches_exact_search_error_on_dark_images(divisor, n_clusters):
    image = data.coffee() // divisor
    quantizer = SOFMQuantizer(n_clusters, random_state=0)
    uint8_error, exact_error = (
        np.square(quantizer.fit_transform(typed_image) - image.astype(float)).mean()
        for typed_image in (image, image.astype(np.uint16))
    )
    assert uint8_error < 1.04 * exact_error
