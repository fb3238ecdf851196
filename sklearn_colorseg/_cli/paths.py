"""Check output paths, and name the output of each input. This imports nothing slow."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

OUTPUT_SUFFIXES = (".png", ".gif", ".tif", ".tiff", ".bmp")


def is_directory(output: str) -> bool:
    return Path(output).is_dir() or not Path(output).suffix or output.endswith(("/", os.sep))


def is_same_path(first: Path | str, second: Path | str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def check_output(inputs: list[str], output: str, keeps_format: bool = False) -> None:
    """Refuse an output that cannot take an image for each input."""
    if is_directory(output):
        if os.path.exists(output) and not os.path.isdir(output):
            raise ValueError(f"{output} is a file, so it cannot be the output directory.")
    elif len(inputs) > 1 or os.path.isdir(inputs[0]):
        raise ValueError(
            f"Several images need an output directory, but {output} looks like a file. "
            "End it with a slash."
        )
    elif keeps_format:
        if Path(output).suffix.lower() != Path(inputs[0]).suffix.lower():
            raise ValueError(
                f"--copy-if-larger keeps the format, so {output} needs the input's suffix."
            )
    elif Path(output).suffix.lower() not in OUTPUT_SUFFIXES:
        raise ValueError(
            f"{output} is refused: only {', '.join(OUTPUT_SUFFIXES)} files are sure to "
            "keep the colours and labels. Use .png."
        )


def name_outputs(
    sources: dict[Path, Path], directory: Path, get_suffix: Callable[[Path], str]
) -> dict[Path, Path]:
    """Give each source, which maps to its relative path, an output of its own."""
    # Many file systems ignore case, so names must differ by more than that.
    stems = Counter(str(path.with_suffix("")).casefold() for path in sources.values())
    taken = {stem for stem, count in stems.items() if count == 1}
    targets = {}
    for source, relative in sources.items():
        name = str(relative.with_suffix(""))
        if stems[name.casefold()] > 1:
            name = base = f"{name}_{source.suffix[1:]}"
            for number in range(2, len(sources) + 2):
                if name.casefold() not in taken:
                    break
                name = f"{base}_{number}"
            taken.add(name.casefold())
        targets[source] = directory / f"{name}{get_suffix(source)}"
    return targets
