import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import gaussian_filter

from sklearn_colorseg._masks.reading import MaskOptions
from sklearn_colorseg._masks.reading import read_mask as read_mask_file
from sklearn_colorseg.io import read_mask

STROKE_COLORS = [(34, 177, 76), (237, 28, 36), (0, 0, 0)]


@pytest.fixture
def mask(field):
    return field[1][0]


def test_binary_mask_is_equal_across_formats(tmp_path, mask):
    colors = np.uint8(mask[..., None] * (255, 0, 0))
    colors[:75] = colors[:75, :, ::-1]
    for name, array in {
        "bits.png": mask,
        "bits.tif": mask,
        "grey.png": np.uint8(mask * 255),
        "ones.tif": np.uint8(mask),
        "colours.png": colors,
        "layer.png": np.dstack([colors * 0, np.uint8(mask * 255)]),
        "lossy.jpg": np.uint8(mask * 255),
    }.items():
        Image.fromarray(array).save(tmp_path / name, quality=90)
        assert_array_equal(read_mask(tmp_path / name, binary=True), mask)
    assert_array_equal(read_mask(tmp_path / "bits.png", binary=True, background="white"), ~mask)
    assert np.unique(read_mask(tmp_path / "colours.png")).tolist() == [0, 0x0000FF, 0xFF0000]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_icc_profile_is_not_applied_to_masks(tmp_path, mask, suffix):
    profile = imagecodecs.cms_profile("gray", whitepoint=(0.3127, 0.329, 1), gamma=1.0)
    Image.fromarray(np.uint8(mask)).save(tmp_path / f"a.{suffix}", icc_profile=profile)
    assert_array_equal(read_mask(tmp_path / f"a.{suffix}"), mask)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_palette_mask_matches_background_by_index_or_color(tmp_path, mask, suffix):
    image, path = Image.fromarray(np.uint8(mask)), tmp_path / f"a.{suffix}"
    image.putpalette([68, 1, 84, 253, 231, 37])
    image.save(path)
    assert_array_equal(read_mask(path, binary=True, background=0), mask)
    assert_array_equal(read_mask(path, binary=True, background=(253, 231, 37)), ~mask)
    with pytest.raises(ValueError, match=r"no pixel .* black.*\(68, 1, 84\), \(253, 231, 37\)"):
        read_mask(path, binary=True)
    image.putpalette([200, 200, 200, 7, 7, 7])
    image.save(path)
    assert_array_equal(read_mask(path), np.where(mask, 7, 200))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("value", [0, 255])
def test_single_class_mask_is_accepted(tmp_path, suffix, value):
    Image.new("L", (20, 20), value).save(tmp_path / f"a.{suffix}")
    assert (read_mask(tmp_path / f"a.{suffix}", binary=True) == bool(value)).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.tif"])
def test_lossy_mask_is_cleaned_even_after_resaving_as_png(tmp_path, mask, name):
    Image.fromarray(np.uint8(mask * 255)).save(tmp_path / name, compression="jpeg")
    with Image.open(tmp_path / name) as image:
        image.save(tmp_path / "again.png")
    for path in (tmp_path / name, tmp_path / "again.png"):
        assert np.count_nonzero(read_mask(path, binary=True) != mask) < 0.02 * mask.sum()
        assert np.array_equal(read_mask(path) > 128, read_mask(path, binary=True))
        assert len(np.unique(read_mask(path))) == 2


def test_lossy_mask_keeps_low_contrast_class(tmp_path):
    radius = np.hypot(*np.ogrid[-50:50, -50:50])
    Image.fromarray(np.uint8((radius < 40) * 100 + (radius < 20) * 155)).save(tmp_path / "a.jpg")
    assert_array_equal(read_mask(tmp_path / "a.jpg", binary=True), radius < 40)


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
@pytest.mark.parametrize("padding", [0, 1])
def test_instance_labels_are_not_treated_as_compression_artifacts(tmp_path, name, padding):
    cell = np.pad(np.ones((4, 4), np.uint8), padding)
    objects = np.kron(np.arange(256, dtype=np.uint8).reshape(16, 16), cell)
    Image.fromarray(objects).save(tmp_path / name, lossless=True)
    assert_array_equal(read_mask(tmp_path / name, binary=True), objects > 0)
    assert len(np.unique(read_mask(tmp_path / name))) == 256


def encode_mask(source):
    mask = read_mask_file(source)
    return mask.classes, mask.codes.ravel()


