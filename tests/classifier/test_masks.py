"""The accepted formats of masks and of the `names` parameter."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from sklearn_colorseg import PerImage, PixelClassifier
from sklearn_colorseg.metrics import class_table

NAMES = {True: "plant", False: "soil"}


@pytest.fixture
def pair(field):
    return field[0][0], field[1][0]


@pytest.mark.parametrize(
    ("labels", "dtype", "missing_value"),
    [
        *((["a", "b"], object, missing_value) for missing_value in (None, np.nan, pd.NA, -1, "")),
        *(([0, 1], object, missing_value) for missing_value in (None, np.nan, -1)),
        (["a", "b"], str, ""),
        ([0, 1], float, np.nan),
        ([[0, 0, 0], [0, 255, 0]], int, -1),
        ([[0, 0, 0], [0, 255, 0]], float, np.nan),
    ],
)
def test_missing_value_is_unknown_in_any_mask_dtype(pair, labels, dtype, missing_value):
    mask = np.array(labels, dtype)[pair[1] * 1]
    mask[:40] = missing_value
    classifier = PixelClassifier().fit(pair[0], mask)
    assert classifier.classes_.tolist() == labels
    assert classifier.score(pair[0], mask) > 0.95


def test_mask_of_mixed_strings_and_numbers_is_rejected(pair):
    with pytest.raises(ValueError, match="both text and numbers"):
        PixelClassifier().fit(pair[0], np.array([0, "a"], object)[pair[1] * 1])


def test_class_table_uses_class_names(pair):
    classifier = PixelClassifier(names=NAMES).fit(*pair)
    table = class_table(classifier, pair[0])
    assert table["class"] == ["plant", "soil"]
    assert table["share"][0] == classifier.cover(pair[0])["plant"][0]
    with pytest.raises(ValueError, match="Pass the images"):
        class_table(classifier)


def test_per_image_rejects_a_classifier_and_names_the_cause(pair):
    with pytest.raises(ValueError, match="no mask to learn from"):
        PerImage(PixelClassifier()).fit(*pair)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({0: "soil", 1: "plant"}, r"keys \[1\], which no mask holds, and lacks \[255\]"),
        ({"0": "soil", "255": "plant"}, r"lacks \[0, 255\]"),
        ({"soil": 0, "plant": 255}, "from the masks' values to text"),
        ({0: "", 255: "plant"}, "not empty"),
        (["soil", "plant"], "must be a dict"),
        ({0: "255"}, "the value 255 would join"),
    ],
)
def test_names_that_do_not_match_mask_values_are_rejected(pair, names, message):
    with pytest.raises(ValueError, match=message):
        PixelClassifier(names=names).fit(pair[0], pair[1] * 255)


def test_a_named_value_may_be_absent(pair):
    classifier = PixelClassifier(names=NAMES | {2: "weed"}).fit(*pair)
    assert classifier.classes_.tolist() == ["plant", "soil"]


def test_a_value_without_a_name_is_one_class_in_every_dtype(pair):
    masks = [pair[1].astype(dtype) for dtype in (bool, int, float)]
    classifier = PixelClassifier(names={1: "plant"}).fit([pair[0]] * 3, masks)
    assert classifier.classes_.tolist() == ["0", "plant"]


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_values_1_and_255_in_different_masks_require_names(pair, dtype):
    images, masks = [pair[0]] * 2, [pair[1].astype(dtype), pair[1] * np.uint8(255)]
    with pytest.raises(ValueError, match="True or 1 and others 255"):
        PixelClassifier().fit(images, masks)
    classifier = PixelClassifier(names=NAMES | {255: "plant"}).fit(images, masks)
    assert classifier.score(images, masks) > 0.95


def test_values_1_and_255_in_one_mask_are_two_classes(pair):
    mask = pair[1] * np.repeat([1, 255], 100)
    for image in pair[0], da.from_array(pair[0], (150, 100, 3)):
        assert PixelClassifier().fit(image, [mask]).classes_.tolist() == [0, 1, 255]


def test_unlabeled_mask_does_not_change_prediction_dtype(pair):
    masks = [pair[1], np.full(pair[1].shape, -1)]
    assert PixelClassifier().fit([pair[0]] * 2, masks).predict(pair[0]).dtype == bool


def test_transparent_mask_array_error_names_both_interpretations(pair):
    layer = np.uint8([[255, 0, 0, 255], [0, 255, 0, 255]])[pair[1] * 1]
    layer[40:] = 0
    with pytest.raises(ValueError, match=r"background or unknown.*strokes=True"):
        PixelClassifier().fit(pair[0], layer)
    assert (
        len(
            PixelClassifier()
            .fit(pair[0], np.ma.masked_where(layer[..., [3] * 4] == 0, layer))
            .classes_
        )
        == 2
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_data_array_mask_is_aligned_by_dimensions_and_coordinates(pair, is_lazy):
    coords = {"y": -np.arange(150), "x": np.arange(150)}
    image = xr.DataArray(pair[0][:, :150], coords, ("y", "x", "band"))
    mask = xr.DataArray(pair[1][:, :150], coords, ("y", "x"))
    X = image.chunk(64) if is_lazy else image
    expected = PixelClassifier().fit(X, mask).predict_proba(image)
    for reordered in mask.T, mask.sortby("y"), mask.sortby("y").expand_dims("band").T:
        assert_array_equal(PixelClassifier().fit(X, reordered).predict_proba(image), expected)
