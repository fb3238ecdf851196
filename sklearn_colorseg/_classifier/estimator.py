"""The classifier as a scikit-learn estimator."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.channels import ChannelsMixin
from .._base.labeling import adapt_model_to_layout, label_images, label_raster, split_into_strips
from .._base.measuring import compute_mean_iou, tabulate_shares
from .._base.probabilities import compute_probabilities
from .._base.segmenter import BoundModel, Segmentation, add_file_options
from .._base.summary import InputSpec, summarize
from .._base.tiling import check_one_image, crop_result, map_segmentation, open_for_estimator
from .._files.image import ImageFile
from .._files.mask_names import check_consistent_mask_values
from .._input.chunked import ChunkedImage
from .._input.class_names import Names, apply_names, check_names, check_names_fit
from .._input.inputs import is_collection, list_images, read_input, read_pixels, read_weights
from .._input.masks import count_overlaps, labels_to_mask, lazy_labels_to_mask, to_keys
from .._input.pixels import Data, Pixels, get_prototype, restore_layout
from .._input.raster import Raster
from .._input.sampling import draw_seed
from .._input.space import COLOR_SPACES, WorkingSpace
from .._input.tiled import Tile
from .._numeric.ranges import DataRange, describe_range_mismatch
from .._numeric.threads import map_on_threads, single_threaded_blas
from .._validation import (
    ParameterError,
    ParameterName,
    check_flag,
    check_n_jobs,
    check_number,
    check_option,
    check_seed,
)
from .color_names import NameReferences, make_training_set
from .examples import Examples, ExampleSummarizer
from .learning import learn_rule
from .light import LightEstimate
from .rule import MAX_RADIUS, LearnedRule
from .targets import read_targets, sort_labels


class PixelClassifier(ChannelsMixin, ClassifierMixin, BaseEstimator):
    """Learn to label pixels from a few masks, strokes or colour names.

    A small network gives each colour its memberships. Each class then weighs the pixel's
    own memberships, their means in three windows, and the pixel's contrast with those
    windows. That is the clusterer's decision, with classes and weights that are learned.
    Each image's exposure and colour cast are corrected first.

    Read more in :doc:`/classifier`.

    Parameters
    ----------
    radius : int, default=32
        How far away a pixel can change a label, up to 50 pixels. The other windows reach a
        quarter and a sixteenth as far. 0 goes by colour alone, as do the rows of a table.
    color_space : {"auto", None, "rgb", "lab", "oklab"}, default="auto"
        "auto" is CIELAB for an RGB image or a table of unsigned RGB values, and otherwise
        None. None and "rgb" take the channels as they are.
    names : dict, default=None
        A name for each of the masks' values. Values that share a name are one class, and
        any other is named by its value. A key may match no value only if all have names.
    colors : dict, default=None
        A rough colour, or a list of them, for each name, as in
        ``{"plant": "green", "soil": "brown"}``. :meth:`fit` then needs no masks: it clusters
        about a dozen of the images, and learns from the classes that match the names.
    adapt_light : bool, default=True
        Whether to correct each image's exposure and colour cast, and to tolerate shadow. Use
        False for calibrated data. Tables, and bands that have no white, are never corrected.
    n_jobs : int, default=None
        The number of threads. None is all cores, or a parallel search's share of them.
        It never changes the result.
    random_state : int, RandomState or None, default=0
        Decides which pixels are sampled. The order of the images never matters.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or (n_classes, 3)
        The masks' values or colours, or their `names`, in sorted order.
    palette_ : ndarray of shape (n_classes, n_colors)
        The mean colour of each class's labelled pixels, in the input's units and dtype.
    rule_ : object
        The learned weights. :func:`io.save_model` keeps them, and their form is private.
    bands_ : list of int or None
        The bands that ``colorseg train --bands`` or an :class:`~io.ImageFile` chose. Files
        that are given by their paths are read with them.
    class_order_ : ndarray of shape (n_classes,)
        The indices of `classes_` in the order of `names`, which tables and written masks follow.
    data_range_ : object
        The range of `palette_`. ``data_range_.white`` is its value of white, or None.
    reads_stored_values_ : bool
        True for a version 1 model file, which ignores a map's band order, scale and offset.
    n_features_in_ : int
        The number of channels, with features and without alpha.
    feature_names_in_ : ndarray of str
        The column names, if the input was a DataFrame.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> image, mask = make_seedlings()
    >>> classifier = PixelClassifier(names={True: "plant", False: "soil"}).fit(image, mask)
    >>> other, truth = make_seedlings(random_state=1)
    >>> f"{classifier.cover(other)['plant'][0]:.1%} found, {truth.mean():.1%} true"
    '5.0% found, 5.0% true'
    """

    rule_: LearnedRule
    bands_: list[int] | None

    def __init__(
        self,
        *,
        radius: int = 32,
        color_space: str | None = "auto",
        names: Mapping[Any, str] | None = None,
        colors: Mapping[str, Any] | None = None,
        adapt_light: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.radius = radius
        self.color_space = color_space
        self.names = names
        self.colors = colors
        self.adapt_light = adapt_light
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the classes of the masks, or those of `colors`.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels.
        y : array, path or list of them, default=None
            None with `colors`. Otherwise a mask for each image, with up to 256 labels:
            booleans, integers, strings or colours. Negative, NaN, empty and masked values
            mean unknown, so a few strokes are enough.
        sample_weight : array-like, default=None
            A weight for each pixel, laid out like the masks or flat.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.check_parameters()
        if self.colors is not None:
            if y is not None or sample_weight is not None:
                raise ParameterError(
                    ParameterName("colors"),
                    " takes the place of masks, so pass no y or sample_weight.",
                )
            read = partial(read_input, n_jobs=self.n_jobs, allows_windows=True)
            fit_to_names(self, list_images(X), read)
            return self
        data = read_input(X, self.n_jobs)
        input_spec, parts = self._gather_examples(data, y, sample_weight, self.names)
        if isinstance(data, Pixels):  # A chunk of a mask may lack any value.
            check_consistent_mask_values(
                {values for part in parts for values in part.values_by_mask}, self.names or ()
            )
        self._train_model(input_spec, parts, self.names, sample_weight is not None)
        self._record_input(X, data)
        return self

    def _record_input(self, X: Any, data: Data) -> None:
        files = [file for file in (X if is_collection(X) else [X]) if isinstance(file, ImageFile)]
        bands = {tuple(file.bands or ()) for file in files}
        self.bands_ = (list(bands.pop()) or None) if len(bands) == 1 else None
        self._check_channels(X, get_prototype(data).n_channels, reset=True)

    def _gather_examples(
        self, data: Data, y: Any, sample_weight: Any, names: Names
    ) -> tuple[InputSpec, list[Examples]]:
        """Sample each image by itself, so that their order changes nothing."""
        input_spec, masks = (
            InputSpec.from_data(data, self.color_space),
            read_targets(y, data, names),
        )
        weights, seed = read_weights(sample_weight, data), draw_seed(self.random_state)
        images: Iterable[Data] = [data]
        if isinstance(data, Pixels):
            images = (Pixels((raster,), data.layout) for raster in data.rasters)
        summarizer = ExampleSummarizer(input_spec, self._get_radii(input_spec), names, len(weights))
        return input_spec, [
            summarize(
                summarizer,
                image,
                [own_weights],
                np.random.default_rng(seed),
                self.n_jobs,
                masks=[mask],
            )
            for image, own_weights, mask in zip(images, weights, masks, strict=True)
        ]

    def _train_model(
        self, input_spec: InputSpec, parts: list[Examples], names: Names, is_weighted: bool = False
    ) -> None:
        radii, parts = self._get_radii(input_spec), sorted(parts, key=Examples.compute_digest)
        summarizer = ExampleSummarizer(input_spec, radii, names, len(parts))
        rng = np.random.default_rng(draw_seed(self.random_state))
        examples = parts[0] if len(parts) == 1 else summarizer.merge_summaries(parts, rng)
        check_names_fit(names, set().union(*examples.values_by_mask), examples.by_label)
        classes, samples = sort_labels(examples.by_label, examples.dtypes, is_weighted)
        with single_threaded_blas:
            self.rule_ = learn_rule(
                samples, examples.unknown, input_spec, radii, rng if self.adapt_light else None
            )
        given = list(dict.fromkeys((names or {}).values()))
        ranks = [given.index(name) if name in given else len(given) for name in to_keys(classes)]
        self.classes_, self.class_order_ = classes, np.argsort(ranks, kind="stable")
        self.reads_stored_values_ = False

    def _get_radii(self, input_spec: InputSpec) -> tuple[int, ...]:
        radius = 0 if input_spec.is_table else int(self.radius)
        return tuple(sorted({round(radius / divisor) for divisor in (1, 4, 16)} - {0}))

    @property
    def data_range_(self) -> DataRange:
        return self.rule_.space.data_range

    @property
    def palette_(self) -> np.ndarray:
        return self.rule_.palette.copy()

    def predict(self, X: Any, *, gains: Any = None) -> Any:
        """Return a mask for each image.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels, with the channels that the fit had.
        gains : array-like of shape (n_colors,), default=None
            The result of :meth:`estimate_gains` for the whole image, if `X` is a tile of it.
            None estimates them from each image.

        Returns
        -------
        ndarray or list of ndarray
            Values from `classes_`. An image with masked pixels gives a masked array, or a
            DataArray with NaN. A dask array gives a lazy one, where such pixels are -1 or an
            empty string.
        """
        data = self._read_fitted(X)
        pairs = self._adapt_to_each(data, gains)
        labels = [one for rule, image in pairs for one in label_images(rule, image, self.n_jobs)]
        if isinstance(data, ChunkedImage):
            return restore_layout(
                [lazy_labels_to_mask(labels[0], self.classes_, data.may_have_nodata)], data
            )
        return restore_layout([labels_to_mask(one, self.classes_) for one in labels], data)

    def predict_proba(self, X: Any, *, gains: Any = None) -> Any:
        """Give every pixel the probability of each class.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels, with the channels that the fit had.
        gains : array-like of shape (n_colors,), default=None
            The result of :meth:`estimate_gains` for the whole image, if `X` is a tile of it.
            None estimates them from each image.

        Returns
        -------
        ndarray or list of ndarray
            The classes are along the last axis, in float32. Masked pixels get NaN.
        """
        data = self._read_fitted(X)
        pairs = self._adapt_to_each(data, gains)
        results = [one for pair in pairs for one in compute_probabilities(*pair, self.n_jobs)]
        return restore_layout(results, data)

    def estimate_gains(self, X: Any) -> np.ndarray:
        """Find the factors that bring one image's exposure and colour cast to the training's.

        Parameters
        ----------
        X : image or dask array
            The whole image.

        Returns
        -------
        ndarray of shape (n_colors,)
            A gain for each colour channel, or ones if the model does not adapt to the light.
        """
        data = self._read_fitted(X, allows_windows=True)
        check_one_image(data)
        estimate = self._estimate_light(data)
        return estimate.gains[: data.n_bands] if estimate else np.ones(data.n_bands)

    def cover(self, X: Any) -> dict[Any, list[float]]:
        """Tabulate the share of each image that each class covers.

        Parameters
        ----------
        X : image, stack, collection or dask array
            The images. Files are read one at a time. Masked pixels do not count.

        Returns
        -------
        dict of lists
            A column for each of `classes_`, with a row for each image.
            ``pandas.DataFrame`` takes it as it is.
        """
        check_is_fitted(self)

        def count(image: Any) -> Any:
            def count_tile(tile: Tile, result: Segmentation) -> np.ndarray:
                return crop_result(tile, result).count_pixels()

            data = open_for_estimator(self, image)
            if data.layout == "table":
                return sum(
                    result.count_pixels() for result in self.__colorseg_segment__(data, False)
                )
            return sum(map_segmentation(count_tile, self, data))

        return tabulate_shares(X, count, self.classes_[self.class_order_])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean intersection over union of the classes, over all labelled pixels.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : array, path or list of them
            Their true masks, as in :meth:`fit`.
        sample_weight : array-like, default=None
            A weight for each pixel.

        Returns
        -------
        float
            From 0 to 1.
        """
        pixels = read_pixels(self._read_fitted(X))
        masks = (apply_names(mask, self.names) for mask in read_targets(y, pixels, self.names))
        weights = read_weights(sample_weight, pixels)
        return compute_mean_iou(
            self.__colorseg_segment__(pixels, False),
            masks,
            weights,
            self.classes_[self.class_order_],
        )

    def check_parameters(self) -> None:
        """Raise a ValueError if a parameter is wrong, without waiting for :meth:`fit`."""
        check_number("radius", self.radius, 0, MAX_RADIUS, integer=True)
        check_option("color_space", self.color_space, ("auto", *COLOR_SPACES))
        check_n_jobs(self.n_jobs)
        check_names(self.names)
        check_flag("adapt_light", self.adapt_light)
        check_seed(self.random_state)
        if self.colors is not None and not (
            isinstance(self.colors, Mapping)
            and len(self.colors) > 1
            and all(isinstance(n, str) and n for n in self.colors)
        ):
            raise ParameterError(
                ParameterName("colors"),
                " must be a dict from two or more names to colours, as in "
                f"{{'plant': 'green', 'soil': 'brown'}}; got {self.colors!r}.",
            )

    def __colorseg_segment__(self, X: Any, dithered: bool) -> Iterator[Segmentation]:
        pixels = read_pixels(self._read_fitted(X))
        for raster in pixels.rasters:
            model, result, *_ = self.__colorseg_bind__(Pixels((raster,), pixels.layout), dithered)
            yield result._replace(labels=label_raster(model, raster, self.n_jobs))

    def __colorseg_bind__(self, image: Data, dithered: bool) -> BoundModel:
        prototype, order = get_prototype(self._read_fitted(image, True)), self.class_order_
        estimate = self._estimate_light(image)
        rule = adapt_model_to_layout(self.rule_, image).reorder(order)
        rule = replace(rule, gains=estimate.gains if estimate else None)
        result = Segmentation(
            prototype, np.empty(0), rule.palette, self.data_range_, self.classes_[order]
        )
        warnings = describe_range_mismatch(image.data_range, self.data_range_)
        warnings += estimate.warnings if estimate else ()
        label_with_runner_ups = partial(_label_with_runner_ups, rule, self.n_jobs)
        return BoundModel(
            rule, result._replace(warnings=warnings), self.n_jobs, None, label_with_runner_ups
        )

    def _estimate_light(self, image: Data) -> LightEstimate | None:
        if self.rule_.light is None or not self.adapt_light or image.layout == "table":
            return None
        raster = image.rasters[0] if isinstance(image, Pixels) else image.thumbnail
        scale = self.data_range_.get_factor(image.data_range) / self.rule_.space.white
        return self.rule_.light.estimate(raster.sample_grid(), scale)

    def _adapt_to_each(self, data: Data, gains: Any) -> Iterator[tuple[LearnedRule, Data]]:
        """Yield each image, after the rule with its gains."""
        if gains is not None:
            gains = np.asarray(gains, float)
            if gains.shape != (data.n_bands,) or not ((gains > 0) & (gains < 1e6)).all():
                raise ParameterError(
                    ParameterName("gains"),
                    f" must be {data.n_bands} positive numbers, as estimate_gains gives; "
                    f"got {gains}.",
                )
        rasters = data.rasters if isinstance(data, Pixels) else [None]
        for image in (data if r is None else Pixels((r,), data.layout) for r in rasters):
            estimate = self._estimate_light(image) if gains is None else None
            rule = adapt_model_to_layout(self.rule_, image)
            yield replace(rule, gains=estimate.gains if estimate else gains), image

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _read_fitted(self, X: Any, allows_windows: bool = False) -> Data:
        return super()._read_fitted(add_file_options(self, X), allows_windows)

    def _get_space(self) -> WorkingSpace:
        return self.rule_.space


