"""Metadata that the formats declare: colour, nodata, disposal, orientation and time."""

import os
import struct

import imagecodecs
import numpy as np
import png
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from sklearn_colorseg import SOFMQuantizer, io
from sklearn_colorseg._files.png_chunks import insert_chunks

RED = (200, 60, 60)
P3_RED_IN_SRGB = (219, 37, 49)  # By a gamma of 2.2, the matrix from P3 to sRGB, and sRGB's curve.
P3_CICP = b"cICP", b"\x0c\x0d\0\1"


@pytest.fixture(scope="module")
def p3_profile():
    primaries = [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]
    options = {"whitepoint": [0.3127, 0.329, 1], "primaries": primaries, "gamma": 2.2}
    return bytes(imagecodecs.cms_profile("rgb", **options))


def make_exif(tags, exif_ifd_tags=None):
    exif = Image.Exif()
    exif.update(tags)
    if exif_ifd_tags:
        exif.get_ifd(0x8769).update(exif_ifd_tags)
    return exif


def quantize_file(source, target):
    io.save_indexed_image(SOFMQuantizer(2).fit(io.read_frames(source)), source, target)


@pytest.mark.parametrize("frame_count", [1, 2])
@pytest.mark.parametrize("profile", ["valid", "damaged", None])
def test_cicp_is_preserved_unless_a_profile_is_applied(tmp_path, p3_profile, profile, frame_count):
    path = tmp_path / "a.png"
    first, *others = (Image.new("RGB", (8, 8), color) for color in [RED, "black"][:frame_count])
    icc_profile = {"valid": p3_profile, "damaged": bytes(200)}.get(profile)
    first.save(path, icc_profile=icc_profile, save_all=bool(others), append_images=others)
    path.write_bytes(insert_chunks(path.read_bytes(), [P3_CICP]))
    quantize_file(path, tmp_path / "b.png")
    expected = P3_RED_IN_SRGB if profile == "valid" else RED
    assert_allclose(io.read_frames(tmp_path / "b.png")[0, 0, 0], expected, atol=1)
    chunks = list(png.Reader(bytes=(tmp_path / "b.png").read_bytes()).chunks())
    assert (P3_CICP in chunks) == (profile != "valid")


@pytest.mark.parametrize(
    ("nodata", "bands", "expected_rows"),
    [
        ((-9999, -32768, None), None, [0, 1]),
        ((-9999, -32768, None), [2], [1]),
        ((-9999, -32768, None), [3], []),
        ((None, -9999, -9999), [1], []),
        ((None, None, 0), None, [2, 3]),
        ((0, 0, 0), [3], [3]),
    ],
)
def test_each_band_has_its_own_nodata(write_geotiff, tmp_path, nodata, bands, expected_rows):
    values = np.int16([[-9999, 5, 5], [5, -32768, 5], [5, 5, 0], [0, 0, 0], [-32768, 5, 5]])
    write_geotiff(values[:, None].repeat(2, axis=1))
    elements = "".join(
        f'<VRTRasterBand dataType="Int16" band="{band}">'
        + f"<NoDataValue>{value}</NoDataValue>" * (value is not None)
        + '<SimpleSource><SourceFilename relativeToVRT="1">mosaic.tif</SourceFilename>'
        f"<SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band, value in enumerate(nodata, 1)
    )
    (tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="2" rasterYSize="5"><SRS>EPSG:32631</SRS>{elements}</VRTDataset>'
    )
    mask = np.ma.getmaskarray(io.read_image(tmp_path / "a.vrt", bands=bands))
    assert np.flatnonzero(mask[:, 0, 0]).tolist() == expected_rows


def write_jpeg_2000(path, mode, color_box=None, padding=0):
    """Write a red image, with other content in its colour box or an XML box before that."""
    Image.new("RGB", (32, 32), RED).convert(mode).save(path)
    content = path.read_bytes()
    header, box = content.index(b"jp2h") - 4, content.index(b"colr") - 4
    color_box = color_box or content[box + 8 : box + 15]
    header_size = int.from_bytes(content[header : header + 4]) + len(color_box) - 7
    xml = struct.pack(">I4s", 8 + padding, b"xml ") + b" " * padding if padding else b""
    parts = content[:header], xml, header_size.to_bytes(4), content[header + 4 : box]
    new_box = struct.pack(">I4s", 8 + len(color_box), b"colr") + color_box
    path.write_bytes(b"".join([*parts, new_box, content[box + 15 :]]))
    return path


@pytest.mark.parametrize("padding", [0, 1000])
@pytest.mark.parametrize("mode", ["RGB", "CMYK", "YCbCr"])
def test_jpeg_2000_color_space_is_converted(tmp_path, mode, padding):
    image = io.read_image(write_jpeg_2000(tmp_path / "a.jp2", mode, padding=padding))
    assert_allclose(image[0, 0], RED, atol=2 * (mode == "YCbCr"))


