"""Regions as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._input.areas import find_pixel_area
from .._input.inputs import expand_paths, read_files, read_input, read_one_image, split_images
from .._input.pixels import Pixels, restore_layout
from .._numeric.labels import remap_labels
from .._numeric.ranges import round_to
from .._prediction.binding import BoundModel, Purpose, Segmentation, create_template, segment_image
from .._validation import check_flag
from .components import Regions
from .default_segmenter import MIN_REGION_SHARE, make_default_clusterer, remove_weak_borders
from .objects import find_objects, resolve_min_area, tabulate_regions


class ConnectedRegions(MetaEstimatorMixin, BaseEstimator):
    """Give each connected component of a class its own label.

    With its defaults it divides any image into a few large regions. Around a classifier,
    a :class:`MaskLabeler` or a clusterer of your own, it finds objects to count and measure.
    Pixels are 8-connected, so touching objects need `split`.

    Read more in :doc:`/regions`.

    Parameters
    ----------
    estimator : estimator, default=None
        A clusterer or classifier of images, or a pipeline that ends in one. None gives each
        image its own clusterer, set for large regions, and then merges neighbours whose
        border has low contrast for their size. They take the class of the larger. A fitted
        estimator can be used without calling :meth:`fit`, which would fit a copy of it.
    min_size : int, float or "auto", default="auto"
        A smaller component merges into a neighbour's class. It prefers a similar colour and
        a long border, and stays if only masked pixels surround it. An integer counts
        pixels, and a float below 1 is a share of those that have a class. "auto" is 0.01
        without `estimator`. With one it keeps every component, since each may be an object.
    split : bool, default=False
        Whether to separate round objects that touch, by the watershed of their distance transform.

    Attributes
    ----------
    estimator_ : estimator or None
        The fitted copy, if there is an `estimator`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_colorseg import ConnectedRegions, SOFMQuantizer
    >>> image = np.uint8([[0, 0, 9, 9, 0, 0, 0, 9, 0]])[..., None]
    >>> regions = ConnectedRegions(SOFMQuantizer(2))
    >>> regions.fit_predict(image).tolist()
    [[0, 0, 1, 1, 2, 2, 2, 3, 4]]
    >>> regions.set_params(min_size=2).region_table(image[:, :8])["area"]
    [2, 2, 4]
    """

    def __init__(
        self, estimator: Any = None, *, min_size: float | str = "auto", split: bool = False
    ) -> None:
        self.estimator = estimator
        self.min_size = min_size
        self.split = split

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the estimator.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : array, path or list of them, default=None
            A mask for each image, if the estimator learns from masks.

        Returns
        -------
        ConnectedRegions
            The fitted wrapper.
        """
        check_flag("split", self.split)
        resolve_min_area(self.min_size, 0)  # Validate min_size before fitting.
        split_images(X := expand_paths(X))  # Reject a table before fitting.
        self.estimator_ = None if self.estimator is None else clone(self.estimator).fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        """Give each pixel the index of its region.

        Parameters
        ----------
        X : image, stack or collection
            The images.

        Returns
        -------
        ndarray or list of ndarray
            The int32 labels. Each image's run from 0, in raster order. Masked pixels get -1.
        """
        X = read_files(X)
        images, layout = split_images(X)
        labels = [self._find_regions(image)[1].labels for image in images]
        if layout == "collection":  # Its images may differ in their channels.
            return [
                restore_layout([image_labels], read_input(i))
                for image_labels, i in zip(labels, images, strict=True)
            ]
        return restore_layout(labels, read_input(X))

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit to the images, and label their regions.

        Parameters
        ----------
        X : image, stack or collection
            The images.
        y : array, path or list of them, default=None
            As in :meth:`fit`.

        Returns
        -------
        ndarray or list of ndarray
            The same as :meth:`predict`.
        """
        X = read_files(X)
        return self.fit(X, y).predict(X)

    def region_table(
        self, X: Any, properties: Any = (), *, pixel_size: float | str | None = None
    ) -> dict[str, list[Any]]:
        """Tabulate each region's class, area, centroid and colour.

        Parameters
        ----------
        X : image, stack or collection
            The images. Files are read one at a time.
        properties : list of str, default=()
            Further measures from :func:`skimage.measure.regionprops`, such as "perimeter".
            They are in pixels.
        pixel_size : float or str, default=None
            The side of a pixel in mm, or with a unit, as in ``"2.5cm"``. ``area``, ``length``
            and ``width`` are then in that unit, and a column ``area_unit`` names it.

        Returns
        -------
        dict of lists
            The columns ``image`` (its index in `X`), ``region`` (its label), ``class``
            (its name, or else its index), ``area`` (in pixels), ``centroid_row``,
            ``centroid_column``, ``color`` (the mean, in the image's units), ``length`` and
            ``width`` (the axes of the ellipse with the same moments), ``touches_border``, and
            those of `properties`. ``pandas.DataFrame`` takes it as it is.
        """
        properties = [properties] if isinstance(properties, str) else list(properties)
        table: dict[str, list[Any]] = {}
        for image_index, image in enumerate(split_images(X)[0]):
            result, regions = self._find_regions(image)
            pixel_area = find_pixel_area(pixel_size, None, result.raster.shape)
            columns = tabulate_regions(regions, result, image_index, pixel_area, properties)
            for name, column in columns.items():
                table.setdefault(name, []).extend(column)
        return table

    def __colorseg_bind__(self, X: Any, purpose: Purpose) -> Iterator[BoundModel]:
        for result, regions in map(self._find_regions, split_images(X)[0]):
            raster = result.raster
            if result.names is not None and purpose in ("score", "measure"):
                result = result._replace(labels=remap_labels(regions.labels, regions.classes))
            else:
                names = None if result.names is None else result.names[regions.classes]
                palette = round_to(regions.colors, raster.dtype)
                result = Segmentation(raster, regions.labels, palette, raster.data_range, names)
            yield BoundModel.from_result(result)

    def _find_regions(self, image: Any) -> tuple[Segmentation, Regions]:
        if not hasattr(self, "estimator_"):  # A fitted estimator needs no further fit.
            check_is_fitted(self if self.estimator is None else self.estimator)
        estimator = getattr(self, "estimator_", self.estimator)
        if estimator is None:
            raster = read_one_image(image)
            clusterer = make_default_clusterer(raster).fit(Pixels((raster,), "image"))
            result = create_template(clusterer, raster=raster, labels=np.asarray(clusterer.labels_))
        else:
            result = segment_image(estimator, image)
        auto_share = MIN_REGION_SHARE if estimator is None else 0
        min_area = resolve_min_area(self.min_size, np.count_nonzero(result.labels >= 0), auto_share)
        regions = find_objects(result, min_area, self.split)
        return result, regions if estimator is not None else remove_weak_borders(
            regions, result.raster
        )
