"""Compare the classifier with an earlier release and with scikit-image's random forest."""

from collections import defaultdict

import numpy as np
from common import (
    RELEASE_OPTIONS,
    geometric_mean,
    measure_release,
    parse_arguments,
    print_table,
    time_call,
)
from forest import Forest
from lighting import LIGHT_CHANGES
from painting import draw_strokes, paint_corrections
from scipy import ndimage
from speed import time_cover
from subjects import CLASSIFIER_SETS, PLANTS, SPLIT_OPTION, SUBJECTS, load_labelled_pairs
from subjects import select_split as select_images

from sklearn_colorseg import PixelClassifier
from sklearn_colorseg.measure import compute_cover

HELD_OUT_SETS = ("carrot", "wheat", "weednet")
DRAW_COUNT, SCORED_PIXEL_COUNT = 6, 10_000
CORRECTED_IMAGE_COUNT, CORRECTED_SIDE = 3, 640


def compute_pooled_iou(expected, predicted):
    """Return the mean IoU of the classes other than 0, over all known pixels."""
    expected, predicted = np.concatenate(expected, None), np.concatenate(predicted, None)
    labels = np.unique(expected[expected > 0])[:, None]
    is_expected, is_predicted = expected == labels, (predicted == labels) & (expected >= 0)
    return np.mean((is_expected & is_predicted).sum(1) / (is_expected | is_predicted).sum(1))


def draw_training_sets(pairs, indices):
    """Yield the indices of three images that together show every class."""
    rng, class_count = np.random.default_rng(1), 1 + max(mask.max() for _, mask in pairs)
    while True:
        draw = rng.permutation(indices)[:3].tolist()
        if len(np.unique(np.concatenate([pairs[i][1] for i in draw], None).clip(0))) == class_count:
            yield draw


def predict_pixels(models, image, pixel_indices):
    if isinstance(models[0], Forest):
        features = Forest.extract_features(image)[pixel_indices]
        return [model.trees.predict(features) for model in models]
    return [model.predict(image).ravel()[pixel_indices] for model in models]


def score_models(models, draws, pairs, test_indices, change_light):
    """Return the mean over the models of the IoU on the images that did not train them."""
    expected, predicted = defaultdict(list), defaultdict(list)
    for index in test_indices:
        image, mask = pairs[index]
        pixel_indices = np.random.default_rng(index).permutation(mask.size)[:SCORED_PIXEL_COUNT]
        results = predict_pixels(models, change_light(image), pixel_indices)
        for number, (draw, labels) in enumerate(zip(draws, results, strict=True)):
            if index not in draw:
                expected[number].append(mask.ravel()[pixel_indices])
                predicted[number].append(labels)
    return np.mean([compute_pooled_iou(expected[n], predicted[n]) for n in expected])


def check_warnings(models, draws, pairs, test_indices):
    """Yield a title and whether there is a warning, for each model and image."""
    for model, draw in zip(models, draws, strict=True):
        for index in {*test_indices, *draw}:
            image, mask = pairs[index]
            table = compute_cover(model, [image])
            error = max(abs(table[str(k)][0] - np.mean(mask == k)) for k in model.classes_)
            if error > 0.1 and index not in draw:
                yield "over 10 points off", bool(table["warning"][0])
            elif error < 0.03:
                kind = "training images" if index in draw else "others"
                yield f"{kind} within 3 points", bool(table["warning"][0])


