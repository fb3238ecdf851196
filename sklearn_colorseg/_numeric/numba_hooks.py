"""The only uses of numba's private names. Each hook does nothing if a release lacks them.

Without the hooks, kernels give the same results, but compile more slowly and in every process.
"""

import pickle
from contextlib import suppress
from typing import Any

import numba

_MISSING_API_ERRORS = (ImportError, AttributeError, TypeError)
_PRIVATE_OPTIONS = {
    # Kernels never allocate. Without numba's runtime there are no atomic reference counts
    # for threads to contend on, and compilation is shorter.
    "_nrt": False,
    # Each omitted wrapper shortens compilation.
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


def get_supported_options(*names: str) -> dict[str, Any]:
    """Return those of the named private ``njit`` options that this release has."""
    with suppress(*_MISSING_API_ERRORS):
        from numba.core.cpu import CPUTargetOptions

        return {name: _PRIVATE_OPTIONS[name] for name in names if hasattr(CPUTargetOptions, name)}
    return {}


def share_literal_versions(routine: Any) -> None:
    """Stop numba from compiling `routine` again for each constant that a caller passes."""
    with suppress(*_MISSING_API_ERRORS):
        from numba.core.types import unliteral

        get_template = routine.get_call_template
        routine.get_call_template = lambda args, kws: get_template(tuple(map(unliteral, args)), kws)


def emit_bounds_check(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Emit code that raises IndexError unless ``0 <= index < size``."""
    with suppress(*_MISSING_API_ERRORS):
        from numba.core.cgutils import do_boundscheck

        do_boundscheck(context, builder, index, size)


def install_cache(kernel: Any, store: Any) -> None:
    """Make a dispatcher keep its machine code in `store`, which has ``load`` and ``save``."""
    with suppress(*_MISSING_API_ERRORS):
        kernel._cache = _StoreAdapter(store, kernel._cache)


class _StoreAdapter:
    """Implements the interface that a dispatcher calls before and after it compiles."""

    def __init__(self, store: Any, null_cache: Any) -> None:
        self._store = store
        self._null_cache = null_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null_cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(*_MISSING_API_ERRORS):
            from numba.core.compiler import CompileResult

            context.refresh()
            if content := self._store.load(_make_key(signature, context.codegen())):
                return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(*_MISSING_API_ERRORS):
            from numba.core.serialize import dumps

            if not result.library.has_dynamic_globals:  # Those are addresses in this process.
                self._store.save(_make_key(signature, result.codegen), dumps(result._reduce()))


def _make_key(signature: Any, codegen: Any) -> tuple[Any, ...]:
    return numba.config.BOUNDSCHECK, int(numba.config.OPT), codegen.magic_tuple(), tuple(signature)
