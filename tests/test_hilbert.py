import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_colorseg import HilbertSampler, Pixels, SOFMQuantizer
from sklearn_colorseg.hilbert import hilbert_curve, hilbert_sample


def build_reference_curve(order):
    """The paper's construction: four copies of the previous curve, two of them reflected."""
    if order == 0:
        return np.zeros((1, 2), int)
    inner, side = build_reference_curve(order - 1), 2 ** (order - 1)
    return np.vstack(
        [
            inner[:, ::-1],
            inner + np.array([side, 0]),
            inner + side,
            np.array([side - 1, 2 * side - 1]) - inner[:, ::-1],
        ]
    )


@pytest.mark.parametrize("order", range(6))
def test_curve_matches_recursive_construction(order):
    curve = hilbert_curve(order)
    assert_array_equal(curve, build_reference_curve(order))
    assert_array_equal(np.abs(np.diff(curve, axis=0)).sum(axis=1), 1)


def test_square_image_is_sampled_at_cell_centers():
    assert_array_equal(
        np.transpose(np.divmod(hilbert_sample((200, 200), 3), 200)), hilbert_curve(3) * 25 + 12
    )


@pytest.mark.parametrize(
    "shape", [(1, 5000), (5000, 1), (3, 900), (33, 32), (200, 301), (7, 9), (1, 1)]
)
@pytest.mark.parametrize("order", [0, 2, 5])
def test_sample_has_expected_number_of_distinct_pixels(shape, order):
    sample = hilbert_sample(shape, order)
    assert len(np.unique(sample)) == len(sample) == min(4**order, shape[0] * shape[1])
    assert 0 <= sample.min() <= sample.max() < shape[0] * shape[1]


@pytest.mark.parametrize("shape", [(1, 5000), (30, 900), (301, 200)])
def test_sample_is_spatially_uniform(shape):
    rows, columns = np.divmod(hilbert_sample(shape, 5), shape[1])
    for coordinates, size in ((rows, shape[0]), (columns, shape[1])):
        if size > 100:
            # On a grid of about 32 cells a side, no pixel deviates by more than one cell.
            assert np.abs(np.sort(coordinates) / size - np.linspace(0, 1, 1024)).max() < 1 / 32


def test_the_sampler_skips_masked_pixels_and_drops_none(photo):
    mask = photo[..., 0] > 100
    pixels = HilbertSampler(4).fit_transform(Pixels.from_image(photo, mask))
    assert len(pixels) == 512 * 512
    assert len(pixels.train_rows) == 256
    assert not mask.take(pixels.train_rows).any()


def test_later_steps_train_only_on_the_sample(photo):
    pixels = HilbertSampler(1).fit_transform(photo)
    quantizer = SOFMQuantizer(16).fit(pixels)
    assert_array_equal(
        np.unique(quantizer.palette_, axis=0), np.unique(pixels.colors[pixels.train_rows], axis=0)
    )
    assert quantizer.labels_.shape == (512, 512)
