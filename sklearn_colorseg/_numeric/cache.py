"""Keep compiled kernels on disk, each under a digest of its code and dependencies.

Numba's own cache looks only at a kernel's file, so it misses a change to a subroutine or a
constant elsewhere, and it writes into the installed package. Here an entry is never changed
once it is written, so any number of versions and processes can share the directory.
"""

import hashlib
import logging
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from platformdirs import user_cache_path

from . import simd

_PACKAGE = __name__.partition(".")[0]
_RETENTION_SECONDS = 30 * 24 * 3600
_CHECKSUM_SIZE = hashlib.sha256().digest_size
# Kernels use the SIMD operators without naming them, so the whole module is in each key.
_SIMD_SOURCE = Path(simd.__file__).read_bytes()


def get_cache_directory() -> Path:
    if directory := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(directory, "sklearn-colorseg")
    return user_cache_path("sklearn-colorseg", appauthor=False)


class KernelStore:
    """The cache files of one kernel. Each holds a SHA-256 checksum and then the content."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load(self, key: Any) -> bytes | None:
        """Return the content stored for `key`, or None if it is missing or damaged."""
        path = self._get_path(key)
        stored = b""
        with suppress(OSError):
            stored = path.read_bytes()
            path.touch()
        checksum = stored[:_CHECKSUM_SIZE]
        content = stored[_CHECKSUM_SIZE:]
        if hashlib.sha256(content).digest() == checksum:
            return content
        _log_compilation()
        return None

    def save(self, key: Any, content: bytes) -> None:
        path = self._get_path(key)
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.kernel")
        with suppress(OSError):  # Without a writable directory, each process compiles.
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            _prune_cache(path.parent)
            temporary_path.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(temporary_path, path)

    def _get_path(self, key: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        digest = hashlib.sha256(_SIMD_SOURCE)
        for part in _serialize_value((versions, key, self._kernel), set()):
            digest.update(part.encode() + b"\0")
        return get_cache_directory() / f"{self._kernel.__name__}-{digest.hexdigest()[:32]}.kernel"


@cache
def _log_compilation() -> None:
    """Log the first cache miss of the process."""
    logging.getLogger(_PACKAGE).info(
        "compiling for this computer, which later runs need not repeat"
    )


@cache
def _prune_cache(directory: Path) -> None:
    """Delete entries unused for `_RETENTION_SECONDS`. Loaded kernels stay in memory."""
    for path in directory.glob("*.kernel"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _RETENTION_SECONDS:
                path.unlink()


def _serialize_value(value: Any, seen: set[Any]) -> Iterator[str]:
    """Yield strings that identify a value, and all the code and constants that it references.

    This reads loaded objects and not source files, which may have changed since the import.
    """
    parts: Any = ()
    if hasattr(value, "py_func"):
        parts = value.py_func, sorted(value.targetoptions.items())
    elif isinstance(value, FunctionType) and _is_package_module(value.__module__):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__code__, value.__defaults__, cells, _get_referenced_globals(value)
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_names, value.co_argcount, value.co_consts
    elif isinstance(value, np.ndarray):
        parts = value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple | list | set | frozenset):
        yield f"{type(value).__name__} {len(value)} {getattr(value, '_fields', '')}"
        parts = value if isinstance(value, tuple | list) else sorted(value, key=repr)
    elif isinstance(value, numba.types.BaseTuple):
        parts = getattr(value, "fields", ()), value.types
    elif isinstance(value, type | ModuleType | FunctionType):
        yield f"{getattr(value, '__module__', '')}.{value.__name__} {vars(value).get('_fields')}"
    else:
        yield f"{type(value).__name__} {value!r}"
    for part in parts:
        yield from _serialize_value(part, seen)


def _get_referenced_globals(function: Any) -> list[Any]:
    names = _get_referenced_names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [v for v in values if isinstance(v, ModuleType) and _is_package_module(v.__name__)]
    return values + [vars(m)[name] for m in modules for name in names if name in vars(m)]


def _get_referenced_names(code: CodeType) -> list[str]:
    inner = [
        _get_referenced_names(value) for value in code.co_consts if isinstance(value, CodeType)
    ]
    return [*code.co_names, *(name for names in inner for name in names)]


def _is_package_module(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE
