"""From a sample of pixels to a palette whose entries are all distinct and used."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._input.sampling import Sample, join
from .._input.space import WorkingSpace
from .._numeric.labels import count_cooccurrences
from .._numeric.moments import compute_mean_colors
from .._numeric.nearest import assign
from .._numeric.ranges import round_to
from .._numeric.rows import drop_repeated_rows
from .alpha import AlphaSpace
from .codebook import Codebook, build_exact_codebook
from .kohonen import TrainingSchedule
from .quality import compute_visibility, quality_to_max_error
from .training import KohonenMap, check_magnitude


@dataclass(frozen=True, eq=False)
class TrainingConfig:
    """The hyperparameters and initial colours for training a map."""

    n_clusters: int
    init: str | np.ndarray
    fixed_colors: np.ndarray
    schedule: TrainingSchedule
    quality: float
    smooth_share: float


def train_codebook(
    space: WorkingSpace,
    sample: Sample,
    distinct: Sample | None,
    config: TrainingConfig,
    rng: np.random.Generator,
) -> Codebook:
    """Learn a palette. `distinct` lists the colours, and is None if there are features."""
    fixed = config.fixed_colors
    exact_result = None
    if len(fixed) == config.n_clusters and distinct is not None:
        return build_exact_codebook(space, fixed)
    if distinct is not None and len(distinct) <= config.n_clusters:
        colors = drop_repeated_rows(np.vstack([fixed, distinct.colors[:, 0].astype(fixed.dtype)]))
        if len(colors) <= config.n_clusters:
            exact_result = build_exact_codebook(space, colors)
            exact_result = exact_result.take(
                np.lexsort((*colors.T[::-1], exact_result.compute_lightness()))
            )
            if config.quality == 100:
                return exact_result
            config = replace(config, n_clusters=len(colors), init=colors[len(fixed) :])

    planes = space.to_planes(sample.table(space.data_range))
    weights = sample.weights[:, 0]
    initial_neurons, update_mask = _initialize_neurons(space, planes, weights, config, rng)
    alpha_plane = space.alpha_plane if isinstance(space, AlphaSpace) else None
    schedule = config.schedule
    is_uint8 = space.is_uint8 and alpha_plane is None
    kohonen = KohonenMap(
        planes, weights, initial_neurons, update_mask, schedule, rng, alpha_plane, is_uint8
    )
    kohonen.grow(config.n_clusters)
    if config.quality < 100:
        kohonen.shrink(
            quality_to_max_error(config.quality, config.smooth_share)
            * _compute_level_size(space, planes[:, : len(sample)]),
            space.n_colors,
            partial(compute_visibility, space),
        )
    neurons = kohonen.fine_tune()[: space.n_channels]
    n_entries = neurons.shape[1]
    is_fixed = kohonen.is_fixed
    if exact_result is not None and n_entries == len(exact_result.palette):
        return exact_result

    if space.n_colors:
        palette = space.to_colors(neurons)
        palette[is_fixed] = fixed
        centers = neurons if distinct is None else space.from_colors(palette)
    else:
        palette = np.zeros((n_entries, sample.colors.shape[2]), fixed.dtype)
        centers = neurons
    codebook = Codebook(space, palette, centers)

    # The rarest colours are the likeliest to be unused, and the stream oversamples them.
    n_checked = min(kohonen.stream_length, 32 * n_entries)
    if not np.bincount(kohonen.find_winners(n_checked, centers), minlength=n_entries).all():
        candidates = sample if distinct is None else join([sample, distinct])
        codebook = _relocate_unused_entries(codebook, candidates, is_fixed)
    if not space.n_colors:
        labels = assign(planes, len(sample), codebook.centers)[0]
        means = compute_mean_colors(sample.colors[:, 0], labels, weights, len(codebook.palette))
        codebook = replace(codebook, palette=round_to(means, fixed.dtype))
    return codebook if len(fixed) == config.n_clusters else _orient_dark_to_light(codebook)


def _compute_level_size(space: WorkingSpace, points: np.ndarray) -> float:
    """Return the distance in `space` that corresponds to one 8-bit level in RGB."""
    space = space.opaque if isinstance(space, AlphaSpace) else space
    n_colors = space.n_colors
    if not (space.name or space.data_range.span):
        full_scale = np.ptp(points[:n_colors], axis=1).max()
    else:
        # Perceptual spaces stretch the steps near black, so take some around middle grey.
        steps = 0.25 + np.eye(n_colors + 1, n_colors, k=-1) / 2
        corners = space.from_colors(space.white * steps)
        full_scale = 2 * np.linalg.norm(corners[:, 1:] - corners[:, :1], axis=0).mean()
    return float(full_scale / 255 * np.sqrt(n_colors / 3))


def _initialize_neurons(
    space: WorkingSpace,
    planes: np.ndarray,
    weights: np.ndarray,
    config: TrainingConfig,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the initial neurons, fixed ones first, and the mask of trainable values."""
    n_fixed = len(config.fixed_colors)
    given_colors = config.fixed_colors
    if isinstance(config.init, np.ndarray):
        given_colors = np.vstack([given_colors, config.init])[: config.n_clusters]
        n_neurons = len(given_colors)
    else:
        n_neurons = (
            config.n_clusters if config.init == "random" else min(n_fixed + 1, config.n_clusters)
        )
    initial_neurons = planes[
        :, rng.choice(len(weights), n_neurons, replace=n_neurons > len(weights))
    ]
    if len(given_colors):
        initial_neurons[: space.n_colors, : len(given_colors)] = space.from_colors(given_colors)
    update_mask = np.ones_like(initial_neurons)
    update_mask[: space.n_colors, :n_fixed] = 0
    return initial_neurons, update_mask


