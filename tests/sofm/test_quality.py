from itertools import permutations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg._sofm.merging import merge_to_size


def fit_quantizer(image, quality, **params):
    return SOFMQuantizer(256, quality=quality, random_state=0, **params).fit(image)


@pytest.mark.parametrize("seed", range(5))
def test_merging_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    neurons, wins = rng.random((4, 14), np.float32), rng.random(14, np.float32)
    update_mask = np.ones_like(neurons)
    update_mask[:, :2] = 0
    clusters = list(zip(neurons.T.astype(float), wins, update_mask[0], strict=True))

    def merge_pair(pair):
        (a, weight_a, is_free), (b, weight_b, _) = (clusters[i] for i in pair)
        center = np.average([a, b], 0, [weight_a, weight_b]) if is_free else a
        cost = weight_a * np.square(a - center).sum() + weight_b * np.square(b - center).sum()
        return cost, (center, weight_a + weight_b, is_free)

    while len(clusters) > 5:
        pairs = [pair for pair in permutations(range(len(clusters)), 2) if clusters[pair[1]][2]]
        best = min(pairs, key=lambda pair: merge_pair(pair)[0])
        clusters[best[0]] = merge_pair(best)[1]
        del clusters[best[1]]
    merged = merge_to_size(neurons, update_mask, wins, 5).neurons.T
    assert_allclose(sorted(merged.tolist()), sorted(c[0].tolist() for c in clusters), atol=1e-5)


@pytest.mark.parametrize("color_space", [None, "lab", "oklab"])
def test_higher_quality_uses_more_colors(photo, color_space):
    counts = [
        fit_quantizer(photo, q, color_space=color_space).n_clusters_ for q in (0, 30, 60, 80, 100)
    ]
    assert counts == sorted(set(counts))
    assert counts[0] < 10
    assert counts[-1] == 256


@pytest.mark.parametrize(("quality", "levels"), [(20, 40.2), (50, 20.6), (75, 11.6)])
def test_error_is_close_to_quality_bound(photo, quality, levels):
    distances = np.linalg.norm(
        fit_quantizer(photo, quality).transform(photo) - photo.astype(float), axis=2
    )
    assert 0.75 < np.mean(distances**4) ** 0.25 / levels < 1.1


def test_chart_series_colors_are_preserved(rng):
    canvas = FigureCanvasAgg(Figure((6, 4)))
    canvas.figure.subplots().plot(rng.normal(size=(60, 10)).cumsum(axis=0))
    canvas.draw()
    quantizer = fit_quantizer(np.asarray(canvas.buffer_rgba()), 80)
    series = np.uint8([np.multiply(to_rgb(f"C{i}"), 255) for i in range(10)])
    assert quantizer.n_clusters_ < 100
    assert_allclose(quantizer.transform(series), series.astype(int), atol=12)


def test_quality_keeps_small_region_and_merges_similar_colors():
    image = np.full((1000, 1000, 3), 240, np.uint8)
    image[:500], image[700:702, 700:702] = 242, (200, 0, 0)
    assert fit_quantizer(image, 80).palette_.tolist() == [[200, 0, 0], [241, 241, 241]]
    assert_array_equal(fit_quantizer(image, 100).transform(image), image)


def test_fixed_colors_are_never_merged(photo):
    palette = fit_quantizer(photo, 0, fixed_colors=["#010101", "#020202"]).palette_.tolist()
    assert [1, 1, 1] in palette
    assert [2, 2, 2] in palette


def test_quality_scale_is_independent_of_dtype(photo):
    counts = [
        fit_quantizer(image, 50).n_clusters_
        for image in (photo, photo / 255, photo * np.uint16(257))
    ]
    assert max(counts) <= 1.15 * min(counts)
