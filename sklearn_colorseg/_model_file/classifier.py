"""The model file: a classifier as JSON. The manual's page on the classifier defines it."""

import json
import zlib
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input.space import WorkingSpace
from .._numeric.conversions import SPACES
from .._numeric.labels import to_keys
from .._numeric.ranges import DataRange
from .estimator import PixelClassifier
from .examples import MAX_LABELS
from .light import LightModel
from .network import Network
from .rule import MAX_RADIUS, LearnedRule

FORMAT, VERSION = "sklearn-colorseg model", 2
MAX_BYTES = 2**24

_MAX_CHANNELS = 4096
_MAX_UNITS = 1024
_MAX_WINDOWS = 8
_MAX_NAME_LENGTH = 1000
_MAX_NAMES = 2**12
_MAX_WEIGHT = 1e30
"""Scores, which add up to a few thousand of them, stay finite in float32."""


def encode_model(classifier: PixelClassifier) -> bytes:
    check_is_fitted(classifier)
    rule = classifier.rule_
    classes = classifier.classes_
    names = classifier.names
    space = rule.space
    data_range = rule.space.data_range
    hidden, output, projections = rule.network
    columns = getattr(classifier, "feature_names_in_", None)
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "classes": classes,
        "class_dtype": "str" if classes.dtype.kind == "U" else classes.dtype.name,
        "palette": rule.palette,
        "radius": classifier.radius,
        "color_space": classifier.color_space,
        "names": None if names is None else list(names.items()),
        "colors": classifier.colors and list(classifier.colors.items()),
        "adapt_light": classifier.adapt_light,
        "random_state": classifier.random_state
        if isinstance(classifier.random_state, Integral)
        else None,
        "channel_names": columns,
        "bands": classifier.bands_,
        "class_order": classifier.class_order_,
        "reads_stored_values": classifier.reads_stored_values_,
        "data_range": {
            "dtype": data_range.dtype.name,
            "white": data_range.white,
            "is_measured": data_range.span is None,
            "keeps_values": data_range.keeps_values,
            "limits": data_range.limits,
        },
        "space": {
            "name": space.name,
            "n_colors": space.n_colors,
            "n_channels": space.n_channels,
            "offsets": space.offsets,
            "scale": space.scale,
            "brightest": space.brightest,
        },
        "network": {"hidden": hidden, "output": output, "shades": projections},
        "light": None if rule.light is None else rule.light._asdict(),
        "radii": rule.radii,
        "biases": rule.biases,
        "weights": rule.weights,
        "checksum": _compute_checksum(rule, data_range.span, data_range.white),
    }
    try:
        lines = [
            f"{json.dumps(key)}: {json.dumps(value, default=_to_json)}"
            for key, value in fields.items()
        ]
        content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
        _require(len(content) <= MAX_BYTES, "it is too large")
        _build_classifier(json.loads(content))  # What is saved must open.
    except (TypeError, ValueError) as error:
        raise ValueError(f"This classifier cannot be saved: {error}.") from None
    return content


def _compute_checksum(rule: LearnedRule, span: float | None, white: float | None) -> int:
    """Return the CRC-32 of the numbers that decide a label. One changed digit is still JSON."""
    space = rule.space
    levels = [span or 0, white or 0, space.scale]
    parts = levels, space.offsets, *rule.network, rule.radii, rule.biases, rule.weights
    # Adding zero drops the sign of -0, as some programs do when they write JSON.
    return zlib.crc32(
        (np.concatenate([*parts, *(rule.light or ())], axis=None) + 0.0).astype("<f8").tobytes()
    )


def _to_json(value: Any) -> Any:
    _require(isinstance(value, np.ndarray | np.generic), f"{value!r} is no number or text")
    return value.tolist()


def read_model(path: Path) -> PixelClassifier:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES >> 20} MiB, which no model file is.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a model file, or it is damaged: {error}.") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not a model file of sklearn-colorseg.")
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade sklearn-colorseg to a newer one."
        )
    try:
        _require(version in (1, VERSION), "it has no version")
        return _build_classifier(_migrate_version_1(fields) if version == 1 else fields)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.'):.200}.") from None


