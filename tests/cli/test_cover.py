import csv
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._input import tiled
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.measure import _counting, compute_cover

NAME_OPTIONS = "--name plant=green --name soil=brown"


def run_cli(command_line):
    return main(command_line.split())


def read_report(path="cover.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def read_plant_shares():
    return [float(row[1]) for row in read_report()[1:]]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Change to a temporary directory whose photos/ has images of 0, 4 and 20 plants."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    # The specks are pale green, so the bare soil has none.
    pairs = [
        make_seedlings((150, 200), n_plants=n, n_specks=150 * (n > 0), random_state=n)
        for n in (0, 4, 20)
    ]
    for index, (image, _) in enumerate(pairs):
        Image.fromarray(image).save(f"photos/{index}.png")
    return pairs


def test_report_masks_and_overlays_match_ground_truth_and_python_api(photos):
    assert run_cli(f"cover photos {NAME_OPTIONS} --report cover.csv -o masks --overlays seen") == 0
    header, *rows = read_report()
    assert header == ["file", "plant", "soil", "pixels", "confidence", "warning"]
    assert_allclose(read_plant_shares(), [mask.mean() for _, mask in photos], rtol=0.1)
    classifier = PixelClassifier(colors={"plant": "green", "soil": "brown"})
    assert compute_cover(classifier, "photos")["plant"] == read_plant_shares()
    classifier.fit([image for image, _ in photos])
    for (path, plant, soil, *_), (image, _) in zip(rows, photos, strict=True):
        labels, overlay = (
            np.array(Image.open(Path(f, Path(path).name))) for f in ("masks", "seen")
        )
        predicted = classifier.predict(image)
        assert_array_equal(labels == 0, predicted == "plant")
        assert_allclose([float(plant), float(soil)], [1 - labels.mean(), labels.mean()])
        assert_array_equal((overlay != image).any(axis=2), labels == 0)


def test_table_is_printed_without_report_and_invalid_file_is_skipped(capsys):
    Path("photos/bad.png").write_text("no picture")
    assert run_cli(f"cover photos {NAME_OPTIONS}") == 1
    out, errors = capsys.readouterr()
    lines = [line.split() for line in out.splitlines()]
    assert lines[:2] == [["file", "plant", "soil"], [str(Path("photos/0.png")), "0.00%", "100.00%"]]
    assert len(lines) == 4
    assert "bad.png" in errors
    assert os.listdir() == ["photos"]


def test_run_resumes_and_rejects_different_class_names(capsys):
    command_line = f"cover photos {NAME_OPTIONS} -o masks --overlays seen"
    assert run_cli(command_line) == 0
    Path("masks/1.png").unlink()
    assert run_cli(command_line + " --report cover.csv") == 0
    assert len(read_report()) == 4
    assert run_cli(command_line + " --report cover.csv") == 0
    assert run_cli("cover photos --name leaf=green --name soil=brown --report cover.csv") == 1
    assert run_cli("cover photos --name soil=brown --name plant=green -o masks") == 1
    assert "another model" in capsys.readouterr().err


def test_overlays_in_input_directory_are_not_measured(photos):
    Path("jpegs").mkdir()
    Image.fromarray(photos[1][0]).save("jpegs/a.jpg")
    for _ in range(2):
        assert (
            run_cli(
                f"cover jpegs {NAME_OPTIONS} -o masks --overlays jpegs --report cover.csv --force"
            )
            == 0
        )
        assert len(read_report()) == 2


def test_report_escapes_class_names_for_spreadsheets():
    command_line = (
        "cover photos --name =1+1=green --name file=brown --name 1-2=blue --report cover.csv"
    )
    assert run_cli(command_line) == 0
    assert read_report()[0][:4] == ["file", "'=1+1", "file_", "'1-2"]
    names = ["@a", "-a", "TRUE", "MARCH1", "Sep-2", "maize 1", "marigold2", "été"]
    io.save_table({name: [name] for name in names}, "cover.csv")
    assert read_report() == [[f"'{name}" for name in names[:5]] + names[5:]] * 2


def test_region_restricts_measured_pixels(photos, capsys):
    region = np.zeros((150, 200), bool)
    region[20:, :120] = True
    Image.fromarray(region).save("photos/bed.png")
    assert (
        run_cli(f"cover photos {NAME_OPTIONS} --region photos/bed.png --report cover.csv -o masks")
        == 0
    )
    assert_allclose(read_plant_shares(), [mask[region].mean() for _, mask in photos], rtol=0.1)
    assert_array_equal(np.array(Image.open("masks/2.png").convert("RGBA"))[..., 3] > 0, region)
    for invalid_region, message in (
        (region[1:], "bed.png has shape (149, 200)"),
        (region & False, "is empty"),
    ):
        Image.fromarray(invalid_region).save("bed.png")
        assert run_cli(f"cover photos/1.png {NAME_OPTIONS} --region bed.png") == 1
        assert message in capsys.readouterr().err


def test_fully_transparent_image_gets_empty_shares():
    Image.new("RGBA", (9, 9)).save("clear.png")
    assert (
        run_cli(f"cover clear.png {NAME_OPTIONS} --report cover.csv -o masks --overlays seen") == 0
    )
    assert read_report()[1] == ["clear.png", "", "", "0", "", "no pixel to measure"]


def test_a_grey_image_needs_grey_names(photos, capsys):
    mask = photos[2][1]
    Image.fromarray(np.where(mask, 60, 190).astype("u1")).save("grey.png")
    assert run_cli(f"cover grey.png {NAME_OPTIONS}") == 1
    assert "grey.png is grey" in capsys.readouterr().err
    assert run_cli("cover grey.png --name cell=black --name glass=white --report cover.csv") == 0
    assert_allclose(read_plant_shares(), mask.mean(), rtol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--name plant=green", "background too"),
        ("--name plant=green --name soil=dirt", "'dirt' is not a colour"),
        ("--name plant=green --name soil=#008000", "both plant and soil"),
        (f"{NAME_OPTIONS} -o out --overlays out/", "both the masks and the overlays"),
        (f"{NAME_OPTIONS} --report photos/0.png --force", "is an input"),
    ],
)
def test_invalid_options_print_the_cause(options, message, capsys):
    assert run_cli(f"cover photos {options}") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("model_options", [NAME_OPTIONS, "--model plants.model"])
