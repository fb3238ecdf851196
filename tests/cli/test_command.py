import csv
import os
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    SOFMQuantizer,
)
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._files.png_chunks import insert_chunks
from sklearn_colorseg.io import read_image

pytestmark = pytest.mark.usefixtures("in_directory")
parametrize_command = pytest.mark.parametrize("command", ["quantize", "segment"])


def run_cli(command_line):
    return main(command_line.split())


def read_indices(path):
    with Image.open(path) as image:
        assert image.mode == "P"
        return np.asarray(image)


@pytest.mark.parametrize(
    ("command_line", "estimator"),
    [
        ("quantize --colors 5", SOFMQuantizer(5, random_state=0)),
        (
            "quantize --paper --seed 3 --fixed-colors red,rgb(1,2,3)",
            SOFMQuantizer.from_paper(random_state=3, fixed_colors=[[255, 0, 0], [1, 2, 3]]),
        ),
        (
            "quantize --features mean,laplacian --weight 2 --order 4 --color-space oklab",
            make_pipeline(
                LocalFeatures(["mean", "laplacian"], weight=2),
                HilbertSampler(4),
                SOFMQuantizer(color_space="oklab", random_state=0),
            ),
        ),
        ("segment", HierarchicalHistogramClusterer()),
        (
            "segment --classes 3 --spatial-weight 0.7 --radius 2",
            HierarchicalHistogramClusterer(3, spatial_weight=0.7, radius=2),
        ),
    ],
)
def test_output_file_and_printed_table_match_estimator(
    command_line, estimator, small_photo, capsys
):
    assert run_cli(f"{command_line} in.png -o out.png") == 0
    assert_array_equal(read_image("out.png"), estimator.fit_transform(small_photo))
    labels = estimator.predict(small_photo)
    assert_array_equal(read_indices("out.png"), labels)
    shares = [row.split()[-1] for row in capsys.readouterr().out.splitlines()[1:]]
    assert shares == [
        f"{share:.2%}" for share in np.bincount(labels.ravel(), minlength=len(shares)) / 8000
    ]


def test_python_m_matches_main():
    subprocess.run(
        [sys.executable, "-m", "sklearn_colorseg", "quantize", "in.png", "-o", "a.png"], check=True
    )
    run_cli("quantize in.png -o b.png")
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


@pytest.mark.parametrize("suffix", ["png", "gif", "tif", "bmp"])
def test_dithering_is_written_in_each_format(small_photo, suffix):
    assert (
        run_cli(f"quantize in.png -o out.{suffix} --dither floyd-steinberg --dither-strength 0.5")
        == 0
    )
    expected = SOFMQuantizer(
        dither="floyd-steinberg", dither_strength=0.5, random_state=0
    ).fit_transform(small_photo)
    assert_array_equal(read_image(f"out.{suffix}"), expected)


@pytest.mark.parametrize("command", ["quantize --exact-alpha", "segment"])
@pytest.mark.parametrize("n_levels", [1, 2, 5, 256])
def test_transparency_is_kept_exactly(command, small_photo, rng, n_levels):
    alpha = rng.choice(np.linspace(0, 255, n_levels).astype(np.uint8), (80, 100))
    Image.fromarray(np.dstack([small_photo, alpha])).save("alpha.png")
    assert run_cli(f"{command} alpha.png -o out.png") == 0
    assert_array_equal(read_image("out.png")[..., 3], alpha)
    assert run_cli(f"{command} alpha.png -o out.gif") == (n_levels > 2)


def test_more_than_256_colors_are_written_as_truecolor(small_photo):
    assert run_cli("quantize in.png -o out.png --colors 300") == 0
    assert_array_equal(
        read_image("out.png"), SOFMQuantizer(300, random_state=0).fit_transform(small_photo)
    )


@pytest.mark.parametrize("n_channels", [1, 3])
def test_low_contrast_16_bit_palette_entries_stay_distinct(small_photo, n_channels):
    low_contrast = small_photo[..., :n_channels].astype(np.uint16) * 4 + 30000
    imagecodecs.imwrite("flat.png", low_contrast.squeeze())
    assert run_cli("quantize flat.png -o out.png") == 0
    assert_array_equal(
        read_image("out.png"), SOFMQuantizer(random_state=0).fit_transform(low_contrast)
    )
    assert run_cli("segment flat.png -o labels.png") == 0
    assert_array_equal(
        read_indices("labels.png"), HierarchicalHistogramClusterer().fit_predict(low_contrast)
    )


