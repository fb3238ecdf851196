"""Each pixel's inputs: its planes, and their differences from its neighbours and its surround."""

from typing import Any, NamedTuple

import numpy as np

from .._numeric import simd
from .._numeric.jit import compiled, inlined, subroutine
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH
from .context import CELL_SIDE, MIN_CONTEXT_RADIUS, Grid
from .encoding import MARGIN, RowReader, get_ring_index, read_row
from .network import Network, propagate_units

_NO_ROW = -4 * CELL_SIDE


class CoarsePlanes(NamedTuple):
    """Planes of cells to interpolate: the surrounds, and then any logits of the context."""

    grid: Grid
    planes: np.ndarray


NO_COARSE_PLANES = CoarsePlanes(Grid(0, 0, 0), np.empty((0, 0), np.float32))


def count_pixel_inputs(radius: int, plane_count: int) -> int:
    return plane_count * (1 + (radius > 0) + (radius >= MIN_CONTEXT_RADIUS))


def compute_pixel_logits(
    reader: RowReader, coarse: CoarsePlanes, network: Network, rows: slice
) -> np.ndarray:
    """Return the logits of some rows, those of the context included, as a `StripScorer` does."""
    count = (rows.stop - rows.start) * reader.width
    logits = np.empty((len(network.output), count + SIMD_WIDTH), np.float32)
    scratch = _allocate_lines(reader, coarse), network.allocate_units()
    _score_rows(reader, coarse, rows.start, rows.stop, network, *scratch, logits)
    return logits


def gather_pixel_inputs(
    reader: RowReader, coarse: CoarsePlanes, input_count: int, pixel_indices: np.ndarray
) -> np.ndarray:
    """Return a column of inputs for each of some flat indices."""
    inputs = np.empty((input_count, len(pixel_indices)), np.float32)
    scratch = _allocate_lines(reader, coarse), allocate_aligned(input_count, SIMD_WIDTH)
    _gather_inputs(reader, coarse, pixel_indices, np.argsort(pixel_indices), *scratch, inputs)
    return inputs


def _allocate_lines(reader: RowReader, coarse: CoarsePlanes) -> np.ndarray:
    """Allocate two rows of cells, interpolated to the width of the pixels."""
    return allocate_aligned(2 * len(coarse.planes), reader.ring.shape[1])


@compiled
def _score_rows(
    reader: RowReader,
    coarse: CoarsePlanes,
    start: int,
    stop: int,
    network: Network,
    lines: np.ndarray,
    units: np.ndarray,
    logits: np.ndarray,
) -> None:
    input_count = network.hidden.shape[1] - 1
    for y in range(start, stop):
        row = _advance_row(reader, coarse, lines, _NO_ROW if y == start else y - 1, y)
        for x in range(0, reader.width, SIMD_WIDTH):
            _fill_inputs(reader.ring, lines, row, x, input_count, units)
            first_logit = propagate_units(network, units)
            for label in range(len(logits)):
                values = simd.load(units, first_logit + label, 0)
                if len(lines):
                    values += _interpolate(lines, row, reader.plane_count + label, x)
                simd.store(logits, label, (y - start) * reader.width + x, values)


@compiled
def _gather_inputs(
    reader: RowReader,
    coarse: CoarsePlanes,
    pixel_indices: np.ndarray,
    order: np.ndarray,
    lines: np.ndarray,
    units: np.ndarray,
    inputs: np.ndarray,
) -> None:
    previous_y = _NO_ROW
    for example in order:
        y, x = divmod(pixel_indices[example], reader.width)
        row = _advance_row(reader, coarse, lines, previous_y, y)
        previous_y = y
        _fill_inputs(reader.ring, lines, row, x - x % SIMD_WIDTH, len(inputs), units)
        for index in range(len(inputs)):
            inputs[index, example] = units[index, x % SIMD_WIDTH]


class _Row(NamedTuple):
    """Where a row of pixels lies in the ring and between the lines."""

    plane_count: int
    above: int
    center: int
    below: int
    upper_line: int
    lower_line: int
    line_offset: int
    fraction: float


@subroutine
def _advance_row(
    reader: RowReader, coarse: CoarsePlanes, lines: np.ndarray, previous_y: int, y: int
) -> _Row:
    """Fill the ring and the lines for row `y`. They hold what `previous_y` needed."""
    for new_y in range(max(previous_y + 2, y - 1), y + 2):
        read_row(reader, new_y)
    grid, count = coarse.grid, len(coarse.planes)
    shift = grid.top + CELL_SIDE // 2
    upper, remainder = divmod(y + shift, CELL_SIDE)
    for cell_row in range(max((previous_y + shift) // CELL_SIDE + 2, upper), upper + 2):
        for plane in range(count):
            cells = coarse.planes[plane, cell_row * grid.pitch :]
            line = lines[cell_row % 2 * count + plane]
            for cell in range((grid.left + reader.width + CELL_SIDE // 2 - 1) // CELL_SIDE + 1):
                value, slope = cells[cell], cells[cell + 1] - cells[cell]
                for x in range(CELL_SIDE):
                    line[cell * CELL_SIDE + x] = value + slope * np.float32((x + 0.5) / CELL_SIDE)
    return _Row(
        reader.plane_count,
        get_ring_index(reader, y - 1),
        get_ring_index(reader, y),
        get_ring_index(reader, y + 1),
        upper % 2 * count,
        (upper + 1) % 2 * count,
        grid.left + CELL_SIDE // 2,
        (remainder + 0.5) / CELL_SIDE,
    )


@inlined
def _fill_inputs(
    ring: np.ndarray, lines: np.ndarray, row: _Row, x: int, input_count: int, units: np.ndarray
) -> None:
    count, at = row.plane_count, MARGIN + x
    neighbor_count = _add_neighbors(ring, row, count, at)
    for plane in range(count):
        center = simd.load(ring, row.center + plane, at)
        simd.store(units, plane, 0, center)
        if input_count > count:
            laplacian = _add_neighbors(ring, row, plane, at) - center * neighbor_count
            simd.store(units, count + plane, 0, laplacian)
        if input_count > 2 * count:
            simd.store(units, 2 * count + plane, 0, _interpolate(lines, row, plane, x) - center)


@subroutine
def _add_neighbors(ring: np.ndarray, row: _Row, plane: int, at: int) -> Any:
    vertical = simd.load(ring, row.above + plane, at) + simd.load(ring, row.below + plane, at)
    center = row.center + plane
    return vertical + (simd.load(ring, center, at - 1) + simd.load(ring, center, at + 1))


@subroutine
def _interpolate(lines: np.ndarray, row: _Row, plane: int, x: int) -> Any:
    upper = simd.load(lines, row.upper_line + plane, row.line_offset + x)
    lower = simd.load(lines, row.lower_line + plane, row.line_offset + x)
    return upper + (lower - upper) * row.fraction
