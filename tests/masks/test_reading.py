"""What is read as stored, what is cleaned, and how masks find their images."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.draw import disk

from sklearn_colorseg import PixelClassifier, io, measure
from sklearn_colorseg._cli.main import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_image(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def save_labelme(path, *shapes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": 60}))
    return path


def make_shape(label, points, shape_type="rectangle", **fields):
    return {"label": label, "points": points, "shape_type": shape_type} | fields


def draw_disc(column, radius=25):
    is_inside = np.zeros((80, 160), bool)
    is_inside[disk((40, column), radius)] = True
    return is_inside


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    "colors",
    [
        [0, 255, 128, 255, 128],
        [0, 100, 50, 200, 150],
        [(0, 0, 0), (255, 0, 0), (128, 0, 0), (0, 255, 0), (0, 128, 0)],
    ],
)
def test_single_rim_value_is_a_class(colors, width):
    labels = np.zeros((80, 160), int)
    for label, column in ((1, 40), (3, 120)):
        labels[ndimage.binary_dilation(draw_disc(column), iterations=width)] = label + 1
        labels[draw_disc(column)] = label
    stored = np.uint8(colors)[labels]
    with warnings.catch_warnings(action="error"):
        mask = io.read_mask(save_image("mask.png", stored))
    assert_array_equal(mask, stored if stored.ndim == 2 else stored @ [65536, 256, 1])


@pytest.mark.parametrize("softening", ["box", "blur"])
def test_several_blends_are_cleaned_and_counted(softening, capsys, field):
    hard = np.uint8(draw_disc(40)) * 255
    soft = (
        ndimage.gaussian_filter(hard, 1) if softening == "blur" else ndimage.uniform_filter(hard, 2)
    )
    blend_count = np.count_nonzero((soft > 0) & (soft < 255))
    with pytest.warns(UserWarning, match=f"mask.png: {blend_count} pixels of soft edges"):
        assert_array_equal(io.read_mask(save_image("mask.png", soft)), np.where(soft > 127, 255, 0))
    save_image("a.png", field[0][0][:80, :160])
    assert main(["train", "a.png", "--masks", "mask.png", "-o", "a.model"]) == 0
    assert f"colorseg: mask.png: {blend_count} pixels" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="soft edges"):
        table = measure.compute_cover(io.load_model("a.model"), "a.png", zones="mask.png")
    assert table["pixels"] == [np.count_nonzero(soft > 127)]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_many_numbered_zones_are_read_as_stored(dtype):
    numbers = np.arange(200, dtype=dtype).reshape(10, 20).repeat(8, 0).repeat(8, 1)
    assert_array_equal(io.read_mask(save_image("zones.png", numbers)), numbers)


def test_labelme_label_without_pixels_is_reported():
    shapes = [
        make_shape("lesion", [[10, 10], [12, 12]]),
        make_shape("leaf", [[5, 5], [20, 20]]),
        make_shape("stem", [], "polygon"),
    ]
    with pytest.warns(UserWarning, match="has no pixels") as records:
        mask = io.read_mask(save_labelme("a.json", *shapes))
    assert [str(record.message).split("'")[1] for record in records] == ["lesion", "stem"]
    assert np.count_nonzero(mask == "leaf") == 16 * 16


def test_labelme_line_has_round_joints():
    points, expected = [(5, 5), (30, 30), (55, 5)], Image.new("1", (60, 40))
    ImageDraw.Draw(expected).line(points, 1, 10, joint="curve")
    mask = io.read_mask(save_labelme("a.json", make_shape("a", points, "linestrip")))
    assert_array_equal(mask == "a", expected)


def test_mask_in_a_subdirectory_pairs_only_with_the_same_directories():
    pixel = np.zeros((1, 1), np.uint8)
    images = [Path(save_image(f"photos/{p}/pot.png", pixel)) for p in ("a/1", "b/1", "a/2", "c")]
    for directory in ("a/1", "b/1", "d"):
        save_image(f"masks/{directory}/pot_mask.png", pixel)
    save_labelme("masks/2/pot.JSON")
    pairs, unpaired_images, unpaired_masks = io.pair_masks(images, "masks")
    assert pairs == {
        images[0]: Path("masks/a/1/pot_mask.png"),
        images[1]: Path("masks/b/1/pot_mask.png"),
        images[2]: Path("masks/2/pot.JSON"),
    }
    assert (unpaired_images, unpaired_masks) == ([images[3]], [Path("masks/d/pot_mask.png")])
    assert not io.pair_masks(images[3:], "masks/a").masks


def test_file_is_never_its_own_mask():
    path = save_image("data/a.png", np.uint8(draw_disc(40)) * 255)
    Path("link.png").symlink_to(path)
    assert not any(io.pair_masks([path], masks).masks for masks in ("data", path, ["link.png"]))
    with pytest.raises(ValueError, match="cannot be its own mask"):
        PixelClassifier().fit(path, "link.png")


def test_command_gives_names_to_labelme_labels():
    image = np.full((40, 60, 3), (120, 90, 60), np.uint8)
    image[5:21, 5:21] = 60, 140, 50
    save_image("data/a.png", image)
    save_labelme("data/a.json", make_shape("leaf", [[5, 5], [20, 20]]))
    assert main(["train", "data", "--masks", "data", "--name", "plant=leaf", "-o", "a.model"]) == 0
    model = io.load_model("a.model")
    assert model.cover(image) == {"plant": [256 / 2400], "background": [2144 / 2400]}
    assert (
        main(
            ["cover", "data", "--model", "a.model", "--masks", "data", "--mask-name", "plant=leaf"]
        )
        == 0
    )
