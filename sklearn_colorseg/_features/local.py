"""The pipeline step that adds local features to each pixel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._input.inputs import require_images
from .._input.pixels import Pixels, transform_images
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.ranges import RANGE_ADVICE
from .._numeric.threads import map_on_threads, split_rows
from .._validation import ParameterError, ParameterName, check_n_jobs, check_number, check_option
from .step import PixelStep
from .windows import WINDOW_FEATURES, Strip, compute_hue_saturation

FEATURES = (*WINDOW_FEATURES, "hue_saturation")
# Above this weight, float32 distances have no precision left for the colours.
_MAX_WEIGHT = 10**6
_HUE_NAMES = ("hue_x", "hue_y", "saturation")


class LocalFeatures(PixelStep):
    """Add features of each pixel's neighbourhood to its colour.

    :meth:`transform` returns :class:`Pixels` whose table has the colours and then the
    features, in the colours' units. Masked pixels, and pixels outside the image, are
    excluded from every window.

    Read more in :doc:`/quantizer`.

    Parameters
    ----------
    features : str, callable or list of them, default="laplacian"
        The paper's f4 and on. Each of these gives one feature for each channel:

        - "laplacian": the distance from the mean of the window's other pixels.
        - "mean" and "median" of the window.
        - "contrast": the window's maximum minus its minimum.
        - "entropy" of the window's 8-bit levels, scaled to the colours' range.

        "hue_saturation" gives three features of an RGB pixel: hue as a point on a circle,
        and saturation. A callable takes an ``(h, w, c)`` image, masked if any pixel is,
        and returns an array of shape ``(h, w)`` or ``(h, w, k)``.
    size : int, default=3
        The side of the square window. It is odd, and at most 63.
    weight : float, default=1.0
        The scale of the features relative to the colours, up to a million. With 1 the
        Laplacian is exactly the paper's equation 5.
    n_jobs : int, default=None
        The number of threads. None is all cores, or a parallel search's share of them.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels, without alpha.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_colorseg import LocalFeatures
    >>> LocalFeatures(["laplacian", "mean"]).fit_transform(astronaut()).to_image().shape
    (512, 512, 9)
    """

    def __init__(
        self,
        features: Any = "laplacian",
        *,
        size: int = 3,
        weight: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.size = size
        self.weight = weight
        self.n_jobs = n_jobs

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the result's table.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input's channels.

        Returns
        -------
        ndarray of str
            The input's names, and then one such as ``"laplacian_x0"`` for each feature.
        """
        names = list(self._get_input_names(input_features))
        colors = names[: self._n_colors]
        if not self._uses_colors:
            colors = [f"color{i}" for i in range(self._n_colors)]
        for index, feature in enumerate(self._get_features()):
            if feature == "hue_saturation":
                names += _HUE_NAMES
            elif isinstance(feature, str):
                names += [f"{feature}_{color}" for color in colors]
            else:
                name = getattr(feature, "__name__", "")
                name = name if name.isidentifier() else f"feature{index}"
                names += [f"{name}_{column}" for column in range(self._column_counts[index])]
        return np.array(names, dtype=object)

    def _get_features(self) -> list[Any]:
        return list(self.features) if isinstance(self.features, list | tuple) else [self.features]

    def check_parameters(self) -> None:
        check_number("size", self.size, 3, 63, integer=True)
        if self.size % 2 == 0:
            raise ParameterError(
                ParameterName("size"),
                f" must be odd, so that a window has a centre; got {self.size}.",
            )
        check_number("weight", self.weight, 0, _MAX_WEIGHT)
        check_n_jobs(self.n_jobs)
        for feature in self._get_features():
            if not callable(feature):
                check_option("features", feature, FEATURES)

    def _check_input_supported(self, pixels: Pixels) -> None:
        for feature in self._get_features():
            if feature != "hue_saturation":
                require_images(pixels, f"The feature {feature!r}")
            elif pixels.n_bands != 3:
                raise ValueError(
                    "The feature 'hue_saturation' needs RGB colours, but X has "
                    f"{pixels.n_bands} channels."
                )

    def _record_input(self, pixels: Pixels) -> None:
        self._data_range = pixels.data_range
        raster = pixels.rasters[0] if any(map(callable, self._get_features())) else pixels.prototype
        self._n_colors = raster.n_colors
        self._uses_colors = raster.uses_colors
        self._column_counts = [
            len(_compute_custom_feature(feature, raster)) if callable(feature) else raster.n_colors
            for feature in self._get_features()
        ]

    def _transform_pixels(self, pixels: Pixels) -> Pixels:
        features = self._get_features()
        # A function may look anywhere, and the entropy of measurements spans the image's values.
        is_local = not any(
            callable(f) or (f == "entropy" and not pixels.data_range.span) for f in features
        )
        halo_width = int(self.size) // 2 if is_local else None
        return transform_images(self._add_features, pixels, halo_width) if features else pixels

    def _add_features(self, raster: Raster) -> Raster:
        fitted_range = getattr(self, "_data_range", raster.data_range)
        shared = (
            replace(raster, data_range=fitted_range)
            if fitted_range.is_shared_with(raster.data_range)
            else raster
        )
        blocks = [
            _compute_custom_feature(feature, raster)
            if callable(feature)
            else _compute_builtin_feature(feature, shared, int(self.size), self.n_jobs)
            for feature in self._get_features()
        ]
        for block in blocks:
            if raster.valid is not None:
                block[:, ~raster.valid.ravel()] = 0
            if self.weight != 1:
                with np.errstate(over="ignore"):  # The working space rejects infinities.
                    block *= np.float32(self.weight)
        if raster.features is not None:
            blocks.insert(0, raster.features)
        return replace(raster, features=blocks[0] if len(blocks) == 1 else np.concatenate(blocks))


