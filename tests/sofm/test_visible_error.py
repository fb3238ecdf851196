import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_colorseg import SOFMQuantizer, io


def test_gradient_has_no_bands_at_quality_80():
    ramp = np.linspace((40, 60, 160), (150, 70, 200), 480).round()
    result = SOFMQuantizer(quality=80).fit_transform(np.tile(np.uint8(ramp), (200, 1, 1)))
    assert np.abs(np.diff(result.astype(int), axis=1)).max() <= 3


def test_only_a_gradient_with_too_few_colors_is_dithered(photo):
    corners = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [250, 250, 9]]])
    gradient = np.asarray(Image.fromarray(corners).resize((480, 360), Image.Resampling.BILINEAR))
    for image, is_dithered in ((gradient, True), (photo, False)):
        model = SOFMQuantizer(quality=80).fit(image)
        assert (model.transform(image) != model.palette_[model.labels_]).any() == is_dithered


def test_dark_green_on_black_keeps_its_hue(field, rng):
    mask = field[1][0]
    image = np.uint8(mask[..., None] * [4, 16, 3] + rng.integers(0, 3, (*mask.shape, 3)))
    red, green, _ = SOFMQuantizer(quality=80).fit_transform(image)[mask].mean(axis=0)
    assert green - red > 10


def test_inertia_is_near_the_squared_error(photo):
    model = SOFMQuantizer(16, random_state=0).fit(photo)
    assert model.inertia_ == pytest.approx(
        np.sum((model.transform(photo) - np.float64(photo)) ** 2), 0.05
    )


@pytest.mark.parametrize("dither", [None, "ordered", "floyd-steinberg"])
@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_given_palette_keeps_repeated_and_unused_indices(tmp_path, dither, name):
    palette = np.uint8([[0, 0, 0], [200, 0, 0], [0, 0, 0], [0, 200, 0], [9, 9, 99], [255, 255, 0]])
    indices = np.tile(np.array([1, 3, 5]).repeat(8), (8, 1))
    model = SOFMQuantizer(6, fixed_colors=palette, dither=dither).fit(palette[indices])
    io.save_indexed_image(model, palette[indices], tmp_path / name)
    with Image.open(tmp_path / name) as result:
        assert_array_equal(result, indices)
        assert result.getpalette()[:18] == palette.ravel().tolist()


def test_paint_net_palette_has_alpha_first(tmp_path):
    (tmp_path / "p.txt").write_text("; paint.net Palette File\r\nFF14346B\r\n80D7263D\r\n")
    assert io.load_palette(tmp_path / "p.txt").tolist() == [[20, 52, 107, 255], [215, 38, 61, 128]]