def _relocate_unused_entries(codebook: Codebook, sample: Sample, is_fixed: np.ndarray) -> Codebook:
    """Move unused entries onto the worst-fitted pixels, and drop any left over.

    A moved entry sits exactly on a pixel that no other entry does, so it stays used.
    """
    planes = codebook.space.to_planes(sample.table(codebook.space.data_range))
    check_magnitude(planes)
    palette = codebook.palette.copy()
    centers = codebook.centers.copy()
    codebook = replace(codebook, palette=palette, centers=centers)
    for n_moves in itertools.count():
        labels, errors = assign(planes, len(sample), codebook.centers)
        is_kept = is_fixed | (np.bincount(labels, minlength=len(palette)) > 0)
        # A free entry that rounded onto a fixed one would take its pixels.
        for entry in np.flatnonzero(is_fixed):
            is_kept &= is_fixed | (centers != centers[:, [entry]]).any(axis=0)
        unused = np.flatnonzero(~is_kept)
        if not len(unused) or not errors.any() or n_moves == len(palette):
            break
        worst_pixels = np.flatnonzero(errors)
        worst_pixels = worst_pixels[np.argsort(-errors[worst_pixels], kind="stable")][
            : 64 * len(unused)
        ]
        first_indices = np.sort(np.unique(planes[:, worst_pixels], axis=1, return_index=True)[1])
        chosen = worst_pixels[first_indices[: len(unused)]]
        palette[unused[: len(chosen)]] = sample.colors[chosen, 0]
        centers[:, unused[: len(chosen)]] = planes[: len(centers), chosen]
    return codebook.take(np.flatnonzero(is_kept))


def _orient_dark_to_light(codebook: Codebook) -> Codebook:
    lightness = codebook.compute_lightness()
    order = np.arange(len(lightness))
    if codebook.drop_alpha().space.n_channels == 1:  # Sort a greyscale map fully.
        order = np.argsort(lightness, kind="stable")
    return codebook.take(order if lightness[order[0]] <= lightness[order[-1]] else order[::-1])


def convert_colors(codebook: Codebook, color_codebook: Codebook, sample: Sample) -> Codebook:
    """Give each neuron the colour of its match in a map trained without features.

    This is the paper's colour conversion. Pairs are taken one to one, starting from the
    largest overlap, as a fraction of the colour-only map's class.
    """
    table = sample.table(codebook.space.data_range)
    labels = assign(codebook.space.to_planes(table), len(sample), codebook.centers)[0]
    color_labels = assign(
        color_codebook.space.to_planes(table.drop_features()), len(sample), color_codebook.centers
    )[0]
    shape = len(codebook.palette), len(color_codebook.palette)
    overlap = count_cooccurrences(labels, color_labels, shape, sample.weights[:, 0])
    matches = match_greedily(overlap / np.maximum(overlap.sum(axis=0), 1e-300))
    # If `color_codebook` has fewer entries, an unmatched neuron takes its largest overlap.
    matches = np.where(matches >= 0, matches, overlap.argmax(axis=1))
    palette = color_codebook.palette[matches]
    if isinstance(codebook.space, AlphaSpace):  # Opaque must stay opaque.
        palette[:, -1] = codebook.palette[:, -1]
        palette[palette[:, -1] == 0] = 0
    return replace(codebook, palette=palette)


def match_greedily(scores: np.ndarray) -> np.ndarray:
    """Pair rows with columns, best score first. An unmatched row gets -1."""
    scores, matches = scores.astype(float), np.full(len(scores), -1)
    rows = np.arange(scores.shape[0])
    columns = np.arange(scores.shape[1])
    while len(rows) and len(columns):
        # A pair that is best in both its row and its column precedes every conflicting pair.
        best = scores.argmax(axis=1)
        is_mutual = scores.argmax(axis=0)[best] == np.arange(len(rows))
        matches[rows[is_mutual]] = columns[best[is_mutual]]
        rows = rows[~is_mutual]
        columns = np.delete(columns, best[is_mutual])
        scores = np.delete(scores[~is_mutual], best[is_mutual], axis=1)
    return matches
