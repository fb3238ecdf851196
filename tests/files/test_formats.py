"""One scene gives one result, whatever its depth and format."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_colorseg import PixelClassifier, SOFMQuantizer, io
from sklearn_colorseg.measure import compute_cover

DEPTHS = {
    "8 bits": lambda image: image,
    "10 bits": lambda image: np.uint16(image / 255 * 1023 + 0.5),
    "12 bits": lambda image: np.uint16(image / 255 * 4095 + 0.5),
    "16 bits": lambda image: np.uint16(image) * 257,
    "fractions": lambda image: np.float32(image / 255),
}
WRITERS = {
    "a.png": imagecodecs.imwrite,
    "a.jp2": lambda path, image: path.write_bytes(imagecodecs.jpeg2k_encode(image, level=0)),
    "a.tif": lambda path, image: tifffile.imwrite(path, image, photometric="rgb"),
    "a.ppm": lambda path, image: path.write_bytes(
        b"P6 %d %d %d\n" % (*image.shape[1::-1], np.iinfo(image.dtype).max)
        + image.astype(image.dtype.newbyteorder(">")).tobytes()
    ),
}


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier(adapt_light=False).fit(field[0][0], field[1][0])


@pytest.mark.parametrize(
    ("depth", "name"), [(d, n) for d in DEPTHS for n in WRITERS if d != "fractions" or n == "a.tif"]
)
def test_cover_is_the_same_at_every_depth_and_format(model, field, tmp_path, depth, name):
    image, path = DEPTHS[depth](field[0][1]), tmp_path / name
    WRITERS[name](path, image)
    assert_array_equal(io.read_image(path), image)
    shares = [
        model.predict(image).mean(),
        model.cover(path)[True][0],
        compute_cover(model, path)["True"][0],
    ]
    assert shares == pytest.approx([model.predict(field[0][1]).mean()] * 3, abs=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_map_is_read_as_rasterio_reads_it(write_geotiff, seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["uint8", "uint16", "int16", "float32"])
    image = rng.integers(1, 200, (40, 50, rng.choice([1, 3, 5]))).astype(dtype)
    image[:, :9] = fill = rng.choice([0, 255])
    path = write_geotiff(
        image,
        nodata=[None, int(fill)][rng.integers(2)],
        compress=str(rng.choice(["lzw", "deflate", "zstd", "lerc"])),
        interleave=str(rng.choice(["band", "pixel"])),
        endianness=str(rng.choice(["little", "big"])),
    )
    result = io.read_image(path)
    with rasterio.open(path) as dataset:
        assert_array_equal(np.ma.getdata(result)[:, 9:], np.moveaxis(dataset.read(), 0, 2)[:, 9:])
        assert_array_equal(np.ma.getmaskarray(result).all(axis=2), dataset.dataset_mask() == 0)


def test_lossy_mask_keeps_a_thin_middle_class(tmp_path):
    radii = np.hypot(*np.ogrid[-50:50, -50:50])
    Image.fromarray(np.uint8((radii < 36) * 128 + (radii < 30) * 127)).save(
        tmp_path / "m.jpg", quality=95
    )
    assert len(np.unique(io.read_mask(tmp_path / "m.jpg"))) == 3


def test_lossy_mask_of_too_many_classes_is_rejected(tmp_path):
    Image.fromarray(np.tile(np.arange(100, dtype=np.uint8).repeat(24), (40, 1))).save(
        tmp_path / "m.jpg"
    )
    with pytest.raises(ValueError, match="Save it as PNG"):
        io.read_mask(tmp_path / "m.jpg")


def test_pgm_mask_keeps_its_indices(tmp_path):
    (tmp_path / "m.pgm").write_bytes(b"P5 3 1 2\n\0\1\2")
    assert io.read_mask(tmp_path / "m.pgm").tolist() == [[0, 1, 2]]


def test_dark_float_tile_keeps_the_white_of_earlier_tiles(small_photo):
    image = np.float32(small_photo)
    assert SOFMQuantizer(4).partial_fit(image).partial_fit(image / 16).data_range_.white == 255
