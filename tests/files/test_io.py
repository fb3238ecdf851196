import multiprocessing
import os
import struct
import sys
import threading
import zlib

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg.io import read_image, to_indexed_image


def write_png(path, array, **options):
    with open(path, "wb") as file:
        png.Writer(array.shape[1], array.shape[0], **options).write(
            file, array.reshape(len(array), -1).tolist()
        )
    return path


@pytest.mark.parametrize("suffix", ["png", "PNG", "tif", "bmp", "webp"])
def test_lossless_files_read_exactly(tmp_path, small_photo, suffix):
    path = tmp_path / f"été 1.{suffix}"
    Image.fromarray(small_photo).save(path, lossless=True)
    assert_array_equal(read_image(path), small_photo)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("1", "png"),
        ("1", "tif"),
        ("L", "jpg"),
        ("P", "gif"),
        ("P", "png"),
        ("P", "tif"),
        ("CMYK", "tif"),
        ("CMYK", "jpg"),
        ("RGB", "jpg"),
    ],
)
def test_each_mode_matches_pillow_rgb_conversion(tmp_path, small_photo, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(small_photo).convert(mode).save(path)
    with Image.open(path) as image:
        expected = np.asarray(image.convert("RGB"))
    assert_allclose(np.broadcast_to(read_image(path), expected.shape), expected, atol=1)


@pytest.mark.parametrize("depth", [1, 2, 4, 8, 16])
def test_grey_png_keeps_bit_depth_and_color_key(tmp_path, rng, depth):
    grey = rng.integers(0, 2**depth, (9, 11))
    grey[0, 0] = 1
    image = read_image(
        write_png(tmp_path / "a.png", grey, greyscale=True, bitdepth=depth, transparent=1)
    )
    full_scale = 65535 if depth == 16 else 255
    assert_array_equal(image[..., 0], grey * full_scale // (2**depth - 1))
    assert_array_equal(image[..., 3], (grey != 1) * full_scale)


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("n_channels", [2, 3, 4])
@pytest.mark.parametrize("interlace", [False, True])
def test_color_and_alpha_keep_bit_depth(tmp_path, rng, depth, n_channels, interlace, caplog):
    array = rng.integers(0, 2**depth, (9, 11, n_channels))
    path = write_png(
        tmp_path / "a.png",
        array,
        greyscale=n_channels == 2,
        alpha=n_channels != 3,
        bitdepth=depth,
        interlace=interlace,
    )
    expected = array[..., [0, 0, 0, 1]] if n_channels == 2 else array
    assert_array_equal(read_image(path), expected)
    with Image.open(path) as image:
        assert_array_equal(read_image(image), expected)
    assert SOFMQuantizer().fit(path).n_features_in_ == (1 if n_channels == 2 else 3)
    assert not caplog.records


@pytest.mark.parametrize("depth", [8, 16])
def test_color_key_becomes_transparent(tmp_path, depth):
    array = np.array([[[1, 2, 3], [1, 2, 4]]])
    path = write_png(
        tmp_path / "a.png", array, greyscale=False, bitdepth=depth, transparent=(1, 2, 3)
    )
    assert read_image(path)[0, :, 3].tolist() == [0, 2**depth - 1]


def test_palette_alpha_is_preserved(tmp_path):
    palette = [(9, 9, 9, 0), (200, 0, 0, 100), (0, 0, 200, 255)]
    path = write_png(tmp_path / "a.png", np.array([[0, 1, 2]]), palette=palette, bitdepth=2)
    assert_array_equal(read_image(path)[0], palette)


@pytest.mark.parametrize(
    ("n_channels", "dtype", "options"),
    [
        (3, "u2", {"photometric": "rgb"}),
        (3, "u2", {"photometric": "rgb", "compression": "lzw", "byteorder": ">"}),
        (3, "f4", {"photometric": "rgb"}),
        (1, "u2", {}),
        (4, "u1", {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (8, "u2", {"photometric": "minisblack", "planarconfig": "contig"}),
        (5, "u1", {"photometric": "minisblack", "planarconfig": "separate"}),
    ],
)
def test_high_bit_depth_and_multispectral_tiffs_keep_every_band(
    tmp_path, rng, n_channels, dtype, options
):
    array = (
        rng.random((9, 11, n_channels)) * (1 if dtype == "f4" else np.iinfo(dtype).max)
    ).astype(dtype)
    stored = (
        np.moveaxis(array, 2, 0) if options.get("planarconfig") == "separate" else array.squeeze()
    )
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), array)
    assert SOFMQuantizer().fit(tmp_path / "a.tif").n_features_in_ == n_channels


def test_miniswhite_is_inverted_and_associated_alpha_is_unpremultiplied(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[0, 1000]]), photometric="miniswhite")
    assert read_image(tmp_path / "a.tif").ravel().tolist() == [65535, 64535]
    tifffile.imwrite(
        tmp_path / "b.tif",
        np.uint16([[[100, 200, 300, 13107]]]),
        photometric="rgb",
        extrasamples=["assocalpha"],
    )
    assert read_image(tmp_path / "b.tif").ravel().tolist() == [500, 1000, 1500, 13107]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "deep.tif"])
