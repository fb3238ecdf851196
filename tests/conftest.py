import matplotlib
import numpy as np
import pytest
import rasterio
from skimage import data

from sklearn_colorseg import HierarchicalHistogramClusterer, SOFMQuantizer
from sklearn_colorseg.datasets import make_seedlings

matplotlib.use("Agg")

CLUSTERERS = {
    "quantizer": lambda: SOFMQuantizer(6, random_state=0),
    "paper-quantizer": lambda: SOFMQuantizer.from_paper(n_clusters=6, random_state=0),
    "clusterer": HierarchicalHistogramClusterer,
    "paper-clusterer": lambda: HierarchicalHistogramClusterer.from_paper(bin_width=4),
}


def _make_read_only(array):
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array


@pytest.fixture(params=CLUSTERERS)
def clusterer(request):
    """Each of the two clusterers, with its defaults and as published."""
    return CLUSTERERS[request.param]()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def photo():
    return _make_read_only(data.astronaut())


@pytest.fixture(scope="session")
def small_photo(photo):
    return _make_read_only(photo[40:280:3, 100:400:3])


@pytest.fixture(scope="session")
def field():
    """Six synthetic images of different sizes, and their masks."""
    pairs = [
        make_seedlings((150 + 10 * i, 200), n_plants=10, n_specks=30, random_state=i)
        for i in range(6)
    ]
    images = [_make_read_only(image) for image, _ in pairs]
    masks = [_make_read_only(mask) for _, mask in pairs]
    return images, masks


@pytest.fixture
def write_geotiff(tmp_path):
    """Write an (h, w, c) array with GDAL, georeferenced in UTM zone 31 with pixels of 1 cm."""

    def write_file(image, name="mosaic.tif", colorinterp=None, **options):
        height, width, count = image.shape
        georeference = {
            "crs": "EPSG:32631",
            "transform": rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 5e6),
        }
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with rasterio.open(
            path, "w", "GTiff", width, height, count, dtype=image.dtype, **georeference | options
        ) as file:
            if colorinterp:
                file.colorinterp = colorinterp
            file.write(np.moveaxis(image, 2, 0))
        return path

    return write_file
