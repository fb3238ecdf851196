"""The context of each cell of 8 by 8 pixels: its colour, and contrast and texture at each scale.

Cells are aligned with the whole image, and every sum has a fixed order, so a tile with its halo
gives the same values as the whole.
"""

from typing import Any, NamedTuple

import numpy as np

from .._input.raster import Raster
from .._numeric import simd
from .._numeric.jit import compiled, subroutine
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH
from .._numeric.threads import map_on_threads, split_rows
from .encoding import MARGIN, Encoder, RowReader, get_ring_index, read_row

CELL_SIDE = 8
MIN_CONTEXT_RADIUS = 20
"""The reach of the cells between which a pixel is interpolated, before any blur."""
SURROUND_LEVEL = 4
"""The number of blurs of the colour that a pixel is compared with."""

_TEXTURE_LEVEL_COUNT = 3
_TENSOR_SIZE = 3
_NOISE_ENERGY = np.float32(0.0015)
"""Under this mean gradient, a surface counts as flat."""


class Grid(NamedTuple):
    """The layout of a flat plane of cells. Empty cells surround those of the raster."""

    top: int
    left: int
    """The raster's offset in its first cell, in pixels."""
    pitch: int


class Context(NamedTuple):
    grid: Grid
    weights: np.ndarray
    """The share of each cell that is valid."""
    inputs: np.ndarray
    """Planes of the mean colour, its differences between blurs, energies and coherences."""
    surrounds: np.ndarray
    """Planes of the colour after `SURROUND_LEVEL` blurs."""


def list_blur_steps(radius: int) -> list[int]:
    """Return the distance in cells between the taps of each blur. It doubles, within `radius`."""
    budget = (radius - MIN_CONTEXT_RADIUS) // CELL_SIDE
    return [min(2**level, budget + 1 - 2**level) for level in range(max(budget, 0).bit_length())]


def count_context_inputs(radius: int, plane_count: int) -> tuple[int, int, int]:
    """Return the number of inputs that are colours or their differences, energies, and others."""
    if radius < MIN_CONTEXT_RADIUS:
        return 0, 0, 0
    level_count = len(list_blur_steps(radius))
    texture_count = min(level_count, _TEXTURE_LEVEL_COUNT)
    return plane_count * (1 + level_count), 2 + texture_count * (texture_count + 1), texture_count


