"""Palette files: GIMP's .gpl, a list of hex codes, or an image of swatches."""

import re
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageColor

from .._numeric.ranges import DataRange
from .._numeric.rows import drop_repeated_rows
from .decoding import decode
from .indexed import to_rgba8
from .text import add_software

_TEXT_SUFFIXES = (".gpl", ".hex", ".txt")
SUFFIXES = (*_TEXT_SUFFIXES, ".png")
_GIMP_HEADER = "GIMP Palette"
# An image with more colours is treated as a photograph, not as swatches.
_MAX_IMAGE_COLORS = 4096
_SWATCH_SIZE = 16

# Without "#", three digits may be a decimal value, and eight may have alpha first.
_HEX_CODE = re.compile(r"#([0-9a-f]{3}|[0-9a-f]{6}|[0-9a-f]{8})|(0x)?[0-9a-f]{6}", re.IGNORECASE)
_COMMENT = re.compile(r";|//|#(\s|$)")


def load_palette(path: Path) -> np.ndarray:
    """Return a file's colours in order, as 8-bit RGB, or RGBA if any needs it."""
    if path.suffix.lower() in Image.registered_extensions():
        colors = drop_repeated_rows(_read_image_colors(path))
    else:
        # Invalid UTF-8 is harmless in colour names, which are ignored.
        text = path.read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        lines = [
            (line_number, line.strip()) for line_number, line in enumerate(text.split("\n"), 1)
        ]
        is_gimp = text.lstrip().lower().startswith(_GIMP_HEADER.lower())
        parse = _parse_gimp_palette if is_gimp else _parse_hex_codes
        colors = np.array(parse(path, [pair for pair in lines if pair[1]]), np.uint8)
    if not len(colors):
        raise ValueError(f"{path} holds no colours.")
    return colors[:, :3] if colors[:, 3].min() == 255 else colors


def _parse_gimp_palette(path: Path, lines: list[tuple[int, str]]) -> list[list[int]]:
    colors = []
    channel_count = 3
    for line_number, line in lines[1:]:
        if line.lower().split() == ["channels:", "rgba"]:  # Aseprite's extension.
            channel_count = 4
        elif not line.lower().startswith(("#", "name:", "columns:")):
            values = [int(token) for token in line.split()[:channel_count] if token.isdecimal()]
            if len(values) < channel_count or max(values) > 255:
                raise ValueError(
                    f"{path}, line {line_number}: a colour must be {channel_count} integers from "
                    f"0 to 255; got {line[:40]!r}."
                )
            colors.append([*values, 255][:4])
    return colors


def _parse_hex_codes(path: Path, lines: list[tuple[int, str]]) -> list[list[int]]:
    colors = []
    # Paint.NET writes AARRGGBB. Without its header, only an alpha of FF throughout shows that.
    codes = [line for _, line in lines if not _COMMENT.match(line)]
    has_header = any(
        line.lower().startswith(";") and "paint.net" in line.lower() for _, line in lines
    )
    is_opaque = all(code.lower().startswith("ff") for code in codes)
    if (has_header or is_opaque) and all(re.fullmatch("[0-9a-fA-F]{8}", code) for code in codes):
        return [list(bytes.fromhex(code[2:] + code[:2])) for code in codes]
    for line_number, line in lines:
        tokens = [] if _COMMENT.match(line) else re.findall(r"""[^\s,;"'\[\]]+""", line)
        # If any token starts with "#", the others are names or percentages.
        for token in [token for token in tokens if token.startswith("#")] or tokens:
            if not _HEX_CODE.fullmatch(token):
                raise ValueError(
                    f"{path}, line {line_number}: {token[:40]!r} is not a hex code such as "
                    f"#3a7d2c, and the file does not start with {_GIMP_HEADER!r}."
                )
            code = "#" + token.lower().removeprefix("#").removeprefix("0x")
            colors.append([*ImageColor.getrgb(code), 255][:4])
    return colors


def _read_image_colors(path: Path) -> np.ndarray:
    image = decode(path)
    pixels = image.array.reshape(-1, image.array.shape[2])
    colors = to_rgba8(pixels, image.has_alpha)
    colors = colors[colors[:, 3] > 0]
    if image.is_lossy or len(np.unique(colors.view(np.uint32))) > _MAX_IMAGE_COLORS:
        raise ValueError(
            f"{path} is lossy or has over {_MAX_IMAGE_COLORS} colours, so it is not a palette. "
            "Learn one from it, with SOFMQuantizer or with colorseg palette."
        )
    return colors


def encode_palette(colors: np.ndarray, path: Path) -> bytes:
    """Return the content of a palette file, in the format that its suffix names."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"A palette's file must end in {', '.join(SUFFIXES)}; got {path}.")
    has_alpha = colors.shape[1] in (2, 4)
    suffix = path.suffix.lower()
    data_range = DataRange.infer(colors[:, : colors.shape[1] - has_alpha], colors.dtype)
    entries = to_rgba8(colors, has_alpha, data_range.white or data_range.limits[1])
    entries = entries[:, :3] if entries[:, 3].min() == 255 else entries
    if suffix not in _TEXT_SUFFIXES:
        if len(entries) > _MAX_IMAGE_COLORS:
            raise ValueError(
                f"A .png palette holds at most {_MAX_IMAGE_COLORS} colours; got {len(entries)}. "
                "Use .gpl."
            )
        swatches = entries[None].repeat(_SWATCH_SIZE, 0).repeat(_SWATCH_SIZE, 1)
        return add_software(bytes(imagecodecs.png_encode(swatches)), "colorseg palette")
    lines = ["#" + entry.tobytes().hex() for entry in entries]
    if suffix == ".gpl":
        header = [_GIMP_HEADER, "Name: " + " ".join(path.stem.split()), "# colorseg palette"]
        header[1:1] = ["Channels: RGBA"] * (entries.shape[1] == 4)
        numbers = (" ".join(f"{value:3}" for value in entry) for entry in entries)
        lines = header + [f"{row}\t{code}" for row, code in zip(numbers, lines, strict=True)]
    return "".join(line + "\n" for line in lines).encode(errors="replace")
