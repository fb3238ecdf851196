"""Plan an output image for each input, and keep one model's labels in a directory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import io
from .batch import Batch, read_stamp
from .paths import is_directory, is_same_path, name_outputs
from .writing import lock_directory


class Outputs:
    """Unless a `suffix` is given, a map gives a GeoTIFF and any other file a PNG."""

    def __init__(self, batch: Batch, output: str, suffix: str | None = None) -> None:
        self._batch, self._directory = batch, Path(output) if is_directory(output) else None
        self._deferred: ExitStack | None = None
        self._written: set[Path] = set()
        self.stamp: str | None = None
        """The Software field, which marks a file as an output and names any shared model."""
        sources = batch.sources
        if self._directory is None:
            self.targets = {next(iter(sources)): Path(output)}
        elif batch.mirrors:
            self.targets = {source: self._directory / path for source, path in sources.items()}
            if len(set(self.targets.values())) < len(sources):
                raise ValueError("Two inputs have the same relative path. Run each by itself.")
        else:
            self.targets = name_outputs(
                sources, self._directory, lambda s: suffix or _choose_suffix(s)
            )
            if any(is_same_path(s.parent, target.parent) for s, target in self.targets.items()):
                self.stamp = "colorseg"
        batch.reserve(self.targets.values())

    def check(self, source: Path) -> None:
        """Refuse before the work what `create` would refuse after it."""
        self._batch.writer.check(self.targets[source], resumes=self._directory is not None)

    @contextmanager
    def create(self, source: Path) -> Iterator[Path]:
        target = self.targets[source]
        with ExitStack() as stack:
            yield stack.enter_context(
                self._batch.writer.create(target, self._directory is not None)
            )
            if self._deferred:
                self._deferred.push(stack.pop_all())
        self._written.add(target)

    @contextmanager
    def claim(self, model: str) -> Iterator[None]:
        """See that a directory never holds two shared models. "" is a model for each file.

        Another model's outputs are replaced together at the end, and only if all of them can be.
        """
        if self._directory is None or self._batch.mirrors:
            yield
            return
        self.stamp = f"colorseg {model}" if model else self.stamp
        self._directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(self._directory, is_exclusive=bool(model)), ExitStack() as deferred:
            others = self._find_other_models(self._directory, model)
            self._deferred = deferred if others else None
            yield
            if kept := sorted(others - self._written):
                raise ValueError(
                    f"No output is replaced, because {kept[0]} would remain from another model. "
                    "Mend the files named above, or move their old outputs away."
                )

    def _find_other_models(self, directory: Path, model: str) -> set[Path]:
        targets, others = set(self.targets.values()), set()
        for file in io.find_images(directory, recursive=self._batch.args.recursive):
            found = read_stamp(file)
            if found == model or not (
                found or (model and file in targets and file not in self.targets)
            ):
                continue
            if not self._batch.writer.force or file not in targets:
                fix = "Pass --force to replace it" if file in targets else "Move it away"
                raise ValueError(
                    f"{file} comes from another model, whose labels mean something else. "
                    f"{fix}, or choose another directory."
                )
            self._batch.writer.check(file)
            others.add(file)
        return others


def _choose_suffix(source: Path) -> str:
    with suppress(OSError, ValueError, ImportError):  # A bad file is reported when it is read.
        if io.read_metadata(source).is_georeferenced:
            return ".tif"
    return ".png"
