import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2lab
from sklearn.base import clone

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    MaskLabeler,
    PixelClassifier,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg._input.images import read_raster
from sklearn_colorseg._input.space import choose_space
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import adjusted_rand, mean_color_difference

LAB_ESTIMATORS = [
    HierarchicalHistogramClusterer(),
    SOFMQuantizer(2, color_space="lab", random_state=0),
]
ENCODINGS = {
    "10 bits": lambda x: x.astype("u2") * 4,
    "12 bits": lambda x: x.astype("u2") * 16,
    "12 bits, scaled": lambda x: np.rint(x * (4095 / 255)).astype("u2"),
    "14 bits": lambda x: x.astype("u2") * 64,
    "16 bits": lambda x: x.astype("u2") * 257,
    "floats to 255": lambda x: x.astype("f4"),
}
REFLECTANCE = {
    "int16": lambda x: (x * 40.0 - 150).astype("i2"),
    "float": lambda x: (x * 40.0 - 150).astype("f4"),
    "float to 1": lambda x: x / 250 - 0.015,
}


def make_space_and_raster(image, color_space="auto"):
    raster = read_raster(image)
    return choose_space(raster, color_space), raster


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_depth_gives_the_lab_values_of_8_bits(small_photo, encoding):
    space, raster = make_space_and_raster(ENCODINGS[encoding](small_photo))
    expected, original = make_space_and_raster(small_photo)
    tolerance = 0.1 if "scaled" in encoding else 1e-3
    assert_allclose(space.to_points(raster), expected.to_points(original), atol=tolerance)
    difference = mean_color_difference(
        *(ENCODINGS[encoding](x) for x in (small_photo, ~small_photo))
    )
    assert difference == pytest.approx(mean_color_difference(small_photo, ~small_photo), abs=0.01)


@pytest.mark.parametrize("estimator", LAB_ESTIMATORS, ids=str)
@pytest.mark.parametrize("encoding", ENCODINGS | REFLECTANCE)
def test_any_data_range_is_segmented_and_kept_in_the_palette(estimator, encoding):
    image, convert = make_seedlings((200, 260))[0], (ENCODINGS | REFLECTANCE)[encoding]
    expected, model = clone(estimator).fit(image), clone(estimator).fit(convert(image))
    assert adjusted_rand(expected.labels_, model.labels_) > 0.9
    assert model.palette_.dtype == convert(image).dtype
    assert_allclose(model.palette_, convert(expected.palette_), rtol=0.08)


@pytest.mark.parametrize("estimator", LAB_ESTIMATORS, ids=str)
@pytest.mark.parametrize("dtype", ["u2", "i2", "f4"])
def test_a_dark_first_tile_or_chunk_does_not_determine_white(estimator, dtype):
    image = make_seedlings((200, 260))[0].astype(dtype) * 16
    dark, whole = np.zeros((8, 260, 3), dtype), clone(estimator).fit(image)
    tiled = clone(estimator).partial_fit(dark).partial_fit(image[:8] // 16).partial_fit(image)
    lazy = clone(estimator).fit(da.concatenate([dark, image]))
    for model in (tiled, lazy):
        assert model.cluster_centers_[:, 0].max() == pytest.approx(
            whole.cluster_centers_[:, 0].max(), abs=10
        )


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4"])
def test_an_image_brighter_than_white_is_not_clipped(small_photo, dtype):
    space, brighter = (
        make_space_and_raster(small_photo.astype(dtype) * 4)[0],
        small_photo.astype(dtype) * 7,
    )
    expected = rgb2lab(brighter / 1020).reshape(-1, 3).T
    assert_allclose(space.to_points(read_raster(brighter, data_range=1020)), expected, atol=1)


def test_lab_values_above_white_convert_back():
    space, _ = make_space_and_raster(np.array([[[1.0, 1.0, 1.0]] * 2000 + [[9.0, 3.0, 1.2]]]))
    colors = np.array([[9.0, 3.0, 1.2], [1.5, 0.5, 2.0]])
    assert space.white == 1
    assert_allclose(space.to_colors(space.from_colors(colors)), colors, rtol=0.02)


@pytest.mark.parametrize(("outlier", "dtype"), [(65535, "u2"), (-9999, "i2"), (1e6, "f4")])
def test_a_few_outliers_do_not_change_white(small_photo, outlier, dtype):
    image = small_photo.astype(dtype) * 16
    image[5, :5] = outlier
    assert make_space_and_raster(image)[0].white == 4080


@pytest.mark.parametrize(("scale", "offset"), [(1, -128), (1e6, 0), (1e-9, 0), (0.02, 0)])
def test_bands_without_a_white_are_not_converted(scale, offset):
    image, mask = make_seedlings((200, 260))
    bands = image * float(scale) + offset
    assert make_space_and_raster(bands)[0].name is None
    assert adjusted_rand(mask, HierarchicalHistogramClusterer().fit_predict(bands)) > 0.8


def test_lab_is_rejected_for_non_color_values(small_photo):
    with pytest.raises(ValueError, match="color_space='lab' needs colours from 0"):
        SOFMQuantizer(color_space="lab").fit(small_photo - 200.0)


@pytest.mark.parametrize("encoding", ["12 bits", "floats to 255"])
def test_named_colors_are_scaled_to_the_data_range(encoding):
    image, mask = make_seedlings((200, 260))
    labeler = MaskLabeler(HierarchicalHistogramClusterer(), colors={"a": "green", "b": "#6b5440"})
    assert adjusted_rand(mask, labeler.fit_predict(ENCODINGS[encoding](image)) == "a") > 0.8


@pytest.mark.parametrize("encoding", ["12 bits", "16 bits", "floats to 255"])
def test_an_8_bit_model_gives_the_same_labels_at_any_depth(clusterer, small_photo, encoding):
    labels = clusterer.fit_predict(small_photo)
    assert_array_equal(clusterer.predict(ENCODINGS[encoding](small_photo)), labels)


def test_values_with_unknown_white_require_data_range(clusterer, small_photo):
    labels, scaled = clusterer.fit_predict(small_photo), small_photo / 16
    with pytest.raises(ValueError, match=r"data_range=.*--data-range"):
        clusterer.predict(scaled)
    assert_array_equal(clusterer.predict(Pixels.from_image(scaled, data_range=255 / 16)), labels)


def test_a_white_timestamp_does_not_change_the_range(small_photo):
    image = small_photo.astype(np.uint16) * 16
    image[:6, :40], image[6, :40] = 65535, 30000
    assert Pixels.from_image(image).data_range.white == 4080


def test_a_dark_later_batch_keeps_the_first_range():
    image = make_seedlings((200, 260))[0].astype(np.uint16) * 257
    quantizer = SOFMQuantizer(4, random_state=0).partial_fit(image).partial_fit(image // 32)
    assert quantizer.palette_.max(axis=1).min() < 2048
    assert quantizer.data_range_.white == 65535


def test_grey_gives_the_same_labels_as_one_channel_and_as_rgb():
    image, mask = make_seedlings((200, 260))
    grey, rgb = image[..., [1]], image[..., [1, 1, 1]]
    for model in (HierarchicalHistogramClusterer(), PixelClassifier()):
        expected = clone(model).fit(rgb, mask).predict(rgb)
        assert_array_equal(model.fit(grey, mask).predict(grey), expected)
        assert_array_equal(model.predict(rgb), expected)
        assert model.palette_.shape[1] == 1
