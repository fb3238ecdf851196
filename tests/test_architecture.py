import ast
import pickle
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
from sklearn_colorseg._base.segmenter import Segmenter
from sklearn_colorseg._validation import ParameterError

ROOT = Path(sklearn_colorseg.__file__).parent
LAYERS = (
    "_numeric _files _input _base histogram metrics _features _hierarchical _sofm _classifier"
    " _compose _regions io measure _cli"
)


def find_upward_imports(layer):
    higher_layers = LAYERS.partition(layer)[2].split()
    return [
        f"{path.name} imports {node.module}"
        for path in (ROOT / layer).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom)
        and node.level == 2
        and (node.module or "").partition(".")[0] in higher_layers
    ]


@pytest.mark.parametrize("layer", LAYERS.split())
def test_layer_does_not_import_higher_layers(layer):
    assert not find_upward_imports(layer)


@pytest.mark.parametrize(
    "estimator_class",
    [SOFMQuantizer, HierarchicalHistogramClusterer, MaskLabeler, PerImage, PerPixel],
)
def test_image_estimators_subclass_segmenter(estimator_class):
    assert issubclass(estimator_class, Segmenter)


def test_parameter_error_renames_parameters_but_not_values_after_pickling():
    with pytest.raises(ParameterError) as caught:
        SOFMQuantizer(n_clusters="n_clusters").check_parameters()
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).startswith("n_clusters must be")
    message = error.format_with({"n_clusters": "--colors"})
    assert message.startswith("--colors must be")
    assert message.endswith("got 'n_clusters'.")


def test_cli_imports_only_public_names():
    private_imports = [
        f"{path.name} imports {name}"
        for path in (ROOT / "_cli").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.level != 1)
        for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names))
        if any(part.startswith("_") and part != "__version__" for part in name.split("."))
    ]
    assert not private_imports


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
