"""The step of a `PixelClassifier`."""

from numbers import Integral
from typing import Any

import numpy as np

from .._classifier.context import MIN_CONTEXT_RADIUS, count_context_inputs
from .._classifier.diagnostics import Baseline
from .._classifier.encoding import Encoder
from .._classifier.estimator import PixelClassifier
from .._classifier.network import Network
from .._classifier.pixel_term import count_pixel_inputs
from .._classifier.region_rule import RegionRule
from .._classifier.rule import MAX_RADIUS, ContextRule, Rule
from .._input.space import WorkingSpace
from .._names.regions import ColorRegions, list_pairs
from .._numeric.conversions import SPACES
from .._numeric.labels import MAX_LABELS, to_keys
from .._numeric.ranges import DataRange
from .fields import read_count, read_dtype, read_numbers, read_positive, require
from .gains import LightModel
from .migration import PARAMETERS
from .window_rule import MAX_WINDOW_RADIUS, WindowRule

_MAX_CHANNELS = 4096
_MAX_UNITS = 1024
_MAX_WINDOWS = 8
_MAX_NAME_LENGTH = 1000
_MAX_NAMES = 2**12
_MAX_WEIGHT = 1e30
"""Scores, which add up to a few thousand of them, stay finite in float32."""


def encode_classifier(classifier: PixelClassifier) -> dict[str, Any]:
    classes = classifier.classes_
    space = classifier.rule_.space
    data_range = space.data_range
    parameters = {name: getattr(classifier, name) for name in PARAMETERS}
    for name in ("names", "colors"):  # JSON's keys would have to be text.
        parameters[name] = None if parameters[name] is None else list(parameters[name].items())
    if not isinstance(classifier.random_state, Integral):
        parameters["random_state"] = None
    return {
        "parameters": parameters,
        "classes": classes,
        "class_dtype": "str" if classes.dtype.kind == "U" else classes.dtype.name,
        "class_order": classifier.class_order_,
        "palette": classifier.palette_,
        "channel_names": getattr(classifier, "feature_names_in_", None),
        "bands": classifier.bands_,
        "reads_stored_values": classifier.reads_stored_values_,
        "data_range": {
            "dtype": data_range.dtype.name,
            "white": data_range.white,
            "is_measured": data_range.span is None,
            "keeps_values": data_range.keeps_values,
            "limits": data_range.limits,
        },
        "space": {name: value for name, value in vars(space).items() if name != "data_range"},
        "baseline": classifier.baseline_._asdict(),
        "rule": _encode_rule(classifier.rule_),
    }


def _encode_rule(rule: Rule) -> dict[str, Any]:
    fields = vars(rule) | {"type": "regions" if isinstance(rule, RegionRule) else "windows"}
    if isinstance(rule, ContextRule):
        fields |= vars(rule.encoder) | {"type": "context"}
    if isinstance(rule, RegionRule):
        fields |= rule.regions._asdict()
    return {
        name: value._asdict() if isinstance(value, Network | LightModel) else value
        for name, value in fields.items()
        if name not in ("space", "encoder", "gains", "regions", "pairs")
    }


