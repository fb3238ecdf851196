import json
import pickle
import tracemalloc
import zlib
from contextlib import suppress
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import LocalFeatures, PixelClassifier, Pixels, io
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.measure import compute_cover

VERSION_1 = Path(__file__).with_name("version_1.model")
VERSION_3 = VERSION_1.with_stem("version_3")
# An ellipsis deletes the field.
CORRUPT_VALUES = (None, "x", [], [[]], {}, -1, 0, 2, 10**9, 10**400, 3e38, 1e300, np.nan, ...)
KINDS = {
    "names": lambda x, y: (x, y, {"names": {True: '=plánt "1"', False: "土"}}),
    "colours": lambda x, y: (x, np.uint8(y[..., None] * [0, 255, 0]), {"color_space": "oklab"}),
    "named colours": lambda x, y: (x, y[..., None] * [0, 9, 0], {"names": {(0, 9, 0): "leaf"}}),
    "12 bits": lambda x, y: (x.astype(np.uint16) * 16, np.uint8(y) * 255, {"radius": np.int64(5)}),
    "floats": lambda x, y: (x[..., :2] * 1e-7 - 3, y * 2.0, {"radius": 0}),
    "features": lambda x, y: (LocalFeatures().fit_transform(x), y, {}),
    "table": lambda x, y: (
        pd.DataFrame(x[20:70].reshape(-1, 3), columns=[*"rgb"]),
        y[20:70].ravel(),
        {},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_predicts_exactly_as_it_did(field, tmp_path, kind):
    X, y, parameters = KINDS[kind](field[0][0], field[1][0])
    saved, path = PixelClassifier(**parameters).fit(X, y), tmp_path / "plants.model"
    io.save_model(saved, path)
    loaded = io.load_model(path)
    assert path.stat().st_size < 40_000
    assert loaded.get_params() == saved.get_params()
    assert_array_equal(loaded.predict(X), saved.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), saved.predict_proba(X))
    assert_array_equal(loaded.palette_, saved.palette_, strict=True)
    assert loaded.score(X, y) == saved.score(X, y)


def test_a_file_of_version_1_keeps_its_meaning():
    classifier = io.load_model(VERSION_1)
    ramp = np.uint8(np.linspace((120, 95, 70), (80, 145, 60), 8))[None].repeat(3, 0)
    assert classifier.predict(ramp)[1].tolist() == ["soil"] * 4 + ["plant"] * 4
    assert_allclose(
        classifier.predict_proba(ramp)[1, :, 0],
        [0.0, 0.0, 0.0, 0.0, 0.99, 1.0, 1.0, 1.0],
        atol=0.02,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editors_encoding_and_line_ends_do_no_harm(tmp_path, encoding):
    (tmp_path / "m").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert io.load_model(tmp_path / "m").classes_.tolist() == ["plant", "soil"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a model file"),
        (VERSION_1.read_bytes()[:900], "damaged"),
        (pickle.dumps(PixelClassifier()), "not a model file"),
        (b"[" * 100_000, "not a model file"),
        (b'{"version": 1}', "not a model file"),
        (VERSION_1.read_bytes().replace(b'"version": 1', b'"version": 4'), "version 4.*Upgrade"),
        (b" " * (2**24 + 1), "over 16 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        io.load_model(tmp_path / "m")


def list_key_paths(node, path=()):
    """Yield the keys that lead to each field, and to the first item of each list."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node[:1])):
            yield (*path, key)
            yield from list_key_paths(node[key], (*path, key))


def compute_checksum(fields, version):
    """Compute the CRC-32 that doc/classifier.rst defines for a file of `version`."""
    if version == 3:
        text = json.dumps(fields["steps"])
        steps = json.loads(text, parse_int=float, parse_float=lambda number: float(number) + 0.0)
        return zlib.crc32(json.dumps(steps, sort_keys=True).encode())
    if version == 1:
        levels, light = [fields["units"]["span"], fields["units"]["white"]], None
    else:
        white, light = fields["data_range"]["white"], fields["light"]
        levels = [0 if fields["data_range"]["is_measured"] else white, white]
    layers = [fields["network"][key] for key in ("hidden", "output", "shades")]
    light_keys = ("means", "whitening", "weights", "groups", "clipped_share") if light else ()
    with np.errstate(over="ignore"):
        parts = [
            [level or 0 for level in levels],
            fields["space"]["scale"],
            fields["space"]["offsets"],
            *(np.array(layer, np.float32) for layer in layers),
            fields["radii"],
            *(np.array(fields[key], np.float32) for key in ("biases", "weights")),
            *(light[key] for key in light_keys),
        ]
    numbers = np.concatenate([np.array(part, np.float64).ravel() for part in parts])
    return zlib.crc32((numbers + 0.0).astype("<f8").tobytes())


@pytest.fixture(params=["version_1", "version_2", "version_3", "names"])
def model_text(request, field, tmp_path):
    """The content of a model file of each format version, and of one that is saved now."""
    if request.param != "names":
        return VERSION_1.with_stem(request.param).read_text()
    classifier = PixelClassifier(colors={"plant": "green", "soil": "brown"}).fit(field[0][0])
    io.save_model(classifier, tmp_path / "current.model")
    return (tmp_path / "current.model").read_text()


def test_changed_number_with_recomputed_checksum_reaches_the_model(
    model_text, tmp_path, small_photo
):
    fields, path = json.loads(model_text), tmp_path / "m"
    assert compute_checksum(fields, fields["version"]) == fields["checksum"]
    step = fields.get("steps", [fields])[0]
    rule = step.get("rule", step)
    if "thresholds" in rule:
        rule["thresholds"], rule["limits"] = [-5], [[-6, -4]]
    else:
        (rule.get("biases") or rule["pixel_network"]["output"][0])[0] = 1e6
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="checksum"):
        io.load_model(path)
    path.write_text(json.dumps(fields | {"checksum": compute_checksum(fields, fields["version"])}))
    assert (io.load_model(path).predict(small_photo) == step["classes"][0]).all()


def test_any_corrupted_field_is_refused_or_harmless(model_text, tmp_path, small_photo):
    path, original = tmp_path / "m", json.loads(model_text)
    refused_keys, failures = set(), []
    for key_path, value in product(list_key_paths(original), CORRUPT_VALUES):
        parent = fields = json.loads(model_text)
        for key in key_path[:-1]:
            parent = parent[key]
        parent[key_path[-1]] = value
        if value is ...:
            del parent[key_path[-1]]
        if key_path != ("checksum",):
            # Non-numeric content has no checksum, so the parser must refuse it before comparing.
            with suppress(KeyError, OverflowError, TypeError, ValueError):
                fields["checksum"] = compute_checksum(fields, original["version"])
        path.write_text(json.dumps(fields))
        try:
            probabilities = io.load_model(path).predict_proba(small_photo[:5, :40])
        except ValueError as error:
            refused_keys.add(key_path[0])
            if "match its checksum" in str(error) and key_path != ("checksum",):
                failures.append((key_path, value, "refused only by the checksum"))
        except Exception as error:
            failures.append((key_path, value, repr(error)))
        else:
            if not np.allclose(probabilities.sum(axis=2), np.ones((5, 40)), rtol=0, atol=1e-6):
                failures.append((key_path, value, "probabilities do not sum to 1"))
    assert not failures
    assert refused_keys == set(original)


def test_only_a_fitted_classifier_is_saved(field, tmp_path):
    pipeline = make_pipeline(LocalFeatures(), PixelClassifier()).fit(field[0][0], field[1][0])
    for estimator, message in (pipeline, "last step"), (PixelClassifier(), "not fitted"):
        with pytest.raises(ValueError, match=message):
            io.save_model(estimator, tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_any_changed_value_of_version_3_is_noticed(tmp_path):
    text = VERSION_3.read_text()
    for key_path in list_key_paths(json.loads(text)["steps"]):
        fields = json.loads(text)
        parent = reduce(getitem, key_path[:-1], fields["steps"])
        value = parent[key_path[-1]]
        parent[key_path[-1]] = value + 1e-6 if isinstance(value, float) else "changed"
        (tmp_path / "m").write_text(json.dumps(fields))
        with pytest.raises(ValueError, match=r"damaged.*checksum"):
            io.load_model(tmp_path / "m")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("key", ["network", "radii", "biases", "weights", "checksum"])
def test_one_changed_digit_of_an_old_version_is_noticed(tmp_path, version, key):
    text = VERSION_1.with_stem(f"version_{version}").read_text()
    at = next(at for at in range(text.index(f'"{key}"'), len(text)) if text[at] in "123456789")
    (tmp_path / "m").write_text(text[:at] + str(int(text[at]) % 9 + 1) + text[at + 1 :])
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        io.load_model(tmp_path / "m")


def test_checksum_is_independent_of_the_layout(tmp_path):
    fields = json.loads(VERSION_3.read_text().replace("-0.0,", "0,").replace(".0,", ","))
    (tmp_path / "m").write_text(json.dumps(fields, indent=2, sort_keys=True), "utf-16")
    assert io.load_model(tmp_path / "m").classes_.tolist() == ["plant", "soil"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda step: [step | {"type": "Other"}], "the step 'Other'.*Upgrade"),
        (lambda step: [step, step], "2 steps.*Upgrade"),
    ],
)
def test_steps_of_a_later_release_are_refused_by_name(tmp_path, change, message):
    fields = json.loads(VERSION_3.read_text())
    fields["steps"] = change(fields["steps"][0])
    (tmp_path / "m").write_text(json.dumps(fields | {"checksum": compute_checksum(fields, 3)}))
    with pytest.raises(ValueError, match=message):
        io.load_model(tmp_path / "m")


@pytest.mark.parametrize("key", ["biases", "palette", "classes", "radius", "names"])
def test_long_text_among_numbers_costs_little_and_gives_a_short_message(tmp_path, key):
    fields = json.loads(VERSION_1.read_bytes()) | {"class_dtype": "int64", "classes": [0, 1]}
    fields[key] = [[0] * 1000, ["x" * 100_000] + [0] * 999]
    (tmp_path / "m").write_text(json.dumps(fields))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"damaged: .{,201}$"):
        io.load_model(tmp_path / "m")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25  # The buffer for reading takes half of that.


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize(
    ("version", "expected_cover", "expected_means"),
    [
        (1, 0.1205, [0.11807, 0.11807, 0.12785, 0.12687]),
        (2, 0.17979, [0.18121, 0.18121, 0.19607, 0.14016]),
        (3, 0.13173, [0.13896, 0.13896, 0.14839, 0.14947]),
    ],
)
def test_stored_file_gives_the_results_of_its_release(
    tmp_path, is_saved_again, version, expected_cover, expected_means
):
    model = io.load_model(VERSION_1.with_stem(f"version_{version}"))
    if is_saved_again:
        io.save_model(model, tmp_path / "m")
        model = io.load_model(tmp_path / "m")
    image = make_seedlings((200, 700), random_state=1)[0] * 0.6
    image = np.uint8((image + np.random.default_rng(0).normal(0, 14, image.shape)).clip(0, 255))
    masked = Pixels.from_image(image, mask=np.tri(200, 700, 300) > 0)
    inputs = image, image / 255, masked, image.reshape(-1, 3)
    means = [np.nanmean(model.predict_proba(x)[..., 0]) for x in inputs]
    assert_allclose(means, expected_means, atol=1e-4)
    for source in image, da.from_array(image, (90, 300, 3)):
        assert model.cover(source)["plant"] == [pytest.approx(expected_cover, abs=1e-4)]
    assert compute_cover(model, image // 8)["warning"][0].startswith("too dark")
