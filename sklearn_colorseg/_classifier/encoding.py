"""The planes that the classifier sees: for light, logarithms of brightness and of chroma."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.summary import InputSpec
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric import simd
from .._numeric.conversions import SPACES
from .._numeric.jit import inlined, subroutine
from .._numeric.planes import BLOCK_SIZE, Source, allocate_aligned, allocate_scratch, read_block
from .._numeric.simd import SIMD_WIDTH

LOG_OFFSET = 0.05
"""Added to a share of white before its logarithm, which would amplify the noise of shadows."""
MARGIN = SIMD_WIDTH
"""The masked columns on each side of a row, so that vectors may load past its ends."""

_LOG_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(lambda t: (np.log2(1 + t) - t) / (t - t * t), 2, (0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


class RowReader(NamedTuple):
    """Holds three consecutive rows of a raster as planes."""

    source: Source
    first_pixel: int
    height: int
    width: int
    plane_count: int
    log_count: int
    scale: float
    flat: np.ndarray
    block: np.ndarray
    ring: np.ndarray
    """For each of three rows: its planes, and then 1 where it is valid and 0 elsewhere."""


@dataclass(frozen=True, eq=False)
class Encoder:
    space: WorkingSpace
    scale: float
    """Brings the working space's values to about 1."""
    is_logarithmic: bool
    """Whether the colours become the mean of their logarithms, and then Helmert contrasts: for
    RGB, red minus green and yellow minus blue. A change of light then shifts each plane."""

    @classmethod
    def from_range(cls, like: Raster, spec: InputSpec) -> Encoder | None:
        """Choose the encoder for colours that have a white. Other data needs `from_sample`."""
        data_range = spec.data_range
        name = spec.space_name if spec.color_space in SPACES else None
        is_light = data_range.span and not data_range.is_dim
        is_light = is_light and (data_range.dtype.kind == "u" or not spec.is_table)
        if not (name or (is_light and like.uses_colors)):
            return None
        space = WorkingSpace.from_raw_channels(like, data_range, name)
        if name:
            return cls(replace(space, brightest=space.white), 2 / SPACES[name].white, False)
        return cls(space, 1 / space.white, True)

    @classmethod
    def from_sample(cls, sample: Raster) -> Encoder:
        return cls(WorkingSpace.from_sample(sample, sample.data_range, None), 1 / 256, False)

    @property
    def is_light(self) -> bool:
        """Whether the first plane is brightness and the next ones are chroma."""
        return self.is_logarithmic or self.space.name is not None

    def create_reader(self, raster: Raster, run: range | None = None) -> RowReader:
        """Read a raster's rows, or a `run` of its pixels as one row."""
        source = self.space.create_source(raster)
        layout = (run.start, 1, len(run)) if run else (0, *raster.shape)
        plane_count = self.space.n_channels
        pitch = -(-layout[2] // SIMD_WIDTH) * SIMD_WIDTH + 2 * MARGIN
        buffers = *allocate_scratch(source), allocate_aligned(3 * (plane_count + 1), pitch)
        log_count = self.space.n_colors * self.is_logarithmic
        return RowReader(source, *layout, plane_count, log_count, self.scale, *buffers)


@subroutine
def _compute_log(share: np.float32) -> np.float32:
    """Return log(share + LOG_OFFSET) to within 0.0004, continued linearly below a share of 0."""
    bits = np.float32(max(share, np.float32(0)) + np.float32(LOG_OFFSET)).view(np.int32)
    exponent = np.float32(np.int32((bits >> 23) - 127))
    fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    series = (_LOG_SERIES[2] * fraction + _LOG_SERIES[1]) * fraction + _LOG_SERIES[0]
    power = exponent + fraction + (fraction - fraction * fraction) * series
    return power * np.float32(np.log(2)) + min(share, np.float32(0)) * np.float32(1 / LOG_OFFSET)


@subroutine
def read_row(reader: RowReader, y: int) -> None:
    """Put row `y` into the ring. A row outside the raster is masked."""
    source, ring, scale = reader.source, reader.ring, np.float32(reader.scale)
    first = get_ring_index(reader, y)
    is_inside = 0 <= y < reader.height
    is_valid = ring[first + reader.plane_count, MARGIN:]
    for x in range(reader.width):
        is_valid[x] = is_inside
    start = reader.first_pixel + y * reader.width
    given = source.valid[start:]
    for x in range(reader.width if is_inside and len(source.valid) else 0):
        is_valid[x] = given[x]
    for left in range(0, reader.width if is_inside else 0, BLOCK_SIZE):
        count = min(BLOCK_SIZE, reader.width - left)
        read_block(source, start + left, count, reader.flat, reader.block)
        for channel in range(reader.log_count):
            # The one channel of a grey image stands for all three.
            values = reader.block[min(channel, source.n_colors - 1)]
            plane = ring[first + channel, MARGIN + left :]
            for i in range(count):
                plane[i] = _compute_log(values[i] * scale)
        for channel in range(1, reader.log_count):
            weight = np.float32(1 / (channel + 1))
            for at in range(MARGIN + left, MARGIN + left + count, SIMD_WIDTH):
                mean = simd.load(ring, first, at)
                contrast = mean - simd.load(ring, first + channel, at)
                simd.store(ring, first + channel, at, contrast)
                simd.store(ring, first, at, mean - contrast * weight)
        for channel in range(reader.log_count, reader.plane_count):
            values, plane = reader.block[channel], ring[first + channel, MARGIN + left :]
            for i in range(count):
                plane[i] = values[i] * scale


@inlined
def get_ring_index(reader: RowReader, y: int) -> int:
    return y % 3 * (reader.plane_count + 1)


@inlined
def load_difference(
    ring: np.ndarray, first: int, plane: int, plane_count: int, at: int, center: object
) -> object:
    """Return a neighbour's values minus `center`, or 0 where that neighbour is masked."""
    difference = simd.load(ring, first + plane, at) - center
    return difference * simd.load(ring, first + plane_count, at)
