import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_colorseg

KERNEL_SOURCE = """
from .._numeric.jit import compiled
from .parts import shift

@compiled
def kernel(x):
    return shift(x)
"""
PARTS_SOURCE = """
from .._numeric.jit import subroutine
from .steps import STEP

@subroutine
def shift(x):
    return x + STEP
"""
CALL_SCRIPT = """
from sklearn_colorseg.trial.kernel import kernel
print(kernel(10), "loaded" if kernel.stats.cache_hits else "compiled")
"""
OUT_OF_BOUNDS_SCRIPT = """
import numpy as np
from sklearn_colorseg._numeric import simd
from sklearn_colorseg._numeric.jit import compiled
copy = compiled(lambda a, i, j: simd.store(a, 0, j, simd.load(a, 0, i)))
planes = np.zeros((2, simd.SIMD_WIDTH), np.float32)
for starts in [(0, 0), (1, 0), (0, 1)]:
    try:
        print(copy(planes, *starts))
    except IndexError:
        print("caught")
"""


@pytest.fixture
def package_directory(tmp_path):
    """A copy of the package, with a kernel defined across three files."""
    source, ignore = Path(sklearn_colorseg.__file__).parent, shutil.ignore_patterns("__pycache__")
    directory = shutil.copytree(source, tmp_path / source.name, ignore=ignore) / "trial"
    directory.mkdir()
    for name, text in {"kernel": KERNEL_SOURCE, "parts": PARTS_SOURCE, "steps": "STEP = 1"}.items():
        (directory / f"{name}.py").write_text(text)
    return directory


def run_script(package_directory, script=CALL_SCRIPT, **variables):
    root = package_directory.parents[1]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")} | variables
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=root, env=environment, text=True).strip()


def list_cache_entries(package_directory):
    return sorted((package_directory.parents[1] / "cache").rglob("*.kernel"))


def test_cache_key_depends_only_on_subroutines_and_constants(package_directory):
    assert run_script(package_directory) == "11 compiled"
    (package_directory / "steps.py").write_text("STEP = 2")
    assert run_script(package_directory) == "12 compiled"
    (package_directory / "parts.py").write_text(PARTS_SOURCE.replace("x + STEP", "x * STEP"))
    assert run_script(package_directory) == "20 compiled"
    (package_directory / "parts.py").write_text("# A comment.\n" + PARTS_SOURCE)
    (package_directory / "steps.py").write_text("STEP, OTHER = 1, 5")
    assert run_script(package_directory) == "11 loaded"
    assert not list(package_directory.parent.rglob("__pycache__"))


def test_damaged_entries_are_replaced_and_unused_ones_deleted(package_directory):
    run_script(package_directory)
    (entry,) = list_cache_entries(package_directory)
    entry.write_bytes(entry.read_bytes()[:100])
    old, recent = entry.with_name("old.kernel"), entry.with_name("recent.kernel")
    old.touch(), recent.touch(), os.utime(old, (0, 0))
    assert run_script(package_directory) == "11 compiled"
    assert list_cache_entries(package_directory) == [entry, recent]


def test_kernels_run_without_a_writable_cache(package_directory):
    # A file at the cache directory's path blocks writes, even for the superuser.
    assert (
        run_script(package_directory, NUMBA_CACHE_DIR=str(package_directory / "steps.py"))
        == "11 compiled"
    )


def test_bounds_checks_cover_simd_and_are_cached_separately(package_directory):
    assert (
        run_script(package_directory, OUT_OF_BOUNDS_SCRIPT, NUMBA_BOUNDSCHECK="0").split()
        == ["None"] * 3
    )
    assert run_script(package_directory, OUT_OF_BOUNDS_SCRIPT, NUMBA_BOUNDSCHECK="1").split() == [
        "None",
        "caught",
        "caught",
    ]


def test_a_changed_byte_in_an_entry_causes_recompilation(package_directory):
    run_script(package_directory)
    (entry,) = list_cache_entries(package_directory)
    content = bytearray(entry.read_bytes())
    content[len(content) // 4] ^= 1
    entry.write_bytes(content)
    assert [run_script(package_directory), run_script(package_directory)] == [
        "11 compiled",
        "11 loaded",
    ]


def test_kernels_run_without_the_numba_hooks(package_directory):
    hooks = package_directory.parent / "_numeric" / "numba_hooks.py"
    hooks.write_text(hooks.read_text().replace("from numba.core", "from numba.removed"))
    assert [run_script(package_directory), run_script(package_directory)] == [
        "11 compiled",
        "11 compiled",
    ]


def test_every_module_imports_with_the_jit_disabled(package_directory):
    script = "from sklearn_colorseg import *; import sklearn_colorseg.io; print('imported')"
    assert run_script(package_directory, script, NUMBA_DISABLE_JIT="1") == "imported"
