"""Any estimator, pipeline or search gives one result on any back end and for any list of paths."""

import warnings

import dask.array as da
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_colorseg import (
    ColorHistogram,
    ConnectedRegions,
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    MaskLabeler,
    PerImage,
    PerPixel,
    PixelClassifier,
    Pixels,
    SOFMQuantizer,
    io,
    measure,
    metrics,
)
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._input import tiled
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.model_selection import SameImageSplit, leave_one_image_out

COLORS = {"plant": "green", "soil": "brown"}
TILED_MODELS = {
    "features": lambda: make_pipeline(
        LocalFeatures(["mean", "entropy"], size=7), PixelClassifier()
    ),
    "two steps": lambda: make_pipeline(
        LocalFeatures("median", size=5),
        PerPixel(StandardScaler()),
        "passthrough",
        LocalFeatures("contrast"),
        PixelClassifier(radius=8),
    ),
    "search": lambda: GridSearchCV(
        make_pipeline(LocalFeatures(), PixelClassifier()),
        {"localfeatures__size": [9]},
        cv=SameImageSplit(),
    ),
    "clusterer": lambda: make_pipeline(LocalFeatures("mean"), HierarchicalHistogramClusterer(2)),
    "papamarkos": lambda: make_pipeline(LocalFeatures(), HilbertSampler(5), SOFMQuantizer(4)),
    "labeler": lambda: MaskLabeler(HierarchicalHistogramClusterer(3)),
    "per pixel": lambda: make_pipeline(LocalFeatures("mean"), PerPixel(LogisticRegression())),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", TILED_MODELS)
def test_model_runs_on_tiles_without_seams(name, field, write_geotiff, tmp_path, monkeypatch):
    model = TILED_MODELS[name]().fit(field[0][:2], field[1][:2])
    image, mask = make_seedlings((600, 540), n_plants=200)
    image = image.clip(1)
    image[250:270, :300] = 0
    path = write_geotiff(image, nodata=0, tiled=True)
    region = np.ones(mask.shape, bool)
    region[:, 250:262] = False
    options = {"zones": (2, 2), "region": region}
    expected = measure.compute_cover(model, path, **options)
    io.save_label_image(model, path, tmp_path / "whole.tif")
    assert (None in expected["confidence"]) == (name not in ("features", "two steps", "search"))
    masked = io.read_image(path)

    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    monkeypatch.setattr(tiled.WindowedImage, "load", None)
    lazy = da.from_array(masked, (130, 170, 3), asarray=False)
    for source in (path, lazy):
        table = measure.compute_cover(model, source, **options)
        for column in table.keys() - {"file"}:
            assert table[column] == pytest.approx(expected[column])
    io.save_label_image(model, path, tmp_path / "windows.tif")
    with (
        rasterio.open(tmp_path / "whole.tif") as whole,
        rasterio.open(tmp_path / "windows.tif") as parts,
    ):
        assert_array_equal(parts.read(), whole.read())
    assert_array_equal(model.predict(da.from_array(image, (130, 170, 3))), model.predict(image))


def test_command_fits_features_on_a_mosaic_in_windows(write_geotiff, tmp_path, monkeypatch):
    image, mask = make_seedlings((600, 540), n_plants=200)
    path = write_geotiff(image, tiled=True)
    monkeypatch.setattr(tiled, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(tiled, "_WINDOW_SIDE", 256)
    monkeypatch.setattr(tiled.WindowedImage, "load", None)
    assert main(f"segment {path} -o {tmp_path}/a.tif --features median --classes 2".split()) == 0
    with rasterio.open(tmp_path / "a.tif") as labels:
        assert metrics.matched_iou(mask, labels.read(1)) > 0.9


def test_region_applies_after_a_step_that_repaints(field):
    model = make_pipeline(SOFMQuantizer(32, random_state=0), PixelClassifier())
    model.fit(field[0][0], field[1][0])
    table = measure.compute_cover(model, field[0][1], region=field[1][1])
    assert table["pixels"] == [field[1][1].sum()]
    assert 0.5 < table["confidence"][0] <= 1
    with pytest.raises(ValueError, match="whole image in memory"):
        measure.compute_cover(model, da.from_array(field[0][1]), region=field[1][1])


@pytest.mark.parametrize(
    "estimator",
    [
        SOFMQuantizer(4, random_state=0),
        HierarchicalHistogramClusterer(),
        PixelClassifier(colors=COLORS),
        MaskLabeler(HierarchicalHistogramClusterer(), colors=COLORS),
        PerImage(SOFMQuantizer(2, random_state=0)),
        PerPixel(KMeans(2, random_state=0), sample_size=500),
        ConnectedRegions(SOFMQuantizer(2, random_state=0)),
        make_pipeline(LocalFeatures(), SOFMQuantizer(2, random_state=0)),
        ColorHistogram(4, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_directory_and_iterables_equal_a_list_of_paths(estimator, field, tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(2)]
    for path, image in zip(paths, field[0], strict=False):
        Image.fromarray(image).save(path)
    method = "transform" if isinstance(estimator, ColorHistogram) else "predict"
    expected = getattr(estimator.fit(paths), method)(paths)
    for create in (
        lambda: tmp_path,
        lambda: str(tmp_path),
        lambda: iter(paths),
        dict.fromkeys(paths).keys,
    ):
        results = [getattr(estimator.fit(create()), method)(create())]
        if hasattr(estimator, f"fit_{method}") and method == "predict":
            results.append(estimator.fit_predict(create()))
        for result in results:
            for actual, labels in zip(result, expected, strict=True):
                assert_array_equal(actual, labels)


def test_unfitted_model_raises_for_a_directory(field, tmp_path):
    Image.fromarray(field[0][0]).save(tmp_path / "a.png")
    for model in (
        PixelClassifier(),
        PerPixel(KMeans()),
        make_pipeline(LocalFeatures(), SOFMQuantizer()),
    ):
        with pytest.raises(NotFittedError):
            measure.compute_cover(model, tmp_path)


def test_partial_alpha_has_one_weight_in_every_share():
    image = np.full((50, 100, 4), (255, 0, 0, 255), np.uint8)
    image[:, 50:] = 0, 0, 255, 255
    image[:40, 50:, 3] = 51
    quantizer = SOFMQuantizer(2).fit(image)
    expected = [900 / 3400, 2500 / 3400]
    table = measure.compute_cover(quantizer, image)
    assert_allclose([*table["0"], *table["1"], *table["pixels"]], [*expected, 3400])
    assert_allclose(metrics.class_table(quantizer, image)["share"], expected)
    for X in (image, da.from_array(image, (20, 30, 4))):
        assert_allclose(SOFMQuantizer(2).fit(X).counts_, [900, 2500], rtol=1e-6)


def test_scorers_read_files_with_the_fitted_bands(field, tmp_path):
    image, mask, path = field[0][0], field[1][0], tmp_path / "a.png"
    Image.fromarray(image).save(path)
    model = PixelClassifier().fit(io.ImageFile(path, bands=[2, 1, 3]), mask)
    scorers = metrics.adjusted_rand_scorer, metrics.matched_iou_scorer, metrics.psnr_scorer
    for scorer in (*scorers, PixelClassifier.score, metrics.make_pixel_scorer(accuracy_score)):
        assert scorer(model, [path], [mask]) == scorer(model, image[..., [1, 0, 2]], mask)


def test_minus_one_is_a_class_of_a_table_if_the_model_has_it(field):
    table, labels = field[0][0].reshape(-1, 3), np.where(field[1][0].ravel(), 1, -1)
    model = PixelClassifier().fit(table, labels)
    for rows in (slice(None), labels < 0):
        expected = accuracy_score(labels[rows], model.predict(table[rows]))
        actual = metrics.make_pixel_scorer(accuracy_score)(model, table[rows], labels[rows])
        assert actual == pytest.approx(expected)


def test_frozen_estimators_keep_their_classes_and_dtype():
    codes = np.repeat([0, 1, 2], 10)[None].repeat(5, axis=0)
    image = np.uint8([(130, 90, 50), (40, 160, 40), (200, 200, 60)])[codes]
    truth, table = np.array(["soil", "plant", "residue"])[codes], image.reshape(-1, 3)
    frozen = FrozenEstimator(LogisticRegression().fit(table, truth.ravel()))
    assert_array_equal(PerPixel(frozen).fit(image[:, :20], truth[:, :20]).predict(image), truth)
    kmeans = KMeans(3, random_state=0).fit(table)
    assert_array_equal(PerPixel(FrozenEstimator(kmeans)).fit_predict(image).ravel(), kmeans.labels_)
    with pytest.raises(TypeError, match="must be a PixelClassifier"):
        leave_one_image_out(FrozenEstimator(PixelClassifier().fit(image, truth)), [image], [truth])


def test_most_probable_class_is_the_predicted_one_after_classes_merge(rng):
    image = rng.integers(0, 255, (50, 50, 3), np.uint8)
    model = HierarchicalHistogramClusterer(merge_threshold=1).fit(image)
    assert (model.predict_proba(image).argmax(axis=2) == model.labels_).mean() > 0.999


def test_data_array_is_georeferenced_under_any_order_or_names_of_dimensions(field, write_geotiff):
    image, mask = field[0][0], field[1][0]
    model, path = PixelClassifier().fit(image, mask), write_geotiff(image)
    array = rioxarray.open_rasterio(path).load()
    ring = [(5e5 + x, 5e6 - y) for x, y in ((0, 0), (0.9, 0), (0.9, 0.4), (0, 0.4))]
    zones = {"type": "Polygon", "coordinates": [ring]}
    renamed = xarray.DataArray(
        image, {"lat": array.y.values, "lon": array.x.values}, ("lat", "lon", "band")
    )
    for variant in (array.transpose("band", "x", "y"), renamed.rio.write_crs(32631)):
        table = measure.compute_cover(model, variant, zones=zones)
        assert table["pixels"] == [3600]
        assert table["True"][0] == pytest.approx(model.predict(image)[:40, :90].mean(), abs=0.002)


def make_sky(cloud_share, seed):
    """Return a 16-bit tile of dark land and bright cloud, and its mask."""
    is_cloud = np.broadcast_to(np.arange(80) < 80 * cloud_share, (60, 80))
    noise = np.random.default_rng(seed).normal(0, 60, (60, 80, 3))
    return np.uint16(np.where(is_cloud[..., None], 6000, 1500) + noise), is_cloud


@pytest.mark.parametrize("features", [[], ["entropy", "hue_saturation"]])
def test_unsigned_images_of_one_dtype_share_a_range(features):
    (cloudy, mask), (clear, no_cloud) = make_sky(0.4, 0), make_sky(0, 1)
    model = make_pipeline(LocalFeatures(features), PixelClassifier(adapt_light=False))
    with warnings.catch_warnings(action="error"):
        for images, masks in (([cloudy], [mask]), ([cloudy, clear], [mask, no_cloud])):
            model.fit(images, masks)
            assert_allclose(model[-1].palette_[:, 0], [1500, 6000], atol=20)
            assert not model.predict(clear).any()
            assert model.predict(Pixels.from_image(clear, data_range=4095)).all()
        assert_allclose(SOFMQuantizer(2).fit([cloudy, clear]).transform(clear), 1500, atol=20)


@pytest.mark.parametrize("gain", [0.1, 10])
def test_image_that_does_not_fit_the_shared_range_gets_a_warning(gain, tmp_path, capsys):
    image, mask = make_sky(0.4, 0)
    other = np.uint16(image * gain)
    classifier = PixelClassifier(adapt_light=False).fit(image, mask)
    for method in (classifier.predict, classifier.cover, SOFMQuantizer(2).fit(image).transform):
        with pytest.warns(UserWarning, match="data range is 0 to 16383.*--data-range"):
            method(other)
    with pytest.warns(UserWarning, match="--data-range"):
        assert "--data-range" in measure.compute_cover(classifier, other)["warning"][0]
    assert_array_equal(classifier.predict(Pixels.from_image(other, data_range=16383 * gain)), mask)
    for name, values in (("a", image), ("b", np.uint16(image * min(gain, 1 / gain)))):
        Image.fromarray(values[..., 0]).save(tmp_path / f"{name}.png")
    with pytest.warns(UserWarning, match=r"b\.png: .*--data-range"):
        HierarchicalHistogramClusterer().fit(tmp_path)
    assert main(f"segment {tmp_path} -o {tmp_path}/out --shared".split()) == 0
    assert capsys.readouterr().err.count("--data-range") == 1
    io.save_model(PixelClassifier().fit(image[..., :1], mask), tmp_path / "a.model")
    assert main(f"cover {tmp_path} --model {tmp_path}/a.model".split()) == 0
    assert capsys.readouterr().err.count("--data-range") == 1