def _build_classifier(fields: dict[str, Any]) -> PixelClassifier:
    """Check every size, because compiled code trusts them."""
    classes = _read_classes(fields)
    space = _read_space(fields["data_range"], fields["space"])
    n_classes = len(classes)
    n_inputs = 1 + space.n_channels
    layers = fields["network"]
    n_units = _read_count("the number of units", len(layers["hidden"]), 1, _MAX_UNITS)
    n_projections = _read_count("the number of shades", len(layers["shades"]), 1, 3)
    network = Network(
        _read_numbers(layers, "hidden", (n_units, n_inputs)),
        _read_numbers(layers, "output", (n_classes, n_inputs + n_units)),
        _read_numbers(layers, "shades", (n_projections, n_inputs)),
    )
    radii = tuple(_read_count("a radius", radius, 1, MAX_RADIUS) for radius in fields["radii"])
    n_windows = 1 + _read_count("the number of windows", len(radii), 0, _MAX_WINDOWS)
    n_colors = len(next(iter(fields["palette"]), ()))
    is_grey = (n_colors, space.n_channels) == (1, 3) and space.name is not None
    _require(is_grey or space.n_colors in (0, n_colors), "palette is not of the model's colours")
    _read_count("the number of colours", n_colors, 1, _MAX_CHANNELS)
    names = fields["names"]
    columns = fields["channel_names"]

    classifier = PixelClassifier(radius=fields["radius"], color_space=fields["color_space"])
    if names is not None:
        _read_count("the number of names", len(names), 0, _MAX_NAMES)
        classifier.names = {tuple(k) if isinstance(k, list) else k: name for k, name in names}
    classifier.colors = fields["colors"] and dict(fields["colors"])
    classifier.adapt_light = fields["adapt_light"]
    classifier.random_state = fields["random_state"]
    classifier.check_parameters()
    classifier.classes_ = classes
    classifier.n_features_in_ = 1 if is_grey else space.n_channels
    classifier.rule_ = LearnedRule(
        space,
        _read_numbers(fields, "palette", (n_classes, n_colors), space.data_range.dtype),
        network,
        radii,
        _read_numbers(fields, "biases", (n_classes,)),
        _read_numbers(fields, "weights", (n_classes, n_windows, network.n_rows)),
        None if fields["light"] is None else _read_light(fields["light"], space.n_colors),
    )
    rule = classifier.rule_
    span = space.data_range.span
    white = space.data_range.white
    if fields["version"] == 1:
        span = fields["units"]["span"]
        white = fields["units"]["white"]
    checksum = _compute_checksum(rule, span, white)
    classifier.class_order_ = _read_numbers(fields, "class_order", (n_classes,), np.intp)
    _require(sorted(classifier.class_order_) == list(range(n_classes)), "class_order is wrong")
    classifier.reads_stored_values_ = bool(fields["reads_stored_values"])
    largest = max(np.abs(rule.biases).max(), np.abs(rule.weights).max())
    _require(largest < _MAX_WEIGHT, "a weight is out of range")
    _require(fields["checksum"] == checksum, "its numbers do not match its checksum")
    classifier.bands_ = [
        _read_count("a band", band, 1, 2**16) for band in fields["bands"] or ()
    ] or None
    if columns is not None:
        _require([type(c) for c in columns] == [str] * space.n_channels, "channel_names is wrong")
        classifier.feature_names_in_ = np.array(columns, object)
    return classifier


def _read_light(fields: dict[str, Any], n_colors: int) -> LightModel:
    count = _read_count("the number of light components", len(fields["weights"]), 1, _MAX_UNITS)
    shapes = {"means": (count, n_colors), "whitening": (n_colors,) * 2, "weights": (count,)}
    means, whitening, weights = (
        _read_numbers(fields, key, shape, np.float64) for key, shape in shapes.items()
    )
    _require(n_colors and weights.min() > 0, "a light component has no weight")
    _require(max(np.abs(means).max(), np.abs(whitening).max()) < 1e6, "light is out of range")
    groups = _read_numbers(fields, "groups", (count,), np.intp)
    return LightModel(means, whitening, weights, groups, float(fields["clipped_share"]))


