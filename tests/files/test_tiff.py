import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_colorseg import Pixels, SOFMQuantizer
from sklearn_colorseg._files.decoding import open_reader
from sklearn_colorseg.io import ImageFile, read_image

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32}
BORDER = np.broadcast_to(np.arange(100) < 32, (80, 100))


def read_with_gdal(path):
    with rasterio.open(path) as file:
        return np.moveaxis(file.read(), 0, 2), file.dataset_mask() == 0


def make_multiband_image(photo, band_count, dtype="u1"):
    bands = np.dstack([photo, photo[::-1]])[..., :band_count].clip(1, 254)
    return (bands / 255 if dtype[0] == "f" else bands).astype(dtype)


@pytest.mark.parametrize(
    "layout", [{}, TILES, {"interleave": "band"}, TILES | {"interleave": "band"}]
)
@pytest.mark.parametrize(
    ("band_count", "dtype", "options"),
    [
        (3, "u1", {}),
        (3, "u2", {"endianness": "big"}),
        (3, "u2", {"nbits": 12}),
        (3, "i2", {"compress": "lzw", "predictor": 2}),
        (5, "f4", {"compress": "zstd", "predictor": 3}),
        (2, "f8", {"compress": "deflate", "bigtiff": "yes"}),
        (1, "u1", {"compress": "packbits"}),
        (1, "f4", {"compress": "lerc"}),
        (3, "u1", {"compress": "lerc_deflate"}),
        (5, "u2", {"compress": "lerc_zstd", "max_z_error": 2}),
        (1, "u1", {"compress": "jpeg"}),
        (3, "u1", {"compress": "jpeg"}),
    ],
)
def test_samples_match_gdal(write_geotiff, small_photo, layout, band_count, dtype, options):
    path = write_geotiff(make_multiband_image(small_photo, band_count, dtype), **layout, **options)
    expected, image = read_with_gdal(path)[0], read_image(path)
    assert (type(image), image.dtype) == (np.ndarray, dtype)
    assert_allclose(image, expected, atol=2 * (options.get("compress") == "jpeg"))
    window = open_reader(ImageFile(path)).read(range(7, 70), range(33, 100))
    assert_array_equal(window.array, image[7:70, 33:])


@pytest.mark.parametrize("layout", [{}, TILES])
@pytest.mark.parametrize(
    ("band_count", "options"),
    [
        (3, {"compress": "jpeg", "photometric": "ycbcr"}),
        (3, {"compress": "webp"}),
        (4, {"compress": "webp"}),
        (4, {"compress": "webp", "webp_lossless": True}),
        (4, {"compress": "jpeg"}),
        (4, {"compress": "lerc"}),
    ],
)
def test_compressed_color_images_match_gdal(
    write_geotiff, small_photo, layout, band_count, options
):
    image = np.dstack([small_photo, ~BORDER * np.uint8(255)])[..., :band_count]
    path = write_geotiff(image, **layout, **options)
    expected, nodata_mask = read_with_gdal(path)
    assert np.abs(read_image(path).astype(int) - expected)[~nodata_mask].mean() < 1.5
    assert_array_equal(Pixels.from_image(path).mask, nodata_mask.ravel())


@pytest.mark.parametrize(
    ("band_count", "dtype", "nodata", "options"),
    [
        (3, "u1", 0, {}),
        (3, "u1", 255, TILES | {"sparse_ok": True}),
        (3, "u1", 0, TILES | {"sparse_ok": True, "interleave": "band"}),
        (3, "u2", 65535, {}),
        (5, "i2", -9999, TILES | {"sparse_ok": True, "compress": "zstd"}),
        (5, "f4", -10000, {}),
        (1, "f4", float(np.finfo("f4").min), {}),
        (2, "f4", -0.1, {}),
        (1, "f4", np.nan, {"compress": "lerc"}),
        (3, "f4", np.nan, TILES | {"compress": "lerc"}),
    ],
)
def test_nodata_is_masked_by_path_and_by_array(
    write_geotiff, small_photo, band_count, dtype, nodata, options
):
    image = make_multiband_image(small_photo, band_count, dtype)
    image[BORDER] = nodata
    path = write_geotiff(image, nodata=nodata, **options)
    expected, nodata_mask = read_with_gdal(path)
    assert_array_equal(nodata_mask, BORDER)
    assert_array_equal(read_image(path).data, expected)
    for source in (path, read_image(path)):
        assert_array_equal(SOFMQuantizer(4).fit_predict(source) < 0, BORDER)


