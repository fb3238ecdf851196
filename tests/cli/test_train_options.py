import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_colorseg import io
from sklearn_colorseg._cli.main import main

COLORS = np.uint8([(120, 90, 60), (50, 150, 50), (230, 210, 40)])
LABELS = np.zeros((60, 80), np.uint8)
LABELS[5:30, 5:40], LABELS[35:55, 45:75] = 1, 2
IMAGE = COLORS[LABELS]


def run_train(options):
    return main(f"train photos -o plants.model {options}".split())


def write_images(directory, **array_by_name):
    for name, array in array_by_name.items():
        path = Path(directory, f"{name}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path)


def assert_predicts(names):
    assert_array_equal(io.load_model("plants.model").predict(IMAGE), np.array(names)[LABELS])


@pytest.fixture(autouse=True)
def _write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images("photos", a=IMAGE, b=IMAGE[::-1])
    write_images("masks", a=LABELS, b=LABELS[::-1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--name crop=1 --name weed=2", ["background", "crop", "weed"]),
        ("--name plant=1,2 --name soil=0", ["soil", "plant", "plant"]),
        ("--name plant=1 --name plant=2", ["background", "plant", "plant"]),
        ("", ["class 0", "class 1", "class 2"]),
    ],
)
def test_name_maps_mask_values_to_classes(options, expected):
    assert run_train(f"--masks masks {options}") == 0
    assert_predicts(expected)


def test_ignore_value_is_not_a_class(capsys):
    mask = LABELS.copy()
    mask[:, 20:60] = 255
    write_images("masks", a=mask, b=mask[::-1])
    assert run_train("--masks masks --name weed=2 --name crop=1 --ignore-value 255") == 0
    assert_predicts(["background", "crop", "weed"])
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert printed[-3:] == [["weed", "1.000"], ["crop", "1.000"], ["background", "1.000"]]


def test_labelme_files_beside_the_images_train_a_model():
    shapes = [
        {"label": "crop", "shape_type": "rectangle", "points": [[5, 5], [39, 29]]},
        {"label": "weed", "shape_type": "rectangle", "points": [[45, 35], [74, 54]]},
    ]
    fields = {"imageHeight": 60, "imageWidth": 80, "shapes": shapes}
    Path("photos/a.json").write_text(json.dumps(fields))
    assert run_train("--masks photos") == 0
    assert_predicts(["background", "crop", "weed"])


def test_strokes_report_an_iou_on_painted_pixels(capsys):
    layer = np.uint8([(255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255)])[LABELS]
    layer[np.arange(60) % 10 > 3] = 0
    write_images("strokes", a_strokes=layer, b_strokes=layer[::-1])
    assert run_train("--strokes strokes --name soil=red --name crop=green --name weed=blue") == 0
    assert "(2 of 2), on the painted pixels only" in capsys.readouterr().out
    model = io.load_model("plants.model")
    assert (model.predict(IMAGE) == np.array(["soil", "crop", "weed"])[LABELS]).mean() > 0.99


def test_from_names_needs_no_masks(capsys):
    assert run_train("--from-names --name weed=yellow --name crop=green --name soil=brown") == 0
    assert "Its classes are weed, crop, soil." in capsys.readouterr().out
    cover = io.load_model("plants.model").cover(IMAGE)
    assert_allclose([cover["crop"], cover["weed"]], [[875 / 4800], [600 / 4800]], atol=0.002)


@pytest.mark.parametrize("option", ["", "--fixed-light"])
def test_fixed_light_sets_adapt_light(option):
    assert run_train(f"--masks masks {option}") == 0
    model = io.load_model("plants.model")
    assert model.adapt_light == (not option)
    assert_array_equal(model.predict(IMAGE), model.classes_[model.class_order_][LABELS])


def test_seed_is_saved_and_makes_training_repeatable():
    contents = []
    for seed in 5, 5, 6:
        assert run_train(f"--masks masks --seed {seed} --force") == 0
        assert io.load_model("plants.model").random_state == seed
        contents.append(Path("plants.model").read_bytes())
    assert contents[0] == contents[1]


def test_recursive_includes_subdirectories(capsys):
    write_images("photos/june", c=IMAGE)
    write_images("masks/june", c=LABELS)
    for option, image_count in ("", 2), ("--recursive", 3):
        assert run_train(f"--masks masks --force {option}") == 0
        assert f"from {image_count} images" in capsys.readouterr().out


def test_every_unusable_image_is_listed_and_no_model_is_written(capsys):
    tifffile.imwrite(
        "photos/c.tif", IMAGE[..., [0, 1, 2, 0, 1]], photometric="minisblack", planarconfig="contig"
    )
    Path("photos/d.png").write_text("not an image")
    write_images("masks", c=LABELS, d=LABELS)
    assert run_train("--masks masks") == 1
    errors = capsys.readouterr().err
    assert "c.tif: its number of bands is 5, where most have 3" in errors
    assert "d.png" in errors
    assert not Path("plants.model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--masks other", "No image has a mask in other"),
        ("--masks masks --name crop=7", "No mask has 7"),
        ("--masks masks --name crop=1 --name weed=1", "gives 1 to both crop and weed"),
        ("--from-names --name crop=green", "Name the background too"),
        ("--from-names --name crop=1 --name soil=0", "'1' is not a colour"),
    ],
)
def test_invalid_option_is_named_and_no_model_is_written(options, message, capsys):
    write_images("other", x=LABELS)
    assert run_train(options) == 1
    assert message in capsys.readouterr().err
    assert not Path("plants.model").exists()


@pytest.mark.parametrize("options", ["", "--masks masks --from-names", "--masks a --strokes b"])
def test_exactly_one_source_of_labels_is_required(options):
    with pytest.raises(SystemExit) as caught:
        run_train(options)
    assert caught.value.code == 2
