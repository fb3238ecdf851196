"""Measure cover from three masks under illumination changes, and from colour names alone."""

from functools import partial

import numpy as np
from classify import compute_mean_iou
from common import parse_arguments, print_table
from scipy import ndimage
from scipy.stats import spearmanr
from subjects import PLANTS, SPLIT_OPTION, SUBJECTS, load_labelled_pairs, select_split

from sklearn_colorseg import PixelClassifier
from sklearn_colorseg.measure import compute_cover

# The names are in the order of the masks' classes.
COLORS = {subject: {"soil": "brown", "plant": "green"} for subject in (*PLANTS, "sparse")} | {
    "hyta": {"sky": "blue", "cloud": "white"},
    "wbc": {"background": ["yellow", "white"], "cytoplasm": "pink", "nucleus": "purple"},
    "rust": {"leaf": "green", "lesion": "brown"},
}
GREEN_CAST = (0.88, 1, 0.88)
SCORE_STEP = 7


def apply_gains(image, gains):
    return np.uint8((image * np.float32(gains) + 0.5).clip(0, 255))


def add_shadow(image, edge_share):
    """Darken the left half, with a transition that spans `edge_share` of the width."""
    depths = (0.5 - (np.linspace(0, 1, image.shape[1]) - 0.5) / edge_share).clip(0, 1)
    return apply_gains(image, np.array([0.35, 0.4, 0.5]) ** depths[:, None])


PERTURBATIONS = {
    "Original": lambda image: image,
    "x 0.5": lambda image: apply_gains(image, 0.5),
    "Green": lambda image: apply_gains(image, GREEN_CAST),
    "Warm": lambda image: apply_gains(image, (1.08, 1, 0.85)),
    "x 1.3": lambda image: apply_gains(image, 1.3),
    "Shadow": lambda image: add_shadow(image, 1e-6),
    "Soft shadow": lambda image: add_shadow(image, 0.3),
    "Gamma 1.4": lambda image: np.uint8(255 * (np.arange(256) / 255) ** 1.4 + 0.5)[image],
}


def score_model(model, image, mask):
    return compute_mean_iou(mask.ravel()[::SCORE_STEP], model.predict(image).ravel()[::SCORE_STEP])


def train_models(pairs, count, create_model=PixelClassifier):
    """Yield `count` models, each paired with its three training images."""
    rng, usable = np.random.default_rng(0), [pair for pair in pairs if np.ptp(pair[1])]
    for _ in range(count):
        images, masks = zip(*(usable[i] for i in rng.permutation(len(usable))[:3]), strict=True)
        yield images, create_model().fit(images, masks)


def score_perturbations(training, test, perturbations, create_model=PixelClassifier):
    scores, models = [], list(train_models(training, 3, create_model))
    for image, mask in test:
        held_out_models = [model for images, model in models if not any(image is x for x in images)]
        perturbed = [perturb(image) for perturb in perturbations]
        scores += [[score_model(model, x, mask) for x in perturbed] for model in held_out_models]
    return np.mean(scores, axis=0)


def print_illumination_table(training, test):
    rows = {}
    for name in SUBJECTS:
        pairs, original = (training[name], test[name]), [PERTURBATIONS["Original"]]
        create_fixed_light_model = partial(PixelClassifier, adapt_light=False)
        rows[name] = list(score_perturbations(*pairs, original, create_fixed_light_model))
        rows[name] += list(score_perturbations(*pairs, PERTURBATIONS.values()))
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    header = ["Set", "Fixed light", *PERTURBATIONS]
    print_table(header, [[name, *(f"{v:.3f}" for v in row)] for name, row in rows.items()])


def compute_iou(predicted, expected):
    return np.mean(
        [(a & b).sum() / (a | b).sum() for a, b in zip(predicted, expected, strict=True) if b.any()]
    )


def predict_by_names(images, colors):
    """Return each image's masks of the last name."""
    model = PixelClassifier(colors=colors).fit(images)
    return [mask == list(colors)[-1] for mask in model.predict(images)]


def make_ellipse_mask(shape):
    rows, columns = (np.linspace(-1, 1, size) for size in shape)
    return np.hypot(rows[:, None], columns) < 0.9


def crop_bare_soil(pairs, side=96):
    crops = []
    for image, mask in pairs:
        is_bare_soil = ~ndimage.maximum_filter(mask > 0, side + 16, mode="constant", cval=1)
        crops += [
            image[y - side // 2 :, x - side // 2 :][:side, :side]
            for y, x in np.argwhere(is_bare_soil)[:1]
        ]
    return crops


def iterate_name_rows(test):
    for name, colors in COLORS.items():
        images, masks = zip(*test[name], strict=True)
        expected = [mask == len(colors) - 1 for mask in masks]
        predicted = predict_by_names(images, colors)
        yield f"By names: IoU of {list(colors)[-1]} on {name}", compute_iou(predicted, expected)
        if name == "peanut":
            predicted = predict_by_names(
                [apply_gains(image, GREEN_CAST) for image in images], colors
            )
            yield "The same with the green cast", compute_iou(predicted, expected)
        elif name == "sparse":
            is_missed = [10 * a.sum() < b.sum() for a, b in zip(predicted, expected, strict=True)]
            yield "Share of its images under a tenth of their cover", np.mean(is_missed)
        elif name == "rust":
            ellipses = [make_ellipse_mask(mask.shape) for mask in masks]
            leaves = [
                np.where(o[..., None], x, np.uint8(245))
                for x, o in zip(images, ellipses, strict=True)
            ]
            predicted = predict_by_names(leaves, {"paper": "white"} | colors)
            yield (
                "The same as an oval on white paper",
                compute_iou(predicted, list(map(np.logical_and, expected, ellipses, strict=True))),
            )


def iterate_other_rows(training, test):
    for name in PLANTS:
        crops, ((_, model),) = crop_bare_soil(test[name]), train_models(training[name], 1)
        yield f"Bare soil of {name}: mean plant share by model", np.mean(model.predict(crops))
        yield "The same by names", np.mean(predict_by_names(crops, COLORS[name]))
    for name in ("peanut", "rust"):
        images, masks = zip(*test[name], strict=True)
        correlations = [
            spearmanr(
                compute_cover(model, images)["confidence"],
                [score_model(model, *pair) for pair in zip(images, masks, strict=True)],
            ).statistic
            for _, model in train_models(training[name], 3)
        ]
        yield f"Rank correlation of confidence and IoU on {name}", np.mean(correlations)
    yield (
        "Mean IoU on carrot of models from cwfid",
        score_perturbations(training["cwfid"], test["carrot"], [PERTURBATIONS["Original"]])[0],
    )


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION)
    datasets = {name: load_labelled_pairs(args.data, name) for name in COLORS}
    test = {name: select_split(pairs, args.part) for name, pairs in datasets.items()}
    training = {name: select_split(pairs, "tuning") for name, pairs in datasets.items()}
    print_illumination_table(training, test)
    rows = [*iterate_name_rows(test), *iterate_other_rows(training, test)]
    print_table(["Measure", "Value"], [(title, f"{value:.3f}") for title, value in rows])


if __name__ == "__main__":
    main()