def test_windowed_mosaic_keeps_georeference_and_matches_in_memory_result(
    model_options, write_geotiff, monkeypatch
):
    image, mask = make_seedlings((600, 700), n_plants=150)
    Image.fromarray(image).save("training.png")
    Image.fromarray(mask).save("mask.png")
    if model_options != NAME_OPTIONS:
        names = "--name plant=white --name soil=black"
        assert run_cli(f"train training.png --masks mask.png {names} -o plants.model") == 0
    image, region = image.clip(1), np.ones(mask.shape, bool)
    image[:, :300], region[550:] = 0, False
    Image.fromarray(region.astype("u1")).save("bed.tif")
    path = write_geotiff(image, nodata=0, tiled=True)
    command_line = f"cover {path} {model_options} --region bed.tif --report cover.csv --force"
    assert run_cli(f"{command_line} -o whole.tif --overlays whole.png") == 0
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    monkeypatch.setattr(_counting, "_MAX_MOSAIC_OVERLAY_SIDE", 250)
    assert run_cli(f"{command_line} -o windows.tif --overlays windows.png") == 0

    with rasterio.open(path) as source, rasterio.open("windows.tif") as result:
        assert (result.crs, result.transform) == (source.crs, source.transform)
        is_counted, labels = (source.dataset_mask() > 0) & region, result.read(1)
        assert_array_equal(result.dataset_mask() > 0, is_counted)
    with rasterio.open("whole.tif") as in_memory:
        assert (in_memory.read(1) == labels).mean() >= (
            0.995 if model_options == NAME_OPTIONS else 1
        )
    assert_allclose(read_plant_shares(), mask[is_counted].mean(), rtol=0.1)
    is_overlaid = (np.array(Image.open("windows.png")) != image[::3, ::3]).any(axis=2)
    assert_array_equal(is_overlaid[:, 100:], labels[::3, 300::3] != 1)
