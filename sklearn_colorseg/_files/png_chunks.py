"""Split a PNG into chunks, and join chunks into a PNG."""

import struct
import zlib
from collections.abc import Iterable, Iterator

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_SIZE = 33

type Chunk = tuple[bytes, bytes]
"""A chunk's type and its data."""


def iterate_chunks(content: bytes) -> Iterator[Chunk]:
    start = len(PNG_SIGNATURE)
    while start + 8 <= len(content):
        size, name = struct.unpack_from(">I4s", content, start)
        yield name, content[start + 8 : start + 8 + size]
        if name == b"IEND":  # What follows is not part of the PNG.
            return
        start += size + 12


def pack_chunks(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks
    )


def insert_chunks(content: bytes, chunks: Iterable[Chunk]) -> bytes:
    """Insert chunks directly after a PNG's header."""
    return content[:_PNG_HEADER_SIZE] + pack_chunks(chunks) + content[_PNG_HEADER_SIZE:]
