import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer

# Four stripes. Each is a peak kernel that its population identifies.
COLORS = np.uint8([[30, 30, 200], [40, 190, 40], [210, 30, 30], [240, 240, 120]])
HEIGHTS = [10, 14, 30, 42]
IMAGE = np.tile(COLORS.repeat(HEIGHTS, axis=0)[:, None], (1, 96, 1))


@pytest.mark.parametrize("fit", ["fit", "partial_fit"])
@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize("n_clusters", [None, 1, 2, 4])
@pytest.mark.parametrize(
    "model",
    [Clusterer(), Clusterer(bin_width=2), Clusterer(decision="color"), Clusterer.from_paper()],
    ids=["default", "exact", "by-colour", "paper"],
)
def test_each_peak_kernel_has_the_label_of_its_pixels(model, n_clusters, is_table, fit):
    X = IMAGE.reshape(-1, 3) if is_table else IMAGE
    model = Clusterer(**model.get_params() | {"n_clusters": n_clusters})
    getattr(model, fit)(X)
    by_size = np.argsort(model.tree_.populations[model.kernels_])
    center_rows = np.cumsum(HEIGHTS) - np.floor_divide(HEIGHTS, 2)
    assert_array_equal(
        model.kernel_labels_[by_size], model.labels_.reshape(96, 96)[center_rows, 48]
    )


@pytest.mark.parametrize("n_clusters", [None, 9])
def test_kernel_labels_match_predict_on_mode_bins(photo, n_clusters):
    model = Clusterer(n_clusters, bin_width=1, color_space=None, min_peak_share=0.001)
    model.fit(photo // 8 * 2)
    kernel_of_bin, histogram = model.tree_.bins_within(model.kernels_), model.histogram_
    assert len(model.kernels_) > model.n_clusters_ > 1
    for kernel, label in enumerate(model.kernel_labels_):
        counts = histogram.counts * (kernel_of_bin == kernel)
        assert label in model.predict(np.uint8(histogram.colors[counts == counts.max()]))


def test_kernel_labels_are_updated_when_partial_fit_renumbers_classes():
    model = Clusterer(4).partial_fit(IMAGE)
    assert_array_equal(model.palette_[0], COLORS[3])
    model.partial_fit(np.tile(IMAGE[:10], (12, 1, 1)))
    by_size = np.argsort(-model.tree_.populations[model.kernels_])
    assert_allclose(model.palette_[model.kernel_labels_[by_size]], COLORS[[0, 3, 2, 1]], atol=2)
