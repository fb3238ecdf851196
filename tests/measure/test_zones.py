import json

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from rasterio.features import geometry_mask
from rasterio.warp import transform_geom
from skimage.measure import label, regionprops

from sklearn_colorseg import ConnectedRegions, PixelClassifier
from sklearn_colorseg._input import tiled
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.measure import compute_cover, evaluate_cover, find_main_colors


@pytest.fixture(scope="module")
def scene():
    image, mask = make_seedlings((300, 600))
    model = PixelClassifier(names={True: "plant", False: "soil"}).fit(image, mask)
    return model, image, model.predict(image) == "plant"


def make_feature_collection(geometries):
    return {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": g, "properties": {}} for g in geometries],
    }


def draw_discs(centers, radius, shape=(120, 200)):
    y, x = np.indices(shape)
    return np.any([np.hypot(y - row, x - column) < radius for row, column in centers], axis=0)


def test_grid_rows_and_areas_match_slices(scene):
    model, image, predicted = scene
    table = compute_cover(model, image, zones=(2, 3), pixel_size=0.5)
    counts = predicted.reshape(2, 150, 3, 200).sum(axis=(1, 3)).ravel()
    assert_allclose(table["plant"], counts / 30000)
    assert_allclose(table["plant_area"], counts / 4)


def test_label_mask_gives_one_row_per_zone(scene):
    model, image, predicted = scene
    zones = np.zeros(predicted.shape, np.uint8)
    zones[:100], zones[200:] = 7, 3
    table = compute_cover(model, image, zones=zones)
    assert table["zone"] == [3, 7]
    assert_allclose(table["plant"], [predicted[200:].mean(), predicted[:100].mean()])


@pytest.mark.parametrize("is_windowed", [False, True])
def test_overlapping_polygons_in_degrees_match_rasterio(
    scene, write_geotiff, rng, monkeypatch, is_windowed
):
    model, image, predicted = scene
    if is_windowed:
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 1000)
        monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    with rasterio.open(path := write_geotiff(image)) as dataset:
        transform, crs = dataset.transform, dataset.crs
    triangles = [*rng.uniform(-20, (620, 320), (12, 3, 2)), 5000 + np.eye(3, 2) * 50]
    polygons = [
        {"type": "Polygon", "coordinates": [[transform @ tuple(p) for p in (*t, t[0])]]}
        for t in triangles
    ]
    zones = make_feature_collection(transform_geom(crs, "EPSG:4326", polygons))
    table = compute_cover(model, path, zones=zones)
    masks = [~geometry_mask([polygon], predicted.shape, transform) for polygon in polygons]
    assert table["pixels"] == [mask.sum() for mask in masks]
    assert_allclose(
        table["plant_area"][:-1], [predicted[m].sum() * 1e-4 for m in masks[:-1]], rtol=2e-3
    )
    assert table["warning"][-1]


@pytest.mark.parametrize(
    ("zones", "cause"),
    [((301, 2), "grid"), (np.ones((5, 5), int), "300"), (make_feature_collection([]), "polygon")],
)
def test_invalid_zones_error_names_the_cause(scene, zones, cause):
    with pytest.raises(ValueError, match=cause):
        compute_cover(*scene[:2], zones=zones)


def test_malformed_geojson_error_names_the_file(scene, tmp_path):
    (tmp_path / "plots.geojson").write_text('{"type": "Feat')
    with pytest.raises(ValueError, match=r"plots\.geojson"):
        compute_cover(*scene[:2], zones=tmp_path / "plots.geojson")


def test_severity_of_each_leaf_ignores_paper_and_blurred_margins():
    from scipy.ndimage import gaussian_filter

    mask = np.uint8(draw_discs([(60, 50), (60, 150)], 40)) + draw_discs([(60, 50)], 12)
    image = np.uint8(
        gaussian_filter(
            np.array([[245, 245, 245], [50, 130, 40], [150, 140, 90.0]])[mask], (1.5, 1.5, 0)
        )
    )
    model = PixelClassifier(names={0: "paper", 1: "leaf", 2: "lesion"}).fit(image, mask)
    table = compute_cover(model, image, zones="objects", ignore="paper")
    assert_allclose(table["lesion"], [0.09, 0], atol=0.012)


def test_objects_match_regionprops_and_touching_ones_split():
    mask = draw_discs([(30, 30), (30, 56), (80, 120)], 15)
    image = np.where(mask[..., None], np.uint8([200, 170, 60]), np.uint8(20))
    model = PixelClassifier(names={True: "seed", False: "tray"}).fit(image, mask)
    for split, count in ((True, 3), (False, 2)):
        table = ConnectedRegions(model, split=split).fit(image, mask).region_table(image)
        row_indices = np.flatnonzero(np.array(table["class"]) == "seed")
        assert len(row_indices) == count
    expected = sorted(
        (r.area, r.axis_major_length) for r in regionprops(label(model.predict(image) == "seed"))
    )
    assert_allclose(
        sorted((table["area"][i], table["length"][i]) for i in row_indices), expected, rtol=0.02
    )


def test_evaluation_matches_direct_computation(scene):
    model, image, predicted = scene
    expected = np.roll(predicted, 2, axis=1) | (np.arange(600) < 5)
    table = evaluate_cover(model, image, expected)
    assert table["iou"][0] == pytest.approx(
        (predicted & expected).sum() / (predicted | expected).sum()
    )
    assert table["bias"][0] == pytest.approx(predicted.mean() - expected.mean())


def test_labelme_shapes_train_a_model(scene, tmp_path):
    from sklearn_colorseg.io import read_named_masks

    image = np.full((40, 60, 3), 30, np.uint8)
    image[10:30, 10:40] = 40, 200, 40
    shape = {"label": "leaf", "shape_type": "rectangle", "points": [[10, 10], [39, 29]]}
    (tmp_path / "a.json").write_text(
        json.dumps({"imageHeight": 40, "imageWidth": 60, "shapes": [shape]})
    )
    masks = read_named_masks([tmp_path / "a.json"])
    cover = PixelClassifier(names=masks.names).fit([image], masks).cover(image)
    assert cover == {
        "leaf": [pytest.approx(0.25, abs=0.02)],
        "background": [pytest.approx(0.75, abs=0.02)],
    }


def test_main_colors_exclude_blended_edge_colors():
    from scipy.ndimage import gaussian_filter

    expected_colors = np.array([[255, 255, 255], [20, 52, 107], [215, 38, 61], [27, 153, 139.0]])
    labels = (
        draw_discs([(60, 50)], 35)
        + 2 * draw_discs([(40, 140)], 22)
        + 3 * draw_discs([(95, 150)], 9)
    )
    colors = find_main_colors(
        np.uint8(gaussian_filter(expected_colors[labels], (1, 1, 0)).round())
    )["rgb"]
    assert_allclose(colors, expected_colors, atol=10)
