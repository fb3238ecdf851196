"""Where two named colours may meet, and where some pixels put their border."""

import numpy as np

DULL_CHROMA = 0.1
"""In Oklab. Above this a colour is vivid, and its name stands for a hue."""
NOISE = 0.003
"""Oklab differences under this are rounding and compression."""

_LIGHTNESS_WEIGHTS = 0.2, 2.0
"""For two hues, and for two shades of one. Each is multiplied by the names' own difference."""
_BORDER_RANGE = np.array([0.135, 0.2, 0.47])
"""The least, default and greatest border, as shares of the way from a dull colour to a vivid one
of twice `DULL_CHROMA`. Things are far duller than their names: a leaf has a third of that."""
_MIN_DEVIATIONS = 1.5, 0.6
"""How near to a side's mean a border may be centred, and the increase for each unit of the log of
its count over the other side's. The tail of a common class can outnumber a rare one."""
_TAIL_WEIGHT, _TAIL_SHARES = 0.03, (0.002, 0.02)
"""The weight of the log of the share of pixels around a border, and the limits of that share."""
_BIN_COUNT = 64


def find_border(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an axis from `second` to `first`, and the least, default and greatest border on it."""
    colors = np.array([first, second])
    chromas = np.hypot(*colors[:, 1:].T)
    if chromas[0] < chromas[1]:
        axis, limits = find_border(second, first)
        return -axis, -limits[::-1]
    is_vivid = chromas >= DULL_CHROMA
    cosine = first[1:] @ second[1:] / chromas.prod() if chromas[1] > NOISE else 0.0
    similarity = max(cosine, 0) ** 4
    are_shades = first[0] < second[0] or not is_vivid[0]  # As purple and pink are.
    weight = np.interp(similarity * are_shades, (0, 1), _LIGHTNESS_WEIGHTS)
    scales = np.array([weight * abs(first[0] - second[0]), 1, 1])
    ends = colors * scales
    ends[:, 1:] *= DULL_CHROMA / chromas.clip(DULL_CHROMA)[:, None]
    if is_vivid[0] and not is_vivid[1]:
        # Of a similar hue, the dull colour is the vivid one washed out. Then chroma parts them,
        # and they meet halfway.
        far_end = similarity * first * scales + (1 - similarity) * ends[0] * [1, 2, 2]
        axis = _normalize(ends[0] + min(2 * similarity, 1) * (far_end - ends[0]) - ends[1])
        shares = _BORDER_RANGE + similarity * (0.5 - _BORDER_RANGE[1])
        limits = axis @ ends[1] + shares * (axis @ (far_end - ends[1]))
        # Grey and its noise keep the dull name, even if that has the opposite hue.
        limits += max(axis[0] * ends[1, 0] + 6 * NOISE - limits[0], 0)
    else:
        difference = ends[0] - ends[1]
        axis = _normalize(difference)
        distance = np.hypot(difference[0], min(np.hypot(*difference[1:]), DULL_CHROMA))
        limits = axis @ ends.mean(axis=0) + np.array([-1, 0, 1]) * distance * np.ptp(_BORDER_RANGE)
    return axis * scales, limits


def _normalize(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector / np.linalg.norm(vector))


def choose_thresholds(
    positions: np.ndarray,
    pair_indices: np.ndarray,
    limits: np.ndarray,
    thresholds: np.ndarray,
    stiffness: float,
) -> np.ndarray:
    """Move each pair's threshold, within its row of `limits`, to part that pair's `positions`.

    The criterion is that of Kittler and Illingworth, "Minimum error thresholding", 1986. Unlike
    Otsu's it leaves a single mode whole, and then `stiffness` keeps the threshold where it was.
    It would cut a long tail off for an absent name, so a thinner part of a tail costs less.
    """
    lows, widths = limits[:, :1], np.diff(limits)
    # The histogram spans twice the range. Its end bins hold all beyond, which tells no more.
    edges = lows + widths * np.linspace(-0.5, 1.5, _BIN_COUNT + 1)
    bins = (positions - edges[pair_indices, 0]) * (_BIN_COUNT / 2 / widths[pair_indices, 0])
    cells = pair_indices * _BIN_COUNT + bins.clip(0, _BIN_COUNT - 1).astype(np.intp)
    counts = np.bincount(cells, minlength=len(limits) * _BIN_COUNT).reshape(-1, _BIN_COUNT)
    totals = counts.sum(axis=1, keepdims=True).clip(1)
    centers = (edges[:, 1:] + edges[:, :-1]) / 2
    sums = np.cumsum([counts, counts * centers, counts * centers**2], axis=2)
    last_bins = np.arange(_BIN_COUNT // 4 - 1, _BIN_COUNT * 3 // 4)
    candidates = edges[:, last_bins + 1]
    below = sums[..., last_bins]
    # Each of these has the shape (sides, pairs, candidates).
    sizes, firsts, seconds = np.stack([below, sums[..., -1:] - below], axis=1)
    means = firsts / sizes.clip(1)
    variances = seconds / sizes.clip(1) - means**2 + (NOISE / 3) ** 2
    costs = np.sum(sizes / totals * np.log(np.sqrt(variances) * totals / sizes.clip(1)), axis=0)
    costs += stiffness * np.square((candidates - thresholds[:, None]) / widths)
    near_shares = (sums[0][:, last_bins + 3] - sums[0][:, last_bins - 3]) / totals
    costs += _TAIL_WEIGHT * np.log(near_shares.clip(*_TAIL_SHARES))
    # Relabelling a whole mode must cost more than the thinnest tail beyond it gains.
    old_sizes = np.sum(counts * (centers < thresholds[:, None]), axis=1, keepdims=True)
    costs += 4 * _TAIL_WEIGHT * np.square((sizes[0] - old_sizes) / totals)
    best = ..., np.arange(len(limits)), costs.argmin(axis=1)

    # The criterion gives all blends to the wider side, so centre the border in any gap.
    log_sizes = np.log(sizes[best].clip(1))
    deviations = _MIN_DEVIATIONS[0] + _MIN_DEVIATIONS[1] * (log_sizes - log_sizes.min(axis=0))
    low, high = means[best] + np.sqrt(variances[best]) * deviations * [[1], [-1]]
    chosen = candidates[best]
    middle = means[best].mean(axis=0).clip(np.minimum(chosen, low), np.maximum(chosen, high))
    return np.asarray(np.where(sizes[best].all(axis=0), middle, chosen).clip(*limits.T))
