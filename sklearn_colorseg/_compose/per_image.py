"""Fit a model to each image on its own."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._input.inputs import read_files, read_one_image, split_images
from .._input.pixels import Layout, join_results
from .._prediction.binding import BoundModel, Purpose, segment_image
from .._validation import check_n_jobs
from .routing import RoutingMixin, estimator_has

_Method = str | Callable[[Any, Any], Any] | None
"""The call to make for each image: a method name, a function of (model, image), or None."""
_Params = dict[str, Any]


class PerImage(RoutingMixin, MetaEstimatorMixin, BaseEstimator):
    """Give each image of a collection its own model.

    Use it when light or soil differs from one photograph to the next. An image that was
    not in the fit gets a new model when it is labelled, so a search over the parameters
    ``estimator__...`` scores them on held-out images too. Class indices are not comparable
    across images: :class:`MaskLabeler` maps them to shared labels.

    Parameters
    ----------
    estimator : estimator
        A clusterer of images, or a pipeline that ends in one.
    n_jobs : int, default=None
        How many images are fitted at a time. None is one, and -1 is one for each core.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted copy for each image.

    Examples
    --------
    >>> from skimage.data import astronaut, coffee
    >>> from sklearn_colorseg import PerImage, SOFMQuantizer
    >>> labels = PerImage(SOFMQuantizer(4)).fit_predict([astronaut(), coffee()])
    >>> [part.shape for part in labels]
    [(512, 512), (400, 600)]
    """

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of the estimator to each image.

        Parameters
        ----------
        X : image, stack or collection
            The images, which may differ in size and channels.
        y : None
            Ignored.
        sample_weight : array-like or list of them, default=None
            The weights of each image's pixels.
        **params : dict
            The same under other names, for metadata routing.

        Returns
        -------
        PerImage
            The fitted wrapper.
        """
        self._fit(X, None, self._route_params("fit", sample_weight, params))
        return self

    def predict(self, X: Any) -> Any:
        """Label each image with its own model.

        Parameters
        ----------
        X : image, stack or collection
            The images.

        Returns
        -------
        ndarray or list of ndarray
            The labels, without the channel axis.
        """
        return join_results(*self._call_per_image(X, "predict"))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Fit to each image, and label it.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : None
            Ignored.
        sample_weight : array-like or list of them, default=None
            The weights of each image's pixels.
        **params : dict
            The same under other names, for metadata routing.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`predict`.
        """
        return join_results(
            *self._fit(X, "predict", self._route_params("fit", sample_weight, params))
        )

    @available_if(estimator_has("transform"))
    def transform(self, X: Any) -> Any:
        """Transform each image with its own model.

        Parameters
        ----------
        X : image, stack or collection
            The images.

        Returns
        -------
        ndarray or list of ndarray
            The results, laid out like `X`.
        """
        return join_results(*self._call_per_image(X, "transform"))

    @available_if(estimator_has("transform"))
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Fit to each image, and transform it.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : None
            Ignored.
        sample_weight : array-like or list of them, default=None
            The weights of each image's pixels.
        **params : dict
            The same under other names, for metadata routing.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`transform`.
        """
        return join_results(
            *self._fit(X, "transform", self._route_params("fit", sample_weight, params))
        )

    @available_if(estimator_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Return the mean of each image's score under its own model.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : None
            Ignored.
        sample_weight : array-like or list of them, default=None
            The weights of each image's pixels.
        **params : dict
            The same under other names, for metadata routing.

        Returns
        -------
        float
            Higher is better.
        """
        scores, _ = self._call_per_image(
            X, "score", self._route_params("score", sample_weight, params)
        )
        return float(np.mean(scores))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's setting. It applies to tables, and these results are images.

        Parameters
        ----------
        transform : str, default=None
            Ignored.

        Returns
        -------
        PerImage
            The wrapper itself.
        """
        return self

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterable[BoundModel]:
        results = self._call_per_image(X, partial(segment_image, purpose=purpose))[0]
        return map(BoundModel.from_result, results)

    def _fit(self, X: Any, method: _Method, params: _Params) -> tuple[list[Any], Layout]:
        if is_classifier(self.estimator):
            raise ValueError(
                "PerImage needs a clusterer, because a new image has no mask to learn from. "
                "Fit the classifier itself to all the images and their masks."
            )
        images, layout = split_images(X)
        image_params = _split_params(params, images, layout)
        tasks = (
            delayed(_fit_image)(self.estimator, *pair, method)
            for pair in zip(images, image_params, strict=True)
        )
        image_hashes, models, results = zip(*self._run_parallel(tasks), strict=True)
        self.estimators_ = list(models)
        self._image_hashes = image_hashes
        return list(results), layout

    def _call_per_image(
        self, X: Any, method: _Method, params: _Params | None = None
    ) -> tuple[list[Any], Layout]:
        check_is_fitted(self)
        images, layout = split_images(X)
        models_by_hash = dict(zip(self._image_hashes, self.estimators_, strict=True))
        pairs = zip(images, _split_params(params or {}, images, layout), strict=True)
        return self._run_parallel(
            delayed(_call_on_image)(self.estimator, models_by_hash, *pair, method) for pair in pairs
        ), layout

    def _run_parallel(self, tasks: Iterable[Any]) -> list[Any]:
        check_n_jobs(self.n_jobs)
        # Compiled code releases the GIL, and threads need no copy of the images.
        return Parallel(self.n_jobs, prefer="threads")(tasks)


def _split_params(params: _Params, images: list[Any], layout: Layout) -> list[_Params]:
    """Split `params`, such as sample weights, into one dict per image."""
    columns = {}
    for name, values in params.items():
        if layout == "image" or values is None or np.isscalar(values):
            values = [values] * len(images)
        elif len(values) != len(images):
            raise ValueError(
                f"{name} must have an array for each of the {len(images)} images; "
                f"got {len(values)}."
            )
        columns[name] = list(values)
    return [
        {name: column[index] for name, column in columns.items()} for index in range(len(images))
    ]


def _fit_image(
    estimator: Any, image: Any, params: _Params, method: _Method
) -> tuple[bytes, Any, Any]:
    image = read_files(image)
    model = clone(estimator)
    image_hash = _hash_image(image)
    if "sample_weight" in params and not get_config()["enable_metadata_routing"]:
        params = dict(params)
        step = model
        prefix = ""
        while isinstance(step, Pipeline):  # Weights are for the last step, which clusters.
            step, prefix = step[-1], f"{prefix}{step.steps[-1][0]}__"
        params[f"{prefix}sample_weight"] = params.pop("sample_weight")
    return image_hash, model, _fit_and_call(model, image, params, method)


def _call_on_image(
    estimator: Any, models_by_hash: dict[bytes, Any], image: Any, params: _Params, method: _Method
) -> Any:
    image = read_files(image)
    model = models_by_hash.get(_hash_image(image))
    if model is None and not params:
        return _fit_and_call(clone(estimator), image, {}, method)
    return _call_method(
        clone(estimator).fit(image, None) if model is None else model, image, params, method
    )


def _fit_and_call(model: Any, image: Any, params: _Params, method: _Method) -> Any:
    if (
        method in ("predict", "transform")
        and not isinstance(model, FrozenEstimator)
        and hasattr(model, f"fit_{method}")
    ):
        return getattr(model, f"fit_{method}")(image, None, **params)
    return _call_method(model.fit(image, None, **params), image, {}, method)


def _call_method(model: Any, image: Any, params: _Params, method: _Method) -> Any:
    if callable(method):
        return method(model, image)
    return None if method is None else getattr(model, method)(image, **params)


def _hash_image(image: Any) -> bytes:
    raster = read_one_image(image)
    digest = hashlib.sha256(
        repr((raster.data.shape, raster.data_range, raster.n_channels)).encode()
    )
    for array in (raster.data, raster.valid, raster.features, raster.train_rows):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
