"""Colour names, as users meet them."""

import re
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage.draw import disk
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    LocalFeatures,
    MaskLabeler,
    PixelClassifier,
    Pixels,
    SOFMQuantizer,
    io,
)
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._input import tiled
from sklearn_colorseg._input.space import convert_rgb8
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.measure import compute_cover

COLORS = {"plant": "green", "soil": "brown"}
LEAF, SOIL = (60, 120, 45), (120, 95, 70)


def draw_discs(background, color, radius=20, count=4, seed=0):
    """Return a noisy image of some discs, and their share of it."""
    mask = np.zeros((240, 320), bool)
    for index in range(count):
        mask[disk((120, 40 + 80 * index), radius)] = True
    noise = np.random.default_rng(seed).normal(0, 3, (*mask.shape, len(color)))
    image = np.where(mask[..., None], color, background) + noise
    return np.uint8(image.round().clip(0, 255)), mask.mean()


def measure_shares(images, colors, **parameters):
    return PixelClassifier(colors=colors, **parameters).fit(images).cover(images)


@pytest.mark.parametrize("radius", [6, 35], ids=["rare", "common"])
@pytest.mark.parametrize(
    ("background", "color", "background_name", "name"),
    [
        (SOIL, LEAF, "brown", "green"),
        ((110, 108, 104), (66, 92, 62), "brown", "green"),
        (SOIL, LEAF, "#6b5440", "#4a7a3a"),
        (SOIL, LEAF, "tan", "lime"),
        ((200, 200, 200), (150, 100, 40), "grey", "brown"),
        ((180, 180, 180), (100, 60, 160), "grey", "purple"),
        ((235, 235, 230), LEAF, "white", "green"),
        ((20, 20, 24), (215, 190, 60), "black", "yellow"),
        ((90, 130, 200), (205, 208, 215), "blue", "white"),
        ((225, 170, 190), (90, 40, 120), "pink", "purple"),
        (SOIL, (190, 40, 45), "brown", "red"),
        ((150, 120, 90), (90, 70, 52), "#96785a", "#5a4634"),
        ((170,), (120,), "white", "black"),
        ((40,), (100,), "black", "white"),
    ],
    ids=str,
)
def test_area_of_a_distinct_thing(background, color, background_name, name, radius):
    image, expected = draw_discs(background, color, radius)
    (share,) = measure_shares(image, {"thing": name, "rest": background_name})["thing"]
    assert share == pytest.approx(expected, rel=0.15 if radius < 10 else 0.04)


@pytest.mark.parametrize("color", ["red", "blue", "purple", "magenta", "cyan", "#e0218a"])
def test_absent_name_is_reported_and_changes_no_share(field, color):
    expected = measure_shares(field[0], COLORS)
    with pytest.warns(UserWarning, match="No image has the colour of 'flower'. The main") as record:
        shares = measure_shares(field[0], COLORS | {"flower": color})
    assert max(shares["flower"]) < 1e-4
    assert_allclose(shares["plant"], expected["plant"], atol=0.001)
    first = bytes.fromhex(re.search(r"#(\w{6})", str(record[0].message))[1])
    soil = field[0][0][~field[1][0]]
    assert (np.quantile(soil, 0.05, axis=0) < list(first)).all()
    assert (np.quantile(soil, 0.95, axis=0) > list(first)).all()


def test_absent_name_is_reported_once_and_only_if_every_file_lacks_it(tmp_path, capsys):
    for index in range(60):  # More than a fit samples.
        Image.fromarray(draw_discs(SOIL, LEAF, seed=index)[0][::4, ::4]).save(
            tmp_path / f"{index}.png"
        )
    names = ["--name", "flower=red", "--name", "plant=green", "--name", "soil=brown"]
    assert main(["cover", str(tmp_path), *names]) == 0
    assert capsys.readouterr().err.count("No image has the colour of 'flower'") == 1
    Image.fromarray(draw_discs(SOIL, (190, 40, 45))[0]).save(tmp_path / "flower.png")
    with warnings.catch_warnings(action="error"):
        table = compute_cover(PixelClassifier(colors=COLORS | {"flower": "red"}), tmp_path)
    assert table["flower"] == pytest.approx([0] * 60 + [0.065], abs=0.003)


