"""Compare ConnectedRegions with felzenszwalb, against the BSDS ground-truth segmentations."""

from functools import partial

import numpy as np
from common import parse_arguments, print_table, time_call
from skimage.segmentation import felzenszwalb
from subjects import SPLIT_OPTION, load_bsds, select_split

from sklearn_colorseg import ConnectedRegions
from sklearn_colorseg.metrics import adjusted_rand

METHODS = {
    "ConnectedRegions": ConnectedRegions().fit_predict,
    "felzenszwalb": partial(felzenszwalb, scale=500, sigma=0.8, min_size=200),
}


def evaluate_method(method, image, masks):
    seconds, labels = time_call(method, image, repeats=3)
    ari = np.mean([adjusted_rand(mask, labels) for mask in masks])
    return ari, labels.max() + 1, 1000 * seconds


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION)
    pairs, rows = select_split(load_bsds(args.data), args.part), []
    for name, method in METHODS.items():
        method(pairs[0][0])  # The first call loads compiled code.
        ari, region_count, milliseconds = np.mean(
            [evaluate_method(method, *pair) for pair in pairs], axis=0
        )
        rows.append([name, f"{ari:.3f}", f"{region_count:.0f}", f"{milliseconds:.0f}"])
    print_table(["Method", "ARI", "Regions", "ms"], rows)


if __name__ == "__main__":
    main()
