"""Override a process-wide setting temporarily, from any number of threads."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any


class SharedOverride:
    """Holds one context open from the first caller's entry to the last caller's exit.

    If each thread saved and restored the setting, one could restore another's override.
    """

    def __init__(self, create_context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._create_context = create_context
        self._stack = ExitStack()
        self._reset()
        if hasattr(os, "register_at_fork"):  # A child has none of the threads that would exit.
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._caller_count = 0
        self._stack.close()

    def __enter__(self) -> None:
        with self._lock:
            if not self._caller_count:
                self._stack.enter_context(self._create_context())
            self._caller_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._caller_count -= 1
            if not self._caller_count:
                self._stack.close()
