"""Time the main jobs beside their peers in one run, with quality beside time."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    compute_squared_error,
    geometric_mean,
    libimagequant,
    load_held_out_cq100,
    load_photos,
    parse_arguments,
    print_table,
    time_call,
)
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from subjects import a_star_otsu, load_labelled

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


def faiss_kmeans(image, n_colors):
    import faiss

    def run():
        table, kmeans = np.float32(image.reshape(-1, 3)), faiss.Kmeans(3, n_colors)
        kmeans.train(table)
        return kmeans.centroids, kmeans.index.search(table, 1)[1]

    time, (palette, labels) = time_call(run, repeats=3)
    return time, palette.round()[labels].reshape(image.shape)


def compare_quantizer(peer, images, n_colors):
    """Return the quantizer's speed-up, and its change of the squared error."""
    quantizer, ratios = SOFMQuantizer(n_colors, random_state=0), []
    own = [time_warm_call(quantizer.fit_predict, image) for image in images]
    for image, own_time in zip(images, own, strict=True):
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
    peer = partial(libimagequant, repeats=3)
    rows = [
        [f"libimagequant, {name}", *(compare_quantizer(peer, images, size) for size in sizes)]
        for name, images in inputs.items()
    ]
    rows.append(["faiss, CQ100", *(compare_quantizer(faiss_kmeans, cq100, size) for size in sizes)])
    print_table(["Against", *(f"J = {size}" for size in sizes)], rows)


def cut_out(image):
    """Give an image the alpha of an ellipse with a soft edge."""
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
        ("RGBA palette over plain", {"quantize_alpha": True}, cut_out),
        ("quality=80 over plain", {"quality": 80}, np.asarray),
    ):
        for size in (32, 256):
            plain, other = (SOFMQuantizer(size, **p).fit_predict for p in ({}, parameters))
            ratios = [time_warm_call(other, convert(x)) / time_warm_call(plain, x) for x in images]
            yield f"{title}, J = {size}", f"{geometric_mean(ratios):.1f}"


def time_clusterer(data):
    pairs = load_labelled(data, "peanut")[2::6] + load_labelled(data, "carrot")[2::3]
    images = [image for image, _ in pairs]

    def kmeans(image):
        labels = KMeans(2, random_state=0).fit_predict(np.float32(image.reshape(-1, 3)))
        return labels.reshape(image.shape[:2])

    ours = Clusterer().fit_predict
    own = geometric_mean([time_warm_call(ours, image) for image in images])
    for name, peer in (("KMeans on RGB", kmeans), ("Otsu on blurred a*", a_star_otsu)):
        time = geometric_mean([time_call(peer, image, repeats=3)[0] for image in images])
        rands = [
            np.mean([adjusted_rand(m, method(x)) for x, m in pairs]) for method in (ours, peer)
        ]
        yield (
            f"Clusterer against {name}",
            f"{time / own:.0f}x, ARI {rands[0]:.2f} to {rands[1]:.2f}",
        )
    small = geometric_mean(
        [time_warm_call(ours, image) for image, _ in load_labelled(data, "wbc")[2::6]]
    )
    yield "Clusterer at 120 by 120, and at 0.7 MP", f"{small * 1000:.1f} ms, {own * 1000:.1f} ms"


def time_cover(data):
    """Time cover on field JPEGs beside a loop of Pillow and Canopeo's rule."""
    paths = sorted((data / "peanut" / "images").iterdir())

    def apply_canopeo(path):
        red, green, blue = np.moveaxis(np.asarray(Image.open(path), np.float32), 2, 0)
        return np.mean((red < 0.95 * green) & (blue < 0.95 * green) & (2 * green - red - blue > 20))

    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        copies, model = Path(directory, "images"), f"{directory}/plants.model"
        copies.mkdir()
        for index in range(400):
            shutil.copy(paths[index % len(paths)], copies / f"{index}.jpg")
        save_model(
            PixelClassifier().fit(*zip(*load_labelled(data, "peanut")[:2], strict=True)), model
        )
        peer = time_call(lambda: list(map(apply_canopeo, copies.iterdir())), repeats=3)[0]
        options = [["--model", model], ["--name", "plant=green", "--name", "soil=brown"]]
        times = [time_call(colorseg, ["cover", str(copies), *o], repeats=3)[0] for o in options]
    for (option, *_), time in zip(options, times, strict=True):
        yield f"cover {option} on 400 JPEGs, over Canopeo's rule", f"{time / peer:.1f}"


def time_search(data):
    images, masks = map(list, zip(*load_labelled(data, "peanut")[1:20:2], strict=True))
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
    imports = time_python("-c", "import sklearn, numba", repeats=5)
    for title, argument in (("--help", "--help"), ("with a wrong option", "--colours")):
        time = time_python("-m", "sklearn_colorseg", "quantize", argument, repeats=5)
        yield f"colorseg {title}, over importing scikit-learn and numba", f"{time / imports:.2f}"
    for name in ("SOFMQuantizer", "HierarchicalHistogramClusterer", "PixelClassifier"):
        code = (
            f"from sklearn_colorseg import {name}, datasets\n"
            "image, mask = datasets.make_seedlings()\n"
            f"{name}().fit(image, mask).predict(image)"
        )
        with tempfile.TemporaryDirectory() as directory:
            first, later = (time_python("-c", code, NUMBA_CACHE_DIR=directory) for _ in "12")
            assert any(Path(directory).iterdir()), f"{name} did not run."
        yield f"{name}: first process ever, and later", f"{first:.1f} s, {later:.1f} s"


PARTS = {
    part.__name__.removeprefix("time_"): part
    for part in (time_quantizer, time_options, time_clusterer, time_cover, time_search, time_start)
}


def main():
    args = parse_arguments(__doc__, only={"choices": PARTS, "nargs": "+", "default": PARTS})
    rows = [row for name in args.only for row in PARTS[name](args.data) or ()]
    if rows:
        print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
