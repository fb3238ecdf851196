"""Read a TIFF that does not need GDAL, whole or in windows, through tifffile."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from .._numeric.ranges import get_full_scale
from .bands import expand_depth, mask_nodata, resolve_alpha_tag, select_bands, unpremultiply
from .georeference import Georeference
from .image import DecodedImage, ImageFile, RefusedError, translate_decoder_errors
from .tiff_pages import JPEG_COMPRESSIONS, PageSamples, find_image_pages

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pixel scale, tie points, transformation, GeoKeys, RPCs, and GDAL's metadata and nodata.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 50844, 42112, 42113)
_PILLOW_MODES = {PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_DIRECT_PHOTOMETRICS = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
)


@contextmanager
def open_tiff(source: Path | bytes) -> Iterator[tifffile.TiffFile]:
    with translate_decoder_errors():
        tiff = tifffile.TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    with tiff:
        yield tiff


def uses_gdal_features(tiff: tifffile.TiffFile) -> bool:
    """Return whether a file has GDAL's tags, an internal mask, or GDAL's use of JPEG or LERC."""
    page = tiff.pages.first
    is_multiband_jpeg = (
        page.compression == COMPRESSION.JPEG
        and page.samplesperpixel > 1
        and (page.planarconfig == 2 or page.photometric == PHOTOMETRIC.MINISBLACK)
    )
    return (
        is_multiband_jpeg
        or page.compression == COMPRESSION.LERC
        or any(tag in page.tags for tag in _GDAL_TAGS)
        or any(series.keyframe.is_mask for series in tiff.series)
    )


class TiffReader:
    def __init__(
        self,
        source: Path | bytes,
        file: ImageFile,
        is_mask: bool,
        georeference: Georeference | None = None,
    ) -> None:
        self._source = source
        self._is_mask = is_mask
        self.georeference = georeference
        self._allows_pages = file.bands is not None
        with open_tiff(source) as tiff:
            pages = find_image_pages(tiff, self._allows_pages)
            samples = PageSamples(pages)
            page = pages[0].keyframe
            self.shape = samples.shape[:2]
            self.block_shape = samples.block_shape
            self.pixel_bytes = samples.shape[2] * samples.dtype.itemsize
            self.files = [page.parent.filehandle.path for page in pages]
            self._photometric = _get_photometric(page) if len(pages) == 1 else None
        extra_samples = list(page.extrasamples) if len(pages) == 1 else []
        if not extra_samples and self._photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4:
            extra_samples = [EXTRASAMPLE.UNASSALPHA]
        # A palette's one sample becomes three bands.
        band_count = page.samplesperpixel + 2 * (self._photometric == PHOTOMETRIC.PALETTE)
        alpha_indices = [
            i
            for i, kind in enumerate(extra_samples, band_count - len(extra_samples))
            if i > 0 and kind
        ]
        self._is_premultiplied = EXTRASAMPLE.ASSOCALPHA in extra_samples
        self._file = replace(file, bands=None)
        self._alpha_index = None
        options = (
            replace(file, alpha=True) if self._is_premultiplied and file.alpha is None else file
        )
        if alpha_indices and resolve_alpha_tag(self, options, band_count, alpha_indices[0]):
            self._alpha_index = alpha_indices[0]
        self._file = file

    def read(self, rows: range, columns: range, n_jobs: int | None = 1) -> DecodedImage:
        photometric = self._photometric
        file = self._file
        with open_tiff(self._source) as tiff:
            pages = find_image_pages(tiff, self._allows_pages)
            page_samples = PageSamples(pages)
            page = pages[0].keyframe
            samples = page_samples.read(rows, columns, n_jobs)
            is_lossy = page_samples.is_lossy
            profile = None if photometric in _PILLOW_MODES else page.iccprofile
            info = {"icc_profile": profile, "dpi": _get_dpi(page)}
            orientation = 1 if self.georeference else page.tags.valueof("Orientation")
            palette = page.colormap if photometric == PHOTOMETRIC.PALETTE else None
        bit_count = page.bitspersample if isinstance(page.bitspersample, int) else 8
        image = DecodedImage(
            samples,
            False,
            info,
            mask_nodata(samples, file, self._alpha_index),
            is_lossy=is_lossy,
            is_cmyk=photometric == PHOTOMETRIC.SEPARATED,
            orientation=orientation,
            georeference=self.georeference,
        )
        if palette is not None:
            # Some programs write 8-bit entries, where the standard asks for 16.
            entries = (palette >> 8 if palette.max() > 255 else palette).T.astype(np.uint8)
            colors = entries.take(samples[..., 0], axis=0, mode="clip")
            array = np.dstack([colors, samples[..., 1:].astype(np.uint8)])
            bit_count = 8
            image = image._replace(array=array, indices=samples[..., 0] if self._is_mask else None)
        elif photometric in _PILLOW_MODES:
            size = samples.shape[1::-1]
            content = samples[..., :3].tobytes()
            colors = np.asarray(
                Image.frombytes(_PILLOW_MODES[photometric], size, content).convert("RGB")
            )
            image = image._replace(array=np.dstack([colors, samples[..., 3:]]))
        # Fiji stores a mask's objects as 255, and shows them black with an inverted table.
        elif photometric == PHOTOMETRIC.MINISWHITE and (bit_count == 1 or not self._is_mask):
            is_float = samples.dtype.kind == "f"
            is_signed = samples.dtype.kind == "i"
            white = get_full_scale(samples.dtype) if is_float else 2 ** (bit_count - is_signed) - 1
            samples[..., 0] = white - samples[..., 0]
        image = select_bands(image, file.bands, self._alpha_index)
        if image.has_alpha and self._is_premultiplied:
            unpremultiply(image.array)
        return expand_depth(image, bit_count, self._is_mask)


def _get_dpi(page: TiffPage) -> tuple[float, float] | None:
    is_absolute = page.resolutionunit != tifffile.RESUNIT.NONE and "XResolution" in page.tags
    return page.get_resolution(tifffile.RESUNIT.INCH) if is_absolute else None


def _get_photometric(page: TiffPage) -> int:
    """Return the photometric interpretation of the samples as they are decoded."""
    kind = page.photometric
    if kind == PHOTOMETRIC.YCBCR and page.compression in (*JPEG_COMPRESSIONS, 33003, 33005):
        return PHOTOMETRIC.RGB if page.planarconfig == 1 else kind
    if kind == PHOTOMETRIC.PALETTE and page.colormap is None:
        return PHOTOMETRIC.MINISBLACK
    if kind in _DIRECT_PHOTOMETRICS or (kind in _PILLOW_MODES and page.dtype == np.uint8):
        return kind
    raise RefusedError(f"is a TIFF in {getattr(kind, 'name', kind)} colours. Save it as RGB.")
