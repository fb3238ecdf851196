"""Measure cover from colour names, beside an earlier release and Canopeo's rule."""

from collections import defaultdict
from functools import partial

import numpy as np
from common import RELEASE_OPTIONS, measure_release, parse_arguments, print_table
from lighting import LIGHT_CHANGES
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab
from speed import time_cover
from subjects import PLANTS, SPLIT_OPTION, apply_canopeo, load_labelled_pairs, select_split

from sklearn_colorseg import PixelClassifier
from sklearn_colorseg.io import read_image
from sklearn_colorseg.measure import find_main_colors

FIELDS = ("peanut", "sparse", "cwfid", "carrot", "wheat", "vegann")
HELD_OUT_SETS = ("sparse", "carrot", "wheat")
# The last name is the one that is scored.
FIELD_COLORS = {"soil": "brown", "plant": "green"}
COLORS = {
    "hyta": {"sky": "blue", "cloud": "white"},
    "wbc": {"background": ["yellow", "white"], "cytoplasm": "pink", "nucleus": "purple"},
    "rust": {"leaf": "green", "lesion": "brown"},
}
ABSENT_COLORS = ("red", "blue", "purple", "magenta")


def predict_by_names(images, colors):
    """Return each image's mask of the last name."""
    model = PixelClassifier(colors=colors).fit(images)
    return [model.predict(image) == list(colors)[-1] for image in images]


def predict_by_canopeo(images):
    return list(map(apply_canopeo, images))


def compute_iou(predicted, masks):
    """Return the IoU of the masks' last class, pooled over all known pixels."""
    label = max(mask.max() for mask in masks)
    pairs = [(a[b >= 0], b[b >= 0] == label) for a, b in zip(predicted, masks, strict=True)]
    return sum(np.sum(a & b) for a, b in pairs) / sum(np.sum(a | b) for a, b in pairs)