def compute_context(encoder: Encoder, raster: Raster, radius: int, n_jobs: int | None) -> Context:
    steps = list_blur_steps(radius)
    top, left = (offset % CELL_SIDE for offset in raster.origin)
    row_count = -(-(top + raster.shape[0]) // CELL_SIDE)
    # The gap between rows keeps a blur from wrapping around.
    pitch = -(-(left + raster.shape[1]) // CELL_SIDE) + max([2, *steps])
    grid = Grid(top, left, pitch)
    plane_count = encoder.space.n_channels
    cells = np.zeros((plane_count + _TENSOR_SIZE + 3, (row_count + 2) * pitch), np.float32)

    source = encoder.space.create_source(raster)

    def average_strip(rows: slice) -> None:
        reader = encoder.create_reader(source, raster.shape)
        sums = allocate_aligned(len(cells), reader.ring.shape[1])
        _average_cells(reader, grid, rows.start, rows.stop, sums, cells)

    map_on_threads(average_strip, split_rows(row_count, raster.shape[1] * CELL_SIDE), n_jobs)
    return _blur_to_context(cells, grid, steps, count_context_inputs(radius, plane_count))


def _blur_to_context(
    cells: np.ndarray, grid: Grid, steps: list[int], counts: tuple[int, int, int]
) -> Context:
    """Blur the cells again and again. The magnitudes of the first differences join the textures."""
    inputs = np.empty((sum(counts), cells.shape[1]), np.float32)
    color_rows, energies, coherences = np.split(inputs, np.cumsum(counts[:2]))
    colors = color_rows.reshape(1 + len(steps), -1, cells.shape[1])
    means = surrounds = colors[0] = cells[: colors.shape[1]]
    textures = cells[colors.shape[1] : -1]
    weights = cells[-1]
    energies[:2] = textures[_TENSOR_SIZE:]
    for level, step in enumerate(steps):
        if 0 < level < len(coherences):
            magnitudes = np.abs(colors[level])
            textures = np.concatenate([textures, magnitudes[:1], magnitudes[1:].sum(axis=0)[None]])
        if level < len(coherences):
            textures = blur_cells(textures, weights, step, grid.pitch)
            ratios = textures[:2] / (textures[2] + 20 * _NOISE_ENERGY**2)
            np.sqrt(np.square(ratios).sum(axis=0), out=coherences[level])
            energies[2 + level * (level + 1) :][: 2 * level + 2] = textures[_TENSOR_SIZE:]
        blurred = blur_cells(means, weights, step, grid.pitch)
        np.subtract(means, blurred, out=colors[level + 1])
        means = blurred
        surrounds = means if level < SURROUND_LEVEL else surrounds
    energies += _NOISE_ENERGY
    # A float's bits are its logarithm, linear between the powers of 2.
    energies[:] = energies.view(np.int32) - np.float32(1).view(np.int32)
    energies *= np.float32(np.log(2) / 2**23)
    return Context(grid, weights, inputs, surrounds)


def get_cell_indices(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the flat index of the cell of each pixel."""
    cell_rows = (rows + grid.top) // CELL_SIDE + 1
    return cell_rows * grid.pitch + (columns + grid.left) // CELL_SIDE + 1


def fill_empty_cells(planes: np.ndarray, context: Context) -> np.ndarray:
    """Give each empty cell the mean of its neighbours, so that interpolation may use it."""
    blurred = blur_cells(planes, context.weights, 1, context.grid.pitch)
    np.copyto(blurred, planes, where=context.weights > 0)
    return blurred


def blur_cells(planes: np.ndarray, weights: np.ndarray, step: int, pitch: int) -> np.ndarray:
    """Return weighted means of 3 by 3 cells, `step` apart, with taps of 1, 2, 1 on each axis."""
    result = np.empty_like(planes)
    scratch = np.zeros((3, len(weights) + 2 * step * pitch), np.float32)
    _blur_planes(planes, weights, step, step * pitch, scratch, result)
    return result


@compiled
def _blur_planes(
    planes: np.ndarray,
    weights: np.ndarray,
    step: int,
    margin: int,
    scratch: np.ndarray,
    result: np.ndarray,
) -> None:
    count = len(weights)
    products, across, scales = scratch[0, margin:], scratch[1, margin:], scratch[2, :count]
    for plane in range(-1, len(planes)):  # The first pass filters the weights themselves.
        values, sums = planes[max(plane, 0)], scales if plane < 0 else result[plane]
        for i in range(count):
            products[i] = weights[i] if plane < 0 else weights[i] * values[i]
        _add_taps(scratch[0], margin, step, across[:count])
        _add_taps(scratch[1], margin, margin, sums)
        for i in range(count if plane < 0 else 0):
            scales[i] = np.float32(1) / max(scales[i], np.float32(1e-6))
        for i in range(0 if plane < 0 else count):
            sums[i] *= scales[i]


@subroutine
def _add_taps(values: np.ndarray, start: int, step: int, sums: np.ndarray) -> None:
    before, center, after = values[start - step :], values[start:], values[start + step :]
    for i in range(len(sums)):
        sums[i] = before[i] + after[i] + (center[i] + center[i])


@compiled
def _average_cells(
    reader: RowReader, grid: Grid, start: int, stop: int, sums: np.ndarray, cells: np.ndarray
) -> None:
    """Fill the rows of cells from `start` to `stop`, adding down each column and then across."""
    first_y = start * CELL_SIDE - grid.top
    cell_count = -(-(grid.left + reader.width) // CELL_SIDE)
    for y in range(first_y - 2, stop * CELL_SIDE - grid.top):
        read_row(reader, y + 1)
        if y >= first_y:
            _add_row(reader, y, (y + grid.top) % 2 == 0, sums)
        if y >= first_y and (y + 1 + grid.top) % CELL_SIDE == 0:
            first_cell = (y + 1 + grid.top) // CELL_SIDE * grid.pitch + 1
            weights = cells[len(cells) - 1, first_cell:]
            for plane in range(len(cells) - 1, -1, -1):
                columns, means = sums[plane, MARGIN - grid.left :], cells[plane, first_cell:]
                for cell in range(cell_count):
                    total = np.float32(0)
                    for x in range(CELL_SIDE):
                        total += columns[np.uint64(cell * CELL_SIDE + x)]
                    means[cell] = total * np.float32(1 / CELL_SIDE**2)
                for cell in range(cell_count if plane < len(cells) - 1 else 0):
                    means[cell] /= max(weights[cell], np.float32(1e-6))
                for x in range(len(columns)):
                    columns[x] = 0


@subroutine
def _add_row(reader: RowReader, y: int, has_gradients: bool, sums: np.ndarray) -> None:
    """Add the planes, the first one's structure tensor, two gradient magnitudes and validity.

    Gradients take most of the time, and every second row gives enough of them.
    """
    ring, count = reader.ring, reader.plane_count
    above, row = get_ring_index(reader, y - 1), get_ring_index(reader, y)
    below = get_ring_index(reader, y + 1)
    for plane in range(count + 1):
        target = plane if plane < count else len(sums) - 1
        for at in range(MARGIN, MARGIN + reader.width, SIMD_WIDTH):
            _add_vector(sums, target, at, simd.load(ring, row + plane, at))
    for plane in range(count if has_gradients else 0):
        for at in range(MARGIN, MARGIN + reader.width, SIMD_WIDTH):
            across = _subtract_pixels(ring, plane, count, row, at + 1, row, at)
            down = _subtract_pixels(ring, plane, count, below, at, row, at)
            magnitude = simd.maximum(across, 0 - across) + simd.maximum(down, 0 - down)
            _add_vector(sums, count + _TENSOR_SIZE + min(plane, 1), at, magnitude)
            if plane == 0:
                across -= _subtract_pixels(ring, 0, count, row, at - 1, row, at)
                down -= _subtract_pixels(ring, 0, count, above, at, row, at)
                _add_vector(sums, count, at, (across - down) * (across + down))
                _add_vector(sums, count + 1, at, (across + across) * down)
                _add_vector(sums, count + 2, at, across * across + down * down)


@subroutine
def _subtract_pixels(
    ring: np.ndarray, plane: int, plane_count: int, row: int, at: int, other_row: int, other_at: int
) -> Any:
    """Return the difference of two vectors of pixels, or 0 where either is masked."""
    first = simd.load(ring, row + plane, at) * simd.load(ring, other_row + plane_count, other_at)
    second = simd.load(ring, other_row + plane, other_at) * simd.load(ring, row + plane_count, at)
    return first - second


@subroutine
def _add_vector(sums: np.ndarray, plane: int, at: int, values: Any) -> None:
    simd.store(sums, plane, at, simd.load(sums, plane, at) + values)
