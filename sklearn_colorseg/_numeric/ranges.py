"""The data range: which value of an image is white, and how to convert between ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

_OVERSHOOT = 0.5
"""Resampling and noise can exceed black and white by this share of white."""
_SENSOR_BITS = (8, 10, 12, 14, 16)
_OUTLIER_SHARE = 0.001
# A timestamp or a label is drawn at the dtype's maximum, whatever the sensor's depth.
_MAX_OVERLAY_SHARE, _MAX_OVERLAY_EDGE_SHARE = 0.25, 0.01
_DIMMEST_PEAK = 1 / 64
_MIN_PEAK_FOR_255 = 32
"""Floats that peak between 1.5 and this value have no inferable white."""

RANGE_ADVICE = (
    "State the value of white with Pixels.from_image(image, data_range=...) or --data-range."
)


@dataclass(frozen=True)
class DataRange:
    """The dtype of some colours, and their value of white."""

    dtype: np.dtype
    white: float | None
    source: Literal["declared", "inferred", "measured"] = "declared"
    """An option, metadata or uint8 declares white. Measurements, such as signed bands, are
    never rescaled, and any white of theirs serves only colour conversion."""
    keeps_values: bool = False
    """Whether values of the same kind of dtype stay unscaled, as table rows and tiles require."""
    limits: tuple[float, float] = (0.0, 0.0)
    """The 1st and 99.9th percentiles of the values, if white was not declared."""

    @classmethod
    def infer(cls, colors: np.ndarray, dtype: np.dtype, is_table: bool = False) -> DataRange:
        """Infer the lowest standard white that covers a sample of colours, ignoring outliers."""
        if dtype.kind in "bu" and dtype.itemsize == 1:
            return cls(dtype, get_full_scale(dtype))
        values = np.sort(colors, axis=None)
        low = float(values[len(values) // 100]) if len(values) else 0.0
        positive = values[np.searchsorted(values, 0, "right") :]
        outlier_count = int(_OUTLIER_SHARE * len(positive))
        overlay_count = int(np.count_nonzero(positive == 65535))
        if overlay_count <= _MAX_OVERLAY_SHARE * len(positive):
            edge_count = min(overlay_count, int(_MAX_OVERLAY_EDGE_SHARE * len(positive)))
            outlier_count += overlay_count + edge_count
        inliers = positive[: len(positive) - outlier_count]
        high = float(inliers[-1]) if len(inliers) else 0.0
        white = _infer_white(inliers, dtype) if low >= -_OVERSHOOT * high / 2 else None
        is_bit_depth = dtype.kind == "u" or (
            white in (1, 255) and not (is_table and dtype.kind == "i")
        )
        return cls(dtype, white, "inferred" if is_bit_depth else "measured", is_table, (low, high))

    @classmethod
    def combine(cls, ranges: Sequence[DataRange]) -> DataRange:
        """Choose the range in which one model holds the colours of several images."""

        def get_sort_key(item: DataRange) -> tuple[object, ...]:
            precision = item.dtype.kind == "f", get_full_scale(item.dtype), item.dtype.itemsize
            return item.span is None, *precision, item.white or np.inf, item.limits[1]

        widest = max(ranges, key=get_sort_key)
        return (
            widest if widest.dtype.isnative else replace(widest, dtype=widest.dtype.newbyteorder())
        )

    @property
    def span(self) -> float | None:
        """White, unless the values are measurements."""
        return None if self.source == "measured" else self.white

    @property
    def is_dim(self) -> bool:
        """Whether floats stay so far under white that they are more likely measurements."""
        return self.dtype.kind == "f" and 0 < self.limits[1] < (self.white or 0) * _DIMMEST_PEAK

    @property
    def display_limits(self) -> tuple[float, float]:
        """The values to show as black and white. Reflectance would otherwise be too dark."""
        low, high = self.limits
        is_reflectance = self.source == "inferred" and self.dtype.kind == "f" and 0 < high < 0.5
        if self.span and not is_reflectance:
            return 0.0, self.span
        return (0.0 if self.white else min(low, 0.0)), high or 1.0

    def widen(self, other: DataRange) -> DataRange:
        """Return the range that also holds a further part of the same image."""
        if (
            self.source == "declared"
            or other.source == "declared"
            or not self._has_similar_dtype(other)
        ):
            return self
        wider = other if self.limits == (0, 0) else DataRange.combine([self, other])
        # By itself, a dark part of an image that has a white looks like measurements.
        is_inside = self.span and 0 <= other.limits[0] <= other.limits[1] <= self.span
        wider = self if other.limits == (0, 0) or (is_inside and other.span is None) else wider
        return replace(wider, dtype=self.dtype, keeps_values=self.keeps_values)

    def is_shared_with(self, other: DataRange) -> bool:
        """Return whether `other` takes this range, since a dark image looks like fewer bits."""
        is_same_dtype = (
            other.dtype.kind == self.dtype.kind == "u"
            and other.dtype.itemsize == self.dtype.itemsize
        )
        return is_same_dtype and other.source == "inferred"

    def get_factor(self, other: DataRange) -> float:
        """Return the factor that converts values from the `other` range to this one."""
        is_similar = self._has_similar_dtype(other)
        if self.white is None or self.is_shared_with(other):
            return 1.0
        if self.span is None:  # Only 8-bit values and fractions are rescaled to measurements.
            return self.white / other.span if other.span in (1, 255) and not is_similar else 1.0
        if other.span is None:
            is_inside = other.limits[0] >= -self.white * _OVERSHOOT
            is_inside &= other.limits[1] <= self.white * (1 + _OVERSHOOT)
            if is_similar or (other.dtype.kind == "i" and is_inside):
                return 1.0
            raise ValueError(
                f"The {other.dtype} values run from {other.limits[0]:g} to {other.limits[1]:g}, "
                f"so their white is unknown, and the model was fitted on {self.dtype} "
                f"colours from 0 to {self.white:g}. {RANGE_ADVICE}"
            )
        is_part = other.keeps_values or (self.keeps_values and other.source != "declared")
        return 1.0 if is_similar and is_part else self.white / other.span

    def _has_similar_dtype(self, other: DataRange) -> bool:
        """Return whether both dtypes are floats, both are 8-bit, or both are wider integers."""
        kinds = {(item.dtype.kind in "ui", item.dtype.kind == "b") for item in (self, other)}
        return len(kinds) == 1 and (self.dtype == np.uint8) == (other.dtype == np.uint8)


def describe_range_mismatch(image: DataRange, model: DataRange) -> tuple[str, ...]:
    """Return a warning if an image does not fit the range that it shares, or is rescaled."""
    if image.source != "inferred" or not (image.white and model.white):
        return ()
    if model.is_shared_with(image):
        peak = image.limits[1]
        is_dark = 0 < peak < model.white / 16 and image.white < model.white
        if not (is_dark or peak > 1.01 * model.white):
            return ()
        text = f"its values reach {peak:g}, where the model's data range is 0 to {model.white:g}"
    elif abs(model.get_factor(image) - 1) < 0.01 or 255 != image.white > 0.99 * get_full_scale(
        image.dtype
    ):
        return ()
    else:
        text = f"data range taken as 0 to {image.white:g}, where the model has {model.white:g}"
    return (f"{text}. If it has another white, give that as data_range or --data-range",)


def _infer_white(sorted_values: np.ndarray, dtype: np.dtype) -> float | None:
    """Return the lowest standard white for sorted, positive values."""
    if not len(sorted_values):
        return get_full_scale(dtype)
    high = float(sorted_values[-1])
    if dtype.kind == "f" and high <= 1 + _OVERSHOOT:
        return 1.0
    if dtype.kind != "u" and high <= 255 * (1 + _OVERSHOOT):
        return 255.0 if dtype.kind == "i" or high >= _MIN_PEAK_FOR_255 else None
    for bit_count in _SENSOR_BITS:
        if high < 2**bit_count:
            step = 2 ** (bit_count - 8)  # Left-shifted 8-bit values peak at 255 * step.
            is_shifted = not (sorted_values[:: 1 + len(sorted_values) // 1024] % step).any()
            return 255.0 * step if is_shifted else 2.0**bit_count - 1
    return get_full_scale(dtype) if dtype.kind == "u" else None


def get_full_scale(dtype: np.dtype) -> float:
    """Return a dtype's opaque alpha value. Signed integers are read as 8-bit values."""
    if dtype.kind == "u":
        return float(np.iinfo(dtype).max)
    return 255.0 if dtype.kind == "i" else 1.0


