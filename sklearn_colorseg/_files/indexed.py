"""Turn labels, a palette and any transparency into indices and RGBA entries."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from .._numeric.ranges import DataRange, get_full_scale, to_rgb8

_TRANSPARENT_ENTRY = np.zeros((1, 4), np.uint8)


class IndexedImage(NamedTuple):
    """One image, or the frames of an animation, as indices into at most 256 RGBA entries."""

    indices: np.ndarray
    entries: np.ndarray

    @property
    def is_opaque(self) -> bool:
        return bool(self.entries[:, 3].min() == 255)

    @property
    def is_cutout(self) -> bool:
        """Whether one entry is fully transparent and the others are opaque, as GIF requires."""
        return bool(self.entries[self.entries[:, 3] < 255, 3].tolist() == [0])

    def sort_opaque_last(self) -> IndexedImage:
        """Reorder the entries so that a PNG need not list the alpha of opaque ones."""
        if self.is_opaque:
            return self
        order = np.argsort(self.entries[:, 3] == 255, kind="stable")
        return IndexedImage(np.argsort(order).astype(np.uint8)[self.indices], self.entries[order])

    def reindex(self, given: np.ndarray) -> IndexedImage:
        """Start the entries with `given`, which may repeat. A colour takes its first index."""
        is_clear = (self.entries[:, None, 3] == 0) & (given[:, 3] == 0)
        matches = (self.entries[:, None] == given).all(axis=2) | is_clear
        is_extra = ~matches.any(axis=1)
        if len(given) + is_extra.sum() > 256:
            return self
        index_map = np.where(is_extra, len(given) + is_extra.cumsum() - 1, matches.argmax(axis=1))
        entries = np.vstack([given, self.entries[is_extra]])
        return IndexedImage(index_map.astype(np.uint8)[self.indices], entries)

    def to_pillow(self) -> Image.Image:
        image = Image.fromarray(self.indices)
        alphas = self.entries[:, 3]
        image.putpalette(self.entries[:, :3].tobytes())
        if not self.is_opaque:
            image.info["transparency"] = (
                int(alphas.argmin()) if self.is_cutout else alphas.tobytes()
            )
        return image


def to_rgba8(colors: np.ndarray, has_alpha: bool, white: float | None = None) -> np.ndarray:
    """Convert `colors`, with any alpha last. `white` defaults to the dtype's full scale."""
    entries = np.full((len(colors), 4), 255, np.uint8)
    opaque = get_full_scale(colors.dtype)
    entries[:, :3] = to_rgb8(
        colors[:, : colors.shape[1] - has_alpha], DataRange(colors.dtype, white or opaque)
    )
    if has_alpha:
        entries[:, 3] = to_rgb8(colors[:, -1:], DataRange(colors.dtype, opaque))[:, 0]
    return entries


def build_indexed_image(
    labels: np.ndarray, entries: np.ndarray, alpha: np.ndarray | None
) -> IndexedImage | None:
    """Return the labels as indices, or None if 256 entries are too few.

    With `alpha`, each pair of a label and a partial alpha takes a further entry.
    """
    if alpha is not None:
        is_translucent = alpha < 255
        partial_alpha = alpha[is_translucent]
        codes = np.where(partial_alpha > 0, labels[is_translucent] * 256 + partial_alpha, 0)
        used_codes = np.flatnonzero(np.bincount(codes))
        if len(entries) + len(used_codes) > 256:
            return None
        labels = labels.copy()
        labels[is_translucent] = len(entries) + np.searchsorted(used_codes, codes)
        alpha_entries = np.vstack([entries, _TRANSPARENT_ENTRY])[
            np.where(used_codes > 0, used_codes // 256, -1)
        ]
        alpha_entries[:, 3] = used_codes % 256
        entries = np.vstack([entries, alpha_entries])
    elif labels.min() < 0 and not (len(entries) and entries[-1, 3] == 0):
        entries = np.vstack([entries, _TRANSPARENT_ENTRY])
    if len(entries) > 256:
        return None
    indices = labels.astype(np.uint8)
    # The label -1 has become 255, and means the last entry.
    return IndexedImage(np.minimum(indices, len(entries) - 1, out=indices), entries)
