import os
import signal
import subprocess
import sys

import pytest

import sklearn_colorseg

pytestmark = pytest.mark.usefixtures("in_directory")


def start_python(code, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize(
    ("command_line", "status"),
    [
        ("--help", 0),
        ("segment --help", 0),
        ("segment in.png -o a.png --no-such-option", 2),
        ("segment in.png -o a.png --bands red", 2),
        ("segment in.png -o a.png --bands 0", 1),
        ("segment in.png -o a.jpg", 1),
        ("quantize in.png -o a.png --colors many", 1),
        ("quantize in.png -o a.png --weight 2", 1),
        ("cover in.png", 2),
        ("cover in.png --name plant=green --name soil=dirt", 1),
        ("train in.png --masks masks --name plant -o a.model", 2),
    ],
)
def test_help_and_usage_errors_import_neither_sklearn_nor_numba(command_line, status):
    code = "import sys; sys.modules.update(sklearn=None, numba=None, scipy=None)\n"
    process = start_python(
        code + "import runpy; runpy.run_module('sklearn_colorseg', {}, '__main__')",
        *command_line.split(),
    )
    errors = process.communicate()[1]
    assert process.returncode == status
    assert "sys.modules" not in errors


def test_every_public_name_loads_and_is_listed():
    for name in (*sklearn_colorseg.__all__, "io", "metrics"):
        assert name in dir(sklearn_colorseg)
        assert getattr(sklearn_colorseg, name).__name__.endswith(name)
    assert not hasattr(sklearn_colorseg, "KMeans")


def test_compilation_is_logged_once_and_only_on_a_cache_miss(tmp_path):
    code = (
        "from sklearn_colorseg._cli.messages import print_library_log as log\n"
        "context = log(True); context.__enter__()\n"
        "import numpy as np; from sklearn_colorseg._numeric.labels import count_labels\n"
        "for dtype in ('i4', 'i8'): count_labels(np.zeros(4, dtype), 1)"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [start_python(code, env=env).communicate()[1].count("compiling") for _ in "12"] == [1, 0]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_interrupts_blocked_native_call_and_removes_temporary_path(signal_number):
    # Compiled code, like this wait for a mutex, does not return to Python on a signal.
    code = (
        "import ctypes, pathlib, signal, sys\n"
        "from sklearn_colorseg._cli.main import main\n"
        "def stall(path, content):\n"
        "    path.touch(); print('stalled', file=sys.stderr, flush=True)\n"
        "    mutex = ctypes.create_string_buffer(256)\n"
        "    while True: ctypes.CDLL(None).pthread_mutex_lock(mutex)\n"
        "pathlib.Path.write_bytes = stall\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job ignores it.
        "sys.exit(main())"
    )
    with start_python(code, "quantize", "in.png", "-o", "out.png") as process:
        try:
            assert "stalled\n" in process.stderr
            process.send_signal(signal_number)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert os.listdir() == ["in.png"]
