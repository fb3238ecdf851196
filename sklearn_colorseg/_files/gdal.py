"""Read georeferenced rasters, files with GDAL sidecars, and JPEG 2000, through rasterio."""

import base64
import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._numeric.overrides import SharedOverride
from .._numeric.ranges import get_full_scale
from .bands import (
    combine_masks,
    expand_depth,
    mask_nodata,
    resolve_alpha_tag,
    select_bands,
    unpremultiply,
)
from .forking import delay_forks
from .georeference import Georeference
from .image import DecodedImage, ImageFile, RefusedError, translate_decoder_errors

_warnings_lock = threading.Lock()


def has_sidecar(path: Path) -> bool:
    """Return whether `path` has a world file, or a GDAL metadata or mask sidecar."""
    stem, suffix = os.path.splitext(path)
    extensions = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld", ".tab"
    names = [stem + case for name in extensions for case in (name.lower(), name.upper())]
    # This runs for every file, and os.access is several times faster than Path.is_file.
    return any(os.access(name, os.F_OK) for name in (*names, f"{path}.aux.xml", f"{path}.msk"))


@SharedOverride
@contextmanager
def _small_block_cache() -> Iterator[None]:
    """By default GDAL caches blocks up to a twentieth of the machine's memory."""
    from rasterio.env import get_gdal_config, set_gdal_config

    size = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", 2**25)
    yield
    set_gdal_config("GDAL_CACHEMAX", size)


