import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from sklearn.metrics import adjusted_rand_score

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer
from sklearn_colorseg.plotting import DendrogramDisplay


def test_scipy_cuts_children_and_distances_into_the_classes(small_photo):
    model = Clusterer().fit(small_photo)
    linkage = np.c_[model.children_, model.distances_, np.zeros(len(model.distances_))]
    assert is_valid_linkage(linkage)
    groups = fcluster(linkage, model.merge_threshold, "distance")
    assert adjusted_rand_score(groups, model.leaf_labels_) == 1
    assert set(model.leaf_labels_) == set(range(model.n_clusters_))


def test_dendrogram_draws_the_cut_between_two_merges(small_photo):
    model = Clusterer(3).fit(small_photo)
    height = DendrogramDisplay.from_estimator(model).ax_.lines[0].get_ydata()[0]
    assert model.distances_[-3] <= height <= model.distances_[-2]
    with pytest.raises(ValueError, match="no merges"):
        DendrogramDisplay.from_estimator(Clusterer.from_paper(bin_width=8).fit(small_photo))


@pytest.mark.parametrize("model", [Clusterer(), Clusterer.from_paper(bin_width=8)])
def test_probabilities_rank_the_predicted_class_first(model, small_photo):
    image = np.ma.masked_array(small_photo)
    image[:5] = np.ma.masked
    probabilities = model.fit(image).predict_proba(image)
    assert np.isnan(probabilities[:5]).all()
    assert_allclose(probabilities[5:].sum(axis=2), 1, atol=1e-5)
    assert_array_equal(probabilities[5:].argmax(axis=2), model.labels_[5:])
    lazy = model.predict_proba(da.from_array(small_photo, (40, 50, 3)))
    assert_allclose(lazy.compute(), model.predict_proba(small_photo), atol=1e-6)


@pytest.mark.parametrize("color", [(40, 110, 255), (220, 60, 40), (90, 200, 90)])
def test_smoothly_shaded_surface_is_one_class(color):
    image = np.full((120, 200, 3), (240, 200, 40), np.uint8)
    image[:, :140] = np.linspace(0.4, 1, 140)[:, None] * color
    assert_array_equal(Clusterer().fit(image).counts_, [120 * 140, 120 * 60])
