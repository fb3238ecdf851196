"""The working space: the coordinates in which a model measures distances."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from .._numeric.conversions import HEADROOM, SPACES, to_srgb
from .._numeric.jit import as_read_only
from .._numeric.planes import (
    BLOCK_SIZE,
    LIMIT,
    Source,
    allocate_aligned,
    allocate_scratch,
    read_run,
)
from .._numeric.ranges import BYTE_RANGE, RANGE_ADVICE, DataRange, round_to
from .._numeric.simd import SIMD_WIDTH
from .._validation import ParameterError, ParameterName
from .raster import Raster, flatten_valid_mask, get_compiled_dtype

COLOR_SPACES = (None, "rgb", *SPACES)

_GREY_AS_RGB = "lab of grey"
"""CIELAB with all three planes, so that one grey channel and three equal ones give one model."""
_NO_FEATURES = as_read_only(np.empty((0, 0), np.float32))


@dataclass(frozen=True, eq=False)
class WorkingSpace:
    """How a model's colours and features become the float32 planes that loops read."""

    data_range: DataRange
    name: str | None
    """A perceptual space, or None for the channels as they are."""
    n_colors: int
    """The number of planes that hold colours. The features follow them."""
    n_channels: int
    offsets: np.ndarray
    scale: float
    """With `offsets`, this brings floats of any magnitude to where float32 is precise."""
    brightest: float | None = field(default=None, kw_only=True)
    """The top of the palette in a perceptual space. With None, values clip at white."""

    @classmethod
    def from_raw_channels(
        cls, like: Raster, data_range: DataRange, name: str | None = None
    ) -> WorkingSpace:
        """Take the channels of a raster in the model's units, with no offset or scale."""
        n_colors = like.n_colors * like.uses_colors
        extra_count = 2 * (name == _GREY_AS_RGB)
        name = "lab" if extra_count else name
        n_colors = n_colors + extra_count
        return cls(
            data_range, name, n_colors, like.n_channels + extra_count, np.zeros(n_colors), 1.0
        )

    @classmethod
    def from_sample(cls, sample: Raster, data_range: DataRange, name: str | None) -> WorkingSpace:
        """Choose the space for data like `sample`, which is in the model's units."""
        space = cls.from_raw_channels(sample, data_range, name)
        if not sample.size:
            return space
        if name:
            space = replace(space, brightest=max(space.white, float(sample.colors.max())))
        elif not space.n_colors and sample.features is not None:
            spread = float(np.abs(sample.features).max()) or 1.0
            if not 2**-20 < spread < 2**20:
                space = replace(space, scale=_scale_for(spread, np.dtype(np.float32)))
        elif sample.data.dtype.kind == "f":
            _check_not_fill(sample)
            offsets, spread = _bulk(sample)
            space = replace(space, offsets=offsets, scale=_scale_for(spread, sample.data.dtype))
        if sample.features is not None:
            largest = float(np.abs(sample.features).max())
            if not largest * space.create_source(sample).feature_scale < LIMIT:
                raise ValueError(
                    f"The features reach {largest:g}, which is too far beyond the colours to "
                    "measure distances with. Lower their weight, or scale them."
                )
        return space

    @property
    def white(self) -> float:
        """The value that a perceptual space takes for white."""
        return self.data_range.white or 1.0

    @property
    def black(self) -> np.ndarray:
        """Where the rays of all colours meet as the light fades."""
        black = -self.offsets * self.scale
        if self.name:
            black[0] = -SPACES[self.name].black * SPACES[self.name].after[0].sum()
        return black

    @property
    def is_uint8(self) -> bool:
        """Whether the planes of the model's own dtype are at most three 8-bit channels."""
        is_plain = self.name is None and self.n_colors == self.n_channels <= 3
        return is_plain and self.data_range.dtype == np.uint8

    @property
    def n_planes(self) -> int:
        return max(3, self.n_channels)

    def drop_features(self) -> WorkingSpace:
        return replace(self, n_channels=self.n_colors)

    def create_source(self, raster: Raster) -> Source:
        """Describe a raster to compiled code."""
        factor = self.data_range.get_factor(raster.data_range) if self.n_colors else 1.0
        feature_scale = factor * self.scale
        snap = 0.0
        conversion = np.empty(0, np.float32)
        span = self.data_range.span
        if self.name is not None:
            _check_brightness(raster, self.white / factor)
            conversion = SPACES[self.name].pack(self.white, HEADROOM if self.brightest else 1)
            feature_scale *= SPACES[self.name].white / self.white
        if self.n_colors and raster.extent is not None:
            self._check_reach(raster, factor)
        if span is not None and factor != 1 and self.data_range.dtype.kind != "f":
            # Ties between integer colours must fall the same way for their floats.
            snap = 8 * (span + 1) * self.scale
        stride = raster.data.shape[2]
        n_colors = min(self.n_colors, raster.n_colors)
        is_unscaled = factor * self.scale == 1 and not self.offsets.any()
        is_rgb8 = is_unscaled and raster.data.itemsize == 1 and n_colors == 3 and stride < 5
        offsets = np.zeros((0 if is_rgb8 else BLOCK_SIZE, stride))
        if not is_unscaled:
            offsets[:, :n_colors] = self.offsets[:n_colors] * self.scale
        return Source(
            raw=as_read_only(raster.data.reshape(-1).view(np.uint8)),
            item_size=raster.data.itemsize,
            stride=stride,
            n_colors=n_colors,
            is_grey_space=self.n_colors == 1,
            is_rgb8=is_rgb8,
            offsets=offsets.ravel().astype(np.float32),
            wide_offsets=offsets.ravel(),
            scale=factor * self.scale,
            snap=snap,
            conversion=conversion,
            features=_NO_FEATURES if raster.features is None else as_read_only(raster.features),
            feature_scale=float(feature_scale),
            valid=flatten_valid_mask(raster.valid),
        )

    def _check_reach(self, raster: Raster, factor: float) -> None:
        _check_not_fill(raster)
        for value in raster.extent or ():
            if float(np.abs(value * factor - self.offsets).min()) * self.scale > LIMIT:
                raise _too_far(value)

    def to_planes(self, raster: Raster, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Convert a run of pixels. Zeros follow it, to the end of one more vector."""
        stop = raster.size if stop is None else stop
        source = self.create_source(raster)
        planes = allocate_aligned(self.n_planes, ((stop - start) // SIMD_WIDTH + 2) * SIMD_WIDTH)
        read_run(source, start, stop, *allocate_scratch(source), planes)
        return planes

    def to_points(self, raster: Raster) -> np.ndarray:
        """Convert a raster, with one column for each pixel and no padding."""
        return self.to_planes(raster)[: self.n_channels, : raster.size]

    def from_colors(self, colors: np.ndarray) -> np.ndarray:
        """Convert a table of colours in the model's units, one column for each."""
        data = np.ascontiguousarray(colors, get_compiled_dtype(self.data_range.dtype))[:, None]
        return self.drop_features().to_points(Raster(data, data.shape[2], self.data_range))

    def to_public(self, points: np.ndarray) -> np.ndarray:
        """Undo the offsets and the scale. The result has one row for each point."""
        table = points[: self.n_channels].T.astype(np.float64) / self.scale
        table[:, : self.n_colors] += self.offsets
        return table

    def to_colors(self, points: np.ndarray) -> np.ndarray:
        """Return the colour part of some points, as the model's dtype can hold it."""
        colors = self.to_public(points)[:, : self.n_colors]
        if self.name is not None:
            padded = np.zeros((len(colors), 3))
            padded[:, : self.n_colors] = colors
            top = (self.brightest or self.white) / self.white
            colors = to_srgb(padded, SPACES[self.name], top)[:, : self.n_colors] * self.white
        return round_to(colors, self.data_range.dtype)


def convert_rgb8(colors: np.ndarray, name: str) -> np.ndarray:
    """Convert rows of 8-bit RGB to rows in a perceptual space."""
    return WorkingSpace(BYTE_RANGE, name, 3, 3, np.zeros(3), 1.0).from_colors(colors).T.copy()


def choose_space(sample: Raster, color_space: str | None, is_table: bool = False) -> WorkingSpace:
    """Resolve a `color_space` parameter for data like `sample`."""
    name = resolve_space(sample, sample.data_range, color_space, is_table)
    return WorkingSpace.from_sample(sample, sample.data_range, name)


def resolve_space(
    like: Raster, data_range: DataRange, color_space: str | None, is_table: bool
) -> str | None:
    """Return the perceptual space to use, if any.

    "auto" is CIELAB for RGB or grey values that have a white, and otherwise None.
    """
    n_colors = like.n_colors * like.uses_colors
    white = data_range.white
    low, high = data_range.limits
    if color_space == "auto":
        if white is None or data_range.is_dim:
            return None
        if n_colors == 3 and (data_range.dtype.kind == "u" or not is_table):
            return "lab"
        is_grey = n_colors == like.n_channels == 1 and data_range.span and not is_table
        return _GREY_AS_RGB if is_grey else None
    if color_space not in SPACES:
        return None
    if n_colors not in (1, 3):
        raise ParameterError(
            ParameterName("color_space"),
            f"={color_space!r} needs RGB or grey values, but X has {like.n_channels} other "
            "channels. Set it to None.",
        )
    if white is None:
        raise ParameterError(
            ParameterName("color_space"),
            f"={color_space!r} needs colours from 0 to white, but the values run from {low:g} to "
            f"{high:g}. {RANGE_ADVICE} Otherwise mask any missing pixels, or set it to None.",
        )
    return color_space


def _check_brightness(raster: Raster, white: float) -> None:
    """Refuse a raster so far above `white` that it must be in other units."""
    if raster.data_range.span is None and raster.data_range.limits[1] > HEADROOM * white:
        raise ValueError(
            f"The {raster.dtype} values reach {raster.data_range.limits[1]:g}, but the model was "
            f"fitted on colours from 0 to {white:g}. {RANGE_ADVICE}"
        )


def _bulk(sample: Raster) -> tuple[np.ndarray, float]:
    """Return where each channel's values start, and their spread. Outliers do not count."""
    # A few rows are enough: only the order of magnitude matters.
    colors = np.sort(sample.colors[:: 1 + sample.size // 1024].astype(np.float64), axis=0)
    tail = len(colors) // 100
    usual = float((colors[-1 - tail] - colors[tail]).max())
    if not usual:
        colors = sample.colors.astype(np.float64)
    elif float((colors[-1] - colors[0]).max()) / 64 > usual:
        return colors[tail], usual
    offsets = colors.min(axis=0)
    return offsets, float((colors - offsets).max() or np.abs(offsets).max() or 1.0)


def _scale_for(spread: float, dtype: np.dtype) -> float:
    # A power of two changes no digit.
    return 2.0 ** -max(math.ceil(math.log2(spread)) - 8, -1000 if dtype.itemsize == 8 else -120)


def _check_not_fill(raster: Raster) -> None:
    """Refuse the ends of a float's range, which programs write where a pixel is missing."""
    for value in raster.extent or ():
        if abs(value) > float(np.finfo(raster.data.dtype).max) / 4:
            raise _too_far(value)


def _too_far(value: float) -> ValueError:
    return ValueError(
        f"The value {value:g} is too far out to measure distances to. If it marks missing "
        "pixels, make them NaN or mask them with numpy.ma. Otherwise scale the values."
    )
