"""The context of each cell of 8 by 8 pixels: its colour, and contrast and texture at each scale.

Cells are aligned with the whole image, and every sum has a fixed order, so a tile with its halo
gives the same values as the whole.
"""

from typing import NamedTuple

import numpy as np

from .._input.raster import Raster
from .._numeric import simd
from .._numeric.jit import compiled, subroutine
from .._numeric.planes import allocate_aligned
from .._numeric.simd import SIMD_WIDTH
from .._numeric.threads import map_on_threads, split_rows
from .encoding import MARGIN, Encoder, RowReader, get_ring_index, load_difference, read_row

CELL_SIDE = 8
MIN_CONTEXT_RADIUS = 20
"""The reach of the cells between which a pixel is interpolated, before any blur."""
SURROUND_LEVEL = 4
"""The number of blurs of the colour that a pixel is compared with."""

_TEXTURE_LEVEL_COUNT = 3
_TENSOR_SIZE = 3
_NOISE_ENERGY = np.float32(0.003)
"""Under this mean gradient, a surface counts as flat."""


class Grid(NamedTuple):
    """The layout of a flat plane of cells. Empty cells surround those of the raster."""

    top: int
    left: int
    """The raster's offset in its first cell, in pixels."""
    row_count: int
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
    level_count = len(list_blur_steps(radius))
    texture_count = min(level_count, _TEXTURE_LEVEL_COUNT)
    return plane_count * (1 + level_count), 2 + texture_count * (texture_count + 1), texture_count


def compute_context(encoder: Encoder, raster: Raster, radius: int, n_jobs: int | None) -> Context:
    steps = list_blur_steps(radius)
    top, left = (offset % CELL_SIDE for offset in raster.origin)
    row_count = -(-(top + raster.shape[0]) // CELL_SIDE)
    # The gap between rows keeps a blur from wrapping around.
    pitch = -(-(left + raster.shape[1]) // CELL_SIDE) + max([2, *steps])
    grid = Grid(top, left, row_count + 2, pitch)
    plane_count = encoder.space.n_channels
    cells = np.zeros((plane_count + _TENSOR_SIZE + 3, grid.row_count * pitch), np.float32)

    def average_strip(rows: slice) -> None:
        reader = encoder.create_reader(raster)
        sums = allocate_aligned(len(cells), reader.ring.shape[1])
        _average_cells(reader, grid, rows.start, rows.stop, sums, cells)

    map_on_threads(average_strip, split_rows(row_count, raster.shape[1] * CELL_SIDE), n_jobs)
    weights = cells[-1]
    means = [cells[:plane_count]]
    textures = cells[plane_count:-1]
    energies = [textures[_TENSOR_SIZE:]]
    coherences = []
    differences = []
    for level, step in enumerate(steps):
        if 0 < level < _TEXTURE_LEVEL_COUNT:
            magnitudes = np.abs(differences[-1])
            textures = np.vstack([textures, magnitudes[0], magnitudes[1:].sum(axis=0)])
        if level < _TEXTURE_LEVEL_COUNT:
            textures = blur_cells(textures, weights, step, pitch)
            axial, diagonal, total = textures[:_TENSOR_SIZE]
            total = total + 10 * _NOISE_ENERGY**2
            coherences.append(np.sqrt((axial / total) ** 2 + (diagonal / total) ** 2))
            energies.append(textures[_TENSOR_SIZE:])
        means.append(blur_cells(means[-1], weights, step, pitch))
        differences.append(means[-2] - means[-1])
    logarithms = np.log(np.vstack(energies) + _NOISE_ENERGY)
    inputs = np.vstack([means[0], *differences, logarithms, *coherences])
    return Context(grid, weights, inputs, means[min(SURROUND_LEVEL, len(steps))])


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
            _add_row(reader, y, sums)
        if y >= first_y and (y + 1 + grid.top) % CELL_SIDE == 0:
            first_cell = (y + 1 + grid.top) // CELL_SIDE * grid.pitch + 1
            weights = cells[len(cells) - 1, first_cell:]
            for plane in range(len(cells) - 1, -1, -1):
                columns, means = sums[plane, MARGIN - grid.left :], cells[plane, first_cell:]
                for cell in range(cell_count):
                    total = np.float32(0)
                    for x in range(CELL_SIDE):
                        total += columns[cell * CELL_SIDE + x]
                    means[cell] = total * np.float32(1 / CELL_SIDE**2)
                for cell in range(cell_count if plane < len(cells) - 1 else 0):
                    means[cell] /= max(weights[cell], np.float32(1e-6))
                for x in range(len(columns)):
                    columns[x] = 0


@subroutine
def _add_row(reader: RowReader, y: int, sums: np.ndarray) -> None:
    """Add the planes, the first one's structure tensor, two gradient magnitudes and validity."""
    ring, count = reader.ring, reader.plane_count
    above, row = get_ring_index(reader, y - 1), get_ring_index(reader, y)
    below = get_ring_index(reader, y + 1)
    for at in range(MARGIN, MARGIN + reader.width, SIMD_WIDTH):
        is_valid = simd.load(ring, row + count, at)
        _add_vector(sums, len(sums) - 1, at, is_valid)
        for plane in range(count):
            center = simd.load(ring, row + plane, at)
            across = load_difference(ring, row, plane, count, at + 1, center)
            down = load_difference(ring, below, plane, count, at, center)
            magnitude = simd.maximum(across, 0 - across) + simd.maximum(down, 0 - down)
            _add_vector(sums, plane, at, center * is_valid)
            _add_vector(sums, count + _TENSOR_SIZE + min(plane, 1), at, magnitude * is_valid)
            if plane == 0:
                across = (across - load_difference(ring, row, 0, count, at - 1, center)) * is_valid
                down = (down - load_difference(ring, above, 0, count, at, center)) * is_valid
                _add_vector(sums, count, at, (across - down) * (across + down))
                _add_vector(sums, count + 1, at, (across + across) * down)
                _add_vector(sums, count + 2, at, across * across + down * down)


@subroutine
def _add_vector(sums: np.ndarray, plane: int, at: int, values: object) -> None:
    simd.store(sums, plane, at, simd.load(sums, plane, at) + values)
