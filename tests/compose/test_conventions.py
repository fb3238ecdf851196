import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import AgglomerativeClustering, Birch, KMeans, SpectralClustering
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    MaskLabeler,
    PerImage,
    PerPixel,
    SOFMQuantizer,
)
from sklearn_colorseg.metrics import class_table, psnr, psnr_scorer


@pytest.fixture
def metadata_routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.fixture
def weights():
    return np.tile(np.arange(100) < 50, (80, 1)) * 2.0


def test_wrappers_score_in_pipeline_with_metadata_routing(metadata_routing, field):
    image, mask = field[0][0], field[1][0]
    labeler = make_pipeline(LocalFeatures("mean"), MaskLabeler(HierarchicalHistogramClusterer()))
    assert labeler.fit(image, mask).score(image, mask) > 0.8
    for wrapper in (PerImage(SOFMQuantizer(4)), PerPixel(KMeans(2))):
        pipeline = make_pipeline(HilbertSampler(4), wrapper).fit(image)
        assert pipeline.score(image) == wrapper.score(pipeline[0].transform(image))


@pytest.mark.parametrize("name", ["sample_weight", "importance"])
@pytest.mark.parametrize(
    ("wrapper_class", "estimator_class"), [(PerPixel, KMeans), (PerImage, SOFMQuantizer)]
)
def test_wrappers_route_requested_metadata(
    metadata_routing, small_photo, weights, wrapper_class, estimator_class, name
):
    inner = estimator_class(2).set_fit_request(sample_weight=name == "sample_weight" or name)
    pipeline = make_pipeline(LocalFeatures(), wrapper_class(inner))
    for fit in (pipeline.fit, pipeline.fit_predict):
        fit(small_photo, **{name: weights / 4})
        assert getattr(pipeline[-1], "estimators_", pipeline)[-1].counts_.sum() == 2000
    with pytest.raises(UnsetMetadataPassedError):
        wrapper_class(estimator_class(2).set_fit_request(sample_weight=None)).fit(
            small_photo, sample_weight=weights
        )


@pytest.mark.parametrize("steps", [[], [LocalFeatures()]])
def test_per_image_splits_sample_weight_by_image(small_photo, weights, steps):
    quantizer, images = SOFMQuantizer(2), [small_photo, ~small_photo]
    wrapper = PerImage(make_pipeline(*steps, quantizer))
    wrapper.fit(images, sample_weight=[weights, weights / 4])
    assert [model[-1].counts_.sum() for model in wrapper.estimators_] == [8000, 2000]
    expected = wrapper.estimators_[0].score(small_photo, sample_weight=weights)
    assert wrapper.score(small_photo, sample_weight=weights) == expected
    with pytest.raises(ValueError, match="each of the 2 images"):
        wrapper.fit(images, sample_weight=weights)


def test_labeler_score_accepts_sample_weight(field):
    image, mask = field[0][0], field[1][0]
    labeler = MaskLabeler(HierarchicalHistogramClusterer()).fit(image, mask)
    assert labeler.score(image, mask, sample_weight=labeler.predict(image) == mask) == 1


def test_per_image_accepts_set_output(small_photo):
    pipeline = make_pipeline(PerImage(SOFMQuantizer(2))).set_output(transform="pandas")
    assert pipeline.fit_transform(small_photo).shape == small_photo.shape


def test_per_pixel_keeps_column_names(small_photo):
    table = pd.DataFrame(small_photo[0], columns=list("rgb"), index=range(5, 105))
    with config_context(transform_output="pandas"):
        results = [PerPixel(StandardScaler()).fit_transform(table)]
    results.append(PerPixel(StandardScaler()).set_output(transform="pandas").fit_transform(table))
    for result in results:
        assert list(result.columns) == list("rgb")
        assert result.index.equals(table.index)


def test_per_pixel_exposes_only_methods_of_its_estimator():
    mixture, scaler = PerPixel(GaussianMixture()), PerPixel(StandardScaler())
    assert not hasattr(mixture, "transform")
    assert not hasattr(mixture, "fit_transform")
    assert not hasattr(scaler, "predict")


@pytest.mark.parametrize(
    "inner",
    [
        SpectralClustering(2, n_components=5, gamma=1e-4, random_state=0),
        Birch(n_clusters=AgglomerativeClustering(2)),
        GaussianMixture(2, random_state=0),
    ],
    ids=lambda inner: type(inner).__name__,
)
def test_per_pixel_counts_the_classes_of_any_clusterer(small_photo, inner):
    wrapper = PerPixel(inner, sample_size=200).fit(small_photo)
    assert wrapper.n_clusters_ == len(wrapper.palette_) == 2
    assert wrapper.counts_.sum() == 200


def test_feature_union_preserves_image_layout(small_photo):
    steps = LocalFeatures("mean"), LocalFeatures("contrast")
    pipeline = make_pipeline(make_union(*steps), SOFMQuantizer(4))
    assert pipeline.fit_transform(small_photo).shape == small_photo.shape
    assert pipeline[-1].palette_.shape == (4, 3)
    tables = [np.asarray(clone(step).fit_transform(small_photo)) for step in steps]
    joined = pipeline[0].transform(small_photo)
    assert_array_equal(np.asarray(joined), np.hstack(tables))
    assert_array_equal(np.mean(joined, axis=0), np.asarray(joined).mean(axis=0))
    assert len(pipeline[0].get_feature_names_out()) == 12


def test_psnr_scorer_compares_with_pipeline_input(small_photo):
    pipeline = make_pipeline(SOFMQuantizer(2), SOFMQuantizer(16)).fit(small_photo)
    assert psnr_scorer(pipeline, small_photo) == psnr(small_photo, pipeline.transform(small_photo))


class ThirdPartyClusterer(BaseEstimator):
    palette_ = np.uint8([[0], [200]])

    def __init__(self, labels):
        self.labels = labels

    def predict(self, X):
        return np.array(self.labels)


def test_outliers_are_scored_as_separate_class():
    image = np.uint8([[[0], [200], [40], [60]]])
    expected = psnr(image, np.uint8([[[0], [200], [50], [50]]]))
    assert psnr_scorer(ThirdPartyClusterer([[0, 1, -1, -1]]), image) == expected


@pytest.mark.parametrize("label", [2, -2])
def test_labels_outside_third_party_palette_are_rejected(label):
    with pytest.raises(ValueError, match="palette_ has 2 colours"):
        class_table(ThirdPartyClusterer([[0, label]]), np.uint8([[[0], [200]]]))
