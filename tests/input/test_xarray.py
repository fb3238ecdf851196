import dask.array as da
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_array_equal
from rasterio.enums import ColorInterp
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    LocalFeatures,
    MaskLabeler,
    PerImage,
    Pixels,
    SOFMQuantizer,
)
from sklearn_colorseg.metrics import adjusted_rand, adjusted_rand_scorer, psnr


def make_data_array(image, dims=("band", "y", "x")):
    coords = {"y": np.arange(image.shape[0]) * -0.5, "x": np.arange(image.shape[1]) * 0.5}
    array = xr.DataArray(image, coords, ("y", "x", "band"), name="photo", attrs={"site": "A"})
    return array.assign_coords(band=list("rgb")).transpose(*dims)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("dims", [("band", "y", "x"), ("y", "band", "x"), ("y", "x", "band")])
def test_results_have_the_inputs_coordinates(clusterer, small_photo, dims, is_lazy):
    array = make_data_array(small_photo, dims)
    array = array.chunk({"y": 50, "band": 1}) if is_lazy else array
    labels, recolored = clusterer.fit_predict(array), clusterer.transform(array)
    assert isinstance(labels.data, da.Array) == isinstance(recolored.data, da.Array) == is_lazy
    assert labels.dims == ("y", "x")
    assert labels.x.equals(array.x)
    assert_array_equal(labels, clusterer.predict(small_photo))
    xr.testing.assert_identical(
        recolored.compute(), make_data_array(clusterer.transform(small_photo), dims)
    )


def test_grey_images_stacks_and_tables_are_distinguished(clusterer, small_photo):
    array = make_data_array(small_photo)
    assert clusterer.fit_transform(array[0]).dims == ("y", "x")
    assert clusterer.fit_predict(array.rename(y="rows", x="columns", band="t")).shape == (80, 100)
    assert clusterer.fit_predict(xr.DataArray(small_photo[0], dims=("pixel", "b"))).shape == (100,)
    series = xr.concat([array, array], "time").assign_coords(time=[3, 7]).transpose("band", ...)
    labels = clusterer.fit_predict(series)
    assert labels.dims == ("time", "y", "x")
    assert labels.time.values.tolist() == [3, 7]
    with pytest.raises(ValueError, match="ambiguous"):
        clusterer.fit(xr.DataArray(array.values))


def test_steps_wrappers_and_scores_take_a_data_array(field):
    array, mask = make_data_array(field[0][0]), field[1][0]
    pipeline = make_pipeline(LocalFeatures("mean"), HierarchicalHistogramClusterer())
    assert pipeline.fit_predict(array).y.equals(array.y)
    assert adjusted_rand_scorer(pipeline, array, mask) > 0.8
    assert PerImage(pipeline).fit_predict([array])[0].dims == ("y", "x")
    expected = xr.DataArray(mask[None], dims=array.dims)
    predicted = MaskLabeler(pipeline).fit_predict(array, expected)
    assert predicted.x.equals(array.x)
    assert adjusted_rand(expected, predicted) > 0.8
    quantizer = SOFMQuantizer(8)
    assert psnr(array, quantizer.fit_transform(array)) == pytest.approx(quantizer.score(array))


def make_mosaic(kind, photo):
    """Return an image whose left 30 columns are nodata, and its GeoTIFF options."""
    image, alpha = photo.clip(1), np.full((80, 100), 255, np.uint8)
    alpha[:, :30] = 0
    colors = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    if kind == "rgba":
        return np.dstack([image, alpha]), {"colorinterp": colors}
    if kind == "alpha then band":
        bands = np.dstack([image, alpha, image[::-1, :, 0]])
        return bands, {"colorinterp": [*colors, ColorInterp.undefined]}
    if kind == "rgb":
        image[40:, :, 2] = image[:, :30] = 0  # Pixels that only lack blue are not nodata.
        return image, {"nodata": 0}
    image = image.astype("i2") * 40
    if kind == "four bands":
        image = np.dstack([image, image[::-1, :, 0]]).astype("f4")
    image[:, :30, 1] = -9999
    return image, {"nodata": -9999}


@pytest.mark.parametrize("chunks", [None, {"x": 48, "y": 48}], ids=["whole", "chunked"])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("kind", ["rgb", "rgba", "alpha then band", "int16", "four bands"])
def test_geotiff_round_trip_keeps_georeference_and_nodata(
    small_photo, write_geotiff, tmp_path, kind, masked, chunks
):
    image, options = make_mosaic(kind, small_photo)
    path = write_geotiff(image, **options)
    array = rioxarray.open_rasterio(path, masked=masked, chunks=chunks)
    model = SOFMQuantizer(5, color_space="lab" if "rgb" in kind else None, random_state=0)
    model.fit_predict(array).rio.to_raster(tmp_path / "labels.tif")
    model.transform(array).rio.to_raster(tmp_path / "painted.tif")
    labels = model.predict(path)
    assert_array_equal(labels < 0, np.tile(np.arange(100) < 30, (80, 1)))
    with rasterio.open(path) as source, rasterio.open(tmp_path / "labels.tif") as written:
        assert (written.crs, written.nodata) == (source.crs, -1)
        assert written.transform.almost_equals(source.transform)
        assert_array_equal(written.read(1), labels)
    with rasterio.open(tmp_path / "painted.tif") as written:
        is_float = masked and "nodata" not in options
        assert written.crs == source.crs
        assert_array_equal(written.nodata, np.nan if is_float else options.get("nodata"))
        recolored = np.moveaxis(written.read(), 0, 2)
    assert recolored.dtype == ("f4" if is_float else image.dtype)
    expected = model.palette_[labels[:, 30:], :3].astype(float)
    assert np.abs(recolored[:, 30:, :3] - expected).max() <= 1
    nodata_band = 3 if "colorinterp" in options else 1
    assert_array_equal(recolored[:, :30, nodata_band], image[:, :30, nodata_band])


def test_from_image_adds_a_mask_to_the_nodata(clusterer, small_photo):
    array, is_masked = make_data_array(small_photo.astype("i2")), small_photo[..., 0] > 200
    array[0, :5], array.attrs["_FillValue"] = -1, -1
    labels = clone(clusterer).fit_predict(Pixels.from_image(array, mask=is_masked))
    is_masked[:5] = True
    assert_array_equal(labels == -1, is_masked)
