"""The labelled data sets, and the recipe that a scientist would use for each."""

import numpy as np
from common import load_plants
from scipy.io import loadmat
from skimage.color import rgb2lab
from skimage.filters import gaussian, threshold_multiotsu, threshold_otsu

from sklearn_colorseg.io import read_image, read_mask

PLANTS = ("peanut", "cwfid", "carrot")
SUBJECTS = (*PLANTS, "wbc", "hyta", "rust")
PART = {"choices": ("all", "tuning", "held-out"), "default": "all", "help": "which images to use"}


def choose_part(items, part):
    """Every third image, from the third, is held out: it chose no constant."""
    return [x for i, x in enumerate(items) if part == "all" or (i % 3 == 2) == (part != "tuning")]


def load_labelled(data, name):
    """Return pairs of an image and its mask, whose classes run from 0 for the background."""
    if name in ("peanut", "sparse", "cwfid"):
        return [(image, np.uint8(mask)) for image, mask in load_plants(data, name)]
    pairs = []
    for path in sorted((data / name / "images").iterdir()):
        mask = data / name / "masks" / f"{path.stem}.png"
        classes = (read_mask(mask) + 64.0) // 128 if name == "wbc" else read_mask(mask) > 0
        pairs.append((read_image(path), np.uint8(classes)))
    return pairs


def load_bsds(data):
    """Return pairs of an image and the segmentations that people drew of it."""
    pairs = []
    for path in sorted((data / "bsds" / "images").iterdir()):
        drawn = loadmat(data / "bsds" / "groundTruth" / f"{path.stem}.mat")["groundTruth"][0]
        pairs.append((read_image(path), np.array([one["Segmentation"][0, 0] for one in drawn])))
    return pairs


def a_star_otsu(image, sigma=2):
    a_star = gaussian(rgb2lab(image)[..., 1], sigma)
    return a_star < threshold_otsu(a_star)


def green_otsu(image):
    return np.digitize(image[..., 1], threshold_multiotsu(image[..., 1]))


def blue_red_otsu(image):
    red, blue = image[..., 0].astype(float), image[..., 2].astype(float)
    ratio = (blue - red) / np.maximum(blue + red, 1)
    return ratio < threshold_otsu(ratio)


RECIPES = {
    "peanut": a_star_otsu,
    "cwfid": a_star_otsu,
    "carrot": lambda image: a_star_otsu(image, 0),
    "wbc": green_otsu,
    "hyta": blue_red_otsu,
    "rust": lambda image: ~a_star_otsu(image),
}
