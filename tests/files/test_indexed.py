import io

import numpy as np
import png
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from sklearn_colorseg._files.animation import Timing, read_animation
from sklearn_colorseg._files.gif import encode_animated_gif
from sklearn_colorseg._files.png import encode_indexed_png
from sklearn_colorseg.io import read_frames


@pytest.mark.parametrize("entry_count", [1, 2, 3, 5, 16, 17, 256])
@pytest.mark.parametrize("is_fast", [False, True])
def test_pypng_decodes_indexed_png_at_every_bit_depth(rng, entry_count, is_fast):
    entries = rng.integers(0, 256, (entry_count, 4), np.uint8)
    entries[-1, 3] = 255
    indices = rng.integers(0, entry_count, (1, 9, 13), np.uint8)
    content = encode_indexed_png(indices, entries, {}, is_fast=is_fast)
    rows = png.Reader(bytes=content).asRGBA8()[2]
    assert_array_equal(np.array(list(rows)).reshape(9, 13, 4), entries[indices[0]])


def test_indexed_png_is_smaller_than_optimized_pillow_png(photo):
    image, buffer = Image.fromarray(photo).quantize(64), io.BytesIO()
    image.save(buffer, "PNG", optimize=True)
    entries = np.uint8(image.getpalette("RGBA")).reshape(-1, 4)
    assert len(encode_indexed_png(np.asarray(image)[None], entries, {})) < buffer.tell()


@pytest.mark.parametrize("suffix", [".gif", ".png"])
@pytest.mark.parametrize("play_count", [0, 1, 3])
@pytest.mark.parametrize("has_transparency", [False, True])
def test_animation_round_trips_frames_and_timing(
    tmp_path, rng, suffix, play_count, has_transparency
):
    entries = np.uint8(
        [[9, 8, 7, 255], [200, 0, 0, 255], [0, 0, 0, 0 if has_transparency else 255]]
    )
    frames = rng.integers(0, 3, (1, 12, 15), np.uint8).repeat(4, 0)
    frames[1:3, 3:7, 5:8], frames[3, 9:, :2] = 2, 1
    is_gif = suffix == ".gif"
    timing, path = Timing([30, 70, 0, 70000], play_count, is_gif), tmp_path / f"a{suffix}"
    path.write_bytes(
        encode_animated_gif(frames, entries, timing)
        if is_gif
        else encode_indexed_png(frames, entries, {}, timing)
    )
    animation = read_animation(path)
    assert animation.timing == timing
    assert_array_equal(animation.frames, entries[frames][..., : 3 + has_transparency])
    with Image.open(path) as image:
        pillow_frames = [np.array(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)]
    assert_array_equal(pillow_frames, entries[frames])


def test_translucent_frame_is_composited_over_previous_frame(tmp_path):
    first = Image.fromarray(np.uint8([[[255, 0, 0, 255], [0, 0, 0, 0]]]))
    overlay = Image.new("RGBA", (2, 1), (0, 0, 255, 128))
    first.save(tmp_path / "a.png", save_all=True, append_images=[overlay], blend=1)
    second = read_animation(tmp_path / "a.png").frames[1]
    assert second.tolist() == [[[127, 0, 128, 255], [0, 0, 255, 128]]]


def test_apng_default_image_is_skipped_and_max_pixels_counts_all_frames(tmp_path):
    default_image, *frames = (Image.new("L", (5, 4), value) for value in (0, 100, 200))
    default_image.save(tmp_path / "a.png", save_all=True, append_images=frames, default_image=True)
    assert read_animation(tmp_path / "a.png").frames[:, 0, 0, 0].tolist() == [100, 200]
    with pytest.raises(ValueError, match="more than the limit"):
        read_frames(tmp_path / "a.png", max_pixels=30)
