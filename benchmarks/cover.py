"""Measure cover from colour names alone."""

import numpy as np
from common import parse_arguments, print_table
from lighting import LIGHT_CHANGES
from scipy import ndimage
from speed import time_cover
from subjects import PLANTS, SPLIT_OPTION, load_labelled_pairs, select_split

from sklearn_colorseg import PixelClassifier

# The names are in the order of the masks' classes.
COLORS = {subject: {"soil": "brown", "plant": "green"} for subject in (*PLANTS, "sparse")} | {
    "hyta": {"sky": "blue", "cloud": "white"},
    "wbc": {"background": ["yellow", "white"], "cytoplasm": "pink", "nucleus": "purple"},
    "rust": {"leaf": "green", "lesion": "brown"},
}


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
                [LIGHT_CHANGES["green"](image) for image in images], colors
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


def iterate_soil_rows(test):
    for name in PLANTS:
        share = np.mean(predict_by_names(crop_bare_soil(test[name]), COLORS[name]))
        yield f"Bare soil of {name}: mean plant share", share


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION)
    datasets = {name: load_labelled_pairs(args.data, name) for name in COLORS}
    test = {name: select_split(pairs, args.part) for name, pairs in datasets.items()}
    rows = [*iterate_name_rows(test), *iterate_soil_rows(test)]
    rows.append(("cover --name, over Canopeo's time", time_cover(args.data, by_names=True)))
    print_table(["Measure", "Value"], [(title, f"{value:.3f}") for title, value in rows])


if __name__ == "__main__":
    main()
