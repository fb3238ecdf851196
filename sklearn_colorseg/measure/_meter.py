"""Measure one image: label it, count the classes in each zone, and write its mask."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._classifier.estimator import fit_to_names
from .._files.decoding import open_reader
from .._files.image import as_image_file, get_source_name
from .._files.metadata import parse_metadata
from .._input.areas import parse_pixel_size
from .._input.images import is_file_or_pillow
from .._input.inputs import expand_paths, open_file, read_input, require_images
from .._input.pixels import Pixels
from .._masks.alignment import align_mask
from .._masks.classes import invert_names, label_truth, list_named_values
from .._masks.reading import MaskOptions, read_mask
from .._names.samples import sample_image, warn_of_absent_names
from .._numeric.labels import to_keys
from .._numeric.ranges import to_rgb8
from .._prediction.binding import add_file_options, bind_image, get_final_step, list_steps
from .._prediction.saving import check_output_path, save_tiles
from .._regions.objects import resolve_min_area
from .._validation import ParameterError, ParameterName, check_flag
from ._counting import ImageCounter, Settings, check_class_names
from ._margins import get_margin_width
from ._table import Measurement, join_rows, tabulate_cover
from ._zones import align_region, align_zones, limit_to_region, read_zone_mask, read_zones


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
        step = get_final_step(model)
        self.model = model
        self._region = None if region is None else read_zone_mask(region, is_region=True)
        named_values = list_named_values(mask_names) or invert_names(step)
        self._mask_options = MaskOptions(ignore_value=ignore_value, named_values=named_values)
        ignored = ignore if isinstance(ignore, list) else [] if ignore is None else [ignore]
        has_names = getattr(step, "colors", None) is not None
        self._settings = Settings(
            read_zones(zones), pixel_size, ignored, min_size, split, has_names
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

        def read(image: Any) -> Pixels:
            (source,) = read_input(image, allows_windows=True).images
            region = self._region and align_region(self._region, source)
            return Pixels((limit_to_region(source, region) if region else source,), "image")

        model = clone(self.model)
        fit_to_names(model, expand_paths(images), read)
        self.model = model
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
        settings = self._settings
        is_whole = objects or (settings.split and settings.zones == "objects")
        data, captured = add_file_options(self.model, image), None
        if isinstance(data, str | os.PathLike):  # One reader serves the header and the pixels.
            reader = open_reader(file := as_image_file(data))
            data, captured = open_file(file, reader=reader), parse_metadata(reader, file).captured
        data = read_input(data, allows_windows=not is_whole)
        require_images(data, "Measuring")
        source = data.images[0]
        region = self._region and align_region(self._region, source)
        if region:
            data = replace(data, images=[limit_to_region(part, region) for part in data.images])
        # A step of the user's own may expect the array that the user gave.
        is_array = isinstance(image, np.ndarray) and not region and len(list_steps(self.model)) > 1
        bound = bind_image(self.model, image if is_array else data, "measure")
        check_class_names("ignore", settings.ignored, bound.template.classes)
        if mask is not None:
            mask = align_mask(read_mask(mask, self._mask_options), source)
            mask = label_truth(mask, bound.template.classes, self._mask_options.named_values)
        zones = align_zones(settings.zones, source, region)
        counter = ImageCounter(settings, bound, mask, zones, overlay, objects)
        halo_width = 3 * get_margin_width(source.shape) * bool(settings.ignored)
        tiles = bound.map_tiles(counter.count_tile, halo_width)
        if output is not None:
            save_tiles(tiles, source, check_output_path(output), True, software)
        for _ in tiles:
            pass
        result = counter.sum_tiles()
        if is_file_or_pillow(image):
            result.file = get_source_name(image)
        result.captured = captured
        if settings.has_names:
            table = sample_image(bound.image)
            result.colors = to_rgb8(table.colors[::16], table.data_range)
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
        if named := [item for item in items if len(item.colors)]:
            counts = [item.counts.sum(axis=0) for item in named]
            warn_of_absent_names(named[0].classes, counts, np.vstack([m.colors for m in named]))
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
        step = get_final_step(self.model)
        classes = getattr(step, "classes_", np.empty(0))
        classes = to_keys(classes[getattr(step, "class_order_", slice(None))])
        classes = classes or list(getattr(step, "colors", None) or ())
        return [name for name in classes if name not in ignored]
