import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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
def test_exposure_and_cast_are_corrected(model, field, gains):
    image, mask = field[0][4], field[1][4]
    assert model.score(apply_gains(image, gains), mask) > model.score(image, mask) - 0.02
    ratios = model.estimate_gains(image) / model.estimate_gains(apply_gains(image, gains))
    assert_allclose(ratios, gains, atol=0.04)


def test_shadow_is_tolerated(model, field):
    image, mask = field[0][4].copy(), field[1][4]
    image[:, :100] = apply_gains(image[:, :100], (0.35, 0.4, 0.5))
    assert model.score(image, mask) > 0.85


def test_fixed_light_has_unit_gains(field):
    model = PixelClassifier(adapt_light=False).fit(field[0][0], field[1][0])
    assert_array_equal(model.estimate_gains(field[0][1] // 2), [1, 1, 1])


def test_memory_dask_and_mosaic_give_equal_labels(model, write_geotiff, monkeypatch):
    image = apply_gains(make_seedlings((300, 700), random_state=9)[0], (0.6, 0.65, 0.55))
    expected = model.predict(image)
    assert_array_equal(model.predict(da.from_array(image, (128, 200, 3))).compute(), expected)
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    table = compute_cover(model, write_geotiff(image))
    assert table["plant"][0] == pytest.approx(np.mean(expected == "plant"), abs=1e-9)


def test_tile_with_whole_image_gains_matches_whole_image(model, field):
    image = field[0][5] // 2
    tile = model.predict(image[:100], gains=model.estimate_gains(image))
    assert_array_equal(tile[:68], model.predict(image)[:68])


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


def test_overexposed_and_out_of_distribution_images_get_warnings(model, field, small_photo):
    images = [field[0][4], apply_gains(field[0][4], 3), small_photo[..., ::-1]]
    typical, overexposed, out_of_distribution = compute_cover(model, images)["warning"]
    assert not typical
    assert "overexposed" in overexposed
    assert "unlike" in out_of_distribution
