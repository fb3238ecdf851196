"""Test `CoverMeter` on flat colours, which a classifier labels without error."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageColor
from rasterio.features import geometry_mask
from skimage.draw import disk
from skimage.measure import label, regionprops

from sklearn_colorseg import ConnectedRegions, PixelClassifier, SOFMQuantizer
from sklearn_colorseg._input import tiled
from sklearn_colorseg.measure import CoverMeter, compute_cover, draw_contact_sheet

SOIL, PLANT = (120, 100, 80), (40, 160, 50)
TRIANGLE = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [0, 9], [0, 0]]]}


def draw_image(mask):
    return np.where(mask[..., None], np.uint8(PLANT), np.uint8(SOIL))


def draw_plants():
    """Return a mask of 60 x 80 pixels with objects of 200, 600 and 4 pixels."""
    mask = np.zeros((60, 80), bool)
    mask[:10, 5:25] = mask[20:40, 35:65] = mask[50:52, 10:12] = True
    return mask


def make_polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def make_ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def select_rows(table, class_name):
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return [row for row in rows if row["class"] == class_name]


def measure_table(model, image, **options):
    meter = CoverMeter(model, **options)
    return meter.tabulate([meter.measure(image)])


MASK = draw_plants()
IMAGE = draw_image(MASK)


@pytest.fixture(scope="module")
def model():
    names = {True: "plant", False: "soil"}
    return PixelClassifier(radius=0, adapt_light=False, names=names).fit(IMAGE, MASK)


@pytest.fixture(params=["in_memory", "windowed"])
def read_mode(request, monkeypatch):
    if request.param == "windowed":
        monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 1000)
        monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)


def test_table_has_a_row_for_each_measurement_and_failure(model):
    meter = CoverMeter(model)
    failure = Path("bad.png"), OSError("unreadable")
    table = meter.tabulate([meter.measure(IMAGE), failure, meter.measure(IMAGE[:10])])
    assert list(table) == ["file", "plant", "soil", "pixels", "confidence", "warning"]
    assert table["file"] == [0, "bad.png", 2]
    assert table["plant"] == pytest.approx([804 / 4800, None, 200 / 800])
    assert table["soil"] == pytest.approx([3996 / 4800, None, 600 / 800])
    assert table["pixels"] == [4800, None, 800]
    assert table["warning"] == ["", "unreadable", ""]


def test_transparent_pixels_are_not_counted(model):
    alpha = np.full(MASK.shape, 255, np.uint8)
    alpha[:30] = 0
    table = measure_table(model, np.dstack([IMAGE, alpha]), zones=(2, 1))
    assert table["pixels"] == [0, 2400]
    assert table["plant"] == pytest.approx([None, MASK[30:].mean()])
    assert table["warning"] == ["no pixel to measure", ""]


@pytest.mark.parametrize(
    ("pixel_size", "pixel_area", "unit"),
    [(0.5, 0.25, "mm²"), ("3", 9, "mm²"), ("2.5cm", 6.25, "cm²"), ("20 um", 400, "µm²")],
)
def test_pixel_size_gives_areas_and_overrides_a_georeference(
    model, write_geotiff, pixel_size, pixel_area, unit
):
    for image in IMAGE, write_geotiff(IMAGE):
        table = measure_table(model, image, pixel_size=pixel_size)
        assert_allclose(table["plant_area"], [804 * pixel_area])
        assert_allclose(table["soil_area"], [3996 * pixel_area])
        assert table["area_unit"] == [unit]


def test_captured_is_the_exif_time_in_iso_8601(model, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2021:06:07 08:09:10"
    Image.fromarray(IMAGE).save(tmp_path / "a.jpg", exif=exif)
    Image.fromarray(IMAGE).save(tmp_path / "b.png")
    table = compute_cover(model, tmp_path)
    assert [Path(file).name for file in table["file"]] == ["a.jpg", "b.png"]
    assert table["captured"] == ["2021-06-07T08:09:10", None]


def test_unreadable_file_gives_a_warning_but_an_invalid_array_raises(model, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("not an image")
    with pytest.warns(UserWarning, match=r"b\.png was not measured"):
        table = compute_cover(model, tmp_path)
    assert table["pixels"] == [4800, None]
    assert [bool(warning) for warning in table["warning"]] == [False, True]
    with pytest.raises(ValueError, match="finer than"):
        compute_cover(model, IMAGE, zones=(61, 1))


def test_fit_trains_a_copy_on_color_names():
    unfitted = PixelClassifier(colors={"plant": "green", "soil": "brown"})
    meter = CoverMeter(unfitted)
    assert meter.fit([IMAGE]) is meter
    assert not hasattr(unfitted, "classes_")
    assert meter.model.classes_.tolist() == ["plant", "soil"]
    assert_allclose(meter.tabulate([meter.measure(IMAGE)])["plant"], [MASK.mean()], atol=0.002)


def test_clusterer_classes_are_its_labels():
    quantizer = SOFMQuantizer(2, random_state=0).fit(IMAGE)
    plant_label = int(quantizer.palette_[:, 1].argmax())
    assert_allclose(measure_table(quantizer, IMAGE)[str(plant_label)], [MASK.mean()])
    assert measure_table(quantizer, IMAGE, ignore=1 - plant_label)["pixels"] == [804]
    with pytest.raises(ValueError, match="ignore has 2"):
        measure_table(quantizer, IMAGE, ignore=2)


def test_regions_of_one_class_share_its_column(model):
    table = measure_table(ConnectedRegions(model, min_size=5).fit(IMAGE, MASK), IMAGE)
    assert_allclose([table["plant"], table["soil"]], [[800 / 4800], [4000 / 4800]])


def test_output_indices_follow_the_names(model, tmp_path):
    CoverMeter(model).measure(IMAGE, output=tmp_path / "labels.png", software="survey 2")
    with Image.open(tmp_path / "labels.png") as labels:
        assert_array_equal(labels, np.where(MASK, 0, 1))
        assert labels.info["Software"] == "survey 2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zones": "objects"}, "zones='objects' needs ignore"),
        ({"zones": (0, 2)}, "zones must be a grid"),
        ({"zones": (1.5, 2)}, "zones must be a grid"),
        ({"zones": np.zeros((60, 80), int)}, "is empty"),
        ({"ignore": "sky"}, "ignore has 'sky'"),
        ({"ignore": ["plant", "soil"]}, "ignore leaves no class"),
        ({"mask_names": {"sky": 1}}, "mask_names has 'sky'"),
        ({"pixel_size": 0}, "pixel_size must be"),
        ({"pixel_size": "2 miles"}, "pixel_size must be"),
        ({"min_size": -1}, "min_size must be"),
        ({"min_size": 1.5}, "min_size must be"),
        ({"split": "yes"}, "split must be"),
        (
            {"region": np.where(MASK, 255, 128).astype(np.uint8)},
            "background, black, or transparent",
        ),
        ({"zones": {"type": "Point", "coordinates": [1, 2]}}, "is a Point"),
        ({"zones": {"type": "Polygon"}}, "lacks 'coordinates'"),
        ({"zones": make_polygon([[0, 0], [1, 1]])}, "under three points"),
        ({"zones": make_polygon(make_ring(0, 0, np.inf, 1))}, "not finite"),
    ],
)
def test_constructor_refuses_invalid_options(model, options, message):
    with pytest.raises(ValueError, match=message):
        CoverMeter(model, **options)


def test_grid_spans_the_bounding_box_of_the_region(model):
    region = np.zeros(MASK.shape, bool)
    region[4:44, 10:70] = True
    region[4:14, 10:20] = False
    table = measure_table(model, IMAGE, region=region, zones=(2, 3))
    pixel_counts, plant_counts = (
        layer[4:44, 10:70].reshape(2, 20, 3, 20).sum(axis=(1, 3)).ravel()
        for layer in (region, region & MASK)
    )
    assert table["zone"] == [1, 2, 3, 4, 5, 6]
    assert table["pixels"] == pixel_counts.tolist()
    assert_allclose(table["plant"], plant_counts / pixel_counts)


def test_polygons_without_a_georeference_are_in_pixels_and_keep_their_names(model):
    with_hole = make_polygon(make_ring(30, 10, 70, 50), make_ring(40, 25, 50, 35))
    parts = [[make_ring(0, 0, 10, 10)], [make_ring(5, 45, 20, 60)]]
    geometries = [with_hole, {"type": "MultiPolygon", "coordinates": parts}] * 2
    fields = [
        {"properties": {"Name": "north", "id": 9}},
        {"properties": {"id": 7}},
        {"id": "b"},
        {},
    ]
    features = [
        {"type": "Feature", "geometry": geometry} | extra
        for geometry, extra in zip(geometries, fields, strict=True)
    ]
    table = measure_table(model, IMAGE, zones={"type": "FeatureCollection", "features": features})
    zones = [~geometry_mask([g], MASK.shape, rasterio.Affine.identity()) for g in geometries]
    assert table["zone"] == ["north", 7, "b", 4]
    assert table["pixels"] == [1500, 325] * 2
    assert_allclose(table["plant"], [MASK[zone].mean() for zone in zones])


def test_polygons_that_cannot_be_projected_are_refused(model, write_geotiff):
    points = [rasterio.control.GroundControlPoint(*p, *p) for p in ((0, 0), (0, 9), (9, 0))]
    with pytest.raises(ValueError, match="need a map with a transform"):
        measure_table(model, write_geotiff(IMAGE, gcps=points, transform=None), zones=TRIANGLE)
    zones = TRIANGLE | {"crs": {"properties": {"name": "EPSG:1"}}}
    with pytest.raises(ValueError, match="cannot be projected from EPSG:1"):
        measure_table(model, write_geotiff(IMAGE), zones=zones)


@pytest.mark.usefixtures("read_mode")
def test_georeferenced_zones_are_aligned_by_their_coordinates(model, write_geotiff, rng):
    mask = rng.random((300, 520)) < 0.3
    coarse_zones = rng.integers(0, 4, (10, 20), np.uint8).repeat(10, 0).repeat(10, 1)
    # Pixels twice as large as the image's, with the origin at its row 40 and column 100.
    transform = rasterio.Affine(0.02, 0, 5e5 + 1, 0, -0.02, 5e6 - 0.4)
    zones_path = write_geotiff(coarse_zones[..., None], "zones.tif", transform=transform)
    table = measure_table(model, write_geotiff(draw_image(mask), tiled=True), zones=zones_path)
    zones = np.zeros(mask.shape, int)
    zones[40:240, 100:500] = coarse_zones.repeat(2, 0).repeat(2, 1)
    assert table["zone"] == [1, 2, 3]
    assert table["pixels"] == np.bincount(zones.ravel())[1:].tolist()
    assert_allclose(table["plant_area"], np.bincount(zones[mask])[1:] * 1e-4)


@pytest.mark.usefixtures("read_mode")
def test_object_zones_match_connected_components_across_windows(model, write_geotiff):
    mask = np.zeros((300, 520), bool)
    mask[disk((256, 256), 30)] = True  # It lies in four windows.
    mask[20:280, 400:410] = mask[30:280, 440:450] = mask[270:280, 400:450] = True  # A U shape.
    mask[100:110, 246:256] = mask[110:120, 256:266] = True  # Diagonal neighbours.
    mask[5:7, 5:7] = True
    path = write_geotiff(draw_image(mask), tiled=True)
    table = measure_table(model, path, zones="objects", ignore="soil", min_size=5)
    areas = [region.area for region in regionprops(label(mask)) if region.area >= 5]
    assert table["zone"] == [1, 2, 3]
    assert sorted(table["pixels"]) == sorted(areas)
    assert_allclose(table["plant_area"], np.array(table["pixels"]) * 1e-4)


@pytest.mark.parametrize(
    ("min_size", "expected_areas"),
    [("auto", [200, 600, 4]), (4, [200, 600, 4]), (5, [200, 600]), (0.05, [600])],
)
def test_min_size_filters_zones_and_objects(model, min_size, expected_areas):
    meter = CoverMeter(model, zones="objects", ignore="soil", min_size=min_size)
    results = [meter.measure(IMAGE, objects=True)]
    objects = meter.tabulate_objects(results)
    assert meter.tabulate(results)["pixels"] == objects["area"] == expected_areas
    assert objects["zone"] == list(range(1, len(expected_areas) + 1))


def test_image_without_objects_gets_one_row_with_a_warning(model):
    meter = CoverMeter(model, zones="objects", ignore="soil")
    results = [meter.measure(IMAGE[55:], objects=True, overlay=True)]
    table = meter.tabulate(results)
    assert (table["plant"], table["warning"]) == ([None], ["no object was found"])
    assert meter.tabulate_objects(results)["file"] == []


def test_split_separates_touching_discs(model):
    mask = np.zeros((60, 90), bool)
    mask[disk((30, 30), 15)] = mask[disk((30, 57), 15)] = True
    image, options = draw_image(mask), {"zones": "objects", "ignore": "soil"}
    assert measure_table(model, image, **options)["pixels"] == [mask.sum()]
    meter = CoverMeter(model, split=True, **options)
    results = [meter.measure(image, objects=True)]
    assert_allclose(meter.tabulate(results)["pixels"], [mask.sum() / 2] * 2, rtol=0.03)
    objects = meter.tabulate_objects(results)
    assert sum(objects["area"]) == mask.sum()
    assert_allclose(objects["centroid_column"], [30, 57], atol=0.6)


def test_object_table_matches_regionprops(model):
    meter = CoverMeter(model, zones=(1, 2), pixel_size="2cm")
    results = [meter.measure(IMAGE), ("bad.png", OSError()), meter.measure(IMAGE, objects=True)]
    rows = select_rows(meter.tabulate_objects(results), "plant")
    regions = regionprops(label(MASK))
    assert [row["area"] for row in rows] == [4 * region.area for region in regions]
    assert_allclose(
        [(row["centroid_row"], row["centroid_column"]) for row in rows],
        [region.centroid for region in regions],
    )
    assert_allclose([row["color"] for row in rows], [PLANT] * 3)
    assert [row["touches_border"] for row in rows] == [True, False, False]
    assert [row["zone"] for row in rows] == [1, 2, 1]  # 25 of the second's 30 columns are in 2.
    assert {(row["file"], row["area_unit"]) for row in rows} == {(2, "cm²")}


def test_object_outside_every_zone_has_no_zone(model):
    zones = np.zeros(MASK.shape, np.uint8)
    zones[15:45] = 8
    meter = CoverMeter(model, zones=zones, ignore="soil")
    assert meter.tabulate_objects([meter.measure(IMAGE, objects=True)])["zone"] == [None, 8, None]


def test_overlay_changes_only_the_foreground_and_respects_a_size_limit(model):
    meter, image = CoverMeter(model), IMAGE.copy()
    assert meter.measure(image).overlay is None
    assert_array_equal((meter.measure(image, overlay=True).overlay != IMAGE).any(axis=2), MASK)
    reduced = meter.measure(image, overlay=40).overlay
    assert_array_equal((reduced != IMAGE[::2, ::2]).any(axis=2), MASK[::2, ::2])
    assert_array_equal(image, IMAGE)


def test_overlay_outlines_zones(model):
    overlay = CoverMeter(model, zones=(1, 2)).measure(IMAGE, overlay=True).overlay
    assert (overlay[:, 39:41] == 255).all()
    assert_array_equal(overlay[55:, :39], IMAGE[55:, :39])


def test_confidence_is_lower_for_colors_near_the_decision_boundary(rng):
    ramp = np.linspace(SOIL, PLANT, 80).round().astype(np.uint8)[None].repeat(60, axis=0)
    mask = rng.random((60, 80)) < np.linspace(-0.5, 1.5, 80)  # The classes overlap mid-ramp.
    model = PixelClassifier(radius=0, adapt_light=False).fit(ramp, mask)
    confidences = compute_cover(model, [IMAGE, ramp, ramp[:, 39:41]])["confidence"]
    assert 1 == confidences[0] > confidences[1] > confidences[2] == 0


def measure_flat_overlays(model, colors, confidences):
    """Return measurements whose overlay and confidence are replaced by known values."""
    results = [CoverMeter(model).measure(IMAGE) for _ in colors]
    for result, color, confidence in zip(results, colors, confidences, strict=True):
        result.overlay = color and np.array(Image.new("RGB", (80, 60), color))
        result.confidence = confidence
    return results


def test_contact_sheet_is_sorted_by_ascending_confidence(model):
    colors = ["blue", "lime", None, "cyan", "yellow"]
    results = measure_flat_overlays(model, colors, [0.9, 0.2, 0.1, 0.5, 0.7])
    sheet = np.array(draw_contact_sheet(results)).reshape(-1, 3)
    indices = {
        color: np.flatnonzero((sheet == ImageColor.getrgb(color)).all(axis=1))
        for color in filter(None, colors)
    }
    assert [len(found) for found in indices.values()] == [4800] * 4
    assert sorted(indices, key=lambda color: indices[color][0]) == [
        "lime",
        "cyan",
        "yellow",
        "blue",
    ]


@pytest.mark.parametrize("warning", ["", "too dark"])
def test_contact_sheet_caption_is_red_only_with_a_warning(model, warning):
    results = measure_flat_overlays(model, ["white"], [0.5])
    results[0].warning = warning
    red, green, _ = np.array(draw_contact_sheet(results)).transpose(2, 0, 1)
    assert green.min() < 128
    assert (red > green).any() == bool(warning)


def test_contact_sheet_requires_an_overlay(model):
    with pytest.raises(ValueError, match="overlay=True"):
        draw_contact_sheet([CoverMeter(model).measure(IMAGE)])