def test_sparse_strips_without_nodata_are_zero(write_geotiff, small_photo):
    image = small_photo.copy()
    image[:32] = 0
    assert_array_equal(read_image(write_geotiff(image, sparse_ok=True, blockysize=16)), image)


def test_sentinel_nodata_masks_on_any_band_and_zero_on_all_bands(write_geotiff):
    zero_nodata_path = write_geotiff(np.uint8([[[0, 30, 5], [0, 0, 0]]]), nodata=0)
    assert read_image(zero_nodata_path).mask.all(axis=2).tolist() == [[False, True]]
    sentinel_path = write_geotiff(np.int16([[[-9999, 30, 5], [0, 0, 0]]]), nodata=-9999)
    assert read_image(sentinel_path).mask.all(axis=2).tolist() == [[True, False]]
    assert not np.ma.is_masked(read_image(sentinel_path, bands=[2, 3]))


@pytest.mark.parametrize("is_internal", [True, False])
def test_mask_band_is_applied_and_overviews_are_skipped(write_geotiff, small_photo, is_internal):
    path = write_geotiff(small_photo, **TILES)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal), rasterio.open(path, "r+") as file:
        file.write_mask(~BORDER)
        file.build_overviews([2, 4])
    assert_array_equal(read_image(path).data, small_photo)
    assert_array_equal(read_image(path).mask.any(axis=2), BORDER)


def test_file_truncated_before_mask_page_is_rejected(write_geotiff, small_photo):
    path = write_geotiff(small_photo)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as file:
        file.write_mask(~BORDER)
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ValueError, match="damaged or truncated"):
        read_image(path)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("position", [3, 4, 5])
def test_alpha_band_masks_pixels_at_any_band_index(write_geotiff, small_photo, position, dtype):
    bands, kinds = make_multiband_image(small_photo, 5, dtype), rasterio.enums.ColorInterp
    colorinterp = [kinds.gray] + [kinds.undefined] * 5
    colorinterp[position] = kinds.alpha
    path = write_geotiff(np.insert(bands, position, ~BORDER * 255, 2), colorinterp=colorinterp)
    assert_array_equal(read_image(path).data, bands)
    for source in (path, read_image(path)):
        quantizer = SOFMQuantizer(4).fit(source)
        assert quantizer.n_features_in_ == 5
        assert_array_equal(quantizer.labels_ < 0, BORDER)
    assert_array_equal(read_image(path, bands=[2, 1, 3])[..., 3] == 0, BORDER)


def test_infrared_tagged_as_alpha_is_a_band_in_geotiff(write_geotiff, small_photo):
    image = make_multiband_image(small_photo, 4)
    image[:, :70] = 0
    path = write_geotiff(image, nodata=0)
    assert SOFMQuantizer(4).fit(path).n_features_in_ == 4
    with pytest.raises(ValueError, match="may be a band"):
        SOFMQuantizer(4).fit(read_image(path))


def test_ambiguous_alpha_error_names_both_interpretations(tmp_path, small_photo):
    path, image = tmp_path / "a.tif", make_multiband_image(small_photo, 4)
    Image.fromarray(image).save(path)
    with pytest.raises(ValueError, match=r"--bands 1,2,3,4.*alpha=False.*alpha=True"):
        read_image(path)
    assert Pixels.from_image(path, alpha=False).shape[1] == 4
    assert Pixels.from_image(path, alpha=True).shape[1] == 3
    assert_array_equal(read_image(path, bands=[1, 2, 3]), image[..., :3])
    image[..., 3] = 128
    Image.fromarray(image).save(path)
    assert Pixels.from_image(path).shape[1] == 3


