"""Simulate a user's strokes and corrections from a true mask."""

import numpy as np
from scipy import ndimage
from skimage.draw import line

BRUSH_RADIUS = 5


def draw_strokes(mask, rng):
    """Label 2% of the pixels, equally per class, in lines up to 2 pixels from a boundary."""
    strokes, labels = np.full(mask.shape, -1), np.unique(mask[mask >= 0])
    for label in labels:
        depths = ndimage.distance_transform_cdt(mask == label)
        inside = depths >= min(3, np.median(depths[mask == label]))
        positions, remaining = np.argwhere(inside), 0.02 * mask.size / len(labels)
        for start in positions[rng.permutation(len(positions))[:5000]]:
            angle = rng.uniform(0, 2 * np.pi)
            end = start + np.int64(len(mask) / 8 * np.array([np.sin(angle), np.cos(angle)]))
            path = line(*start, *end.clip(0, np.subtract(mask.shape, 1)))
            is_new = inside[path] & (strokes[path] < 0)
            strokes[path[0][is_new], path[1][is_new]] = label
            if (remaining := remaining - is_new.sum()) <= 0:
                break
    return strokes


def paint_corrections(strokes, mask, predicted):
    """Paint a disc on each class's three deepest errors."""
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    for label in np.unique(mask[mask >= 0]):
        is_error = (mask == label) & (predicted != label) & (strokes < 0)
        depths = ndimage.distance_transform_cdt(np.pad(is_error, 1))[1:-1, 1:-1]
        for _ in range(3):
            y, x = np.unravel_index(depths.argmax(), depths.shape)
            if depths[y, x]:
                distances = np.hypot(rows - y, columns - x)
                strokes[(distances <= BRUSH_RADIUS) & (mask == label)] = label
                depths[distances <= max(depths[y, x], 2 * BRUSH_RADIUS)] = 0
