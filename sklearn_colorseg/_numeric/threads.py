"""Run serial compiled functions on Python threads.

Numba's own parallel loops abort when called from threads, or break after a fork,
depending on the threading layer, and a grid search does both.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from .overrides import SharedOverride

PIXELS_PER_STRIP = 2**17


@cache
def _count_cores() -> int:
    return int(joblib.cpu_count())


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_count_cores() - 1, 1), thread_name_prefix="colorseg")


if hasattr(os, "register_at_fork"):
    # A child process inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`, never to more than this process's share of the cores."""
    # Process workers of joblib and dask read their share from this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    backend, configured = get_active_backend()
    if limit.isdecimal() and int(limit):
        share = min(int(limit), _count_cores())
    else:
        share = 1 if backend.nesting_level else _count_cores()
    if n_jobs is None:
        # Inside a worker, joblib's own setting is for further workers and not for threads.
        n_jobs = -1 if backend.nesting_level else configured or -1
    n_jobs = int(n_jobs)
    return max(1, min(n_jobs if n_jobs > 0 else share + 1 + n_jobs, share))


def map_on_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> list[Result]:
    """Return ``function(task)`` for each task, in order."""
    pending = deque(enumerate(tasks))
    results: list[Any] = [None] * len(pending)

    def run_tasks() -> None:
        try:
            while True:
                try:
                    index, task = pending.popleft()
                except IndexError:
                    return
                results[index] = function(task)
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads stop too.

    n_workers = min(count_threads(n_jobs), len(pending)) - 1 if len(pending) > 1 else 0
    futures = [_get_thread_pool().submit(run_tasks) for _ in range(n_workers)]
    # The caller works too, so a busy pool cannot stall it and calls may nest.
    run_tasks()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def split_rows(height: int, width: int, min_rows: int = 1, max_pixels: int = 2**20) -> list[slice]:
    """Split an image into strips that do not depend on the number of threads."""
    # Larger images use larger strips, because each strip must acquire the GIL.
    pixels = min(max(PIXELS_PER_STRIP, height * width // 16), max_pixels)
    count = max(1, round(height / max(pixels / width, min_rows)))
    if count > 1:
        count += count % 2
    rows = -(-height // count)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


_get_blas_controller = cache(ThreadpoolController)
single_threaded_blas = SharedOverride(
    lambda: _get_blas_controller().limit(limits=1, user_api="blas")
)
"""BLAS's threads gain nothing on small matrices, and spin while another process is busy."""
