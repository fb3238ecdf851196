"""Bind an estimator, a pipeline or a search to an image."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._files.image import ImageFile, as_image_file
from .._input.images import is_file_or_pillow
from .._input.inputs import (
    expand_paths,
    is_collection,
    open_file,
    read_files,
    read_input,
    require_images,
)
from .._input.pixels import Pixels, split_labels
from .._input.raster import Raster
from .._input.source import ImageSource, Tile
from .._numeric.labels import count_labels, to_keys
from .._numeric.ranges import DataRange, get_full_scale
from .strips import Weigher, match_channels

type Purpose = Literal["predict", "transform", "score", "measure"]
"""What labels are for. They are those of ``predict``, or those that ``transform`` paints. To score
or measure they are classes, even for regions, and to measure they come with any runner-ups."""


class Segmentation(NamedTuple):
    """One image or tile, and its labels under a model."""

    raster: Raster
    labels: np.ndarray
    palette: np.ndarray
    data_range: DataRange
    """The data range of `palette`."""
    names: np.ndarray | None = None
    """The value that each label stands for, if the model has ``classes_``."""
    has_alpha: bool = False
    """Whether the last column of `palette` is alpha."""
    runner_ups: np.ndarray | None = None
    """Where a classifier is uncertain, 1 plus the second most likely label. Elsewhere 0."""
    max_unsure_share: float = 1.0
    """With a higher share of pixels that have a runner-up, the image gets a warning."""
    warnings: tuple[str, ...] = ()
    """Warnings about the reliability of the whole image's labels."""
    given_entries: np.ndarray | None = None
    """The 8-bit RGBA entries of a given palette. A written file keeps their indices."""
    weigh: Weigher | None = None

    @property
    def classes(self) -> list[Any]:
        return to_keys(np.arange(len(self.palette)) if self.names is None else self.names)

    @property
    def weights(self) -> np.ndarray | None:
        """How much each pixel counts in any share, if that is not 1."""
        return self.weigh(self.raster, None) if self.weigh else None

    def count_pixels(self) -> np.ndarray:
        return count_labels(self.labels.ravel(), len(self.palette), self.weights)

    def crop_halo(self, tile: Tile) -> Segmentation:
        runner_ups = None if self.runner_ups is None else self.runner_ups[tile.core]
        raster = self.raster.drop_features().crop(tile.core)
        return self._replace(raster=raster, labels=self.labels[tile.core], runner_ups=runner_ups)

    def convert_palette(self) -> np.ndarray:
        """Return the palette in the raster's own channels, range and dtype."""
        palette = match_channels(self.palette, self.raster)
        return self.raster.convert_palette(palette, self.data_range).astype(self.raster.dtype)

    def get_display_palette(self) -> np.ndarray:
        """Return the palette unchanged if it is 8-bit, and otherwise scaled from 0 to 1."""
        black, white = self.data_range.display_limits
        if self.palette.dtype == np.uint8 and white == 255:
            return self.palette
        scaled = (self.palette.astype(np.float64) - black) / (white - black or 1)
        if self.has_alpha:
            scaled[:, -1] = self.palette[:, -1] / get_full_scale(self.palette.dtype)
        return scaled.clip(0, 1)


@dataclass(frozen=True)
class BoundModel:
    """A model that is ready to label all tiles of one image alike."""

    image: ImageSource
    template: Segmentation
    """What all tiles' results share. Its raster and labels mean nothing."""
    label_tile: Callable[[Raster], Any]
    """Returns the labels, or a tuple of them and the runner-ups."""
    halo_width: int = 0
    n_jobs: int | None = None
    takes_known_labels: bool = True
    """Whether labels that ``predict`` gave earlier may stand in for those of `label_tile`."""

    @classmethod
    def from_result(cls, result: Segmentation) -> BoundModel:
        """Wrap the result of a model that needs the whole image."""
        return cls(result.raster, result, lambda raster: result.labels, takes_known_labels=False)

    def predict_tile(self, raster: Raster) -> Segmentation:
        result = self.label_tile(raster)
        labels, runner_ups = (
            result if isinstance(result, tuple) else (result, self.template.runner_ups)
        )
        return self.template._replace(raster=raster, labels=labels, runner_ups=runner_ups)

    def predict(self) -> Segmentation:
        return self.predict_tile(self.image.load(self.n_jobs))

    def map_tiles[Result](
        self, function: Callable[[Tile, Segmentation], Result], halo_width: int = 0
    ) -> Iterator[Result]:
        """Call `function` on the result of each tile, whose labels are valid in `halo_width`."""
        return self.image.map_tiles(
            lambda tile, raster: function(tile, self.predict_tile(raster)),
            "label",
            self.halo_width + halo_width,
            self.n_jobs,
        )

    def count_pixels(self) -> np.ndarray:
        return reduce(np.add, self.map_tiles(lambda t, result: result.crop_halo(t).count_pixels()))