BYTE_RANGE = DataRange(np.dtype(np.uint8), 255)


def round_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest values that `dtype` can hold."""
    if dtype.kind == "f":
        max_value = min(np.finfo(dtype).max, np.finfo(np.result_type(values, np.float16)).max)
        return values.clip(-max_value, max_value).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # The greatest 64-bit integers round up as floats, and would then wrap around.
    return np.rint(values).clip(low, np.nextafter(high + 1.0, 0)).astype(dtype)


def to_rgb8(colors: np.ndarray, data_range: DataRange | None = None) -> np.ndarray:
    """Convert colours along the last axis for display. Only the first three bands are used."""
    rgb = colors[..., [0, 1, 2] if colors.shape[-1] >= 3 else [0, 0, 0]]
    data_range = data_range or DataRange.infer(rgb[np.isfinite(rgb)], colors.dtype)
    black, white = data_range.display_limits
    if rgb.dtype == np.uint8 and white == 255:
        return rgb
    scaled = (np.nan_to_num(rgb.astype(np.float64)) - black) * (255 / (white - black or 1))
    return round_to(scaled, np.dtype(np.uint8))


def format_hex_colors(palette: np.ndarray, data_range: DataRange | None = None) -> list[str]:
    return ["#" + bytes(color).hex() for color in to_rgb8(palette, data_range).tolist()]
