"""The commands and their options. A command's own module is imported only to run it."""

import argparse
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import ImageColor

from .. import __version__
from . import parameters
from .parameters import Option, add_parameters, check_numbers, get_given, read_list, read_value
from .paths import check_output, is_directory, is_same_path

_OTHER_PARAMETERS = ("data_range", "ignore", "ignore_within", "min_size", "pixel_size", "zones")


class Command(NamedTuple):
    summary: str
    module: str
    """It has ``run(args)``, which returns the exit status."""
    add_options: Callable[[argparse.ArgumentParser], None]
    """Adds what the command takes besides its inputs and the options for reading them."""
    parameters: Sequence[Option] = ()
    check: Callable[[argparse.Namespace], None] | None = None
    """Refuses what can be seen to be wrong without reading a file."""


def _add_clustering_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a .png, .gif, .tif or .bmp file, or a directory",
    )
    add("--shared", action="store_true", help="fit one model to all the images")
    add("--report", metavar="FILE.csv", help="write each image's classes and shares")
    add("--paper", action="store_true", help="start from the published settings")


def _check_clustering_options(args: argparse.Namespace) -> None:
    if get_given(args, parameters.FEATURES) and "features" not in args:
        raise ValueError("--size and --weight apply only with --features.")
    check_output(args.inputs, args.output, getattr(args, "copy_if_larger", False))


def _add_quantize_options(command: argparse.ArgumentParser) -> None:
    _add_clustering_options(command)
    add = command.add_argument
    add("--palette", metavar="FILE", help="use exactly the colours of a .gpl, hex list or image")
    add(
        "--exact-alpha",
        action="store_true",
        help="keep alpha as it is, and count only colours in J",
    )
    add = command.add_mutually_exclusive_group().add_argument
    add("--skip-if-larger", action="store_true", help="write only what is smaller than its input")
    add("--copy-if-larger", action="store_true", help="keep every file's name, and copy the rest")


def _check_quantize_options(args: argparse.Namespace) -> None:
    if args.palette and any(name in args for name in ("n_clusters", "quality", "fixed_colors")):
        raise ValueError(
            "--palette gives all the colours, so drop --colors, --quality and --fixed-colors."
        )
    _check_clustering_options(args)


def _add_palette_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="FILE", help="also save it, as .gpl, .hex, .txt or .png")
    add("--least-error", action="store_true", help="the quantizer's palette, with its shades")
    add("--json", action="store_true", help="print JSON")
    add(
        "--ignore",
        type=read_list,
        action="extend",
        metavar="LIST",
        help="backdrop colours to leave out, with their near shades",
    )
    add(
        "--ignore-within",
        type=float,
        default=12.0,
        metavar="X",
        help="how near those are, in CIELAB units (default: 12)",
    )


def _check_palette_options(args: argparse.Namespace) -> None:
    if args.output and not args.output.lower().endswith((".gpl", ".hex", ".txt", ".png")):
        raise ValueError(
            f"A palette's file must end in .gpl, .hex, .txt or .png; got {args.output}."
        )


def _add_name_option(add: Callable[..., object], flag: str, help_text: str) -> None:
    add(flag, type=_read_name, action="append", metavar="NAME=COLOUR", help=help_text)


def _add_learning_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--ignore-value", type=read_value, metavar="V", help="a mask's value for unknown pixels")
    add("--seed", type=int, default=0, metavar="N", help="decides the training sample (default: 0)")


