"""The default decision rule: label each pixel by its colour and its own neighbours."""

from dataclasses import dataclass, replace

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.moments import compute_norms, transform
from .._prediction.strips import StripLabeler, look_up_labels
from .gaussians import PINNED_ENERGY, Gaussians
from .voting import label_rows

# Divides a pinned class's standard deviation, so that it does not empty nearby classes.
_PINNED_WHITENER_SCALE = 8


@dataclass(frozen=True, eq=False)
class PixelRule:
    """A Gaussian for each class, and a vote among each pixel's neighbours."""

    space: WorkingSpace
    palette: np.ndarray
    centers: np.ndarray
    classes: Gaussians
    spatial_weight: float = 0.0
    radius: int = 0
    neighborhood: str = "tent"
    label_map: np.ndarray | None = None
    """The label of each of `classes`, after sorting by population."""

    @property
    def halo_width(self) -> int:
        return self.radius if self.spatial_weight else 0

    def create_labeler(self, raster: Raster) -> StripLabeler:
        source = self.space.create_source(raster)
        window = self.spatial_weight, self.radius, self.neighborhood

        def label_strip(rows: slice, labels: np.ndarray) -> None:
            label_rows(source, raster.shape, rows, self.classes, *window, labels)
            if self.label_map is not None:
                look_up_labels(labels, self.label_map)

        return label_strip

    def score_classes(self, raster: Raster, rows: slice, labels: np.ndarray) -> np.ndarray:
        """Write the labels of some rows, and return 1 minus each class's distance to each pixel."""
        distances = np.empty((len(self.classes.means), len(labels)), np.float32)
        window = self.spatial_weight, self.radius, self.neighborhood
        source = self.space.create_source(raster)
        label_rows(source, raster.shape, rows, self.classes, *window, labels, distances)
        scores = np.full((len(self.palette), len(labels)), 1e-12, np.float32)
        # Classes that share a label take their best score, as `predict` does.
        for index, plane in enumerate(1 - distances):
            best = scores[index if self.label_map is None else self.label_map[index]]
            np.maximum(best, plane, out=best)
        return scores

    def drop_neighbors(self) -> PixelRule:
        return replace(self, spatial_weight=0.0)

    def reorder(self, order: np.ndarray, label_map: np.ndarray) -> PixelRule:
        # `classes` is unchanged, because every class contributes to each membership.
        return replace(
            self, palette=self.palette[order], centers=self.centers[:, order], label_map=label_map
        )

    def pin_classes(self, labels: np.ndarray, points: np.ndarray, colors: np.ndarray) -> PixelRule:
        """Move each class in `labels` to its nearest unused point, so that it is not empty."""
        rule = replace(
            self,
            palette=self.palette.copy(),
            centers=self.centers.copy(),
            classes=Gaussians(*(array.copy() for array in self.classes)),
        )
        classes = rule.classes
        is_available = np.ones(points.shape[1], bool)
        for mean in classes.means[classes.is_pinned]:
            is_available &= (points != mean[:, None]).any(axis=0)
        for label in labels:
            if not is_available.any():
                break
            distances = compute_norms(
                transform(classes.whiteners[label], points - classes.means[label, :, None])
            )
            nearest = np.where(is_available, distances, np.inf).argmin()
            classes.means[label] = rule.centers[:, label] = points[:, nearest]
            classes.offsets[label] = PINNED_ENERGY
            classes.whiteners[label] *= _PINNED_WHITENER_SCALE
            rule.palette[label] = colors[nearest]
            is_available &= (points != points[:, [nearest]]).any(axis=0)
        return rule
