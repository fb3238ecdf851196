"""Compare the default segmentation with each data set's baseline, and ablate its steps."""

import io
from contextlib import ExitStack
from unittest.mock import patch

import dask.array as da
import numpy as np
from common import parse_arguments, print_table
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.segmentation import felzenszwalb
from sklearn.cluster import KMeans
from subjects import (
    BASELINES,
    PLANTS,
    SPLIT_OPTION,
    SUBJECTS,
    load_bsds,
    load_labelled_pairs,
    select_split,
    threshold_a_star,
)

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer
from sklearn_colorseg import Pixels
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.io import read_image
from sklearn_colorseg.metrics import adjusted_rand


def segment_default(image, **parameters):
    return Clusterer(**parameters).fit_predict(image)


def make_kmeans_segmenter(n_classes, channels):
    def segment(image):
        table = rgb2lab(image)[..., channels].reshape(image[..., 0].size, -1)
        return KMeans(n_classes, random_state=0).fit_predict(table).reshape(image.shape[:2])

    return segment


def compute_mean_ari(method, pairs):
    """Return the mean adjusted Rand index. An image may have a stack of masks."""
    scores = []
    for image, masks in pairs:
        labels = method(image)
        scores.append(np.mean([adjusted_rand(m, labels) for m in masks.reshape(-1, *labels.shape)]))
    return np.mean(scores)


def to_plant_mask(labels, mask):
    """Return the union of the classes that lie mostly inside `mask`."""
    labels = labels.astype(int)
    return (2 * np.bincount(labels.ravel(), mask.ravel()) > np.bincount(labels.ravel()))[labels]


def compute_area_ratio(method, pairs):
    return np.mean([to_plant_mask(method(image), mask).sum() / mask.sum() for image, mask in pairs])


def compute_plant_iou(method, pairs):
    mask_pairs = [(to_plant_mask(method(image), mask), mask > 0) for image, mask in pairs]
    return np.mean(
        [
            np.sum(predicted & expected) / np.sum(predicted | expected)
            for predicted, expected in mask_pairs
        ]
    )


def downscale(image):
    return np.asarray(Image.fromarray(image).reduce(4))


def make_synthetic_plants():
    """Seedlings of known area, blurred and saved as JPEG."""
    pairs = []
    for seed, (sigma, quality) in enumerate([(0.7, 90), (1, 80), (1.5, 85), (1, 75)] * 3, 10):
        (image, mask), file = make_seedlings(random_state=seed), io.BytesIO()
        blurred = ndimage.gaussian_filter(image, (sigma, sigma, 0))
        Image.fromarray(blurred).save(file, "JPEG", quality=quality)
        pairs.append((np.asarray(Image.open(file)), mask))
    return pairs


def compute_miscolored_fractions(method, images):
    """Return each image's share of pixels over 25 in a*b* from their class's mean."""
    shares = []
    for image in map(downscale, images):
        labels, chroma = method(image).ravel(), rgb2lab(image)[..., 1:].reshape(-1, 2).T
        means = [np.bincount(labels, axis) / np.bincount(labels) for axis in chroma]
        shares.append(np.mean(np.hypot(*(chroma - np.take(means, labels, axis=1))) > 25))
    return np.array(shares)


def make_five_bands(image, corruption=None):
    """Make two more bands from mixtures of the three, with independent noise."""
    rng, rgb = np.random.default_rng(0), image / np.float32(255)
    extra_bands = rgb @ [[0.2, 0], [0.8, 0.6], [0, 0.4]] + rng.normal(
        0, 0.01, (*image.shape[:2], 2)
    )
    bands = np.dstack([rgb, extra_bands]).astype(np.float32)
    if corruption == "outliers":
        bands[rng.random(image.shape[:2]) < 1e-4] = -9999
    elif corruption == "scaled":
        bands[..., 2] *= 10
    return Pixels.from_image(bands)


