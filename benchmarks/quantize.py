"""Time the quantizer against its other peers, with each one's mean squared RGB error."""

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


def run_sofm(image, n_colors, create_quantizer=SOFMQuantizer, repeats=5):
    quantizer = create_quantizer(n_clusters=n_colors, random_state=0)
    seconds, labels = time_call(quantizer.fit_predict, image, repeats=repeats)
    return seconds, quantizer.palette_[labels]


def run_kmeans(image, n_colors):
    model = KMeans(n_colors, random_state=0)
    seconds, labels = time_call(
        model.fit_predict, image.reshape(-1, 3).astype(np.float32), repeats=1
    )
    return seconds, model.cluster_centers_.round()[labels].reshape(image.shape)


def run_pillow(image, n_colors, method):
    seconds, result = time_call(Image.fromarray(image).quantize, n_colors, method, repeats=1)
    return seconds, np.asarray(result.convert("RGB"))


def run_minisom(image, n_colors):
    def train_and_quantize(sample, table):
        som = MiniSom(1, n_colors, 3, sigma=0.5, learning_rate=0.2, random_seed=0)
        som.random_weights_init(sample)
        som.train(sample, len(sample))
        palette = som.get_weights()[0]
        return palette.round()[pairwise_distances_argmin(table, palette)]

    table = image.reshape(-1, 3).astype(float)
    seconds, result = time_call(
        train_and_quantize, np.random.default_rng(0).permutation(table)[:10_000], table, repeats=1
    )
    return seconds, result.reshape(image.shape)


def measure_time_and_error(method, images, n_colors):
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
        run_sofm(cq100[0], n_colors)

    def format_comparison(peer, own):
        speedup = peer[0] / own[0]
        return f"{speedup:.{int(speedup < 10)}f}x, {own[1] / peer[1] - 1:+.1%}"

    peers = {
        "KMeans, on every pixel": run_kmeans,
        "Pillow, median cut": partial(run_pillow, method=Image.Quantize.MEDIANCUT),
        "Pillow, maximum coverage": partial(run_pillow, method=Image.Quantize.MAXCOVERAGE),
        "Pillow, fast octree": partial(run_pillow, method=Image.Quantize.FASTOCTREE),
        "MiniSom, 10,000 steps": run_minisom,
        "SOFMQuantizer.from_paper": partial(
            run_sofm, create_quantizer=SOFMQuantizer.from_paper, repeats=1
        ),
    }
    own = {n_colors: measure_time_and_error(run_sofm, cq100, n_colors) for n_colors in (16, 256)}
    print_table(
        ["Against, on CQ100", "J = 16", "J = 256"],
        [
            [
                name,
                *(format_comparison(measure_time_and_error(method, cq100, n), own[n]) for n in own),
            ]
            for name, method in peers.items()
        ],
    )
    memory = measure_peak_bytes(SOFMQuantizer(256).fit_predict, large[0]) / large[0][..., 0].size
    print(f"At 24 megapixels and J = 256, fit_predict takes {memory:.1f} bytes a pixel.")


if __name__ == "__main__":
    main()
