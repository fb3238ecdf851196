"""Plan an output image for each input, and keep one model's labels in a directory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import io
from .batch import Batch
from .messages import USER_ERRORS
from .paths import is_directory, is_same_path, name_outputs
from .provenance import read_stamp
from .writing import lock_directory


class Outputs:
    """One kind of output: "quantize", "segment", "cover" or "overlay"."""

    def __init__(self, batch: Batch, output: str, kind: str) -> None:
        plan = batch.plan
        self._batch = batch
        self._kind = kind
        self._directory = Path(output) if is_directory(output) else None
        self._deferred: ExitStack | None = None
        self._written: set[Path] = set()
        if self._directory is None:
            self.targets = dict.fromkeys(plan.sources, Path(output))
        elif plan.is_mirror:
            self.targets = {source: self._directory / path for source, path in plan.sources.items()}
        else:
            self.targets = name_outputs(plan.sources, self._directory, self._choose_suffix)
        is_among_inputs = self._directory is not None and (
            plan.is_under_input(self._directory / "entry")
            or any(is_same_path(d, self._directory) for d in {s.parent for s in plan.sources})
        )
        self.stamp: str | None = f"colorseg {kind}"
        """The Software field, which marks a file as an output and names any shared model."""
        if kind == "quantize":  # Its bytes count, so it is marked only where it could be listed.
            self.stamp = "colorseg" if is_among_inputs else None
        for source, target in self.targets.items():
            is_merged = target in plan.copies and all(
                map(plan.is_source_directory, (source, plan.copies[target]))
            )
            plan.copies |= {target: source} if plan.is_mirror else {}
            is_marked = bool(self.stamp) and target.suffix.lower() != ".bmp" and not plan.is_mirror
            if not is_merged:  # In another directory, a file that differs fails by itself.
                plan.add_output(target, is_marked and (is_among_inputs or not self._directory))

    @contextmanager
    def create(self, source: Path) -> Iterator[Path]:
        target = self.targets[source]
        with ExitStack() as stack:
            yield stack.enter_context(self._batch.writer.create(target))
            if self._deferred:
                self._deferred.push(stack.pop_all())
        self._written.add(target)

    @contextmanager
    def lock_for_model(self, digest: str) -> Iterator[None]:
        """See that a directory never holds two shared models. "" is a model for each file.

        Another model's outputs are replaced together at the end, and only if all of them can be.
        """
        if self._directory is None:
            yield
            return
        self.stamp = f"colorseg {self._kind} {digest}" if digest else self.stamp
        self._directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(self._directory, is_exclusive=bool(digest)), ExitStack() as deferred:
            others = self._find_other_models(self._directory, digest)
            self._deferred = deferred if others else None
            yield
            if kept := sorted(others - self._written):
                raise ValueError(
                    f"No output is replaced, because {kept[0]} would remain from another model. "
                    "Fix the files listed above, or move their old outputs away."
                )

    def _find_other_models(self, directory: Path, digest: str) -> set[Path]:
        targets = set(self.targets.values())
        others = set()
        listing = io.list_directory(
            directory, select="images", recursive=self._batch.args.recursive
        )
        for file in listing.paths:
            old_digest = "".join((read_stamp(file) or [])[1:])
            is_unrelated = file in self.targets or not (old_digest or file in targets)
            if old_digest == digest or is_unrelated:
                continue
            if not self._batch.plan.force or file not in targets:
                fix = "Pass --force to replace it" if file in targets else "Move it away"
                raise ValueError(
                    f"{file} comes from another model, whose labels mean something else. "
                    f"{fix}, or choose another directory."
                )
            others.add(file)
        return others

    def _choose_suffix(self, source: Path) -> str:
        with suppress(*USER_ERRORS):  # A bad file is reported when it is read.
            if self._kind != "overlay" and io.read_metadata(source).is_georeferenced:
                return ".tif"
        return ".png"
