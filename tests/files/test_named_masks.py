import base64
import json
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_colorseg import PixelClassifier, io

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
RED, GREEN, BLUE = (237, 28, 36), (34, 177, 76), (0, 0, 255)
LABELS = np.zeros((40, 60), np.uint8)
LABELS[5:20, 5:30], LABELS[25:35, 30:55] = 1, 2
ROWS, COLUMNS = np.indices(LABELS.shape)


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_mask(values, path="mask.png"):
    """Write `LABELS` with ``values[i]`` for label i."""
    Image.fromarray(np.uint8(values)[LABELS]).save(path)
    return path


def write_labelme(shapes, path="mask.json"):
    Path(path).write_text(json.dumps({"imageHeight": 40, "imageWidth": 60, "shapes": shapes}))
    return path


def make_shape(label, points, shape_type="rectangle", **fields):
    return {"label": label, "points": points, "shape_type": shape_type} | fields


def create_files(*names):
    paths = list(map(Path, names))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(path)
    return paths


def read_pixel_names(sources, names=None, **options):
    """Return the class name of each pixel of each mask, or "" where it is unknown."""
    masks = io.read_named_masks(sources, names, **options)
    if any(isinstance(value, tuple) for value in masks.names):
        # Colour masks are decoded by a classifier that memorizes one image colour per label.
        image = np.uint8([WHITE, BLUE, RED])[LABELS]
        classifier = PixelClassifier(radius=0, adapt_light=False, names=masks.names)
        names = [classifier.fit([image], [mask]).predict(image) for mask in masks]
        return [np.where(np.asarray(m) == -1, "", n) for m, n in zip(masks, names, strict=True)]
    name_by_value = {-1: "", "": ""} | masks.names
    return [np.vectorize(name_by_value.__getitem__)(np.asarray(mask)) for mask in masks]


@pytest.mark.parametrize(
    ("values", "names", "expected"),
    [
        ([0, 1, 2], {"crop": 1, "weed": 2}, ["background", "crop", "weed"]),
        ([0, 1, 2], {"plant": [1, 2], "soil": 0}, ["soil", "plant", "plant"]),
        ([0, 1, 2], None, ["class 0", "class 1", "class 2"]),
        ([255, 0, 0], {"plant": "black"}, ["background", "plant", "plant"]),
        ([BLACK, GREEN, RED], None, ["black", "green", "red"]),
        ([BLACK, GREEN, RED], {"crop": GREEN, "weed": "#ed1c24"}, ["background", "crop", "weed"]),
        ([WHITE, GREEN, RED], {"plant": ["green", "red"]}, ["background", "plant", "plant"]),
        ([BLUE, GREEN, RED], {"crop": "green"}, ["blue", "crop", "red"]),
    ],
)
def test_each_pixel_gets_the_name_of_its_value(values, names, expected):
    (actual,) = read_pixel_names([write_mask(values)], names)
    assert_array_equal(actual, np.array(expected)[LABELS])


def test_names_attribute_keeps_the_given_order_and_one_path_needs_no_list():
    masks = io.read_named_masks(write_mask([0, 1, 2]), {"weed": 2, "soil": 0, "crop": 1})
    assert list(masks.names.items()) == [(2, "weed"), (0, "soil"), (1, "crop")]
    assert_array_equal(masks, [LABELS])


def test_grey_and_color_files_share_their_classes():
    paths = [write_mask([0, 255, 0], "grey.png"), write_mask([BLACK, WHITE, RED], "color.png")]
    grey, color = read_pixel_names(paths, {"crop": "white", "weed": "red"})
    assert_array_equal(grey, np.array(["background", "crop", "background"])[LABELS])
    assert_array_equal(color, np.array(["background", "crop", "weed"])[LABELS])


@pytest.mark.parametrize("names", [{"crop": 1, "weed": 2}, {"crop": "green", "weed": "red"}])
def test_palette_file_is_named_by_index_or_color(names):
    image = Image.fromarray(LABELS)
    image.putpalette([*BLACK, *GREEN, *RED])
    image.save("mask.png")
    (actual,) = read_pixel_names(["mask.png"], names)
    assert_array_equal(actual, np.array(["background", "crop", "weed"])[LABELS])