def bind_model(model: Any, X: Any, purpose: Purpose = "predict") -> Iterator[BoundModel]:
    """Bind a model to each image of `X`. A tiled image stays so if all the steps allow that.

    An estimator of ours has ``__colorseg_bind__(X, purpose)``, which does the same for itself.
    Any other needs ``predict`` and ``palette_``.
    """
    *steps, final_step = list_steps(model)
    X = open_for_model(model, X)
    X = transformed = read_files(X) if steps and is_collection(X) else X
    keeps_pixels = True
    for step in steps:
        transformed = step.transform(transformed)
        keeps_pixels &= isinstance(transformed, Pixels) and transformed.is_tiled
    if hasattr(final_step, "__colorseg_bind__"):
        models = final_step.__colorseg_bind__(transformed, purpose)
    else:
        models = _bind_foreign_model(final_step, transformed)
    if keeps_pixels:
        return iter(models)
    return map(_restore_image, models, read_input(X, allows_windows=True).images, strict=True)


def bind_image(model: Any, image: Any, purpose: Purpose = "predict") -> BoundModel:
    image = open_for_model(model, image)
    if getattr(image, "layout", None) == "table" or (type(image) is np.ndarray and image.ndim == 2):
        require_images(read_input(image), "This")
    first, *others = bind_model(model, image, purpose)
    if others:
        raise ValueError(f"Pass one image, not {1 + len(others)}.")
    return first


def segment(model: Any, X: Any, purpose: Purpose = "predict") -> list[Segmentation]:
    """Apply a model to each image of `X`, in memory."""
    X = read_files(add_file_options(model, X))
    return [bound.predict() for bound in bind_model(model, X, purpose)]


def segment_image(model: Any, image: Any, purpose: Purpose = "predict") -> Segmentation:
    return bind_image(model, read_files(add_file_options(model, image)), purpose).predict()


def open_for_model(model: Any, X: Any, allows_frames: bool = False) -> Any:
    """Open the files in `X` as the model's training files were. A large one stays on disk."""
    X = add_file_options(model, X)
    return open_file(X, allows_frames=allows_frames) if is_file_or_pillow(X) else X


def add_file_options(model: Any, X: Any) -> Any:
    """Attach the model's training read options (bands, stored values) to the files in `X`."""
    X = expand_paths(X)
    step = get_final_step(model)
    bands = getattr(step, "bands_", None)
    as_stored = getattr(step, "reads_stored_values_", False)
    if (bands or as_stored) and is_collection(X):
        return [add_file_options(step, image) for image in X]
    if not ((bands or as_stored) and is_file_or_pillow(X)):
        return X
    has_bands = isinstance(X, ImageFile) and X.bands is not None
    return as_image_file(X, bands=None if has_bands else bands, as_stored=as_stored or None)


def list_steps(model: Any) -> list[Any]:
    """Unwrap searches, frozen estimators and pipelines."""
    if isinstance(model, FrozenEstimator):
        return list_steps(model.estimator)
    if hasattr(model, "best_estimator_"):
        return list_steps(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [model]
    earlier = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    return [*earlier, *list_steps(model[-1])]


def get_final_step(model: Any) -> Any:
    return list_steps(model)[-1]


def create_template(model: Any, names: np.ndarray | None = None, **fields: Any) -> Segmentation:
    """Describe the classes of a model that has ``palette_``, and perhaps ``data_range_``."""
    step = get_final_step(model)
    if not hasattr(step, "palette_"):
        raise NotFittedError(
            f"{type(step).__name__} has no palette_. Fit it first, wrap a scikit-learn "
            "clusterer in PerPixel, or take one of PerImage's estimators_."
        )
    palette = np.asarray(step.palette_)
    data_range = getattr(step, "data_range_", None) or DataRange.infer(palette, palette.dtype, True)
    fields = {"raster": None, "labels": None, "palette": palette} | fields
    return Segmentation(data_range=data_range, names=names, **fields)


def check_labels(labels: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Raise ValueError for labels outside the palette, because kernels index with them."""
    if labels.min() < -1 or labels.max() >= len(palette):
        raise ValueError(
            f"The labels run from {labels.min()} to {labels.max()}, but the model's palette_ has "
            f"{len(palette)} colours."
        )
    return labels


def _bind_foreign_model(estimator: Any, X: Any) -> Iterable[BoundModel]:
    template = create_template(estimator)
    pixels = read_input(X)
    for raster, labels in zip(
        pixels.rasters, split_labels(estimator.predict(X), pixels), strict=True
    ):
        labels = check_labels(labels, template.palette)
        yield BoundModel.from_result(template._replace(raster=raster, labels=labels))


def _restore_image(bound: BoundModel, image: ImageSource) -> BoundModel:
    """Attach results to a pipeline's input, since a step may repaint or flatten an image."""
    result = bound.predict()
    raster = image.load()
    labels = result.labels.reshape(raster.shape)
    labels = labels if raster.valid is None else np.where(raster.valid, labels, np.int32(-1))
    runner_ups = None if result.runner_ups is None else result.runner_ups.reshape(raster.shape)
    return BoundModel.from_result(
        result._replace(raster=raster, labels=labels, runner_ups=runner_ups)
    )
