"""Keep a fork from copying a decoder's locks while another thread holds them.

The decoders import codecs and fill caches on first use, under locks of their own. A child
that inherits one of those would deadlock, so a fork waits for the readers instead.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# After this timeout, a reader is assumed to be decoding or blocked on I/O, without those locks.
_TIMEOUT_SECONDS = 3

_fork_lock = threading.Lock()
_active_readers: set[object] = set()


@contextmanager
def delay_forks() -> Iterator[None]:
    token = object()
    try:
        with _fork_lock:
            _active_readers.add(token)
        yield
    finally:
        _active_readers.discard(token)


def _wait_for_readers() -> None:
    _fork_lock.acquire()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while _active_readers and time.monotonic() < deadline:
        time.sleep(0.001)


def _reset_in_child() -> None:
    _active_readers.clear()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_readers, after_in_parent=_fork_lock.release, after_in_child=_reset_in_child
    )
