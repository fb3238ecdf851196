import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    ConnectedRegions,
    HierarchicalHistogramClusterer,
    MaskLabeler,
    PerImage,
    PerPixel,
    PixelClassifier,
)
from sklearn_colorseg.metrics import make_pixel_scorer


def test_wrappers_do_not_refit_a_frozen_estimator(field):
    (first, image, *_), mask = field[0], field[1][1]
    fitted = HierarchicalHistogramClusterer().fit(first)
    frozen, expected = FrozenEstimator(fitted), fitted.predict(image)
    assert_array_equal(PerImage(frozen).fit_predict([image])[0], expected)
    assert_array_equal(MaskLabeler(frozen).fit(image, mask).predict(image), expected == 1)
    assert ConnectedRegions(frozen).fit(image).estimator_.estimator is fitted
    kmeans = KMeans(2, random_state=0).fit(np.float32(first.reshape(-1, 3)))
    labels = PerPixel(FrozenEstimator(kmeans)).fit_predict(image)
    assert_array_equal(labels.ravel(), kmeans.predict(np.float32(image.reshape(-1, 3))))


def test_supervised_transformer_gets_the_mask(rng):
    image = rng.integers(0, 256, (40, 50, 3), np.uint8)
    selector = PerPixel(SelectKBest(k=1)).fit(image, image[..., 2] > 127).estimator_
    assert selector.get_support().tolist() == [False, False, True]


def test_step_weights_are_subsampled_with_the_pixels(field):
    image, mask = field[0][0], field[1][0]
    model = PerPixel(make_pipeline(KMeans(1)), sample_size=3000)
    model.fit(image, kmeans__sample_weight=np.float64(mask))
    assert model.estimator_[0].cluster_centers_[0] == pytest.approx(image[mask].mean(0), abs=6)


def test_agglomerative_clustering_is_subsampled(photo):
    model = PerPixel(AgglomerativeClustering(3)).fit(photo)
    assert len(model.estimator_.labels_) <= 5000


def test_pixel_scorer_equals_the_metric_on_flat_pixels(field):
    images, masks = field
    model = PixelClassifier().fit(images[0], masks[0])
    flat = (np.concatenate(part, axis=None) for part in (masks, model.predict(images)))
    scorer = make_pixel_scorer(f1_score, average="macro")
    assert scorer(model, images, masks) == pytest.approx(f1_score(*flat, average="macro"))
