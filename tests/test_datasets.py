import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_colorseg.datasets import make_seedlings


def test_noise_has_requested_deviation_and_preserves_mask():
    (clean, mask), (noisy, noisy_mask) = make_seedlings(), make_seedlings(noise=0.05)
    assert_array_equal(mask, noisy_mask)
    assert np.sqrt(noisy.var(axis=(0, 1)) - clean.var(axis=(0, 1))) == pytest.approx(
        [255 * 0.05] * 3, rel=0.05
    )


def test_tag_is_blue_and_occludes_plants():
    image, mask = make_seedlings((30, 30), n_tags=1)
    is_blue = image[..., 2] > image[..., 1] + 40.0
    assert is_blue.sum() == 12 * 20
    assert mask.any()
    assert not mask[is_blue].any()
