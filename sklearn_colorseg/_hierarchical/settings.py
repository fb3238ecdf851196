"""The estimator's parameters, in the form that the algorithms use."""

from dataclasses import dataclass

MAX_CLASSES = 4096
# Within this range, the bin coordinates of any valid input fit in float32.
BIN_WIDTH_RANGE = 1e-15, 1e15


@dataclass(frozen=True)
class Settings:
    """Validated parameters, with "auto" resolved or replaced by None."""

    n_clusters: int | None
    min_peak_share: float
    spatial_weight: float | None
    radius: int
    neighborhood: str
    is_euclidean: bool
    bin_width: float | None
    merge_threshold: float | None
    decides_by_color: bool
    n_jobs: int | None

    @property
    def merges_or_splits(self) -> bool:
        """Whether the peak kernels are merged or split to form the classes."""
        return bool(self.merge_threshold or self.n_clusters)
