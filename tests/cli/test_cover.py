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

NAMES = "--name plant=green --name soil=brown"


def run(line):
    return main(line.split())


def report(path="cover.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def plant_shares():
    return [float(row[1]) for row in report()[1:]]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Work in a directory whose photos/ go from bare soil to many plants."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    pairs = [make_seedlings((150, 200), n_plants=n, random_state=n) for n in (0, 4, 20)]
    for number, (image, _) in enumerate(pairs):
        Image.fromarray(image).save(f"photos/{number}.png")
    return pairs


def test_the_report_masks_and_overlays_agree_with_the_truth_and_with_python(photos):
    assert run(f"cover photos {NAMES} --report cover.csv -o masks --overlays seen") == 0
    header, *rows = report()
    assert header == ["file", "plant", "soil", "pixels", "confidence", "warning"]
    assert_allclose(plant_shares(), [mask.mean() for _, mask in photos], rtol=0.1)
    classifier = PixelClassifier(colors={"plant": "green", "soil": "brown"})
    assert compute_cover(classifier, "photos")["plant"] == plant_shares()
    classifier.fit([image for image, _ in photos])
    for (path, plant, soil, *_), (image, _) in zip(rows, photos, strict=True):
        labels, seen = (np.array(Image.open(Path(f, Path(path).name))) for f in ("masks", "seen"))
        named = classifier.predict(image)
        assert_array_equal(labels == 0, named == "plant")
        assert_allclose([float(plant), float(soil)], [1 - labels.mean(), labels.mean()])
        assert_array_equal((seen != image).any(axis=2), labels == 0)


def test_without_a_report_the_table_is_printed_and_a_bad_file_is_passed(capsys):
    Path("photos/bad.png").write_text("no picture")
    assert run(f"cover photos {NAMES}") == 1
    out, errors = capsys.readouterr()
    lines = [line.split() for line in out.splitlines()]
    assert lines[:2] == [["file", "plant", "soil"], [str(Path("photos/0.png")), "0.00%", "100.00%"]]
    assert len(lines) == 4
    assert "bad.png" in errors
    assert os.listdir() == ["photos"]


def test_a_run_resumes_but_never_mixes_two_sets_of_names(capsys):
    line = f"cover photos {NAMES} -o masks --overlays seen"
    assert run(line) == 0
    Path("masks/1.png").unlink()
    assert run(line + " --report cover.csv") == 0
    assert len(report()) == 4
    assert run(line + " --report cover.csv") == 0
    assert run("cover photos --name leaf=green --name soil=brown --report cover.csv") == 1
    assert run("cover photos --name soil=brown --name plant=green -o masks") == 1
    assert "another model" in capsys.readouterr().err


def test_overlays_beside_the_photographs_are_not_measured(photos):
    Path("jpegs").mkdir()
    Image.fromarray(photos[1][0]).save("jpegs/a.jpg")
    for _ in range(2):
        assert run(f"cover jpegs {NAMES} -o masks --overlays jpegs --report cover.csv --force") == 0
        assert len(report()) == 2


def test_typed_names_stay_text():
    line = "cover photos --name =1+1=green --name file=brown --name 1-2=blue --report cover.csv"
    assert run(line) == 0
    assert report()[0][:4] == ["file", "'=1+1", "file_", "'1-2"]
    names = ["@a", "-a", "TRUE", "MARCH1", "Sep-2", "maize 1", "marigold2", "été"]
    io.save_table({name: [name] for name in names}, "cover.csv")
    assert report() == [[f"'{name}" for name in names[:5]] + names[5:]] * 2


def test_a_region_limits_the_measure(photos, capsys):
    bed = np.zeros((150, 200), bool)
    bed[20:, :120] = True
    Image.fromarray(bed).save("photos/bed.png")
    assert run(f"cover photos {NAMES} --region photos/bed.png --report cover.csv -o masks") == 0
    assert_allclose(plant_shares(), [mask[bed].mean() for _, mask in photos], rtol=0.1)
    assert_array_equal(np.array(Image.open("masks/2.png").convert("RGBA"))[..., 3] > 0, bed)
    for wrong, message in ((bed[1:], "bed.png has 200 x 149"), (bed & False, "is empty")):
        Image.fromarray(wrong).save("bed.png")
        assert run(f"cover photos/1.png {NAMES} --region bed.png") == 1
        assert message in capsys.readouterr().err


def test_an_image_with_no_pixel_gets_blank_shares():
    Image.new("RGBA", (9, 9)).save("clear.png")
    assert run(f"cover clear.png {NAMES} --report cover.csv -o masks --overlays seen") == 0
    assert report()[1] == ["clear.png", "", "", "0", "", "no pixel to measure"]


def test_a_grey_image_needs_grey_names(photos, capsys):
    mask = photos[2][1]
    Image.fromarray(np.where(mask, 60, 190).astype("u1")).save("grey.png")
    assert run(f"cover grey.png {NAMES}") == 1
    assert "grey.png is grey" in capsys.readouterr().err
    assert run("cover grey.png --name cell=black --name glass=white --report cover.csv") == 0
    assert_allclose(plant_shares(), mask.mean(), rtol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--name plant=green", "background too"),
        ("--name plant=green --name soil=dirt", "'dirt' is not a colour"),
        ("--name plant=green --name soil=#008000", "both plant and soil"),
        (f"{NAMES} -o out --overlays out/", "both the masks and the overlays"),
        (f"{NAMES} --report photos/0.png --force", "is an input"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert run(f"cover photos {options}") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("how", [NAMES, "--model plants.model"])
def test_a_mosaic_keeps_its_georeference_in_windows_as_it_does_whole(
    how, write_geotiff, monkeypatch
):
    image, mask = make_seedlings((600, 700), n_plants=150)
    Image.fromarray(image).save("taught.png")
    Image.fromarray(mask).save("mask.png")
    if how != NAMES:
        names = "--name plant=white --name soil=black"
        assert run(f"train taught.png --masks mask.png {names} -o plants.model") == 0
    image, bed = image.clip(1), np.ones(mask.shape, bool)
    image[:, :300], bed[550:] = 0, False
    Image.fromarray(bed.astype("u1")).save("bed.tif")
    path = write_geotiff(image, nodata=0, tiled=True)
    line = f"cover {path} {how} --region bed.tif --report cover.csv --force"
    assert run(f"{line} -o whole.tif --overlays whole.png") == 0
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    monkeypatch.setattr(_counting, "_MAX_MOSAIC_OVERLAY_SIDE", 250)
    assert run(f"{line} -o windows.tif --overlays windows.png") == 0

    with rasterio.open(path) as source, rasterio.open("windows.tif") as result:
        assert (result.crs, result.transform) == (source.crs, source.transform)
        is_counted, labels = (source.dataset_mask() > 0) & bed, result.read(1)
        assert_array_equal(result.dataset_mask() > 0, is_counted)
    with rasterio.open("whole.tif") as whole:
        assert (whole.read(1) == labels).mean() >= (0.995 if how == NAMES else 1)
    assert_allclose(plant_shares(), mask[is_counted].mean(), rtol=0.1)
    is_drawn_on = (np.array(Image.open("windows.png")) != image[::3, ::3]).any(axis=2)
    assert_array_equal(is_drawn_on[:, 100:], labels[::3, 300::3] != 1)
