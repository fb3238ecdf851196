import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._input import tiled
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.measure import compute_cover

COLORS = {"plant": "green", "soil": "brown"}


def apply_gains(image, gains):
    return np.uint8((image * np.float32(gains) + 0.5).clip(0, 255))


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier(names={True: "plant", False: "soil"}).fit(field[0][:3], field[1][:3])


@pytest.mark.parametrize("gains", [(0.5, 0.5, 0.5), (0.88, 1, 0.88), (1.08, 1, 0.85)])
def test_exposure_and_cast_are_tolerated(model, field, gains):
    image, mask = field[0][4], field[1][4]
    assert model.score(apply_gains(image, gains), mask) > model.score(image, mask) - 0.02


def test_shadow_is_tolerated(model, field):
    image, mask = field[0][4].copy(), field[1][4]
    image[:, :100] = apply_gains(image[:, :100], (0.35, 0.4, 0.5))
    assert model.score(image, mask) > 0.85


def test_fixed_light_goes_by_the_calibrated_brightness(rng):
    mask = np.tri(120, 160, 20, dtype=bool)
    field = ndimage.gaussian_filter(rng.normal(size=mask.shape), 1)
    image = np.uint8(
        np.where(
            mask, 50 + 150 * np.abs(field).clip(0, 0.6), 150 + 150 * np.abs(field).clip(0, 0.6)
        )
    )
    fixed, adaptive = (
        PixelClassifier(adapt_light=adapts).fit(image[..., None], mask) for adapts in (False, True)
    )
    darker = apply_gains(image[..., None], 0.7)
    assert fixed.score(image[..., None], mask) > 0.97
    assert adaptive.score(darker, mask) > fixed.score(darker, mask) + 0.05


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shares", [(0.2, 0.3, 0.4), (0.05,), (0.9, 0.8)])
@pytest.mark.parametrize(
    "colors",
    [[(150, 120, 90), (90, 70, 52)], [(120,), (170,)], [(90, 130, 200), (200, 205, 215)]],
    ids=["dry and wet", "greys", "sky and cloud"],
)
def test_image_of_one_class_keeps_that_class(rng, colors, shares, dtype):
    def make_image(mask):
        values = np.array(colors)[mask * 1] * rng.normal(1, 0.06, (*mask.shape, 1))
        white = np.iinfo(dtype).max if dtype != np.float32 else 1
        return (values.clip(0, 255) * (white / 255)).astype(dtype)

    field = ndimage.gaussian_filter(rng.normal(size=(160, 200)), 10)
    masks = [field < np.quantile(field, share) for share in shares]
    model = PixelClassifier().fit([make_image(mask) for mask in masks], masks)
    for label in False, True:
        assert np.mean(model.predict(make_image(np.full((160, 200), label))) == label) > 0.97


def test_memory_dask_and_mosaic_give_equal_labels(model, write_geotiff, monkeypatch):
    image = apply_gains(make_seedlings((300, 700), random_state=9)[0], (0.6, 0.65, 0.55))
    expected = model.predict(image)
    assert_array_equal(model.predict(da.from_array(image, (128, 200, 3))).compute(), expected)
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    table = compute_cover(model, write_geotiff(image))
    assert table["plant"][0] == pytest.approx(np.mean(expected == "plant"), abs=1e-9)


def test_overlapping_tile_matches_whole_image(model):
    image = make_seedlings((200, 900), random_state=9)[0] // 2
    tile = model.predict_proba(image[:, 104:800])
    assert_array_equal(tile[:, 256:-256], model.predict_proba(image)[:, 360:544])


def test_probabilities_are_independent_of_image_order(field):
    images, masks = field
    for parameters, y in (({}, masks), ({"colors": COLORS}, None)):
        first = PixelClassifier(**parameters).fit(images, y)
        second = PixelClassifier(**parameters).fit(images[::-1], y and y[::-1])
        assert_array_equal(first.predict_proba(images[0]), second.predict_proba(images[0]))


@pytest.mark.parametrize("count", [1, 6])
def test_fit_on_color_names_needs_no_masks(field, count, tmp_path):
    model = PixelClassifier(colors=COLORS).fit(field[0][:count])
    predicted, expected = model.predict(field[0][0]) == "plant", field[1][0]
    assert (predicted & expected).sum() / (predicted | expected).sum() > 0.8
    io.save_model(model, tmp_path / "names.model")
    assert_array_equal(
        io.load_model(tmp_path / "names.model").predict(field[0][0]) == "plant", predicted
    )


def test_absent_name_gets_no_pixels(model, field):
    soil = make_seedlings(n_plants=0, n_specks=0)[0]
    assert model.cover(soil)["plant"][0] < 0.01
    assert PixelClassifier(colors=COLORS).fit(soil).cover(soil)["plant"] == [0]
    with_sky = PixelClassifier(colors=COLORS | {"sky": "blue"}).fit(field[0])
    assert with_sky.cover(field[0][0])["sky"] == [0]
