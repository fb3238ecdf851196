"""Images as rows of features: the share of each colour of one palette."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._input.inputs import read_one_image, split_images
from .._input.pixels import Pixels
from .._input.raster import Raster
from .._input.sampling import draw_rows
from .._numeric.labels import compute_shares
from .._numeric.ranges import format_hex_colors
from .._numeric.threads import map_on_threads
from .._prediction.binding import bind_image
from .estimator import SOFMQuantizer

# The total size of the training sample, which is split equally between the images.
_SAMPLE_SIZE, _MIN_PIXELS_PER_IMAGE = 2**18, 16


class ColorHistogram(TransformerMixin, BaseEstimator):
    """Describe each image by the shares of its pixels in one learned palette.

    The rows suit any scikit-learn estimator, to classify, cluster or search images. Every
    image has the same weight in the palette, whatever its size. Masked pixels are skipped,
    and partial alpha weights a pixel. Files are read as they are needed, one for each thread.

    Read more in :doc:`/palettes`.

    Parameters
    ----------
    n_clusters : int, default=16
        The number of colours, J, and so of columns.
    color_space : {None, "rgb", "lab", "oklab"}, default=None
        Where distances are measured.
    fixed_colors : array-like of shape (n, n_colors) or list of str, default=None
        Colours that the palette must hold. If all J are given they are the columns.
    n_jobs : int, default=None
        The number of threads. None is all cores. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the sampling. Pass an int for the same result every time.

    Attributes
    ----------
    palette_ : ndarray of shape (n_columns, n_colors)
        The colour of each column. There are fewer than J if the sample has fewer colours.
    quantizer_ : SOFMQuantizer
        The fitted quantizer, which can show the pixels that a column counts.

    Examples
    --------
    >>> from skimage.data import chelsea, coffee
    >>> from sklearn_colorseg import ColorHistogram
    >>> rows = ColorHistogram(8, random_state=0).fit_transform([coffee(), chelsea()])
    >>> rows.shape, rows.sum(axis=1).round(6).tolist()
    ((2, 8), [1.0, 1.0])
    """

    def __init__(
        self,
        n_clusters: int = 16,
        *,
        color_space: str | None = None,
        fixed_colors: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.color_space = color_space
        self.fixed_colors = fixed_colors
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the palette.

        Parameters
        ----------
        X : stack or collection
            The images or their paths. They may differ in size, and grey may mix with RGB.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        quantizer = SOFMQuantizer(compute_labels=False, **self.get_params())
        quantizer.check_parameters()
        images = split_images(X)[0]
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        pixels_per_image = max(_SAMPLE_SIZE // len(images), _MIN_PIXELS_PER_IMAGE)

        def sample_image(index: int) -> Raster:
            raster = read_one_image(images[index], 1)
            rng = np.random.default_rng((seed, index))
            return replace(
                raster.take(draw_rows(raster, None, pixels_per_image, rng)[0]),
                has_channel_axis=True,
            )

        samples = map_on_threads(sample_image, range(len(images)), self.n_jobs)
        if not any(raster.size for raster in samples):
            raise ValueError(
                "There are no colours to learn: every pixel is masked. Pass an X with valid pixels."
            )
        n_colors = max(raster.n_colors for raster in samples)
        samples = [
            _expand_channels(raster, n_colors, index)
            for index, raster in enumerate(samples)
            if raster.size
        ]
        weights = np.concatenate([np.full(raster.size, 1 / raster.size) for raster in samples])
        self.quantizer_ = quantizer.fit(Pixels(tuple(samples), "collection"), sample_weight=weights)
        self.palette_ = self.quantizer_.palette_
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Measure the share of each colour in each image.

        Parameters
        ----------
        X : stack or collection
            The images or their paths.

        Returns
        -------
        ndarray of shape (n_images, n_columns)
            Rows that add up to 1, or to 0 for an image whose every pixel is masked.
        """
        check_is_fitted(self)
        images = split_images(X)[0]

        def compute_histogram(index: int) -> np.ndarray:
            raster = _expand_channels(
                read_one_image(images[index], 1), self.palette_.shape[1], index
            )
            bound = bind_image(self.quantizer_, Pixels((raster,), "image"))
            return compute_shares(bound.count_pixels(), 0.0)

        return np.array(map_on_threads(compute_histogram, range(len(images)), self.n_jobs))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each column by its number and its hex code, as in ``color0_3a7d2c``.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            One name for each column.
        """
        check_is_fitted(self)
        codes = enumerate(format_hex_colors(self.palette_, self.quantizer_.data_range_))
        return np.array([f"color{column}_{code[1:]}" for column, code in codes], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _expand_channels(raster: Raster, n_colors: int, index: int) -> Raster:
    """Expand a greyscale raster to RGB if `n_colors` is 3. Reject any other mismatch."""
    if raster.n_colors == n_colors:
        return raster
    if (raster.n_colors, n_colors) != (1, 3) or raster.features is not None:
        raise ValueError(
            f"Image {index} has {raster.n_colors} channels, but the palette has {n_colors}. "
            "Convert the images to the same number of channels."
        )
    data = raster.data.take([0, 0, *range(raster.data.shape[2])], axis=2)
    return replace(raster, data=data, n_colors=3)
