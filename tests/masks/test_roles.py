"""One mask gives one answer in every role, in every layout and on every back end."""

import base64
import io as standard_io
import json

import dask.array as da
import numpy as np
import pytest
import rasterio
import rioxarray
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import adjusted_rand_score, jaccard_score

from sklearn_colorseg import PixelClassifier, io, measure, metrics
from sklearn_colorseg._input import tiled
from sklearn_colorseg._masks import mask as mask_module
from sklearn_colorseg._masks.reading import read_mask
from sklearn_colorseg.datasets import make_seedlings

SHAPE = 270, 290
NAMES = {True: "plant", False: "soil"}


@pytest.fixture(scope="module", params=["named", "unnamed", "white"])
def model(request, field):
    image, mask = field[0][0], field[1][0]
    y = np.uint8(mask) * 255 if request.param == "white" else mask
    return PixelClassifier(names=NAMES if request.param == "named" else None).fit(image, y)


def write_layouts(mask, directory, write_geotiff):
    """Return the same mask in each layout that has no orientation of its own."""
    white = np.uint8(mask) * 255
    Image.fromarray(mask).save(directory / "bits.png")
    Image.fromarray(white).convert("RGB").save(directory / "rgb.png")
    indexed = Image.fromarray(np.uint8(mask))
    indexed.putpalette([0, 0, 0, 200, 30, 30])
    indexed.save(directory / "palette.png")
    return {
        "bool": mask,
        "index": mask.astype(np.int64),
        "float": mask.astype(np.float32),
        "white": white,
        "16 bits": white * np.uint16(257),
        "rgb": white[..., None].repeat(3, axis=2),
        "dask": da.from_array(white, (70, 110)),
        "pillow": Image.fromarray(white),
        "1-bit file": directory / "bits.png",
        "rgb file": directory / "rgb.png",
        "palette file": directory / "palette.png",
        "tiff": write_geotiff(white[..., None], "mask.tif", tiled=True),
    }


def write_georeferenced_layouts(mask, write_geotiff):
    padded = np.pad(np.uint8(mask), ((3, 0), (5, 2)))[::-1, :, None]
    south_up = rasterio.Affine(0.01, 0, 5e5 - 0.05, 0, 0.01, 5e6 - 0.01 * SHAPE[0])
    path = write_geotiff(padded, "south_up.tif", transform=south_up)
    array = rioxarray.open_rasterio(path).load()
    return {
        "south-up file": path,
        "south-up array": array,
        "x before y": array.isel(band=0, drop=True).transpose("x", "y").chunk(x=100),
    }


def check_roles(model, image, layout, mask, predicted, is_scored=True):
    """Assert that every role gives what NumPy and scikit-learn compute from `mask`."""
    plant = str(model.classes_[0 if model.names else 1])
    iou = jaccard_score(mask.ravel(), predicted.ravel(), average=None)
    truth = measure.compute_cover(model, image, masks=layout)
    assert_allclose([*truth[f"{plant}_iou"], *truth[f"{plant}_true"]], [iou[1], mask.mean()])
    zones = measure.compute_cover(model, image, zones=layout)
    assert_allclose([*zones["pixels"], *zones[plant]], [mask.sum(), predicted[mask].mean()])
    assert measure.compute_cover(model, image, region=layout)["pixels"] == [mask.sum()]
    if is_scored:
        scorer = metrics.make_pixel_scorer(jaccard_score, average="macro")
        assert_allclose([model.score(image, layout), scorer(model, image, layout)], iou.mean())
        expected = adjusted_rand_score(mask.ravel(), predicted.ravel())
        assert metrics.adjusted_rand_scorer(model, image, layout) == pytest.approx(expected)


