import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.datasets import make_moons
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
from sklearn_colorseg.datasets import make_seedlings

NAMES = {True: "plant", False: "soil"}


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier().fit(field[0][:3], field[1][:3])


def add_noise(rng, colors, labels, deviation):
    return np.uint8(rng.normal(np.array(colors)[labels], deviation).clip(0, 255))


def make_blobs(rng, share, shape=(200, 240)):
    smooth_noise = ndimage.gaussian_filter(rng.normal(size=shape), 6)
    return np.int8(smooth_noise > np.quantile(smooth_noise, 1 - share))


def test_fit_on_three_masks_generalizes(model, field):
    assert model.score(field[0][3:], field[1][3:]) > 0.95
    assert model.predict(field[0][3]).dtype == bool


def test_spatial_context_separates_overlapping_colors(rng):
    masks = [make_blobs(rng, 0.3), make_blobs(rng, 0.3)]
    training, test_image = (add_noise(rng, [(120, 110, 90), (105, 130, 90)], m, 15) for m in masks)
    assert PixelClassifier(radius=0).fit(training, masks[0]).score(test_image, masks[1]) < 0.7
    assert PixelClassifier().fit(training, masks[0]).score(test_image, masks[1]) > 0.88


@pytest.mark.parametrize("lengths", [(20, 2000), (2000, 20), (300, 300)])
def test_stroke_length_does_not_bias_cover(rng, lengths):
    mask = make_blobs(rng, 0.2)
    image = add_noise(rng, [(120, 110, 90), (90, 140, 80)], mask, 12)
    strokes = np.full(mask.size, -1)
    for label, length in enumerate(lengths):
        strokes[rng.choice(np.flatnonzero(mask == label), length)] = label
    cover = PixelClassifier().fit(image, strokes.reshape(mask.shape)).cover(image)
    assert cover[1] == [pytest.approx(0.2, rel=0.08)]


def test_label_with_few_pixels_is_predicted():
    image, mask = make_seedlings()
    mask = mask.astype(int)
    image[5:9, 5:9], mask[5:9, 5:9] = (200, 40, 40), 7
    assert_array_equal(PixelClassifier().fit(image, mask).predict(image) == 7, mask == 7)


@pytest.mark.parametrize("n_labels", [24, 100])
def test_many_classes_are_predicted_on_a_color_chart(rng, n_labels):
    colors = rng.permutation(np.indices((5, 5, 5)).reshape(3, -1).T)[:n_labels] * 50 + 20
    mask = np.arange(n_labels).reshape(4, -1).repeat(12, 0).repeat(12, 1)
    image = add_noise(rng, colors, mask, 2)
    assert PixelClassifier().fit(image, mask).score(image, mask) > 0.97


def test_class_with_disjoint_color_ranges_is_learned(rng):
    stripes = np.arange(3).repeat(40)[None].repeat(50, 0)
    image = add_noise(rng, [[40], [120], [200]], stripes, 5)
    assert PixelClassifier().fit(image, stripes == 1).score(image, stripes == 1) > 0.99


def test_a_rare_class_that_differs_by_three_levels_is_learned(rng):
    mask = make_blobs(rng, 0.03)
    image = add_noise(rng, [(100, 140, 80), (103, 143, 83)], mask, 0.5)
    assert PixelClassifier().fit(image, mask).score(image, mask) > 0.97


def test_score_is_robust_to_illumination_change(model, field):
    perturbed = [np.uint8((image * [0.85, 0.8, 0.7]).clip(0, 255)) for image in field[0][3:]]
    assert model.score(perturbed, field[1][3:]) > 0.93


@pytest.mark.parametrize("n_bands", [1, 2, 5, 60])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (290, 1), (0, 1e-9), (-1e12, 1e10)])
def test_fit_accepts_any_band_count_offset_and_scale(rng, n_bands, offset, scale):
    mask = make_blobs(rng, 0.3, (60, 70))
    bands = rng.normal(0, 0.05, (*mask.shape, n_bands))
    bands[..., -1] += mask / 2
    pixels = Pixels.from_image(bands * scale + offset)
    assert PixelClassifier().fit(pixels, mask).score(pixels, mask) > 0.97


