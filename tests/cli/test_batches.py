import csv
import os
from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
from PIL import Image

from sklearn_colorseg._cli.main import main
from sklearn_colorseg._cli.writing import Writer
from sklearn_colorseg.measure import CoverMeter

parametrize_shared = pytest.mark.parametrize("shared", ["", "--shared"])


@pytest.fixture(autouse=True)
def input_images(in_directory, field):
    Path("d").mkdir()
    for name, image in zip("bcd", field[0], strict=False):
        Image.fromarray(image).save(f"d/{name}.jpg")


def run_cli(command_line):
    return main(command_line.split())


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def run_until_second_file(monkeypatch, command_line):
    create = Writer.create

    def interrupt(self, target, *arguments, **options):
        if target.name == "c.png":
            raise KeyboardInterrupt
        return create(self, target, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "create", interrupt)
        assert run_cli(f"{command_line} --jobs 1") == 130


@parametrize_shared
def test_interrupted_batch_resumes_with_complete_report(shared, monkeypatch):
    command_line = f"segment d -o out --report out/report.csv {shared}"
    run_until_second_file(monkeypatch, command_line)
    assert os.listdir("out") == ["b.png"]
    assert run_cli(command_line) == 0
    resumed = read_directory("out")
    assert run_cli(f"{command_line} --force") == 0
    assert read_directory("out") == resumed
    assert len(resumed) == 4


def test_report_is_not_written_if_it_would_omit_a_valid_file(monkeypatch, capsys):
    run_until_second_file(monkeypatch, "quantize d -o out")
    first = read_directory("out")["b.png"]
    assert run_cli("quantize d -o out --colors 3 --report report.csv") == 1
    assert read_directory("out")["b.png"] == first
    assert not Path("report.csv").exists()
    assert "report.csv is not written" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("--shared", "in.png --shared"),
        ("--shared", "--shared --radius 3"),
        ("--shared", ""),
        ("", "--shared"),
    ],
)
def test_shared_output_directory_rejects_a_different_model(first, second, monkeypatch, capsys):
    run_until_second_file(monkeypatch, f"segment d -o out {first}")
    before = read_directory("out")
    assert run_cli(f"segment -o out d {second}") == 1
    assert "another model" in capsys.readouterr().err
    assert read_directory("out") == before
    assert run_cli(f"segment -o out d {second} --force") == 0


def test_force_does_not_mix_old_and_new_outputs(monkeypatch, capsys):
    assert run_cli("segment d -o out --shared") == 0
    assert run_cli("segment in.png -o out --shared --force") == 1
    assert "Move it away" in capsys.readouterr().err
    before = read_directory("out")
    run_until_second_file(monkeypatch, "segment d -o out --shared --classes 3 --force")
    assert read_directory("out") == before


@parametrize_shared
def test_outputs_in_input_directory_are_not_read_as_inputs(shared):
    Image.new("P", (9, 9)).save("d/b.png")
    assert run_cli(f"segment d -o d {shared}") == 0
    first_outputs = read_directory("d")
    for force in ("", "--force"):
        assert run_cli(f"segment d -o d {shared} {force}") == 0
        assert read_directory("d") == first_outputs
    assert {"b_jpg.png", "b_png.png", "c.png", "d.png"} < set(first_outputs)
    with Image.open("d/c.png") as image:
        image.verify()


@pytest.mark.parametrize(("n_bands", "dtype"), [(5, "u1"), (3, "f4")])
def test_incompatible_first_file_does_not_affect_other_files(n_bands, dtype, rng, capsys):
    assert run_cli("segment d -o alone --shared") == 0
    incompatible = (rng.random((40, 40, n_bands)) * 20).astype(dtype)
    tifffile.imwrite("d/a.tif", incompatible, photometric="minisblack", planarconfig="contig")
    assert run_cli("segment d -o out --shared") == 1
    assert ("a.tif: it has 5 bands" if n_bands == 5 else "a.tif: ") in capsys.readouterr().err
    assert read_directory("out") == read_directory("alone")


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
@parametrize_shared
def test_symlink_gets_own_output_and_pipe_is_reported(shared, capsys):
    os.symlink("b.jpg", "d/link.jpg")
    os.mkfifo("d/pipe.png")
    assert run_cli(f"quantize d d/../d/b.jpg -o out --report report.csv --colors 1 {shared}") == 1
    assert "pipe.png is not a regular file" in capsys.readouterr().err
    with open("report.csv", encoding="utf-8-sig") as file:
        outputs = [Path(row["output"]).name for row in csv.DictReader(file) if not row["warning"]]
    assert outputs == sorted(os.listdir("out")) == ["b.png", "c.png", "d.png", "link.png"]


def test_only_a_large_part_of_a_batch_gets_threads_of_its_own(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index, side in enumerate([200] + [16] * 20):
        Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)).save(
            f"photos/{index}.png"
        )
    thread_counts = {}
    measure = CoverMeter.measure

    def record_thread_count(self, image, *args, **kwargs):
        thread_counts[Path(image).stem] = joblib.effective_n_jobs(None)
        return measure(self, image, *args, **kwargs)

    monkeypatch.setattr(CoverMeter, "measure", record_thread_count)
    assert run_cli("cover photos --name plant=green --name soil=brown --jobs 4") == 0
    assert thread_counts == {"0": 4} | {str(index): 1 for index in range(1, 21)}
