import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_colorseg import SOFMQuantizer, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._files.animation import read_animation

pytestmark = pytest.mark.usefixtures("in_directory")


def run_quantize(arguments):
    return main(f"quantize {arguments}".split())


def list_unique_colors(pixels):
    return np.unique(pixels.reshape(-1, pixels.shape[-1]), axis=0).tolist()


@pytest.fixture
def soft_alpha_image(in_directory, small_photo):
    alpha = np.linspace(-60, 400, 100).clip(0, 255).astype(np.uint8)
    image = np.dstack([small_photo, np.tile(alpha, (80, 1))])
    Image.fromarray(image).save("soft.png")
    return image


@pytest.mark.parametrize(
    "options", ["", "--dither floyd-steinberg", "--features mean", "--shared", "--paper"]
)
@pytest.mark.parametrize("n_colors", [16, 256])
def test_soft_alpha_palette_has_at_most_n_colors_entries(soft_alpha_image, n_colors, options):
    assert run_quantize(f"soft.png -o out.png --colors {n_colors} {options}") == 0
    with Image.open("out.png") as image:
        assert image.mode == "P"
        assert len(image.getpalette()) <= 3 * n_colors
    alpha, is_binary_alpha = (
        io.read_image("out.png")[..., 3],
        np.isin(soft_alpha_image[..., 3], (0, 255)),
    )
    assert_array_equal(alpha[is_binary_alpha], soft_alpha_image[is_binary_alpha, 3])
    assert np.abs(alpha - soft_alpha_image[..., 3].astype(int)).mean() < 20


def test_exact_alpha_preserves_alpha_and_weights_shares(soft_alpha_image):
    assert run_quantize("soft.png -o out.png --exact-alpha --report r.csv") == 0
    assert_array_equal(io.read_image("out.png")[..., 3], soft_alpha_image[..., 3])
    with open("r.csv", encoding="utf-8-sig") as file:
        shares = [float(row["share"]) for row in csv.DictReader(file)]
    counts = SOFMQuantizer(random_state=0).fit("soft.png").counts_
    assert_allclose(shares, counts / counts.sum(), atol=1e-5)


@pytest.mark.parametrize("step", [16, 257])
def test_high_bit_depth_colors_and_alpha_are_written_at_8_bits(soft_alpha_image, step):
    image_16_bit = soft_alpha_image * np.uint16([step, step, step, 257])
    tifffile.imwrite("deep.tif", image_16_bit, photometric="rgb", extrasamples=["unassalpha"])
    assert run_quantize("deep.tif -o out.png --colors 200") == 0
    is_visible = soft_alpha_image[..., 3] > 100
    assert np.abs(io.read_image("out.png") - soft_alpha_image.astype(int))[is_visible].mean() < 5


def test_quality_chooses_among_up_to_256_colours():
    assert (
        run_quantize("in.png -o a.png --quality 70")
        == run_quantize("in.png -o b.png --quality 70 --colors 9")
        == 0
    )
    assert 16 < len(list_unique_colors(io.read_image("a.png"))) < 256
    assert len(list_unique_colors(io.read_image("b.png"))) == 9


def test_skip_if_larger_skips_output_that_is_not_smaller(capsys, small_photo):
    Image.fromarray(small_photo).save("tiny.jpg", quality=5)
    assert run_quantize("in.png tiny.jpg -o out --skip-if-larger --colors 64") == 98
    assert [path.name for path in Path("out").iterdir()] == ["in.png"]
    assert "tiny.jpg is skipped" in capsys.readouterr().err
    assert run_quantize("in.png -o one.png --skip-if-larger") == 0


def test_palette_file_fixes_the_output_colors(soft_alpha_image, small_photo, capsys):
    Path("p.hex").write_text("#ffffff\n#00ff00\n#000000\n")
    Image.fromarray(small_photo[..., 0]).save("grey.png")
    assert run_quantize("in.png grey.png soft.png -o out --palette p.hex") == 0
    for name in ("in", "grey"):
        assert Image.open(f"out/{name}.png").getpalette() == [255] * 3 + [0, 255, 0] + [0] * 3
    assert_array_equal(io.read_image("out/soft.png")[..., 3], soft_alpha_image[..., 3])
    assert run_quantize("in.png -o a.png --palette p.hex --colors 2") == 1
    assert "drop --colors" in capsys.readouterr().err


def test_palette_with_alpha_is_used_and_never_overwritten(soft_alpha_image):
    palette = [[0, 0, 0, 255], [200, 200, 200, 100], [255, 255, 255, 255]]
    io.save_palette(palette, "p.png")
    assert run_quantize("soft.png in.png -o out --palette p.png") == 0
    assert list_unique_colors(io.read_image("out/soft.png")) == [[0, 0, 0, 0], *palette]
    assert run_quantize("in.png -o p.png --palette p.png --force") == 1


@pytest.mark.parametrize("suffix", ["gif", "png"])
@pytest.mark.parametrize("dither", ["none", "ordered", "floyd-steinberg"])
@pytest.mark.parametrize("alpha", ["", "cutout", "cutout --exact-alpha"])
def test_animation_keeps_timing_and_does_not_flicker(small_photo, suffix, dither, alpha):
    frames = np.dstack([small_photo, np.full((80, 100), 255, np.uint8)])[None].repeat(4, 0)
    for index, frame in enumerate(frames):
        frame[5:15, 10 * index : 10 * index + 10] = 0, 200, 0, 0 if alpha and index else 255
    first, *others = map(Image.fromarray, frames)
    first.save("clip.png", save_all=True, append_images=others, duration=[20, 50, 50, 90], loop=3)
    options = f"--dither {dither} {alpha.removeprefix('cutout')}"
    assert run_quantize(f"clip.png -o out.{suffix} {options}") == 0
    result = read_animation(Path(f"out.{suffix}"))
    assert result.timing[:2] == ([20, 50, 50, 90], 3)
    assert len(list_unique_colors(result.frames)) <= 16 + ("exact" in alpha)
    assert (result.frames[:, 15:] == result.frames[0, 15:]).all()
    assert np.abs(result.frames[..., :3] - frames[..., :3].astype(int)).mean() < 12
    if alpha:
        assert_array_equal(result.frames[..., 3], frames[..., 3])

    quantizer = SOFMQuantizer(random_state=0, quantize_alpha="exact" not in alpha)
    quantizer.set_params(dither=None if dither == "none" else dither)
    io.save_indexed_image(quantizer.fit(io.read_frames("clip.png")), "clip.png", f"same.{suffix}")
    assert Path(f"same.{suffix}").read_bytes() == Path(f"out.{suffix}").read_bytes()
    assert run_quantize("clip.png -o out.bmp") == 1