def crop_single_classes(image, mask):
    """Yield each class and its largest square, if that has a side of at least 48 pixels."""
    for label in np.unique(mask[mask >= 0]):
        depths = ndimage.distance_transform_cdt(np.pad(mask == label, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depths.argmax(), depths.shape)
        if (half := depths.max() - 4) >= 24:
            yield label, image[y - half : y + half, x - half : x + half]


def check_single_classes(name, models, draws, pairs, test_indices):
    for index in test_indices:
        for label, crop in crop_single_classes(*pairs[index]):
            for model in (m for m, draw in zip(models, draws, strict=True) if index not in draw):
                error = np.mean(model.predict(crop) != label)
                yield "Crops of one class that invert", error > 0.5
                if name in PLANTS and label == 0:
                    yield "Plant share of bare soil", error


def correct_image(create_model, image, mask):
    """Return the IoU after five rounds, and the share of painted pixels that get their label."""
    strokes, predicted = np.full((2, *mask.shape), -1)
    for _ in range(5):
        paint_corrections(strokes, mask, predicted)
        predicted = create_model().fit([image], [strokes]).predict(image)
    return compute_pooled_iou([mask], [predicted]), np.mean((predicted == strokes)[strokes >= 0])


def measure_set(name, pairs, part, is_forest):
    """Yield pairs of a title and a value."""
    create_model = Forest if is_forest else PixelClassifier
    indices = list(range(len(pairs)))
    is_split = part != "all" and name not in HELD_OUT_SETS
    test_indices = select_images(indices, part) if is_split else indices
    all_draws = draw_training_sets(pairs, select_images(indices, "tuning") if is_split else indices)
    draws = [next(all_draws) for _ in range(DRAW_COUNT)]
    rng = np.random.default_rng(0)
    masks = {i: pairs[i][1] for draw in draws for i in draw}
    trained = {}
    for kind, labels in (
        ("masks", masks),
        ("strokes", {i: draw_strokes(mask, rng) for i, mask in masks.items()}),
    ):
        inputs = [([pairs[i][0] for i in draw], [labels[i] for i in draw]) for draw in draws]
        trained[kind] = [create_model().fit(*arguments) for arguments in inputs]
        seconds = time_call(create_model().fit, *inputs[0], repeats=1 if is_forest else 5)[0]
        yield f"time to fit on {kind}", seconds
    models = trained["masks"]
    image = pairs[test_indices[0]][0]
    yield "time to predict", time_call(models[0].predict, image, repeats=1 if is_forest else 21)[0]
    scores = {k: score_models(m, draws, pairs, test_indices, np.copy) for k, m in trained.items()}
    yield f"IoU on {name}", scores["masks"]
    yield from ((f"Mean IoU from {kind}", score) for kind, score in scores.items())
    windows = [
        [array[:CORRECTED_SIDE, :CORRECTED_SIDE] for array in pairs[i]] for i in test_indices
    ]
    usable = [pair for pair in windows if np.sum(np.bincount(pair[1].clip(0).ravel()) > 500) > 1]
    results = [correct_image(create_model, *pair) for pair in usable[:CORRECTED_IMAGE_COUNT]]
    titles = "Corrections: IoU", "Corrections: painted pixels that get their label"
    yield from zip(titles, np.mean(results, axis=0), strict=True)
    if is_forest:
        return
    for title, change in LIGHT_CHANGES.items() if name in SUBJECTS else ():
        score = score_models(models, draws, pairs, test_indices, change)
        yield f"Light: loss of IoU, {title}", scores["masks"] - score
        yield "Light: mean IoU in the five changes", score
    yield from check_single_classes(name, models, draws, pairs, test_indices)
    for title, has_warning in check_warnings(models, draws, pairs, test_indices):
        yield f"Warnings: {title}", has_warning


def measure_method(data, part, is_forest):
    results = defaultdict(list)
    for name in CLASSIFIER_SETS:
        if part != "tuning" or name not in HELD_OUT_SETS:
            for title, value in measure_set(name, load_labelled_pairs(data, name), part, is_forest):
                results[title].append(float(value))
    if not is_forest:
        results["cover --model, over Canopeo's time"] = [time_cover(data, by_names=False)]
    return results


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION, **RELEASE_OPTIONS)
    ours = measure_method(args.data, args.part, is_forest=False)
    columns = {"Classifier": ours} | measure_release(args, ours)
    columns["Forest"] = forest = measure_method(args.data, args.part, is_forest=True)
    rows = []
    for title in sorted(columns["Classifier"], key=lambda title: not title.startswith("IoU")):
        if title.startswith("time"):
            ratios = [np.divide(forest[title], column[title]) for column in columns.values()]
            rows.append([f"The forest's {title}", *(f"{geometric_mean(r):.0f}x" for r in ratios)])
        else:
            cells = [f"{np.mean(c[title]):.3f}" if title in c else "" for c in columns.values()]
            rows.append([title, *cells])
    print_table(["Measure", *columns], rows)


if __name__ == "__main__":
    main()
