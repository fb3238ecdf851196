"""Measure one image: label it, count the classes in each zone, and write its mask."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._base.saving import check_output_path, save_tiles
from .._base.segmenter import get_final_step
from .._base.tiling import check_one_image, map_segmentation, open_for_estimator
from .._classifier.estimator import fit_to_names
from .._files.image import get_source_name
from .._files.metadata import read_metadata
from .._input.areas import parse_pixel_size
from .._input.images import is_file_or_pillow
from .._input.inputs import read_input, read_pixels
from .._input.masks import to_keys
from .._input.pixels import Data
from .._regions.objects import resolve_min_area
from .._validation import ParameterError, ParameterName, check_flag
from ._counting import ImageCounter, Settings, check_class_names
from ._margins import get_margin_width
from ._table import Measurement, join_rows, tabulate_cover
from ._zones import ZoneMask, limit_to_region, place_zones, read_zones


class CoverMeter:
    """Measure images one at a time, with one model and one set of options.

    :func:`compute_cover` and ``colorseg cover`` use this. Use it directly to also write masks,
    draw overlays or list objects, in the same pass. Read more in :doc:`/cover`.

    Parameters
    ----------
    model : estimator
        Any fitted classifier, clusterer or labeler of images, or a pipeline or search.
    zones : tuple, path, array, dict or "objects", default=None
        The parts of each image that get a row each: a grid of ``(rows, columns)``, a numbered
        mask, GeoJSON, or each connected object that is not ignored.
    region : path or array, default=None
        A mask outside which nothing counts. Black, 0 or transparent is outside.
    pixel_size : float or str, default=None
        The side of a pixel in mm, or with a unit, as in ``"2.5cm"``. None takes it from a map.
    ignore : str or list, default=None
        Classes to leave out of the shares, such as the paper under a leaf.
    mask_names : dict, default=None
        The value, or a list of them, that each class has in the true masks. By default, the
        model's own `names` say so.
    ignore_value : str, number or tuple, default=None
        A value in the true masks whose pixels are unknown.
    min_size : int, float or "auto", default="auto"
        For objects, as in :class:`~sklearn_colorseg.ConnectedRegions`.
    split : bool, default=False
        Whether to separate round objects that touch.

    Examples
    --------
    >>> from sklearn_colorseg import PixelClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.measure import CoverMeter
    >>> image, mask = make_seedlings()
    >>> meter = CoverMeter(PixelClassifier().fit(image, mask), zones=(2, 3))
    >>> result = meter.measure(image, overlay=True)
    >>> meter.tabulate([result])["zone"], result.overlay.shape
    ([1, 2, 3, 4, 5, 6], (360, 480, 3))
    """

    def __init__(
        self,
        model: Any,
        *,
        zones: Any = None,
        region: Any = None,
        pixel_size: float | str | None = None,
        ignore: Any = None,
        mask_names: Mapping[Any, Any] | None = None,
        ignore_value: Any = None,
        min_size: float | str = "auto",
        split: bool = False,
    ) -> None:
        step = get_final_step(model)[0]
        self.model, self._step = model, step
        self._region = None if region is None else ZoneMask(region, is_binary=True)
        ignored = ignore if isinstance(ignore, list) else [] if ignore is None else [ignore]
        values_by_name = {
            n: v if isinstance(v, list) else [v] for n, v in (mask_names or {}).items()
        }
        for value, name in (getattr(step, "names", None) or {}).items() if not mask_names else ():
            values_by_name.setdefault(name, []).append(value)
        has_last_background = getattr(step, "colors", None) is not None
        self._settings = Settings(
            read_zones(zones),
            pixel_size,
            ignored,
            values_by_name,
            ignore_value,
            min_size,
            split,
            has_last_background,
        )
        check_flag("split", split)
        resolve_min_area(min_size, 0)
        if pixel_size is not None:
            parse_pixel_size(pixel_size)
        if isinstance(self._settings.zones, str) and not ignored:
            raise ParameterError(
                ParameterName("zones"),
                "='objects' needs ",
                ParameterName("ignore"),
                ", to name what lies around them.",
            )
        if classes := self._list_classes(ignored=()):
            check_class_names("ignore", ignored, classes)
            check_class_names("mask_names", mask_names or (), classes)

    def fit(self, images: Any) -> Self:
        """Fit a copy of a classifier with `colors` to the region of some images.

        Parameters
        ----------
        images : list
            The images that are to be measured, or their paths.

        Returns
        -------
        CoverMeter
            This meter, whose attribute ``model`` is now the fitted copy.
        """

        def read(image: Any) -> Data:
            data = read_input(image, allows_windows=True)
            return limit_to_region(data, self._region.align(data)) if self._region else data

        self.model = self._step = fit_to_names(clone(self.model), images, read)
        return self

    def measure(
        self,
        image: Any,
        mask: Any = None,
        *,
        output: str | os.PathLike[str] | None = None,
        software: str | None = None,
        overlay: bool | int = False,
        objects: bool = False,
    ) -> Measurement:
        """Measure one image. Several threads may call this at once.

        Parameters
        ----------
        image : array, Pillow image or path
            A large mosaic is read in windows, unless `objects` is set.
        mask : array or path, default=None
            Its true mask.
        output : path, default=None
            Where to write its labels, as :func:`~sklearn_colorseg.io.save_label_image` does.
        software : str, default=None
            The Software field of `output`, with the same default.
        overlay : bool or int, default=False
            Whether to draw the classes and zones on the image. A number limits its longer side.
        objects : bool, default=False
            Whether to list its connected objects.

        Returns
        -------
        object
            For :meth:`tabulate`. It has the attributes ``file``, ``confidence``, ``warning``,
            ``overlay`` (an RGB array) and ``objects`` (a dict of columns).
        """
        data, zones = open_for_estimator(self.model, image), self._settings.zones
        data = (
            read_pixels(data)
            if objects or (self._settings.split and isinstance(zones, str))
            else data
        )
        check_one_image(data)
        region = self._region.align(data) if self._region else None
        data = limit_to_region(data, region) if region else data
        job = ImageCounter(
            self._settings, data, mask, place_zones(zones, data, region), overlay, objects
        )
        original = image if isinstance(image, np.ndarray) and not region else None
        halo_width = 3 * get_margin_width(job.shape) * bool(self._settings.ignored)
        tiles = map_segmentation(
            job.count_tile,
            self.model,
            data,
            with_rivals=True,
            halo_width=halo_width,
            original=original,
        )
        if output is not None:
            save_tiles(tiles, data, check_output_path(output), True, software)
        for _ in tiles:
            pass
        result = job.finish()
        if is_file_or_pillow(image):
            result.file = get_source_name(image)
        if isinstance(image, str | os.PathLike):
            result.captured = read_metadata(image).captured
        return result

    def tabulate(self, measurements: Sequence[Any]) -> dict[str, list[Any]]:
        """Join measurements into the table of :func:`compute_cover`.

        Parameters
        ----------
        measurements : list
            Results of :meth:`measure`. For a file that failed, pass ``(path, error)``.

        Returns
        -------
        dict of lists
            A row for each image or zone.
        """
        items = [
            m if isinstance(m, Measurement) else Measurement(str(m[0]), str(m[1]), True)
            for m in measurements
        ]
        return tabulate_cover(
            items, self._list_classes(self._settings.ignored), self._settings.zones is not None
        )

    def tabulate_objects(self, measurements: Sequence[Any]) -> dict[str, list[Any]]:
        """Join the objects of some measurements into one table.

        Parameters
        ----------
        measurements : list
            Results of :meth:`measure` with ``objects=True``. Others are skipped.

        Returns
        -------
        dict of lists
            ``file``, ``zone`` if there are zones, and the columns of
            :meth:`~sklearn_colorseg.ConnectedRegions.region_table`.
        """
        rows = [
            {"file": index if item.file is None else item.file}
            | dict(zip(item.objects, row, strict=True))
            | {"image": index}
            for index, item in enumerate(measurements)
            if isinstance(item, Measurement) and item.objects
            for row in zip(*item.objects.values(), strict=True)
        ]
        return join_rows(
            rows, list(dict.fromkeys(["file", *(name for row in rows for name in row)]))
        )

    def _list_classes(self, ignored: Sequence[Any]) -> list[Any]:
        """List the classes that count, if the model has the same ones for every image."""
        classes = getattr(self._step, "classes_", np.empty(0))
        classes = to_keys(classes[getattr(self._step, "class_order_", slice(None))])
        classes = classes or list(getattr(self._step, "colors", None) or ())
        return [name for name in classes if name not in ignored]
