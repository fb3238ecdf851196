"""The options that set the parameters of an estimator or of a pipeline step, which checks them."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Option(NamedTuple):
    flag: str
    parameter: str
    metavar: str | None
    """None for a switch, and "LIST" for values that are separated by commas."""
    help: str
    words: tuple[str, ...] | None = None
    """For a numeric option, the words that it takes too."""


_FEATURES = ("laplacian", "mean", "median", "entropy", "contrast", "hue_saturation")

# fmt: off
PALETTE = [
    Option("--colors", "n_clusters", "J", "how many (default: 16, or 256 with --quality)", ()),
    Option("--quality", "quality", "Q", "0 to 100: the fewest colours that look this good", ()),
    Option("--color-space", "color_space", "SPACE", "rgb, lab or oklab"),
    Option("--fixed-colors", "fixed_colors", "LIST", "colours to keep, as in 'black,#ff8800'"),
    Option("--seed", "random_state", "N", "decides the sample (default: 0)", ()),
]
QUANTIZER = [
    *PALETTE,
    Option("--dither", "dither", "KIND", "floyd-steinberg or ordered (default: none)"),
    Option("--dither-strength", "dither_strength", "X", "from 0 to 1 (default: 1)", ()),
    Option("--convert-colors", "convert_colors", None,
           "with features, use the palette learned without them"),
    Option("--init", "init", "KIND", "grow or random"),
    Option("--learning-rate", "learning_rate", "A", "first learning rate", ("auto",)),
    Option("--map-radius", "map_radius", "D", "first radius along the map", ("auto",)),
    Option("--batch-size", "batch_size", "N", "winners found at once", ()),
    Option("--sample-size", "sample_size", "N", "pixels to learn from, or none for all", ("auto",)),
    Option("--steps", "n_steps", "N", "pixels presented to the map", ("auto",)),
]
CLUSTERER = [
    Option("--classes", "n_clusters", "N", "number of classes (default: found)", ()),
    Option("--min-peak-share", "min_peak_share", "S", "least share of the pixels in a peak", ()),
    Option("--spatial-weight", "spatial_weight", "THETA", "0 (colour) to 1 (context)", ("auto",)),
    Option("--radius", "radius", "D", "reach of the neighbourhood, in pixels", ()),
    Option("--neighborhood", "neighborhood", "FORM", "tent, square, circle or diamond"),
    Option("--metric", "metric", "NAME", "mahalanobis or euclidean"),
    Option("--color-space", "color_space", "SPACE", "rgb, lab or oklab"),
    Option("--bin-width", "bin_width", "X", "exact bins of this many 8-bit levels", ("auto",)),
    Option("--merge-threshold", "merge_threshold", "X", "lower for more classes, or none", ()),
    Option("--decision", "decision", "KIND", "pixel or color"),
]
FEATURES = [
    Option("--features", "features", "LIST", f"separated by commas: {', '.join(_FEATURES)}"),
    Option("--size", "size", "N", "side of the features' window (default: 3)", ()),
    Option("--weight", "weight", "X", "weight of the features (default: 1)", ()),
]
SAMPLER = [
    Option("--order", "order", "K", "train on 4**K pixels along a Hilbert curve", ()),
]
# fmt: on


def add_parameters(add_argument: Callable[..., object], options: Iterable[Option]) -> None:
    for option in options:
        how: dict[str, Any] = {"type": read_value, "metavar": option.metavar}
        if option.metavar is None:
            how = {"action": "store_true"}
        elif option.metavar == "LIST":
            how |= {"type": read_list, "action": "extend"}
        add_argument(
            option.flag, dest=option.parameter, default=argparse.SUPPRESS, help=option.help, **how
        )


def get_given(args: argparse.Namespace, options: Iterable[Option]) -> dict[str, Any]:
    """Return the parameters that the user has set."""
    return {o.parameter: getattr(args, o.parameter) for o in options if o.parameter in args}


def check_numbers(args: argparse.Namespace, options: Iterable[Option]) -> None:
    """Refuse a word in place of a number, without the slow import of the estimators."""
    for option in options:
        value = getattr(args, option.parameter, None)
        if option.words is not None and isinstance(value, str) and value not in option.words:
            raise ValueError(
                f"{option.flag} must be {' or '.join(['a number', *option.words])}; got {value!r}."
            )


def read_value(text: str) -> float | str | None:
    """Read a number, None or a word. The estimators check which they take."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None if text.lower() == "none" else text


def read_list(text: str) -> list[str]:
    # A comma inside brackets, as in rgb(0, 128, 0), is part of its item.
    return [item.strip() for item in re.split(r",(?![^(]*\))", text)]