def _compute_builtin_feature(
    feature: str, raster: Raster, size: int, n_jobs: int | None
) -> np.ndarray:
    """Return a built-in feature, with one row for each of its planes."""
    height, width = raster.shape
    raster = raster.drop_features()
    data_range = raster.data_range
    if feature == "hue_saturation" and data_range.span is None:
        raise ValueError(
            f"The feature 'hue_saturation' needs colours from 0 to white. {RANGE_ADVICE}"
        )
    space = WorkingSpace.from_raw_channels(raster, data_range)
    extent = (0.0, data_range.span) if data_range.span else raster.extent or (0.0, 1.0)
    extent = extent if extent[1] > extent[0] else (extent[0], extent[0] + abs(extent[0]))
    result = np.empty((raster.n_colors, height, width), np.float32)
    halo_width = size // 2 if feature in WINDOW_FEATURES else 0

    def compute_strip(rows: slice) -> None:
        top = max(rows.start - halo_width, 0)
        bottom = min(rows.stop + halo_width, height)
        planes = space.to_planes(raster, top * width, bottom * width)
        planes = planes[: raster.n_colors, : (bottom - top) * width]
        planes = planes.reshape(-1, bottom - top, width)
        valid = None if raster.valid is None else raster.valid[top:bottom]
        # Masked pixels may hold anything, and their own results are dropped.
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            if feature == "hue_saturation":
                return compute_hue_saturation(planes, extent[1], result[:, rows])
            strip = Strip(planes, valid, rows.start - top, bottom - rows.stop, size)
            for plane, out in zip(planes, result[:, rows], strict=True):
                WINDOW_FEATURES[feature](strip, plane, extent, out)

    # Small strips keep numpy's temporaries in the cache.
    map_on_threads(
        compute_strip, split_rows(height, width, min_rows=4 * size, max_pixels=2**16), n_jobs
    )
    return result.reshape(raster.n_colors, -1)


def _compute_custom_feature(function: Callable[[Any], Any], raster: Raster) -> np.ndarray:
    """Return a user's feature, with one row for each of its planes."""
    image = raster.data[..., : raster.n_colors].astype(raster.dtype)
    if raster.valid is not None:
        image = np.ma.masked_array(image, np.repeat(~raster.valid[..., None], raster.n_colors, 2))
    result = np.asarray(function(image))
    if result.shape[:2] != raster.shape or result.ndim > 3:
        raise ValueError(
            f"The feature {function!r} must return the shape {raster.shape} or "
            f"{(*raster.shape, 'k')}; got {result.shape}."
        )
    with np.errstate(over="ignore"):
        planes = np.array(result.reshape(raster.size, -1).T, np.float32, order="C")
    if not np.isfinite(planes if raster.valid is None else planes[:, raster.valid.ravel()]).all():
        raise ValueError(
            f"The feature {function!r} returned NaN or infinity. "
            "It must return a finite value for every valid pixel."
        )
    return planes