def test_jpeg_2000_profile_is_applied_and_lab_is_refused(tmp_path, p3_profile):
    path = write_jpeg_2000(tmp_path / "a.jp2", "RGB", b"\2\0\0" + p3_profile)
    assert_allclose(io.read_image(path)[0, 0], P3_RED_IN_SRGB, atol=1)
    with pytest.raises(ValueError, match=r"a\.jp2 has the JPEG 2000 colour space 14"):
        io.read_image(write_jpeg_2000(path, "RGB", b"\1\0\0\0\0\0\x0e"))
    Image.new("RGB", (32, 32), RED).save(tmp_path / "a.j2k")
    assert_array_equal(io.read_image(tmp_path / "a.j2k")[0, 0], RED)


@pytest.mark.parametrize(
    ("disposal", "expected"),
    [(1, (0, 0, 9, 255)), (2, (0, 0, 0, 0)), (3, (*RED, 255)), (4, (*RED, 255))],
)
def test_gif_disposal_method_is_applied(tmp_path, disposal, expected):
    def encode_pixel(disposal, left, index):  # The LZW codes are clear, index and end.
        control = struct.pack("<2s2BH2B", b"!\xf9", 4, disposal << 2, 5, 0, 0)
        data = struct.pack("<2BHB", 2, 2, 4 | index << 3 | 5 << 6, 0)
        return control + b"," + struct.pack("<4HB", left, 0, 1, 1, 0) + data

    header = b"GIF89a" + struct.pack("<2H3B", 2, 1, 0xF0, 0, 0) + bytes((*RED, 0, 0, 9))
    frames = encode_pixel(1, 0, 0) + encode_pixel(disposal, 0, 1) + encode_pixel(1, 1, 0)
    (tmp_path / "a.gif").write_bytes(header + frames + b";")
    assert_array_equal(io.read_frames(tmp_path / "a.gif")[2, 0, 0], expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_animation_is_oriented_and_ignores_a_sidecar(tmp_path, small_photo, suffix, orientation):
    path, exif = tmp_path / f"a.{suffix}", make_exif({274: orientation})
    frames = [Image.fromarray(small_photo) for _ in range(2)]
    frames[1].paste("blue", (5, 10, 30, 20))
    frames[0].save(path, save_all=True, append_images=frames[1:], exif=exif, lossless=True)
    (tmp_path / f"a.{suffix}.aux.xml").write_text("<PAMDataset/>")
    for frame in frames:
        frame.getexif()[274] = orientation
    assert_array_equal(io.read_frames(path), [ImageOps.exif_transpose(frame) for frame in frames])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(("orientation", "expected"), [(3, [300, 150]), (6, [150, 300])])
def test_resolution_follows_the_orientation(tmp_path, small_photo, suffix, orientation, expected):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(small_photo).save(path, dpi=(300, 150), exif=make_exif({274: orientation}))
    quantize_file(path, tmp_path / "b.png")
    with Image.open(tmp_path / "b.png") as output:
        assert np.round(output.info["dpi"]).tolist() == expected


ORIGINAL = {0x9003: "2023:01:02 03:04:05"}
DIGITIZED = {0x9004: "2024:05:06 07:08:09", 0x9012: "+02:00"}


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "sidecar.jpg"])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (ORIGINAL | DIGITIZED, "2023-01-02T03:04:05"),
        (ORIGINAL | DIGITIZED | {0x9011: "-05:00"}, "2023-01-02T03:04:05-05:00"),
        (DIGITIZED | {0x9011: "-05:00"}, "2024-05-06T07:08:09+02:00"),
        (DIGITIZED | {0x9003: "    :  :     :  :  "}, "2024-05-06T07:08:09+02:00"),
        (DIGITIZED | {0x9003: "0000:00:00 00:00:00"}, "2024-05-06T07:08:09+02:00"),
        ({0x9003: "2023:13:45 03:04:05"}, None),
    ],
)
def test_capture_time_has_its_own_offset(tmp_path, name, tags, expected):
    exif = make_exif({305: "Camera 1.0"}, tags)
    Image.new("RGB", (8, 8)).save(tmp_path / name, exif=exif.tobytes())
    (tmp_path / "sidecar.jpg.aux.xml").write_text("<PAMDataset/>")
    assert io.read_metadata(tmp_path / name) == (False, "Camera 1.0", expected)


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs root")
def test_replaced_file_keeps_its_owner_group_and_mode(tmp_path):
    path = tmp_path / "a.csv"
    path.touch()
    os.chown(path, 51, 50)
    path.chmod(0o660)
    io.save_table({"a": [1]}, path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) == (51, 50, 0o100660)
