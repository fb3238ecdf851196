"""The planes that the classifier sees: for light, logarithms of brightness and of chroma."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._base.summary import InputSpec
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric import simd
from .._numeric.conversions import SPACES
from .._numeric.jit import inlined, subroutine
from .._numeric.planes import BLOCK_SIZE, Source, allocate_aligned, allocate_scratch, read_block
from .._numeric.simd import SIMD_WIDTH

LOG_OFFSET = 0.35
"""Added to a share of white before its logarithm. With less, shadows would look saturated."""
MARGIN = SIMD_WIDTH
"""The masked columns on each side of a row, so that vectors may load past its ends."""

_LOG_CURVATURE = 0.3466
"""With this parabola between the powers of 2, a logarithm is right to within 0.006."""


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
    """For each of three rows: its planes, and then one of ones. All are 0 at masked pixels."""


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

    def expose(self, brightness: np.ndarray, gains: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the first plane after `gains`, and their factor on chroma and on differences."""
        if not self.is_logarithmic:  # Lightness is about this power of an sRGB value.
            return brightness * gains**0.8, gains**0.8
        before = np.exp(brightness)
        after = np.maximum(before - LOG_OFFSET, 0) * gains + np.minimum(before, LOG_OFFSET)
        return np.log(after), gains * before / after

    def create_reader(
        self, source: Source, shape: tuple[int, int], first_pixel: int = 0
    ) -> RowReader:
        """Read rows of `shape`, from `first_pixel` of a source in this encoder's space."""
        plane_count = self.space.n_channels
        # With an odd number of vectors, the rows do not compete for the same sets of the cache.
        pitch = (-(-(shape[1] + 2 * MARGIN) // SIMD_WIDTH) | 1) * SIMD_WIDTH
        buffers = *allocate_scratch(source), allocate_aligned(3 * (plane_count + 1), pitch)
        log_count = self.space.n_colors * self.is_logarithmic
        return RowReader(source, first_pixel, *shape, plane_count, log_count, self.scale, *buffers)


@subroutine
def _compute_log(shares: Any) -> Any:
    """Return log(share + LOG_OFFSET), continued linearly below a share of 0."""
    power = simd.estimate_log2(simd.maximum(shares, 0) + LOG_OFFSET)
    fraction = power - simd.floor(power)
    power += (fraction - fraction * fraction) * _LOG_CURVATURE
    return power * np.log(2) + simd.minimum(shares, 0) * (1 / LOG_OFFSET)


@subroutine
def read_row(reader: RowReader, y: int) -> None:
    """Put row `y` into the ring. A row outside the raster is masked."""
    source, block, ring, scale = reader.source, reader.block, reader.ring, reader.scale
    first = get_ring_index(reader, y)
    if not 0 <= y < reader.height:
        for plane in range(first, first + reader.plane_count + 1):
            for at in range(0, ring.shape[1], SIMD_WIDTH):
                simd.store(ring, plane, at, simd.spread(0))
        return
    start = reader.first_pixel + y * reader.width
    flags, given = ring[first + reader.plane_count, MARGIN:], source.valid[start:]
    for x in range(reader.width):
        flags[x] = given[x] if len(given) else True
    for left in range(0, reader.width, BLOCK_SIZE):
        count = min(BLOCK_SIZE, reader.width - left)
        read_block(source, start + left, count, reader.flat, block)
        for channel in range(reader.plane_count):
            is_logarithmic = channel < reader.log_count
            # The one channel of a grey image stands for all three.
            row = min(channel, source.n_colors - 1) if is_logarithmic else channel
            weight = np.float32(1 / (channel + 1))
            for x in range(0, count, SIMD_WIDTH):
                at = MARGIN + left + x
                values = simd.load(block, row, x) * np.float32(scale)
                values = _compute_log(values) if is_logarithmic else values
                values *= simd.load(ring, first + reader.plane_count, at)
                if is_logarithmic and channel:
                    mean = simd.load(ring, first, at)
                    values = mean - values
                    simd.store(ring, first, at, mean - values * weight)
                simd.store(ring, first + channel, at, values)


@inlined
def get_ring_index(reader: RowReader, y: int) -> int:
    return y % 3 * (reader.plane_count + 1)
