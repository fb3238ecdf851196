"""Keep a fork from copying a codec's locks while another thread holds them.

Readers and writers import codecs and fill caches under locks of their own. A child that
inherits one of those would deadlock, so a fork waits for those threads instead.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# After this timeout, a thread is assumed to be decoding or blocked on I/O, without those locks.
_TIMEOUT_SECONDS = 3

_fork_lock = threading.Lock()
_active_threads: set[int] = set()


@contextmanager
def delay_forks() -> Iterator[None]:
    if (thread := threading.get_ident()) in _active_threads:  # A nested call must not block.
        yield
        return
    try:
        with _fork_lock:
            _active_threads.add(thread)
        yield
    finally:
        _active_threads.discard(thread)


def _wait_for_threads() -> None:
    _fork_lock.acquire()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while _active_threads and time.monotonic() < deadline:
        time.sleep(0.001)


def _reset_in_child() -> None:
    _active_threads.clear()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_threads, after_in_parent=_fork_lock.release, after_in_child=_reset_in_child
    )