def test_nodata_is_unknown_unless_it_is_zero(write_geotiff):
    labels = np.uint8([[0, 1, 2, 255]])[..., None]
    path = write_geotiff(labels, nodata=255)
    assert read_mask(path).tolist() == [[0, 1, 2, -1]]
    assert read_mask(path, binary=True).tolist() == [[False, True, True, None]]
    classes, codes = encode_mask(path)
    assert (classes.tolist(), codes.tolist()) == ([0, 1, 2], [0, 1, 2, -1])
    path = write_geotiff(np.uint8([[1, 0, 2, 0, 255]])[..., None], nodata=0)
    assert read_mask(path).tolist() == [[1, 0, 2, 0, 255]]
    assert read_mask(path, strokes=True).tolist() == [[1, -1, 2, -1, 255]]


def draw_strokes(brush, width):
    """Return three strokes that cross, and each stroke's visible fraction of every pixel."""
    layer, coverages = Image.new("RGBA", (160, 120)), np.zeros((3, 120, 160))
    lines = [(40, 60, 600, 400), (60, 440, 580, 50), (20, 300, 620, 330)]
    for index, (color, line) in enumerate(zip(STROKE_COLORS, lines, strict=True)):
        shape = Image.new("L", (640, 480))
        ImageDraw.Draw(shape).line(line, 150 if brush == "translucent" else 255, 4 * width)
        shape = shape.resize(layer.size, Image.NEAREST if brush == "hard" else Image.BOX)
        shape = shape.filter(ImageFilter.GaussianBlur(width / 5 * (brush == "soft")))
        stroke = Image.new("RGBA", layer.size, color)
        stroke.putalpha(shape)
        layer.alpha_composite(stroke)
        coverages *= 1 - np.asarray(shape) / 255
        coverages[index] = np.asarray(shape) / 255
    # Editors premultiply alpha, which adds rounding errors to the colours at the edges.
    layer = layer.convert("RGBa").convert("RGBA")
    if brush == "blurred":
        layer = layer.filter(ImageFilter.GaussianBlur(width / 8))
        coverages = gaussian_filter(coverages, width / 8, axes=(1, 2)).round(2)
    return layer, coverages


@pytest.mark.parametrize("width", [2, 6, 16])
@pytest.mark.parametrize("brush", ["hard", "smooth", "soft", "blurred", "translucent", "flattened"])
def test_each_stroke_color_is_one_class_and_other_pixels_are_unknown(tmp_path, brush, width):
    layer, coverages = draw_strokes(brush, width)
    if brush == "flattened":
        layer = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    layer.save(tmp_path / "a.png")
    strokes = read_mask(tmp_path / "a.png", strokes=True, background="white")
    unknown, black, green, red = np.unique(strokes).tolist()
    assert unknown == -1
    # A stroke with no opaque pixel has rounding errors in all of its pixels.
    actual = [list(code.to_bytes(3, "big")) for code in (green, red, black)]
    assert_allclose(
        actual, STROKE_COLORS, atol=0 if brush in ("hard", "smooth", "flattened") else 2
    )
    for code, coverage in zip((green, red, black), coverages, strict=True):
        assert coverage[strokes == code].min() > 0
        is_pure = (coverage == coverage.max()) & (coverage == coverages.sum(axis=0))
        assert np.mean(strokes[is_pure] == code) > 0.7


def test_strokes_keep_their_class_indices(tmp_path):
    labels = np.zeros((20, 20), np.uint8)
    labels[2], labels[3], labels[9, 9] = 1, 2, 3
    Image.fromarray(labels).save(tmp_path / "a.png")
    expected = np.where(labels > 0, labels.astype(int), -1)
    assert_array_equal(read_mask(tmp_path / "a.png", strokes=True), expected)
    with pytest.raises(ValueError, match="holds no strokes"):
        read_mask(tmp_path / "a.png", strokes=True, background="white")


def test_transparent_layer_is_all_unknown():
    assert (read_mask(Image.new("RGBA", (4, 4)), strokes=True) == -1).all()


def test_disallowed_transparency_error_names_both_interpretations(tmp_path):
    layer = draw_strokes("hard", 6)[0]
    layer.save(tmp_path / "a.png")
    with pytest.raises(ValueError, match=r"a\.png .* background or unknown.*strokes=True"):
        read_mask_file(tmp_path / "a.png", MaskOptions(allows_transparent=False))
    layer.putalpha(255)
    assert read_mask_file(layer, MaskOptions(allows_transparent=False)).values.shape == (3, 3)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_masked_array_values_are_not_classes(n_channels):
    values = np.uint8([[0, 99, 7, 7]])[..., None].repeat(n_channels, axis=2)
    classes, codes = encode_mask(np.ma.masked_equal(values, 99))
    assert classes.reshape(2, n_channels)[:, 0].tolist() == [0, 7]
    assert codes.tolist() == [0, -1, 1, 1]
    classes, codes = encode_mask(np.ma.masked_array(values, True))
    assert (len(classes), codes.tolist()) == (0, [-1] * 4)
