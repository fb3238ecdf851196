"""From labelled examples to a rule: first the network for colours, then the windows' weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._base.summary import InputSpec
from .._input.raster import Raster
from .._input.sampling import Sample, join
from .._input.space import WorkingSpace, choose_space
from .._numeric.moments import compute_class_moments, compute_covariance, compute_mean_colors
from .._numeric.ranges import DataRange, round_to
from .._numeric.simd import SIMD_WIDTH
from .augmentation import augment
from .examples import NEIGHBORS
from .light import LightModel
from .network import Network
from .rule import LearnedRule
from .softmax import fit_softmax

_N_UNITS = 16
_N_PROJECTIONS = 3
_PROJECTION_RANGE = 8.0
"""The standard deviations of colour that a projection's range of 0 to 1 holds."""
_CONTRAST_UNIT = 1 / 3
"""A contrast of this many deviations has the same penalty as a membership of 1."""
_MIN_SPREAD = 0.05
"""In deviations of all the colours. It bounds the slope of the logits between flat classes."""
_FEW_EXAMPLES, _MAX_PENALTY_SCALE = 150, 50
"""The units would overfit a class with fewer labelled pixels, so the penalty rises."""
_MIN_SHARE = 0.01
"""No class counts as rarer, so that a label of a few pixels is still predicted."""
_PRIOR_LOGIT = 8.0
"""The logit of a whole membership, in equation 4 with θ = 0.5. Learning starts there."""
_MAX_VALUES = 2**22
"""The memberships held at a time. Those of 256 labels would fill gigabytes."""


def learn_rule(
    labelled: Sequence[Sample],
    unknown: Sample | None,
    input_spec: InputSpec,
    radii: tuple[int, ...],
    rng: np.random.Generator | None,
) -> LearnedRule:
    """Learn from each class's examples, and from those that no mask labels.

    With `rng` for the augmentation, the rule adapts to the light where the data has a white.
    """
    data_range = input_spec.data_range
    n_classes = len(labelled)
    sample = join([*labelled, *([] if unknown is None else [unknown])])
    labels = np.repeat(np.arange(n_classes), [len(part) for part in labelled])
    n_known = len(labels)
    masses = sample.weights[:, 0]
    counts = np.bincount(labels, masses[:n_known])
    # A stroke's length is arbitrary, so the network weighs all classes equally.
    balanced = masses[:n_known] / counts[labels] / n_classes

    pixels = sample.members(slice(1)).table(data_range)
    space = choose_space(pixels, input_spec.color_space, input_spec.is_table)
    table = sample.table(data_range)
    light = None
    if rng and space.n_colors and data_range.span and not input_spec.is_table:
        table, light = _augment_sample(sample, labels, masses[:n_known], space, rng)
    planes = space.to_planes(table)
    groups = planes[: space.n_channels, : sample.weights.size].reshape(-1, *sample.weights.shape)
    scarcity = 1.0 if input_spec.is_table else _FEW_EXAMPLES / counts.min()
    penalty_scale = float(np.clip(scarcity**2, 1, _MAX_PENALTY_SCALE))
    network = _learn_colors(groups[:, :n_known, 0], labels, balanced, penalty_scale)

    if unknown is not None:
        likelihoods = network.apply(space.to_planes(pixels, n_known))[:n_classes, : len(unknown)]
        counts = counts + _estimate_counts(likelihoods, masses[n_known:])
    shares = np.maximum(counts / counts.sum(), _MIN_SHARE)
    shares /= shares.sum()
    network.output[:, 0] += np.log(shares)

    means = _compute_window_means(network, planes, *sample.weights.shape)
    known = np.eye(n_classes)[:, labels] * balanced * n_classes * shares[labels]
    biases, weights = _learn_decision(
        means.transpose(2, 0, 1), known, masses[n_known:] / masses.sum()
    )
    colors = compute_mean_colors(sample.colors[:n_known, 0], labels, masses[:n_known], n_classes)
    return LearnedRule(
        space, round_to(colors, data_range.dtype), network, radii, biases, weights, light
    )


def _augment_sample(
    sample: Sample,
    labels: np.ndarray,
    masses: np.ndarray,
    space: WorkingSpace,
    rng: np.random.Generator,
) -> tuple[Raster, LightModel | None]:
    """Return the sample as a table of floats, with its labelled examples in other light."""
    colors = np.broadcast_to(sample.colors, (*sample.weights.shape, space.n_colors))
    colors = (colors / np.float32(space.white)).astype(np.float32)
    features = sample.features.copy()
    # A rare class must count in the model of the light, and the length of a stroke must not.
    has_strokes = len(labels) < len(sample)
    weights = masses / np.bincount(labels, masses)[labels] ** (1 if has_strokes else 0.5)
    gains, light = augment(colors[: len(labels)], labels, weights, rng)
    features[:, : len(labels)] *= gains[:, None]
    augmented = replace(sample, colors=colors * np.float32(space.white), features=features)
    return augmented.table(DataRange(colors.dtype, space.white)), light


