"""Score a segmentation without ground truth."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from .._input.raster import Raster
from .._input.sampling import draw_rows
from .._input.space import choose_space
from .._numeric.labels import count_cooccurrences
from .._numeric.moments import compute_class_moments, compute_covariance
from .squares import choose_square_side, compute_square_corners, read_crosses

_N_SQUARES = 8192
_FRAGMENT_PENALTY = 2.0
# The minimum standard deviation of a class, as a fraction of the image's.
_MIN_RELATIVE_STD = 0.03


def score_labels(
    raster: Raster, labels: np.ndarray, weights: np.ndarray | None, is_table: bool
) -> float | None:
    """Return the mutual information of labels and colours, minus a fragmentation penalty.

    Nothing here depends on the model's parameters, so scores compare across them. It is
    None if no pixel has a positive weight.
    """
    raster = replace(raster.drop_features(), train_rows=None)
    pixel_indices, pixel_weights = draw_rows(
        raster, weights, _N_SQUARES * (4 if is_table else 1), np.random.default_rng(0)
    )
    if not len(pixel_indices):
        return None
    if not is_table:
        pixel_indices, pixel_weights = compute_square_corners(
            raster, weights, choose_square_side(raster.size), pixel_indices, pixel_weights
        )
    sampled_labels = labels.take(pixel_indices)
    table = raster.take(pixel_indices.ravel())
    data_range = raster.data_range
    if not is_table:  # Denoise first, because noise lowers the gain of any labelling.
        table = replace(
            table, data=read_crosses(raster, pixel_indices.ravel(), data_range)[1][:, None]
        )
    space = choose_space(table, None if is_table else "auto")
    points = space.to_points(table)
    n_classes = int(sampled_labels.max()) + 1

    totals, _, covariances = compute_class_moments(
        points, sampled_labels.ravel(), pixel_weights.ravel(), n_classes
    )
    shares = totals / totals.sum()
    total_covariance = compute_covariance(points, pixel_weights.ravel())
    floor = np.eye(len(total_covariance)) * (_MIN_RELATIVE_STD**2 * np.trace(total_covariance) or 1)
    information_gain = (
        np.linalg.slogdet(total_covariance + floor)[1]
        - shares @ np.linalg.slogdet(covariances + floor)[1]
    ) / 2
    if is_table:  # With no neighbours to condition on, the penalty is the label entropy.
        return float(information_gain - entr(shares).sum())

    pair_weights = np.minimum(pixel_weights, np.roll(pixel_weights, 1, axis=1)).ravel()
    neighbor_labels = np.roll(sampled_labels, 1, axis=1).ravel()
    joint = count_cooccurrences(
        sampled_labels.ravel(), neighbor_labels, (n_classes, n_classes), pair_weights
    )
    joint = (joint + joint.T) / (2 * joint.sum() or 1)
    conditional_entropy = entr(joint).sum() - entr(joint.sum(axis=1)).sum()
    return float(information_gain - _FRAGMENT_PENALTY * conditional_entropy)
