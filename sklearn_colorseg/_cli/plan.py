"""Plan a run: what it reads, what it leaves out, what it writes and what it may replace."""

import argparse
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from .. import io
from .paths import is_directory
from .provenance import is_own_file, read_stamp

type Identity = tuple[int, int]

_MAX_LISTED_CONFLICTS = 3


class ExistsError(ValueError):
    """A file at the path of an output may not be replaced."""


class Plan:
    """Lists the inputs and collects the outputs. `check` must pass before anything is written."""

    def __init__(self, args: argparse.Namespace, outputs: Iterable[str | None] = ()) -> None:
        """`outputs` are the options that may name an output directory."""
        self.force: bool = args.force
        self.is_mirror: bool = getattr(args, "copy_if_larger", False)
        self.sources: dict[Path, Path] = {}
        """Each input, and its path relative to the directory that was given."""
        self.links: set[Path] = set()
        """The sources that a mirror copies as links."""
        self.skipped: dict[Path, str] = {}
        self.errors: dict[Path, OSError] = {}
        """The sources that could not be listed."""
        self.outputs: dict[Path, bool] = {}
        """Each output, and whether a file that is not ours is certain to differ from it."""
        self.copies: dict[Path, Path] = {}
        """The source of each output that is part of a mirror."""
        self._output_directories = [Path(path) for path in outputs if path and is_directory(path)]
        self._input_paths = list(map(Path, args.inputs))
        self._real_outputs: set[str] = set()
        for root in self._input_paths:
            self._list_input(root, args.recursive)
        # A file that was given twice is read once. A link counts by its own name.
        resolve = cache(os.path.realpath)
        unique = {(resolve(path.parent), path.name): path for path in reversed(self.sources)}
        duplicates = self.sources.keys() - unique.values()
        self.sources = {path: name for path, name in self.sources.items() if path not in duplicates}
        self._read_paths = list(self.sources)

    def add_inputs(self, paths: Iterable[Any]) -> None:
        """Protect the files and directories of options, which are then not taken for images."""
        paths = [Path(path) for path in paths if path]
        self._input_paths += paths
        self._read_paths += paths
        if paths and not self.is_mirror:
            real = {os.path.realpath(path) for path in paths if not path.is_dir()}
            for path in [p for p in (*self.sources, *self.skipped) if os.path.realpath(p) in real]:
                self.sources.pop(path, None)
                self.skipped.pop(path, None)

    def add_output(self, target: Path | str | None, is_marked: bool = False) -> None:
        """With `is_marked`, an existing file that is not ours stops the run before any work."""
        if target:
            target = Path(target)
            is_link_replaced = target in self.copies
            path = _resolve_parent(target) if is_link_replaced else os.path.realpath(target)
            if str(path) in self._real_outputs:
                raise ValueError(f"{target} cannot hold two of the outputs. Choose another path.")
            self._real_outputs.add(str(path))
            self.outputs[target] = is_marked

    def check(self) -> None:
        """Refuse the whole run if an output would harm a file, whatever its content will be."""
        if not self.sources:
            raise ValueError(f"There is no image to read in {self._input_paths[0]}.")
        conflicts = []
        parents = {parent for target in self.outputs for parent in target.parents}
        checks = [(self._check_parent, p) for p in sorted(parents)]
        for check_path, path in [*checks, *((self._check_target, t) for t in self.outputs)]:
            try:
                check_path(path)
            except ValueError as error:
                conflicts.append(str(error))
        if extra_count := len(conflicts[_MAX_LISTED_CONFLICTS:]):
            conflicts[_MAX_LISTED_CONFLICTS:] = [f"{extra_count} more outputs are refused."]
        if conflicts:
            raise ValueError(" ".join(conflicts))

    def check_replacement(self, target: Path, keeps_content: bool = False) -> None:
        """Refuse to replace the file at `target`, and its sidecars, with other content.

        With `keeps_content`, the new file holds all that the old one does.
        """
        for path in self._list_replaced_files(target)[:1]:
            is_protected = self.is_under_input(target)
            if is_protected and (target.is_symlink() or not is_own_file(target)):
                raise ExistsError(
                    f"{path} lies among the inputs, and is not known to be an output of colorseg, "
                    "so it is never replaced. Move it away, or choose another output."
                )
            if not self.force and (is_protected or not keeps_content):
                raise ExistsError(f"{path} exists, and differs. Pass --force to replace it.")

    def check_links(self, target: Path) -> None:
        """Refuse a path that leads through a link inside an output directory."""
        for path in target.parents if target in self.copies else (target, *target.parents):
            self._check_link(path)

    def is_under_input(self, path: Path) -> bool:
        paths = _resolve_parent(path), Path(os.path.realpath(path))
        return any(_is_inside(path, self._input_identities) for path in paths)

    @cached_property
    def _input_identities(self) -> set[Identity]:
        return _get_identities(filter(os.path.isdir, self._input_paths))

    @cached_property
    def _read_identities(self) -> set[Identity]:
        """This reads every header, so it is computed only if an output exists."""
        followed = [path for path in self._read_paths if path not in self.links]
        if not self.is_mirror:  # A mirror copies the files that have dependencies.
            followed += [other for path in followed for other in io.find_dependencies(path)]
        return _get_identities(followed) | _get_identities(self._read_paths, follow_links=False)

    def _list_input(self, root: Path, recursive: bool) -> None:
        if not root.is_dir():
            output_identities = _get_identities(self._output_directories)
            is_in_output = _get_identities([root.parent]) & output_identities
            if is_in_output and not self.is_mirror and read_stamp(root) is not None:
                self.skipped[root] = "as an earlier output of colorseg"
            else:
                self.sources[root] = Path(root.name)
            return
        paths, skipped, errors = io.list_directory(
            root,
            select="all" if self.is_mirror else "photographs",
            recursive=recursive,
            output_directories=self._output_directories,
        )
        if root in errors:
            raise errors[root]
        if not (paths or errors):
            skipped[root] = "with nothing to read"
        self.sources |= {path: path.relative_to(root) for path in sorted([*paths, *errors])}
        self.links |= {path for path in paths if self.is_mirror and path.is_symlink()}
        self.skipped |= skipped
        self.errors |= errors

    def _check_link(self, path: Path) -> None:
        if path.is_symlink() and _is_inside(
            _resolve_parent(path), _get_identities(self._output_directories)
        ):
            raise ValueError(
                f"{path} is a link inside the output directory, and nothing is written through "
                "one. Remove it, or choose another output."
            )

    def _check_parent(self, path: Path) -> None:
        self._check_link(path)
        if path in self.copies:
            is_file = not self.is_source_directory(self.copies[path])
        else:
            is_file = os.path.realpath(path) in self._real_outputs
        if is_file or (os.path.lexists(path) and not path.is_dir()):
            raise ValueError(f"{path} cannot be both a file and a directory of outputs.")

    def _check_target(self, target: Path) -> None:
        source = self.copies.get(target)
        is_for_directory = source is not None and self.is_source_directory(source)
        if source is None or is_for_directory:
            self._check_link(target)
        for path in self._list_replaced_files(target):
            if _get_identities([path], follow_links=source is None) & self._read_identities:
                raise ValueError(
                    f"{path} is an input, and is never overwritten. Choose another output."
                )
            if (path.is_dir() and not (source and path.is_symlink())) != is_for_directory:
                raise ValueError(f"{path} is {'not ' * is_for_directory}a directory.")
        if self.outputs[target] and os.path.lexists(target) and not is_own_file(target):
            self.check_replacement(target)

    def is_source_directory(self, source: Path) -> bool:
        return source not in self.links and source.is_dir()

    def _list_replaced_files(self, target: Path) -> list[Path]:
        sidecars = [] if target in self.copies else io.find_sidecars(target)
        return [path for path in (target, *sidecars) if os.path.lexists(path)]


def _resolve_parent(path: Path) -> Path:
    """Return the real path of a directory entry, without following the entry itself."""
    return Path(os.path.realpath(path.parent), path.name)


def _is_inside(real_path: Path, directories: set[Identity]) -> bool:
    return bool(directories and directories & _get_identities(real_path.parents))


def _get_identities(paths: Iterable[Path], follow_links: bool = True) -> set[Identity]:
    """Return the device and inode of each existing path, which all its spellings share."""
    identities = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat(follow_symlinks=follow_links)
            identities.add((status.st_dev, status.st_ino))
    return identities
