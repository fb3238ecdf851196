import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage.measure import label, regionprops_table
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    ConnectedRegions,
    HierarchicalHistogramClusterer,
    LocalFeatures,
    MaskLabeler,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg._input.inputs import read_one_image
from sklearn_colorseg._regions.components import label_connected_components
from sklearn_colorseg._regions.default_segmenter import remove_weak_borders
from sklearn_colorseg.datasets import make_probe, make_seedlings
from sklearn_colorseg.io import to_indexed_image
from sklearn_colorseg.metrics import adjusted_rand, adjusted_rand_scorer, matched_iou_scorer

EIGHT_CONNECTIVITY = np.ones((3, 3))


class GreyValueClusterer(BaseEstimator):
    """Predict each grey value as its own class, and 9 as unlabelled (-1)."""

    def fit(self, X, y=None):
        self.palette_ = np.arange(9, dtype=np.uint8)[:, None]
        return self

    def predict(self, X):
        return np.where(X[..., 0] == 9, -1, X[..., 0].astype(int))


def make_image(*rows):
    return np.uint8([list(map(int, row)) for row in rows])[..., None]


def label_regions(image, min_size="auto"):
    return ConnectedRegions(GreyValueClusterer(), min_size=min_size).fit_predict(image)


def test_components_are_8_connected_and_in_raster_order():
    labels = label_regions(make_image("10001", "01091", "00000"))
    assert labels.dtype == np.int32
    assert labels.tolist() == [[0, 1, 1, 1, 2], [1, 0, 1, -1, 2], [1, 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("rows", "min_size", "expected"),
    [
        (["0006777"], 2, "0001111"),
        (["0001777"], 2, "0000111"),
        (["2222", "2334", "2224", "4444"], 3, "0000000100011111"),
        (["0001000"], 2, "0000000"),
        (["0006700"], 2, "0001122"),
        (["0011000000"], 0.2, "0011222222"),
        (["0001100000"], 0.21, "0000000000"),
        (["0123"], 100, "0000"),
    ],
    ids=[
        "nearest-right",
        "nearest-left",
        "border",
        "bridge",
        "specks",
        "at-share",
        "under-share",
        "all-small",
    ],
)
def test_small_component_merges_into_neighbor(rows, min_size, expected):
    assert "".join(map(str, label_regions(make_image(*rows), min_size).ravel())) == expected


def test_min_size_keeps_isolated_component_and_excludes_masked_pixels():
    assert label_regions(make_image("1900011999999"), 0.3).tolist() == [
        [0, -1, 1, 1, 1, 2, 2] + [-1] * 6
    ]


@pytest.mark.parametrize("seed", range(12))
def test_regions_are_connected_meet_min_size_and_keep_large_components(seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(*rng.integers(1, 50, 2), 4)), (1, 1, 0))
    image = noise.argmax(axis=2).astype(np.uint8)[..., None]
    image[rng.random(image.shape) < seed % 3 / 5] = 9
    min_size, is_valid = int(rng.integers(2, 40)), image[..., 0] != 9
    model = ConnectedRegions(GreyValueClusterer(), min_size=min_size).fit(image)
    labels, classes = model.predict(image), np.array(model.region_table(image)["class"])
    assert_array_equal(labels >= 0, is_valid)
    for region in range(len(classes)):
        inside = labels == region
        assert ndimage.label(inside, EIGHT_CONNECTIVITY)[1] == 1
        is_adjacent = ndimage.binary_dilation(inside) & is_valid & ~inside
        assert inside.sum() >= min_size or not is_adjacent.any()
        assert classes[region] not in classes[labels[is_adjacent]]
    for value in range(4):
        components = ndimage.label(image[..., 0] == value, EIGHT_CONNECTIVITY)[0]
        is_large = (np.bincount(components.ravel()) >= min_size)[components] & (components > 0)
        assert (classes[labels[is_large]] == value).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_region_table_matches_regionprops(small_photo, dtype):
    image = np.dstack([small_photo, np.full(small_photo.shape[:2], 255)]) / 255
    image[:9, :, 3] = 0
    image = (image * (1 if dtype == np.float32 else np.iinfo(dtype).max)).astype(dtype)
    model = ConnectedRegions(SOFMQuantizer(4), min_size=5).fit(image)
    names = ["area", "centroid", "intensity_mean", "perimeter"]
    expected = regionprops_table(model.predict(image) + 1, image[..., :3].astype(float), names)
    table = model.region_table(image, ["perimeter", "area"])
    assert_array_equal(table["area"], expected["area"])
    assert_allclose(table["centroid_row"], expected["centroid-0"])
    assert_allclose(table["centroid_column"], expected["centroid-1"])
    assert_allclose(
        np.transpose(table["color"]), [expected[f"intensity_mean-{i}"] for i in range(3)]
    )
    assert_allclose(table["perimeter"], expected["perimeter"])


def test_default_min_size_keeps_all_objects_with_class_names(tmp_path):
    images, masks = zip(*(make_seedlings(random_state=seed) for seed in range(3)), strict=True)
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    model = ConnectedRegions(MaskLabeler(HierarchicalHistogramClusterer())).fit(paths[0], masks[0])
    table = model.region_table(paths)
    counts = np.bincount(table["image"], table["class"])
    assert_allclose(counts, [ndimage.label(mask, EIGHT_CONNECTIVITY)[1] for mask in masks], atol=2)
    indexed = to_indexed_image(model, paths[1])
    assert_array_equal(indexed, model.predict(images[1]))
    assert (np.array(indexed.info["names"])[indexed] == masks[1]).mean() > 0.99


