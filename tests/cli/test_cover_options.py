"""Test the options of ``cover`` on flat colours, which the model labels without error."""

import csv
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image
from skimage.draw import disk
from skimage.measure import label, regionprops

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main

COLORS = np.uint8([(240, 240, 240), (50, 140, 50), (150, 80, 30)])
LABELS = np.zeros((80, 120), np.uint8)
# Leaves of 2,000 and 2,400 pixels. The lesions of 100 and 4 pixels are far from the paper.
LABELS[10:60, 10:50] = LABELS[15:75, 70:110] = 1
LABELS[30:40, 25:35] = LABELS[44:46, 90:92] = 2


def run_cover(options, inputs="photos"):
    return main(f"cover {inputs} --model leaves.model {options}".split())


def read_rows(path="cover.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_numbers(column, path="cover.csv"):
    return [float(row[column]) if row[column] else None for row in read_rows(path)]


def read_printed_rows(capsys):
    return [line.split() for line in capsys.readouterr().out.splitlines()]


def write_image(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


@pytest.fixture(scope="module")
def model():
    names = {1: "leaf", 2: "lesion", 0: "paper"}
    return PixelClassifier(radius=0, adapt_light=False, names=names).fit(COLORS[LABELS], LABELS)


@pytest.fixture(autouse=True)
def _write_inputs(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    io.save_model(model, "leaves.model")
    write_image("photos/a.png", COLORS[LABELS])


@pytest.mark.parametrize("grid", ["2x3", "2X3"])
def test_zones_grid_is_numbered_row_by_row(grid):
    assert run_cover(f"--zones {grid} --report cover.csv") == 0
    assert read_numbers("zone") == [1, 2, 3, 4, 5, 6]
    for value, name in enumerate(["paper", "leaf", "lesion"]):
        expected = np.equal(LABELS, value).reshape(2, 40, 3, 40).mean(axis=(1, 3))
        assert_allclose(read_numbers(name), expected.ravel())


def test_zones_mask_gives_a_row_for_each_number_and_is_a_protected_input(capsys):
    zones = np.zeros(LABELS.shape, np.uint8)
    zones[:, :50], zones[:, 60:] = 200, 4
    write_image("photos/pots.png", zones)
    assert run_cover("--zones photos/pots.png --report cover.csv") == 0
    assert read_numbers("zone") == [4, 200]
    assert read_numbers("pixels") == [4800, 4000]
    assert_allclose(read_numbers("lesion"), [4 / 4800, 100 / 4000])
    assert run_cover("--zones photos/pots.png --sheet photos/pots.png --force") == 1
    assert "is an input" in capsys.readouterr().err


def test_zones_geojson_gives_named_rows():
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, 0], [x + 60, 0], [x + 60, 80], [x, 80], [x, 0]]],
            },
        }
        for name, x in {"right": 60, "left": 0, "outside": 500}.items()
    ]
    Path("plots.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    assert run_cover("--zones plots.geojson --report cover.csv") == 0
    assert [row["zone"] for row in read_rows()] == ["right", "left", "outside"]
    assert read_numbers("leaf") == pytest.approx([2396 / 4800, 1900 / 4800, None])
    assert [row["warning"] for row in read_rows()] == ["", "", "the zone lies off the image"]


def test_ignore_removes_classes_from_the_shares():
    assert run_cover("--ignore paper --report cover.csv") == 0
    assert "paper" not in read_rows()[0]
    assert read_numbers("pixels") == [4400]
    assert_allclose(read_numbers("lesion"), [104 / 4400])
    assert run_cover("--ignore paper --ignore leaf --report lesions.csv") == 0
    assert read_numbers("pixels", "lesions.csv") == [104]


def test_object_zones_give_the_severity_of_each_leaf():
    assert run_cover("--ignore paper --zones objects --report cover.csv --objects objects.csv") == 0
    assert read_numbers("pixels") == [2000, 2400]
    assert_allclose(read_numbers("lesion"), [100 / 2000, 4 / 2400])
    objects = {(row["zone"], row["class"], float(row["area"])) for row in read_rows("objects.csv")}
    assert objects == {
        ("1", "leaf", 1900),
        ("1", "lesion", 100),
        ("2", "leaf", 2396),
        ("2", "lesion", 4),
    }


def test_objects_table_matches_regionprops_for_each_file():
    labels_by_file = {"a.png": LABELS, "b.png": LABELS[20:, ::-1]}
    write_image("photos/b.png", COLORS[labels_by_file["b.png"]])
    assert run_cover("--objects objects.csv --pixel-size 0.5") == 0
    for file, labels in labels_by_file.items():
        for value, name in (1, "leaf"), (2, "lesion"):
            rows = [
                row
                for row in read_rows("objects.csv")
                if (Path(row["file"]).name, row["class"]) == (file, name)
            ]
            regions = regionprops(label(labels == value))
            assert_allclose(
                [
                    [float(r[key]) for key in ("area", "centroid_row", "centroid_column")]
                    for r in rows
                ],
                [[region.area / 4, *region.centroid] for region in regions],
            )
            assert [row["touches_border"] for row in rows] == [str(r.bbox[0] == 0) for r in regions]
            assert [json.loads(row["color"]) for row in rows] == [COLORS[value].tolist()] * 2


@pytest.mark.parametrize(
    ("min_size", "expected"),
    [("4", [4, 100, 1900, 2396]), ("5", [100, 1900, 2400]), ("0.02", [2000, 2400])],
)
def test_min_size_merges_small_objects_into_their_neighbor(min_size, expected):
    assert run_cover(f"--ignore paper --objects objects.csv --min-size {min_size}") == 0
    assert sorted(read_numbers("area", "objects.csv")) == expected


@pytest.mark.parametrize(("option", "expected_columns"), [("", [53.5]), ("--split", [35, 72])])
def test_split_separates_touching_discs(option, expected_columns):
    labels = np.zeros_like(LABELS)
    labels[disk((40, 35), 20)] = labels[disk((40, 72), 20)] = 1
    write_image("photos/a.png", COLORS[labels])
    outputs = "--report cover.csv --objects objects.csv"
    assert run_cover(f"--ignore paper --zones objects {outputs} {option}") == 0
    assert_allclose(read_numbers("centroid_column", "objects.csv"), expected_columns, atol=0.6)
    assert read_numbers("pixels") == read_numbers("area", "objects.csv")
    assert sum(read_numbers("pixels")) == labels.sum()


@pytest.mark.parametrize(("size", "area", "unit"), [("0.5", 0.25, "mm²"), ("2cm", 4, "cm²")])
def test_pixel_size_adds_areas_to_the_printed_table(size, area, unit, capsys):
    assert run_cover(f"--pixel-size {size} --zones 1x2") == 0
    header, *rows = read_printed_rows(capsys)
    names = ["leaf", "lesion", "paper"]
    assert header == ["file", "zone", *names, *(f"{name}_area" for name in names), "area_unit"]
    for zone, (row, counts) in enumerate(
        zip(rows, [(1900, 100, 2800), (2396, 4, 2400)], strict=True), 1
    ):
        assert row[1:5] == [str(zone), *(f"{count / 4800:.2%}" for count in counts)]
        assert list(map(float, row[5:8])) == [count * area for count in counts]
        assert row[8] == unit


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([0, 1, 2], ""),
        ([9, 5, 7], "--mask-name leaf=5 --mask-name lesion=7 --mask-name paper=9"),
        (
            [(0, 0, 0), (34, 177, 76), (237, 28, 36)],
            "--mask-name leaf=green --mask-name lesion=red",
        ),
    ],
)
def test_masks_add_true_shares_and_print_errors(values, options, capsys):
    truth = LABELS.copy()
    truth[40:50, 25:35] = 2  # 100 lesion pixels that the image does not show.
    write_image("truth/a_mask.png", np.uint8(values)[truth])
    write_image("photos/b.png", COLORS[LABELS])
    assert run_cover(f"--masks truth {options} --report cover.csv") == 0
    assert read_numbers("lesion_true") == pytest.approx([204 / 9600, None])
    assert read_numbers("lesion_iou") == pytest.approx([104 / 204, None])
    error = f"{100 / 9600:.2%}"
    assert read_printed_rows(capsys)[-3:] == [
        ["leaf", f"{4196 / 4296:.3f}", f"+{error}", error, "1"],
        ["lesion", f"{104 / 204:.3f}", f"-{error}", error, "1"],
        ["paper", "1.000", "+0.00%", "0.00%", "1"],
    ]


