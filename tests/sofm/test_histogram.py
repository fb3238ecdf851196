import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import ColorHistogram


def test_transform_skips_masked_pixels_and_weights_by_alpha():
    image = np.uint8([[[255, 0, 0, 255], [0, 0, 255, 85], [0, 255, 0, 0], [250, 9, 9, 0]]])
    grey, transparent = np.zeros((2, 2, 1), np.uint8), np.zeros((2, 2, 4), np.uint8)
    histogram = ColorHistogram(3, fixed_colors=["red", "blue", "black"])
    table = histogram.set_output(transform="pandas").fit_transform([image, grey, transparent])
    assert list(table) == ["color0_ff0000", "color1_0000ff", "color2_000000"]
    assert_allclose(table, [[0.75, 0.25, 0], [0, 0, 1], [0, 0, 0]], atol=1e-6)


def test_fit_weights_images_equally():
    images = [np.full((side, side, 3), side, np.uint8) for side in (2, 200)]
    assert_allclose(ColorHistogram(1, random_state=0).fit(images).palette_, 101, atol=2)


def test_grid_search_selects_n_clusters_that_separates_classes(rng):
    labels = np.arange(24) % 2
    images = rng.integers(0, 120, (24, 20, 20, 3), np.uint8)
    images[labels == 1, :10, :, 0] += 130
    pipeline = make_pipeline(ColorHistogram(random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"colorhistogram__n_clusters": [1, 4]}, cv=3)
    assert search.fit(images, labels).best_params_ == {"colorhistogram__n_clusters": 4}
    assert search.best_score_ == 1


def test_paths_are_read_lazily_and_result_is_independent_of_n_jobs(tmp_path, photo):
    Image.fromarray(photo).save(tmp_path / "a.bmp")
    paths = [tmp_path / "a.bmp"] * 100
    expected = ColorHistogram(random_state=0).fit_transform(paths)
    tracemalloc.start()
    rows = ColorHistogram(random_state=0, n_jobs=1).fit_transform(paths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * photo.nbytes
    assert_array_equal(rows, expected)


def test_channel_mismatch_and_table_input_are_rejected(small_photo):
    with pytest.raises(ValueError, match="Image 0 has 3 channels, but the palette has 1"):
        ColorHistogram().fit([small_photo[..., :1]]).transform([small_photo])
    with pytest.raises(ValueError, match="needs an image"):
        ColorHistogram().fit(small_photo[0])
