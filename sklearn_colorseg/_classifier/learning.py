"""From labelled examples to a rule. Both terms train together, as one network."""

from collections.abc import Sequence

import numpy as np

from .._input.sampling import Sample, resample
from .._numeric.moments import compute_class_moments
from .augmentation import InputLayout, change_light, crop_context
from .encoding import Encoder
from .network import Network
from .optimizer import BATCH_SIZE, optimize_network
from .rule import ContextRule

_EXAMPLE_COUNT, _MIN_CLASS_EXAMPLE_COUNT = 8192, 64
_MAX_PIXEL_UNIT_COUNT, _CONTEXT_UNIT_COUNT = 16, 32
_PIXEL_DECAY, _CONTEXT_DECAY = 0.001, 0.015
_CONTEXT_NOISE, _DROPOUT_SHARE = 0.6, 0.3
"""Three images cannot show how context varies. Noise and dropout keep it from replacing colour."""
_STROKE_EXACT_SHARE, _STROKE_DECAY_FACTOR = 0.7, 0.06
"""Each pixel of a stroke is meant, unlike those at a mask's borders, so strokes fit closely."""
_MIN_STROKE_SIZE = 150
"""A close fit to fewer pixels of a class would be an overfit."""
_MIN_SHARE, _SHARE_EXPONENT = 0.01, 0.75
"""A rare class weighs more than its share, which raises its IoU."""
_PRIOR_STRENGTHS = 0.5, 0.25
"""Factors of the Gaussians' logits in the two terms. Real colours have longer tails."""
_MIN_SPREAD = 0.05
"""In deviations of all the colours. It bounds the slope of the logits between flat classes."""
_MIN_DEVIATION = 0.01
"""Of a difference, relative to its plane's. It keeps rounding noise from being amplified."""


def learn_rule(
    labelled: Sequence[Sample],
    unknown: Sample | None,
    encoder: Encoder,
    radius: int,
    adapts_light: bool,
    rng: np.random.Generator,
) -> ContextRule:
    """Learn from each class's examples, and from those that no mask labels."""
    class_count = len(labelled)
    inputs, labels = _draw_balanced(labelled, rng)
    unknown_inputs = inputs[:, :0] if unknown is None else unknown.features[..., 0]
    counts = np.array([sample.weights.sum() for sample in labelled])
    unknown_count = 0 if unknown is None else unknown.weights.sum()
    sparsity = unknown_count / (unknown_count + counts.sum())
    closeness = sparsity * min(1.0, counts.min() / _MIN_STROKE_SIZE)

    layout = InputLayout.create(radius, encoder.space.n_channels)
    used = _find_varying_inputs(np.hstack([inputs, unknown_inputs]), layout)
    used_layout = layout.take(used)
    inputs = inputs[used]
    is_distorted = rng.random(len(labels)) >= _STROKE_EXACT_SHARE * closeness
    crop_context(inputs, used_layout, is_distorted, rng)
    if adapts_light:
        change_light(inputs, labels, used_layout, encoder, is_distorted, rng)
    centers, scales = _find_standardization(np.hstack([inputs, unknown_inputs[used]]), used_layout)
    design = _build_design(
        (inputs - centers[:, None]) * scales[:, None], used_layout, is_distorted, rng
    )

    has_context = bool(layout.is_context.any())
    # With a context, the pixel term has less to learn, and it takes most of a prediction's time.
    unit_count = (
        min(2 * class_count, _MAX_PIXEL_UNIT_COUNT) if has_context else _MAX_PIXEL_UNIT_COUNT
    )
    is_context_unit = np.arange(unit_count + _CONTEXT_UNIT_COUNT * has_context) >= unit_count
    start, decays = _initialize_network(design, labels, used_layout, is_context_unit, rng)
    # The lengths of strokes are arbitrary, so their classes weigh alike until shares are known.
    priors = _compute_priors(counts if sparsity < 0.5 else np.ones(class_count))
    targets = np.diag(priors * class_count).astype(np.float32)[:, labels]
    network = optimize_network(start, decays * _STROKE_DECAY_FACTOR**closeness, design, targets)

    terms = []
    for is_context in (False, True)[: 1 + has_context]:
        # This maps a bias and the term's own inputs to the rows of the design matrix.
        is_source = used[:, None] == np.flatnonzero(layout.is_context == is_context)
        mapping = np.c_[-centers * is_source.any(axis=1), is_source] * scales[:, None]
        mapping = np.pad(mapping, [(1, 1), (0, 0)])
        mapping[-1 if is_context else 0, 0] = 1
        terms.append(_extract_term(network, is_context_unit == is_context, mapping))
    rule = ContextRule(encoder, radius, *terms)
    if unknown is not None:
        logits = rule.compute_logits(unknown_inputs) - np.log(priors)[:, None]
        counts = counts + _estimate_counts(logits, unknown.weights[:, 0])
        rule.pixel_network.output[:, 0] += np.log(_compute_priors(counts) / priors)
    return rule


