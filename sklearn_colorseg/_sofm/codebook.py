"""The quantizer's fitted model: a palette, and the neurons that choose from it."""

from dataclasses import dataclass, replace

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.nearest import assign
from .._numeric.ranges import get_full_scale
from .._prediction.strips import LUMA_WEIGHTS, StripLabeler, look_up_labels
from .alpha import AlphaSpace, is_translucent
from .mapping import create_nearest_labeler
from .training import check_magnitude


@dataclass(frozen=True, eq=False)
class Codebook:
    """Neurons and their colours. Each pixel takes the colour of the nearest neuron."""

    space: WorkingSpace
    palette: np.ndarray
    centers: np.ndarray
    has_given_colors: bool = False
    halo_width: int = 0

    @property
    def has_alpha(self) -> bool:
        return isinstance(self.space, AlphaSpace)

    def create_labeler(self, raster: Raster) -> StripLabeler:
        if not self.has_alpha:
            return create_nearest_labeler(self.space, self.centers, raster)
        # Opaque pixels, usually the majority, use the fast labeler on the opaque entries.
        opaque_indices = self.get_opaque_indices()
        width = raster.shape[1]
        label_opaque = self.take(opaque_indices).drop_alpha().create_labeler(raster)

        def label_strip(rows: slice, labels: np.ndarray) -> None:
            translucent = np.flatnonzero(is_translucent(raster, rows))
            if len(translucent) < len(labels):
                label_opaque(rows, labels)
                look_up_labels(labels, opaque_indices)
            if len(translucent):
                planes = self.space.to_planes(raster.take(translucent + rows.start * width))
                labels[translucent] = assign(planes, len(translucent), self.centers)[0]

        return label_strip

    def drop_neighbors(self) -> Codebook:
        return self

    def take(self, indices: np.ndarray) -> Codebook:
        return replace(self, palette=self.palette[indices], centers=self.centers[:, indices])

    def compute_lightness(self) -> np.ndarray:
        """Return each entry's luma (its channel sum if not RGB), as a sort key."""
        colors = self.drop_alpha().palette
        n_colors = colors.shape[1]
        return colors @ (LUMA_WEIGHTS if n_colors == 3 else np.ones(n_colors))

    def get_opaque_indices(self) -> np.ndarray:
        """Return the indices of the opaque entries or, if there are none, the most opaque."""
        alphas = self.palette[:, -1]
        return np.flatnonzero(alphas >= min(alphas.max(), get_full_scale(alphas.dtype)))

    def drop_alpha(self) -> Codebook:
        if not isinstance(self.space, AlphaSpace):
            return self
        centers = np.delete(self.centers, self.space.alpha_plane, axis=0)
        return replace(self, space=self.space.opaque, palette=self.palette[:, :-1], centers=centers)

    def to_channel_space(self) -> Codebook:
        """Return a codebook on the raw channels, without features or a perceptual space."""
        colors = self.drop_alpha().palette
        data_range = self.space.data_range
        space = WorkingSpace.from_sample(
            Raster(colors[:, None], colors.shape[1], data_range), data_range, None
        )
        space = AlphaSpace.from_opaque(space) if self.has_alpha else space
        return replace(self, space=space, centers=space.from_colors(self.palette))


def build_exact_codebook(space: WorkingSpace, colors: np.ndarray) -> Codebook:
    """Build a codebook whose palette is exactly `colors`."""
    centers = space.from_colors(colors)
    check_magnitude(centers)
    return Codebook(space, colors, centers)