@contextmanager
def open_dataset(source: Path | bytes, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """Call ``rasterio.open``, with no warning for a file that has no georeference."""
    # An absolute path keeps GDAL from interpreting the name as a URL.
    target = io.BytesIO(source) if isinstance(source, bytes) else source.absolute()
    if isinstance(target, Path) and re.search("[\ud800-\udfff]", str(target)):
        raise RefusedError("has a path that is not valid UTF-8, which GDAL requires. Rename it.")
    with ExitStack() as stack:
        with delay_forks(), _warnings_lock:
            import rasterio

            stack.enter_context(_small_block_cache)
            stack.enter_context(rasterio.Env(GDAL_PAM_ENABLED=True))  # A CRS may be in a sidecar.
            with warnings.catch_warnings(
                action="ignore", category=rasterio.errors.NotGeoreferencedWarning
            ):
                dataset = stack.enter_context(rasterio.open(target, *args, **kwargs))
        yield dataset
        with delay_forks():
            stack.close()


def get_georeference(dataset: Any) -> Georeference | None:
    from rasterio.crs import CRS

    points, points_crs = dataset.gcps
    transform = dataset.transform
    if not transform.is_identity and transform.determinant:
        return Georeference(dataset.crs, transform, None, dataset.rpcs)
    if points:  # Rasterio writes control points only with a CRS object, which may be empty.
        return Georeference(points_crs or CRS(), None, points, dataset.rpcs)
    is_georeferenced = dataset.crs or dataset.rpcs
    return Georeference(dataset.crs, None, None, dataset.rpcs) if is_georeferenced else None


class GdalReader:
    """Opens the file for each window, because threads cannot share a GDAL dataset."""

    def __init__(
        self,
        source: Path | bytes,
        file: ImageFile,
        is_mask: bool,
        is_cmyk: bool = False,
        profile: bytes | None = None,
    ) -> None:
        self._source = source
        self._is_mask = is_mask
        with translate_decoder_errors(), open_dataset(source) as dataset:
            if not dataset.count or len(set(dataset.dtypes)) > 1 or "complex" in dataset.dtypes[0]:
                raise RefusedError("has no bands of one real data type. Convert it to a GeoTIFF.")
            self.shape = dataset.shape
            self.block_shape = dataset.block_shapes[0]
            self.pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
            self.georeference = get_georeference(dataset)
            self._color_interpretations = [
                interpretation.name for interpretation in dataset.colorinterp
            ]
            self.tags = dataset.tags() | dataset.tags(ns="COLOR_PROFILE") | dataset.tags(ns="EXIF")
            for band in (0, *dataset.indexes):
                self.tags |= dataset.tags(band, ns="IMAGE_STRUCTURE")
            is_tagged_by_default = dataset.driver == "GTiff"
            self.files: list[str] = dataset.files
        self._profile = profile or base64.b64decode(self.tags.get("SOURCE_ICC_PROFILE", ""))
        self._is_cmyk = is_cmyk
        self._file = replace(file, bands=None, as_stored=True)
        self._alpha_index = None
        if "alpha" in self._color_interpretations[1:]:
            index = self._color_interpretations.index("alpha", 1)
            is_tag_reliable = not is_tagged_by_default or self.tags.get("ALPHA") == "PREMULTIPLIED"
            options = replace(file, alpha=True) if is_tag_reliable and file.alpha is None else file
            if resolve_alpha_tag(self, options, len(self._color_interpretations), index):
                self._alpha_index = index
        self._file = file

    def read(self, rows: range, columns: range, n_jobs: int | None = 1) -> DecodedImage:
        file = self._file
        alpha_index = self._alpha_index
        tags = self.tags
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with translate_decoder_errors(), open_dataset(self._source) as dataset:
            samples = np.empty((len(rows), len(columns), dataset.count), dataset.dtypes[0])
            dataset.read(window=window, out=samples.transpose(2, 0, 1))
            masks = [
                dataset.read_masks(band, window=window) == 0 for band in _list_masked_bands(dataset)
            ]
            colormap = dataset.colormap(1) if self._color_interpretations[0] == "palette" else None
            nodata = dataset.nodatavals
            scales = dataset.scales
            offsets = dataset.offsets
        masks.append(mask_nodata(samples, file, alpha_index, nodata))
        orientation = tags.get("EXIF_Orientation", "")
        image = DecodedImage(
            samples,
            False,
            {"icc_profile": self._profile or None},
            combine_masks(masks),
            is_lossy=tags.get("COMPRESSION") in ("JPEG", "YCbCr JPEG")
            or tags.get("COMPRESSION_REVERSIBILITY") == "LOSSY"
            or float(tags.get("MAX_Z_ERROR", 0)) > 0.5,
            is_cmyk=self._is_cmyk,
            # GDAL ignores EXIF, and a rotated raster would not match its coordinates.
            orientation=int(orientation)
            if orientation.isdecimal() and not self.georeference
            else 1,
            georeference=self.georeference,
        )
        bit_count = int(tags.get("NBITS", 8 * samples.itemsize))
        if tags.get("MINISWHITE") == "YES":
            if bit_count == 1 or not self._is_mask:
                samples[..., 0] = 2**bit_count - 1 - samples[..., 0]
        elif colormap:
            return _apply_colormap(image, colormap, file.bands, nodata[0], self._is_mask)

        bands = file.bands or (None if file.as_stored else self._get_rgb_order())
        image = expand_depth(select_bands(image, bands, alpha_index), bit_count, self._is_mask)
        if image.has_alpha and tags.get("ALPHA") == "PREMULTIPLIED":
            unpremultiply(image.array)
        elif image.has_alpha and self.georeference and samples.dtype != np.uint8:
            # In a georeferenced raster of over 8 bits, opaque may be 1, 255 or 65535.
            alpha = image.array[..., -1]
            alpha[...] = (alpha > 0) * samples.dtype.type(get_full_scale(samples.dtype))
        if file.as_stored or self._is_mask:
            return image
        indices = [band - 1 for band in bands or range(1, len(scales) + 1)]
        indices = [index for index in indices if index != alpha_index]
        return _apply_scale(image, np.take(scales, indices), np.take(offsets, indices))

    def _get_rgb_order(self) -> list[int] | None:
        """Return 1-based band numbers with red, green and blue in that order, or None."""
        if any(self._color_interpretations.count(color) != 1 for color in ("red", "green", "blue")):
            return None
        indices = [self._color_interpretations.index(color) for color in ("red", "green", "blue")]
        order = np.arange(len(self._color_interpretations))
        order[sorted(indices)] = indices
        return [index + 1 for index in order.tolist() if index != self._alpha_index]


def _list_masked_bands(dataset: Any) -> list[int]:
    """List the bands with an explicit mask, not one derived from nodata or the alpha band."""
    flags = [{flag.name for flag in band_flags} for band_flags in dataset.mask_flag_enums]
    if "per_dataset" in flags[0]:
        return [] if "alpha" in flags[0] else [1]
    return [band for band, names in enumerate(flags, 1) if not names]


def _apply_colormap(
    image: DecodedImage, colormap: dict[int, Any], bands: Any, nodata: Any, is_mask: bool
) -> DecodedImage:
    indices = image.array[..., 0]
    entries = np.array(list(colormap.values()), np.uint8)
    if nodata in colormap:  # The nodata mask already covers this entry.
        entries[int(nodata), 3] = 255
    has_alpha = entries[:, 3].min() < 255
    colors = entries[:, : 3 + has_alpha].take(indices, axis=0, mode="clip")
    image = image._replace(array=colors, indices=indices if is_mask else None)
    return select_bands(image, bands, 3 if has_alpha else None)


def _apply_scale(image: DecodedImage, scales: np.ndarray, offsets: np.ndarray) -> DecodedImage:
    if (scales == 1).all() and not offsets.any():
        return image
    array = image.array.astype(np.result_type(image.array.dtype, np.float32))
    colors = array[..., : len(scales)]
    colors *= scales.astype(array.dtype)
    colors += offsets.astype(array.dtype)
    array[..., len(scales) :] /= get_full_scale(image.array.dtype)
    return image._replace(array=array, white=None, info={})