def _add_cover_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    how = command.add_mutually_exclusive_group(required=True)
    _add_name_option(how.add_argument, "--name", "a class and its rough colours; give two or more")
    how.add_argument("--model", metavar="FILE", help="a model from colorseg train")
    add("--report", metavar="FILE.csv", help="write the table, in place of printing the shares")
    add("-o", "--output", metavar="OUT", help="write masks to a directory, or one .png or .tif")
    add("--overlays", metavar="OUT", help="draw the result on the images, in a directory or a .png")
    add("--sheet", metavar="FILE.png", help="draw all overlays on one sheet, least confident first")
    add("--region", metavar="MASK", help="measure only where this is not black or transparent")
    add("--zones", type=_read_zones, help="ROWSxCOLUMNS, a numbered mask, GeoJSON, or objects")
    add("--pixel-size", metavar="SIZE", help="a pixel's side in mm, or with a unit, as in 2.5cm")
    add("--ignore", action="append", metavar="NAME", help="a class to leave out of the shares")
    add("--objects", metavar="FILE.csv", help="write a row for each connected object")
    add("--min-size", type=read_value, default="auto", metavar="N", help="an object's least pixels")
    add("--split", action="store_true", help="separate round objects that touch")
    add("--masks", metavar="DIRECTORY", help="true masks, to compare the results with")
    _add_name_option(add, "--mask-name", "a class's value in those masks, as in plant=black")
    _add_learning_options(command)


def _check_cover_options(args: argparse.Namespace) -> None:
    if args.name:
        _check_color_names(args.name)
    for output in filter(None, (args.output, args.overlays)):
        check_output(args.inputs, output)
    if args.overlays and not (
        is_directory(args.overlays) or args.overlays.lower().endswith(".png")
    ):
        raise ValueError(f"--overlays must be a directory or a .png file; got {args.overlays}.")
    if args.sheet and not args.sheet.lower().endswith((".png", ".jpg", ".jpeg")):
        raise ValueError(f"--sheet must be a .png or .jpg file; got {args.sheet}.")
    if args.output and args.overlays and is_same_path(args.output, args.overlays):
        raise ValueError(f"{args.output} cannot hold both the masks and the overlays.")
    if (args.mask_name or args.ignore_value is not None) and not args.masks:
        raise ValueError("--mask-name and --ignore-value apply only with --masks.")
    if (args.split or args.min_size != "auto") and not (args.objects or args.zones == "objects"):
        raise ValueError("--min-size and --split apply only with --objects or --zones objects.")


def _add_train_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    how = command.add_mutually_exclusive_group(required=True).add_argument
    how(
        "--masks",
        metavar="DIRECTORY",
        help="masks or LabelMe files, which give every pixel a class",
    )
    how("--strokes", metavar="DIRECTORY", help="transparent layers with a few painted strokes")
    how("--from-names", action="store_true", help="no masks: --name gives the classes' own colours")
    _add_name_option(add, "--name", "a class's colours or values, as in plant=white or weed=2,3")
    add("-o", "--output", required=True, metavar="FILE", help="the model, as in plants.model")
    add("--fixed-light", action="store_true", help="for calibrated data: do not adapt to the light")
    _add_learning_options(command)


def _check_train_options(args: argparse.Namespace) -> None:
    (_check_color_names if args.from_names else group_names)(args.name)


def group_names(
    pairs: list[tuple[str, list[str]]] | None, flag: str = "--name"
) -> dict[str, list[Any]]:
    """Return the numbers, CSS colours and labels of each name, in the order given."""
    names: dict[str, list[Any]] = {}
    name_by_key: dict[object, str] = {}
    for name, texts in pairs or ():
        for text in texts:
            value = int(text) if text.isdecimal() else text
            if (other := name_by_key.setdefault(_parse_color(text) or value, name)) != name:
                raise ValueError(f"{flag} gives {text} to both {other} and {name}.")
            names.setdefault(name, []).append(value)
    return names


def _check_color_names(pairs: list[tuple[str, list[str]]] | None) -> None:
    for name, texts in pairs or ():
        for text in (text for text in texts if not _parse_color(text)):
            raise ValueError(
                f"--name {name}: {text!r} is not a colour. Give a CSS name such as green, "
                "or '#3a7d2c' or 'rgb(58, 125, 44)'."
            )
    if len(group_names(pairs)) < 2:
        raise ValueError(
            "Name the background too, as in --name plant=green --name soil=brown, "
            "because every pixel gets one of the names."
        )


