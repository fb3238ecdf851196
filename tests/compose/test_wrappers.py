import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    MaskLabeler,
    PerImage,
    PerPixel,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg.io import to_indexed_image
from sklearn_colorseg.metrics import adjusted_rand, adjusted_rand_scorer, psnr


def test_per_pixel_trains_on_the_sample_and_keeps_the_layout(small_photo):
    pipeline = make_pipeline(
        LocalFeatures(),
        PerPixel(StandardScaler()),
        HilbertSampler(4),
        PerPixel(KMeans(8, random_state=0)),
    )
    labels = pipeline.fit_predict(small_photo)
    pixels = make_pipeline(LocalFeatures(), HilbertSampler(4)).fit_transform(small_photo)
    table = StandardScaler().fit_transform(np.asarray(pixels))
    assert_array_equal(
        labels,
        pixels.to_image(KMeans(8, random_state=0).fit(table[pixels.train_rows]).predict(table)),
    )
    assert len(pipeline[:-1].get_feature_names_out()) == 6
    assert (
        psnr(small_photo, np.asarray(to_indexed_image(pipeline, small_photo).convert("RGB"))) > 17
    )


@pytest.mark.parametrize("inner", [GaussianMixture(2, random_state=0), AgglomerativeClustering(2)])
def test_per_pixel_accepts_any_clusterer_and_skips_masked_pixels(inner):
    image = np.uint8([[[200, 30, 30], [30, 30, 200]]]).repeat(20, 0).repeat(10, 1) / 255
    image[0] = np.nan
    labels = make_pipeline(HilbertSampler(3), PerPixel(inner)).fit(image).predict(image)
    assert_array_equal(labels[0], -1)
    assert adjusted_rand(image[..., 0] > 0.5, labels) == 1


def test_unwrapped_estimator_receives_all_pixels(small_photo):
    assert make_pipeline(LocalFeatures(), HilbertSampler(2), KMeans(3)).fit_predict(
        small_photo
    ).shape == (8000,)


@pytest.mark.parametrize(
    "first",
    [
        SOFMQuantizer(64, random_state=0),
        LocalFeatures("median"),
        PerPixel(StandardScaler()),
        PerPixel(PCA(3)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "last",
    [HierarchicalHistogramClusterer(), HierarchicalHistogramClusterer(decision="color")],
    ids=str,
)
def test_pipeline_palette_uses_input_colors(field, first, last):
    image, mask = field[0][0], field[1][0]
    pipeline = clone(make_pipeline(first, last))
    recolored = pipeline.fit_transform(image)
    assert (recolored.shape, recolored.dtype) == (image.shape, image.dtype)
    assert adjusted_rand(mask, pipeline.predict(image)) > 0.8
    assert_allclose(
        pipeline[-1].palette_[:2], [image[~mask].mean(axis=0), image[mask].mean(axis=0)], atol=8
    )


def test_quantizer_after_transformer_outputs_input_colors(small_photo):
    pipeline = make_pipeline(PerPixel(PCA(2)), SOFMQuantizer(16, dither="ordered", random_state=0))
    assert psnr(small_photo, pipeline.fit_transform(small_photo)) > 22


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_per_image_matches_separate_fits(field, n_jobs):
    images, quantizer = field[0][:3], SOFMQuantizer(3, random_state=0)
    wrapper = PerImage(quantizer, n_jobs=n_jobs).fit(images[:2])
    assert len(wrapper.estimators_) == 2
    for image, labels, recolored in zip(
        images, wrapper.predict(images), wrapper.transform(images), strict=True
    ):
        assert_array_equal(labels, clone(quantizer).fit_predict(image))
        assert_array_equal(recolored, clone(quantizer).fit_transform(image))


def test_custom_step_receives_arrays(field):
    blur = FunctionTransformer(gaussian_filter, kw_args={"sigma": (0.5, 0.5, 0)})
    wrapper = PerImage(make_pipeline(blur, HierarchicalHistogramClusterer()))
    assert adjusted_rand_scorer(wrapper.fit(field[0]), *field) > 0.8
    assert MaskLabeler(wrapper).fit(*field).score(*field) > 0.85


def test_per_image_reuses_the_model_of_a_fitted_image(small_photo):
    stack = np.stack([small_photo, ~small_photo])
    wrapper = PerImage(SOFMQuantizer(32))
    labels = wrapper.fit_predict(stack)
    assert_array_equal(wrapper.predict(stack[::-1]), labels[::-1])
    assert wrapper.predict(Pixels.from_image(small_photo[..., 0])).shape == (80, 100)


@pytest.mark.parametrize("scoring", [None, adjusted_rand_scorer])
def test_per_image_supports_grid_search(field, scoring):
    search = GridSearchCV(
        PerImage(HierarchicalHistogramClusterer()),
        {"estimator__n_clusters": [1, 2, 6]},
        scoring=scoring,
        cv=2,
        error_score="raise",
    )
    assert search.fit(*field).best_params_ == {"estimator__n_clusters": 2}
