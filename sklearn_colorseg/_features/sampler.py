"""The pipeline step that chooses training pixels along a Hilbert curve."""

from dataclasses import replace
from typing import Any

from .._input.inputs import require_images
from .._input.pixels import Pixels, transform_images
from .._input.raster import Raster
from .._validation import check_number
from ..hilbert import MAX_ORDER, hilbert_sample
from .step import PixelStep


class HilbertSampler(PixelStep):
    """Choose the pixels that later steps train on, along a Hilbert curve.

    :meth:`transform` drops no pixel. It returns :class:`Pixels` that record the choice, so
    the pipeline trains on the sample and still labels the whole image.

    Read more in :doc:`/quantizer`.

    Parameters
    ----------
    order : int, default=7
        The paper's k. Each image gives ``4 ** order`` pixels, spread evenly over those
        that are not masked. An image with fewer gives each once.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels, without alpha.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_colorseg import HilbertSampler
    >>> pixels = HilbertSampler(order=6).fit_transform(astronaut())
    >>> len(pixels), len(pixels.train_rows)
    (262144, 4096)
    """

    def __init__(self, order: int = 7) -> None:
        self.order = order

    def check_parameters(self) -> None:
        check_number("order", self.order, 0, MAX_ORDER, integer=True)

    def _check_input_supported(self, pixels: Pixels) -> None:
        require_images(pixels, "Hilbert sampling")

    def _transform_pixels(self, pixels: Pixels) -> Pixels:
        return transform_images(self._sample_raster, pixels)

    def _transform(self, X: Any) -> Pixels:
        pixels = self._read_input(X, reset=False)
        shapes = pixels.image_shapes

        def sample_if_whole(raster: Raster) -> Raster:  # Labelling a tile needs no sample.
            return self._sample_raster(raster) if raster.shape in shapes else raster

        return transform_images(sample_if_whole, pixels, halo_width=0)

    def _sample_raster(self, raster: Raster) -> Raster:
        return replace(raster, train_rows=hilbert_sample(raster.shape, self.order, raster.valid))
