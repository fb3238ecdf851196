"""The labelled data sets, and a domain-specific Otsu baseline for each."""

import numpy as np
from common import load_plants
from scipy.io import loadmat
from skimage.color import rgb2lab
from skimage.filters import gaussian, threshold_multiotsu, threshold_otsu

from sklearn_colorseg.io import read_image, read_mask

PLANTS = ("peanut", "cwfid", "carrot")
SUBJECTS = (*PLANTS, "wbc", "hyta", "rust")
INDEXED_SETS = ("wheat", "vegann", "weednet", "steel", "scratch", "crack")
CLASSIFIER_SETS = (*SUBJECTS, *INDEXED_SETS)
SPLIT_OPTION = {
    "choices": ("all", "tuning", "held-out"),
    "default": "all",
    "help": "which images to use",
}


def select_split(items, split):
    """Every third image, from the third, is held out."""
    return [x for i, x in enumerate(items) if split == "all" or (i % 3 == 2) == (split != "tuning")]


def load_labelled_pairs(data, name):
    """Return pairs of an image and its mask, whose classes run from 0. Unknown is -1."""
    if name in ("peanut", "sparse", "cwfid"):
        return [(image, np.int8(mask)) for image, mask in load_plants(data, name)]
    pairs = []
    for path in sorted((data / name / "images").iterdir()):
        mask_path = data / name / "masks" / f"{path.stem}.png"
        values = read_mask(mask_path)
        if name not in INDEXED_SETS:
            values = (values + 64.0) // 128 if name == "wbc" else values > 0
        pairs.append((read_image(path), values.astype(np.int8)))
    return pairs


def load_bsds(data):
    """Return pairs of an image and its ground-truth segmentations."""
    pairs = []
    for path in sorted((data / "bsds" / "images").iterdir()):
        annotations = loadmat(data / "bsds" / "groundTruth" / f"{path.stem}.mat")["groundTruth"][0]
        pairs.append(
            (
                read_image(path),
                np.array([annotation["Segmentation"][0, 0] for annotation in annotations]),
            )
        )
    return pairs


def apply_canopeo(image):
    """Return the plants by the rule of Patrignani and Ochsner, Agronomy Journal 107(6), 2015."""
    red, green, blue = np.moveaxis(np.asarray(image, np.float32), 2, 0)
    return (red < 0.95 * green) & (blue < 0.95 * green) & (2 * green - red - blue > 20)


def threshold_a_star(image, sigma=2):
    a_star = gaussian(rgb2lab(image)[..., 1], sigma)
    return a_star < threshold_otsu(a_star)


def threshold_green(image):
    return np.digitize(image[..., 1], threshold_multiotsu(image[..., 1]))


def threshold_blue_red_ratio(image):
    red, blue = image[..., 0].astype(float), image[..., 2].astype(float)
    ratio = (blue - red) / np.maximum(blue + red, 1)
    return ratio < threshold_otsu(ratio)


BASELINES = {
    "peanut": threshold_a_star,
    "cwfid": threshold_a_star,
    "carrot": lambda image: threshold_a_star(image, 0),
    "wbc": threshold_green,
    "hyta": threshold_blue_red_ratio,
    "rust": lambda image: ~threshold_a_star(image),
}
