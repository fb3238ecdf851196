import csv
import os
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._input import tiled
from sklearn_colorseg.datasets import make_seedlings

TRAIN = "train photos --masks masks --name plant=white -o plants.model"


def run_cli(command_line):
    return main(command_line.split())


def measure_cover():
    assert run_cli("cover photos --model plants.model --report cover.csv --force") == 0
    with open("cover.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return {header[i]: [float(row[i]) for row in rows] for i in range(1, header.index("pixels"))}


def parse_ious(text):
    return {name: float(iou) for name, iou in re.findall(r"^(\w+) +(\d\.\d+)$", text, re.M)}


@pytest.fixture(autouse=True)
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("photos", "masks", "strokes"):
        Path(directory).mkdir()
    pairs = [make_seedlings((150, 200), n_plants=15, random_state=n) for n in range(3)]
    for index, (image, mask) in enumerate(pairs):
        Image.fromarray(image).save(f"photos/{index}.png")
        Image.fromarray(mask).save(f"masks/{index}_mask.png")
    return pairs


def test_model_from_masks_measures_cover_and_unpaired_files_are_listed(pairs, capsys):
    Path("masks/2_mask.png").rename("masks/9_mask.png")
    assert run_cli(TRAIN) == 0
    out, errors = capsys.readouterr()
    assert re.search(r"no mask: photos.2.png\n.*no image: masks.9_mask.png", errors)
    overlaps = []
    for (image, mask), (test_image, expected) in (pairs[:2], pairs[1::-1]):
        predicted = PixelClassifier().fit(image, mask).predict(test_image)
        overlaps.append([(predicted & expected).sum(), (predicted | expected).sum()])
    assert_allclose(parse_ious(out)["plant"], np.divide(*np.sum(overlaps, axis=0)), atol=0.002)
    shares = measure_cover()
    assert list(shares) == ["plant", "background"]
    assert_allclose(shares["plant"], [mask.mean() for _, mask in pairs], rtol=0.05)


def test_stroke_colors_are_matched_to_approximate_color_names(pairs):
    layer, mask = np.zeros((150, 200, 4), np.uint8), pairs[0][1]
    layer[::8] = np.where(mask[::8, :, None], (30, 220, 40, 255), (255, 0, 0, 255))
    Image.fromarray(layer).save("strokes/0.png")
    assert run_cli("train photos --strokes strokes --name =1+1=green -o plants.model") == 0
    shares = measure_cover()
    assert list(shares) == ["'=1+1", "red"]
    assert_allclose(shares["'=1+1"], [mask.mean() for _, mask in pairs], rtol=0.1)


def test_model_is_overwritten_only_with_force_and_inputs_never():
    Path("plants.model").write_text("mine")
    assert run_cli(TRAIN) == 1
    assert run_cli("cover photos --model plants.model") == 1
    assert Path("plants.model").read_text() == "mine"
    assert run_cli(TRAIN + " --force") == 0
    assert io.load_model("plants.model").classes_.tolist() == ["background", "plant"]
    assert run_cli(TRAIN + " --force -o masks/0_mask.png") == 1
    assert run_cli("cover photos --model plants.model --report plants.model --force") == 1


def test_mask_shape_mismatch_aborts_training(capsys):
    mask = Image.new("L", (20, 10))
    ImageDraw.Draw(mask).rectangle((0, 0, 9, 9), 255)
    mask.save("masks/1_mask.png")
    assert run_cli(TRAIN) == 1
    assert "1_mask.png has shape (10, 20)" in capsys.readouterr().err
    assert not os.path.exists("plants.model")


@pytest.mark.parametrize("is_mosaic", [False, True])
def test_12_bit_and_8_bit_images_give_equal_cover(pairs, is_mosaic, monkeypatch):
    assert run_cli(TRAIN) == 0
    expected = measure_cover()["plant"]
    Path("photos/0.png").unlink()
    tifffile.imwrite("photos/0.tif", pairs[0][0].astype(np.uint16) * 16, tile=(64, 64))
    if is_mosaic:
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**16)
    assert_allclose(measure_cover()["plant"], expected, rtol=0.01)
    assert run_cli(TRAIN + " --force") == 0
    assert_allclose(measure_cover()["plant"], expected, rtol=0.01)


def test_photograph_is_rejected_as_mask(photo, capsys):
    for name in ("a.png", "b.png"):
        Image.fromarray(photo).save(name)
    assert run_cli("train b.png --masks a.png -o a.model") == 1
    assert "a.png is no mask" in capsys.readouterr().err
    assert run_cli("train a.png --masks a.png -o a.model") == 1
    assert "No image has a mask" in capsys.readouterr().err


def test_single_class_is_rejected(capsys):
    assert run_cli(TRAIN + " --name plant=black") == 1
    assert "only plant" in capsys.readouterr().err


@pytest.mark.parametrize(("dtype", "bands"), [("int16", 1), ("float32", 1), ("int16", [0, 1, 2])])
def test_int16_and_float_models_give_equal_cover_on_uint16(pairs, dtype, bands):
    for index, (image, _) in enumerate(pairs):
        Path(f"photos/{index}.png").unlink()
        tifffile.imwrite(
            f"photos/{index}.tif",
            image[..., bands].astype(dtype) * 20,
            photometric="minisblack" if bands == 1 else "rgb",
        )
    assert run_cli(TRAIN) == 0
    expected = measure_cover()["plant"]
    tifffile.imwrite("photos/0.tif", pairs[0][0][..., bands].astype(np.uint16) * 20)
    assert measure_cover()["plant"] == expected
    assert run_cli(TRAIN + " --force") == 0
    assert_allclose(measure_cover()["plant"], expected, rtol=0.01)


def test_model_stores_its_bands(pairs):
    assert run_cli(f"{TRAIN} --bands 2,1,3") == 0
    assert io.load_model("plants.model").bands_ == [2, 1, 3]
    assert_allclose(measure_cover()["plant"], [mask.mean() for _, mask in pairs], rtol=0.05)
