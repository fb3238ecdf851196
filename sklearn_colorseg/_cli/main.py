"""Start the chosen command, and turn mistakes and signals into messages.

This module, `options` and what they import must not import scikit-learn or numba.
"""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from importlib import import_module

from .messages import USER_ERRORS, describe_error, print_library_log, print_message
from .options import COMMANDS, build_parser, check_options, get_flags
from .writing import remove_temporary_files

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``colorseg``, and return its exit status."""
    args = build_parser().parse_args(argv)
    owns_process = argv is None and threading.current_thread() is threading.main_thread()
    try:
        check_options(args)
        with print_library_log(prints_compilation=owns_process):
            return _run_interruptibly(args) if owns_process else _run(args)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except USER_ERRORS as error:
        print_message(describe_error(error, get_flags(args.command)))
        return 1
    except KeyboardInterrupt:
        print_message("interrupted")
        return _INTERRUPTED


def _run(args: argparse.Namespace) -> int:
    name = ".mirror" if getattr(args, "copy_if_larger", False) else COMMANDS[args.command].module
    module = import_module(name, __package__)
    return int(module.run(args))


def _run_interruptibly(args: argparse.Namespace) -> int:
    """Work on another thread, because a thread in compiled code cannot answer a signal."""
    outcome: Future[int] = Future()

    def work() -> None:
        try:
            outcome.set_result(_run(args))
        except BaseException as error:
            outcome.set_exception(error)

    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        threading.Thread(target=work, daemon=True).start()
        while not outcome.done():
            wait([outcome], 0.2)  # On Windows, a signal does not end a wait.
    except KeyboardInterrupt:
        try:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            remove_temporary_files()
            print_message("interrupted")
        finally:
            os._exit(_INTERRUPTED)  # An ordinary exit would wait for the kernels.
    signal.signal(signal.SIGTERM, handler)
    return outcome.result()
