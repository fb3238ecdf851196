"""Changes of light, applied to 8-bit RGB images."""

import numpy as np


def apply_gains(image, gains):
    return np.uint8((image * np.float32(gains) + 0.5).clip(0, 255))


def add_shadow(image):
    is_left = np.arange(image.shape[1]) < image.shape[1] // 2
    return apply_gains(image, np.where(is_left[:, None], [0.35, 0.4, 0.5], 1))


LIGHT_CHANGES = {
    "x 0.5": lambda image: apply_gains(image, 0.5),
    "green": lambda image: apply_gains(image, (0.88, 1, 0.88)),
    "warm": lambda image: apply_gains(image, (1.08, 1, 0.85)),
    "x 1.3": lambda image: apply_gains(image, 1.3),
    "shadow": add_shadow,
}