@pytest.mark.parametrize(
    "kind", [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "lzw"}]
)
@pytest.mark.parametrize("band_count", [2, 3, 4])
def test_channels_stored_as_pages_are_bands(tmp_path, small_photo, kind, band_count):
    image, path = make_multiband_image(small_photo, band_count, "u2"), tmp_path / "a.tif"
    planes = np.moveaxis(image, 2, 0)
    tifffile.imwrite(path, planes, photometric="minisblack", metadata={"axes": "CYX"}, **kind)
    assert_array_equal(read_image(path), image)
    assert SOFMQuantizer(4).fit(path).n_features_in_ == band_count
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ValueError, match="damaged or truncated"):
        read_image(path)
    for axes in ("TCYX", "ZCYX"):
        tifffile.imwrite(
            path, np.stack([planes] * 5), photometric="minisblack", metadata={"axes": axes}, **kind
        )
        with pytest.raises(ValueError, match="has 5 frames"):
            read_image(path)


def test_ome_channels_are_read_from_multiple_files(tmp_path, small_photo):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{c}.tif">{c}</UUID></TiffData>'
        for c in (0, 1)
    )
    sizes = 'SizeX="100" SizeY="80" SizeC="2" SizeZ="1" SizeT="1"'
    for c in (0, 1):
        description = (
            f'<?xml version="1.0"?><OME UUID="{c}"><Image>'
            f'<Pixels DimensionOrder="XYCZT" Type="uint8" {sizes}>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(
            tmp_path / f"{c}.tif", small_photo[..., c], description=description, metadata=None
        )
    assert_array_equal(read_image(tmp_path / "0.tif"), small_photo[..., :2])
    (tmp_path / "1.tif").unlink()
    with pytest.raises(ValueError, match="belong in other files"):
        read_image(tmp_path / "0.tif")


@pytest.mark.parametrize("flag", [0, 1])
def test_thumbnail_page_is_skipped(tmp_path, small_photo, flag):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(small_photo[::7, ::7], subfiletype=flag, metadata=None)
        tiff.write(small_photo, metadata=None)
    assert_array_equal(read_image(tmp_path / "a.tif"), small_photo)


def test_slide_label_and_macro_pages_are_skipped(tmp_path, small_photo):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(small_photo, subifds=1, tile=(32, 32))
        tiff.write(small_photo[::2, ::2], subfiletype=1, tile=(32, 32))
        tiff.write(small_photo[:70, :30], metadata={"Name": "label image"})
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        header = "Aperio Image Library v12\n"
        tiff.write(small_photo, tile=(32, 32), description=header + "100x80", metadata=None)
        tiff.write(small_photo[::4, ::4], description=header + "100x80 -> 25x20", metadata=None)
        tiff.write(
            small_photo[:70, :30], subfiletype=1, description=header + "label", metadata=None
        )
        tiff.write(small_photo[:20], subfiletype=9, description=header + "macro", metadata=None)
    for name in ("a.ome.tif", "a.svs"):
        assert_array_equal(read_image(tmp_path / name), small_photo)


def test_pages_of_different_sizes_are_rejected(tmp_path, small_photo):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(small_photo)
        tiff.write(small_photo[:30])
    with pytest.raises(ValueError, match="has 2 frames or pages"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("1", "raw"),
        ("RGB", "jpeg"),
        ("LAB", "raw"),
        ("YCbCr", "raw"),
        ("PA", "raw"),
        ("LA", "raw"),
    ],
)
def test_tiffs_written_by_pillow_match_pillow_rgb_conversion(
    tmp_path, small_photo, mode, compression
):
    image = Image.fromarray(small_photo).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as saved:
        expected = np.asarray((saved if compression == "jpeg" else image).convert("RGB"))
    assert_allclose(
        np.broadcast_to(read_image(tmp_path / "a.tif")[..., :3], expected.shape), expected, atol=2
    )


def test_unsupported_compression_error_names_the_compression(tmp_path, small_photo):
    tifffile.imwrite(tmp_path / "a.tif", small_photo)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(32809)
    with pytest.raises(ValueError, match="has the compression THUNDERSCAN"):
        read_image(tmp_path / "a.tif")
