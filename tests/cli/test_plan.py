"""Input listing, plan validation and the rules for overwriting files."""

import csv
import io as standard_io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg.measure import compute_cover

COVER = "cover photos --model plants.model"
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")


def run_cli(command_line):
    return main(command_line.split())


def read_tree(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def read_column(path, name):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier(names={True: "plant", False: "soil"}).fit(field[0][:2], field[1][:2])


@pytest.fixture(autouse=True)
def photos(in_directory, field, model):
    Path("photos/2024").mkdir(parents=True)
    for name, image in zip(("a.jpg", "b.jpg", "2024/c.png"), field[0], strict=False):
        Image.fromarray(image).save(f"photos/{name}")
    io.save_model(model, "plants.model")


@pytest.mark.parametrize("recursive", ["", "--recursive"])
@pytest.mark.parametrize("command", ["quantize", "segment", "cover --model plants.model"])
def test_input_at_an_output_path_aborts_the_run(command, recursive, capsys):
    Path("photos/2024/c.png").rename("photos/2024/b.png")
    before = read_tree()
    assert run_cli(f"{command} photos -o photos/2024 --force {recursive}") == 1
    message = "is an input" if recursive else "lies among the inputs"
    assert f"{Path('photos/2024/b.png')} {message}" in capsys.readouterr().err
    assert read_tree() == before


@pytest.mark.parametrize(
    ("command_line", "name", "extra_options"),
    [
        (f"{COVER} --report", "r.csv", "--zones 1x2"),
        (f"{COVER} --objects", "r.csv", "--min-size 40"),
        (f"{COVER} --sheet", "s.png", "--zones 1x2"),
        (f"{COVER} --sheet", "s.jpg", "--zones 1x2"),
        ("palette photos -o", "p.gpl", "--colors 1"),
        ("palette photos -o", "p.png", "--colors 1"),
        ("train photos --from-names --name a=green --name b=brown -o", "m.model", "--seed 1"),
    ],
)
def test_file_under_an_input_path_is_replaced_only_if_generated_and_forced(
    command_line, name, extra_options
):
    path = Path("photos/2024", name)
    path.write_bytes(original := Path("photos/2024/c.png").read_bytes())
    assert run_cli(f"{command_line} {path} --force") == 1
    assert path.read_bytes() == original
    path.unlink()
    assert run_cli(f"{command_line} {path}") == 0
    first, inode = path.read_bytes(), path.stat().st_ino
    assert run_cli(f"{command_line} {path}") == 0
    assert run_cli(f"{command_line} {path} {extra_options}") == 1
    assert (path.read_bytes(), path.stat().st_ino) == (first, inode)
    assert run_cli(f"{command_line} {path} {extra_options} --force") == 0
    assert path.read_bytes() != first


def test_files_that_an_input_depends_on_are_not_overwritten(write_geotiff, small_photo, capsys):
    write_geotiff(small_photo[..., :1], "band.tif")
    for name, source in (("inner.vrt", "band.tif"), ("outer.vrt", "inner.vrt")):
        Path(name).write_text(
            '<VRTDataset rasterXSize="100" rasterYSize="80"><SRS>EPSG:32631</SRS>'
            '<GeoTransform>5e5,1,0,5e6,0,-1</GeoTransform><VRTRasterBand dataType="Byte" band="1">'
            f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename>'
            "</SimpleSource></VRTRasterBand></VRTDataset>"
        )
    Path("in.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    Path("out.tif.msk").write_bytes(Path("in.png").read_bytes())
    before = read_tree()
    assert [path.name for path in io.find_dependencies("outer.vrt")] == ["band.tif", "inner.vrt"]
    for command_line in (
        "outer.vrt -o band.tif",
        "in.png -o a.tif --report in.pgw",
        "out.tif.msk -o out.tif",
    ):
        assert run_cli(f"segment {command_line} --force") == 1
        assert "is an input" in capsys.readouterr().err
    assert read_tree() == before


def test_ground_truth_masks_are_not_overwritten_by_predictions(capsys):
    assert run_cli(f"{COVER} -o masks") == 0
    assert run_cli(f"{COVER} --masks masks -o masks --force") == 1
    assert "is an input" in capsys.readouterr().err


@needs_posix
@pytest.mark.parametrize(
    ("link", "destination"),
    [
        ("2024", "../private"),
        ("a.png", "../private/c.png"),
        ("a.png", "../private/new.png"),
        ("r.csv", "../private/c.png"),
    ],
)
def test_nothing_is_written_through_a_link_in_the_output_directory(link, destination, capsys):
    for directory in ("out", "private"):
        Path(directory).mkdir()
    Path("private/c.png").write_text("keep")
    Path("out", link).symlink_to(destination)
    assert run_cli("segment photos -o out --recursive --report out/r.csv --force") == 1
    assert f"out/{link} is a link" in capsys.readouterr().err
    assert read_tree("private") == {Path("private/c.png"): b"keep"}
    assert os.listdir("out") == [link]


@needs_posix
def test_output_directory_may_itself_be_a_link():
    Path("disk").mkdir()
    Path("out").symlink_to("disk")
    assert run_cli("segment photos -o out") == 0
    assert sorted(os.listdir("disk")) == ["a.png", "b.png"]


def test_path_cannot_be_a_file_and_a_directory(capsys):
    Path("photos/2024").rename("photos/a.png")
    assert run_cli("segment photos -o out --recursive") == 1
    assert "both a file and a directory" in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("suffix", ["png", "gif", "tif", "bmp"])
@pytest.mark.parametrize("command", ["quantize", "segment"])
def test_identical_output_succeeds_and_different_output_fails(command, suffix, capsys):
    command_line = f"{command} in.png -o out.{suffix}"
    assert run_cli(command_line) == run_cli(command_line) == 0
    before = read_tree()
    assert run_cli(f"{command_line} --features mean") == 1
    assert "Pass --force" in capsys.readouterr().err
    assert read_tree() == before


def test_report_is_replaced_only_if_it_keeps_every_row_and_column(field):
    Path("photos/bad.jpg").write_text("truncated")
    command_line = f"{COVER} --report r.csv"
    assert run_cli(command_line) == 1
    Image.fromarray(field[0][3]).save("photos/bad.jpg")
    Image.fromarray(field[0][4]).save("photos/d.jpg")
    assert run_cli(command_line) == 0
    assert all(read_column("r.csv", "plant"))
    assert run_cli(f"{command_line} --pixel-size 2") == 0
    assert len(read_column("r.csv", "plant_area")) == 4
    complete = Path("r.csv").read_bytes()
    assert run_cli(command_line) == run_cli(f"{command_line} --pixel-size 3") == 1
    assert run_cli("cover photos/a.jpg --model plants.model --pixel-size 2 --report r.csv") == 1
    assert Path("r.csv").read_bytes() == complete
    for edited in (complete + b'"a note"\r\n', complete.replace(b'"warning"', b'"note","warning"')):
        Path("r.csv").write_bytes(edited)
        assert run_cli(f"{command_line} --pixel-size 2") == 1
        assert Path("r.csv").read_bytes() == edited


def test_generated_masks_overlays_and_sheets_are_skipped_with_a_message(model, capsys, caplog):
    outputs = "-o photos/masks --overlays photos/seen --sheet photos/sheet.jpg"
    assert run_cli(f"{COVER} {outputs}") == 0
    assert run_cli("segment photos -o photos") == 0
    for suffix in ("gif", "tif"):
        io.save_label_image(model, "photos/a.jpg", f"photos/labels.{suffix}")
    capsys.readouterr()
    assert run_cli(f"{COVER} --recursive --report r.csv") == 0
    expected = [Path("photos", name) for name in ("2024/c.png", "a.jpg", "b.jpg")]
    assert list(map(Path, read_column("r.csv", "file"))) == expected
    errors = capsys.readouterr().err
    for name in ("masks/a.png", "seen/b.png", "sheet.jpg", "a.png", "labels.gif", "labels.tif"):
        assert str(Path("photos", name)) in errors
    assert list(map(Path, compute_cover(model, "photos")["file"])) == expected[1:]
    assert "earlier output of colorseg: a.png, b.png, labels.gif" in caplog.text
    assert run_cli("train photos --masks photos/masks -o again.model") == 0
    assert "from 2 images" in capsys.readouterr().out


def test_quantized_images_are_skipped_only_in_the_output_directory():
    command_line = "quantize photos --recursive -o photos/small"
    assert run_cli(command_line) == 0
    first = read_tree()
    assert run_cli(command_line) == 0
    assert read_tree() == first
    assert run_cli(f"{COVER} --recursive --report r.csv") == 0
    assert len(read_column("r.csv", "file")) == 6
    assert run_cli("quantize photos/small -o .") == 0
    assert Path("b.png").exists()


@needs_posix
def test_listing_gives_each_entry_one_outcome():
    Path("photos/.hidden.png").touch()
    Path("photos/a.cr2").touch()
    Path("photos/linked").symlink_to("2024")
    paths, skipped, errors = io.list_directory("photos")
    assert ([path.name for path in paths], errors) == (["a.jpg", "b.jpg"], {})
    assert {path.name: reason for path, reason in skipped.items()} == {
        ".hidden.png": "as hidden",
        "2024": "as a subdirectory in a run that is not recursive",
        "a.cr2": "with no image suffix",
        "linked": "as a link to a directory",
    }
    full_listing = io.list_directory("photos", select="all", recursive=True)
    assert full_listing == (sorted(Path("photos").rglob("*")), {}, {})
    with pytest.raises(FileNotFoundError):
        io.find_images("absent")


def test_unreadable_directory_is_a_failed_row(monkeypatch, capsys):
    iterdir = Path.iterdir

    def deny_access(path):
        if path.name == "2024":
            raise PermissionError(13, "Permission denied", str(path))
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", deny_access)
    assert run_cli(f"{COVER} --recursive --report r.csv") == 1
    assert "2024: Permission denied" in capsys.readouterr().err
    assert list(map(bool, read_column("r.csv", "plant"))) == [False, True, True]


@pytest.mark.parametrize("crs", ["EPSG:32651+4326", "+proj=ob_tran +o_proj=longlat +o_lat_p=40"])
def test_crs_in_a_sidecar_is_written_resumed_and_removed(write_geotiff, small_photo, crs):
    with rasterio.open(write_geotiff(small_photo, crs=crs)) as source:
        expected = source.crs
    command_line = "segment mosaic.tif -o out/labels.tif"
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        assert run_cli(command_line) == run_cli(command_line) == 0
    with rasterio.open("out/labels.tif") as output:
        assert output.crs == expected
    assert io.find_sidecars("out/labels.tif") == [Path("out/labels.tif.aux.xml")]
    Path("out/labels.tif").unlink()
    assert run_cli("segment in.png -o out/labels.tif") == 1
    assert run_cli("segment in.png -o out/labels.tif --force") == 0
    assert os.listdir("out") == ["labels.tif"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
def test_any_file_name_is_printed_on_any_console(encoding, monkeypatch):
    for name in ("pole_\u017c.jpg", os.fsdecode(b"caf\xe9.jpg"), "\x1b[2J\n.jpg"):
        Path("photos", name).write_bytes(Path("photos/a.jpg").read_bytes())
        Path("photos", f"{name}.png").write_text("truncated")
    streams = {
        n: standard_io.TextIOWrapper(standard_io.BytesIO(), encoding) for n in ("out", "err")
    }
    for name, stream in streams.items():
        monkeypatch.setattr(sys, f"std{name}", stream)
    assert run_cli(COVER) == 1
    for stream in streams.values():
        text = stream.buffer.getvalue().decode(encoding)
        assert "caf\\udce9.jpg" in text
        assert "\\x1b[2J\\n.jpg" in text
        assert ("pole_\u017c" if encoding == "utf-8" else "pole_\\u017c") in text


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
def test_geotiff_with_non_utf8_name_raises_descriptive_error(write_geotiff):
    path = write_geotiff(np.zeros((8, 8, 3), np.uint8)).rename(os.fsdecode(b"caf\xe9.tif"))
    with pytest.raises(ValueError, match="not valid UTF-8"):
        io.read_image(path)