def _label_with_runner_ups(
    rule: LearnedRule, n_jobs: int | None, raster: Raster
) -> tuple[np.ndarray, np.ndarray]:
    labels, runner_ups = np.empty(raster.shape, np.int32), np.empty(raster.shape, np.uint16)
    source, strips = rule.space.create_source(raster, rule.gains), split_into_strips(rule, raster)
    map_on_threads(
        lambda rows: rule.classify(
            source, raster.shape, rows, labels[rows], runner_ups=runner_ups[rows]
        ),
        strips,
        n_jobs,
    )
    return labels, runner_ups


def score_left_out(classifier: PixelClassifier, X: Any, y: Any, max_count: int) -> dict[Any, float]:
    """Implement :func:`model_selection.leave_one_image_out`."""
    model, data = clone(classifier), read_input(X)
    model.check_parameters()
    assert isinstance(data, Pixels)
    input_spec, parts = model._gather_examples(data, y, None, model.names)
    model.n_features_in_ = get_prototype(data).n_channels
    chosen = np.linspace(0, len(parts) - 1, min(len(parts), max_count)).round()
    overlaps: Counter[Any] = Counter()
    sizes: Counter[Any] = Counter()
    for index, mask in enumerate(read_targets(y, data, model.names)):
        rest = parts[:index] + parts[index + 1 :]
        if index not in chosen or len({key for part in rest for key in part.by_label}) < 2:
            continue
        model._train_model(input_spec, rest, model.names)
        (result,) = model.__colorseg_segment__(Pixels((data.rasters[index],), "image"), False)
        truth, found = apply_names(mask, model.names), to_keys(model.classes_[model.class_order_])
        table = count_overlaps(truth, result.labels.ravel(), len(found))
        sizes.update(dict(zip(found, table.sum(axis=0).tolist(), strict=True)))
        for name, row in zip(to_keys(truth.classes), table.tolist(), strict=True):
            sizes[name] += sum(row)
            overlaps[name] += row[found.index(name)] if name in found else 0
    return {name: overlaps[name] / (size - overlaps[name]) for name, size in sizes.items() if size}


def fit_to_names(
    model: PixelClassifier, images: Sequence[Any], read: Callable[[Any], Data]
) -> PixelClassifier:
    """Fit `model` by its `colors`. `read` opens each image that is needed."""
    model.check_parameters()
    assert model.colors
    images = [image if isinstance(image, str | os.PathLike) else read(image) for image in images]

    def read_once(image: Any) -> Data:
        return read(image) if isinstance(image, str | os.PathLike) else image

    references = NameReferences.parse(model.colors)
    rasters, masks = make_training_set(images, read_once, references, model.n_jobs)
    data, names = Pixels(tuple(rasters), "collection"), dict(enumerate(model.colors))
    input_spec, parts = model._gather_examples(data, masks, None, names)
    model._train_model(input_spec, parts, names)
    model._record_input(images, data)
    return model