@pytest.mark.parametrize(
    ("values", "value", "ignore_value"),
    [([0, 1, 255], 1, 255), ([BLACK, GREEN, BLUE], GREEN, "blue"), ([0, 255, 128], 255, 128)],
)
def test_ignore_value_is_unknown(values, value, ignore_value):
    (actual,) = read_pixel_names([write_mask(values)], {"crop": value}, ignore_value=ignore_value)
    assert_array_equal(actual, np.array(["background", "crop", ""])[LABELS])


@pytest.mark.parametrize(
    ("values", "names", "expected"),
    [
        ([(*BLACK, 0), (*GREEN, 255), (*RED, 255)], {"crop": "green"}, ["", "crop", "red"]),
        ([BLUE, GREEN, RED], {"crop": "green", "soil": "red"}, ["", "crop", "soil"]),
        ([WHITE, GREEN, RED], None, ["", "green", "red"]),
    ],
)
def test_unpainted_pixels_of_strokes_are_unknown(values, names, expected):
    (actual,) = read_pixel_names([write_mask(values)], names, strokes=True)
    assert_array_equal(actual, np.array(expected)[LABELS])


def test_masks_with_1_and_255_need_both_values_named():
    paths = [write_mask([0, 1, 1], "a.png"), write_mask([0, 255, 255], "b.png")]
    with pytest.raises(ValueError, match="1 and others 255"):
        io.read_named_masks(paths)
    for actual in read_pixel_names(paths, {"plant": [1, 255]}):
        assert_array_equal(actual, np.where(LABELS, "plant", "background"))


def test_name_with_an_absent_hue_is_refused():
    with pytest.raises(ValueError, match=r"No mask has 'blue'.*'water'.*#22b14c, #ed1c24"):
        io.read_named_masks([write_mask([BLACK, GREEN, RED])], {"water": "blue"})


def test_read_mask_refuses_binary_strokes():
    with pytest.raises(ValueError, match="not both"):
        io.read_mask(write_mask([0, 1, 2]), binary=True, strokes=True)


@pytest.mark.parametrize(
    ("shape_type", "points"),
    [
        ("rectangle", [[5, 5], [29, 19]]),
        ("rectangle", [[29, 5], [5, 19]]),
        ("polygon", [[5, 5], [29, 5], [29, 19], [5, 19]]),
        ("oriented_rectangle", [[5, 5], [29, 5], [29, 19], [5, 19]]),
        (None, [[5, 5], [29, 5], [29, 19], [5, 19]]),
    ],
)
def test_labelme_polygons_include_their_outline(shape_type, points):
    path = write_labelme([make_shape("leaf", points, shape_type)])
    assert_array_equal(read_pixel_names([path])[0], np.where(LABELS == 1, "leaf", "background"))
    assert_array_equal(io.read_mask(path, binary=True), LABELS == 1)


@pytest.mark.parametrize(
    ("shape_type", "points", "signed_distances"),
    [
        ("circle", [[30, 20], [39, 32]], np.hypot(ROWS - 20, COLUMNS - 30) - 15),
        ("point", [[30, 20]], np.hypot(ROWS - 20, COLUMNS - 30) - 5),
        ("line", [[0, 20], [59, 20]], np.abs(ROWS - 20) - 5),
        ("linestrip", [[30, 0], [30, 20], [30, 39]], np.abs(COLUMNS - 30) - 5),
    ],
)
def test_labelme_curves_match_their_geometry_within_a_pixel(shape_type, points, signed_distances):
    mask = io.read_mask(write_labelme([make_shape("leaf", points, shape_type)]), binary=True)
    assert mask[signed_distances <= -1].all()
    assert not mask[signed_distances >= 1].any()