def decode_classifier(fields: dict[str, Any]) -> PixelClassifier:
    classes = _read_classes(fields)
    space = _read_space(fields["data_range"], fields["space"])
    n_colors = len(next(iter(fields["palette"]), ()))
    is_grey = (n_colors, space.n_channels) == (1, 3) and space.name is not None
    require(is_grey or space.n_colors in (0, n_colors), "palette is not of the model's colours")
    read_count("the number of colours", n_colors, 1, _MAX_CHANNELS)

    classifier = PixelClassifier(**{name: fields["parameters"][name] for name in PARAMETERS})
    if (names := fields["parameters"]["names"]) is not None:
        read_count("the number of names", len(names), 0, _MAX_NAMES)
        classifier.names = {tuple(k) if isinstance(k, list) else k: name for k, name in names}
    classifier.colors = classifier.colors and dict(classifier.colors)
    classifier.check_parameters()
    classifier.classes_ = classes
    classifier.n_features_in_ = 1 if is_grey else space.n_channels
    palette = read_numbers(fields, "palette", (len(classes), n_colors), space.data_range.dtype)
    classifier.palette_ = palette
    readers = {
        "context": _read_context_rule,
        "regions": _read_region_rule,
        "windows": _read_window_rule,
    }
    classifier.rule_ = readers[fields["rule"]["type"]](fields["rule"], space, len(classes))
    classifier.baseline_ = _read_baseline(fields["baseline"], space, palette)
    classifier.class_order_ = read_numbers(fields, "class_order", (len(classes),), np.intp)
    require(sorted(classifier.class_order_) == list(range(len(classes))), "class_order is wrong")
    classifier.reads_stored_values_ = bool(fields["reads_stored_values"])
    bands = [read_count("a band", band, 1, 2**16) for band in fields["bands"] or ()]
    classifier.bands_ = bands or None
    if (columns := fields["channel_names"]) is not None:
        require([type(c) for c in columns] == [str] * space.n_channels, "channel_names is wrong")
        classifier.feature_names_in_ = np.array(columns, object)
    return classifier


def _read_context_rule(fields: dict[str, Any], space: WorkingSpace, class_count: int) -> Rule:
    radius = read_count("the radius", fields["radius"], 0, MAX_RADIUS)
    scale = float(read_numbers(fields, "scale", ()))
    require(scale > 0 and not (fields["is_logarithmic"] and space.name), "its encoding is wrong")
    counts = {"pixel_network": count_pixel_inputs(radius, space.n_channels)}
    if radius >= MIN_CONTEXT_RADIUS:
        counts["context_network"] = sum(count_context_inputs(radius, space.n_channels))
    networks = [_read_network(fields[key], count, class_count) for key, count in counts.items()]
    return ContextRule(Encoder(space, scale, bool(fields["is_logarithmic"])), radius, *networks)


def _read_region_rule(fields: dict[str, Any], space: WorkingSpace, class_count: int) -> Rule:
    count = read_count("the number of colours", len(fields["points"]), 2, MAX_LABELS)
    class_indices = read_numbers(fields, "class_indices", (count,), np.intp)
    require(set(class_indices) == set(range(class_count)), "class_indices is wrong")
    pairs = list_pairs(class_indices)
    shapes = {
        "points": (count, 3),
        "axes": (len(pairs), 3),
        "limits": (len(pairs), 2),
        "thresholds": (len(pairs),),
    }
    arrays = {key: read_numbers(fields, key, shape, np.float64) for key, shape in shapes.items()}
    is_bounded = max(np.abs(array).max() for array in arrays.values()) < 10
    require(is_bounded and np.diff(arrays["limits"]).min() > 1e-12, "a border is out of range")
    require(space.name == "oklab", "its colour space is not Oklab")
    regions = ColorRegions(class_indices=class_indices, pairs=pairs, **arrays)
    radius = read_count("the radius", fields["radius"], 0, 1)
    return RegionRule(space, regions, radius, bool(fields["adapts_light"]))


def _read_window_rule(fields: dict[str, Any], space: WorkingSpace, class_count: int) -> Rule:
    network = _read_network(fields["network"], space.n_channels, class_count)
    shade_count = read_count("the number of shades", len(fields["shades"]), 1, 3)
    shades = read_numbers(fields, "shades", (shade_count, 1 + space.n_channels))
    radii = tuple(read_count("a radius", r, 1, MAX_WINDOW_RADIUS) for r in fields["radii"])
    window_count = 1 + read_count("the number of windows", len(radii), 0, _MAX_WINDOWS)
    biases = read_numbers(fields, "biases", (class_count,))
    weights = read_numbers(
        fields, "weights", (class_count, window_count, class_count + shade_count)
    )
    largest = max(np.abs(array).max() for array in (biases, weights, shades))
    require(largest < _MAX_WEIGHT, "a weight is out of range")
    light = None if fields["light"] is None else _read_light(fields["light"], space.n_colors)
    return WindowRule(space, network, shades, radii, biases, weights, light)