@pytest.mark.parametrize("unnamed", [(80, 130, 220), (250, 250, 250), (200, 30, 160)])
def test_large_unnamed_part_gets_a_warning_with_its_color(field, unnamed):
    images = [image.copy() for image in field[0][:3]]
    images[0][:45], images[1][:8] = unnamed, unnamed
    table = compute_cover(PixelClassifier(colors=COLORS), images)
    expected = f"unnamed: 30% of it is near no name, mostly #{bytes(unnamed).hex()}"
    assert expected in table["warning"][0]
    assert table["warning"][1:] == ["", ""]


@pytest.mark.parametrize("name", ["brown", "orange", "yellow", "red"])
def test_near_synonyms_find_a_lesion(name):
    image, expected = draw_discs((50, 110, 60), (150, 115, 60), 12)
    (share,) = measure_shares(image, {"lesion": name, "leaf": "green"})["lesion"]
    assert share == pytest.approx(expected, rel=0.15)


def test_many_names_each_get_their_own_patch():
    patches = {
        "red": (180, 45, 45),
        "orange": (230, 140, 30),
        "yellow": (225, 215, 60),
        "green": LEAF,
        "cyan": (60, 190, 200),
        "blue": (45, 70, 170),
        "purple": (110, 45, 130),
        "brown": SOIL,
        "white": (235, 235, 235),
        "grey": (130, 130, 130),
        "black": (25, 25, 25),
    }
    image = np.uint8([list(patches.values())]).repeat(20, 0).repeat(20, 1)
    colors = {name: name for name in patches}
    for model in PixelClassifier(colors=colors), MaskLabeler(SOFMQuantizer(11), colors=colors):
        assert model.fit(image).predict(image)[10, 10::20].tolist() == list(patches)


@pytest.mark.parametrize("gains", [0.5, 1.3, (0.88, 1, 0.88), (1.08, 1, 0.85)])
def test_change_of_light_keeps_the_cover(field, gains):
    images = [np.uint8((image * np.float32(gains)).clip(0, 255)) for image in field[0]]
    expected = [mask.mean() for mask in field[1]]
    assert_allclose(measure_shares(images, COLORS)["plant"], expected, rtol=0.15)


@pytest.mark.parametrize(("color", "expected"), [(LEAF, 1), ((70, 88, 66), 1), (SOIL, 0)])
def test_image_of_one_class_is_not_split(color, expected):
    with warnings.catch_warnings(action="ignore"):
        shares = measure_shares(draw_discs(color, color)[0], COLORS)
    assert shares["plant"][0] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image / 255,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: np.float32(image / 1024),
        lambda image: np.dstack([image, np.full(image.shape[:2], 255, "u1")]),
    ],
    ids=["float", "16 bits", "12 bits", "reflectance", "alpha"],
)
def test_storage_of_the_pixels_keeps_the_cover(field, convert):
    expected = measure_shares(field[0], COLORS)["plant"]
    assert_allclose(measure_shares(list(map(convert, field[0])), COLORS)["plant"], expected, 0.04)


@pytest.mark.parametrize("radius", [0, 256])
def test_probabilities_match_a_slow_version_with_masked_pixels(rng, radius):
    image = make_seedlings((70, 93))[0]
    is_valid = rng.random(image.shape[:2]) > 0.2
    model = PixelClassifier(colors=COLORS, radius=radius, adapt_light=False).fit(image)
    regions = model.rule_.regions
    margins = convert_rgb8(image.reshape(-1, 3), "oklab") @ regions.axes[0] - regions.thresholds[0]
    taps = np.outer([1, 2, 1], [1, 2, 1]) if radius else [[1]]
    sums, weights = (
        ndimage.convolve(values * is_valid, taps, mode="constant")
        for values in (margins.reshape(is_valid.shape), 1.0)
    )
    expected = 1 / (1 + np.exp(-sums[is_valid] / weights[is_valid] / 0.003))
    probabilities = model.predict_proba(Pixels.from_image(image, mask=~is_valid))
    assert_allclose(probabilities[is_valid, 0], expected, atol=1e-4)
    assert np.isnan(probabilities[~is_valid]).all()