def test_labelme_bitmap_is_drawn_at_its_offset(rng):
    bitmap, stream = rng.random((10, 20)) < 0.5, BytesIO()
    Image.fromarray(np.uint8(bitmap)).save(stream, "PNG")
    encoded = base64.b64encode(stream.getvalue()).decode()
    path = write_labelme([make_shape("leaf", [[7, 3], [26, 12]], "mask", mask=encoded)])
    assert_array_equal(io.read_mask(path, binary=True), np.pad(bitmap, ((3, 27), (7, 33))))


@pytest.mark.parametrize(
    ("options", "renamed"),
    [
        ({}, {}),
        ({"names": {"plant": ["leaf", "lesion"]}}, {"leaf": "plant", "lesion": "plant"}),
        ({"ignore_value": "lesion"}, {"lesion": ""}),
        ({"strokes": True}, {"background": ""}),
    ],
)
def test_later_labelme_shapes_cover_earlier_ones(options, renamed):
    expected, shapes = np.full(LABELS.shape, renamed.get("background", "background"), object), []
    name_by_label = {"leaf": "leaf", "lesion": "lesion", "_background_": "background"}
    for index, (label, name) in enumerate((name_by_label | {"__ignore__": ""}).items()):
        start = 5 * index
        shapes.append(make_shape(label, [[start, start], [49, 34]]))
        expected[start:35, start:50] = renamed.get(name, name)
    assert_array_equal(read_pixel_names([write_labelme(shapes)], **options)[0], expected)


def test_labelme_files_share_names_with_the_background_last():
    paths = [
        write_labelme([make_shape(n, [[0, 0], [9, 9]])], f"{n}.json") for n in ("weed", "crop")
    ]
    assert list(io.read_named_masks(paths).names.values()) == ["crop", "weed", "background"]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([make_shape(" ", [[0, 0], [9, 9]])], "empty label"),
        ([make_shape("leaf", [[0, 0], [9, 9]], "star")], "'star' is unknown"),
        ([{"label": "leaf"}], "lacks 'points'"),
        ([make_shape("leaf", [["x", 0], [9, 9]])], "'x'"),
        (None, ""),
    ],
)
def test_invalid_labelme_file_is_named_with_its_cause(shapes, cause):
    with pytest.raises(ValueError, match=rf"mask\.json is not a valid LabelMe file: .*{cause}"):
        io.read_named_masks([write_labelme(shapes)])


@pytest.mark.parametrize("as_directory", [False, True])
def test_pair_masks_lists_pairs_and_unpaired_files(as_directory):
    images = create_files("photos/A.jpg", "photos/b_image.png", "photos/c.png", "photos/d.png")
    masks = create_files("masks/a.png", "masks/b_mask.tif", "masks/c_gt.png", "masks/e.png")
    pairing = io.pair_masks(list(map(str, images)), "masks" if as_directory else masks)
    assert pairing.masks == dict(zip(images[:3], masks[:3], strict=True))
    assert (pairing.unpaired_images, pairing.unpaired_masks) == (images[3:], masks[3:])


def test_one_image_and_one_mask_are_paired_whatever_their_names():
    image, mask = create_files("photo.png", "truth.png")
    assert io.pair_masks([image], "truth.png") == ({image: mask}, [], [])


def test_masks_among_the_images_are_not_images():
    files = create_files("a.png", "a_labels.png", "b.png")
    assert io.pair_masks(files, ".") == ({files[0]: files[1]}, [files[2]], [])


def test_equal_file_names_are_paired_by_their_subdirectory():
    images = create_files("photos/may/a.png", "photos/june/a.png")
    masks = create_files("masks/may/a.png", "masks/june/a.png")
    assert io.pair_masks(images, "masks").masks == dict(zip(images, masks, strict=True))


def test_labelme_files_are_paired_and_other_json_files_are_skipped():
    images = create_files("a.png", "b.png")
    write_labelme([], "a.json")
    Path("b.json").write_text('{"exposure": 2}')
    assert io.pair_masks(images, ".") == ({images[0]: Path("a.json")}, [images[1]], [])


def test_two_masks_for_one_image_are_refused():
    create_files("masks/a_mask.png", "masks/a_gt.png")
    with pytest.raises(ValueError, match="too alike"):
        io.pair_masks(["a.png"], "masks")
