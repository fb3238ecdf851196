"""The classifier as a scikit-learn estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from reprlib import repr as brief
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from .._base.channels import ChannelsMixin, warn_of_range_mismatch
from .._base.summary import InputSpec
from .._files.image import ImageFile
from .._input.colors import parse_reference_colors
from .._input.inputs import expand_paths, is_collection, read_input, read_weights, split_images
from .._input.pixels import Pixels, iterate_images, restore_layout
from .._input.sampling import draw_seed
from .._input.space import COLOR_SPACES, WorkingSpace
from .._masks.classes import NamedValues, invert_names, merge_masks
from .._masks.inputs import read_masks
from .._masks.mask import Mask
from .._names.regions import ColorRegions
from .._names.samples import convert_sample, create_space, sample_images, warn_of_absent_names
from .._numeric.labels import compute_ious, count_cooccurrences, remap_labels, to_keys
from .._numeric.moments import compute_mean_colors
from .._numeric.ranges import BYTE_RANGE, DataRange, describe_range_mismatch, round_to, to_rgb8
from .._numeric.threads import single_threaded_blas
from .._prediction.binding import (
    BoundModel,
    Purpose,
    add_file_options,
    create_template,
    segment_image,
)
from .._prediction.outputs import compute_mean_iou, count_confusion, predict_masks, tabulate_shares
from .._validation import (
    ParameterError,
    ParameterName,
    check_flag,
    check_n_jobs,
    check_number,
    check_option,
    check_seed,
)
from .diagnostics import Baseline
from .examples import (
    TrainingSet,
    check_label_count,
    compute_palette,
    gather_examples,
    pool_examples,
)
from .labeling import compute_class_probabilities, label_pixels
from .learning import learn_rule
from .region_rule import RegionRule
from .rule import MAX_RADIUS, ContextRule, Rule


class PixelClassifier(ChannelsMixin, ClassifierMixin, BaseEstimator):
    """Learn to label pixels from a few masks, strokes or colour names.

    One small network scores each pixel by its colour and its contrast with its surroundings.
    Another scores its context: colour, contrast and texture at several scales. Their logits
    add up. Both learn from examples in varied light. With `colors` there is no network: each
    name owns a region of colour, whose borders the images move within limits.

    Read more in :doc:`/classifier`.

    Parameters
    ----------
    radius : int, default=256
        How far away a pixel can change a label, up to 1,024 pixels. Under 20 there is no
        context but the four nearest pixels. 0 goes by colour alone, as do the rows of a table.
    color_space : {"auto", None, "rgb", "lab", "oklab"}, default="auto"
        "lab" and "oklab" convert RGB. The others take logarithms of channels that have a
        white, and any other channels as they are.
    names : dict, default=None
        A name for each of the masks' values. Values that share a name are one class, and
        any other is named by its value. A key may match no value only if all have names.
    colors : dict, default=None
        A rough colour, or a list of them, for each name, as in
        ``{"plant": "green", "soil": "brown"}``. :meth:`fit` then needs no masks. It warns
        of a name that no image shows. A `radius` over 1 and `color_space` have no effect.
    adapt_light : bool, default=True
        Whether to tolerate changes of exposure, colour cast and shadow that the training images
        do not show. It has no effect on tables, or on bands that have no white. With `colors`,
        whether each image may move the borders a little further for itself.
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
    rule_, baseline_ : object
        The learned weights, and what warnings compare an image with. :func:`io.save_model`
        keeps them, and their form is private.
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
    >>> f"{classifier.cover(other)['plant'][0]:.1%} predicted, {truth.mean():.1%} expected"
    '5.0% predicted, 5.0% expected'
    """

    rule_: Rule
    bands_: list[int] | None

    def __init__(
        self,
        *,
        radius: int = 256,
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
        X = expand_paths(X)
        if self.colors is not None:
            if y is not None or sample_weight is not None:
                raise ParameterError(
                    ParameterName("colors"),
                    " takes the place of masks, so pass no y or sample_weight.",
                )
            read = partial(read_input, n_jobs=self.n_jobs, allows_windows=True)
            counts, colors = fit_to_names(self, split_images(X)[0], read)
            warn_of_absent_names(self.classes_.tolist(), counts, colors)
            return self
        data = read_input(X, self.n_jobs)
        warn_of_range_mismatch(data, data.data_range)
        masks = self._read_targets(y, data, invert_names(self))
        self._train_model(self._gather_examples(data, masks, sample_weight), masks[0].classes)
        return self._record_input(X, data)

    def _read_targets(self, y: Any, data: Pixels, named_values: NamedValues) -> list[Mask]:
        if data.layout == "table" and y is not None:  # These checks are scikit-learn's rules.
            labels = column_or_1d(np.ma.getdata(y) if np.ma.isMaskedArray(y) else y, warn=True)
            check_consistent_length(range(len(data)), labels)
            assert_all_finite(labels, input_name="y")
            check_classification_targets(labels)
            y = np.ma.masked_array(labels, y.mask.ravel()) if np.ma.is_masked(y) else labels
        masks = merge_masks(read_masks(y, data, named_values, is_training=True), named_values)
        check_label_count(len(masks[0].values))
        return masks

    def _record_input(self, X: Any, data: Pixels) -> Self:
        files = [file for file in (X if is_collection(X) else [X]) if isinstance(file, ImageFile)]
        bands = {tuple(file.bands or ()) for file in files}
        self.bands_ = (list(bands.pop()) or None) if len(bands) == 1 else None
        self._check_channels(X, data.prototype.n_channels, reset=True)
        return self

    def _gather_examples(
        self, data: Pixels, masks: list[Mask], sample_weight: Any = None
    ) -> TrainingSet:
        spec = InputSpec.from_data(data, self.color_space)
        weights = read_weights(sample_weight, data)
        seed = draw_seed(self.random_state)
        return gather_examples(data, masks, weights, spec, int(self.radius), seed, self.n_jobs)

    def _train_model(self, training_set: TrainingSet, classes: np.ndarray) -> None:
        """Learn those of the masks' `classes` of which there are examples."""
        rng = np.random.default_rng(draw_seed(self.random_state))
        encoder = training_set.encoder
        examples = pool_examples(training_set.parts, classes, rng)
        codes = sorted(examples.keys() - {-1})
        labelled = [examples[code] for code in codes]
        adapts_light = self.adapt_light and encoder.is_light and not training_set.is_table
        with single_threaded_blas:
            rule = learn_rule(
                labelled, examples.get(-1), encoder, training_set.radius, adapts_light, rng
            )
        self.rule_ = rule
        self.baseline_ = Baseline.from_examples(rule, training_set.parts, codes)
        self.palette_ = compute_palette(labelled, encoder.space.data_range.dtype)
        self.classes_ = classes[codes]
        given = list(dict(invert_names(self)))
        ranks = [given.index(n) if n in given else len(given) for n in to_keys(self.classes_)]
        self.class_order_ = np.argsort(ranks, kind="stable")
        self.reads_stored_values_ = False

    @property
    def data_range_(self) -> DataRange:  # type: ignore[override]
        return self.rule_.space.data_range

    def predict(self, X: Any) -> Any:
        """Return a mask for each image.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels, with the channels that the fit had.

        Returns
        -------
        ndarray or list of ndarray
            Values from `classes_`. An image with masked pixels gives a masked array, or a
            DataArray with NaN. A dask array gives a lazy one, where such pixels are -1 or an
            empty string.
        """
        data = self._read_fitted(X)
        return predict_masks(self.__colorseg_bind__(data, "predict"), data)

    def predict_proba(self, X: Any) -> Any:
        """Give every pixel the probability of each class.

        Parameters
        ----------
        X : table, image, stack, collection or dask array
            The pixels, with the channels that the fit had.

        Returns
        -------
        ndarray or list of ndarray
            The classes are along the last axis, in float32. Masked pixels get NaN.
        """
        data = self._read_fitted(X)
        class_count = len(self.classes_)
        like = np.empty((0, 0, class_count), np.float32)
        results = []
        for image in iterate_images(data):
            rule = self.rule_.bind(image, data.layout == "table")
            compute = partial(compute_class_probabilities, rule, class_count, self.n_jobs)
            results.append(image.map_pixels(compute, rule.radius, like))
        return restore_layout(results, data)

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
        return tabulate_shares(self, X)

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
        return compute_mean_iou(self, X, y, sample_weight)

    def check_parameters(self) -> None:
        """Raise a ValueError if a parameter is wrong, without waiting for :meth:`fit`."""
        check_number("radius", self.radius, 0, MAX_RADIUS, integer=True)
        check_option("color_space", self.color_space, ("auto", *COLOR_SPACES))
        check_n_jobs(self.n_jobs)
        names = {} if self.names is None else self.names
        if not (
            isinstance(names, Mapping) and all(isinstance(n, str) and n for n in names.values())
        ):
            raise ParameterError(
                ParameterName("names"),
                " must be a dict from the masks' values to text that is not empty, as in "
                f"{{0: 'soil', 255: 'plant'}}; got {brief(names)}.",
            )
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

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        data = self._read_fitted(X, allows_windows=True)
        order = self.class_order_
        is_measuring = purpose == "measure"
        for image in iterate_images(data):
            rule = self.rule_.bind(image, data.layout == "table")
            warnings = describe_range_mismatch(image.data_range, self.data_range_)
            if is_measuring and self.data_range_.span and rule.space.n_colors:
                warnings += self.baseline_.check_image(image, self.data_range_)
            if is_measuring and isinstance(rule, RegionRule):
                warnings += rule.check_image(image)
            template = create_template(
                self,
                self.classes_[order],
                palette=self.palette_[order],
                warnings=warnings,
                max_unsure_share=self.baseline_.max_unsure_share,
            )
            label_tile = partial(label_pixels, rule, order, is_measuring, self.n_jobs)
            yield BoundModel(image, template, label_tile, rule.radius, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _read_fitted(self, X: Any, allows_windows: bool = False) -> Pixels:
        return super()._read_fitted(add_file_options(self, X), allows_windows)

    def _get_space(self) -> WorkingSpace:
        return self.rule_.space

    def _converts_grey(self) -> bool:
        rule = self.rule_
        is_logarithmic = isinstance(rule, ContextRule) and rule.encoder.is_logarithmic
        reads_grey = is_logarithmic or isinstance(rule, RegionRule)
        is_plain = rule.space.n_colors == rule.space.n_channels in (1, 3)
        return (reads_grey and is_plain) or super()._converts_grey()


def score_left_out(classifier: PixelClassifier, X: Any, y: Any, max_count: int) -> dict[Any, float]:
    """Implement :func:`model_selection.leave_one_image_out`."""
    if not isinstance(classifier, PixelClassifier):  # A frozen one would be fitted in place.
        raise TypeError(f"classifier must be a PixelClassifier; got a {type(classifier).__name__}.")
    model = clone(classifier)
    model.check_parameters()
    data = read_input(X)
    masks = model._read_targets(y, data, invert_names(model))
    training_set = model._gather_examples(data, masks)
    parts = training_set.parts
    model.n_features_in_ = data.prototype.n_channels
    classes = to_keys(masks[0].classes)
    confusion = np.zeros((len(classes),) * 2)
    for index in np.linspace(0, len(parts) - 1, min(len(parts), max_count)).round().astype(int):
        rest = parts[:index] + parts[index + 1 :]
        if len(set().union(*rest) - {-1}) > 1:
            model._train_model(training_set._replace(parts=rest), masks[0].classes)
            result = segment_image(model, Pixels((data.images[index],), "image"))
            labels = remap_labels(result.labels, list(map(classes.index, result.classes)))
            confusion += count_confusion(masks[index], labels, len(classes))
    pairs = zip(classes, compute_ious(confusion).diagonal().tolist(), strict=True)
    return {name: iou for name, iou in pairs if not np.isnan(iou)}


def fit_to_names(
    model: PixelClassifier, images: Sequence[Any], read: Callable[[Any], Pixels]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `model` by its `colors`. Return each sampled image's class counts, and their colours."""
    model.check_parameters()
    assert model.colors
    references, name_indices = parse_reference_colors(model.colors, 3, BYTE_RANGE)
    classes, order = np.unique(list(model.colors), return_inverse=True)
    regions = ColorRegions.from_colors(references, order[name_indices])
    samples = sample_images(images, read, regions.are_greys, model.n_jobs)
    space = create_space(samples)
    points = convert_sample(space, *samples)
    regions = regions.move_borders(points, is_one_image=False)
    model.rule_ = RegionRule(space, regions, min(int(model.radius), 1), model.adapt_light)
    model.classes_, model.class_order_ = classes, order
    model.reads_stored_values_ = False
    data = Pixels(samples, "collection")
    colors = data.colors
    model.baseline_ = Baseline.from_colors([colors / space.white]) if len(colors) else Baseline()
    labels = regions.label_colors(points)
    image_indices = np.repeat(range(len(samples)), [sample.size for sample in samples])
    counts = count_cooccurrences(image_indices, labels, (len(samples), len(classes)))
    # A name that has no pixels keeps its first colour in the palette.
    is_absent = ~counts.any(axis=0)
    firsts = references[np.unique(regions.class_indices, return_index=True)[1], : space.n_colors]
    means = compute_mean_colors(colors, labels, None, len(classes))
    means[is_absent] = firsts[is_absent] * (space.white / 255)
    model.palette_ = round_to(means, space.data_range.dtype)
    model._record_input(images, data)
    return counts, to_rgb8(colors, space.data_range)
