import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from sklearn_colorseg._numeric import windows as module
from sklearn_colorseg._numeric.jit import compiled
from sklearn_colorseg.histogram import ring_weights

# Subroutines have no Python wrapper, so recompile them as kernels.
begin_row, store_memberships, finish_row = (
    compiled(step.py_func)
    for step in (module.begin_row, module.store_memberships, module.finish_row)
)


def compute_window_means(memberships, valid, rows, radius, weights):
    """Drive the windows from Python, as the kernels do."""
    n_classes, height, width = memberships.shape
    actual = np.empty((1 + bool(radius), n_classes, rows.stop - rows.start, width))
    affinities = np.vstack([memberships.reshape(n_classes, -1), np.ones(height * width)])
    for windows, sweep in module.plan_sweeps((height, width), rows, n_classes, radius, weights):
        for step in range(sweep.first_step, sweep.last_step):
            start, stop, offset = begin_row(windows, sweep, step)
            start, stop = start + sweep.first_pixel, stop + sweep.first_pixel
            block = np.ascontiguousarray(affinities[:, start:stop], np.float32)
            store_memberships(windows, step, offset, block, valid.ravel()[start:], stop - start)
            if finish_row(windows, step, sweep.right - sweep.left):
                grid = actual.reshape(*actual.shape[:2], -1, sweep.width)
                row = grid[:, :, step - 2 * windows.halo_width, sweep.left : sweep.right]
                row[:] = windows.means[:, :, : sweep.right - sweep.left]
    return actual


@pytest.mark.parametrize(
    ("form", "radius"),
    [("tent", 0), ("tent", 1), ("tent", 6), ("tent", 16), ("square", 3), ("circle", 12)],
)
@pytest.mark.parametrize(
    ("shape", "rows"),
    [((40, 300), slice(0, 40)), ((40, 9), slice(17, 23)), ((1, 1), slice(0, 1))],
    ids=str,
)
def test_window_means_match_a_reference_convolution(rng, monkeypatch, form, radius, shape, rows):
    monkeypatch.setattr(module, "_RING_BYTES", 2**10)
    monkeypatch.setattr(module, "_WORK_PER_CALL", 2**16)
    memberships, valid = rng.dirichlet([1, 1, 1], shape).transpose(2, 0, 1), rng.random(shape) > 0.2
    weights = None if form == "tent" else ring_weights(radius, form)
    actual = compute_window_means(memberships, valid, rows, radius, weights)
    for means, reach in zip(actual, sorted({0, radius}), strict=True):
        window = ring_weights(reach, form)[None].astype(float)
        sums = ndimage.correlate(memberships * valid, window, mode="constant")
        assert_allclose(means, (sums / np.maximum(sums.sum(axis=0), 1e-9))[:, rows], atol=3e-4)
