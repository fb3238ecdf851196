import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    PixelClassifier,
    Pixels,
    SOFMQuantizer,
    io,
)
from sklearn_colorseg._classifier import learning
from sklearn_colorseg.datasets import make_seedlings

NAMES = {True: "plant", False: "soil"}


@pytest.fixture(scope="module")
def fitted(field):
    return PixelClassifier().fit(field[0][:3], field[1][:3])


def noisy(rng, colors, labels, deviation):
    return np.uint8(rng.normal(np.array(colors)[labels], deviation).clip(0, 255))


def blobs(rng, share, shape=(200, 240)):
    heights = ndimage.gaussian_filter(rng.normal(size=shape), 6)
    return np.int8(heights > np.quantile(heights, 1 - share))


def test_three_masks_teach_it_the_other_pictures(fitted, field):
    assert fitted.score(field[0][3:], field[1][3:]) > 0.95
    assert fitted.predict(field[0][3]).dtype == bool


def test_neighbours_settle_what_colour_cannot(rng):
    masks = [blobs(rng, 0.3), blobs(rng, 0.3)]
    training, other = (noisy(rng, [(120, 110, 90), (105, 130, 90)], m, 15) for m in masks)
    assert PixelClassifier(radius=0).fit(training, masks[0]).score(other, masks[1]) < 0.7
    assert PixelClassifier().fit(training, masks[0]).score(other, masks[1]) > 0.88


@pytest.mark.parametrize("lengths", [(20, 2000), (2000, 20), (300, 300)])
def test_the_length_of_the_strokes_does_not_bias_the_area(rng, lengths):
    mask = blobs(rng, 0.2)
    image, strokes = noisy(rng, [(120, 110, 90), (90, 140, 80)], mask, 12), np.full(mask.size, -1)
    for label, length in enumerate(lengths):
        strokes[rng.choice(np.flatnonzero(mask == label), length)] = label
    cover = PixelClassifier().fit(image, strokes.reshape(mask.shape)).cover(image)
    assert cover[1] == [pytest.approx(0.2, rel=0.08)]


def test_a_label_of_a_few_pixels_gets_a_class():
    image, mask = make_seedlings()
    mask = mask.astype(int)
    image[5:9, 5:9], mask[5:9, 5:9] = (200, 40, 40), 7
    assert_array_equal(PixelClassifier().fit(image, mask).predict(image) == 7, mask == 7)


@pytest.mark.parametrize("n_labels", [24, 100])
def test_every_patch_of_a_chart_keeps_its_label(rng, n_labels):
    colors = rng.permutation(np.indices((5, 5, 5)).reshape(3, -1).T)[:n_labels] * 50 + 20
    mask = np.arange(n_labels).reshape(4, -1).repeat(12, 0).repeat(12, 1)
    image = noisy(rng, colors, mask, 2)
    assert PixelClassifier().fit(image, mask).score(image, mask) > 0.97


def test_a_label_may_hold_colours_on_either_side_of_another(rng):
    tones = np.arange(3).repeat(40)[None].repeat(50, 0)
    image = noisy(rng, [[40], [120], [200]], tones, 5)
    assert PixelClassifier().fit(image, tones == 1).score(image, tones == 1) > 0.99


def test_a_rare_class_that_differs_by_three_levels_is_learned(rng):
    mask = blobs(rng, 0.03)
    image = noisy(rng, [(100, 140, 80), (103, 143, 83)], mask, 0.5)
    assert PixelClassifier().fit(image, mask).score(image, mask) > 0.97


def test_a_change_of_light_hardly_matters(fitted, field):
    changed = [np.uint8((image * [0.85, 0.8, 0.7]).clip(0, 255)) for image in field[0][3:]]
    assert fitted.score(changed, field[1][3:]) > 0.93


@pytest.mark.parametrize("n_bands", [1, 2, 5, 60])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (290, 1), (0, 1e-9), (-1e12, 1e10)])
def test_any_bands_in_any_units(rng, n_bands, offset, scale):
    mask = blobs(rng, 0.3, (60, 70))
    bands = rng.normal(0, 0.05, (*mask.shape, n_bands))
    bands[..., -1] += mask / 2
    pixels = Pixels.from_image(bands * scale + offset)
    assert PixelClassifier().fit(pixels, mask).score(pixels, mask) > 0.97