def test_features_in_a_pipeline_separate_textures(rng):
    mask = make_blobs(rng, 0.4)
    image = np.uint8(128 + rng.normal(size=mask.shape) * (3 + 12 * mask))[..., None]
    steps = LocalFeatures("contrast"), HilbertSampler(6), PixelClassifier()
    assert make_pipeline(*steps).fit(image, mask).score(image, mask) > 0.85


def test_grid_search_accepts_lists_of_images(field):
    search = GridSearchCV(PixelClassifier(), {"radius": np.array([0, 16])}, cv=3).fit(*field)
    assert search.cv_results_["mean_test_score"].min() > 0.8


def test_names_define_classes_and_may_merge_mask_values(field):
    image, mask = field[0][0], field[1][0] * np.arange(1, 3).repeat(100)
    classifier = PixelClassifier(names={1: "plant", 2: "plant"}).fit(image, mask)
    assert classifier.classes_.tolist() == ["0", "plant"]
    assert classifier.score(image, mask) == classifier.score(image, np.where(mask, "plant", "0"))
    assert classifier.cover([image])["plant"] == [np.mean(classifier.predict(image) == "plant")]


def test_fit_accepts_paths_and_color_masks(field, tmp_path):
    image, mask = field[0][0], np.uint8([[0, 0, 0], [0, 255, 0]])[field[1][0] * 1]
    paths = tmp_path / "photo.png", tmp_path / "mask.png"
    for array, path in zip((image, mask), paths, strict=True):
        Image.fromarray(array).save(path)
    classifier = PixelClassifier().fit([paths[0]], [paths[1]])
    assert np.mean(classifier.predict(paths[0]) == mask) > 0.99
    assert classifier.cover(paths[0]).keys() == {(0, 0, 0), (0, 255, 0)}
    assert io.to_indexed_image(classifier, image).info["names"] == [(0, 0, 0), (0, 255, 0)]


def test_transparent_mask_file_error_names_both_interpretations(field, tmp_path):
    Image.fromarray(np.uint8(field[1][0][..., None] * [0, 255, 0, 255])).save(tmp_path / "m.png")
    with pytest.raises(ValueError, match=r"(?s)background.*strokes=True|strokes=True.*background"):
        PixelClassifier().fit(field[0][0], tmp_path / "m.png")


def test_masked_pixels_are_excluded_from_fit_predict_and_cover(field):
    image, mask = field[0][0].copy(), field[1][0].astype(int)
    is_masked = np.arange(200) < np.full((150, 1), 50)
    image[is_masked], mask[is_masked] = (0, 255, 0), 9
    pixels = Pixels.from_image(image, mask=is_masked)
    classifier = PixelClassifier().fit(pixels, mask)
    assert classifier.classes_.tolist() == [0, 1]
    assert_array_equal(classifier.predict(pixels).mask, is_masked)
    assert_array_equal(np.isnan(classifier.predict_proba(pixels)).all(axis=2), is_masked)
    assert classifier.cover(pixels)[1] == [pytest.approx(mask[~is_masked].mean(), rel=0.05)]


@pytest.mark.parametrize("chunks", [(64, 70, 3), (25, 200, 1)])
def test_dask_results_match_numpy(model, field, chunks):
    image, mask = field[0][5], field[1][5]
    lazy = da.from_array(image, chunks)
    assert_array_equal(model.predict(lazy).compute(), model.predict(image), strict=True)
    assert_array_equal(model.predict_proba(lazy).compute(), model.predict_proba(image))
    assert model.cover(lazy) == model.cover(image)
    for y in mask, da.from_array(mask, 33), np.ma.masked_array(mask, np.tri(*mask.shape)):
        assert PixelClassifier().fit(lazy, y).score(image, mask) > 0.95