def crop_bare_soil(pairs, side=96):
    crops = []
    for image, mask in pairs:
        is_bare_soil = ~ndimage.maximum_filter(mask > 0, side + 16, mode="constant", cval=1)
        crops += [
            image[y - side // 2 :, x - side // 2 :][:side, :side]
            for y, x in np.argwhere(is_bare_soil)[:1]
        ]
    return crops


def measure_fields(sets, plots, predict):
    """Yield pairs of a title and a value. `plots` names the plot of each image of wheat."""
    for name in (name for name in FIELDS if name in sets):
        images, masks = zip(*sets[name], strict=True)
        predicted = predict(images)
        iou = compute_iou(predicted, masks)
        errors = [abs(a.mean() - np.mean(b == 1)) for a, b in zip(predicted, masks, strict=True)]
        yield from [(f"IoU on {name}", iou), ("Mean IoU", iou), ("Mean error", np.mean(errors))]
        alone = [predict([image])[0] for image in images]
        yield f"Loss of IoU with one image alone, {name}", iou - compute_iou(alone, masks)
        if name == "wheat":
            groups = [[images[i] for i in np.flatnonzero(plots == p)] for p in np.unique(plots)]
            alone = [mask for group in groups for mask in predict(group)]
            yield "Loss of IoU with one plot alone, wheat", iou - compute_iou(alone, masks)
        if name == "peanut":
            predicted = predict(list(map(LIGHT_CHANGES["green"], images)))
            yield "IoU on peanut with a green cast", compute_iou(predicted, masks)
        if name in PLANTS:
            yield "Plant share of bare soil", np.mean(predict(crop_bare_soil(sets[name])))


def measure_other_subjects(sets):
    for name, colors in COLORS.items():
        images, masks = zip(*sets[name], strict=True)
        iou = compute_iou(predict_by_names(images, colors), masks)
        yield f"IoU of {list(colors)[-1]} on {name}", iou
        labels = PixelClassifier(colors=colors).fit(images).predict(images)
        retrained = PixelClassifier().fit(images, labels)
        predicted = [retrained.predict(image) == list(colors)[-1] for image in images]
        yield f"The same, retrained on its own masks, {name}", compute_iou(predicted, masks)
    images, masks = zip(*sets["rust"], strict=True)
    axes = [[np.linspace(-1, 1, size) for size in mask.shape] for mask in masks]
    ovals = [np.hypot(rows[:, None], columns) < 0.9 for rows, columns in axes]
    leaves = [np.where(o[..., None], x, np.uint8(245)) for x, o in zip(images, ovals, strict=True)]
    predicted = predict_by_names(leaves, {"paper": "white"} | COLORS["rust"])
    iou = compute_iou(predicted, list(map(np.multiply, masks, ovals, strict=True)))
    yield "IoU of lesion on rust, as an oval on white", iou
    shares = [
        np.mean(list(map(np.mean, predict_by_names(images, {"leaf": "green", "lesion": color}))))
        for color in ("brown", "orange", "yellow")
    ]
    yield "Lesions as brown, orange or yellow: least share", min(shares)
    yield "The same: greatest share", max(shares)


def measure_absent_names(sets):
    results = []
    for name in (name for name in FIELDS if name in sets):
        images = [image for image, _ in sets[name]]
        before = PixelClassifier(colors=FIELD_COLORS).fit(images).cover(images)
        for color in ABSENT_COLORS:
            colors = FIELD_COLORS | {"absent": color}
            after = PixelClassifier(colors=colors).fit(images).cover(images)
            change = max(np.abs(np.subtract(after[key], before[key])).mean() for key in before)
            results.append((np.mean(after["absent"]), change))
    titles = "An absent name: greatest share", "The same: greatest change of another share"
    yield from zip(titles, np.max(results, axis=0), strict=True)


def measure_marker(data):
    image = read_image(data / "greenhouse" / "seeds.jpg")
    contrasts = image[..., 2].astype(int) - image[..., 1]
    expected = np.mean(contrasts > np.median(contrasts[contrasts > 50]) / 2)
    (mask,) = predict_by_names([image], {"seed": "brown", "paper": "grey", "marker": "purple"})
    yield "A marker of 0.8%: measured area over true area", mask.mean() / expected


def measure_swatches(data, part):
    """Yield how much of each swatch's share lies within a ΔE of 20 of it."""
    for path in select_split(sorted((data / "cq100").glob("*.png")), part):
        image = read_image(path)
        table = find_main_colors(image)
        swatches = rgb2lab(np.uint8(table["rgb"]))
        near_shares = np.mean(cdist(rgb2lab(image[::4, ::4]).reshape(-1, 3), swatches) < 20, axis=0)
        is_typical = near_shares > np.divide(table["share"], 2)
        yield "Main colours: share whose swatch is typical", np.dot(is_typical, table["share"])
        yield "Main colours: number", len(swatches)


def average_rows(*groups):
    values = defaultdict(list)
    for title, value in (row for rows in groups for row in rows):
        values[title].append(value)
    return {title: float(np.mean(items)) for title, items in values.items()}


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION, **RELEASE_OPTIONS)
    sets = {
        name: select_split(load_labelled_pairs(args.data, name), "all" if is_whole else args.part)
        for name in (*FIELDS, *COLORS)
        if not (is_whole := name in HELD_OUT_SETS) or args.part != "tuning"
    }
    paths = sorted((args.data / "wheat" / "images").iterdir())
    plots = np.array([path.stem.split("_")[0] for path in paths])
    ours = average_rows(
        measure_fields(sets, plots, partial(predict_by_names, colors=FIELD_COLORS)),
        measure_other_subjects(sets),
        measure_absent_names(sets),
        measure_marker(args.data),
        measure_swatches(args.data, args.part),
        [("cover --name, over Canopeo's time", time_cover(args.data, by_names=True))],
    )
    columns = {"Names": ours} | measure_release(args, ours)
    columns["Canopeo"] = average_rows(measure_fields(sets, plots, predict_by_canopeo))
    titles = sorted(ours, key=lambda title: (title[:6] != "IoU on", title[:4] != "Mean"))
    rows = [[t, *(f"{c[t]:.3f}" if t in c else "" for c in columns.values())] for t in titles]
    print_table(["Measure", *columns], rows)


if __name__ == "__main__":
    main()