@pytest.mark.parametrize("back_end", ["memory", "file", "windows", "dask", "xarray"])
@pytest.mark.parametrize("seed", range(2))
def test_one_mask_gives_one_answer(model, back_end, seed, tmp_path, write_geotiff, monkeypatch):
    rng = np.random.default_rng(seed)
    pixels, mask = make_seedlings(SHAPE, n_plants=40, random_state=seed)
    mask = np.roll(mask, rng.integers(1, 4, 2), (0, 1))  # So that no score is 1.
    predicted = model.predict(pixels) == model.classes_[0 if model.names else 1]
    path = write_geotiff(pixels, tiled=True)
    image = {"memory": pixels, "dask": da.from_array(pixels, (100, 120, 3))}.get(back_end, path)
    image = rioxarray.open_rasterio(path).load() if back_end == "xarray" else image
    layouts = write_layouts(mask, tmp_path, write_geotiff)
    if back_end not in ("memory", "dask"):
        layouts |= write_georeferenced_layouts(mask, write_geotiff)
    monkeypatch.setattr(mask_module, "_BAND_PIXELS", 2**14)
    if back_end == "windows":
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**18)
        monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
        assert io.open_image(path).is_tiled
    trained = []
    for name, layout in layouts.items():
        if name != "palette file" or model.classes_.dtype != np.uint8:  # Its red is not 255.
            check_roles(model, image, layout, mask, predicted, is_scored=back_end != "dask")
        if model.names:
            fitted = PixelClassifier(radius=4, adapt_light=False).fit(image, layout)
            trained.append(fitted.predict_proba(pixels[:40]))
    assert all(np.array_equal(probabilities, trained[0]) for probabilities in trained)


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_mask_of_the_stored_or_upright_pixels_has_one_orientation(
    model, orientation, is_stored, tmp_path
):
    pixels, mask = make_seedlings(SHAPE, n_plants=40, random_state=orientation)
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(path := tmp_path / "a.png", exif=exif)
    Image.fromarray(mask).save(tmp_path / "mask.png", exif=exif)
    upright = io.read_mask(tmp_path / "mask.png", binary=True)
    predicted = model.predict(path) == model.classes_[0 if model.names else 1]
    assert jaccard_score(upright.ravel(), predicted.ravel()) > 0.8
    if is_stored and orientation > 4:
        assert mask.shape != upright.shape
    check_roles(model, path, mask if is_stored else upright, upright, predicted)


def test_region_that_follows_no_edge_is_not_rotated(model, photo, tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(photo[::-2, ::-2]).save(path := tmp_path / "a.png", exif=exif)
    outcomes = []
    for top, left in np.random.default_rng(0).integers(0, 180, (40, 2)):
        region = np.zeros((256, 256), bool)
        region[top : top + 70, left : left + 70] = True
        try:
            actual = measure.CoverMeter(model, region=region).measure(path).counts
        except ValueError as error:
            outcomes.append("EXIF orientation" in str(error))
            continue
        expected = measure.CoverMeter(model, region=region).measure(io.read_image(path)).counts
        assert_array_equal(actual, expected)
    assert all(outcomes)
    assert len(outcomes) <= 4


def test_labelme_file_serves_every_role(field, tmp_path):
    pixels, mask = field[0][1], field[1][1]
    Image.fromarray(mask).save(buffer := standard_io.BytesIO(), "PNG")
    Image.fromarray(pixels).save(tmp_path / "a.png")
    shape = {"label": "plant", "shape_type": "mask", "points": [[0, 0], [1, 1]]}
    shape["mask"] = base64.b64encode(buffer.getvalue()).decode()
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"shapes": [shape], "imagePath": "a.png"}), "utf-16")
    model = PixelClassifier().fit(tmp_path, tmp_path)
    assert model.classes_.tolist() == ["background", "plant"]
    expected = jaccard_score(mask.ravel(), model.predict(pixels).ravel() == "plant", average=None)
    assert measure.evaluate_cover(model, tmp_path, tmp_path)["iou"] == pytest.approx(expected)
    assert model.score(pixels, path) == pytest.approx(expected.mean())
    assert measure.compute_cover(model, pixels, region=path)["pixels"] == [mask.sum()]


@pytest.mark.parametrize("seed", range(20))
def test_window_of_runs_equals_a_slice_of_the_array(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(mask_module, "_BAND_PIXELS", int(rng.integers(1, 200)))
    values = rng.integers(-1, 3, rng.integers(1, 9, 2)).repeat(3, 0).repeat(rng.integers(1, 5), 1)
    mask = read_mask(np.ma.masked_equal(values, 2))
    expected = np.where(np.isin(values, (-1, 2)), -1, np.searchsorted(mask.classes, values))
    assert_array_equal(mask.codes, expected)
    rows = rng.integers(len(values), size=7)
    left, right = np.sort(rng.choice(values.shape[1] + 1, 2, replace=False))
    assert_array_equal(mask.read(rows, range(left, right)), expected[rows, left:right])


def test_value_that_is_no_class_is_refused_in_every_score(field):
    model = PixelClassifier().fit(field[0][0], field[1][0])
    scorers = (
        PixelClassifier.score,
        measure.evaluate_cover,
        metrics.make_pixel_scorer(jaccard_score),
    )
    for scorer in scorers:
        with pytest.raises(ValueError, match="holds 7, which is none of the classes"):
            scorer(model, field[0][0], field[1][0] * 7)
