"""Measure a segmentation against masks, or a quantized image against its original.

The plain functions take results. The scorers take a fitted estimator or pipeline, and go
to the ``scoring`` parameter of a search. All of them skip masked pixels.
"""

from ._agreement import adjusted_rand, adjusted_rand_scorer, matched_iou, matched_iou_scorer
from ._fidelity import color_difference_scorer, mean_color_difference, psnr, psnr_scorer
from ._pixel_scorer import make_pixel_scorer
from ._summary import class_table

__all__ = [
    "adjusted_rand",
    "adjusted_rand_scorer",
    "class_table",
    "color_difference_scorer",
    "make_pixel_scorer",
    "matched_iou",
    "matched_iou_scorer",
    "mean_color_difference",
    "psnr",
    "psnr_scorer",
]
