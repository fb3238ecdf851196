"""The rule that colour names give: a pixel has the name whose region holds its blurred colour."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._input.raster import Raster
from .._input.source import ImageSource
from .._input.space import WorkingSpace
from .._names.regions import ColorRegions
from .._names.samples import convert_sample, describe_colors, sample_image
from .._numeric.ranges import to_rgb8
from .context import blur_cells
from .rule import StripScorer

_MAX_UNNAMED_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class RegionRule:
    space: WorkingSpace
    regions: ColorRegions
    radius: int
    """1 for a blur of 3 by 3 pixels, or 0."""
    adapts_light: bool
    min_strip_height = 16

    def bind(self, image: ImageSource, is_table: bool) -> Self:
        if is_table:
            return replace(self, radius=0)
        if not self.adapts_light:
            return self
        sample = convert_sample(self.space, sample_image(image))
        return replace(self, regions=self.regions.move_borders(sample, is_one_image=True))

    def check_image(self, image: ImageSource) -> tuple[str, ...]:
        """Return a warning if a large part of the image is near none of the names."""
        table = sample_image(image)
        is_unnamed = self.regions.find_unnamed(convert_sample(self.space, table))
        if is_unnamed.sum() <= _MAX_UNNAMED_SHARE * len(is_unnamed):
            return ()
        listed = describe_colors(to_rgb8(table.colors[is_unnamed], table.data_range), 2)
        return (f"unnamed: {is_unnamed.mean():.0%} of it is near no name, mostly {listed}",)

    def create_scorer(self, raster: Raster, n_jobs: int | None) -> StripScorer:
        raster = raster.drop_features()
        height, width = raster.shape

        def score_strip(rows: slice) -> np.ndarray:
            top, bottom = max(rows.start - self.radius, 0), min(rows.stop + self.radius, height)
            planes = self.space.drop_features().to_planes(raster, top * width, bottom * width)
            planes = planes[:, : (bottom - top) * width].reshape(3, -1, width)
            if self.radius:
                valid = True if raster.valid is None else raster.valid[top:bottom]
                planes = _blur_planes(planes, valid)[:, rows.start - top : rows.stop - top]
            return self.regions.compute_logits(planes)

        return score_strip


def _blur_planes(planes: np.ndarray, valid: np.ndarray | bool) -> np.ndarray:
    """Filter with taps of 1, 2, 1 on each axis, over the valid pixels."""
    # A column of no weight keeps the blur from wrapping around.
    padded = np.empty((4, planes.shape[1], planes.shape[2] + 1), np.float32)
    padded[:3, :, :-1], padded[3, :, :-1], padded[..., -1] = planes, valid, 0
    flat = padded.reshape(4, -1)
    blurred = blur_cells(flat[:3], flat[3], 1, padded.shape[2])
    return blurred.reshape(padded[:3].shape)[..., :-1]
