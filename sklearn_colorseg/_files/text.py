"""Add text to an encoded PNG or GIF: a Software field, or the text of another file."""

import os
from pathlib import Path

from .atomic import write_file
from .gif_blocks import GIF_SIGNATURE, pack_sub_blocks, split_gif_blocks
from .image import prefix_errors_with_name, translate_decoder_errors
from .pillow import get_orientation, open_with_metadata
from .png_chunks import PNG_SIGNATURE, insert_chunks, iterate_chunks

GIF_SOFTWARE_PREFIX = b"Software: "
"""A GIF has no Software field, so a comment holds it."""
_GIF_COMMENT = b"!\xfe"
_GIF_APPLICATION = b"!\xff"
_GIF_XMP = _GIF_APPLICATION + b"\x0bXMP DataXMP"


def add_software(content: bytes, software: str) -> bytes:
    """Add a Software field to a PNG or GIF. Other content is returned as it is."""
    text = software.encode("latin-1")
    if content.startswith(GIF_SIGNATURE):
        comment = _GIF_COMMENT + pack_sub_blocks(GIF_SOFTWARE_PREFIX + text)
        return _insert_gif_blocks(content, [comment])
    is_png = content.startswith(PNG_SIGNATURE)
    return insert_chunks(content, [(b"tEXt", b"Software\0" + text)]) if is_png else content


def copy_metadata(source: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Add the text and other metadata of a PNG or GIF to a file that was made from it.

    From a PNG this takes the chunks that the format marks as safe to copy, such as text, XMP
    and EXIF. From a GIF it takes comments and XMP.

    Parameters
    ----------
    source : path
        The original.
    path : path
        A file of the same format, such as :func:`save_indexed_image` wrote.

    Raises
    ------
    ValueError
        If the formats differ, or if the metadata would rotate the upright pixels again.
    """
    original = Path(source).read_bytes()
    content = Path(path).read_bytes()
    if content[:4] != original[:4] or not content.startswith((PNG_SIGNATURE, GIF_SIGNATURE)):
        raise ValueError(f"{source} and {path} must both be PNGs or both be GIFs.")
    with prefix_errors_with_name(source), translate_decoder_errors():
        if content.startswith(GIF_SIGNATURE):
            blocks = [
                b for b in split_gif_blocks(original) if b.startswith((_GIF_COMMENT, _GIF_XMP))
            ]
            content = _insert_gif_blocks(content, blocks)
        else:
            # The encoder has written the resolution. A last lower-case letter means safe to copy.
            chunks = [c for c in iterate_chunks(original) if c[0][3:].islower() and c[0] != b"pHYs"]
            content = insert_chunks(content, chunks)
        orientation = get_orientation(open_with_metadata(content))
    if orientation in range(2, 9):
        raise ValueError(
            f"The EXIF orientation {orientation} would rotate the upright pixels again."
        )
    write_file(path, content)


def _insert_gif_blocks(content: bytes, new_blocks: list[bytes]) -> bytes:
    """Insert before the first frame, and after the loop count, which must follow the header."""
    header, *blocks = split_gif_blocks(content)
    index = next(i for i, b in enumerate(blocks) if b[:2] not in (_GIF_APPLICATION, _GIF_COMMENT))
    return b"".join([b"GIF89a", header[6:], *blocks[:index], *new_blocks, *blocks[index:], b";"])