def add_marker(image, mask):
    image, mask, corner = image.copy(), mask.copy(), np.s_[: len(mask) // 6, : len(mask) // 5]
    image[corner], mask[corner] = (30, 60, 220), 0
    return image, mask


def add_border(image, mask):
    width = len(mask) // 8
    return np.pad(image, ((width, width), (width, width), (0, 0))), np.pad(mask, width)


def add_noise(image, mask):
    return np.uint8(np.random.default_rng(0).normal(image, 20).clip(0, 255)), mask


PERTURBATIONS = {
    "mirroring": (lambda image: image[:, ::-1], lambda labels: labels[:, ::-1]),
    "cropping a pixel": (lambda image: image[1:, 1:], lambda labels: labels[1:, 1:]),
    "12 bits in uint16": (lambda image: np.uint16(image) * 16, lambda labels: labels),
}


def compute_stability(method, images, perturbation):
    perturb_image, perturb_labels = PERTURBATIONS[perturbation]
    return np.array(
        [adjusted_rand(perturb_labels(method(x)), method(perturb_image(x))) for x in images]
    )


def count_small_plants(method, pairs):
    """At 1/4 scale, count the true and false positives among components under 50 pixels."""
    totals = np.zeros(2, int)
    for image, mask in pairs:
        mask = downscale(mask * 255) > 127
        predicted = to_plant_mask(method(downscale(image)), mask)
        for is_false_positive, (foreground, other) in enumerate(
            ((mask, predicted), (predicted, mask))
        ):
            components = ndimage.label(foreground, np.ones((3, 3)))[0]
            is_tiny = np.bincount(components.ravel())[1:] < 50
            has_overlap = np.bincount(components[other], minlength=len(is_tiny) + 1)[1:] > 0
            totals[is_false_positive] += np.sum(is_tiny & (has_overlap != is_false_positive))
    return "{}, {}".format(*totals)


def is_one_class(image, mask=None):
    return Clusterer().fit(Pixels.from_image(image, mask)).n_clusters_ == 1


def compute_best_iou(labels, mask):
    """Return the IoU of the best union of classes."""
    sizes, overlaps = np.bincount(labels.ravel()), np.bincount(labels.ravel(), mask.ravel() > 0)
    order = np.argsort(-overlaps / np.maximum(sizes, 1))
    return np.max(overlaps[order].cumsum() / (overlaps.sum() + (sizes - overlaps)[order].cumsum()))


def segment_on_dask(image):
    chunks = (*(size // 3 + 1 for size in image.shape[:2]), 3)
    return Clusterer().fit(da.from_array(image, chunks)).predict(image)


def segment_by_tiles(image):
    tiles = [tile for half in np.array_split(image, 2) for tile in np.array_split(half, 2, axis=1)]
    clusterer = Clusterer(compute_labels=False)
    for index in (2, 0, 3, 1):
        clusterer.partial_fit(tiles[index])
    return clusterer.predict(image)


def print_comparison(datasets, sparse, colorful_images, clear_skies):
    rows, plant_pairs = [], [pair for name in PLANTS for pair in datasets[name]]

    def add_row(title, *values):
        cells = [f"{v:.3f}" if isinstance(v, float) else v for v in (*values, "", "")]
        rows.append([title, *cells[:3]])

    for name in SUBJECTS:
        kmeans_segmenter = (
            make_kmeans_segmenter(2, slice(1, 3))
            if name in PLANTS
            else make_kmeans_segmenter(2 + (name == "wbc"), slice(3))
        )
        add_row(
            f"ARI, {name}",
            *(
                compute_mean_ari(m, datasets[name])
                for m in (segment_default, BASELINES[name], kmeans_segmenter)
            ),
        )
    add_row("ARI, mean of those", *np.mean(np.float64([cells[1:] for cells in rows]), axis=0))
    methods = (
        segment_default,
        lambda x: felzenszwalb(x, scale=500, sigma=0.8, min_size=200),
        make_kmeans_segmenter(4, slice(3)),
    )
    add_row("ARI, bsds", *(compute_mean_ari(method, datasets["bsds"]) for method in methods))
    for name in ("cwfid", "carrot"):
        add_row(
            f"Area over true, {name}",
            compute_area_ratio(segment_default, datasets[name]),
            compute_area_ratio(BASELINES[name], datasets[name]),
        )
    add_row(
        "Area over true, synthetic",
        *(
            compute_area_ratio(m, make_synthetic_plants())
            for m in (segment_default, threshold_a_star)
        ),
    )
    shares = compute_miscolored_fractions(segment_default, colorful_images)
    add_row("Miscoloured; images over 15%", f"{shares.mean():.1%}; {np.sum(shares > 0.15)}")

    for title, pairs in {
        "": plant_pairs,
        ", channels rotated": [(image[..., [1, 2, 0]], mask) for image, mask in plant_pairs],
        ", noise of 20 levels": [add_noise(*pair) for pair in plant_pairs],
    }.items():
        add_row(
            f"Plants' ARI{title}",
            compute_mean_ari(segment_default, pairs),
            compute_mean_ari(threshold_a_star, pairs),
        )
    for title, corruption in {
        "": None,
        ", 0.01% at -9999": "outliers",
        ", one times 10": "scaled",
    }.items():
        pairs = ((make_five_bands(image, corruption), mask) for image, mask in plant_pairs)
        add_row(f"Plants' ARI, five bands{title}", compute_mean_ari(segment_default, pairs))
    for title, perturbation in {
        "": None,
        ", a marker": add_marker,
        ", a border": add_border,
    }.items():
        pairs = [perturbation(*pair) for pair in plant_pairs] if perturbation else plant_pairs
        add_row(
            f"Plants' IoU{title}",
            compute_plant_iou(segment_default, pairs),
            compute_plant_iou(threshold_a_star, pairs),
        )
    add_row(
        "Tiny plants found, specks",
        *(count_small_plants(m, plant_pairs) for m in (segment_default, BASELINES["carrot"])),
    )
    images = [image for pairs in datasets.values() for image, _ in pairs] + colorful_images
    for perturbation in PERTURBATIONS:
        scores = compute_stability(segment_default, images, perturbation)
        add_row(
            f"ARI after {perturbation}; under 0.8",
            f"{scores.mean():.3f}; {np.mean(scores < 0.8):.0%}",
        )
    subject_images = [image for name in SUBJECTS for image, _ in datasets[name]]
    add_row("Classes in an image", np.mean([segment_default(x).max() + 1 for x in subject_images]))
    for title, method in {"on dask": segment_on_dask, "by partial_fit": segment_by_tiles}.items():
        scores = [adjusted_rand(segment_default(x), method(x)) for x in subject_images]
        add_row(f"ARI of a fit {title}", np.mean(scores))
    for name, pairs in {"sparse": sparse, "rust": datasets["rust"]}.items():
        missed_count = sum(compute_best_iou(segment_default(x), mask) < 0.25 for x, mask in pairs)
        add_row(f"Best IoU under 0.25, {name}", f"{missed_count} of {len(pairs)}")
    soil_flags = [
        is_one_class(image, ndimage.maximum_filter(mask, 21)) for image, mask in plant_pairs
    ]
    for title, single_class_flags in {
        "Bare soil": soil_flags,
        "Clear sky": map(is_one_class, clear_skies),
    }.items():
        single_class_flags = list(single_class_flags)
        add_row(f"{title} in one class", f"{sum(single_class_flags)} of {len(single_class_flags)}")
    print_table(["Measure", "Clusterer", "Baseline", "KMeans"], rows)


def make_charts():
    """Noisy charts of 24 to 216 patches."""
    rng, pairs = np.random.default_rng(0), []
    for n_rows, side in ((2, 40), (4, 30), (18, 20)) * 2:
        colors = rng.permutation(np.indices((6, 6, 6)).reshape(3, -1).T) * 40 + 25
        patches = np.arange(12 * n_rows).reshape(-1, 12).repeat(side, 0).repeat(side, 1)
        pairs.append((np.uint8(rng.normal(colors[patches], 3).clip(0, 255)), patches))
    return pairs


def assign_single_class(points, kernels):
    return np.zeros(points.shape[1], np.intp)


ABLATIONS = {
    "Nothing": {},
    "The peak tree": {
        "training.find_nearest_centers": assign_single_class,
    },
    "Smoothness": {"constants.SMOOTH_CONTRAST": 1e-9},
    "Flat separation": {"constants.FLAT_SEPARATION": 1e9},
    "Neighbours in merging": {"constants.CONTRAST_POWER": 0.0, "constants.MIXING_POWER": 0.0},
    "Their probabilities": {"constants.MIXING_POWER": 0.0},
    "Separation": {"constants.SEPARATION_POWER": 0.0},
    "Size": {"constants.SIZE_POWER": 0.0},
    "Purity": {"constants.BLUR_DISTANCE": 1e9},
    "The limit on chroma": {"constants.MAX_CHROMA_STD": 1e9},
    "Label refinement": {
        "hierarchy.refine_labels": lambda points, weights, labels, moments: (labels, moments)
    },
    "Its priors": {"constants.PRIOR_POWER": 0.0},
    "Shade": {"constants.SHADE_STD_FACTOR": 0.0},
    "Neighbours in deciding": {"training.choose_spatial_weight": lambda sample, centers: 0.0},
}


def print_ablations(datasets, colorful_images):
    """Removing a factor changes the linkage costs, so each row uses the best of five thresholds.

    The charts keep the default one.
    """
    rows, default = [], Clusterer().merge_threshold
    images = [image for name in SUBJECTS for image, _ in datasets[name]]
    for title, patches in ABLATIONS.items():
        with ExitStack() as stack:
            for target, value in patches.items():
                stack.enter_context(patch(f"sklearn_colorseg._hierarchical.{target}", value))
            trials = []
            for factor in (0.7, 0.85, 1, 1.2, 1.5) if patches else (1,):
                method = Clusterer(merge_threshold=default * factor).fit_predict
                trials.append(
                    ([compute_mean_ari(method, pairs) for pairs in datasets.values()], method)
                )
            scores, method = max(trials, key=lambda trial: sum(trial[0]))
            metrics = (
                np.mean(scores[:-1]),
                scores[-1],
                compute_mean_ari(segment_default, make_charts()),
            )
            metrics += (compute_area_ratio(method, datasets["cwfid"]),)
            metrics += (
                compute_area_ratio(method, make_synthetic_plants()),
                compute_stability(method, images, "mirroring").mean(),
            )
            rows.append([title, *(f"{metric:.3f}" for metric in metrics)])
            rows[-1].append(f"{compute_miscolored_fractions(method, colorful_images).mean():.1%}")
    header = [
        "Without",
        "Subjects",
        "bsds",
        "Charts",
        "cwfid",
        "Synthetic",
        "Mirrored",
        "Miscoloured",
    ]
    print_table(header, rows)


def main():
    args = parse_arguments(
        __doc__, part=SPLIT_OPTION, quick={"action": "store_true", "help": "no ablation"}
    )
    datasets = {
        name: select_split(load_labelled_pairs(args.data, name), args.part) for name in SUBJECTS
    }
    clear_skies = [image for image, mask in datasets["hyta"] if mask.mean() < 0.02]
    datasets["hyta"] = [pair for pair in datasets["hyta"] if 0.02 <= pair[1].mean() <= 0.98]
    datasets["bsds"] = select_split(load_bsds(args.data), args.part)
    paths = select_split(sorted((args.data / "cq100").glob("*.png")), args.part)
    colorful_images = [read_image(path) for path in paths]
    print_comparison(
        datasets,
        select_split(load_labelled_pairs(args.data, "sparse"), args.part),
        colorful_images,
        clear_skies,
    )
    if not args.quick:
        print_ablations(datasets, colorful_images)


if __name__ == "__main__":
    main()
