import ast
import pickle
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_colorseg
from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    MaskLabeler,
    PerImage,
    PerPixel,
    SOFMQuantizer,
)
from sklearn_colorseg._validation import ParameterError

ROOT = Path(sklearn_colorseg.__file__).parent
PACKAGE = ROOT.name
# Every top-level package and module, lowest first. Each may import only those before it.
LAYERS = [
    "_extras",
    "_validation",
    "exceptions",
    "_numeric",
    "hilbert",
    "datasets",
    "_files",
    "_input",
    "_masks",
    "_prediction",
    "_base",
    "histogram",
    "metrics",
    "_features",
    "_hierarchical",
    "_sofm",
    "_names",
    "_classifier",
    "_compose",
    "_regions",
    "_model_file",
    "model_selection",
    "io",
    "measure",
    "__init__",  # The root namespace, whose lazy attributes reach every layer before it.
    "_cli",
    "plotting",  # It requires an extra, so the command must not import it.
    "__main__",
]
CHECKED_LAYERS = LAYERS[:-1]  # The entry point may import any layer.


def list_layers(root):
    """Return the top-level modules, and the directories that contain a module at any depth."""
    return {path.relative_to(root).parts[0].removesuffix(".py") for path in root.rglob("*.py")}


def list_imports(root, layer):
    """Return the relative file path and the absolute dotted name of each import in `layer`."""
    paths = sorted((root / layer).rglob("*.py")) or [root / f"{layer}.py"]
    imports = []
    for path in paths:
        package = ".".join(path.parent.relative_to(root.parent).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                prefix = ""
            elif isinstance(node, ast.ImportFrom):
                prefix = resolve_name("." * node.level + (node.module or ""), package) + "."
            else:
                continue
            file = path.relative_to(root).as_posix()
            imports += [(file, prefix + alias.name) for alias in node.names]
    return imports


def find_imported_layers(root, layer):
    """Return the file path and the imported layer of each import of the package in `layer`.

    A name that the root ``__init__.py`` re-exports belongs to the layer that defines it.
    """
    layer_by_name = {
        name.split(".")[-1]: name.split(".")[1]
        for _, name in list_imports(root, "__init__")
        if name.startswith(f"{PACKAGE}.")
    } | {name: name for name in list_layers(root)}
    return [
        (file, layer_by_name.get(name.partition(".")[2].partition(".")[0], "__init__"))
        for file, name in list_imports(root, layer)
        if name.partition(".")[0] == PACKAGE
    ]


def find_upward_imports(root, layer):
    allowed_layers = LAYERS[: LAYERS.index(layer) + 1]
    return [pair for pair in find_imported_layers(root, layer) if pair[1] not in allowed_layers]


def find_private_cli_imports(root):
    return [
        (file, name)
        for file, name in list_imports(root, "_cli")
        if name.split(".")[:2] != [PACKAGE, "_cli"]
        and any(part.startswith("_") and part != "__version__" for part in name.split("."))
    ]


@pytest.fixture
def write_package(tmp_path):
    """Write a synthetic package with all `LAYERS`, and with `source` appended to one `file`."""

    def write(file, source):
        root = tmp_path / PACKAGE
        for layer in LAYERS:
            is_package = (ROOT / layer).is_dir()
            path = root / (f"{layer}/__init__.py" if is_package else f"{layer}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("")
        (root / "__init__.py").write_text("from ._classifier.estimator import PixelClassifier\n")
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        with (root / file).open("a") as stream:
            stream.write(source)
        return root

    return write


def test_every_package_and_module_is_a_layer():
    assert sorted(list_layers(ROOT)) == sorted(LAYERS)


@pytest.mark.parametrize("layer", CHECKED_LAYERS)
def test_layer_does_not_import_higher_layers(layer):
    assert not find_upward_imports(ROOT, layer)


def test_only_the_entry_point_imports_the_cli():
    importers = {
        layer
        for layer in LAYERS
        if any(imported == "_cli" for _, imported in find_imported_layers(ROOT, layer))
    }
    assert importers == {"_cli", "__main__"}


@pytest.mark.parametrize("layer", CHECKED_LAYERS)
def test_layer_check_reports_exactly_the_higher_layers(write_package, layer):
    file = f"{layer}/module.py" if (ROOT / layer).is_dir() else f"{layer}.py"
    root = write_package(file, "".join(f"import {PACKAGE}.{name}\n" for name in LAYERS))
    expected = [(file, name) for name in LAYERS[LAYERS.index(layer) + 1 :]]
    assert expected
    assert find_upward_imports(root, layer) == expected


@pytest.mark.parametrize(
    ("file", "source", "expected_layer"),
    [
        ("_input/a.py", "from ..io import read_image", "io"),
        ("_input/a.py", "from ..io._images import read_image", "io"),
        ("_input/a.py", "from .. import _numeric, io as files", "io"),
        ("_input/a.py", "from .. import PixelClassifier", "_classifier"),
        ("_input/a.py", "from .. import *", "__init__"),
        ("_input/a.py", "import sklearn_colorseg", "__init__"),
        ("_input/a.py", "import os, sklearn_colorseg._cli.main as command", "_cli"),
        ("_input/a.py", "from sklearn_colorseg import measure", "measure"),
        ("_input/a.py", "from sklearn_colorseg.measure import CoverMeter", "measure"),
        ("_input/a.py", "def read():\n    from .. import io", "io"),
        ("_input/a.py", "if TYPE_CHECKING:\n    from .._base import tiling", "_base"),
        ("_input/__init__.py", "from .. import io", "io"),
        ("_input/nested/a.py", "from ...io import read_image", "io"),
        ("_input/nested/deeper/__init__.py", "from .... import io", "io"),
        ("_cli/a.py", "from .. import plotting", "plotting"),
        ("hilbert.py", "from . import io", "io"),
        ("_input/a.py", "import io\nfrom skimage import measure", None),
        ("_input/a.py", "import sklearn_colorseg_plugin.io", None),
        ("_input/a.py", "from . import io\nfrom .._files import io", None),
        ("_input/nested/a.py", "from .. import io", None),
        ("_compose/a.py", "from .. import PixelClassifier", None),
    ],
)
def test_layer_check_resolves_every_import_form(write_package, file, source, expected_layer):
    layer = file.partition("/")[0].removesuffix(".py")
    expected = [(file, expected_layer)] if expected_layer else []
    assert find_upward_imports(write_package(file, source), layer) == expected


@pytest.mark.parametrize("file", ["_new/__init__.py", "_new/nested/a.py", "_new.py"])
def test_unlisted_layer_is_detected(write_package, file):
    root = write_package(file, "")
    (root / "_cli" / "a.py").write_text("from .. import _new")
    assert list_layers(root) - set(LAYERS) == {"_new"}
    assert find_upward_imports(root, "_cli") == [("_cli/a.py", "_new")]


@pytest.mark.parametrize(
    "estimator_class",
    [SOFMQuantizer, HierarchicalHistogramClusterer, MaskLabeler, PerImage, PerPixel],
)
def test_image_estimators_implement_binding(estimator_class):
    assert hasattr(estimator_class, "__colorseg_bind__")


def test_parameter_error_renames_parameters_but_not_values_after_pickling():
    with pytest.raises(ParameterError) as caught:
        SOFMQuantizer(n_clusters="n_clusters").check_parameters()
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).startswith("n_clusters must be")
    message = error.format_with({"n_clusters": "--colors"})
    assert message.startswith("--colors must be")
    assert message.endswith("got 'n_clusters'.")


def test_cli_imports_only_public_names():
    assert not find_private_cli_imports(ROOT)


@pytest.mark.parametrize(
    ("file", "source", "expected_name"),
    [
        ("_cli/a.py", "from .._files.image import ImageFile", "_files.image.ImageFile"),
        ("_cli/a.py", "from ..io._images import read_image", "io._images.read_image"),
        ("_cli/a.py", "from ..io import _images", "io._images"),
        ("_cli/a.py", "from .. import io, _classifier", "_classifier"),
        ("_cli/a.py", "import sklearn_colorseg._input.tiled", "_input.tiled"),
        ("_cli/a.py", "from sklearn_colorseg import _base as base", "_base"),
        ("_cli/a.py", "def run():\n    from .. import _base", "_base"),
        ("_cli/nested/a.py", "from ... import _base", "_base"),
        ("_cli/a.py", "from .. import PixelClassifier, __version__, io", None),
        ("_cli/a.py", "from .options import _read_name", None),
        ("_cli/nested/a.py", "from ..options import _read_name", None),
    ],
)
def test_private_name_check_resolves_every_import_form(write_package, file, source, expected_name):
    expected = [(file, f"{PACKAGE}.{expected_name}")] if expected_name else []
    assert find_private_cli_imports(write_package(file, source)) == expected


def test_only_numba_hooks_imports_numba_core():
    importers = [
        path.name for path in ROOT.rglob("*.py") if "numba.core" in path.read_text("utf-8")
    ]
    assert importers == ["numba_hooks.py"]


@pytest.mark.parametrize("estimator_class", [SOFMQuantizer, HierarchicalHistogramClusterer])
def test_fit_predict_never_sets_a_parameter(estimator_class, small_photo, monkeypatch):
    estimator, assigned = estimator_class(compute_labels=False), []
    monkeypatch.setattr(
        estimator_class, "__setattr__", lambda *a: assigned.append(a[1]) or object.__setattr__(*a)
    )
    assert estimator.fit_predict(small_photo).shape == (80, 100)
    assert not set(assigned) & set(estimator.get_params())