def test_exif_orientation_is_applied(tmp_path, small_photo, orientation, suffix):
    image, path = Image.fromarray(small_photo), tmp_path / f"a.{suffix}"
    image.getexif()[274] = orientation
    if suffix == "deep.tif":
        tifffile.imwrite(path, small_photo.astype("u2"), extratags=[(274, "H", 1, orientation)])
    else:
        image.save(path, exif=image.getexif(), quality=100, subsampling=0, lossless=True)
    assert_allclose(read_image(path), np.asarray(ImageOps.exif_transpose(image)), atol=5)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("kind", ["rgb", "gray"])
def test_linear_profile_is_converted_to_srgb(tmp_path, dtype, kind):
    options = {"whitepoint": (0.3127, 0.329, 1), "gamma": 1.0}
    if kind == "rgb":
        options["primaries"] = (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)
    full_scale = np.iinfo(dtype).max if dtype[0] == "u" else 1
    ramp = np.linspace(0, 1, 60).reshape((4, 5, 3) if kind == "rgb" else (6, 10)) ** 2
    array = (ramp * full_scale).astype(dtype)
    profile, photometric = imagecodecs.cms_profile(kind, **options), {"rgb": "rgb"}.get(kind)
    tifffile.imwrite(tmp_path / "a.tif", array, iccprofile=profile, photometric=photometric)
    image = read_image(tmp_path / "a.tif")
    assert image.dtype == dtype
    linear = np.atleast_3d(array).astype(float) / full_scale
    expected = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    assert_allclose(image / full_scale, expected, atol=0.006)


@pytest.mark.parametrize("profile", [imagecodecs.cms_profile("srgb"), b"not a profile"])
def test_srgb_or_invalid_profile_leaves_pixels_unchanged(tmp_path, small_photo, profile):
    Image.fromarray(small_photo).save(tmp_path / "a.png", icc_profile=profile)
    assert_array_equal(read_image(tmp_path / "a.png"), small_photo)


@pytest.mark.parametrize("suffix", ["gif", "tif", "png", "webp"])
def test_read_image_rejects_multiple_frames(tmp_path, small_photo, suffix):
    first, second = Image.fromarray(small_photo), Image.fromarray(~small_photo)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="has 2 frames"):
        read_image(tmp_path / f"a.{suffix}")


def test_overviews_are_not_frames(tmp_path, small_photo):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(small_photo)
        tiff.write(small_photo[::2, ::2], subfiletype=1)
    assert_array_equal(read_image(tmp_path / "a.tif"), small_photo)


@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "tif", "bmp", "gif", "webp", "deep.tif", "deep.png"]
)
def test_truncated_file_error_names_the_file(tmp_path, small_photo, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix.startswith("deep"):
        library = tifffile if suffix.endswith("tif") else imagecodecs
        library.imwrite(path, small_photo.astype("u2"))
    else:
        Image.fromarray(small_photo).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"a.{suffix} is damaged or truncated"):
        read_image(path)


def test_missing_and_non_image_file_errors_name_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.png"):
        read_image(tmp_path / "a.png")
    (tmp_path / "a.png").write_text("leaf,soil")
    with pytest.raises(ValueError, match=r"a\.png is not an image"):
        read_image(tmp_path / "a.png")


def write_png_with_declared_size(path, side):
    """Write a PNG whose header declares more pixels than it holds."""
    Image.new("L", (1, 1)).save(path)
    content = path.read_bytes()
    header = content[12:16] + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    return path


