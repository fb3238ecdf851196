"""The file around a list of typed steps: its format, version and checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._classifier.estimator import PixelClassifier
from .classifier import decode_classifier, encode_classifier
from .fields import require
from .migration import compute_old_checksum, migrate_fields

FORMAT, VERSION = "sklearn-colorseg model", 3
MAX_BYTES = 2**24

_DECODERS = {PixelClassifier.__name__: decode_classifier}


class _NewerFormatError(Exception):
    """Names what only a later release writes."""


def encode_model(classifier: PixelClassifier) -> bytes:
    check_is_fitted(classifier)
    try:
        step = {"type": PixelClassifier.__name__, **encode_classifier(classifier)}
        items = [f" {json.dumps(k)}: {json.dumps(v, default=_to_json)}" for k, v in step.items()]
        steps = "[{\n" + ",\n".join(items) + "\n}]"
        header = {"format": FORMAT, "version": VERSION, "checksum": _compute_checksum(steps)}
        content = f'{json.dumps(header)[:-1]}, "steps": {steps}}}\n'.encode()
        require(len(content) <= MAX_BYTES, "it is too large")
        _decode_steps(json.loads(steps))  # What is saved must open.
    except (TypeError, ValueError) as error:
        raise ValueError(f"This classifier cannot be saved: {error}.") from None
    return content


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
    try:
        if isinstance(version, int) and version > VERSION:
            raise _NewerFormatError(f"format version {version}")
        require(version in (1, 2, VERSION), "it has no version")
        if version == VERSION:
            checksum = _compute_checksum(json.dumps(fields["steps"]))
            require(fields["checksum"] == checksum, "its content does not match its checksum")
            return _decode_steps(fields["steps"])
        model = _decode_steps([migrate_fields(fields)])
        is_intact = fields["checksum"] == compute_old_checksum(fields)
        require(is_intact, "its numbers do not match its checksum")
        return model
    except _NewerFormatError as error:
        raise ValueError(
            f"{path} has {error}, which this release cannot read. Upgrade sklearn-colorseg."
        ) from None
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.'):.200}.") from None


def _decode_steps(steps: Any) -> PixelClassifier:
    unknown = [f"the step {step['type']!r:.40}" for step in steps if step["type"] not in _DECODERS]
    if unknown or len(steps) > 1:
        raise _NewerFormatError(unknown[0] if unknown else f"{len(steps)} steps")
    require(steps, "it has no step")
    return _DECODERS[steps[0]["type"]](steps[0])


def _compute_checksum(text: str) -> int:
    """Return the CRC-32 of some JSON, in a form that does not depend on how it is laid out."""

    def parse_number(number: str) -> float:
        return float(number) + 0.0  # Adding zero drops the sign of -0, as some programs do.

    content = json.loads(text, parse_int=parse_number, parse_float=parse_number)
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _to_json(value: Any) -> Any:
    require(isinstance(value, np.ndarray | np.generic), f"{value!r} is no number or text")
    # The shortest decimal of a float32 has half the digits of its float64.
    return (value.astype(str).astype(float) if value.dtype == np.float32 else value).tolist()
