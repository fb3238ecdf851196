import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_colorseg._numeric.labels import count_cooccurrences, paint


@pytest.mark.parametrize("is_weighted", [False, True])
def test_cooccurrence_counts_each_pair_of_real_labels(is_weighted):
    rng = np.random.default_rng(0)
    first, second = rng.integers(-1, 3, 501), rng.integers(-1, 5, 501)
    weights = rng.random(501) if is_weighted else None
    expected = np.zeros((3, 5))
    for i in np.flatnonzero((first >= 0) & (second >= 0)):
        expected[first[i], second[i]] += weights[i] if is_weighted else 1
    assert_allclose(count_cooccurrences(first, second, (3, 5), weights), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.int64, np.longdouble])
@pytest.mark.parametrize("n_colors", [1, 3, 5])
def test_paint_maps_labels_to_palette_and_others_to_black(dtype, n_colors):
    rng = np.random.default_rng(0)
    labels, palette = rng.integers(-1, 4, (7, 9)), rng.integers(0, 9, (4, n_colors)).astype(dtype)
    assert_array_equal(paint(labels, palette), palette[labels] * (labels >= 0)[..., None])
