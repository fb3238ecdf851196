"""Compare ConnectedRegions with felzenszwalb, against the segmentations that people drew."""

from functools import partial

import numpy as np
from common import parse_arguments, print_table, time_call
from skimage.segmentation import felzenszwalb
from subjects import PART, choose_part, load_bsds

from sklearn_colorseg import ConnectedRegions
from sklearn_colorseg.metrics import adjusted_rand

METHODS = {
    "ConnectedRegions": ConnectedRegions().fit_predict,
    "felzenszwalb": partial(felzenszwalb, scale=500, sigma=0.8, min_size=200),
}


def measure(method, image, masks):
    seconds, labels = time_call(method, image, repeats=3)
    rand = np.mean([adjusted_rand(mask, labels) for mask in masks])
    return rand, labels.max() + 1, 1000 * seconds


def main():
    args = parse_arguments(__doc__, part=PART)
    pairs, rows = choose_part(load_bsds(args.data), args.part), []
    for name, method in METHODS.items():
        method(pairs[0][0])  # The first call loads compiled code.
        rand, count, milliseconds = np.mean([measure(method, *pair) for pair in pairs], axis=0)
        rows.append([name, f"{rand:.3f}", f"{count:.0f}", f"{milliseconds:.0f}"])
    print_table(["Method", "ARI", "Regions", "ms"], rows)


if __name__ == "__main__":
    main()
