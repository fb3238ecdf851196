import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_colorseg import LocalFeatures, Pixels, SOFMQuantizer


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "empty"),
        (np.zeros((0, 5, 3)), "empty"),
        (np.zeros((0, 5, 5, 3)), "empty"),
        (np.zeros((0, 3)), "0 sample"),
        (np.full((5, 5, 3), -np.inf), "infinity"),
        (np.full((5, 3), np.nan), "NaN"),
        (np.zeros((50, 60)), r"X\[\.\.\., None\].*moveaxis.*Pixels.from_image"),
        (np.zeros((3, 50, 60)), "channels first"),
        (np.zeros((2, 2, 2, 2, 3)), "too many axes"),
        (np.zeros((5, 5, 3), complex), "real numbers"),
        (np.full((5, 5, 4), 90, np.uint8), r"Pixels.from_image\(image, alpha=False\)"),
        ([np.zeros((5, 5, 3)), np.zeros((5, 5, 1))], "Image 1 has 1 channels"),
        ([np.zeros((5, 5)), np.zeros((5, 5))], "must be one image"),
        (list("a.png"), "split a path"),
    ],
)
def test_invalid_input_error_names_the_cause(clusterer, X, message):
    with pytest.raises(ValueError, match=message):
        clusterer.fit(X)


def test_a_failed_fit_leaves_the_model_usable(clusterer, small_photo):
    labels = clusterer.fit_predict(small_photo)
    with pytest.raises(ValueError, match="one value for each pixel"):
        clusterer.fit(small_photo[..., :1], sample_weight=np.ones((100, 80)))
    assert_array_equal(clusterer.predict(small_photo), labels)


def test_a_different_channel_count_is_rejected(clusterer, small_photo):
    with pytest.raises(ValueError, match=r"has 2 features.*expecting 3"):
        clusterer.fit(small_photo).predict(small_photo[..., :2])


def test_a_mask_of_another_size_is_rejected(small_photo):
    with pytest.raises(ValueError, match=r"mask has shape \(100, 80\)"):
        Pixels.from_image(small_photo, mask=np.zeros((100, 80), bool))


def test_a_dark_image_is_not_rescaled_by_its_maximum():
    quantizer = SOFMQuantizer().fit(np.uint8([[[0], [3], [255]]]))
    assert quantizer.predict(np.array([[[0.0], [3 / 255]]])).tolist() == [[0, 1]]


def test_from_image_accepts_grey_multiband_and_hyperspectral(clusterer, small_photo):
    assert clusterer.fit_transform(Pixels.from_image(small_photo[..., 0])).shape == (80, 100)
    infrared = np.dstack([small_photo, small_photo[..., 0]])
    assert clusterer.fit(Pixels.from_image(infrared, alpha=False)).n_features_in_ == 4
    assert clusterer.fit(Pixels.from_image(np.tile(small_photo, 14))).n_features_in_ == 42


def test_paths_and_pillow_images_equal_arrays(clusterer, small_photo, tmp_path):
    path = tmp_path / "é photo.PNG"
    Image.fromarray(small_photo).save(path)
    expected = clusterer.fit_predict(small_photo)
    for image in (path, str(path), Image.fromarray(small_photo)):
        assert_array_equal(clusterer.fit_predict(image), expected)
    for paths in ([path], pd.Series([str(path)], index=[7]), np.array([str(path)])):
        assert_array_equal(clusterer.fit_predict(paths)[0], expected)


def test_a_collection_may_mix_dtypes(small_photo):
    images = [small_photo, small_photo / 255, small_photo.astype(np.uint16) * 257]
    recolored = SOFMQuantizer(4, random_state=0).fit_transform(images)
    assert [image.dtype for image in recolored] == [image.dtype for image in images]
    assert np.abs(recolored[0] / 255 - recolored[1]).mean() < 0.002


def test_pixels_is_a_table_that_keeps_the_image_layout(small_photo):
    is_masked = small_photo[..., 0] > 200
    pixels = LocalFeatures().fit_transform(Pixels.from_image(small_photo, mask=is_masked))
    assert np.asarray(pixels).shape == pixels.shape == (8000, 6)
    assert_array_equal(pixels.to_image()[..., :3], small_photo)
    assert_array_equal(pixels.to_image(pixels.colors), small_photo)
    assert_array_equal(pixels.to_image(pixels.mask), is_masked)
    assert_array_equal(pixels.train_rows, np.flatnonzero(~is_masked))
    assert_array_equal(pixels[100:900].mask, is_masked.ravel()[100:900])
    with pytest.raises(AttributeError):
        pixels.layout = "table"
