import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from sklearn_colorseg import SOFMQuantizer

DITHER_METHODS = ["floyd-steinberg", "ordered"]


def dither_floyd_steinberg_reference(image, mask, palette, strength):
    errors, result = np.zeros((len(image) + 1, image.shape[1] + 2, image.shape[2])), image.copy()
    spacing, level = np.sort(cdist(palette, palette))[:, 2], np.ptp(palette, axis=0).max() / 255
    flat = np.clip(spacing / 10, *np.multiply((1.75, 3.5), level * image.shape[2] ** 0.5))
    filled = np.where(mask[..., None], palette.min(axis=0), image)
    padded = np.pad(filled, ((1, 1), (0, 0), (0, 0)), "edge")
    vertical = np.linalg.norm(np.diff(padded, 2, axis=0), axis=2)
    horizontal = np.zeros_like(vertical)
    horizontal[:, 1:-1] = np.linalg.norm(np.diff(filled, 2, axis=1), axis=2)
    for y, x in zip(*np.nonzero(~mask), strict=True):
        target = image[y, x] + errors[y, x + 1]
        entry = np.square(palette - target).sum(axis=1).argmin()
        result[y, x], contrast = palette[entry], max(vertical[y, x], horizontal[y, x])
        if max(contrast, np.linalg.norm(image[y, x] - palette[entry])) > flat[entry]:
            error = target - palette[entry]
            error *= min(1, spacing[entry] / 2 / np.linalg.norm(error)) * strength / 16
            error *= 0.3 + 0.7 / (1 + (4 * contrast / spacing[entry]) ** 2)
            errors[y, x + 2] += 7 * error
            errors[y + 1, x : x + 3] += np.outer([3, 5, 1], error)
    return result


def compute_dithered_patch_means(colors, palette, method, **params):
    image = colors[None].repeat(64, axis=0).repeat(64, axis=1)
    quantizer = SOFMQuantizer(len(palette), fixed_colors=palette, dither=method, **params)
    return quantizer.fit_transform(image).reshape(64, len(colors), 64, -1).mean(axis=(0, 2))


@pytest.mark.parametrize("shape", [(70, 45, 3), (1, 40, 1), (40, 1, 5)])
@pytest.mark.parametrize("strength", [1, 0.5])
def test_floyd_steinberg_matches_reference(rng, shape, strength):
    image, mask = rng.random(shape), rng.random(shape[:2]) < 0.1
    masked = np.ma.masked_array(image, np.broadcast_to(mask[..., None], shape))
    quantizer = SOFMQuantizer(7, dither="floyd-steinberg", dither_strength=strength, random_state=0)
    result = quantizer.fit_transform(masked)
    assert_array_equal(
        result.data, dither_floyd_steinberg_reference(image, mask, quantizer.palette_, strength)
    )


@pytest.mark.parametrize("method", DITHER_METHODS)
def test_dithering_preserves_local_mean_of_ramp(method):
    ramp = np.arange(256, dtype=np.uint8).repeat(8)[None, :, None].repeat(32, 0)
    result = SOFMQuantizer(3, fixed_colors=[[0], [90], [255]], dither=method).fit_transform(ramp)
    assert_allclose(
        result.reshape(32, -1, 32).mean(axis=(0, 2)),
        ramp.reshape(32, -1, 32).mean(axis=(0, 2)),
        atol=4,
    )


@pytest.mark.parametrize("method", DITHER_METHODS)
def test_dithering_reduces_blurred_error_and_affects_only_transform(photo, method):
    quantizer = SOFMQuantizer(8, random_state=0)
    undithered = quantizer.fit_transform(photo)
    dithered = quantizer.set_params(dither=method).transform(photo)
    errors = [
        np.square(gaussian_filter(result - photo.astype(float), (2, 2, 0))).mean()
        for result in (undithered, dithered)
    ]
    assert errors[1] < 0.9 * errors[0]
    assert_array_equal(quantizer.palette_[quantizer.predict(photo)], undithered)
    assert_array_equal(quantizer.transform(undithered), undithered)
    assert_array_equal(quantizer.set_params(dither_strength=0).transform(photo), undithered)


def test_dithering_rejects_table_input(photo):
    with pytest.raises(ValueError, match="no neighbours"):
        SOFMQuantizer(dither="ordered").fit_transform(photo[0])


@pytest.mark.parametrize("method", DITHER_METHODS)
@pytest.mark.parametrize("color_space", [None, "lab", "oklab"])
def test_dithering_preserves_mean_color_in_every_color_space(method, color_space):
    palette = ["black", "white", "red", "lime", "blue", "yellow", "orange"]
    colors = np.uint8([[128, 128, 128], [20, 20, 20], [200, 150, 120], [60, 110, 70]])
    means = compute_dithered_patch_means(colors, palette, method, color_space=color_space)
    assert_allclose(means, colors, atol=8)


@pytest.mark.parametrize("seed", range(40))
def test_ordered_dithering_reproduces_colors_inside_convex_hull(seed):
    rng = np.random.default_rng(seed)
    palette = rng.integers(0, 256, (rng.choice([2, 3, 4, 7, 40]), rng.choice([1, 3, 3, 5])))
    clustered = np.where(rng.random((len(palette), 1)) < 0.7, palette // 16, palette)
    nearly_grey = (palette[:, :1] + palette // 8).clip(0, 255)
    palette = [palette, clustered, nearly_grey, 255 * (palette > 128)][seed % 4]
    palette = np.unique(palette, axis=0).astype(np.uint8)
    weights = rng.dirichlet(np.full(len(palette), rng.choice([0.1, 1])), 12)
    colors = (weights @ palette).round().astype(np.uint8)
    assert_allclose(compute_dithered_patch_means(colors, palette, "ordered"), colors, atol=8)


def test_floyd_steinberg_skips_flat_area_near_an_entry():
    image = np.full((64, 256, 3), 253, np.uint8)
    quantizer = SOFMQuantizer(2, fixed_colors=["black", "white"], dither="floyd-steinberg")
    assert quantizer.fit_transform(image).min() == 255


def test_floyd_steinberg_rarely_selects_distant_entries(photo):
    quantizer = SOFMQuantizer(16, random_state=0)
    undithered = quantizer.fit_transform(photo)
    dithered = quantizer.set_params(dither="floyd-steinberg").transform(photo)
    before, after = (
        np.linalg.norm(r - photo.astype(float), axis=2) for r in (undithered, dithered)
    )
    assert np.mean(after > before + 50) < 1e-3