def _draw_balanced(
    labelled: Sequence[Sample], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return whole batches of inputs and their labels, with all classes equally frequent."""
    count = max(_EXAMPLE_COUNT, _MIN_CLASS_EXAMPLE_COUNT * len(labelled))
    count -= count % BATCH_SIZE
    quota = -(-count // len(labelled))
    parts = [s.features[:, resample(s.weights[:, 0], quota, rng), 0] for s in labelled]
    order = rng.permutation(quota * len(labelled))[:count]
    return np.hstack(parts).take(order, axis=1), order // quota


def _find_varying_inputs(inputs: np.ndarray, layout: InputLayout) -> np.ndarray:
    """List the inputs that vary. A grey image then gives one model, however it is stored."""
    floors = np.where(layout.planes < 0, 1e-4, 1e-6 * np.abs(inputs).max(axis=1))
    is_varying = np.ptp(inputs, axis=1) > floors
    return np.flatnonzero(np.where(layout.planes < 0, is_varying, is_varying[layout.planes]))


def _find_standardization(inputs: np.ndarray, layout: InputLayout) -> tuple[np.ndarray, np.ndarray]:
    """Return each input's centre and scale. The pixel's differences stay 0 on a flat surface."""
    deviations = inputs.std(axis=1, dtype=np.float64)
    plane_deviations = (layout.planes[:, None] == layout.planes) * deviations
    floors = _MIN_DEVIATION * plane_deviations.max(axis=1, initial=1e-30)
    centers = inputs.mean(axis=1) * (layout.is_context | layout.is_absolute)
    return centers, 1 / np.maximum(deviations, floors).astype(np.float32)


def _build_design(
    inputs: np.ndarray, layout: InputLayout, is_distorted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add noise and dropout, and a row for each term's bias: the first and the last."""
    is_noisy = layout.is_context & ~layout.is_absolute
    noise = rng.standard_normal((is_noisy.sum(), len(is_distorted)), np.float32)
    inputs[is_noisy] += noise * (np.float32(_CONTEXT_NOISE) * is_distorted)
    is_kept = ~is_distorted | (rng.random(len(is_distorted)) >= _DROPOUT_SHARE)
    inputs[layout.is_context | ~layout.is_absolute] *= is_kept
    return np.vstack([np.ones_like(is_kept), inputs, is_kept], dtype=np.float32)


def _initialize_network(
    design: np.ndarray,
    labels: np.ndarray,
    layout: InputLayout,
    is_context_unit: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Network, np.ndarray]:
    """Return the weights, and each column's decay. A unit sees only its own term's inputs.

    The linear paths start from Gaussians of the colours. Where those suffice, no error is left
    for contrast and texture to learn.
    """
    is_context_row = np.r_[False, layout.is_context, True]
    is_connected = is_context_unit[:, None] == is_context_row
    hidden = rng.standard_normal(is_connected.shape) * is_connected
    hidden /= np.sqrt(is_connected.sum(axis=1, keepdims=True))
    decays = np.where(np.r_[is_context_row, is_context_unit], _CONTEXT_DECAY, _PIXEL_DECAY)
    output = np.zeros((labels.max() + 1, len(decays)))
    for bias_row, strength in zip((0, len(design) - 1), _PRIOR_STRENGTHS, strict=True):
        rows = 1 + np.flatnonzero(layout.is_absolute & (layout.is_context == (bias_row > 0)))
        output[:, [bias_row, *rows]] = strength * _fit_gaussians(
            design[rows], labels, design[bias_row]
        )
        decays[bias_row] = 0
    return Network(hidden, output), decays


def _fit_gaussians(colors: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the logits' biases and slopes for Gaussians that share a covariance."""
    _, means, covariances = compute_class_moments(colors, labels, weights, labels.max() + 1)
    shared = covariances.mean(axis=0) + np.eye(len(colors)) * _MIN_SPREAD**2
    slopes = np.linalg.solve(shared, means.T).T
    return np.column_stack([-np.sum(slopes * means, axis=1) / 2, slopes])


def _extract_term(network: Network, is_own_unit: np.ndarray, mapping: np.ndarray) -> Network:
    direct, indirect = np.split(network.output, [len(mapping)], axis=1)
    output = np.hstack([direct @ mapping, indirect[:, is_own_unit]], dtype=np.float32)
    hidden = (network.hidden[is_own_unit] @ mapping).astype(np.float32)
    return Network(hidden, np.ascontiguousarray(output))


def _compute_priors(counts: np.ndarray) -> np.ndarray:
    priors = np.maximum(counts / counts.sum(), _MIN_SHARE) ** _SHARE_EXPONENT
    return np.asarray(priors / priors.sum())


def _estimate_counts(logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Find how common each class is among unlabelled pixels, by expectation-maximisation."""
    likelihoods = np.exp(np.maximum(logits - logits.max(axis=0), -40))
    counts = np.ones(len(likelihoods))
    for _ in range(20):
        counts = counts * (likelihoods @ (weights / (counts @ likelihoods)))
    return counts
