"""Bring a file of version 1 or 2 to a step of version 3."""

import zlib
from typing import Any

import numpy as np

from .fields import read_positive

PARAMETERS = ("radius", "color_space", "names", "colors", "adapt_light", "random_state")


def migrate_fields(fields: dict[str, Any]) -> dict[str, Any]:
    fields = _migrate_version_1(fields) if fields["version"] == 1 else fields
    network = fields["network"]
    rule = {key: fields[key] for key in ("radii", "biases", "weights")} | {
        "type": "windows",
        "network": network,
        "shades": network["shades"],
        "light": fields["light"] if fields["adapt_light"] else None,
    }
    parameters = {key: fields[key] for key in PARAMETERS}
    return fields | {
        "type": "PixelClassifier",
        "parameters": parameters,
        "rule": rule,
        "baseline": None,
    }


def compute_old_checksum(fields: dict[str, Any]) -> int:
    """Return the CRC-32 of the numbers that decide a label."""
    light = []
    if fields["version"] == 1:
        levels = fields["units"]["span"], fields["units"]["white"]
    else:
        white = fields["data_range"]["white"]
        levels = None if fields["data_range"]["is_measured"] else white, white
        keys = "means", "whitening", "weights", "groups", "clipped_share"
        light = [fields["light"][key] for key in keys if fields["light"]]
    parts = [
        [level or 0 for level in levels],
        fields["space"]["scale"],
        fields["space"]["offsets"],
        *(np.float32(fields["network"][key]) for key in ("hidden", "output", "shades")),
        *(np.float32(fields[key]) for key in ("radii", "biases", "weights")),
        *light,
    ]
    numbers = np.concatenate([np.array(part, np.float64) for part in parts], axis=None)
    return zlib.crc32((numbers + 0.0).astype("<f8").tobytes())


def _migrate_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had sorted indices, read stored values, and rescaled only other dtypes."""
    data_range = fields["units"]
    span = read_positive(data_range, "span")
    white = read_positive(data_range, "white")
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