def test_features_in_a_pipeline_tell_textures_apart(rng):
    mask = blobs(rng, 0.4)
    image = np.uint8(128 + rng.normal(size=mask.shape) * (3 + 12 * mask))[..., None]
    steps = LocalFeatures("contrast"), HilbertSampler(6), PixelClassifier()
    assert make_pipeline(*steps).fit(image, mask).score(image, mask) > 0.85


def test_a_search_takes_lists_of_pictures(field):
    search = GridSearchCV(PixelClassifier(), {"radius": np.array([0, 16])}, cv=3).fit(*field)
    assert search.cv_results_["mean_test_score"].min() > 0.8


def test_names_become_the_classes_and_may_join_values(field):
    image, mask = field[0][0], field[1][0] * np.arange(1, 3).repeat(100)
    classifier = PixelClassifier(names={1: "plant", 2: "plant"}).fit(image, mask)
    assert classifier.classes_.tolist() == ["0", "plant"]
    assert classifier.score(image, mask) == classifier.score(image, np.where(mask, "plant", "0"))
    assert classifier.cover([image])["plant"] == [np.mean(classifier.predict(image) == "plant")]


def test_paths_and_colour_masks(field, tmp_path):
    image, mask = field[0][0], np.uint8([[0, 0, 0], [0, 255, 0]])[field[1][0] * 1]
    paths = tmp_path / "photo.png", tmp_path / "mask.png"
    for array, path in zip((image, mask), paths, strict=True):
        Image.fromarray(array).save(path)
    classifier = PixelClassifier().fit([paths[0]], [paths[1]])
    assert np.mean(classifier.predict(paths[0]) == mask) > 0.99
    assert classifier.cover(paths[0]).keys() == {(0, 0, 0), (0, 255, 0)}
    assert io.to_indexed_image(classifier, image).info["names"] == [(0, 0, 0), (0, 255, 0)]


def test_a_mask_file_with_transparent_pixels_names_both_readings(field, tmp_path):
    Image.fromarray(np.uint8(field[1][0][..., None] * [0, 255, 0, 255])).save(tmp_path / "m.png")
    with pytest.raises(ValueError, match=r"(?s)background.*strokes=True|strokes=True.*background"):
        PixelClassifier().fit(field[0][0], tmp_path / "m.png")


def test_masked_pixels_neither_teach_nor_count(field):
    image, mask = field[0][0].copy(), field[1][0].astype(int)
    hidden = np.arange(200) < np.full((150, 1), 50)
    image[hidden], mask[hidden] = (0, 255, 0), 9
    pixels = Pixels.from_image(image, mask=hidden)
    classifier = PixelClassifier().fit(pixels, mask)
    assert classifier.classes_.tolist() == [0, 1]
    assert_array_equal(classifier.predict(pixels).mask, hidden)
    assert_array_equal(np.isnan(classifier.predict_proba(pixels)).all(axis=2), hidden)
    assert classifier.cover(pixels)[1] == [pytest.approx(mask[~hidden].mean(), rel=0.05)]


@pytest.mark.parametrize("chunks", [(64, 70, 3), (25, 200, 1)])
def test_dask_gives_what_numpy_gives(fitted, field, chunks):
    image, mask = field[0][5], field[1][5]
    lazy = da.from_array(image, chunks)
    assert_array_equal(fitted.predict(lazy).compute(), fitted.predict(image), strict=True)
    assert_array_equal(fitted.predict_proba(lazy).compute(), fitted.predict_proba(image))
    assert fitted.cover(lazy) == fitted.cover(image)
    for y in mask, da.from_array(mask, 33), np.ma.masked_array(mask, np.tri(*mask.shape)):
        assert PixelClassifier().fit(lazy, y).score(image, mask) > 0.95


