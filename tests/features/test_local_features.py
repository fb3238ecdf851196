import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2hsv

from sklearn_colorseg import LocalFeatures, Pixels


def compute_reference_feature(name, window, center, size):
    if name == "laplacian":
        return abs(center - (window.sum() - center) / (len(window) - 1)) if len(window) > 1 else 0
    if name == "entropy":
        probabilities = np.unique(window, return_counts=True)[1] / len(window)
        return -(probabilities * np.log2(probabilities)).sum() * 255 / np.log2(size**2)
    return {"mean": np.mean, "median": np.median, "contrast": np.ptp}[name](window)


@pytest.mark.parametrize("name", ["laplacian", "mean", "median", "entropy", "contrast"])
@pytest.mark.parametrize(
    ("shape", "size", "masked_fraction"),
    [((12, 37), 3, 0), ((14, 9), 5, 0.4), ((1, 6), 7, 0), ((5, 1), 3, 0.4)],
)
def test_window_features_match_reference(rng, name, shape, size, masked_fraction):
    image, mask = (
        rng.integers(0, 9, (*shape, 2), np.uint8) * 31,
        rng.random(shape) < masked_fraction,
    )
    result = LocalFeatures(name, size=size).fit_transform(Pixels.from_image(image, mask)).to_image()
    for y, x in zip(*np.nonzero(~mask), strict=True):
        window_slice = np.s_[
            max(y - size // 2, 0) : y + size // 2 + 1, max(x - size // 2, 0) : x + size // 2 + 1
        ]
        for channel in range(2):
            window = image[window_slice][~mask[window_slice], channel].astype(float)
            assert result[y, x, 2 + channel] == pytest.approx(
                compute_reference_feature(name, window, image[y, x, channel], size), abs=1e-3
            )


def test_features_are_independent_of_strip_boundaries_and_scale_with_dtype(photo):
    step = LocalFeatures(
        ["laplacian", "mean", "median", "entropy", "contrast", "hue_saturation"], size=5
    )
    whole = step.fit_transform(photo).to_image()
    assert_array_equal(step.transform(photo[:, 200:230]).to_image()[:, 2:-2], whole[:, 202:228])
    assert_allclose(step.transform(photo / 255).to_image() * 255, whole, atol=0.02)


def test_hue_is_continuous_at_red(small_photo):
    table = np.asarray(
        LocalFeatures("hue_saturation").fit_transform(
            np.uint8([[255, 0, 4], [255, 4, 0], [0, 255, 255], [90, 90, 90]])
        )
    )
    assert np.linalg.norm(table[0, 3:] - table[1, 3:]) < 5
    assert np.linalg.norm(table[0, 3:] - table[2, 3:]) == pytest.approx(255, abs=1)
    assert_array_equal(table[3, 3:], 0)
    saturation = LocalFeatures("hue_saturation").fit_transform(small_photo).to_image()[..., 5]
    assert_allclose(saturation / 255, rgb2hsv(small_photo)[..., 1], atol=1e-5)


def test_callables_are_weighted_and_named(small_photo):
    def redness(image):
        return image[..., 0] - image[..., 1].astype(float)

    step = LocalFeatures([redness, "mean", lambda image: image[..., :2]], weight=2)
    assert_array_equal(step.fit_transform(small_photo).to_image()[..., 3], 2 * redness(small_photo))
    assert step.get_feature_names_out(list("rgb")).tolist() == [
        *"rgb",
        "redness_0",
        "mean_r",
        "mean_g",
        "mean_b",
        "feature2_0",
        "feature2_1",
    ]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (LocalFeatures(size=4), "odd"),
        (LocalFeatures("hue_saturation"), "needs RGB"),
        (LocalFeatures(lambda image: image[1:]), "must return the shape"),
        (LocalFeatures(lambda image: image * np.nan), "NaN"),
    ],
)
def test_invalid_features_raise_descriptive_errors(small_photo, step, message):
    with pytest.raises(ValueError, match=message):
        step.fit(small_photo[..., :1])
