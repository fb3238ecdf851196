import itertools

import numpy as np
import pytest
from PIL import Image
from skimage.color import deltaE_cie76, rgb2lab
from skimage.metrics import peak_signal_noise_ratio
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import HierarchicalHistogramClusterer, LocalFeatures, SOFMQuantizer, metrics


@pytest.mark.parametrize("seed", range(5))
def test_agreement_metrics_match_definitions_and_skip_masked_pixels(seed):
    rng = np.random.default_rng(seed)
    mask = rng.integers(-1, 3, (20, 30))
    labels = np.where(rng.random(mask.shape) < 0.5, mask, rng.integers(-1, 4, mask.shape)).astype(
        np.int32
    )
    is_labeled = (mask >= 0) & (labels >= 0)
    true_labels, predicted = mask[is_labeled], labels[is_labeled]
    assert metrics.adjusted_rand(mask, labels) == pytest.approx(
        adjusted_rand_score(true_labels, predicted)
    )
    best = max(
        np.mean(
            [
                np.sum((true_labels == a) & (predicted == b))
                / np.sum((true_labels == a) | (predicted == b))
                for a, b in enumerate(assignment)
            ]
        )
        for assignment in itertools.permutations(range(4), 3)
    )
    assert metrics.matched_iou(mask, labels) == pytest.approx(best)


@pytest.mark.parametrize("scorer", [metrics.adjusted_rand_scorer, metrics.matched_iou_scorer])
def test_score_is_independent_of_mask_format(field, tmp_path, scorer):
    image, mask = field[0][0], field[1][0]
    clusterer = HierarchicalHistogramClusterer().fit(image)
    colors = np.uint8(mask[..., None] * (0, 200, 0))
    Image.fromarray(colors).save(tmp_path / "mask.png")
    expected = scorer(clusterer, image, mask)
    assert expected > 0.85
    for encoded_mask in (
        np.uint8(mask * 255),
        mask * 7 + 1000,
        mask * 1.0,
        colors,
        tmp_path / "mask.png",
    ):
        assert scorer(clusterer, image, encoded_mask) == pytest.approx(expected)
        assert scorer(clusterer, [image], [encoded_mask]) == pytest.approx(expected)
    assert scorer(clusterer, np.stack([image] * 2), np.stack([colors] * 2)) == pytest.approx(
        expected
    )


def test_mismatched_masks_are_rejected(field):
    images, masks = field
    clusterer = HierarchicalHistogramClusterer().fit(images[0])
    with pytest.raises(
        ValueError, match=r"mask has shape \(160, 200\), but the image has \(150, 200\)"
    ):
        metrics.adjusted_rand_scorer(clusterer, images[:1], masks[1:2])
    with pytest.raises(ValueError, match="2 images but 3 masks"):
        metrics.adjusted_rand_scorer(clusterer, images[:2], masks[:3])


def test_fidelity_metrics_match_scikit_image(small_photo):
    pipeline = make_pipeline(LocalFeatures(), SOFMQuantizer(8))
    quantized = pipeline.fit_transform(small_photo)
    psnr = pytest.approx(peak_signal_noise_ratio(small_photo, quantized))
    difference = deltaE_cie76(rgb2lab(small_photo), rgb2lab(quantized)).mean()
    assert metrics.psnr(small_photo, quantized) == psnr
    assert metrics.psnr(small_photo / 255, quantized) == psnr
    assert metrics.psnr_scorer(pipeline, small_photo) == psnr
    assert pipeline.score(small_photo) == psnr
    assert metrics.mean_color_difference(small_photo, quantized) == pytest.approx(
        difference, rel=1e-3
    )
    assert metrics.color_difference_scorer(pipeline, [small_photo]) == pytest.approx(
        -difference, rel=1e-3
    )


def test_fidelity_skips_masked_pixels_and_is_finite(small_photo):
    image = np.dstack([small_photo, np.full((80, 100), 255, np.uint8)])
    image[:40, :, 3] = 0
    corrupted = image.copy()
    corrupted[:40] = 255
    assert metrics.psnr(image, corrupted) == 100
    assert metrics.mean_color_difference(image, corrupted) == 0
    assert metrics.psnr(small_photo[..., 0], small_photo[..., 0]) == 100


def test_class_table_counts_training_or_given_pixels(small_photo):
    quantizer = SOFMQuantizer(4).fit(small_photo)
    assert (
        metrics.class_table(quantizer)["pixels"] == np.bincount(quantizer.labels_.ravel()).tolist()
    )
    table = metrics.class_table(quantizer, quantizer.palette_[None, [0, 0, 0, 3]])
    assert table["share"] == [0.75, 0, 0, 0.25]
    assert table["color"] == list(map(tuple, quantizer.palette_))