def _read_network(fields: dict[str, Any], input_count: int, class_count: int) -> Network:
    unit_count = read_count("the number of units", len(fields["hidden"]), 1, _MAX_UNITS)
    return Network(
        read_numbers(fields, "hidden", (unit_count, 1 + input_count)),
        read_numbers(fields, "output", (class_count, 1 + input_count + unit_count)),
    )


def _read_light(fields: dict[str, Any], n_colors: int) -> LightModel:
    count = read_count("the number of light components", len(fields["weights"]), 1, _MAX_UNITS)
    shapes = {"means": (count, n_colors), "whitening": (n_colors,) * 2, "weights": (count,)}
    means, whitening, weights = (
        read_numbers(fields, key, shape, np.float64) for key, shape in shapes.items()
    )
    require(n_colors and weights.min() > 0, "a light component has no weight")
    require(max(np.abs(means).max(), np.abs(whitening).max()) < 1e6, "light is out of range")
    return LightModel(means, whitening, weights, read_numbers(fields, "groups", (count,), np.intp))


def _read_baseline(fields: Any, space: WorkingSpace, palette: np.ndarray) -> Baseline:
    if fields is None:  # An old file has only its palette to describe the training images.
        has_white = space.data_range.span and space.n_colors
        return Baseline.from_colors([palette / space.white]) if has_white else Baseline()
    limits = fields["chroma_limits"]
    return Baseline._make(
        [
            *(float(read_numbers(fields, key, (), np.float64)) for key in Baseline._fields[:-1]),
            None
            if limits is None
            else read_numbers(fields, "chroma_limits", (2, palette.shape[1]), np.float64),
        ]
    )


def _read_classes(fields: dict[str, Any]) -> np.ndarray:
    values = fields["classes"]
    require(isinstance(values, list), "classes is not a list")
    read_count("the number of classes", len(values), 2, MAX_LABELS)
    if fields["class_dtype"] == "str":
        are_names = all(isinstance(name, str) and len(name) <= _MAX_NAME_LENGTH for name in values)
        require(are_names, f"a name is not text of at most {_MAX_NAME_LENGTH} letters")
        classes = np.array(values, str)
    else:
        shape = len(values), *np.array(values, object).shape[1:2]
        classes = read_numbers(fields, "classes", shape, read_dtype(fields["class_dtype"]))
    require(len(set(to_keys(classes))) == len(values), "two classes are alike")
    return classes


def _read_space(data_range: dict[str, Any], space: dict[str, Any]) -> WorkingSpace:
    n_channels = read_count("n_channels", space["n_channels"], 1, _MAX_CHANNELS)
    n_colors = read_count("n_colors", space["n_colors"], 0, n_channels)
    name = space["name"]
    require(name is None or (name in SPACES and n_colors in (1, 3)), "its colour space is unknown")
    white = read_positive(data_range, "white")
    low, high = read_numbers(data_range, "limits", (2,), np.float64).tolist()
    scale = read_positive(space, "scale")
    offsets = read_numbers(space, "offsets", (n_colors,), np.dtype(np.float64))
    require(scale and float(np.abs(offsets).max(initial=0)) * scale < 1e30, "its scale is wrong")
    require(2**-64 < (white or 1) < 2**65, "its range is wrong")
    return WorkingSpace(
        DataRange(
            read_dtype(data_range["dtype"]),
            white,
            "measured" if data_range["is_measured"] else "inferred",
            bool(data_range["keeps_values"]),
            (low, high),
        ),
        name,
        n_colors,
        n_channels,
        offsets,
        scale or 1.0,
        brightest=read_positive(space, "brightest"),
    )