@pytest.mark.parametrize(("names", "gap"), [(None, -1), (NAMES, "")])
def test_a_lazy_data_array_keeps_its_coordinates_and_its_gaps(field, names, gap):
    image, mask = np.float32(field[0][0] / 255), field[1][0]
    image[:10] = np.nan
    array = xr.DataArray(np.moveaxis(image, 2, 0), {"y": np.arange(150)}, ("band", "y", "x"))
    classifier = PixelClassifier(names=names).fit(array, xr.DataArray(mask, dims=("y", "x")))
    result = classifier.predict(array.chunk(64))
    assert_array_equal(result.y, array.y)
    assert (result.values[:10] == gap).all()
    assert_array_equal(result.values[10:], classifier.predict(image)[10:])
    assert classifier.predict_proba(array).shape == (2, 150, 200)


def test_a_table_is_labelled_as_flat_surfaces_are(fitted):
    flat = fitted.predict(np.broadcast_to(fitted.palette_[:, None, None], (2, 9, 9, 3)))
    assert fitted.predict(fitted.palette_).tolist() == flat[:, 4, 4].tolist() == [False, True]


def test_minus_one_in_a_table_is_unknown_among_other_labels():
    table, labels = np.arange(9.0)[:, None], [0, -1, 0, -1, -1, -1, 1, -1, 1]
    assert PixelClassifier().fit(table, labels).classes_.tolist() == [0, 1]


def test_threads_change_nothing_and_probabilities_agree(field):
    image = np.tile(field[0][0], (5, 3, 1))
    one, two = (PixelClassifier(n_jobs=n).fit(*field).predict_proba(image) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one.sum(axis=2), 1, atol=1e-6)
    assert_array_equal(one.argmax(axis=2), PixelClassifier().fit(*field).predict(image))


def test_predicting_takes_at_most_16_bytes_a_pixel(field):
    classifier = PixelClassifier().fit(field[0][0], field[1][0].astype(np.int64))
    image = np.tile(field[0][0], (10, 8, 1))
    classifier.predict(image[:9])
    tracemalloc.start()
    classifier.predict(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * image[..., 0].size


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((150, 200)), "one class, 0.*paint the background"),
        (np.full((150, 200), -1), "no class"),
        (np.arange(30000).reshape(150, 200), "30000 labels.*256"),
        (np.zeros((200, 150)), r"shape \(200, 150\)"),
        (None, "Give a mask"),
    ],
)
def test_a_bad_mask_is_refused_and_the_earlier_fit_stays(fitted, field, mask, message):
    classifier = clone(fitted).fit(field[0][:3], field[1][:3])
    with pytest.raises(ValueError, match=message):
        classifier.fit(field[0][0], mask)
    assert_array_equal(classifier.predict(field[0][4]), fitted.predict(field[0][4]))


def test_twelve_bits_and_eight_agree(fitted, field):
    image, mask = field[0][0], field[1][0]
    deep = image.astype(np.uint16) * 16
    classifier = PixelClassifier().fit(deep, mask)
    for other in image, image / 255:
        assert_array_equal(classifier.predict(other), classifier.predict(deep))
    assert_array_equal(fitted.predict(deep), fitted.predict(image))


@pytest.mark.parametrize(
    "estimator", [PixelClassifier(), SOFMQuantizer(2), HierarchicalHistogramClusterer()]
)
def test_features_do_not_pass_for_colours(estimator, field):
    image, mask = field[0][0], field[1][0]
    features = LocalFeatures(["mean", "contrast"]).fit_transform(image[..., :1])
    for training, other in (image, features), (features, image), (features, da.from_array(image)):
        with pytest.raises(ValueError, match="same steps"):
            clone(estimator).fit(training, mask).predict(other)


def test_learning_in_batches_changes_nothing(fitted, field, monkeypatch):
    monkeypatch.setattr(learning, "_MAX_VALUES", 10_000)
    batched = clone(fitted).fit(field[0][:3], field[1][:3])
    assert_array_equal(batched.predict_proba(field[0][4]), fitted.predict_proba(field[0][4]))