@pytest.mark.parametrize(("names", "fill_value"), [(None, -1), (NAMES, "")])
def test_lazy_data_array_keeps_coordinates_and_nodata(field, names, fill_value):
    image, mask = np.float32(field[0][0] / 255), field[1][0]
    image[:10] = np.nan
    array = xr.DataArray(np.moveaxis(image, 2, 0), {"y": np.arange(150)}, ("band", "y", "x"))
    classifier = PixelClassifier(names=names).fit(array, xr.DataArray(mask, dims=("y", "x")))
    result = classifier.predict(array.chunk(64))
    assert_array_equal(result.y, array.y)
    assert (result.values[:10] == fill_value).all()
    assert_array_equal(result.values[10:], classifier.predict(image)[10:])
    assert classifier.predict_proba(array).shape == (2, 150, 200)


def test_table_predictions_match_uniform_images(model):
    uniform_labels = model.predict(np.broadcast_to(model.palette_[:, None, None], (2, 9, 9, 3)))
    assert (
        model.predict(model.palette_).tolist() == uniform_labels[:, 4, 4].tolist() == [False, True]
    )


def test_minus_one_in_a_table_is_unknown_among_other_labels():
    table, labels = np.arange(9.0)[:, None], [0, -1, 0, -1, -1, -1, 1, -1, 1]
    assert PixelClassifier().fit(table, labels).classes_.tolist() == [0, 1]


def test_probabilities_are_independent_of_n_jobs_and_match_predict(field):
    image = np.tile(field[0][0], (5, 3, 1))
    serial, parallel = (PixelClassifier(n_jobs=n).fit(*field).predict_proba(image) for n in (1, 2))
    assert_array_equal(serial, parallel)
    assert_allclose(serial.sum(axis=2), 1, atol=1e-6)
    assert_array_equal(serial.argmax(axis=2), PixelClassifier().fit(*field).predict(image))


def test_predict_allocates_under_16_bytes_per_pixel(field):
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
def test_invalid_mask_is_rejected_and_previous_fit_is_kept(model, field, mask, message):
    classifier = clone(model).fit(field[0][:3], field[1][:3])
    with pytest.raises(ValueError, match=message):
        classifier.fit(field[0][0], mask)
    assert_array_equal(classifier.predict(field[0][4]), model.predict(field[0][4]))


def test_12_bit_and_8_bit_images_give_equal_labels(model, field):
    image, mask = field[0][0], field[1][0]
    image_12_bit = image.astype(np.uint16) * 16
    classifier = PixelClassifier().fit(image_12_bit, mask)
    for other in image, image / 255:
        assert_array_equal(classifier.predict(other), classifier.predict(image_12_bit))
    assert_array_equal(model.predict(image_12_bit), model.predict(image))


@pytest.mark.parametrize(
    "estimator", [PixelClassifier(), SOFMQuantizer(2), HierarchicalHistogramClusterer()]
)
def test_feature_and_color_inputs_are_not_interchangeable(estimator, field):
    image, mask = field[0][0], field[1][0]
    features = LocalFeatures(["mean", "contrast"]).fit_transform(image[..., :1])
    for training, other in (image, features), (features, image), (features, da.from_array(image)):
        with pytest.raises(ValueError, match="same steps"):
            clone(estimator).fit(training, mask).predict(other)


def add_texture(rng, mask, sigmas):
    """Return a grey image whose classes have one mean and one variance, and differ in blur."""
    layers = [ndimage.gaussian_filter(rng.normal(size=mask.shape), sigma) for sigma in sigmas]
    texture = np.choose(mask, [layer / layer.std() for layer in layers])
    return np.uint8((128 + 25 * texture).clip(0, 255))[..., None]


@pytest.mark.parametrize("sigmas", [(0.5, 1.5), (1.3, (0.9, 3))], ids=["grain", "orientation"])
def test_textures_of_equal_color_are_separated(rng, sigmas):
    masks = [make_blobs(rng, 0.5, (80, 100)).repeat(4, 0).repeat(4, 1) for _ in range(2)]
    training, image = (add_texture(rng, mask, sigmas) for mask in masks)
    assert PixelClassifier(radius=0).fit(training, masks[0]).score(image, masks[1]) < 0.4
    assert PixelClassifier().fit(training, masks[0]).score(image, masks[1]) > 0.75