def _compute_window_means(
    network: Network, planes: np.ndarray, count: int, group: int
) -> np.ndarray:
    """Return the network's rows for each example: at its pixel, and then in each window."""
    step = SIMD_WIDTH * (1 + _MAX_VALUES // (network.n_rows * group * SIMD_WIDTH))
    means = []
    for start in range(0, count, step):
        n_examples = min(step, count - start)
        values = network.apply(np.ascontiguousarray(planes[:, start * group :][:, : step * group]))
        values = values[:, : n_examples * group].reshape(-1, n_examples, group)
        windows = values[:, :, 1:].reshape(*values.shape[:2], group // NEIGHBORS, NEIGHBORS)
        means.append(np.dstack([values[:, :, :1], np.einsum("rnwk->rnw", windows) / NEIGHBORS]))
    return np.concatenate(means, axis=1)


def _learn_colors(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty_scale: float
) -> Network:
    """Start from Gaussians that share a covariance, and let the units learn the rest."""
    n_classes = labels.max() + 1
    n_channels = len(points)
    center = points @ weights
    covariance = compute_covariance(points, weights)
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    scales = 1 / np.where(deviations > 1e-6 * np.abs(center), deviations, np.inf)
    standard = ((points - center[:, None]) * scales[:, None]).astype(np.float32)

    moments = compute_class_moments(standard, labels, weights, n_classes)
    shared = moments.covariances.mean(axis=0) + np.eye(n_channels) * _MIN_SPREAD**2
    slopes = np.linalg.solve(shared, moments.means.T).T
    prior_weights = np.column_stack([-np.sum(slopes * moments.means, axis=1) / 2, slopes])
    hidden, output = fit_softmax(
        standard, np.eye(n_classes)[:, labels] * weights, prior_weights, _N_UNITS, penalty_scale
    )

    axes = np.linalg.eigh(covariance * np.outer(scales, scales))[1].T[::-1][:_N_PROJECTIONS]
    projections = np.column_stack([np.full(len(axes), 0.5), axes / _PROJECTION_RANGE]).astype(
        np.float32
    )
    for layer in hidden, output, projections:
        layer[:, 1 : 1 + n_channels] *= scales
        layer[:, 0] -= layer[:, 1 : 1 + n_channels] @ center
    return Network(hidden, output, projections)


def _estimate_counts(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Find how common each class is among unlabelled pixels, by expectation-maximisation."""
    counts = np.ones(len(likelihoods))
    for _ in range(20):
        counts = counts * (likelihoods @ (weights / (counts @ likelihoods)))
    return counts


def _learn_decision(
    means: np.ndarray, known: np.ndarray, unknown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh `means`, which are for the pixel and each window, each row, and each example.

    Strokes avoid borders. The `unknown` examples, which come last, take the labels
    of equation 4 at half their weight, and so keep the borders where the colours put them.
    """
    n_classes = len(known)
    n_windows, n_rows, count = means.shape
    prior_weights = np.zeros((n_classes, n_windows, n_rows))
    prior_weights[:, :2, :n_classes] = np.eye(n_classes)[:, None] * _PRIOR_LOGIT / min(n_windows, 2)
    logits = np.exp(_PRIOR_LOGIT * means[:2, :n_classes, known.shape[1] :].mean(axis=0))
    targets = np.hstack(
        [known * (1 - unknown.sum() / 2), logits / logits.sum(axis=0) * unknown / 2]
    )

    shares = targets.sum(axis=1)
    gain = np.float32(_PROJECTION_RANGE / _CONTRAST_UNIT)
    memberships, projections = np.split(means, [n_classes], axis=1)
    inputs = np.hstack([memberships - shares[:, None], (projections - projections[0]) * gain])
    start = np.column_stack([_PRIOR_LOGIT * shares, prior_weights.reshape(n_classes, -1)])
    _, output = fit_softmax(inputs.reshape(-1, count), targets, start, n_units=0)

    weights = output[:, 1:].reshape(prior_weights.shape)
    biases = output[:, 0] - weights[:, :, :n_classes].sum(axis=1) @ shares.astype(np.float32)
    weights[:, :, n_classes:] *= gain
    weights[:, 0, n_classes:] = -weights[:, 1:, n_classes:].sum(axis=1)
    # Only differences count, and a class with no weights costs no time.
    return biases - biases[0], weights - weights[0]
