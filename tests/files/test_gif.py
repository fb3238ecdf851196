import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from sklearn_colorseg._files.animation import Timing
from sklearn_colorseg._files.gif import encode_animated_gif
from sklearn_colorseg.io import read_frames


def make_entries(rng, count):
    return np.c_[rng.integers(0, 256, (count, 3)), np.full(count, 255)].astype(np.uint8)


@pytest.mark.parametrize("has_transparency", [False, True])
@pytest.mark.parametrize("color_count", [2, 3, 16, 100, 256])
def test_frames_round_trip_exactly(rng, tmp_path, color_count, has_transparency):
    entries = make_entries(rng, color_count)
    entries[-1] *= np.uint8(not has_transparency)
    frames = np.tile(rng.integers(0, color_count, (130, 170), np.uint8), (6, 1, 1))
    for index, share in enumerate((0.001, 0, 0.3, 1, 0.05), 1):
        is_changed = rng.random(frames.shape[1:]) < share
        frames[index:, is_changed] = rng.integers(0, color_count, is_changed.sum())
    (path := tmp_path / "a.gif").write_bytes(
        encode_animated_gif(frames, entries, Timing([50] * 6, 0))
    )
    assert_array_equal(read_frames(path), entries[frames][..., : 3 + has_transparency])


def test_static_pixels_add_little_to_file_size(rng):
    frames = np.tile(rng.integers(0, 32, (100, 100), np.uint8), (10, 1, 1))
    frames[:, 0, 0] = frames[:, -1, -1] = np.arange(10)
    entries = make_entries(rng, 32)
    one_frame_size, ten_frame_size = (
        len(encode_animated_gif(frames[:n], entries, Timing([50] * n, 0))) for n in (1, 10)
    )
    assert ten_frame_size < 1.3 * one_frame_size


@pytest.mark.parametrize(
    ("duration", "is_from_gif", "frame_count"), [(17, False, 21), (33, False, 30), (10, True, 30)]
)
def test_total_duration_is_preserved(rng, duration, is_from_gif, frame_count):
    frames, timing = (
        rng.integers(0, 4, (30, 8, 8), np.uint8),
        Timing([duration] * 30, 0, is_from_gif),
    )
    content = encode_animated_gif(frames, make_entries(rng, 4), timing)
    delays = [f.info["duration"] for f in ImageSequence.Iterator(Image.open(io.BytesIO(content)))]
    assert (sum(delays), len(delays)) == (30 * duration, frame_count)
    assert is_from_gif or min(delays) >= 20
