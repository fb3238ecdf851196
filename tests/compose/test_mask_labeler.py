import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    MaskLabeler,
    PerImage,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.io import to_indexed_image
from sklearn_colorseg.metrics import matched_iou_scorer

COLORS = {"leaf": "green", "soil": [(120, 90, 60), "grey"]}


@pytest.mark.parametrize(
    "estimator",
    [
        HierarchicalHistogramClusterer(),
        SOFMQuantizer(16, random_state=0),
        PerImage(HierarchicalHistogramClusterer()),
    ],
    ids=str,
)
def test_fit_maps_clusters_to_mask_labels(field, estimator):
    images, masks = field
    labeler = MaskLabeler(estimator).fit(images[:2], masks[:2])
    for predicted, mask in zip(labeler.predict(images[2:]), masks[2:], strict=True):
        assert (predicted & mask).sum() > 0.8 * (predicted | mask).sum()
    assert labeler.score(images[2:], masks[2:]) > 0.9
    assert_allclose(labeler.cover(images)[True], [mask.mean() for mask in masks], rtol=0.2)


@pytest.mark.parametrize(
    "values", [np.uint8([0, 255]), np.array([9, 4]), np.uint8([[0, 0, 0], [0, 255, 0]])], ids=str
)
def test_predict_preserves_mask_dtype_and_values(field, values):
    image, mask = field[0][0], values[field[1][0].astype(int)]
    labeler = MaskLabeler(HierarchicalHistogramClusterer()).fit(image, mask)
    predicted = labeler.predict(image)
    assert predicted.dtype == mask.dtype
    assert (predicted == mask).mean() > 0.99
    assert matched_iou_scorer(labeler, image, mask) > 0.9


def test_fit_accepts_strokes_and_predict_preserves_masked_pixels(field):
    image, mask = field[0][0], field[1][0]
    strokes = np.full(mask.shape, -1)
    strokes[::30] = mask[::30]
    labeler = MaskLabeler(HierarchicalHistogramClusterer()).fit(image, strokes)
    predicted = labeler.predict(Pixels.from_image(image, mask=strokes >= 0))
    assert_array_equal(predicted.mask, strokes >= 0)
    assert (predicted == mask).mean() > 0.99


@pytest.mark.parametrize("n_clusters", [None, 4], ids=["one-class", "separate-classes"])
def test_sunlit_and_shaded_leaves_are_both_leaf(n_clusters):
    image, mask = make_seedlings()
    image[:, 240:] = image[:, 240:] * 0.35
    labeler = MaskLabeler(HierarchicalHistogramClusterer(n_clusters), colors=COLORS)
    is_leaf = labeler.fit_predict(image) == "leaf"
    for half in (np.s_[:, :240], np.s_[:, 240:]):
        assert (is_leaf & mask)[half].sum() > 0.8 * (is_leaf | mask)[half].sum()


@pytest.mark.parametrize("n_clusters", [None, 2, 6])
def test_bare_soil_has_no_leaf(n_clusters):
    soil = make_seedlings(n_plants=0)[0]
    labeler = MaskLabeler(PerImage(HierarchicalHistogramClusterer(n_clusters)), colors=COLORS)
    assert labeler.fit(soil).cover(soil) == {"leaf": [0], "soil": [1]}


def predict_patch_names(colors, *patches):
    image = np.uint8([patches]).repeat(20, 0).repeat(20, 1)
    labeler = MaskLabeler(SOFMQuantizer(len(patches), random_state=0), colors=colors)
    return labeler.fit_predict(image)[10, 10::20].tolist()


@pytest.mark.parametrize("green", ["green", "forestgreen", "olivedrab", "#4a7a3a"])
@pytest.mark.parametrize("brown", ["brown", "saddlebrown", "#6b5440"])
def test_approximate_colors_label_single_class_images(green, brown):
    colors = {"plant": green, "soil": brown}
    for leaf in [(41, 65, 50), (170, 180, 60), (150, 205, 152), (50, 130, 50)]:
        assert predict_patch_names(colors, leaf) == ["plant"]
    for soil in [(128,) * 3, (20,) * 3, (250,) * 3, (68, 71, 68), (127, 116, 86), (150, 80, 50)]:
        assert predict_patch_names(colors, soil) == ["soil"]


def test_reference_colors_label_sky_and_cell_images():
    sky = {"cloud": "white", "sky": "blue"}
    patches = (60, 100, 146), (41, 62, 98), (163, 177, 192), (90, 90, 95)
    assert predict_patch_names(sky, *patches) == ["sky", "sky", "cloud", "cloud"]
    cell = {"glass": "white", "cytoplasm": "pink", "nucleus": "purple"}
    assert predict_patch_names(cell, (255, 249, 250), (191, 129, 152), (93, 21, 111)) == list(cell)


def test_other_clusters_move_the_border_around_an_ambiguous_one():
    colors, ambiguous = {"plant": "green", "soil": "brown"}, (110, 124, 100)
    leaf, soil = (50, 130, 50), (120, 90, 60)
    assert predict_patch_names(colors, ambiguous) == ["plant"]
    assert predict_patch_names(colors, ambiguous, leaf) == ["soil", "plant"]
    assert predict_patch_names(colors, ambiguous, soil) == ["plant", "soil"]


def test_labeler_supports_grid_search(field):
    search = GridSearchCV(
        MaskLabeler(SOFMQuantizer(random_state=0)),
        {"estimator__n_clusters": [1, 16]},
        cv=2,
        error_score=0,
    )
    with pytest.warns(FitFailedWarning, match="never be predicted"):
        assert search.fit(*field).best_params_ == {"estimator__n_clusters": 16}


@pytest.mark.parametrize("colors", [None, COLORS], ids=["masks", "colors"])
def test_indexed_image_stores_labels_and_names(field, colors):
    image, mask = field[0][0], field[1][0]
    labeler = MaskLabeler(PerImage(SOFMQuantizer(8, random_state=0)), colors=colors)
    indexed = to_indexed_image(labeler.fit(image, mask), image)
    assert_array_equal(np.array(indexed.info["names"])[indexed], labeler.predict(image))
    expected = [image[~mask].mean(axis=0), image[mask].mean(axis=0)]
    expected = [(0, 128, 0), (120, 90, 60)] if colors else expected
    assert_allclose(np.reshape(indexed.getpalette(), (2, 3)), expected, atol=10)


def test_fit_requires_masks_or_colors(field):
    with pytest.raises(ValueError, match="needs masks"):
        MaskLabeler(SOFMQuantizer()).fit(field[0])


def test_significant_label_without_cluster_is_rejected(field):
    image, mask = field[0][0], field[1][0].astype(int)
    labeler = MaskLabeler(HierarchicalHistogramClusterer())
    mask[0, :10] = 2  # 10 pixels are below the significance threshold.
    assert labeler.fit(image, mask).cover(image)[2] == [0]
    mask[:10] = 2
    with pytest.raises(ValueError, match=r"label 2 has 6.7%.*n_clusters.*strokes=True"):
        labeler.fit(image, mask)
