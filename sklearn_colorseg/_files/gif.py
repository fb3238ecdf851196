"""Write an animated GIF with one palette, storing only what each frame changes.

Pillow's writer merges equal frames, and its LZW codes always start at nine bits.
"""

import logging
import struct

import numpy as np

from .._numeric.jit import compiled
from .animation import Timing, find_bounding_box
from .gif_blocks import pack_sub_blocks

_DISPOSE_NONE, _DISPOSE_BACKGROUND = 1, 2
_MAX_UINT16 = 65535
_MAX_CODES = 4096
_MIN_DELAY = 2
"""In centiseconds. Browsers play a shorter delay as 10."""

_logger = logging.getLogger(__name__)


def encode_animated_gif(frames: np.ndarray, entries: np.ndarray, timing: Timing) -> bytes:
    """Encode ``(n, h, w)`` indices into RGBA `entries`. At most one may be transparent."""
    kept, delays = _schedule_frames(timing)
    frames = frames[kept]
    depth = max(1, (len(entries) - 1).bit_length())
    clear_index = int(entries[:, 3].argmin())
    has_clear = bool(entries[:, 3].min() == 0)
    header = struct.pack("<2H3B", frames.shape[2], frames.shape[1], 0xEF + depth, clear_index, 0)
    parts = [b"GIF89a", header, entries[:, :3].tobytes().ljust(3 << depth, b"\0")]
    if timing.play_count != 1:
        repeat_count = min(max(0, timing.play_count - 1), _MAX_UINT16)
        parts.append(b"!\xff\x0bNETSCAPE2.0\3\1" + struct.pack("<HB", repeat_count, 0))
    canvas = np.full(frames.shape[1:], clear_index if has_clear else -1, np.int16)
    for index, (frame, delay) in enumerate(zip(frames, delays, strict=True)):
        # Only disposal can make a drawn pixel transparent again.
        must_clear = (frames[(index + 1) % len(frames)] == clear_index) & (frame != clear_index)
        must_clear &= has_clear
        is_changed = frame != canvas
        disposes = must_clear.any()
        box = find_bounding_box(is_changed | must_clear | (index == 0))
        is_unused = np.bincount(frame[is_changed], minlength=1 << depth) == 0
        spare_index = clear_index if has_clear else int(is_unused.argmax())
        is_transparent = has_clear or bool(index and is_unused.any())
        flags = (_DISPOSE_BACKGROUND if disposes else _DISPOSE_NONE) << 2 | is_transparent
        parts.append(struct.pack("<2s2BH2B", b"!\xf9", 4, flags, delay, spare_index, 0))
        parts.append(
            b"," + struct.pack("<4HB", box[1].start, box[0].start, *frame[box].shape[::-1], 0)
        )
        own = frame[box].ravel()
        # An unchanged pixel may be written as itself or as transparent.
        skipped = np.where(
            is_changed[box].ravel() | (not is_transparent), own, np.uint8(spare_index)
        )
        pairs = [(skipped, own), (own, skipped), (skipped, skipped)][: 3 if index else 1]
        parts.append(min((_compress(*pair, max(depth, 2)) for pair in pairs), key=len))
        canvas[:] = frame
        if disposes:
            canvas[box] = clear_index
    return b"".join(parts) + b";"


def _schedule_frames(timing: Timing) -> tuple[list[int], list[int]]:
    """Return the frames to keep and their delays in centiseconds, with the same total time."""
    *starts, end = np.round(np.cumsum([0, *timing.durations]) / 10).astype(int).tolist()
    kept = [0]
    for index, start in enumerate(starts[1:], 1):
        if (
            timing.is_from_gif
            or not end
            or min(start - starts[kept[-1]], end - start) >= _MIN_DELAY
        ):
            kept.append(index)
    if dropped_count := len(starts) - len(kept):
        message = "%d of %d frames are dropped, because a GIF cannot play one in under 20 ms."
        _logger.warning(message, dropped_count, len(starts))
    return kept, np.diff([*(starts[index] for index in kept), end]).clip(0, _MAX_UINT16).tolist()


def _compress(preferred: np.ndarray, alternative: np.ndarray, depth: int) -> bytes:
    """Return an image data block, in which each pixel is either of two indices."""
    output = np.empty(2 * len(preferred) + 16, np.uint8)
    children = np.zeros(_MAX_CODES << depth, np.uint16)
    size = _encode_lzw(
        preferred, alternative, depth, children, np.empty(_MAX_CODES, np.int64), output
    )
    return bytes([depth]) + pack_sub_blocks(output[:size].tobytes())


@compiled
def _encode_lzw(
    preferred: np.ndarray,
    alternative: np.ndarray,
    depth: int,
    children: np.ndarray,
    keys: np.ndarray,
    output: np.ndarray,
) -> int:
    """Write the codes and return the byte count. `children` maps a code and an index to a code."""
    clear_code = 1 << depth
    next_code, width, position = clear_code + 2, depth + 1, 0
    bits, bit_count, size = np.int64(clear_code), width, 0
    while position < len(preferred):
        code, position = np.int64(preferred[position]), position + 1
        while position < len(preferred):
            child = children[code << depth | preferred[position]]
            child = child if child else children[code << depth | alternative[position]]
            if not child:
                break
            code, position = np.int64(child), position + 1
        bits, bit_count = bits | code << bit_count, bit_count + width
        if next_code == _MAX_CODES:
            bits, bit_count = bits | clear_code << bit_count, bit_count + width
            for used_code in range(clear_code + 2, _MAX_CODES):
                children[keys[used_code]] = 0
            next_code, width = clear_code + 2, depth + 1
        else:
            if position < len(preferred):
                keys[next_code] = code << depth | preferred[position]
                children[keys[next_code]] = next_code
            width += next_code == 1 << width
            next_code += 1
        if position == len(preferred):  # The end code, and padding to a whole byte.
            bits, bit_count = bits | (clear_code + 1) << bit_count, bit_count + width + 7
        while bit_count >= 8:
            output[size], size, bits, bit_count = bits & 255, size + 1, bits >> 8, bit_count - 8
    return size
