"""Compare exact predictions with true masks that differ from them by known pixels."""

import json

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from PIL import Image

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._input import tiled
from sklearn_colorseg.measure import compute_cover, evaluate_cover, summarize_errors

COLORS = np.uint8([(120, 100, 80), (40, 160, 50), (230, 220, 40)])
PREDICTED, TRUE = np.zeros((2, 40, 50), np.uint8)
PREDICTED[10:30, 10:30] = 1  # 400 pixels, of which 300 are correct.
TRUE[10:30, 15:40] = 1  # 500 pixels.
IMAGE = COLORS[PREDICTED]
PLANT_IOU, SOIL_IOU = 300 / 600, 1400 / 1700


def fit_classifier(labels, names):
    return PixelClassifier(radius=0, adapt_light=False, names=names).fit(COLORS[labels], labels)


def encode_truth(soil, plant):
    return np.uint8([soil, plant])[TRUE]


def assert_matches_truth(table):
    assert_allclose([table["plant_true"], table["soil_true"]], [[0.25], [0.75]])
    assert_allclose([table["plant_iou"], table["soil_iou"]], [[PLANT_IOU], [SOIL_IOU]])


@pytest.fixture(scope="module")
def model():
    return fit_classifier(PREDICTED, {1: "plant", 0: "soil"})


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    ("mask", "mask_names"),
    [
        pytest.param(TRUE, None, id="model names"),
        pytest.param(TRUE > 0, {"plant": True, "soil": False}, id="booleans"),
        pytest.param(TRUE > 0, {"plant": "white", "soil": "black"}, id="1 bit"),
        pytest.param(encode_truth(7, 3), {"plant": 3, "soil": 7}, id="numbers"),
        pytest.param(encode_truth(255, 0), {"plant": "black", "soil": "white"}, id="inverted"),
        pytest.param(encode_truth(255, 0), {"plant": "black"}, id="one unlisted class"),
        pytest.param(
            encode_truth((255, 0, 0), (0, 0, 255)),
            {"plant": (0, 0, 255), "soil": "#ff0000"},
            id="exact colours",
        ),
        pytest.param(
            encode_truth((237, 28, 36), (34, 177, 76)),
            {"plant": "green", "soil": "red"},
            id="similar hues",
        ),
        pytest.param(
            TRUE * np.uint8(1 + (np.arange(50) > 25)), {"plant": [1, 2], "soil": 0}, id="list"
        ),
    ],
)
def test_mask_names_map_values_to_classes(model, tmp_path, mask, mask_names, is_file):
    if is_file:
        Image.fromarray(mask).save(tmp_path / "mask.png")
        mask = tmp_path / "mask.png"
    assert_matches_truth(compute_cover(model, IMAGE, masks=mask, mask_names=mask_names))


def test_packed_colors_of_read_mask_match_color_names(model):
    mask = io.read_mask(Image.fromarray(encode_truth((255, 0, 0), (0, 0, 255))))
    mask_names = {"plant": "blue", "soil": "red"}
    assert_matches_truth(compute_cover(model, IMAGE, masks=mask, mask_names=mask_names))


def test_text_mask_holds_class_names(model):
    assert_matches_truth(compute_cover(model, IMAGE, masks=np.array(["soil", "plant"])[TRUE]))


@pytest.mark.parametrize(
    ("label", "mask_names"), [("plant", {"soil": "background"}), ("leaf", {"plant": "leaf"})]
)
def test_labelme_file_is_a_true_mask(model, tmp_path, label, mask_names):
    shape = {"label": label, "shape_type": "rectangle", "points": [[15, 10], [39, 29]]}
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"imageHeight": 40, "imageWidth": 50, "shapes": [shape]}))
    assert_matches_truth(compute_cover(model, IMAGE, masks=path, mask_names=mask_names))


def test_white_is_true_for_a_boolean_model():
    model = PixelClassifier(radius=0, adapt_light=False).fit(IMAGE, PREDICTED > 0)
    assert_allclose(compute_cover(model, IMAGE, masks=TRUE * 255)["True_iou"], [PLANT_IOU])


@pytest.mark.parametrize("is_file", [False, True])
def test_ignore_value_excludes_pixels_from_the_iou(model, tmp_path, is_file):
    mask = TRUE.copy()
    mask[:, 30:] = 9  # 300 true plant pixels remain, all of them among the 400 predicted.
    Image.fromarray(mask).save(path := tmp_path / "mask.png")
    table = compute_cover(model, IMAGE, masks=path if is_file else mask, ignore_value=9)
    assert_allclose([table["plant_iou"], table["soil_iou"]], [[300 / 400], [800 / 900]])
    assert_allclose(table["plant_true"], [300 / 1200])
    assert_allclose([table["plant"], table["plant_known"]], [[400 / 2000], [400 / 1200]])


def test_unknown_pixels_do_not_count_as_an_error(model):
    partial = PREDICTED.copy()
    partial[:, 30:] = 9
    errors = evaluate_cover(model, [IMAGE, IMAGE], [partial, PREDICTED], ignore_value=9)
    assert errors["bias"] == errors["mean_absolute_error"] == [0, 0]
    assert errors["count"] == [2, 2]
    assert "plant_known" not in compute_cover(model, IMAGE, masks=PREDICTED)