def _read_classes(fields: dict[str, Any]) -> np.ndarray:
    values = fields["classes"]
    _require(isinstance(values, list), "classes is not a list")
    _read_count("the number of classes", len(values), 2, MAX_LABELS)
    if fields["class_dtype"] == "str":
        are_names = all(isinstance(name, str) and len(name) <= _MAX_NAME_LENGTH for name in values)
        _require(are_names, f"a name is not text of at most {_MAX_NAME_LENGTH} letters")
        classes = np.array(values, str)
    else:
        shape = len(values), *np.array(values, object).shape[1:2]
        classes = _read_numbers(fields, "classes", shape, _read_dtype(fields["class_dtype"]))
    _require(len(set(to_keys(classes))) == len(values), "two classes are alike")
    return classes


def _migrate_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had sorted indices, read stored values, and rescaled only other dtypes."""
    data_range = fields["units"]
    span = _read_positive(data_range, "span")
    white = _read_positive(data_range, "white")
    return fields | {
        "class_order": list(range(len(fields["classes"]))),
        "reads_stored_values": True,
        "colors": None,
        "adapt_light": False,
        "random_state": 0,
        "light": None,
        "data_range": {
            "dtype": data_range["dtype"],
            "white": white or span,
            "is_measured": span is None and white != 255,
            "keeps_values": True,
            "limits": [0, white or span or 1],
        },
    }


def _read_space(data_range: dict[str, Any], space: dict[str, Any]) -> WorkingSpace:
    n_channels = _read_count("n_channels", space["n_channels"], 1, _MAX_CHANNELS)
    n_colors = _read_count("n_colors", space["n_colors"], 0, n_channels)
    name = space["name"]
    _require(name is None or (name in SPACES and n_colors in (1, 3)), "its colour space is unknown")
    white = _read_positive(data_range, "white")
    low, high = _read_numbers(data_range, "limits", (2,), np.float64).tolist()
    scale = _read_positive(space, "scale")
    offsets = _read_numbers(space, "offsets", (n_colors,), np.dtype(np.float64))
    _require(scale and float(np.abs(offsets).max(initial=0)) * scale < 1e30, "its scale is wrong")
    _require(2**-64 < (white or 1) < 2**65, "its range is wrong")
    return WorkingSpace(
        DataRange(
            _read_dtype(data_range["dtype"]),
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
        brightest=_read_positive(space, "brightest"),
    )


def _read_dtype(name: Any) -> np.dtype:
    known = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefd"}
    _require(name in known, f"{name!r:.40} is no type of number")
    return known[name]


def _read_numbers(
    fields: Any, key: str, shape: tuple[int, ...], dtype: Any = np.float32
) -> np.ndarray:
    # Among numbers, one long text would make numpy give every item its length.
    items = np.array(fields[key], object)
    are_numbers = items.shape == shape and set(map(type, items.flat)) <= {bool, int, float}
    _require(are_numbers, f"{key} is not {shape} numbers")
    given = np.array(fields[key])
    with np.errstate(all="ignore"):
        values = given.astype(dtype)
    is_whole = values.dtype.kind == "f" or np.array_equal(values, given)
    _require(is_whole and np.isfinite(values).all(), f"{key} is out of range")
    return values


def _read_positive(fields: dict[str, Any], key: str) -> float | None:
    value = fields[key]
    _require(value is None or 0 < float(value) < np.inf, f"{key} is out of range")
    return None if value is None else float(value)


def _read_count(what: str, value: Any, low: int, high: int) -> int:
    _require(type(value) is int and low <= value <= high, f"{what} is not from {low} to {high}")
    return int(value)


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
