import csv
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._files import geotiff
from sklearn_colorseg._input import tiled
from sklearn_colorseg._prediction.binding import segment_image
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.io import _images, read_image
from sklearn_colorseg.metrics import matched_iou

pytestmark = pytest.mark.usefixtures("in_directory")
parametrize_command = pytest.mark.parametrize("command", ["quantize", "segment"])


def run_cli(command_line):
    return main(command_line.split())


def read_labels(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).astype(int).filled(-1)


def add_nodata_border(image, dtype="u1", gain=1, nodata=0):
    mosaic = image.clip(1).astype(dtype) * np.array(gain, dtype)
    mosaic[:, :64] = nodata
    return mosaic


@parametrize_command
@pytest.mark.parametrize(
    ("dtype", "gain", "nodata"), [("u1", 1, 0), ("i2", 30, -9999), ("f4", 1e-3, -10000)]
)
def test_labels_keep_georeference_and_nodata(
    write_geotiff, field, command, dtype, gain, nodata, capsys
):
    path = write_geotiff(add_nodata_border(field[0][0], dtype, gain, nodata), nodata=nodata)
    assert run_cli(f"{command} mosaic.tif -o out.tif") == 0
    with rasterio.open(path) as source, rasterio.open("out.tif") as result:
        assert (result.crs, result.transform) == (source.crs, source.transform)
        assert (result.profile["tiled"], result.profile["compress"]) == (True, "deflate")
        assert_array_equal(result.dataset_mask(), source.dataset_mask())
        assert f"#{bytes(result.colormap(1)[1][:3]).hex()}" in capsys.readouterr().out
    if command == "segment":
        assert matched_iou(field[1][0][:, 64:], read_labels("out.tif")[:, 64:]) > 0.9
    assert sorted(os.listdir()) == ["in.png", "mosaic.tif", "out.tif"]


@pytest.mark.parametrize(
    ("n_colors", "nodata", "dtype"), [(256, None, "u1"), (256, 0, "u2"), (300, 0, "u2")]
)
def test_nodata_is_never_a_label(write_geotiff, small_photo, n_colors, nodata, dtype):
    path = write_geotiff(add_nodata_border(small_photo), nodata=nodata)
    assert run_cli(f"quantize mosaic.tif -o out.tif --colors {n_colors}") == 0
    assert tifffile.imread("out.tif").dtype == dtype
    quantizer = SOFMQuantizer(n_colors, random_state=0).fit(path)
    assert_array_equal(read_labels("out.tif"), quantizer.labels_)
    assert_array_equal(read_image("out.tif")[:, 64:], quantizer.transform(path)[:, 64:])


@parametrize_command
def test_all_nodata_input_gives_all_nodata_output(write_geotiff, command):
    write_geotiff(np.zeros((30, 30, 3), np.uint8), nodata=0)
    assert run_cli(f"{command} mosaic.tif -o out.tif") == 0
    assert (read_labels("out.tif") == -1).all()


@pytest.mark.parametrize("is_windowed", [False, True])
def test_partial_alpha_weights_pixel_counts_in_every_format(
    write_geotiff, is_windowed, monkeypatch
):
    image = np.full((600, 300, 4), 255, np.uint8)
    image[:200] = 200, 0, 0, 51
    write_geotiff(image, tiled=True, photometric="rgb", alpha="yes")
    if is_windowed:
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
        monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    for output in ("out.tif", "out.png"):
        assert run_cli(f"quantize mosaic.tif -o {output} --exact-alpha --report a.csv --force") == 0
        with open("a.csv", encoding="utf-8-sig") as file:
            counts = {row["hex"]: float(row["pixels"]) for row in csv.DictReader(file)}
        assert counts == {"#c80000": 200 * 300 / 5, "#ffffff": 400 * 300}


def test_bands_option_selects_bands(write_geotiff, small_photo):
    image = np.dstack([small_photo, small_photo[::-1, :, :2]])
    write_geotiff(image)
    assert run_cli("quantize mosaic.tif -o out.tif --bands 5,1,2") == 0
    expected = SOFMQuantizer(random_state=0).fit_predict(image[..., [4, 0, 1]])
    assert_array_equal(read_labels("out.tif"), expected)


def test_control_points_and_world_files_georeference_the_output(write_geotiff, small_photo):
    points = [rasterio.control.GroundControlPoint(*p, *p) for p in ((0, 0), (0, 9), (9, 0))]
    write_geotiff(small_photo, gcps=points, transform=None)
    Path("in.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    assert run_cli("quantize . -o out") == 0
    with rasterio.open("out/mosaic.tif") as first, rasterio.open("out/in.tif") as second:
        assert (len(first.gcps[0]), first.gcps[1]) == (3, "EPSG:32631")
        assert second.transform[:6] == (2, 0, 100, 0, -2, 200)


@pytest.mark.parametrize("shared", ["", "--shared"])
def test_directory_run_writes_geotiffs_and_is_repeatable(write_geotiff, small_photo, shared):
    write_geotiff(small_photo)
    for _ in range(2):
        assert run_cli(f"segment . -o out {shared}") == 0
        assert sorted(os.listdir("out")) == ["in.png", "mosaic.tif"]
    Path("out/mosaic.tif.ovr").touch()
    assert run_cli(f"segment . -o out {shared} --classes 7 --force") == 0
    assert sorted(os.listdir("out")) == ["in.png", "mosaic.tif"]


def test_truncated_geotiff_is_detected(write_geotiff, small_photo):
    path = write_geotiff(small_photo)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(OSError, match="disk full"):
        geotiff._check_file_complete(path)


@pytest.mark.parametrize(
    ("command_line", "layout"),
    [
        ("segment", {"tiled": True}),
        ("segment --shared --radius 40 --spatial-weight 0.9", {"compress": "lzw"}),
        ("segment --paper --bin-width 8", {}),
        ("quantize --dither ordered", {"tiled": True, "interleave": "band"}),
    ],
)
def test_large_file_is_processed_in_windows_without_seams(
    write_geotiff, monkeypatch, capsys, command_line, layout
):
    image, mask = make_seedlings((600, 520), n_plants=60)
    path = write_geotiff(add_nodata_border(image), nodata=0, **layout)
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    monkeypatch.setattr(tiled.WindowedImage, "load", None)
    monkeypatch.setattr("sklearn_colorseg._files.image.DEFAULT_MAX_PIXELS", 1000)
    fitted, original_save = [], _images._save_segmentation
    monkeypatch.setattr(
        _images, "_save_segmentation", lambda *a, **k: fitted.append(a[0]) or original_save(*a, **k)
    )
    assert run_cli(f"{command_line} mosaic.tif -o out.tif --report report.csv") == 0
    assert "label mosaic.tif [####" in capsys.readouterr().err

    full_image = read_image(path, max_pixels=10**6)
    labels = read_labels("out.tif")
    assert_array_equal(labels, segment_image(fitted[0], full_image, "transform").labels)
    if command_line == "segment":
        assert matched_iou(mask[:, 64:], labels[:, 64:]) > 0.95
    with open("report.csv", encoding="utf-8-sig") as file:
        counts = [int(row["pixels"]) for row in csv.DictReader(file)]
    assert counts == np.bincount(labels[labels >= 0], minlength=len(counts)).tolist()
    assert run_cli(f"{command_line} mosaic.tif -o other.tif --max-pixels 5000") == 1


def test_lost_georeference_is_reported(write_geotiff, small_photo, capsys):
    write_geotiff(small_photo)
    assert run_cli("segment mosaic.tif -o out.png") == 0
    assert "out.png has lost the georeference" in capsys.readouterr().err