def test_default_segmenter_segments_unseen_images(small_photo):
    image, expected = make_probe(0.02, return_regions=True)
    model = pickle.loads(pickle.dumps(ConnectedRegions().fit(small_photo)))
    assert adjusted_rand(expected, model.predict(image)) > 0.95
    assert model.predict(np.stack([small_photo] * 2)).shape == (2, *small_photo.shape[:2])
    assert min(model.region_table(small_photo)["area"]) >= 0.005 * small_photo[..., 0].size


def test_collection_accepts_mixed_grey_and_color_images(small_photo):
    images = [small_photo, small_photo[..., :1]]
    for labels, image in zip(ConnectedRegions().fit_predict(images), images, strict=True):
        assert_array_equal(labels, ConnectedRegions().fit_predict(image))


def test_data_array_keeps_coordinates(small_photo):
    xarray = pytest.importorskip("xarray")
    y_coordinates = np.arange(len(small_photo)) * 0.5
    array = xarray.DataArray(
        small_photo.transpose(2, 0, 1), {"y": y_coordinates}, ("band", "y", "x")
    )
    labels = ConnectedRegions().fit_predict(array)
    assert_array_equal(labels.y, y_coordinates)
    assert_array_equal(labels, ConnectedRegions().fit_predict(small_photo))


def test_features_give_same_labels_outside_and_inside_wrapper(small_photo):
    steps = LocalFeatures(), SOFMQuantizer(3, random_state=0)
    inside = ConnectedRegions(make_pipeline(*steps), min_size=9)
    before = make_pipeline(steps[0], ConnectedRegions(steps[1], min_size=9))
    assert_array_equal(inside.fit_predict(small_photo), before.fit_predict(small_photo))


def test_fully_masked_image_has_no_regions(small_photo):
    model = ConnectedRegions(SOFMQuantizer(3), min_size=5).fit(small_photo)
    masked_image = Pixels.from_image(small_photo, mask=np.ones(small_photo.shape[:2], bool))
    assert (model.predict(masked_image) == -1).all()
    table = model.region_table(masked_image, "perimeter")
    assert table["area"] == table["perimeter"] == []


@pytest.mark.parametrize("scoring", [adjusted_rand_scorer, matched_iou_scorer])
def test_grid_search_selects_min_size_that_keeps_objects(field, scoring):
    images, masks = field
    objects = [ndimage.label(mask, EIGHT_CONNECTIVITY)[0] for mask in masks]
    model = ConnectedRegions(HierarchicalHistogramClusterer())
    grid = {"min_size": [0.2, 3], "estimator__radius": [4]}
    search = GridSearchCV(model, grid, scoring=scoring, cv=2, error_score="raise")
    assert search.fit(images, objects).best_params_["min_size"] == 3


@pytest.mark.parametrize("min_size", [-1, 1.0, 20.5, np.nan, True, None, "1%"])
def test_invalid_min_size_is_rejected(min_size):
    with pytest.raises(ValueError, match="min_size must be an integer count"):
        label_regions(make_image("01"), min_size)


def test_invalid_usage_raises_descriptive_errors(small_photo):
    with pytest.raises(NotFittedError):
        ConnectedRegions().predict(small_photo)
    with pytest.raises(ValueError, match="needs an image, because a table"):
        ConnectedRegions().fit(small_photo[0])
    with pytest.raises(ValueError, match="properties must be names"):
        ConnectedRegions().fit(small_photo).region_table(small_photo, ["girth"])


def test_remove_weak_borders_keeps_only_high_contrast_borders():
    image = np.random.default_rng(0).integers(100, 130, (200, 200, 3), np.uint8)
    image[120:180, 20:80, 1] += 80
    classes = np.zeros((200, 200), np.int32)
    classes[:40, :60], classes[120:180, 20:80] = 1, 2
    raster = read_one_image(image)
    merged = remove_weak_borders(label_connected_components(classes, raster), raster)
    assert_array_equal(merged.labels, classes == 2)
    assert merged.classes.tolist() == [0, 2]
    expected = label_connected_components(merged.labels, raster)
    for name in ("areas", "centroids", "colors"):
        assert_allclose(getattr(merged, name), getattr(expected, name))


@pytest.mark.parametrize("side", [12, 60, 200])
def test_default_segmenter_recovers_checkerboard_at_any_scale(side):
    squares = np.arange(24).reshape(4, 6).repeat(side, axis=0).repeat(side, axis=1)
    colors = np.uint8([[200, 40, 40], [40, 160, 60], [50, 60, 200], [230, 220, 90]])
    image = colors[squares // 6 % 2 * 2 + squares % 2]
    assert adjusted_rand(squares, ConnectedRegions().fit_predict(image)) > 0.97


@pytest.mark.parametrize("min_size", ["auto", 0, 20])
@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (2, 2), (70, 3), (80, 90)])
def test_default_regions_are_connected_and_in_raster_order(photo, shape, min_size):
    image = photo[::2, ::2][: shape[0], : shape[1]] / 255
    is_masked = np.zeros(image.shape[:2], bool)
    is_masked[:, 40:42] = True
    image[is_masked] = np.nan
    labels = ConnectedRegions(min_size=min_size).fit_predict(
        Pixels.from_image(image, mask=is_masked)
    )
    assert_array_equal(labels < 0, is_masked)
    assert_array_equal(labels + 1, label(labels, background=-1))
