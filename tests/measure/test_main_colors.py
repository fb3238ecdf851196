import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.distance import cdist
from skimage import data
from skimage.color import deltaE_cie76, rgb2lab

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg.measure import find_main_colors

WHITE, RED, ORANGE, BLUE = (255, 255, 255), (200, 0, 0), (225, 80, 0), (0, 60, 180)


def draw_stripes(width_by_color):
    row = np.uint8(list(width_by_color)).repeat(list(width_by_color.values()), axis=0)
    return row[None].repeat(40, axis=0)


IMAGE = draw_stripes({BLUE: 20, WHITE: 50, RED: 30})


@pytest.mark.parametrize("kind", ["array", "floats", "pillow", "path"])
def test_flat_colors_are_listed_by_descending_share(tmp_path, kind):
    Image.fromarray(IMAGE).save(path := tmp_path / "a.png")
    inputs = {"array": IMAGE, "floats": IMAGE / 255, "pillow": Image.fromarray(IMAGE), "path": path}
    assert find_main_colors(inputs[kind]) == {
        "hex": ["#ffffff", "#c80000", "#003cb4"],
        "rgb": [WHITE, RED, BLUE],
        "share": pytest.approx([0.5, 0.3, 0.2]),
    }


def test_n_colors_merges_the_most_similar_colors_without_averaging_them():
    image = draw_stripes({WHITE: 45, RED: 30, BLUE: 20, ORANGE: 5})
    assert find_main_colors(image)["rgb"] == [WHITE, RED, BLUE, ORANGE]
    table = find_main_colors(image, 3)
    assert table["rgb"] == [WHITE, RED, BLUE]
    assert_allclose(table["share"], [0.45, 0.35, 0.2])
    assert find_main_colors(image, 1)["share"] == [1]


def test_noisy_surface_is_one_color(rng):
    colors = [(200, 40, 40), (40, 60, 180)]
    image = draw_stripes({colors[0]: 70, colors[1]: 30}) + rng.normal(0, 3, (40, 100, 3))
    table = find_main_colors(image.round().astype(np.uint8))
    assert_allclose(table["rgb"], colors, atol=4)
    assert_allclose(table["share"], [0.7, 0.3], atol=0.005)


@pytest.mark.parametrize("ignore", ["white", ["#fff"], [WHITE], np.uint8([WHITE])])
def test_shares_exclude_ignored_colors(ignore):
    table = find_main_colors(IMAGE, ignore=ignore)
    assert table["rgb"] == [RED, BLUE]
    assert_allclose(table["share"], [0.6, 0.4])


def test_ignore_within_is_a_cielab_distance():
    distance = deltaE_cie76(*rgb2lab(np.uint8([RED, ORANGE])))
    image = draw_stripes({BLUE: 50, RED: 30, ORANGE: 20})
    for offset, expected in (-0.5, [BLUE, ORANGE]), (0.5, [BLUE]):
        table = find_main_colors(image, ignore=[RED], ignore_within=distance + offset)
        assert table["rgb"] == expected


@pytest.mark.parametrize(("level", "is_ignored"), [(221, True), (220, False)])
def test_ignoring_white_reaches_grey_221_by_default(level, is_ignored):
    grey = (level,) * 3
    colors = find_main_colors(draw_stripes({RED: 60, grey: 40}), ignore="white")["rgb"]
    assert colors == ([RED] if is_ignored else [RED, grey])


@pytest.mark.parametrize(("alpha", "expected"), [(127, [RED]), (128, [RED, BLUE])])
def test_pixels_under_half_opacity_are_excluded(alpha, expected):
    image = Image.fromarray(draw_stripes({(*RED, 255): 70, (*BLUE, alpha): 30}))
    assert find_main_colors(image)["rgb"] == expected


def test_collection_shares_one_list_of_colors():
    images = [draw_stripes({RED: 80, WHITE: 20}), draw_stripes({BLUE: 50, WHITE: 50})]
    table = find_main_colors(images)
    assert table["rgb"] == [RED, WHITE, BLUE]
    assert_allclose(table["share"], [0.4, 0.35, 0.25], atol=0.02)


def test_quantizer_gives_mean_colors_and_stays_unfitted():
    quantizer = SOFMQuantizer(2, random_state=0)
    image = draw_stripes({(200, 0, 0): 30, (210, 0, 0): 30, BLUE: 40})
    table = find_main_colors(image, quantizer=quantizer)
    assert_allclose(table["rgb"], [(205, 0, 0), BLUE], atol=1)
    assert_allclose(table["share"], [0.6, 0.4])
    assert not hasattr(quantizer, "palette_")


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE, {"n_colors": 0}, "n_colors must be"),
        (IMAGE, {"ignore_within": -1}, "ignore_within must be"),
        (IMAGE, {"ignore": "wite"}, "ignore must be"),
        (IMAGE, {"ignore": [WHITE, RED, BLUE]}, "no colours"),
        (np.zeros((9, 9, 4), np.uint8), {}, "no colours"),
        (IMAGE[..., [0, 1, 2, 0, 1]], {"ignore": "white"}, "ignore needs RGB, not 5 bands"),
    ],
)
def test_invalid_input_is_refused(image, options, message):
    with pytest.raises(ValueError, match=message):
        find_main_colors(image, **options)


@pytest.mark.parametrize(
    ("n_clusters", "n_colors", "expected"), [("auto", 4, 4), (8, 4, 4), (3, 4, 3), (20, None, 20)]
)
def test_n_colors_limits_a_quantizer(small_photo, n_clusters, n_colors, expected):
    table = find_main_colors(small_photo, n_colors, quantizer=SOFMQuantizer(n_clusters))
    assert len(table["hex"]) == expected


@pytest.mark.parametrize("name", ["astronaut", "coffee", "chelsea", "rocket", "shaded grey"])
def test_most_pixels_of_each_share_are_near_their_swatch(name):
    ramp = np.linspace(20, 255, 300).astype(np.uint8)[:, None, None]
    image = np.tile(ramp, (1, 60, 3)) if name == "shaded grey" else getattr(data, name)()
    table = find_main_colors(image)
    distances = cdist(rgb2lab(image).reshape(-1, 3), rgb2lab(np.uint8(table["rgb"])))
    counts = np.bincount(distances.argmin(axis=1))
    assert_allclose(table["share"], counts / counts.sum(), atol=0.01)
    assert (np.bincount(distances.argmin(axis=1), distances.min(axis=1) < 20) > counts / 2).all()


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("size", [36, 60])
@pytest.mark.parametrize("paper", ["white", "black"])
def test_ignored_paper_leaves_only_the_inks(tmp_path, paper, size, suffix):
    inks = [(40, 90, 200), (220, 70, 40)]
    image = Image.new("RGB", (420, 110), paper)
    for left, text, ink in zip((10, 260), ("Meadow", "Mill"), inks, strict=True):
        ImageDraw.Draw(image).text((left, 20), text, ink, ImageFont.load_default(size))
    image.save(path := tmp_path / f"logo.{suffix}")
    assert_allclose(
        find_main_colors(path, ignore=paper)["rgb"], inks, atol=30 if suffix == "jpg" else 0
    )
