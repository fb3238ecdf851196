"""Map a whole image to its nearest neurons, with a cache of recent colours."""

import threading
from typing import NamedTuple

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.jit import compiled, inlined, subroutine
from .._numeric.nearest import allocate_score_table, pad_neurons, search
from .._numeric.planes import (
    BLOCK_SIZE,
    Source,
    allocate_aligned,
    allocate_scratch,
    read_block,
    set_masked_labels,
)
from .._prediction.strips import StripLabeler

# Up to this many neurons, exhaustive search is faster than a cache lookup.
_MAX_UNCACHED_NEURONS = 40
# The colour cache then takes at most one megabyte, about the size of a second-level cache.
_CACHE_BITS = 16
_HASH_FACTOR = np.uint32(0x9E3779B1)


class _Workspace(NamedTuple):
    """One thread's buffers."""

    flat: np.ndarray
    planes: np.ndarray
    score_table: np.ndarray
    winners: np.ndarray
    cache: np.ndarray
    """Each entry is a colour's key, of one word or three, and its label. Empty if not in use."""
    keys: np.ndarray
    slots: np.ndarray
    misses: np.ndarray
    missed_planes: np.ndarray


def create_nearest_labeler(
    space: WorkingSpace, centers: np.ndarray, raster: Raster
) -> StripLabeler:
    """Prepare to label a raster's pixels with their nearest centres."""
    source = space.create_source(raster)
    neurons = pad_neurons(centers)
    n_neurons = neurons.shape[1]
    is_uint8 = space.is_uint8 and raster.dtype == np.uint8
    uses_cache = (
        n_neurons > _MAX_UNCACHED_NEURONS and len(neurons) == 3 and raster.size > 2**_CACHE_BITS
    )
    thread_state = threading.local()

    def label_strip(rows: slice, labels: np.ndarray) -> None:
        if not hasattr(thread_state, "workspace"):
            floats = allocate_aligned(5, BLOCK_SIZE)
            words = np.empty((3, BLOCK_SIZE), np.uint32)
            # These bits are a NaN, or 32 bits of a 24-bit colour. No valid pixel holds them.
            cache = np.full(
                uses_cache * (2 if is_uint8 else 4) << _CACHE_BITS, 2**32 - 1, np.uint32
            )
            score_table = allocate_score_table(n_neurons, is_uint8)
            flat, planes = allocate_scratch(source)
            thread_state.workspace = _Workspace(
                flat,
                planes,
                score_table,
                floats[:2],
                cache,
                words[:1],
                words[1],
                words[2],
                floats[2:],
            )
        _label_pixels(source, rows.start * raster.shape[1], neurons, thread_state.workspace, labels)

    return label_strip


@compiled
def _label_pixels(
    source: Source, start: int, neurons: np.ndarray, workspace: _Workspace, labels: np.ndarray
) -> None:
    planes, missed_planes, winners = workspace.planes, workspace.missed_planes, workspace.winners[0]
    for block_start in range(0, len(labels), BLOCK_SIZE):
        block = labels[block_start : block_start + BLOCK_SIZE]
        count, queries = len(block), planes
        read_block(source, start + block_start, count, workspace.flat, planes)
        if len(workspace.cache):
            count, queries = _read_cache(workspace, block), missed_planes
        search(
            queries, 0, count, neurons, neurons.shape[1], workspace.score_table, workspace.winners
        )
        if len(workspace.cache):
            for miss in range(count):
                pixel = workspace.misses[miss]
                block[pixel] = np.int32(winners[miss])
                _write_cache(workspace, pixel, block[pixel])
        else:
            for i in range(count):
                block[i] = np.int32(winners[i])
        set_masked_labels(source.valid, start + block_start, block)


@subroutine
def _read_cache(workspace: _Workspace, labels: np.ndarray) -> int:
    """Label the cached colours, copy the rest to `missed_planes`, and return the miss count."""
    planes, packed = workspace.planes, workspace.keys[0]
    if len(workspace.score_table):
        red, green, blue, base = planes[0], planes[1], planes[2], np.float32(256)
        for i in range(len(labels)):
            packed[i] = np.int32((red[i] * base + green[i]) * base + blue[i])
        count = _look_up_keys(workspace.keys, 1, workspace, labels)
    else:
        count = _look_up_keys(planes.view(np.uint32), 3, workspace, labels)
    for miss in range(count):
        for channel in range(3):
            workspace.missed_planes[channel, miss] = planes[channel, workspace.misses[miss]]
    return count


@inlined
def _look_up_keys(keys: np.ndarray, n_words: int, workspace: _Workspace, labels: np.ndarray) -> int:
    cache, slots, misses = workspace.cache, workspace.slots, workspace.misses
    for i in range(len(labels)):
        hash_value = np.uint32(0)
        for word in range(n_words):
            # Integer-valued floats have only zeros in their low bits, so fold the high ones down.
            folded = np.uint32(keys[word, i] ^ keys[word, i] >> np.uint32(15))
            hash_value = np.uint32(np.uint32(hash_value + folded) * _HASH_FACTOR)
        slots[i] = (hash_value >> np.uint32(32 - _CACHE_BITS)) * np.uint32(n_words + 1)
    n_missed = np.uint64(0)
    for i in range(len(labels)):
        slot, difference = np.uint64(slots[i]), np.uint32(0)
        for word in range(n_words):
            difference = np.uint32(difference | cache[slot + np.uint64(word)] ^ keys[word, i])
        labels[i], misses[n_missed] = cache[slot + np.uint64(n_words)], i
        n_missed += np.uint64(difference != 0)
    return int(np.int64(n_missed))


@inlined
def _write_cache(workspace: _Workspace, pixel: int, label: int) -> None:
    entry = workspace.cache[workspace.slots[pixel] :]
    if len(workspace.score_table):
        entry[0], entry[1] = workspace.keys[0, pixel], label
    else:
        bits = workspace.planes.view(np.uint32)
        entry[0], entry[1], entry[2], entry[3] = (
            bits[0, pixel],
            bits[1, pixel],
            bits[2, pixel],
            label,
        )
