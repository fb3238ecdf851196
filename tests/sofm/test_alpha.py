import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import LocalFeatures, Pixels, SOFMQuantizer, io
from sklearn_colorseg.metrics import class_table


@pytest.fixture(scope="module")
def cutout(photo):
    """A disc of a photograph that fades out, with non-zero RGB in its transparent corners."""
    y, x = np.ogrid[-80:80, -80:80]
    alpha = (255 * (70 - np.hypot(y, x)) / 20).clip(0, 255)
    return np.dstack([photo[40:360:2, 100:420:2], alpha.astype(np.uint8)])


def make_rgba_quantizer(n_clusters=32, **params):
    return SOFMQuantizer(n_clusters, quantize_alpha=True, random_state=0, **params)


def composite_on_black_and_white(pixels):
    """Composite 8-bit pixels over black and over white, concatenated on the last axis."""
    colors, alpha = pixels[..., :-1].astype(float), pixels[..., -1:] / 255
    return np.concatenate([colors * alpha, colors * alpha + 255 * (1 - alpha)], axis=-1)


def count_colors(image):
    return len(np.unique(image.reshape(-1, image.shape[-1]), axis=0))


def test_fit_weights_pixels_by_alpha(photo, rng):
    image = rng.integers(0, 256, (200, 200, 4), np.uint8)
    image[..., 3] = 1
    image[:50, :50] = np.dstack([photo[100:200:2, 150:250:2], np.full((50, 50), 255)])
    quantizer = SOFMQuantizer(8, random_state=0).fit(Pixels.from_image(image, alpha=True))
    weighted = SOFMQuantizer(8, random_state=0).fit(image[..., :3], sample_weight=image[..., 3])
    unweighted = SOFMQuantizer(8, random_state=0).fit(image[..., :3])
    scores = [model.score(image[:50, :50]) for model in (quantizer, weighted, unweighted)]
    assert scores[0] == pytest.approx(scores[1], abs=0.5)
    assert scores[0] > scores[2] + 5
    expected = np.bincount(quantizer.labels_.ravel(), image[..., 3].ravel() / 255)
    assert_allclose(quantizer.counts_, expected, rtol=1e-5)


