import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from sklearn_colorseg import PixelClassifier, Pixels, io
from sklearn_colorseg.measure import compute_cover


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier(names={True: "plant", False: "soil"}).fit(field[0][:3], field[1][:3])


def get_warning(model, image):
    return compute_cover(model, [image])["warning"][0]


def make_noisy_pair(rng, deviation, colors=((120, 110, 90), (105, 130, 90))):
    mask = np.int8(ndimage.gaussian_filter(rng.normal(size=(160, 200)), 2) > 0)
    return np.uint8(rng.normal(np.array(colors)[mask], deviation).clip(0, 255)), mask


CHANGES = {
    "too dark": lambda image, rng: np.uint8(rng.normal(10, 4, image.shape).clip(0, 255)),
    "overexposed": lambda image, rng: np.uint8((image * 3.0).clip(0, 255)),
    "grey, but": lambda image, rng: image[..., 1:2].repeat(3, axis=2),
    "grey,": lambda image, rng: image[..., 1:2],
    "unlike the training": lambda image, rng: image[..., ::-1],
}


@pytest.mark.parametrize("expected", CHANGES)
def test_unusual_frame_gets_its_warning_in_any_range(model, field, rng, tmp_path, expected):
    image = CHANGES[expected](field[0][4], rng)
    io.save_model(model, tmp_path / "m")
    assert get_warning(model, image).startswith(expected)
    assert get_warning(io.load_model(tmp_path / "m"), image) == get_warning(model, image)
    assert get_warning(model, Pixels.from_image(image * np.uint16(16), data_range=4080)).startswith(
        expected
    )
    assert compute_cover(model, da.from_array(image, 64))["warning"] == [get_warning(model, image)]


def test_usual_frames_get_no_warning(model, field):
    images = [*field[0], field[0][4] // 2, field[0][0][:20, :20]]
    assert compute_cover(model, images)["warning"] == [""] * 8


@pytest.mark.parametrize("name", ["too dark", "overexposed", "grey, but"])
def test_training_image_gets_no_warning_of_its_colors(field, rng, name):
    image = field[0][0] // 12 if name == "too dark" else CHANGES[name](field[0][0], rng)
    model = PixelClassifier().fit([image, field[0][1]], field[1][:2])
    assert compute_cover(model, [image, field[0][1]])["warning"] == ["", ""]


def test_image_between_the_classes_is_uncertain(rng):
    model = PixelClassifier().fit(*make_noisy_pair(rng, 5))
    image = make_noisy_pair(rng, 5, [(112, 120, 90)] * 2)[0]
    probabilities = model.predict_proba(image).max(axis=2)
    expected = f"uncertain: {np.mean(probabilities < 0.8):.0%} of its pixels are near a decision"
    assert get_warning(model, image) == expected


def test_uncertainty_that_a_correct_training_image_has_is_normal(rng):
    image, mask = make_noisy_pair(rng, 20)
    model = PixelClassifier().fit(image, mask)
    assert np.mean(model.predict_proba(image).max(axis=2) < 0.8) > 0.3
    assert model.cover(image)[1] == [pytest.approx(mask.mean(), abs=0.03)]
    assert not get_warning(model, image)


def test_training_image_whose_share_is_wrong_gets_a_warning(rng):
    image = make_noisy_pair(rng, 20, [(120, 110, 90)] * 2)[0]
    mask = rng.random(image.shape[:2]) < 0.35
    assert get_warning(PixelClassifier().fit(image, mask), image).startswith("uncertain")


def test_measurements_get_no_warning_of_their_colors(rng):
    image, mask = make_noisy_pair(rng, 2)
    model = PixelClassifier().fit(image - 500.0, mask)
    assert not get_warning(model, image - 500.0)
