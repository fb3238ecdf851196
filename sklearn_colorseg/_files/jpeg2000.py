"""Read the colour box of a JPEG 2000 file, which none of the decoders reports."""

import io
import struct
from pathlib import Path

from .image import RefusedError, translate_decoder_errors

SIGNATURES = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
"""Of a file of boxes, and of a bare codestream."""
CMYK = 12
YCC = 18
# YCbCr, PhotoYCC, CMY, YCCK, CIELAB, CIEJab, e-sYCC and YPbPr.
_UNSUPPORTED_SPACES = (1, 3, 4, 9, 11, 13, 14, 19, 22, 23, 24)


def read_color_box(source: Path | bytes) -> tuple[int | None, bytes | None]:
    """Return the enumerated colour space and the ICC profile. A box has only one of them."""
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with stream, translate_decoder_errors():
        while len(header := stream.read(8)) == 8 and not header.startswith(SIGNATURES[1]):
            size, name = struct.unpack(">I4s", header)
            size = int.from_bytes(stream.read(8)) - 16 if size == 1 else size - 8
            if size < 0 or name == b"jp2c":
                break
            if name == b"colr":
                content = stream.read(size)
                if content[0] != 1:
                    return None, content[3:]
                if (color_space := int.from_bytes(content[3:7])) in _UNSUPPORTED_SPACES:
                    raise RefusedError(
                        f"has the JPEG 2000 colour space {color_space}, which cannot be "
                        "converted. Save it as RGB."
                    )
                return color_space, None
            if name != b"jp2h":  # The header box contains the colour box.
                stream.seek(size, io.SEEK_CUR)
    return None, None