def test_score_and_chunked_fit_weight_pixels_by_alpha(cutout):
    quantizer = SOFMQuantizer(8, random_state=0).fit(da.from_array(cutout, (64, 64, 4)))
    assert quantizer.counts_.sum() == pytest.approx(cutout[..., 3].sum() / 255)
    weighted = quantizer.score(cutout[..., :3], sample_weight=cutout[..., 3])
    assert quantizer.score(cutout) == pytest.approx(weighted)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"dither": "ordered"},
        {"dither": "floyd-steinberg"},
        {"color_space": "oklab"},
        {"init": "random"},
        {"quality": 30},
        {"fixed_colors": ["red", "#00ff0080"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_clusters", [4, 32, 256])
def test_n_clusters_bounds_rgba_values_and_alpha_extremes_are_preserved(cutout, n_clusters, params):
    result = make_rgba_quantizer(n_clusters, **params).fit_transform(cutout)
    assert count_colors(result) <= n_clusters
    assert not result[cutout[..., 3] == 0].any()
    assert result[cutout[..., 3] == 255, 3].min() == 255


def test_assignment_minimizes_error_over_black_and_white(cutout):
    quantizer = make_rgba_quantizer().fit(cutout)
    palette, result = quantizer.palette_, quantizer.transform(cutout)
    errors = np.square(
        composite_on_black_and_white(cutout)[:, :, None] - composite_on_black_and_white(palette)
    ).mean(axis=3)
    errors[(cutout[..., 3:] == 255) & (palette[:, 3] < 255)] = np.inf
    actual_errors = np.square(
        composite_on_black_and_white(cutout) - composite_on_black_and_white(result)
    ).mean(axis=2)
    assert_allclose(actual_errors, errors.min(axis=2), atol=0.01)
    assert_array_equal(palette[quantizer.labels_], result)
    psnr = 10 * np.log10(255**2 / actual_errors[cutout[..., 3] > 0].mean())
    assert quantizer.score(cutout) == pytest.approx(psnr, abs=1e-3)
    octree = np.asarray(Image.fromarray(cutout).quantize(32).convert("RGBA"))
    assert (
        actual_errors.mean()
        < np.square(
            composite_on_black_and_white(cutout) - composite_on_black_and_white(octree)
        ).mean()
        / 2
    )


@pytest.mark.parametrize("kind", ["ordered", "floyd-steinberg"])
def test_dithering_reduces_banding_in_alpha_gradient(kind):
    shadow = np.zeros((32, 512, 4), np.uint8)
    shadow[..., 3] = np.arange(512) // 2
    pixels = Pixels.from_image(shadow, alpha=True)
    undithered, dithered = (
        gaussian_filter(
            composite_on_black_and_white(make_rgba_quantizer(5, dither=d).fit_transform(pixels))
            - composite_on_black_and_white(shadow),
            (2, 2, 0),
        )
        for d in (None, kind)
    )
    assert np.square(dithered).mean() < np.square(undithered).mean() / 10


def test_one_opaque_pixel_stays_opaque(rng):
    image = rng.integers(1, 200, (400, 400, 4), np.uint8)
    image[123, 45, 3] = 255
    assert (
        make_rgba_quantizer(8).fit_transform(Pixels.from_image(image, alpha=True))[123, 45, 3]
        == 255
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [[0, 1, 2, 3], [1, 3]])
def test_rgba_quantization_preserves_dtype_and_is_idempotent(cutout, dtype, channels):
    full_scale = np.iinfo(dtype).max if np.dtype(dtype).kind == "u" else 1
    image = (cutout[..., channels] * (full_scale / 255)).astype(dtype)
    result = make_rgba_quantizer().fit_transform(Pixels.from_image(image, alpha=True))
    assert result.dtype == dtype
    assert (
        np.abs(
            composite_on_black_and_white(result * (255 / full_scale))
            - composite_on_black_and_white(cutout[..., channels])
        ).mean()
        < 5
    )
    assert_array_equal(
        make_rgba_quantizer().fit_transform(Pixels.from_image(result, alpha=True)), result
    )


def test_quantize_alpha_has_no_effect_without_alpha(small_photo):
    expected = SOFMQuantizer(32, random_state=0).fit(small_photo).palette_
    assert_array_equal(make_rgba_quantizer().fit(small_photo).palette_, expected)


def test_opaque_image_uses_only_opaque_fixed_colors(small_photo):
    quantizer = make_rgba_quantizer(3, fixed_colors=["black", "white", "#80808080"])
    assert np.unique(quantizer.fit_transform(small_photo)).tolist() == [0, 255]


def test_images_with_and_without_alpha_share_a_palette(cutout, small_photo):
    incremental = make_rgba_quantizer().partial_fit(small_photo).partial_fit(cutout)
    for quantizer in (make_rgba_quantizer().fit([small_photo, cutout]), incremental):
        opaque, translucent = quantizer.transform([small_photo, cutout])
        assert np.abs(opaque - small_photo.astype(int)).mean() < 8
        assert (
            np.abs(
                composite_on_black_and_white(translucent) - composite_on_black_and_white(cutout)
            ).mean()
            < 5
        )
    with pytest.raises(ValueError, match="quantize_alpha has changed"):
        incremental.set_params(quantize_alpha=False).partial_fit(cutout)


@pytest.mark.parametrize("dither", [None, "ordered"])
def test_chunked_transform_matches_in_memory_transform(cutout, dither):
    chunks = da.from_array(cutout, (50, 70, 4))
    quantizer = make_rgba_quantizer(dither=dither).fit(chunks)
    assert_array_equal(quantizer.transform(chunks).compute(), quantizer.transform(cutout))


@pytest.mark.parametrize("features", [[], [LocalFeatures("mean")]])
@pytest.mark.parametrize("dither", [None, "floyd-steinberg"])
def test_indexed_output_matches_rgba_transform(tmp_path, cutout, features, dither):
    model = make_pipeline(
        *features, make_rgba_quantizer(256, dither=dither, convert_colors=True)
    ).fit(cutout)
    io.save_indexed_image(model, cutout, tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as saved:
        for image in (saved, io.to_indexed_image(model, cutout)):
            assert image.mode == "P"
            assert_array_equal(image.convert("RGBA"), model.transform(cutout))


def test_quantize_alpha_rejects_unknown_data_range(cutout):
    with pytest.raises(ValueError, match="quantize_alpha needs colours from black to white"):
        make_rgba_quantizer().fit(Pixels.from_image(cutout * [9.0, 9, 9, 1 / 255], alpha=True))


@pytest.mark.parametrize("quantize_alpha", [False, True])
def test_class_table_matches_alpha_weighted_counts(cutout, quantize_alpha):
    quantizer = SOFMQuantizer(8, quantize_alpha=quantize_alpha, random_state=0)
    pipeline = make_pipeline(LocalFeatures("mean"), quantizer).fit(cutout)
    counts = class_table(pipeline, cutout)["pixels"]
    assert_allclose(counts, quantizer.counts_)
    assert sum(counts) == pytest.approx(cutout[..., 3].sum() / 255)