def test_thin_lines_are_found_under_uneven_light(rng):
    mask = np.zeros((200, 240), bool)
    mask[::23], mask[:, ::31] = True, True
    shading = np.linspace(60, 220, 240) * np.where(mask, 0.75, 1)
    image = np.uint8(rng.normal(shading, 3).clip(0, 255))[..., None]
    model = PixelClassifier().fit(image, mask)
    assert model.score(image[::-1, ::-1], mask[::-1, ::-1]) > 0.95


def test_corrections_get_their_label(rng):
    mask = make_blobs(rng, 0.5, (60, 70)).repeat(4, 0).repeat(4, 1)
    image = add_texture(rng, mask, (1, 1.5))
    strokes, predicted = np.full((2, *mask.shape), -1)
    for _ in range(5):
        for label in (0, 1, 0, 1):
            errors = np.pad((mask == label) & (predicted != label) & (strokes < 0), 1)
            depths = ndimage.distance_transform_cdt(errors)[1:-1, 1:-1]
            distances = np.hypot(*(np.indices(mask.shape).T - divmod(depths.argmax(), 280)).T)
            strokes[(distances <= 5) & (mask == label)] = label
        predicted = PixelClassifier().fit(image, strokes).predict(image)
    assert np.mean((predicted == strokes)[strokes >= 0]) > 0.97
    assert np.mean(predicted == mask) > 0.85


def test_one_correction_fixes_all_similar_regions(rng):
    kinds = np.arange(36).reshape(6, 6).repeat(40, 0).repeat(40, 1) % 5 % 3
    image = add_noise(rng, [(120, 95, 70), (70, 140, 60), (75, 135, 95)], kinds, 6)
    strokes = np.full(kinds.shape, -1)
    strokes[10:30, 10:30], strokes[10:30, 50:70] = 0, 1
    assert PixelClassifier().fit(image, strokes).predict(image)[kinds == 2].mean() > 0.9
    strokes[15:25, 95:105] = 0
    assert np.mean(PixelClassifier().fit(image, strokes).predict(image) == (kinds == 1)) > 0.98


def test_grey_image_gives_one_model_however_it_is_stored(rng):
    mask = make_blobs(rng, 0.4)
    grey = add_texture(rng, mask, (0.5, 1.5))
    rgb = grey.repeat(3, axis=2)
    expected = PixelClassifier().fit(grey, mask).predict_proba(grey)
    assert_array_equal(PixelClassifier().fit(grey, mask).predict_proba(rgb), expected)
    for image in grey, rgb:
        actual = PixelClassifier().fit(rgb, mask).predict_proba(image)
        assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (2, 2), (9, 33), (3000, 3)])
def test_narrow_image_is_fitted_and_predicted(rng, shape):
    mask = np.arange(np.prod(shape)).reshape(shape) >= np.prod(shape) // 2
    image = add_noise(rng, [(120, 90, 60), (50, 150, 50)], mask * 1, 3)
    for radius in 0, 1, 256:
        assert_array_equal(PixelClassifier(radius=radius).fit(image, mask).predict(image), mask)


def test_constant_image_predicts_its_most_common_class():
    image, mask = np.full((30, 30, 3), 90, np.uint8), np.tri(30, k=8, dtype=bool)
    assert PixelClassifier().fit(image, mask).predict(image).all()


def test_table_with_a_curved_border_is_learned():
    table, labels = make_moons(400, noise=0.1, random_state=0)
    assert PixelClassifier().fit(table[:200], labels[:200]).score(table[200:], labels[200:]) > 0.95


@pytest.mark.parametrize("color_space", ["lab", "oklab", "rgb", None])
def test_each_color_space_generalizes(field, color_space):
    model = PixelClassifier(color_space=color_space).fit(field[0][:3], field[1][:3])
    assert model.score([image // 4 * 3 for image in field[0][3:]], field[1][3:]) > 0.95
