import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_colorseg import io

COLORS = [[255, 136, 0], [0, 0, 0], [17, 34, 51]]


@pytest.mark.parametrize("suffix", [".gpl", ".hex", ".txt", ".PNG"])
@pytest.mark.parametrize("n_channels", [3, 4])
def test_palette_round_trips_in_order(tmp_path, rng, suffix, n_channels):
    palette = rng.integers(1, 256, (40, n_channels), np.uint8)
    io.save_palette(palette, tmp_path / f"côté{suffix}")
    assert_array_equal(io.load_palette(tmp_path / f"côté{suffix}"), palette, strict=True)


def test_floats_and_greys_are_saved_as_8_bit_rgb(tmp_path):
    io.save_palette(np.array([[0.2], [1.0]]), tmp_path / "a.hex")
    assert (tmp_path / "a.hex").read_text() == "#333333\n#ffffff\n"


@pytest.mark.parametrize(
    "content",
    [
        b"GIMP Palette\nName: x\nColumns: 0\n#\n255 136   0\tOrange 2\n0 0 0\n17 34 51 caf\xe9",
        b"\xef\xbb\xbfGIMP Palette\r\n\r\n255\t136\t0\r\n0 0 0\r\n17 34 51\r\n",
        b"FF8800\r000000\r0x112233\r",
        b'["#f80", "#000", "#123"]',
        b"# Brand colours\n; more\n#ff8800 facade\nblack: #000000;\n1  #112233ff  12.5%\n",
    ],
)
def test_load_palette_accepts_common_text_variants(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    assert io.load_palette(tmp_path / "a.txt").tolist() == COLORS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"GIMP Palette\n1 2 3\n1 2 300", "line 3"),
        (b"GIMP Palette\n1 2 x 4", "line 2"),
        (b"#ff8800\n#ff880", "line 2: '#ff880'"),
        (b"255 128 100", "'255' is not a hex code"),
        (b"10203040", "not a hex code"),
        (b"GIMP Palette\n", "no colours"),
        ("#ff8800".encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_palette_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.gpl").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        io.load_palette(tmp_path / "a.gpl")


def test_load_palette_rejects_photographs_and_lossy_images(tmp_path, photo):
    Image.fromarray(photo).save(tmp_path / "a.png")
    Image.fromarray(np.uint8([COLORS])).save(tmp_path / "a.jpg")
    for name in ("a.png", "a.jpg"):
        with pytest.raises(ValueError, match="not a palette"):
            io.load_palette(tmp_path / name)
