"""Warn of an image that lies outside what the training images showed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._input.sampling import join, resample
from .._input.source import ImageSource
from .._numeric.ranges import DataRange
from .examples import Examples
from .labeling import SURE_MARGIN
from .rule import ContextRule

_SAMPLE_SIZE = 512
_MIN_UNSURE_SHARE, _UNSURE_TOLERANCE, _MAX_CORRECT_ERROR = 0.1, 1.15, 0.03
"""A higher share of unsure pixels is normal only if a training image that is right has it."""
_NIGHT_BRIGHTNESS = 0.1
_CHROMA_OFFSET = 0.05
"""Added to a share of white before its logarithm. Stored `chroma_limits` depend on it."""
_GREY_SPREAD = 0.01
"""A JPEG of a grey scene keeps its channels within this share of white."""
_CLIPPED_TOLERANCE, _CHROMA_TOLERANCE, _MAX_OUTLIER_SHARE = 0.2, 0.15, 0.3


class Baseline(NamedTuple):
    """The extremes of the training images. The defaults accept any colours."""

    max_unsure_share: float = _MIN_UNSURE_SHARE
    min_brightness: float = 0.0
    min_spread: float = 0.0
    max_clipped_share: float = 1.0
    chroma_limits: np.ndarray | None = None
    """Shape (2, n_colors): the least and the greatest of each channel, as `_to_chromas` gives."""

    @classmethod
    def from_examples(
        cls, rule: ContextRule, parts: Sequence[Examples], codes: list[int]
    ) -> Baseline:
        """Describe the training images, whose `codes` are the rule's classes."""
        parts = [part for part in parts if part]
        unsure_shares = [_find_unsure_share_if_correct(rule, part, codes) for part in parts]
        max_unsure_share = max(_MIN_UNSURE_SHARE, max(unsure_shares) * _UNSURE_TOLERANCE)
        if not rule.encoder.is_light:
            return cls(max_unsure_share)
        images = []
        limits = []
        for part in parts:
            sample = join(list(part.values()))
            colors = sample.colors[:, 0] / rule.space.white
            rng = np.random.default_rng(0)
            images.append(colors[resample(sample.weights[:, 0], _SAMPLE_SIZE, rng)])
            limits += [np.percentile(_to_chromas(c), [1, 99], axis=0) for c in (colors, images[-1])]
        chroma_limits = np.array([np.min(limits, axis=(0, 1)), np.max(limits, axis=(0, 1))])
        return cls.from_colors(images)._replace(
            max_unsure_share=max_unsure_share, chroma_limits=chroma_limits
        )

    @classmethod
    def from_colors(cls, images: Sequence[np.ndarray]) -> Baseline:
        """Describe some tables of colours, in shares of white."""
        brightnesses, spreads, clipped_shares = zip(*map(_describe_colors, images), strict=True)
        return cls(_MIN_UNSURE_SHARE, min(brightnesses), min(spreads), max(clipped_shares))

    def check_image(self, image: ImageSource, data_range: DataRange) -> tuple[str, ...]:
        """Return the warning, if any, for an image and a model whose range has a white."""
        colors = image.sample_evenly(_SAMPLE_SIZE).colors
        if not len(colors):
            return ()
        colors = colors * (data_range.get_factor(image.data_range) / (data_range.white or 1))
        brightness, spread, clipped_share = _describe_colors(colors)
        if brightness < np.clip(_NIGHT_BRIGHTNESS, *np.multiply(self.min_brightness, (0.25, 0.7))):
            return ("too dark: it is much darker than the training images",)
        if clipped_share > self.max_clipped_share + _CLIPPED_TOLERANCE:
            return (f"overexposed: {clipped_share:.0%} of it is clipped",)
        if spread < min(_GREY_SPREAD, self.min_spread / 2):
            return ("grey, but the training images are in colour",)
        if self.chroma_limits is None:
            return ()
        chromas = _to_chromas(colors)
        excess = np.maximum(self.chroma_limits[0] - chromas, chromas - self.chroma_limits[1])
        is_unlike = np.mean(excess.max(axis=1) > _CHROMA_TOLERANCE) > _MAX_OUTLIER_SHARE
        return ("unlike the training images",) if is_unlike else ()


def _describe_colors(colors: np.ndarray) -> tuple[float, float, float]:
    """Return the brightness and the spread of channels that 5% exceed, and the clipped share."""
    planes = np.ascontiguousarray(colors.T)
    peaks = planes.max(axis=0)
    ranked = np.sort([peaks, peaks - planes.min(axis=0)])
    brightness, spread = ranked[:, len(peaks) * 19 // 20].tolist()
    return brightness, spread, float(np.mean((peaks >= 0.99) & (peaks <= 1)))


def _to_chromas(colors: np.ndarray) -> np.ndarray:
    logarithms = np.log(np.maximum(colors, 0) + _CHROMA_OFFSET)
    return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))


def _find_unsure_share_if_correct(rule: ContextRule, part: Examples, codes: list[int]) -> float:
    """Return the share of an image's pixels that are unsure, or 0 if its shares are wrong."""
    sample = join(list(part.values()))
    weights = sample.weights[:, 0]
    logits = rule.compute_logits(sample.features[..., 0])
    expected = np.repeat(list(part), [len(draws) for draws in part.values()])
    known_weights = weights * (expected >= 0)
    errors = np.bincount(np.take(codes, logits.argmax(axis=0)), known_weights, max(codes) + 1)
    errors -= np.bincount(expected.clip(0), known_weights, len(errors))
    second, best = np.sort(logits, axis=0)[-2:]
    is_correct = np.abs(errors).max() <= _MAX_CORRECT_ERROR * known_weights.sum()
    return float(np.average(best - second < SURE_MARGIN, weights=weights)) if is_correct else 0.0