@pytest.mark.parametrize(
    ("masks", "mask_names", "message"),
    [
        (encode_truth(0, 7), None, "holds 7, which is none of the classes"),
        (encode_truth(5, 7), {"plant": 1}, "mask_names"),
        (TRUE[1:], None, "shape"),
        ([TRUE, TRUE], None, "1 images but 2 masks"),
        ([None], None, "No image was compared"),
    ],
)
def test_unusable_masks_are_refused(model, masks, mask_names, message):
    with pytest.raises(ValueError, match=message):
        evaluate_cover(model, IMAGE, masks, mask_names=mask_names)


def test_each_zone_is_compared_separately(model):
    table = compute_cover(model, IMAGE, masks=TRUE, zones=(1, 5))
    assert_allclose(table["plant_true"], TRUE.reshape(40, 5, 10).mean(axis=(0, 2)))
    assert table["plant_iou"] == pytest.approx([None, 0.5, 1, 0, None])


def test_evaluate_cover_matches_numpy_for_three_classes(rng):
    names = {0: "soil", 1: "plant", 2: "flower"}
    predicted, true = rng.integers(0, 3, (2, 4, 30, 40), np.uint8)
    errors = evaluate_cover(fit_classifier(predicted[0], names), COLORS[predicted], true)
    assert errors["class"] == list(names.values())
    assert errors["count"] == [4] * 3
    for value in names:
        is_predicted, is_true = (labels.reshape(4, -1) == value for labels in (predicted, true))
        ious = (is_predicted & is_true).sum(axis=1) / (is_predicted | is_true).sum(axis=1)
        differences = is_predicted.mean(axis=1) - is_true.mean(axis=1)
        assert_allclose(
            [errors[column][value] for column in ("iou", "bias", "mean_absolute_error")],
            [ious.mean(), differences.mean(), np.abs(differences).mean()],
            atol=1e-12,
        )


def test_directories_are_paired_by_name_and_unpaired_images_are_not_compared(model, tmp_path):
    for directory, files in {
        "photos": {"a": IMAGE, "b": IMAGE, "c": IMAGE},
        "masks": {"a_mask": TRUE, "c_mask": PREDICTED},
    }.items():
        (tmp_path / directory).mkdir()
        for name, array in files.items():
            Image.fromarray(array).save(tmp_path / directory / f"{name}.png")
    table = compute_cover(model, tmp_path / "photos", masks=tmp_path / "masks")
    assert table["plant_iou"] == pytest.approx([PLANT_IOU, None, 1])
    assert evaluate_cover(model, tmp_path / "photos", tmp_path / "masks") == {
        "class": ["plant", "soil"],
        "iou": pytest.approx([(PLANT_IOU + 1) / 2, (SOIL_IOU + 1) / 2]),
        "bias": pytest.approx([-0.025, 0.025]),
        "mean_absolute_error": pytest.approx([0.025, 0.025]),
        "count": [2, 2],
    }


@pytest.mark.parametrize("is_windowed", [False, True])
def test_georeferenced_truth_is_aligned_by_its_coordinates(
    model, write_geotiff, rng, monkeypatch, is_windowed
):
    if is_windowed:
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**18)
        monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    predicted, true = rng.integers(0, 2, (2, 300, 520), np.uint8)
    transform = rasterio.Affine(0.01, 0, 5e5 - 0.07, 0, -0.01, 5e6 + 0.07)
    mask_path = write_geotiff(np.pad(true, 7)[..., None], "truth.tif", transform=transform)
    table = compute_cover(model, write_geotiff(COLORS[predicted], tiled=True), masks=mask_path)
    assert_allclose(table["plant_true"], [true.mean()])
    assert_allclose(table["plant_iou"], [(predicted & true).sum() / (predicted | true).sum()])


def test_summarize_errors_skips_blank_cells():
    table = {
        "file": ["a", "b", "c", "d"],
        "plant": [0.5, 0.1, 0.0, 0.9],
        "plant_true": [0.2, 0.2, 0.0, None],
        "plant_iou": [0.4, 0.5, None, None],
        "weed": [0.1, 0.1, 0.1, 0.1],
        "weed_true": [None] * 4,
        "weed_iou": [None] * 4,
        "soil": [0.4, 0.8, 0.9, 0.0],
    }
    assert summarize_errors(table) == {
        "class": ["plant", "weed"],
        "iou": pytest.approx([0.45, None]),
        "bias": pytest.approx([(0.3 - 0.1) / 3, None]),
        "mean_absolute_error": pytest.approx([(0.3 + 0.1) / 3, None]),
        "count": [3, 0],
    }


def test_summarize_errors_has_no_rows_without_masks(model):
    columns = ["class", "iou", "bias", "mean_absolute_error", "count"]
    assert summarize_errors(compute_cover(model, IMAGE)) == {column: [] for column in columns}
