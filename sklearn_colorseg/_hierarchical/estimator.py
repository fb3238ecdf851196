"""The clusterer as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np

from .._base.clusterer import ColorClusterer
from .._base.summary import InputSpec
from .._input.inputs import Weights, read_pixels, read_weights
from .._input.pixels import Pixels, restore_layout
from .._input.space import COLOR_SPACES
from .._numeric.nearest import find_nearest_centers
from .._numeric.threads import single_threaded_blas
from .._prediction.binding import segment
from .._prediction.strips import (
    EmptyModel,
    LabelingResult,
    Model,
    adapt_model_to_layout,
    compute_probabilities,
)
from .._validation import check_flag, check_n_jobs, check_number, check_option
from ..histogram._neighborhood import MAX_RADIUS, NEIGHBORHOODS
from .hierarchy import Hierarchy
from .numbering import ModeBins, label_and_sort_classes, sort_classes_by_summary
from .paper import train_paper_model
from .pixel_rule import PixelRule
from .scoring import score_labels
from .settings import BIN_WIDTH_RANGE, MAX_CLASSES, Settings
from .summary import HistogramSummarizer, HistogramSummary
from .training import train_default_model


class HierarchicalHistogramClusterer(ColorClusterer):
    """Segment an image into classes found at the peaks of its colour histogram.

    The significant peaks, or peak kernels, seed the classes, which merge while they are parts
    of one surface. Each pixel then joins the class of least ``θ ds + (1 - θ) dc``, where dc
    is its colour distance and ds decreases with the class's share of its neighbourhood.
    :meth:`predict` gives the labels, and :meth:`transform` gives each pixel its class's colour.

    By default the number of classes is found, no colour is favoured, and nothing depends
    on a random seed. :meth:`from_paper` gives the published method.

    Read more in :doc:`/clusterer` and :doc:`/tuning`.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of classes, up to 4,096, or as many as there are colours. None finds it.
    min_peak_share : float, default=0.0003
        The paper's S: the minimum fraction of the pixels that makes a peak significant.
    spatial_weight : float or "auto", default="auto"
        The paper's θ, from 0 (colour alone) to 1 (neighbours alone). "auto" is 0.5,
        and higher in a noisy image unless ``decision="color"``. For a table it is 0, and
        any other value is an error.
    radius : int, default=5
        The paper's d: the radius of the neighbourhood, up to 100 pixels.
    neighborhood : {"tent", "square", "circle", "diamond"}, default="tent"
        Its shape. See :func:`~sklearn_colorseg.histogram.ring_weights`. All but "tent" take
        a time that grows with the square of `radius`.
    metric : {"mahalanobis", "euclidean"}, default="mahalanobis"
        The paper's dc.
    color_space : {"auto", None, "rgb", "lab", "oklab"}, default="auto"
        "auto" is CIELAB for an RGB image or a table of unsigned RGB values, and otherwise
        None. None and "rgb" take the channels as they are.
    bin_width : float or "auto", default="auto"
        "auto" fits smoothed bins to the way colour varies within the image's surfaces.
        A number counts every pixel in exact bins of that many 8-bit levels, Lab units or,
        for values with no known range, their own units.
    merge_threshold : float or None, default=4.8
        Classes merge while the linkage cost is at most this. The cost is about their boundary
        contrast over the variation within a surface. Lower it for more classes. With None
        each peak kernel is a class. It does not limit merging to `n_clusters`.
    decision : {"pixel", "color"}, default="pixel"
        "pixel" looks at each pixel's own neighbours. "color" pools the neighbours of all
        pixels of a colour, which then has one class everywhere.
    compute_labels : bool, default=True
        Whether fitting stores `labels_`.
    n_jobs : int, default=None
        The number of threads. None is all cores, or a parallel search's share of them.
        It never changes the result.

    Attributes
    ----------
    labels_ : ndarray or list of ndarray
        The label of each pixel of the fitted input, numbered by descending population.
    n_clusters_ : int
        The number of classes.
    palette_ : ndarray of shape (n_classes, n_colors)
        Each class's mean colour, in the input's units and dtype.
    cluster_centers_ : ndarray of shape (n_classes, n_channels)
        Each class's mean in the working space.
    counts_ : ndarray of shape (n_classes,)
        The number of pixels, or their weight, in each class.
    spatial_weight_ : float
        The θ in use, which shows what "auto" chose.
    children_ : ndarray of shape (n_leaves - 1, 2)
        The two nodes that each merge joins, as in ``AgglomerativeClustering``. The leaves are
        the classes before merging. It is empty where nothing is merged, as in the paper's method.
    distances_ : ndarray of shape (n_leaves - 1,)
        The height of each merge: the greatest linkage cost up to it.
    leaf_labels_ : ndarray of shape (n_leaves,)
        The final class of each leaf.
    histogram_ : CompactHistogram
        The occupied bins, in integer coordinates.
    tree_ : PeakTree
        The hierarchy of the histogram's peaks.
    kernels_ : ndarray of shape (n_kernels,)
        The peaks of `tree_` that seed the classes: the peak kernels.
    kernel_labels_ : ndarray of shape (n_kernels,)
        The final class of each peak kernel: the label of its mode bin, by colour alone.
        A class split from sparse colours may have no peak kernel.
    data_range_ : object
        The range of `palette_`. ``data_range_.white`` is its value of white, or None.
    n_features_in_ : int
        The number of channels, with features and without alpha.
    feature_names_in_ : ndarray of str
        The column names, if the input was a DataFrame.

    References
    ----------
    C. Torres and A. Clément, "Unsupervised hierarchical spatio-colorimetric
    classification for color image segmentation".

    Examples
    --------
    >>> from sklearn_colorseg import HierarchicalHistogramClusterer
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> image, mask = make_seedlings()
    >>> clusterer = HierarchicalHistogramClusterer().fit(image)
    >>> clusterer.n_clusters_, clusterer.labels_.shape
    (2, (360, 480))
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_peak_share: float = 0.0003,
        spatial_weight: float | str = "auto",
        radius: int = 5,
        neighborhood: str = "tent",
        metric: str = "mahalanobis",
        color_space: str | None = "auto",
        bin_width: float | str = "auto",
        merge_threshold: float | None = 4.8,
        decision: str = "pixel",
        compute_labels: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_peak_share = min_peak_share
        self.spatial_weight = spatial_weight
        self.radius = radius
        self.neighborhood = neighborhood
        self.metric = metric
        self.color_space = color_space
        self.bin_width = bin_width
        self.merge_threshold = merge_threshold
        self.decision = decision
        self.compute_labels = compute_labels
        self.n_jobs = n_jobs

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Make a clusterer that follows the published method.

        It has exact RGB bins, one class per peak kernel and one decision for each colour,
        with Euclidean distances and square rings. θ is 0.5 and d is 4, as for the paper's
        lettuces. The paper gives no value of S, which here is 1%.

        Parameters
        ----------
        **overrides : dict
            Parameters to set, such as `spatial_weight`.

        Returns
        -------
        HierarchicalHistogramClusterer
            An ordinary, unfitted estimator.
        """
        paper_parameters: dict[str, Any] = {
            "min_peak_share": 0.01,
            "radius": 4,
            "neighborhood": "square",
            "metric": "euclidean",
            "color_space": None,
            "bin_width": 1,
            "merge_threshold": None,
            "decision": "color",
        }
        return cls(**(paper_parameters | overrides))

    def predict_proba(self, X: Any) -> Any:
        """Give every pixel its membership of each class: 1 minus ``θ ds + (1 - θ) dc``.

        These rank the classes and add up to 1, but they are not calibrated. With
        ``decision="color"`` they are 0 or 1.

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
        model = adapt_model_to_layout(self._model, data)
        results = [compute_probabilities(model, image, self.n_jobs) for image in data.images]
        return restore_layout(results, data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score the segmentation of `X` without ground truth.

        The score is the mutual information of labels and colours, minus twice the entropy of a
        nearby pixel's label given this one's, both in nats. One class scores 0, and
        fragmented classes less. Scores are comparable across all parameters.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels. Several images give the mean of their scores.
        y : None
            Ignored.
        sample_weight : array-like, default=None
            A weight for each pixel.

        Returns
        -------
        float
            Higher is better.
        """
        pixels = read_pixels(self._read_fitted(X))
        scores = [
            score_labels(result.raster, result.labels, weights, pixels.layout == "table")
            for result, weights in zip(
                segment(self, pixels), read_weights(sample_weight, pixels), strict=True
            )
        ]
        return float(np.mean([score for score in scores if score is not None] or 0))

    def check_parameters(self) -> None:
        """Raise a ValueError if a parameter is invalid, without calling :meth:`fit`."""
        check_flag("compute_labels", self.compute_labels)
        check_n_jobs(self.n_jobs)
        check_number(
            "n_clusters", self.n_clusters, 1, MAX_CLASSES, integer=True, allowed_values=[None]
        )
        check_number("min_peak_share", self.min_peak_share, 0, 1)
        check_number("spatial_weight", self.spatial_weight, 0, 1, allowed_values=["auto"])
        check_number("radius", self.radius, 1, MAX_RADIUS, integer=True)
        check_option("neighborhood", self.neighborhood, NEIGHBORHOODS)
        check_option("metric", self.metric, ("mahalanobis", "euclidean"))
        check_option("color_space", self.color_space, ("auto", *COLOR_SPACES))
        check_number("bin_width", self.bin_width, *BIN_WIDTH_RANGE, allowed_values=["auto"])
        check_number("merge_threshold", self.merge_threshold, 0, allowed_values=[None])
        check_option("decision", self.decision, ("pixel", "color"))

    def _resolve_spatial_weight(self, is_table: bool) -> float | None:
        """Return θ, or None if it is to be estimated from the classes."""
        if self.spatial_weight == "auto":
            return 0.0 if is_table else None if self.decision == "pixel" else 0.5
        if is_table and self.spatial_weight:
            raise ValueError(
                f"spatial_weight={self.spatial_weight} needs an image, because a table has "
                "no neighbours. Pass an (h, w, c) array, or leave spatial_weight at 'auto'."
            )
        return float(self.spatial_weight)

    def _create_summarizer(self, input_spec: InputSpec, previous: Any) -> HistogramSummarizer:
        bin_width = None if self.bin_width == "auto" else float(self.bin_width)
        needs_patches = (
            bool(self._resolve_spatial_weight(input_spec.is_table)) and self.decision == "color"
        )
        n_clusters = None if self.n_clusters is None else int(self.n_clusters)
        return HistogramSummarizer(input_spec, n_clusters, bin_width, needs_patches)

    def _learn(
        self,
        summary: HistogramSummary,
        rng: np.random.Generator,
        data: Pixels,
        weights: Weights | None,
    ) -> LabelingResult:
        rule, mode_bins = self._train(summary, None if weights is None or data.is_tiled else data)
        if weights is None:
            labeled = sort_classes_by_summary(rule, summary, bool(self.n_clusters), self.n_jobs)
        else:
            pin_source = summary if self.n_clusters else None
            labeled = label_and_sort_classes(
                rule, data, weights, self.compute_labels, pin_source, self.n_jobs
            )
        if mode_bins:  # The peak kernels and the leaves get their classes once those are sorted.
            self.kernel_labels_ = mode_bins.compute_labels(labeled.model)
            label_map = find_nearest_centers(rule.centers, labeled.model.centers)
            self.leaf_labels_: np.ndarray = label_map[self.leaf_labels_]
        return labeled

    def _train(
        self, summary: HistogramSummary, all_pixels: Pixels | None
    ) -> tuple[Model, ModeBins | None]:
        """Train a model from `summary`. `all_pixels` is the complete input, if it is in memory."""
        space = summary.space()
        sample = summary.sample
        if not len(sample):
            return EmptyModel.from_space(space, sample.colors.shape[2]), None
        settings = Settings(
            None if self.n_clusters is None else int(self.n_clusters),
            float(self.min_peak_share),
            self._resolve_spatial_weight(summary.input_spec.is_table),
            int(self.radius),
            self.neighborhood,
            self.metric == "euclidean",
            summary.bin_width,
            None if self.merge_threshold is None else float(self.merge_threshold),
            self.decision == "color",
            self.n_jobs,
        )
        points = summary.read_points(space)
        histogram = summary.histogram
        available_pixels = all_pixels or summary.patches
        rasters = available_pixels.rasters if available_pixels else ()
        rule: Model
        hierarchy = Hierarchy()
        if histogram is not None and settings.decides_by_color and not settings.merges_or_splits:
            peaks, rule = train_paper_model(histogram, points, rasters, space, settings)
        else:
            distinct = None if len(sample.features) else summary.distinct.colors[:, 0]
            with single_threaded_blas:
                peaks, rule, hierarchy = train_default_model(
                    points, histogram, distinct, rasters, space, settings
                )
        self.histogram_ = peaks.histogram
        self.tree_ = peaks.tree
        self.children_ = hierarchy.compute_children()
        self.leaf_labels_ = hierarchy.leaf_labels
        # A cut stops at the first cost over its threshold, so a merge is as high as any before it.
        self.distances_ = np.maximum.accumulate(hierarchy.merges[:, 2].clip(0))
        self.kernels_ = np.sort(peaks.kernels)
        theta = rule.spatial_weight if isinstance(rule, PixelRule) else settings.spatial_weight
        self.spatial_weight_ = theta
        return rule, ModeBins.from_peaks(peaks, self.kernels_, points.smooth)

    def _read_fitted(self, X: Any, allows_windows: bool = False) -> Pixels:
        data = super()._read_fitted(X, allows_windows)
        if self._model.halo_width:
            self._resolve_spatial_weight(data.layout == "table")  # Raises if θ > 0 for a table.
        return data
