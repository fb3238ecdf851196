"""Rasterize the shapes in a JSON file of the annotation tool LabelMe."""

import base64
import io
import json
import math
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .._files.decoding import decode
from .._files.image import check_pixel_count, prefix_errors_with_name
from .mask import BACKGROUND, Mask, Runs

_LINE_WIDTH, _POINT_RADIUS = 10, 5
"""The sizes with which LabelMe exports lines and points."""


def is_labelme(path: Path) -> bool:
    """Return whether a file is JSON with shapes. A damaged one counts, so that it is reported."""
    try:
        return path.suffix.lower() == ".json" and "shapes" in json.loads(path.read_bytes())
    except RecursionError, TypeError, ValueError:
        return b'"shapes"' in path.read_bytes()


def read_labelme(path: Path) -> Mask:
    """Rasterize the shapes, of which later ones cover earlier ones."""
    try:
        fields = json.loads(path.read_bytes())
        if "imagePath" in fields and not (fields.get("imageHeight") and fields.get("imageWidth")):
            image = decode(path.parent.joinpath(*PureWindowsPath(fields["imagePath"]).parts))
            fields["imageHeight"], fields["imageWidth"] = image.array.shape[:2]
        shape = int(fields["imageHeight"]), int(fields["imageWidth"])
        with prefix_errors_with_name(path):
            check_pixel_count(shape, None)
        codes = Image.new("I", shape[::-1])
        labels = [BACKGROUND]
        for annotation in fields["shapes"]:
            label = str(annotation["label"]).strip()
            label = BACKGROUND if label == "_background_" else label
            if not label:
                raise ValueError("a shape has an empty label")
            labels += [label] * (label not in (*labels, "__ignore__"))
            if annotation["points"]:
                _draw_shape(codes, annotation, labels.index(label) if label in labels else -1)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a valid LabelMe file: {cause}.") from None
    runs = Runs.from_codes(np.array(codes))
    mask = Mask(runs, np.array(labels)[:, None], str(path), is_upright=True)
    for label in mask.classes[1:][mask.counts[1:] == 0].tolist():
        warnings.warn(
            f"{path}: the label {label!r} has no pixels. Its shapes are empty, lie outside the "
            "image, or are covered by later ones.",
            stacklevel=2,
        )
    return mask.drop(mask.counts == 0)


def _draw_shape(codes: Image.Image, annotation: dict[str, Any], code: int) -> None:
    draw = ImageDraw.Draw(codes)
    shape_type = annotation.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in annotation["points"]]
    if shape_type in ("polygon", "oriented_rectangle"):
        draw.polygon(points, code, outline=code)
    elif shape_type == "rectangle":  # Its corners may be in any order.
        draw.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], code)
    elif shape_type in ("circle", "point"):
        draw.circle(
            points[0], math.dist(*points) if shape_type == "circle" else _POINT_RADIUS, code
        )
    elif shape_type in ("line", "linestrip"):
        draw.line(points, code, _LINE_WIDTH, joint="curve")
    elif shape_type == "mask":
        bitmap = np.array(Image.open(io.BytesIO(base64.b64decode(annotation["mask"]))).convert("L"))
        draw.bitmap((round(points[0][0]), round(points[0][1])), Image.fromarray(bitmap > 0), code)
    else:
        raise ValueError(f"the shape type {shape_type!r} is unknown")
