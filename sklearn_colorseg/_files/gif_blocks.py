"""Split a GIF into blocks, and pack data into sub-blocks."""

GIF_SIGNATURE = b"GIF8"
_MAX_SUB_BLOCK_BYTES = 255


def split_gif_blocks(content: bytes) -> list[bytes]:
    """Return the header with its colour table, and then each extension or image."""

    def get_table_size(flags: int) -> int:
        return 3 << (flags & 7) + 1 if flags & 0x80 else 0

    def skip_sub_blocks(position: int) -> int:
        while content[position]:
            position += content[position] + 1
        return position + 1

    start = 13 + get_table_size(content[10])
    blocks = [content[:start]]
    while content[start : start + 1] not in (b";", b""):
        stop = start + 1  # A stray byte is a block of its own.
        if content[start] == ord("!"):
            stop = skip_sub_blocks(start + 2)
        elif content[start] == ord(","):
            stop = skip_sub_blocks(start + 11 + get_table_size(content[start + 9]))
        blocks.append(content[start:stop])
        start = stop
    return blocks


def pack_sub_blocks(data: bytes) -> bytes:
    starts = range(0, len(data), _MAX_SUB_BLOCK_BYTES)
    parts = (data[start : start + _MAX_SUB_BLOCK_BYTES] for start in starts)
    return b"".join(bytes([len(part)]) + part for part in parts) + b"\0"