def test_memory_threads_dask_and_windows_give_equal_labels(write_geotiff, monkeypatch):
    image = make_seedlings((1030, 1100), n_plants=200)[0]
    model = PixelClassifier(colors=COLORS).fit(image)
    expected = model.predict(image)
    assert_array_equal(model.set_params(n_jobs=1).predict(image), expected)
    lazy = da.from_array(image, (301, 450, 3))
    assert_array_equal(PixelClassifier(colors=COLORS).fit(lazy).predict(lazy).compute(), expected)
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    table = compute_cover(PixelClassifier(colors=COLORS), write_geotiff(image))
    assert table["plant"][0] == pytest.approx(np.mean(expected == "plant"), abs=1e-9)


def test_table_rows_and_fixed_light_are_labelled_independently(field):
    image = field[0][0]
    model = PixelClassifier(colors=COLORS).fit(image)
    assert model.predict(np.uint8([LEAF, SOIL, LEAF])).tolist() == ["plant", "soil", "plant"]
    model.set_params(adapt_light=False).fit(image)
    assert_array_equal(model.predict_proba(image[:50])[:49], model.predict_proba(image)[:49])


def test_features_of_an_earlier_step_are_ignored(field):
    pipeline = make_pipeline(LocalFeatures(), PixelClassifier(colors=COLORS)).fit(field[0])
    expected = PixelClassifier(colors=COLORS).fit(field[0]).predict(field[0][0])
    assert_array_equal(pipeline.predict(field[0][0]), expected)


@pytest.mark.parametrize("is_grey", [False, True])
def test_model_file_keeps_the_probabilities(field, tmp_path, is_grey):
    image = field[0][0][..., 1:2] if is_grey else field[0][0]
    colors = {"z": "white", "a": ["black", "#444"]} if is_grey else COLORS
    model = PixelClassifier(colors=colors).fit(image)
    io.save_model(model, tmp_path / "a.model")
    loaded = io.load_model(tmp_path / "a.model")
    assert_array_equal(loaded.predict_proba(image), model.predict_proba(image))
    assert compute_cover(loaded, image) == compute_cover(model, image)


def test_stored_regions_give_the_cover_that_they_gave():
    model = io.load_model(Path(__file__).with_name("regions.model"))
    assert model.cover(make_seedlings(random_state=1)[0])["plant"] == pytest.approx([0.05037], 1e-3)


def test_fully_masked_image_leaves_the_default_borders():
    image = draw_discs(SOIL, LEAF)[0]
    model = PixelClassifier(colors=COLORS).fit(Pixels.from_image(image, np.ones((240, 320), bool)))
    assert model.cover(image)["plant"] == pytest.approx([0.065], abs=0.003)


def test_labeler_takes_a_single_name(field):
    labeler = MaskLabeler(SOFMQuantizer(4), colors={"all": "green"}).fit(field[0][0])
    assert labeler.cover(field[0][0]) == {"all": [1]}


@pytest.mark.parametrize(
    ("colors", "message"),
    [
        ({"a": "green", "b": ["red", "#008000"]}, "gives #008000 to two names"),
        ({str(i): (i % 256, i // 256, 0) for i in range(257)}, "number of colors must be"),
    ],
)
def test_invalid_colors_are_refused(field, colors, message):
    with pytest.raises(ValueError, match=message):
        PixelClassifier(colors=colors).fit(field[0][0])