_STEPS = [*parameters.FEATURES, *parameters.SAMPLER]

COMMANDS = {
    "quantize": Command(
        "Reduce images or animations to a few colours, and print the palette.",
        ".quantize",
        _add_quantize_options,
        [*parameters.QUANTIZER, *_STEPS],
        _check_quantize_options,
    ),
    "palette": Command(
        "Print the main colours of images, by falling share.",
        ".palette",
        _add_palette_options,
        parameters.PALETTE,
        _check_palette_options,
    ),
    "segment": Command(
        "Divide images into classes, and print their shares.",
        ".segment",
        _add_clustering_options,
        [*parameters.CLUSTERER, *_STEPS],
        _check_clustering_options,
    ),
    "cover": Command(
        "Measure the share of each image that plants, or other named things, cover.",
        ".cover",
        _add_cover_options,
        check=_check_cover_options,
    ),
    "train": Command(
        "Learn a model for cover from a few masks or brush strokes.",
        ".train",
        _add_train_options,
        check=_check_train_options,
    ),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "colorseg", description="Reduce or segment the colours of images."
    )
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        options = choices.add_parser(name, help=command.summary, description=command.summary)
        add = options.add_argument
        add("inputs", nargs="+", metavar="IN", help="image files, or directories of them")
        command.add_options(options)
        add("--force", action="store_true", help="replace existing files, but never an input")
        add("--recursive", action="store_true", help="also read the subdirectories")
        add("--nodata", type=float, metavar="V", help="a value that marks missing pixels")
        add("--data-range", type=float, metavar="W", help="the value of white, as in 4095")
        add("--bands", type=_read_bands, metavar="LIST", help="bands to use, as in 1,2,3,5")
        add(
            "--max-pixels",
            type=float,
            metavar="N",
            help="refuse to load larger files (default: 1,000,000,000)",
        )
        add("--jobs", type=int, metavar="N", help="number of threads (default: all cores)")
        add_parameters(options.add_argument_group("the method").add_argument, command.parameters)
    return parser


def check_options(args: argparse.Namespace) -> None:
    command = COMMANDS[args.command]
    if args.jobs == 0:
        raise ValueError("--jobs must be a number of threads, or -1 for all cores; got 0.")
    if min(args.bands or [1]) < 1:
        raise ValueError(f"--bands are counted from 1; got {min(args.bands)}.")
    if args.data_range is not None and not 0 < args.data_range < float("inf"):
        raise ValueError(f"--data-range must be a positive number; got {args.data_range:g}.")
    check_numbers(args, command.parameters)
    if command.check:
        command.check(args)


def get_flags(command: str) -> dict[str, str]:
    """Return the option that sets each parameter."""
    flags = {name: "--" + name.replace("_", "-") for name in _OTHER_PARAMETERS}
    flags |= {"mask_names": "--mask-name", "colors": "--name", "n_colors": "--colors"}
    return flags | {option.parameter: option.flag for option in COMMANDS[command].parameters}


def _read_bands(text: str) -> list[int]:
    try:
        return [int(band) for band in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers, as in 1,2,3,5; got {text!r}") from None


def _read_zones(text: str) -> tuple[int, ...] | str:
    grid = re.fullmatch(r"(\d+)[xX](\d+)", text)
    return tuple(map(int, grid.groups())) if grid else text


def _read_name(text: str) -> tuple[str, list[str]]:
    """Split NAME=COLOUR,COLOUR. The name may hold anything, even an equals sign."""
    name, _, colors = text.rpartition("=")
    if not name.strip() or not name.isprintable():
        raise argparse.ArgumentTypeError(
            f"give a name and a colour, as in plant=green; got {text!r}"
        )
    return name.strip(), read_list(colors)


def _parse_color(text: str) -> tuple[int, ...] | None:
    with suppress(ValueError):
        color = ImageColor.getrgb(text)[:3]
        return color if max(color) <= 255 else None
    return None
