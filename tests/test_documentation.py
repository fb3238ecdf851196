"""The README, the manual and the notebook run as pasted, after the README's install."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import nbformat
import pytest
import sklearn
from nbclient import NotebookClient
from PIL import Image

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"

# The modules that the README's install omits, and those of them that each extra installs.
OPTIONAL_MODULES = {"dask", "distributed", "pandas", "pooch", "rioxarray", "xarray"}
MODULES_BY_EXTRA = {"dask": {"dask"}, "geo": {"dask", "pandas", "rioxarray", "xarray"}}

HIDE_MODULES_SCRIPT = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *args):
        return None if name in {names!r} else super().find_spec(name, *args)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""
STRICT_WARNINGS_SCRIPT = """
import warnings
from sklearn.exceptions import FitFailedWarning
from sklearn_colorseg._cli.main import main as colorseg

warnings.simplefilter("error", FitFailedWarning)
warnings.simplefilter("error", RuntimeWarning)
warnings.filterwarnings("error", "Scoring failed")
"""


def build_cli_call(line):
    return f"assert colorseg({shlex.split(line)!r}) == 0"


def extract_snippets(page):
    """Return a page's code and commands, in order and as Python."""
    text = page.read_text("utf-8")
    if page == README:
        return re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    snippets = []
    for language, block in re.findall(r"code-block:: (\w+)\n\n(.*?)(?=\n\n\S|\Z)", text, re.DOTALL):
        if language == "python":
            snippets.append(textwrap.dedent(block))
        snippets += map(build_cli_call, re.findall(r"\$ colorseg (.*)", block))
    return snippets


def run_snippets(snippets, directory, extras=()):
    hidden = OPTIONAL_MODULES.difference(*(MODULES_BY_EXTRA[extra] for extra in extras))
    script = "\n".join(
        [HIDE_MODULES_SCRIPT.format(names=hidden), STRICT_WARNINGS_SCRIPT, *snippets]
    )
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=directory,
        env=os.environ | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "page",
    [page for page in (README, *sorted(ROOT.glob("doc/*.rst"))) if extract_snippets(page)],
    ids=lambda page: page.name,
)
def test_page_runs_in_empty_directory_with_its_declared_extras(page, tmp_path):
    introduction = page.read_text("utf-8").partition("code-block::")[0]
    result = run_snippets(
        extract_snippets(page),
        tmp_path,
        re.findall(r"needs\s+the\s+extra\s+``(\w+)``", introduction),
    )
    assert result.returncode == 0, result.stderr


def test_snippet_cannot_import_hidden_module(tmp_path):
    assert "No module named 'pandas'" in run_snippets(["import pandas"], tmp_path).stderr


def test_readme_command_writes_16_colors(tmp_path):
    line = re.search(r"\.venv/bin/colorseg (.*)", README.read_text("utf-8"))[1]
    packages = shlex.quote(str(Path(sklearn.__file__).parents[1]))
    result = run_snippets(
        [build_cli_call(line.replace(".venv/lib/*/site-packages", packages))], tmp_path
    )
    assert result.returncode == 0, result.stderr
    with Image.open(tmp_path / "poster.png") as poster:
        assert len(poster.getcolors()) == 16


def test_readme_links_every_page_and_has_no_broken_links():
    links = {ROOT / link for link in re.findall(r"\]\((.*?)\)", README.read_text("utf-8"))}
    assert [link for link in links if not link.exists()] == []
    assert set(ROOT.glob("doc/*.rst")) - links <= {
        ROOT / "doc" / name for name in ("index.rst", "sg_execution_times.rst")
    }


def test_notebook_runs_and_draws_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "examples" / "photograph_to_settings.ipynb", as_version=4)
    notebook.cells.insert(
        0, nbformat.v4.new_code_cell(HIDE_MODULES_SCRIPT.format(names=OPTIONAL_MODULES))
    )
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    printed = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"Mean IoU on the others: (\S+)", printed)[1]) > 0.9
