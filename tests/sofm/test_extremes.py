"""Extreme input gives valid labels or a ValueError, and never a crash or a hang."""

import numpy as np
import pytest

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg._sofm.kohonen import TrainingSchedule
from sklearn_colorseg._sofm.training import KohonenMap


def train_map(planes, weights, rng):
    initial_neurons, schedule = planes[:, :1], TrainingSchedule(4096, 64, 0.0, 0)
    kohonen = KohonenMap(
        planes, weights, initial_neurons, np.ones_like(initial_neurons), schedule, rng
    )
    kohonen.grow(40)
    return kohonen.fine_tune()


@pytest.mark.parametrize("value", [np.nan, np.inf, -3.4e38, 1e18])
def test_map_rejects_values_whose_distances_overflow(rng, value):
    planes = rng.random((3, 1024), np.float32)
    planes[1, 7] = value
    with pytest.raises(ValueError, match="too far from the others"):
        train_map(planes, np.ones(960), rng)


@pytest.mark.parametrize("scale", [1e-310, 1e300])
def test_map_is_invariant_to_weight_scale(rng, scale):
    planes = rng.random((3, 1024), np.float32)
    results = [train_map(planes, np.full(960, s), np.random.default_rng(0)) for s in (1, scale)]
    assert np.array_equal(*results)


@pytest.mark.parametrize("dither", ["ordered", "floyd-steinberg"])
@pytest.mark.parametrize("value", [1e4, -1e9])
def test_outlier_does_not_corrupt_dithering_of_other_pixels(rng, dither, value):
    image = 100 * rng.random((40, 40, 2), np.float32)
    quantizer = SOFMQuantizer(40, dither=dither, random_state=0).fit(image)
    image[3, 3] = value
    assert np.abs(quantizer.transform(image) - image)[8:].mean() < 8
