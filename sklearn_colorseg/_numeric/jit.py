"""The numba decorators, with the compilation options of all kernels."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .cache import KernelStore
from .numba_hooks import get_supported_options, install_cache, share_literal_versions

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Fused multiply-add is the only fast-math flag. Reassociation would make a pixel's
    # result depend on its position in a vector, and therefore on the tiling.
    "fastmath": {"contract"},
    "error_model": "numpy",
    **get_supported_options("_nrt", "no_cfunc_wrapper"),
}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, and cache it on disk where that is possible."""
    kernel = numba.njit(**_OPTIONS)(function)
    install_cache(kernel, KernelStore(kernel))
    return kernel


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls. It is cached with its callers."""
    routine = numba.njit(**_OPTIONS, **get_supported_options("no_cpython_wrapper"))(function)
    share_literal_versions(routine)
    return routine


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a subroutine into each of its calls, so that their constants propagate."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only, contiguous view, so that all inputs share one signature."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