def test_ignore_value_excludes_mask_pixels():
    truth = LABELS.copy()
    truth[:, 60:] = 255
    write_image("truth/a.png", truth)
    assert run_cover("--masks truth --ignore-value 255 --report cover.csv") == 0
    assert read_numbers("leaf_iou") == [1]
    assert_allclose(read_numbers("leaf_true"), [1900 / 4800])


def test_mask_with_an_unnamed_value_fails_only_its_image(capsys):
    write_image("photos/b.png", COLORS[LABELS])
    write_image("truth/a.png", LABELS * 3)
    write_image("truth/b.png", LABELS)
    assert run_cover("--masks truth --report cover.csv") == 1
    assert "--mask-name" in capsys.readouterr().err
    assert read_numbers("leaf_iou") == [None, 1]


def test_masks_that_match_no_image_are_refused(capsys):
    write_image("truth/x.png", LABELS)
    write_image("truth/y.png", LABELS)
    assert run_cover("--masks truth --report cover.csv") == 1
    assert "No image has a mask in truth" in capsys.readouterr().err
    assert not Path("cover.csv").exists()


@pytest.mark.parametrize("options", ["", "--overlays overlays"])
def test_sheet_shows_every_image_and_is_not_measured_later(options):
    for name, level in ("a", 231), ("b", 243):
        write_image(f"photos/{name}.png", np.full((30, 40, 3), level, np.uint8))
    assert run_cover(f"--ignore paper --sheet photos/all.png {options}") == 0
    with Image.open("photos/all.png") as image:
        sheet = np.array(image)
    for level in 231, 243:  # The captions also contain grey pixels, so count solid rectangles.
        regions = regionprops(label((sheet == level).all(axis=2)))
        assert max(region.area for region in regions) == 30 * 40
    assert run_cover("--report cover.csv") == 0
    assert [Path(row["file"]).name for row in read_rows()] == ["a.png", "b.png"]


def test_sheet_can_be_a_jpeg():
    assert run_cover("--sheet all.jpg") == 0
    with Image.open("all.jpg") as sheet:
        assert sheet.format == "JPEG"
        assert sheet.getexif()[ExifTags.Base.Software].startswith("colorseg")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--zones objects", "--zones='objects' needs --ignore"),
        ("--zones 0x2", "--zones must be a grid"),
        ("--zones 81x2", "finer than"),
        ("--zones absent.geojson", "absent.geojson"),
        ("--ignore sky", "--ignore has 'sky'"),
        ("--ignore leaf --ignore lesion --ignore paper", "--ignore leaves no class"),
        ("--pixel-size 2miles", "--pixel-size must be"),
        ("--objects objects.csv --min-size 1.5", "--min-size must be"),
        ("--min-size 5", "apply only with --objects or --zones objects"),
        ("--split", "apply only with --objects or --zones objects"),
        ("--mask-name leaf=1", "apply only with --masks"),
        ("--ignore-value 0", "apply only with --masks"),
        ("--masks photos --mask-name sky=1", "--mask-name has 'sky'"),
        ("--sheet all.pdf", "--sheet must be a .png or .jpg"),
        ("--overlays seen.gif", "--overlays must be a directory or a .png"),
        ("--bands 0,1,2", "--bands are counted from 1"),
        ("--data-range 0", "--data-range must be a positive number"),
    ],
)
def test_invalid_option_is_named_and_nothing_is_written(options, message, capsys):
    assert run_cover(options, "photos/a.png") == 1
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["leaves.model", "photos"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mask-name white", "give a name and a colour"),
        ("--bands red", "give numbers"),
        ("--name leaf=green", "not allowed with argument --model"),
    ],
)
def test_usage_error_exits_with_status_2(options, message, capsys):
    with pytest.raises(SystemExit) as caught:
        run_cover(options)
    assert caught.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("model_path", "status"), [("leaves.model", 0), ("absent.model", 1)])
def test_main_reads_sys_argv_and_restores_the_sigterm_handler(model_path, status, monkeypatch):
    line = f"colorseg cover photos --model {model_path} --report cover.csv"
    monkeypatch.setattr(sys, "argv", line.split())
    handler = signal.getsignal(signal.SIGTERM)
    assert main() == status
    assert signal.getsignal(signal.SIGTERM) is handler
    assert Path("cover.csv").exists() == (status == 0)
