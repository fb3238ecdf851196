"""The library and the command leave every process-wide setting as it was."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import rasterio
from PIL import Image
from threadpoolctl import threadpool_info

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._numeric.overrides import SharedOverride
from sklearn_colorseg.measure import compute_cover


def get_settings():
    names = "", "imagecodecs", "rasterio", "sklearn_colorseg", "tifffile"
    loggers = [(g.level, [*g.filters], [*g.handlers]) for g in map(logging.getLogger, names)]
    gdal = [rasterio.env.get_gdal_config(key) for key in ("GDAL_CACHEMAX", "GDAL_PAM_ENABLED")]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    threads = [pool["num_threads"] for pool in threadpool_info()]
    others = Image.MAX_IMAGE_PIXELS, [*warnings.filters], dict(os.environ), np.geterr()
    return loggers, gdal, handlers, threads, others, sys.stdout.errors


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier().fit(field[0][0], field[1][0])


def test_settings_are_restored(model, field, write_geotiff, tmp_path, monkeypatch):
    paths = [write_geotiff(field[0][0]), tmp_path / "a.png", tmp_path / "absent.png"]
    Image.fromarray(field[0][0]).save(paths[1])
    arguments = ["segment", *map(str, paths), "-o", str(tmp_path / "out")]
    monkeypatch.setattr(sys, "argv", ["colorseg", *arguments])
    assert main() == 1  # Completes the imports, some of which add warning filters.
    monkeypatch.setattr(logging.getLogger("tifffile"), "level", logging.INFO)
    with rasterio.Env(GDAL_CACHEMAX=2**29):
        expected = get_settings()
        PixelClassifier().fit(paths[1], field[1][0])
        assert len(set(compute_cover(model, paths[:2] * 30, n_jobs=2)["True"])) == 1
        assert main() == 1
        assert get_settings() == expected
    assert not logging.getLogger("imagecodecs").filters


def test_override_lasts_from_the_first_entry_to_the_last_exit():
    events = []

    @SharedOverride
    @contextmanager
    def override():
        events.append("set")
        yield
        events.append("restored")

    with override:
        with pytest.raises(KeyError), override:
            raise KeyError
        assert events == ["set"]
    assert events == ["set", "restored"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_child_can_read_after_fork_during_a_geotiff_write(model, field, write_geotiff, monkeypatch):
    path, is_opening, open_dataset = write_geotiff(field[0][0]), threading.Event(), rasterio.open
    cache_size = rasterio.env.get_gdal_config("GDAL_CACHEMAX")

    def open_with_delay(target, *args, **kwargs):
        if args[:1] == ("w",):
            is_opening.set()
            threading.Event().wait(0.3)
        return open_dataset(target, *args, **kwargs)

    def read_in_child():
        assert io.read_image(path).shape == field[0][0].shape
        assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == cache_size

    monkeypatch.setattr(rasterio, "open", open_with_delay)
    child = multiprocessing.get_context("fork").Process(target=read_in_child, daemon=True)
    writer = threading.Thread(target=io.save_label_image, args=(model, path, f"{path}.tif"))
    writer.start()
    assert is_opening.wait(60)
    child.start()
    writer.join()
    child.join(60)
    assert child.exitcode == 0
