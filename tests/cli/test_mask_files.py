from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sklearn_colorseg._masks.pairing import pair_by_name
from sklearn_colorseg.io import read_mask, read_named_masks

BLACK, GREY, WHITE = (0, 0, 0), (128, 128, 128), (255, 255, 255)
RED, LIME = (255, 0, 0), (0, 255, 0)


def draw_mask(colors, scale=1):
    """Draw nested discs in ``colors[1:]`` on ``colors[0]``, and a line in ``colors[1]``."""
    mask = Image.new("RGB", (160 * scale, 120 * scale), colors[0])
    draw = ImageDraw.Draw(mask)
    for ring, color in enumerate(colors[1:]):
        box = np.array([10, 10, 110, 110]) + 25 * ring * np.array([1, 1, -1, -1])
        draw.ellipse((box * scale).tolist(), color)
    draw.line((np.array([120, 5, 150, 110]) * scale).tolist(), colors[1], 3 * scale)
    return mask


def read_class_names(paths, names):
    masks = read_named_masks(paths, names)
    keys = ([tuple(v) if len(v) > 1 else v[0] for v in m.values.tolist()] for m in masks)
    return [
        np.array([masks.names[key] for key in k])[m.codes] for m, k in zip(masks, keys, strict=True)
    ]


@pytest.mark.parametrize(
    ("colors", "names"),
    [
        ([BLACK, WHITE], ["black", "white"]),
        ([BLACK, GREY, WHITE], ["black", "grey", "white"]),
        ([BLACK, LIME, RED], ["black", "green", "red"]),
    ],
)
def test_lossy_and_soft_masks_have_the_classes_of_a_clean_one(colors, names, tmp_path):
    draw_mask(colors).save(tmp_path / "clean.png")
    draw_mask(colors).save(tmp_path / "lossy.jpg", quality=60)
    draw_mask(colors).save(tmp_path / "lossy.webp")
    Image.open(tmp_path / "lossy.jpg").save(tmp_path / "once_lossy.png")
    draw_mask(colors, 2).reduce(2).save(tmp_path / "soft.png")
    draw_mask(colors, 4).resize((160, 120), Image.LANCZOS).save(tmp_path / "softer.png")
    clean, *others = read_class_names(sorted(tmp_path.iterdir()), {})
    assert sorted(np.unique(clean)) == names
    for other in others:
        assert sorted(np.unique(other)) == names
        assert (other == clean).mean() > 0.97


def test_thin_line_class_is_preserved(tmp_path):
    mask = draw_mask([BLACK, WHITE])
    ImageDraw.Draw(mask).line((0, 0, 100, 5), RED)
    mask.save(tmp_path / "mask.png")
    assert np.unique(read_mask(tmp_path / "mask.png")).tolist() == [0, 0xFF0000, 0xFFFFFF]


def test_numbered_classes_are_named_by_their_numbers(tmp_path):
    draw_mask([(n, n, n) for n in range(3)]).convert("L").save(path := tmp_path / "mask.png")
    (names,) = read_class_names([path], {"crop": 1})
    assert sorted(np.unique(names)) == ["class 0", "class 2", "crop"]
    with pytest.raises(ValueError, match=r"'crop'\. They have 0, 1, 2"):
        read_class_names([path], {"crop": [WHITE]})


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("photos/IMG_1.JPG", "masks/img_1.png"),
        ("photos/1.jpg", "masks/1.jpg.png"),
        ("photos/001_image.png", "masks/001_mask.png"),
        ("photos/IMG_1.jpg", "masks/IMG_1-labels.png"),
        ("photos/image_1.jpg", "masks/mask_1.png"),
        ("photos/a.tif", "masks/a_Simple Segmentation.png"),
        ("photos/B1.jpg", "masks/B1_GT.jpg"),
    ],
)
def test_common_naming_conventions_are_paired(image, mask):
    unpaired_image, unpaired_mask = Path("photos/11.jpg"), Path("masks/12.png")
    pairing = pair_by_name([Path(image), unpaired_image], [Path(mask), unpaired_mask])
    assert pairing == ({Path(image): Path(mask)}, [unpaired_image], [unpaired_mask])


def test_masks_pair_in_shared_directory_and_ambiguous_names_are_rejected():
    files = list(map(Path, ["a.jpg", "a_mask.png", "b.jpg"]))
    assert pair_by_name(files, files) == ({files[0]: files[1]}, [files[2]], [])
    with pytest.raises(ValueError, match="too alike"):
        pair_by_name([Path("a.jpg")], [Path("m/a.png"), Path("m/a.tif")])


@pytest.mark.parametrize("name", ["mask.png", "mask.webp"])
def test_transparent_mask_pixels_are_background_in_png_and_webp(name, tmp_path):
    layer = Image.new("RGB", (160, 120), WHITE)
    layer.putalpha(draw_mask([BLACK, WHITE]).convert("L"))
    layer.save(tmp_path / name, exact=True)
    (names,) = read_class_names([tmp_path / name], {"plant": [WHITE]})
    assert ((names == "plant") == (np.array(layer)[..., 3] > 0)).all()
