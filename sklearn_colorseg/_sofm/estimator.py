"""The quantizer as a scikit-learn estimator."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._base.clusterer import ColorClusterer
from .._base.summary import InputSpec, Summary
from .._files.indexed import to_rgba8
from .._input.inputs import Weights, read_pixels, read_weights, require_images
from .._input.pixels import Pixels
from .._input.sampling import Sample
from .._input.space import COLOR_SPACES, WorkingSpace
from .._numeric.rows import drop_repeated_rows
from .._prediction.binding import BoundModel, Purpose, segment
from .._prediction.strips import (
    Ditherer,
    EmptyModel,
    LabelingResult,
    Model,
    label_and_count,
    label_images,
)
from .._validation import (
    ParameterError,
    ParameterName,
    check_flag,
    check_n_jobs,
    check_number,
    check_option,
    check_seed,
    check_unchanged,
)
from ..metrics._fidelity import psnr, recolor
from .alpha import AlphaSpace, weight_by_alpha
from .codebook import Codebook
from .dithering import DITHERERS, dither_raster
from .kohonen import TrainingSchedule
from .palette import TrainingConfig, convert_colors, train_codebook
from .quality import MIN_DITHERED_SHARE, estimate_smooth_share
from .summary import AlphaSummary, PixelSummarizer
from .transparency import (
    add_required_entries,
    compute_composited_psnr,
    move_transparent_last,
    needs_alpha,
    parse_palette,
)

MAX_CLUSTERS = 65536


class SOFMQuantizer(ColorClusterer):
    """Reduce an image to a few colours with a self-organizing feature map.

    A one-dimensional Kohonen map learns on the colours, and on any local features that
    :class:`LocalFeatures` has added. The colour part of each neuron is a palette entry.
    :meth:`predict` gives each pixel its nearest neuron, and :meth:`transform` gives it
    that neuron's colour, keeping the input's shape and dtype.

    Without features, an image of at most `n_clusters` colours comes back unchanged. For
    any other, every palette entry is distinct and used.

    Read more in :doc:`/small_pictures`, :doc:`/palettes` and :doc:`/quantizer`.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of colours, J. "auto" is 16, or up to 256 with `quality`.
    quality : float, default=None
        From 0 to 100. Use the fewest colours, up to J, that reach this quality. Small, distinct
        regions, smooth gradients and dark hues are weighted above their area.
        100 is the same as None.
    quantize_alpha : bool, default=False
        Whether the entries have alpha too, so that J counts every RGBA value of the
        result. Transparent pixels stay transparent and opaque ones opaque. Otherwise alpha
        passes through unchanged, and weights each pixel.
    color_space : {None, "rgb", "lab", "oklab"}, default=None
        Where distances are measured. None and "rgb" take the channels as they are.
    init : {"grow", "random"} or array-like of shape (n, n_colors), default="grow"
        "grow" starts from one neuron and inserts more where the error is. "random"
        starts from J pixels. A palette is grown if it has fewer than J colours.
    fixed_colors : array-like of shape (n, n_colors) or list of str, default=None
        Colours that the palette must hold, in the input's units or as CSS names. If all
        J are given they are the palette, in that order.
    learning_rate : float or "auto", default="auto"
        The first value of a, which falls to zero. With "auto" each neuron's rate is one
        over its number of wins.
    map_radius : int or "auto", default=0
        The first value of d: how many neurons on each side move with the winner. It
        falls to zero. "auto" is J / 8, and at least 1.
    batch_size : int, default=64
        How many winners are found at once, before the neurons move. The paper has 1.
    sample_size : int, "auto" or None, default="auto"
        How many pixels to train on. "auto" is 16,384 up to J = 32, and rises to 256 J
        from J = 128. Over a megapixel it is twice that. None is all.
    n_steps : int or "auto", default="auto"
        How many pixels are presented, repeats included.
    convert_colors : bool, default=False
        With features, replace the palette by that of a map trained without them.
    dither : {"auto", None, "floyd-steinberg", "ordered"}, default="auto"
        "auto" is None, unless `quality` is set and J colours would leave a gradient in bands.
        How :meth:`transform` mixes palette colours. :meth:`predict` never dithers.
    dither_strength : float, default=1.0
        From 0, which is no dithering, to 1.
    compute_labels : bool, default=True
        Whether fitting stores `labels_`.
    n_jobs : int, default=None
        The number of threads. None is all cores, or a parallel search's share of them.
        It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the sampling. Pass an int for the same result every time.

    Attributes
    ----------
    palette_ : ndarray of shape (n_classes, n_colors)
        The colours in the input's units and dtype, along the map from its darker end.
        With `quantize_alpha`, input with alpha or a mask adds a column of alpha, and a
        transparent entry comes last.
    cluster_centers_ : ndarray of shape (n_classes, n_channels)
        The neurons, in the working space.
    labels_ : ndarray or list of ndarray
        The label of each pixel of the fitted input.
    counts_ : ndarray of shape (n_classes,)
        The number of pixels, or their weight, in each class. Partial alpha is a weight.
    inertia_ : float
        The sum of squared distances to `cluster_centers_`, estimated from the training sample.
    n_clusters_ : int
        The number of palette entries: J, or fewer if the input or `quality` needs fewer.
    data_range_ : object
        The range of `palette_`. ``data_range_.white`` is its value of white, or None.
    n_features_in_ : int
        The number of channels, with features and without alpha.
    feature_names_in_ : ndarray of str
        The column names, if the input was a DataFrame.

    References
    ----------
    N. Papamarkos, "Color reduction using local features and a Kohonen self-organized
    feature map neural network", Int. J. Imaging Syst. Technol. 10, 404-409, 1999.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_colorseg import SOFMQuantizer
    >>> quantizer = SOFMQuantizer(8, random_state=0)
    >>> poster = quantizer.fit_transform(astronaut())
    >>> poster.shape, quantizer.palette_.shape
    ((512, 512, 3), (8, 3))
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        quality: float | None = None,
        quantize_alpha: bool = False,
        color_space: str | None = None,
        init: Any = "grow",
        fixed_colors: Any = None,
        learning_rate: float | str = "auto",
        map_radius: int | str = 0,
        batch_size: int = 64,
        sample_size: int | str | None = "auto",
        n_steps: int | str = "auto",
        convert_colors: bool = False,
        dither: str | None = "auto",
        dither_strength: float = 1.0,
        compute_labels: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.quality = quality
        self.quantize_alpha = quantize_alpha
        self.color_space = color_space
        self.init = init
        self.fixed_colors = fixed_colors
        self.learning_rate = learning_rate
        self.map_radius = map_radius
        self.batch_size = batch_size
        self.sample_size = sample_size
        self.n_steps = n_steps
        self.convert_colors = convert_colors
        self.dither = dither
        self.dither_strength = dither_strength
        self.compute_labels = compute_labels
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Make a quantizer that follows Kohonen's rule as published.

        It starts at random and learns from every pixel, one at a time, while the rate
        falls from 0.2 and the radius from J / 8.

        Parameters
        ----------
        **overrides : dict
            Parameters to set, such as `n_clusters`.

        Returns
        -------
        SOFMQuantizer
            An ordinary, unfitted estimator.
        """
        paper_params: dict[str, Any] = {
            "init": "random",
            "learning_rate": 0.2,
            "map_radius": "auto",
            "batch_size": 1,
            "sample_size": None,
        }
        return cls(**(paper_params | overrides))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the peak signal-to-noise ratio of the undithered result, in decibels.

        It is measured on the input's own colours, so it compares across colour spaces
        and features. Partial alpha weights a pixel, and a palette with alpha is scored over
        black and over white. More colours always score higher: to choose J, see `quality`
        and :func:`~sklearn_colorseg.model_selection.fewest_colors`.

        Parameters
        ----------
        X : table, image, stack or collection
            The pixels.
        y : None
            Ignored.
        sample_weight : array-like, default=None
            A weight for each pixel.

        Returns
        -------
        float
            Higher is better. An exact result scores 100.
        """
        pixels = read_pixels(self._read_fitted(X))
        weights = read_weights(sample_weight, pixels)
        results = segment(self, pixels)
        if codebook := self._get_alpha_codebook():
            return compute_composited_psnr(codebook, results, weights)
        weights = list(map(weight_by_alpha, pixels.rasters, weights, strict=True))
        if any(part is not None for part in weights):
            pairs = zip(pixels.rasters, weights, strict=True)
            sample_weight = np.concatenate([np.ones(r.size) if w is None else w for r, w in pairs])
        return psnr(pixels, recolor(results, pixels), sample_weight=sample_weight)

    @property
    def inertia_(self) -> float:
        pixels, (weights,) = self._summary.to_weighted_table()
        space = self._model.space
        (labels,) = label_images(self._model, pixels, 1)
        points = space.to_public(space.to_points(pixels.rasters[0]))[:, : self.n_features_in_]
        errors = points - self.cluster_centers_[labels.ravel(), : self.n_features_in_]
        return float(np.square(errors, dtype=np.float64).sum(axis=1) @ np.asarray(weights))

    def check_parameters(self) -> None:
        """Raise a ValueError if a parameter is invalid, without waiting for :meth:`fit`."""
        check_flag("compute_labels", self.compute_labels)
        check_n_jobs(self.n_jobs)
        check_number(
            "n_clusters", self.n_clusters, 1, MAX_CLUSTERS, integer=True, allowed_values=["auto"]
        )
        check_number("quality", self.quality, 0, 100, allowed_values=[None])
        check_flag("quantize_alpha", self.quantize_alpha)
        check_option("color_space", self.color_space, COLOR_SPACES)
        if self.init is None or np.isscalar(self.init):
            check_option("init", self.init, ("grow", "random"))
        check_number(
            "learning_rate", self.learning_rate, 0, 1, exclude_low=True, allowed_values=["auto"]
        )
        check_number(
            "map_radius", self.map_radius, 0, MAX_CLUSTERS, integer=True, allowed_values=["auto"]
        )
        check_number("batch_size", self.batch_size, 1, 4096, integer=True)
        check_number(
            "sample_size", self.sample_size, 1, integer=True, allowed_values=["auto", None]
        )
        check_number("n_steps", self.n_steps, 1, integer=True, allowed_values=["auto"])
        check_flag("convert_colors", self.convert_colors)
        check_seed(self.random_state)
        self._check_dither()

    def _get_color_count(self) -> int:
        if self.n_clusters == "auto":
            return 16 if self.quality is None else 256
        return int(self.n_clusters)

    def _check_dither(self) -> None:
        check_option("dither", self.dither, ("auto", None, *DITHERERS))
        check_number("dither_strength", self.dither_strength, 0, 1)

    def _create_summarizer(self, input_spec: InputSpec, previous: Any) -> PixelSummarizer:
        if previous:
            check_unchanged(
                "quantize_alpha", isinstance(previous, AlphaSummary), self.quantize_alpha
            )
        n_clusters = self._get_color_count()
        sample_size = self.sample_size
        if sample_size == "auto":
            sample_size = max(16384, min(512 * n_clusters, 32768), 256 * n_clusters)
            # Above a megapixel labelling dominates the run time, so double the sample.
            sample_size *= 1 + ((input_spec.image_size or np.inf) > 2**20)
        return PixelSummarizer(
            input_spec,
            n_clusters,
            int(sample_size) if sample_size else None,
            bool(self.quantize_alpha),
        )

    def _learn(
        self, summary: Summary, rng: np.random.Generator, data: Pixels, weights: Weights | None
    ) -> LabelingResult:
        smooth_share = 0.0 if self.quality is None else estimate_smooth_share(data)
        self._smooth_share: float = max(smooth_share, getattr(self, "_smooth_share", 0.0))
        codebook = self._train_model(summary, rng)
        keeps_labels = self.compute_labels and weights is not None
        counted = summary.to_weighted_table() if weights is None else (data, weights)
        return label_and_count(codebook, *counted, keeps_labels, self.n_jobs, weight_by_alpha)

    def _train_model(self, summary: Summary, rng: np.random.Generator) -> Model:
        if isinstance(summary, AlphaSummary) and not needs_alpha(
            summary, self.fixed_colors, self.init
        ):
            summary = summary.drop_alpha()
        space = summary.space()
        sample = summary.sample
        distinct = summary.distinct
        if not len(sample):
            return EmptyModel.from_space(space, sample.colors.shape[2])
        config = self._build_training_config(space, sample)
        has_given_colors = len(config.fixed_colors) > 0
        if isinstance(summary, AlphaSummary):
            fixed = add_required_entries(summary, config.fixed_colors, config.n_clusters)
            config = replace(config, fixed_colors=fixed)

        has_features = len(sample.features) > 0
        codebook = train_codebook(space, sample, None if has_features else distinct, config, rng)
        if has_features and self.convert_colors:
            color_summary = replace(
                summary, sample=sample.drop_features(), distinct=distinct.drop_features()
            )
            color_codebook = train_codebook(
                color_summary.space(), color_summary.sample, color_summary.distinct, config, rng
            )
            codebook = convert_colors(codebook, color_codebook, sample)
        return replace(move_transparent_last(codebook), has_given_colors=has_given_colors)

    def _build_training_config(self, space: WorkingSpace, sample: Sample) -> TrainingConfig:
        n_clusters = self._get_color_count()
        n_colors = sample.colors.shape[2]
        if self.quality is not None and not space.n_colors:
            raise ValueError(
                f"quality={self.quality!r} cannot be used after PerPixel has replaced the colours. "
                "Set it to None."
            )

        def read_palette(name: str, colors: Any) -> np.ndarray:
            palette = drop_repeated_rows(parse_palette(colors, n_colors, space, name))
            if len(palette) > n_clusters:
                count_text = f" has {len(palette)} colours, but "
                limit_name = ParameterName("n_clusters")
                raise ParameterError(
                    ParameterName(name),
                    count_text,
                    limit_name,
                    f" is {n_clusters}. Raise ",
                    limit_name,
                    ".",
                )
            if len(palette) and not space.n_colors:
                raise ValueError(
                    f"{name} cannot be used after PerPixel has replaced the colours; "
                    f"got {len(palette)} colours. Leave it at its default."
                )
            return palette

        n_steps = self.n_steps
        if n_steps == "auto":
            sample_count = len(sample)
            base_steps = max(min(max(2 * sample_count, 32768), 65536), 256 * n_clusters)
            n_steps = max(sample_count, min(base_steps, 8 * sample_count), 64 * n_clusters, 4096)
        fixed = np.empty((0, n_colors), space.data_range.dtype)
        if self.fixed_colors is not None:
            fixed = read_palette("fixed_colors", self.fixed_colors)
        # A repeated colour of a whole palette leaves no entry free.
        is_whole = self.fixed_colors is not None and len(self.fixed_colors) == n_clusters
        return TrainingConfig(
            len(fixed) if is_whole else n_clusters,
            self.init if isinstance(self.init, str) else read_palette("init", self.init),
            fixed,
            TrainingSchedule(
                int(n_steps),
                int(self.batch_size),
                0.0 if self.learning_rate == "auto" else float(self.learning_rate),
                max(1, n_clusters // 8) if self.map_radius == "auto" else int(self.map_radius),
            ),
            100.0 if self.quality is None else float(self.quality),
            self._smooth_share,
        )

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        is_painted = purpose == "transform"
        data = self._read_fitted(X, not (is_painted and self.dither == "floyd-steinberg"))
        ditherer = self._create_ditherer(data) if is_painted else None
        has_alpha = self._get_alpha_codebook() is not None
        fields: dict[str, Any] = {
            # Only painting replaces the input's alpha.
            "palette": self.palette_ if is_painted else self.palette_[:, : -has_alpha or None],
            "has_alpha": is_painted and has_alpha,
            "given_entries": self._get_given_entries(),
            "weigh": weight_by_alpha,
        }
        for bound in super().__colorseg_bind__(data, purpose):
            yield replace(
                bound,
                template=bound.template._replace(**fields),
                label_tile=ditherer or bound.label_tile,
                takes_known_labels=ditherer is None,
            )

    def _get_given_entries(self) -> np.ndarray | None:
        """Return `fixed_colors` as RGBA, with any repeats, if they are the whole palette."""
        if self.fixed_colors is None or len(self.fixed_colors) != self._get_color_count():
            return None
        space = self._model.space
        colors = parse_palette(self.fixed_colors, self.palette_.shape[1], space, "fixed_colors")
        return to_rgba8(colors, isinstance(space, AlphaSpace), space.data_range.white)

    def _get_alpha_codebook(self) -> Codebook | None:
        """Return the model, if its entries have alpha."""
        return self._model if isinstance(self._model, Codebook) and self._model.has_alpha else None

    def _create_ditherer(self, data: Pixels) -> Ditherer | None:
        self._check_dither()
        dither = self.dither
        if dither == "auto":  # Dither a gradient for which there are too few colours.
            is_full = self.n_clusters_ == self._get_color_count() < len(self._summary.distinct)
            is_banded = is_full and self._smooth_share > MIN_DITHERED_SHARE
            dither = "ordered" if is_banded and data.layout != "table" else None
        if dither is None or not isinstance(self._model, Codebook):
            return None
        require_images(data, "Dithering")
        if dither == "floyd-steinberg" and data.is_tiled:
            raise ValueError(
                "Floyd-Steinberg dithering carries error across the whole image, so it "
                "cannot work on chunks. Use dither='ordered'."
            )
        method = DITHERERS[dither]
        strength = float(self.dither_strength)
        return (
            partial(dither_raster, method, self._model, strength, self.n_jobs) if strength else None
        )
