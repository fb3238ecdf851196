"""Synthetic images with ground truth, for tests and examples."""

from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.utils import check_random_state

from ._numeric.ranges import round_to
from ._validation import check_number

__all__ = ["make_probe", "make_seedlings"]

_UINT8 = np.dtype(np.uint8)


def make_probe(noise: float = 0.0, *, return_regions: bool = False, random_state: Any = 0) -> Any:
    """Draw Torres and Clément's test image (their figure 3).

    Its left half is red and its right half green. A 12 by 12 blue patch lies inside the
    red, though its colour is nearer to the green. No colour is saturated, because clipped
    noise would pile up into false peaks.

    Parameters
    ----------
    noise : float, default=0.0
        The standard deviation of Gaussian noise in each channel, as a share of the range. The
        paper uses 0, 0.02 and 0.05.
    return_regions : bool, default=False
        Whether to return the regions too.
    random_state : int, RandomState or None, default=0
        Seeds the noise.

    Returns
    -------
    image : ndarray of shape (256, 256, 3)
        The image, as uint8.
    regions : ndarray of shape (256, 256)
        0 for red, 1 for green and 2 for blue. Only if `return_regions` is True.

    Examples
    --------
    >>> from sklearn_colorseg.datasets import make_probe
    >>> make_probe()[128, 64].tolist()
    [50, 130, 200]
    """
    check_number("noise", noise, 0)
    regions = np.zeros((256, 256), int)
    regions[:, 128:] = 1
    regions[122:134, 58:70] = 2
    clean = np.array([[200, 50, 50], [50, 200, 50], [50, 130, 200]])[regions]
    pixel_noise = check_random_state(random_state).normal(0, 255 * noise, clean.shape)
    image = round_to(clean + pixel_noise, _UINT8)
    return (image, regions) if return_regions else image


def make_seedlings(
    shape: tuple[int, int] = (360, 480),
    *,
    n_plants: int = 30,
    n_specks: int = 150,
    n_tags: int = 0,
    noise: float = 0.0,
    random_state: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw seedlings on mottled soil with bright specks, and their true mask.

    The plants run from rosettes some 50 pixels across down to a few pixels. The specks
    are as small as the smallest, so no filter by area can tell them apart, and greenish
    enough that colour alone takes some for plants.

    Parameters
    ----------
    shape : tuple of int, default=(360, 480)
        The height and width.
    n_plants : int, default=30
        With 0 the soil is bare.
    n_specks : int, default=150
        The number of bright grains in the soil.
    n_tags : int, default=0
        The number of blue plastic tags, of 12 by 20 pixels. They are not plant.
    noise : float, default=0.0
        The standard deviation of extra Gaussian noise per channel, as a share of the range.
        At 0.08 the image looks as if taken at dusk.
    random_state : int, RandomState or None, default=0
        Seeds the image.

    Returns
    -------
    image : ndarray of shape (h, w, 3)
        The image, as uint8.
    mask : ndarray of shape (h, w)
        True for plant.

    Examples
    --------
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> image, mask = make_seedlings()
    >>> image.shape, mask.dtype
    ((360, 480, 3), dtype('bool'))
    """
    from skimage.draw import ellipse

    for side in shape:
        check_number("Each side in shape", side, 1, integer=True)
    check_number("n_plants", n_plants, 0, integer=True)
    check_number("n_specks", n_specks, 0, integer=True)
    check_number("n_tags", n_tags, 0, integer=True)
    check_number("noise", noise, 0)
    rng = check_random_state(random_state)

    def make_smooth_noise(scale: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=shape), scale, mode="wrap")
        return field[..., None] * (2 * np.sqrt(np.pi) * scale)  # Scale to unit variance.

    image = (
        np.array([104, 82, 62])
        + make_smooth_noise(3) * [3, 0, -3]
        + make_smooth_noise(1.5) * [-1.5, 2, -1]
    )
    image *= np.exp(0.2 * make_smooth_noise(1.2) + 0.14 * make_smooth_noise(5))
    for _ in range(n_specks):
        speck = ellipse(*rng.uniform(0, shape), *rng.uniform(0.6, 1.3, 2), shape=shape)
        image[speck] = np.array([176, 186, 128]) * rng.uniform(0.75, 1.1) + rng.normal(0, 3, 3)

    mask = np.zeros(shape, bool)
    leaf_gain = np.exp(0.1 * make_smooth_noise(2))
    for length in np.geomspace(26, 1.6, n_plants):
        center = rng.uniform(0, shape)
        n_leaves = 2 if length < 8 else rng.randint(4, 7)
        for angle in rng.uniform(0, np.pi) + np.arange(n_leaves) * 2 * np.pi / n_leaves:
            leaf_center = center + 0.55 * length * np.array([np.cos(angle), np.sin(angle)])
            leaf = ellipse(
                *leaf_center, 0.6 * length, max(0.28 * length, 0.9), shape=shape, rotation=angle
            )
            green = np.array([88, 148, 58]) + rng.normal(0, 5, 3)
            image[leaf] = green * rng.uniform(0.7, 1.15) * leaf_gain[leaf]
            mask[leaf] = True

    for top, left in rng.randint(0, np.maximum(np.subtract(shape, (11, 19)), 1), (n_tags, 2)):
        tag = np.s_[top : top + 12, left : left + 20]
        image[tag] = (50, 90, 200)
        mask[tag] = False

    image *= np.exp(0.08 * make_smooth_noise(40))
    pixel_noise = rng.normal(0, np.hypot(3.5, 255 * noise), image.shape)
    image = ndimage.gaussian_filter(image, (0.45, 0.45, 0)) + pixel_noise
    return round_to(image, _UINT8), mask