@parametrize_command
@pytest.mark.parametrize(
    ("dtype", "gain"), [("u2", 4), ("u2", 16), ("u2", 64), ("u2", 257), ("i2", 20), ("f4", 1e-3)]
)
def test_sensor_values_and_reflectance_are_scaled_for_display(
    command, small_photo, dtype, gain, capsys
):
    tifffile.imwrite("a.tif", small_photo.astype(dtype) * np.array(gain, dtype), photometric="rgb")
    assert run_cli(f"{command} a.tif -o out.png") == 0
    output = read_image("out.png")
    assert_allclose(output.mean(axis=(0, 1)), small_photo.mean(axis=(0, 1)), rtol=0.08)
    assert f"#{bytes(output[0, 0].tolist()).hex()}" in capsys.readouterr().out


@pytest.mark.parametrize(("is_16_bit", "n_colors"), [(False, 16), (False, 300), (True, 16)])
@pytest.mark.parametrize(
    "chunk", [(b"gAMA", (100000).to_bytes(4, "big")), (b"cICP", b"\x0c\x0d\0\1")]
)
def test_png_gamma_and_cicp_are_preserved(small_photo, chunk, is_16_bit, n_colors):
    image = small_photo + np.uint16([30000]) if is_16_bit else small_photo
    Path("a.png").write_bytes(insert_chunks(imagecodecs.png_encode(image), [chunk]))
    assert run_cli(f"quantize a.png -o out.png --colors {n_colors}") == 0
    assert chunk in png.Reader(bytes=Path("out.png").read_bytes()).chunks()


@parametrize_command
@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("missing.png -o out.png", "missing.png: No such file"),
        ("text.png -o out.png", "text.png is not an image"),
        ("in.png -o out.jpg", "out.jpg is refused"),
        ("in.png -o in.png --force", "is an input"),
        ("in.png -o link.png --force", "is an input"),
        ("in.png -o out.png --report in.png --force", "is an input"),
        ("in.png -o text.png", "Pass --force"),
        ("in.png -o out.png --report text.png", "Pass --force"),
        ("in.png text.png -o out.png", "need an output directory"),
        ("in.png -o text.png/out.png", "text.png"),
        ("in.png -o out.png --max-pixels 100", "more than the limit of 100"),
        ("in.png -o out.png --color-space hsv", "--color-space must be one of"),
        ("in.png -o out.png --features mean --size 0", "--size must be an integer"),
        ("in.png -o out.png --jobs 0", "--jobs must be"),
    ],
)
def test_usage_error_prints_one_line_and_changes_no_file(command, command_line, message, capsys):
    Path("text.png").write_text("notes")
    os.link("in.png", "link.png")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run_cli(f"{command} {command_line}") == 1
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_force_replaces_file_unless_interrupted(monkeypatch):
    Path("out.png").write_text("old")

    def interrupt(path, content):
        with open(path, "wb") as file:
            file.write(content[:20])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", interrupt)
        assert run_cli("quantize in.png -o out.png --force") == 130
    assert sorted(os.listdir()) == ["in.png", "out.png"]
    assert Path("out.png").read_text() == "old"
    assert run_cli("quantize in.png -o out.png --force") == 0
    assert read_indices("out.png").shape == (80, 100)


@parametrize_command
@pytest.mark.parametrize("shared", ["", "--shared"])
def test_batch_continues_after_invalid_file(command, shared, small_photo, capsys):
    Path("many").mkdir()
    names = ["a.png", "A.JPG", "a_png.bmp", "é b.tif"]
    for index, name in enumerate(names):
        image = Image.fromarray(small_photo[10 * index :])
        image.convert("L" if index == 2 else "RGB").save(f"many/{name}")
    Path("many/bad.png").write_text("notes")
    Path("many/notes.txt").write_text("notes")
    assert run_cli(f"{command} many -o out --report report.csv {shared}") == 1
    errors = capsys.readouterr().err
    assert errors.count("bad.png is not an image") == 1
    assert "5/5" in errors

    with open("report.csv", encoding="utf-8-sig", newline="") as file:
        failed_row, *rows = sorted(csv.DictReader(file), key=lambda row: not row["warning"])
    assert "bad.png is not an image" in failed_row["warning"]
    outputs = {Path(row["file"]).name: row["output"] for row in rows}
    assert [len(read_indices(outputs[name])) for name in names] == [80, 70, 60, 50]
    assert len({name.casefold() for name in os.listdir("out")}) == 4
    for row in rows:
        assert float(row["share"]) == pytest.approx(
            np.mean(read_indices(row["output"]) == int(row["class"]))
        )
    palettes = {
        tuple(row["hex"] for row in rows if row["output"] == output) for output in outputs.values()
    }
    assert (len(palettes) == 1) == bool(shared)


@pytest.mark.parametrize("name", ["=1+1.png", "@a.png", "+1.png", "007", "1.5"])
def test_report_escapes_file_names_for_spreadsheets(name):
    os.rename("in.png", name)
    run_cli(f"quantize {name} -o =out.png --report report.csv --colors 1")
    row = Path("report.csv").read_text("utf-8-sig").splitlines()[1]
    assert row.startswith(f'"./{name}","./=out.png",0,')
