"""Time every entry point on small, medium and large images."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from common import load_photos, parse_arguments, print_table, time_call
from PIL import Image
from sklearn.pipeline import make_pipeline
from speed import add_elliptical_alpha, resize_image

from sklearn_colorseg import (
    ColorHistogram,
    ConnectedRegions,
    HilbertSampler,
    LocalFeatures,
    MaskLabeler,
    PixelClassifier,
    SOFMQuantizer,
)
from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer


def as_data_array(image):
    return xr.DataArray(np.moveaxis(image, 2, 0).copy(), dims=("band", "y", "x"))


def iterate_calls(image):
    """Yield a name, a function and its input."""
    mask = image[..., 1] > np.median(image[::8, ::8, 1])
    classifier, quantize = PixelClassifier().fit(image, mask), SOFMQuantizer(16).fit_predict
    yield "Quantizer, J = 16", quantize, image
    yield "The same: float64", quantize, image / 255
    yield "The same: grey", quantize, image[..., 1:2].copy()
    yield "The same: a DataArray", quantize, as_data_array(image)
    yield "The same: Oklab", SOFMQuantizer(16, color_space="oklab").fit_predict, image
    yield (
        "The same: RGBA",
        SOFMQuantizer(16, quantize_alpha=True).fit_predict,
        add_elliptical_alpha(image),
    )
    for dither in ("floyd-steinberg", "ordered"):
        yield f"The same: {dither}", SOFMQuantizer(16, dither=dither).fit_transform, image
    steps = LocalFeatures(), HilbertSampler(), SOFMQuantizer(16)
    yield "The same: the paper's pipeline", make_pipeline(*steps).fit_predict, image
    yield "Quantizer, quality=80", SOFMQuantizer(256, quality=80).fit_predict, image
    yield "ColorHistogram", ColorHistogram().fit_transform, [image]
    yield "Clusterer", Clusterer().fit_predict, image
    yield "The same: float64", Clusterer().fit_predict, image / 255
    yield "ConnectedRegions", ConnectedRegions().fit_predict, image
    labeler = MaskLabeler(Clusterer(), colors={"plant": "green", "soil": "brown"})
    yield "MaskLabeler, fit and cover", lambda x: labeler.fit(x).cover(x), image
    yield "Classifier, fit", lambda x: PixelClassifier().fit(x, mask), image
    for method in ("predict", "predict_proba", "cover"):
        yield f"The same: {method}", getattr(classifier, method), image
    yield "The same: score", lambda x: classifier.score(x, mask), image
    lazy = da.from_array(image, (1024, 1024, 3), name=False)
    yield "The same: predict on dask", lambda x: classifier.predict(x).compute(), lazy


def iterate_commands(image, directory):
    Image.fromarray(image).save(photo := directory / "photo.jpg", quality=90)
    output = "-o", directory / "out.png", "--force"
    for name, *options in (
        ("quantize", *output),
        ("segment", *output),
        ("palette",),
        ("cover", "--name", "plant=green", "--name", "soil=brown"),
    ):
        command = [sys.executable, "-m", "sklearn_colorseg", name, photo, *options]
        yield f"colorseg {name}", partial(subprocess.run, check=True, capture_output=True), command


def main():
    data = parse_arguments(__doc__).data
    medium, large = load_photos(data, "*_2mp.*")[0], load_photos(data, "*_24mp.*")[0]
    columns = []
    for image in (resize_image(medium, (64, 64)), medium, large):
        names, times = [], []
        with tempfile.TemporaryDirectory() as directory:
            for source in (iterate_calls(image), iterate_commands(image, Path(directory))):
                for name, function, argument in source:
                    function(argument)
                    names.append(name)
                    times.append(1000 * time_call(function, argument, repeats=3)[0])
        columns.append([f"{time:.{int(time < 10)}f}" for time in times])
    print_table(["Milliseconds", "64 by 64", "2.5 MP", "24 MP"], zip(names, *columns, strict=True))


if __name__ == "__main__":
    main()
