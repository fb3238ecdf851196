"""Colour quantization and segmentation of images, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.4.0"

__all__ = [
    "ColorHistogram",
    "ConnectedRegions",
    "HierarchicalHistogramClusterer",
    "HilbertSampler",
    "LocalFeatures",
    "MaskLabeler",
    "PerImage",
    "PerPixel",
    "PixelClassifier",
    "Pixels",
    "SOFMQuantizer",
]

# Names load on first use, so that `--help` does not import scikit-learn and numba.
_MODULE_BY_NAME = {
    "ColorHistogram": "._sofm.histogram",
    "ConnectedRegions": "._regions.estimator",
    "HierarchicalHistogramClusterer": "._hierarchical.estimator",
    "HilbertSampler": "._features.sampler",
    "LocalFeatures": "._features.local",
    "MaskLabeler": "._compose.labeler",
    "PerImage": "._compose.per_image",
    "PerPixel": "._compose.per_pixel",
    "PixelClassifier": "._classifier.estimator",
    "Pixels": "._input.pixels",
    "SOFMQuantizer": "._sofm.estimator",
}
# `plotting` is left out, because it needs an extra.
_SUBMODULES = (
    "datasets",
    "exceptions",
    "hilbert",
    "histogram",
    "io",
    "measure",
    "metrics",
    "model_selection",
)

if TYPE_CHECKING:
    from ._classifier.estimator import PixelClassifier
    from ._compose.labeler import MaskLabeler
    from ._compose.per_image import PerImage
    from ._compose.per_pixel import PerPixel
    from ._features.local import LocalFeatures
    from ._features.sampler import HilbertSampler
    from ._hierarchical.estimator import HierarchicalHistogramClusterer
    from ._input.pixels import Pixels
    from ._regions.estimator import ConnectedRegions
    from ._sofm.estimator import SOFMQuantizer
    from ._sofm.histogram import ColorHistogram
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_MODULE_BY_NAME[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_BY_NAME, *_SUBMODULES})
