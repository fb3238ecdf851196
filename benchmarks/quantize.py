"""Time the quantizer beside its other peers, with each one's mean squared RGB error."""

from functools import partial

import numpy as np
from common import (
    compute_squared_error,
    geometric_mean,
    load_held_out_cq100,
    load_photos,
    measure_peak_bytes,
    parse_arguments,
    print_table,
    time_call,
)
from minisom import MiniSom
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from sklearn_colorseg import SOFMQuantizer


def ours(image, n_colors, make=SOFMQuantizer, repeats=5):
    quantizer = make(n_clusters=n_colors, random_state=0)
    seconds, labels = time_call(quantizer.fit_predict, image, repeats=repeats)
    return seconds, quantizer.palette_[labels]


def kmeans(image, n_colors):
    model = KMeans(n_colors, random_state=0)
    seconds, labels = time_call(
        model.fit_predict, image.reshape(-1, 3).astype(np.float32), repeats=1
    )
    return seconds, model.cluster_centers_.round()[labels].reshape(image.shape)


def pillow(image, n_colors, method):
    seconds, result = time_call(Image.fromarray(image).quantize, n_colors, method, repeats=1)
    return seconds, np.asarray(result.convert("RGB"))


def minisom(image, n_colors):
    def run(sample, table):
        som = MiniSom(1, n_colors, 3, sigma=0.5, learning_rate=0.2, random_seed=0)
        som.random_weights_init(sample)
        som.train(sample, len(sample))
        palette = som.get_weights()[0]
        return palette.round()[pairwise_distances_argmin(table, palette)]

    table = image.reshape(-1, 3).astype(float)
    seconds, result = time_call(
        run, np.random.default_rng(0).permutation(table)[:10_000], table, repeats=1
    )
    return seconds, result.reshape(image.shape)


def measure(method, images, n_colors):
    """Return the geometric means of the time and the error."""
    results = []
    for image in images:
        seconds, result = method(image, n_colors)
        results.append((seconds, compute_squared_error(image, result)))
    return geometric_mean(results)


def main():
    data = parse_arguments(__doc__).data
    cq100, large = load_held_out_cq100(data), load_photos(data, "*_24mp.*")
    for n_colors in (8, 256):
        ours(cq100[0], n_colors)

    def against(peer, own):
        speedup = peer[0] / own[0]
        return f"{speedup:.{int(speedup < 10)}f}x, {own[1] / peer[1] - 1:+.1%}"

    others = {
        "KMeans, on every pixel": kmeans,
        "Pillow, median cut": partial(pillow, method=Image.Quantize.MEDIANCUT),
        "Pillow, maximum coverage": partial(pillow, method=Image.Quantize.MAXCOVERAGE),
        "Pillow, fast octree": partial(pillow, method=Image.Quantize.FASTOCTREE),
        "MiniSom, 10,000 steps": minisom,
        "SOFMQuantizer.from_paper": partial(ours, make=SOFMQuantizer.from_paper, repeats=1),
    }
    own = {n_colors: measure(ours, cq100, n_colors) for n_colors in (16, 256)}
    print_table(
        ["Against, on CQ100", "J = 16", "J = 256"],
        [
            [name, *(against(measure(method, cq100, n), own[n]) for n in own)]
            for name, method in others.items()
        ],
    )
    memory = measure_peak_bytes(SOFMQuantizer(256).fit_predict, large[0]) / large[0][..., 0].size
    print(f"At 24 megapixels and J = 256, fit_predict takes {memory:.1f} bytes a pixel.")


if __name__ == "__main__":
    main()
