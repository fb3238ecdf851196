"""Time the main operations against their peers in one run, and report quality with each time."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    compute_squared_error,
    geometric_mean,
    load_held_out_cq100,
    load_photos,
    parse_arguments,
    print_table,
    run_libimagequant,
    time_call,
)
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from subjects import apply_canopeo, load_labelled_pairs, threshold_a_star

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer
from sklearn_colorseg import PixelClassifier, SOFMQuantizer
from sklearn_colorseg._cli.main import main as colorseg
from sklearn_colorseg.io import save_model
from sklearn_colorseg.metrics import adjusted_rand, adjusted_rand_scorer
from sklearn_colorseg.model_selection import SameImageSplit


def time_warm_call(function, image):
    function(image)
    return time_call(function, image, repeats=7)[0]


def resize_image(image, size):
    return np.asarray(Image.fromarray(image).resize(size))


def run_faiss_kmeans(image, n_colors):
    import faiss

    def train_and_assign():
        table, kmeans = np.float32(image.reshape(-1, 3)), faiss.Kmeans(3, n_colors)
        kmeans.train(table)
        return kmeans.centroids, kmeans.index.search(table, 1)[1]

    time, (palette, labels) = time_call(train_and_assign, repeats=3)
    return time, palette.round()[labels].reshape(image.shape)


def compare_quantizer(peer, images, n_colors):
    """Return the quantizer's speed-up, and its change of the squared error."""
    quantizer, ratios = SOFMQuantizer(n_colors, random_state=0), []
    own_times = [time_warm_call(quantizer.fit_predict, image) for image in images]
    for image, own_time in zip(images, own_times, strict=True):
        time, result = peer(image, n_colors)
        errors = [
            compute_squared_error(image, x) + 1e-9 for x in (quantizer.fit_transform(image), result)
        ]
        ratios.append((time / own_time, errors[0] / errors[1]))
    speedup, error = geometric_mean(ratios)
    return f"{speedup:.{int(speedup < 10)}f}x, {error - 1:+.1%}"


def time_quantizer(data):
    cq100, sizes = load_held_out_cq100(data), (8, 16, 64, 256)
    inputs = {
        "64 by 64": [resize_image(image, (64, 64)) for image in cq100],
        "CQ100, 0.4 MP": cq100,
        "2.5 MP": load_photos(data, "*_2mp.*"),
        "24 MP": load_photos(data, "*_24mp.*"),
        "grey CQ100": [image[..., 1:2].copy() for image in cq100[::3]],
    }
    peer = partial(run_libimagequant, repeats=3)
    rows = [
        [f"libimagequant, {name}", *(compare_quantizer(peer, images, size) for size in sizes)]
        for name, images in inputs.items()
    ]
    rows.append(
        ["faiss, CQ100", *(compare_quantizer(run_faiss_kmeans, cq100, size) for size in sizes)]
    )
    print_table(["Against", *(f"J = {size}" for size in sizes)], rows)


def add_elliptical_alpha(image):
    """Add an alpha channel that is an ellipse with a feathered edge."""
    y, x = np.ogrid[-1 : 1 : 1j * image.shape[0], -1 : 1 : 1j * image.shape[1]]
    return np.dstack([image, np.uint8(255 * (20 * (1 - np.hypot(y, x))).clip(0, 1))])


def time_options(data):
    images = load_held_out_cq100(data)[::3]
    ordered, diffused = (
        SOFMQuantizer(16, dither=d).fit_transform for d in ("ordered", "floyd-steinberg")
    )
    ratios = [time_warm_call(ordered, x) / time_warm_call(diffused, x) for x in images]
    yield "Ordered dithering over Floyd-Steinberg, J = 16", f"{geometric_mean(ratios):.1f}"
    for title, parameters, convert in (
        ("RGBA palette over plain", {"quantize_alpha": True}, add_elliptical_alpha),
        ("quality=80 over plain", {"quality": 80}, np.asarray),
    ):
        for size in (32, 256):
            plain, other = (SOFMQuantizer(size, **p).fit_predict for p in ({}, parameters))
            ratios = [time_warm_call(other, convert(x)) / time_warm_call(plain, x) for x in images]
            yield f"{title}, J = {size}", f"{geometric_mean(ratios):.1f}"