def test_pixel_limit_applies_before_decoding_and_is_configurable(tmp_path, monkeypatch):
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(ValueError, match="more than the limit of 1,000,000,000"):
        read_image(write_png_with_declared_size(tmp_path / "huge.png", 40000))
    assert limit == Image.MAX_IMAGE_PIXELS

    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setenv("COLORSEG_MAX_PIXELS", "99")
    for name in ("a.png", "a.tif", "a.gif"):
        Image.new("RGB", (10, 10)).save(tmp_path / name)
        with pytest.raises(ValueError, match="limit of 99"):
            read_image(tmp_path / name)
        assert read_image(tmp_path / name, max_pixels=100).shape == (10, 10, 3)


def test_heic_orientation_is_applied_and_import_error_names_the_extra(
    tmp_path, small_photo, monkeypatch
):
    heif = pytest.importorskip("pillow_heif")
    image = Image.fromarray(small_photo)
    image.getexif()[274] = 6
    image.info["exif"] = image.getexif().tobytes()
    heif.encode(
        "RGB", image.size, image.tobytes(), tmp_path / "a.heic", quality=95, exif=image.info["exif"]
    )
    upright = np.rot90(small_photo, -1).astype(int)
    assert np.abs(read_image(tmp_path / "a.heic") - upright).mean() < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[files\]"'):
        read_image(tmp_path / "a.heic")


def test_internal_error_is_not_reported_as_damaged_file(tmp_path, small_photo, monkeypatch):
    Image.fromarray(small_photo).save(tmp_path / "a.png")
    monkeypatch.setattr("sklearn_colorseg._files.pillow.select_bands", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read_image(tmp_path / "a.png")


def test_bands_are_selected_from_png_and_validated(tmp_path, small_photo):
    Image.fromarray(small_photo).save(tmp_path / "a.png")
    assert_array_equal(read_image(tmp_path / "a.png", bands=[3, 1]), small_photo[..., [2, 0]])
    with pytest.raises(ValueError, match="has no band 4: it has 3"):
        read_image(tmp_path / "a.png", bands=[4])
    for bands in ([0, 1], [], "12", [1.0]):
        with pytest.raises(ValueError, match="counted from 1"):
            read_image(tmp_path / "a.png", bands=bands)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("timeout", [0, 60])
def test_child_can_read_after_fork_during_read(tmp_path, monkeypatch, timeout):
    path, limit, original_open = tmp_path / "a.png", Image.MAX_IMAGE_PIXELS, Image.open
    Image.new("RGB", (4, 4)).save(path)
    reader_started, resume_reader, decoder_lock = (
        threading.Event(),
        threading.Event(),
        threading.Lock(),
    )

    def open_with_delay(file):
        if not reader_started.is_set():
            with decoder_lock:
                reader_started.set()
                resume_reader.wait(0.2 if timeout else 60)
        return original_open(file)

    def check_child_state():
        assert read_image(path).shape == (4, 4, 3)
        assert limit == Image.MAX_IMAGE_PIXELS
        assert decoder_lock.locked() == (not timeout)

    monkeypatch.setattr(Image, "open", open_with_delay)
    monkeypatch.setattr("sklearn_colorseg._files.forking._TIMEOUT_SECONDS", timeout)
    reader = threading.Thread(target=read_image, args=[path])
    reader.start()
    reader_started.wait()
    child = multiprocessing.get_context("fork").Process(target=check_child_state)
    child.start()
    resume_reader.set()
    reader.join()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(("suffix", "levels"), [("png", [0, 7, 130]), ("gif", [0])])
def test_indexed_image_round_trips_colors_and_alpha(tmp_path, small_photo, suffix, levels):
    image = np.dstack([small_photo, np.full((80, 100), 255, np.uint8)])
    image[:, : len(levels), 3] = levels
    quantizer = SOFMQuantizer(5, dither="ordered").fit(image)
    to_indexed_image(quantizer, image).save(tmp_path / f"a.{suffix}")
    saved, visible = read_image(tmp_path / f"a.{suffix}"), image[..., 3] > 0
    assert_array_equal(saved[..., 3], image[..., 3])
    assert_array_equal(saved[visible], quantizer.transform(image)[visible])


def test_indices_equal_labels_and_are_limited_to_256_entries(small_photo):
    quantizer = SOFMQuantizer(256).fit(small_photo)
    assert_array_equal(np.asarray(to_indexed_image(quantizer, small_photo)), quantizer.labels_)
    with pytest.raises(ValueError, match="256 entries"):
        to_indexed_image(SOFMQuantizer(257).fit(small_photo), small_photo)