def time_clusterer(data):
    pairs = load_labelled_pairs(data, "peanut")[2::6] + load_labelled_pairs(data, "carrot")[2::3]
    images = [image for image, _ in pairs]

    def segment_with_kmeans(image):
        labels = KMeans(2, random_state=0).fit_predict(np.float32(image.reshape(-1, 3)))
        return labels.reshape(image.shape[:2])

    segment_default = Clusterer().fit_predict
    own_time = geometric_mean([time_warm_call(segment_default, image) for image in images])
    for name, peer in (
        ("KMeans on RGB", segment_with_kmeans),
        ("Otsu on blurred a*", threshold_a_star),
    ):
        time = geometric_mean([time_call(peer, image, repeats=3)[0] for image in images])
        ari_scores = [
            np.mean([adjusted_rand(m, method(x)) for x, m in pairs])
            for method in (segment_default, peer)
        ]
        yield (
            f"Clusterer against {name}",
            f"{time / own_time:.0f}x, ARI {ari_scores[0]:.2f} to {ari_scores[1]:.2f}",
        )
    small_image_time = geometric_mean(
        [
            time_warm_call(segment_default, image)
            for image, _ in load_labelled_pairs(data, "wbc")[2::6]
        ]
    )
    yield (
        "Clusterer at 120 by 120, and at 0.7 MP",
        f"{small_image_time * 1000:.1f} ms, {own_time * 1000:.1f} ms",
    )


def time_cover(data, by_names):
    """Return the time of cover on 400 field JPEGs, over that of Pillow and Canopeo's rule."""
    paths = sorted((data / "peanut" / "images").iterdir())

    def measure_file(path):
        return apply_canopeo(Image.open(path)).mean()

    with (
        tempfile.TemporaryDirectory() as directory,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        copies, model = Path(directory, "images"), f"{directory}/plants.model"
        copies.mkdir()
        for index in range(400):
            shutil.copy(paths[index % len(paths)], copies / f"{index}.jpg")
        save_model(
            PixelClassifier().fit(*zip(*load_labelled_pairs(data, "peanut")[:2], strict=True)),
            model,
        )
        names = ["--name", "plant=green", "--name", "soil=brown"]
        arguments = ["cover", str(copies), *(names if by_names else ["--model", model])]
        ratios = [
            time_call(colorseg, arguments, repeats=1)[0]
            / time_call(list, map(measure_file, copies.iterdir()), repeats=1)[0]
            for _ in range(3)
        ]
    return float(np.median(ratios))


def time_search(data):
    images, masks = map(list, zip(*load_labelled_pairs(data, "peanut")[1:20:2], strict=True))
    grid = {
        "min_peak_share": [0.0003, 0.001, 0.003],
        "spatial_weight": [0, 0.25, 0.5, 0.75],
        "radius": [2, 6, 12],
    }
    search = GridSearchCV(
        Clusterer(), grid, scoring=adjusted_rand_scorer, cv=SameImageSplit(), refit=False
    )
    serial = time_call(search.fit, images, masks, repeats=3)[0]
    cold, warm = (
        time_call(search.set_params(n_jobs=2).fit, images, masks, repeats=1)[0] for _ in "12"
    )
    yield "Search of 36 settings on 10 photographs", f"{serial:.1f} s"
    yield "The same with n_jobs=2: first, and again", f"{cold:.1f} s, {warm:.1f} s"


def time_python(*arguments, repeats=1, **environment):
    call = partial(subprocess.run, env=os.environ | environment, capture_output=True)
    return time_call(call, [sys.executable, *arguments], repeats=repeats)[0]


def time_start(data):
    import_time = time_python("-c", "import sklearn, numba", repeats=5)
    for title, argument in (("--help", "--help"), ("with a wrong option", "--colours")):
        time = time_python("-m", "sklearn_colorseg", "quantize", argument, repeats=5)
        yield (
            f"colorseg {title}, over importing scikit-learn and numba",
            f"{time / import_time:.2f}",
        )
    for name in ("SOFMQuantizer", "HierarchicalHistogramClusterer", "PixelClassifier"):
        code = (
            f"from sklearn_colorseg import {name}, datasets\n"
            "image, mask = datasets.make_seedlings()\n"
            f"{name}().fit(image, mask).predict(image)"
        )
        with tempfile.TemporaryDirectory() as directory:
            cold, warm = (time_python("-c", code, NUMBA_CACHE_DIR=directory) for _ in "12")
            assert any(Path(directory).iterdir()), f"{name} did not run."
        yield f"{name}: first process ever, and later", f"{cold:.1f} s, {warm:.1f} s"


BENCHMARKS = {
    benchmark.__name__.removeprefix("time_"): benchmark
    for benchmark in (
        time_quantizer,
        time_options,
        time_clusterer,
        time_search,
        time_start,
    )
}


def main():
    args = parse_arguments(
        __doc__, only={"choices": BENCHMARKS, "nargs": "+", "default": BENCHMARKS}
    )
    rows = [row for name in args.only for row in BENCHMARKS[name](args.data) or ()]
    if rows:
        print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
