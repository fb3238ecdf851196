import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.draw import ellipse
from skimage.measure import perimeter
from sklearn.datasets import make_blobs

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import adjusted_rand


@pytest.mark.parametrize("channels", list(itertools.permutations(range(3))), ids=str)
def test_plants_are_segmented_for_any_channel_order(channels):
    image, mask = make_seedlings()
    clusterer = Clusterer().fit(image[..., channels])
    assert clusterer.n_clusters_ == 2
    assert adjusted_rand(mask, clusterer.labels_) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_small_plants_are_detected_and_specks_are_rejected(seed):
    image, mask = make_seedlings(random_state=seed)
    predicted = Clusterer().fit_predict(image) == 1
    plants, n_plants = ndimage.label(mask, np.ones((3, 3)))
    assert np.bincount(plants.ravel()).min() <= 10
    assert len(np.unique(plants[predicted & mask])) == n_plants
    blobs, n_blobs = ndimage.label(predicted, np.ones((3, 3)))
    assert n_blobs - len(np.unique(blobs[predicted & mask])) <= 2


def make_two_surfaces(rng, coverage, contrast, blur):
    """Mix two colours that differ by `contrast` standard deviations of the noise."""
    noise = ndimage.gaussian_filter(rng.normal(size=(*coverage.shape, 3)), (blur, blur, 0))
    change = coverage[..., None] * contrast * np.array([-0.7, 0.7, 0])
    return np.uint8((120, 100, 80) + 6 * (change + noise / noise.std()))


def make_blob_mask(rng, share):
    field = ndimage.gaussian_filter(rng.normal(size=(400, 500)), 8)
    return field > np.quantile(field, 1 - share)


def compress_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(("sigma", "quality"), [(0.7, 90), (1, 75), (1.5, 85)])
def test_blurred_and_compressed_leaves_keep_their_area(rng, sigma, quality):
    image, mask = make_seedlings(n_plants=0, n_specks=0)
    for center in itertools.product(range(45, 360, 90), range(60, 480, 120)):
        leaf = ellipse(*center, 30, 12, rotation=rng.uniform(0, 3))
        image[leaf], mask[leaf] = np.multiply((80, 145, 60), rng.uniform(0.9, 1.1)), True
    blurred = ndimage.gaussian_filter(image, (sigma, sigma, 0))
    clusterer = Clusterer().fit(compress_jpeg(blurred, quality))
    assert clusterer.counts_.tolist()[1:] == [pytest.approx(mask.sum(), rel=0.05)]


@pytest.mark.parametrize("seed", range(3))
def test_blurred_edges_do_not_form_a_class(seed):
    blurred = ndimage.gaussian_filter(make_seedlings(random_state=seed)[0], (1.5, 1.5, 0))
    assert Clusterer().fit(compress_jpeg(blurred, 80)).n_clusters_ == 2


def test_cluttered_image_is_segmented_by_hue(rng):
    hues = np.uint8([[220, 30, 30], [30, 180, 40], [40, 60, 230], [240, 220, 40], [240, 240, 240]])
    expected = rng.integers(0, 5, (40, 50)).repeat(6, 0).repeat(6, 1)
    shade = ndimage.gaussian_filter(rng.uniform(0.2, 1.4, expected.shape), 1)[..., None]
    image = (hues[expected] * shade + rng.normal(0, 4, (*expected.shape, 3))).clip(0, 255)
    assert adjusted_rand(expected, Clusterer().fit_predict(np.uint8(image))) > 0.9


@pytest.mark.parametrize("corruption", ["scattered", "blob", "scaled"])
@pytest.mark.parametrize("as_table", [False, True])
def test_fit_is_robust_to_outliers_and_band_scale(rng, corruption, as_table):
    image, mask = make_seedlings()
    bands = np.dstack([image, image[..., :2] + rng.normal(0, 5, (*mask.shape, 2))]) / 255
    shape = (-1, 5) if as_table else bands.shape
    clean = adjusted_rand(mask.ravel(), Clusterer().fit_predict(bands.reshape(shape)).ravel())
    if corruption == "scaled":
        bands[..., 1] *= 10
    else:
        bands[
            np.s_[50:55, 90:96] if corruption == "blob" else rng.random(mask.shape) < 1e-4
        ] = -9999
    labels = Clusterer().fit_predict(bands.reshape(shape))
    assert adjusted_rand(mask.ravel(), labels.ravel()) > max(clean - 0.03, 0.8)


def test_plants_are_segmented_in_heavy_noise(rng):
    image, mask = make_seedlings()
    noisy = np.uint8(rng.normal(image, 20).clip(0, 255))
    assert adjusted_rand(mask, Clusterer().fit_predict(noisy)) > 0.9


@pytest.mark.parametrize("change", [np.s_[:, ::-1], np.s_[1:, 1:]], ids=["mirror", "crop"])
def test_labels_are_stable_under_mirroring_and_cropping(change):
    images = data.astronaut(), data.chelsea(), data.coffee(), data.immunohistochemistry()
    scores = [
        adjusted_rand(
            Clusterer().fit_predict(image)[change], Clusterer().fit_predict(image[change])
        )
        for image in (*images, data.rocket(), data.retina()[::2, ::2])
    ]
    assert np.median(scores) > 0.8


def test_merge_threshold_and_n_clusters_cut_the_same_hierarchy(photo):
    fits = [Clusterer(merge_threshold=threshold).fit(photo) for threshold in (2, 4, 6, 9, 50)]
    counts = [fit.n_clusters_ for fit in fits]
    assert counts == sorted(counts, reverse=True)
    assert len(set(counts)) >= 4
    for fit in fits:
        assert_array_equal(Clusterer(fit.n_clusters_).fit_predict(photo), fit.labels_)


def test_zero_spatial_weight_is_the_limit_of_a_small_one(photo):
    zero_weight_labels, small_weight_labels = (
        Clusterer(spatial_weight=theta).fit_predict(photo) for theta in (0, 1e-4)
    )
    assert np.mean(zero_weight_labels != small_weight_labels) < 1e-3


@pytest.mark.parametrize("second", [(101, 100, 100), (20, 40, 200)])
@pytest.mark.parametrize("part", [np.s_[:20], np.s_[7, 7], np.s_[::2, ::2]], ids=str)
def test_two_colours_are_two_classes_when_decided_by_colour(second, part):
    image = np.full((40, 40, 3), 100, np.uint8)
    image[part] = second
    assert_array_equal(Clusterer(2, decision="color").fit_transform(image), image)


@pytest.mark.parametrize("step", [8, 16])
def test_a_wedge_of_close_greys_is_reconstructed_exactly(step):
    image = make_chart([(value,) * 3 for value in range(0, 256, step)], 8, 20)[0]
    assert_array_equal(Clusterer().fit_transform(image), image)


@pytest.mark.parametrize("contrast", [3, 5])
def test_noise_preserves_classes_and_their_areas(rng, contrast):
    expected = make_blob_mask(rng, 0.2)
    labels = Clusterer().fit_predict(make_two_surfaces(rng, expected, contrast, 0))
    assert adjusted_rand(expected, labels) > 0.9
    assert labels.mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("contrast", [5, 8, 20])
def test_a_soft_edge_moves_by_under_a_quarter_of_a_pixel(rng, contrast):
    expected = make_blob_mask(rng, 0.2)
    coverage = ndimage.gaussian_filter(expected.astype(float), 1)
    labels = Clusterer().fit_predict(make_two_surfaces(rng, coverage, contrast, 1))
    assert adjusted_rand(expected, labels) > 0.85
    assert abs(labels.sum() - expected.sum()) < 0.25 * perimeter(expected)


@pytest.mark.parametrize("n_clusters", [None, 2])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_low_contrast_class_is_detected_on_uneven_background(seed, n_clusters):
    rng = np.random.default_rng(seed)
    mask = make_blob_mask(rng, 0.004)
    soil_texture = ndimage.gaussian_filter(rng.normal(size=mask.shape), 6)
    image = make_two_surfaces(rng, mask, 6, 1) + (soil_texture / soil_texture.std())[..., None] * (
        14,
        12,
        4,
    )
    labels = Clusterer(n_clusters).fit_predict(image.clip(0, 255).astype(np.uint8))
    assert adjusted_rand(mask, labels) > 0.9


def test_auto_spatial_weight_is_exposed_and_reproduces_labels(rng, photo):
    auto = Clusterer().fit(photo)
    noisy = np.uint8(rng.normal(photo, 20).clip(0, 255))
    assert 0 < auto.spatial_weight_ < Clusterer().fit(noisy).spatial_weight_ < 1
    assert_array_equal(
        Clusterer(spatial_weight=auto.spatial_weight_).fit_predict(photo), auto.labels_
    )
    assert Clusterer().fit(photo[0]).spatial_weight_ == 0
    assert Clusterer.from_paper().fit(photo[::8, ::8]).spatial_weight_ == 0.5


@pytest.mark.parametrize("seed", range(3))
def test_bare_soil_is_one_class(seed):
    assert Clusterer().fit(make_seedlings(n_plants=0, random_state=seed)[0]).n_clusters_ == 1


def test_noise_is_one_class(rng):
    assert Clusterer().fit(rng.integers(0, 256, (300, 300, 3), np.uint8)).n_clusters_ == 1


def test_a_marker_in_the_image_does_not_merge_plants_with_soil():
    image, mask = make_seedlings()
    image[-40:, :60] = (30, 60, 220)
    assert adjusted_rand(mask[:-40], Clusterer().fit_predict(image)[:-40]) > 0.9


@pytest.mark.parametrize("padding", [0, 255])
@pytest.mark.parametrize("width", [200, 2000])
def test_constant_padding_does_not_oversegment_the_image(padding, width):
    image, mask = make_seedlings()
    padded = np.pad(image, ((0, 0), (0, width), (0, 0)), constant_values=padding)
    assert adjusted_rand(mask, Clusterer().fit_predict(padded)[:, :480]) > 0.9


def make_chart(colors, n_columns, side):
    patches = np.arange(len(colors)).reshape(-1, n_columns).repeat(side, 0).repeat(side, 1)
    return np.array(colors, np.uint8)[patches], patches


CHART_COLORS = [
    *itertools.product((40, 130, 220), (50, 200), (30, 120, 230)),
    *[(v, v, v) for v in range(20, 256, 44)],
]


@pytest.mark.parametrize("side", [3, 10, 60])
def test_a_flat_chart_is_reconstructed_exactly(side):
    image = make_chart(CHART_COLORS, 6, side)[0]
    assert_array_equal(Clusterer().fit_transform(image), image)


@pytest.mark.parametrize("side", [12, 60])
@pytest.mark.parametrize("corruption", ["noise", "jpeg", "blur"])
def test_a_corrupted_chart_keeps_every_colour(rng, side, corruption):
    image, patches = make_chart(CHART_COLORS, 6, side)
    if corruption == "noise":
        image = (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)
    elif corruption == "blur":
        image = ndimage.gaussian_filter(image, (0.6, 0.6, 0))
    else:
        image = compress_jpeg(image, 92)
    labels = Clusterer().fit_predict(image)
    assert len(np.unique(labels[side // 2 :: side, side // 2 :: side])) == len(CHART_COLORS)
    assert labels.max() < len(CHART_COLORS) + 2
    assert adjusted_rand(patches, labels) > 0.8


def test_a_chart_may_have_more_than_256_classes():
    image = make_chart(list(itertools.product(range(0, 256, 42), repeat=3)), 49, 6)[0]
    clusterer = Clusterer()
    assert_array_equal(clusterer.fit_transform(image), image)
    assert clusterer.n_clusters_ == 343


@pytest.mark.parametrize("length", [60, 300, 1200, 3000])
@pytest.mark.parametrize(
    "end_colors", [([20, 60, 200], [240, 200, 90]), ([90, 130, 200], [150, 180, 230])]
)
def test_noiseless_gradient_is_not_oversegmented(length, end_colors):
    gradient = np.linspace(*end_colors, length)[:, None].repeat(length // 4, 1)
    assert max(Clusterer().fit(x).n_clusters_ for x in (np.uint8(gradient), gradient / 255)) < 10


def test_fit_and_score_are_robust_to_heavy_noise(rng):
    mask = make_blob_mask(rng, 0.08)
    image = rng.normal(np.where(mask[..., None], (105, 125, 95), (120, 110, 95)), 20)
    image = np.uint8(image.clip(0, 255))
    clusterer = Clusterer().fit(image)
    assert adjusted_rand(mask, clusterer.labels_) > 0.8
    image = make_seedlings((200, 300), noise=0.08)[0]
    assert clusterer.fit(image).score(image) > Clusterer(1).fit(image).score(image)


@pytest.mark.parametrize("factor", [3, 8])
def test_upscaled_or_mostly_masked_photograph_is_not_oversegmented(photo, rng, factor):
    enlarged = photo[::4, ::4].repeat(factor, 0).repeat(factor, 1)
    sparse = np.ma.masked_array(photo, np.dstack([rng.random((512, 512)) > 1 / factor] * 3))
    assert max(Clusterer().fit(image).n_clusters_ for image in (enlarged, sparse)) < 20


def test_a_grey_wedge_keeps_steps_of_four_levels():
    wedge = np.uint8(np.arange(100, 164, 4)).repeat(60)[None, :, None].repeat(100, 0).repeat(3, 2)
    assert_array_equal(Clusterer().fit_transform(wedge), wedge)


def test_dense_ink_on_paper_is_two_classes(rng):
    ink = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 0.8) > 0.2
    page = np.where(ink, 30, 230)[..., None] + rng.normal(0, 3, (200, 200, 3))
    assert adjusted_rand(ink, Clusterer().fit_predict(page.astype(np.uint8))) > 0.95


def test_smooth_sky_gradient_is_one_class(rng):
    sky = np.linspace((70, 120, 200), (130, 170, 225), 300)[:, None] + rng.normal(
        0, 1, (300, 400, 3)
    )
    sky[130:170, 180:230] -= 60
    assert Clusterer().fit(sky.astype(np.uint8)).n_clusters_ == 2


def test_grey_and_multispectral_images_are_segmented(rng):
    expected = (ndimage.gaussian_filter(rng.normal(size=(200, 200)), 12) > 0.005).astype(int)
    expected[:50, :70] = 2
    grey = np.array([60, 120, 190])[expected] + rng.normal(0, 9, expected.shape)
    assert adjusted_rand(expected, Clusterer().fit_predict(grey.astype(np.uint8)[..., None])) > 0.97
    spectra = np.full((3, 8), 3000.0)
    spectra[1, 6], spectra[2, 7] = 4200, 4200
    bands = spectra[expected] * rng.normal(1, 0.1, (200, 200, 1)) + rng.normal(0, 80, (200, 200, 8))
    assert adjusted_rand(expected, Clusterer().fit_predict(bands)) > 0.97


@pytest.mark.parametrize(
    "image", [make_seedlings()[0], data.coins()[..., None]], ids=["colour", "grey"]
)
def test_a_dim_12_bit_image_segments_like_a_bright_one(image):
    bright = Clusterer().fit(image)
    assert bright.n_clusters_ > 1
    assert (
        adjusted_rand(bright.labels_, Clusterer().fit_predict(image.astype(np.uint16) * 16)) > 0.9
    )


@pytest.mark.parametrize(
    "change",
    [
        {"spatial_weight": 0},
        {"spatial_weight": 0.9},
        {"radius": 1},
        {"radius": 50},
        {"min_peak_share": 0.1},
        {"merge_threshold": 2},
    ],
    ids=str,
)
def test_each_parameter_visibly_changes_a_photograph(photo, change):
    assert (
        adjusted_rand(Clusterer().fit_predict(photo), Clusterer(**change).fit_predict(photo)) < 0.98
    )


@pytest.mark.parametrize("n_clusters", [1, 2, 3, 7, 40, 300])
@pytest.mark.parametrize(
    "options",
    [{}, {"spatial_weight": 1, "radius": 20}, {"decision": "color", "bin_width": 2}],
    ids=str,
)
def test_n_clusters_is_exact_and_sorted_by_descending_population(small_photo, n_clusters, options):
    clusterer = Clusterer(n_clusters, **options).fit(small_photo)
    assert len(np.unique(clusterer.labels_)) == clusterer.n_clusters_ == n_clusters
    assert (np.diff(clusterer.counts_) <= 0).all()


@pytest.mark.parametrize("n_clusters", [100, 1000])
def test_many_classes_give_low_reconstruction_error(photo, n_clusters):
    quantized = Clusterer(n_clusters).fit_transform(photo)
    assert np.sqrt(np.mean((quantized - photo.astype(float)) ** 2)) < 13


@pytest.mark.parametrize(("n_clusters", "expected"), [(3, 3), (4, 4), (9, 4)])
def test_n_clusters_separates_single_pixel_colours(n_clusters, expected):
    image = np.full((600, 600, 3), 100, np.uint8)
    image[10, 10], image[300, 20], image[599, 599] = ((101, 100, 100), (0, 0, 0), (255, 0, 0))
    assert len(np.unique(Clusterer(n_clusters).fit_predict(image))) == expected


def test_a_label_depends_only_on_nearby_pixels(photo):
    clusterer = Clusterer().fit(photo)
    tile = clusterer.predict(photo[100:300, 57:211])
    inner = slice(clusterer.radius, -clusterer.radius)
    assert_array_equal(tile[inner, inner], clusterer.labels_[100:300, 57:211][inner, inner])


def test_unseen_colours_go_to_the_nearest_class(clusterer):
    image = np.uint8([[[200, 30, 30], [30, 30, 200]]]).repeat(20, 0).repeat(20, 1)
    assert_array_equal(clusterer.fit(image).predict(image + np.uint8(25)), clusterer.labels_)


def test_table_rejects_spatial_weight_and_is_predicted_by_colour(photo):
    with pytest.raises(ValueError, match="no neighbours"):
        Clusterer(spatial_weight=0.3).fit(photo[0])
    by_color = Clusterer(spatial_weight=0).fit(photo)
    assert_array_equal(Clusterer().fit(photo).predict(photo[0]).shape, 512)
    assert_array_equal(by_color.predict(photo[0]), by_color.labels_[0])


@pytest.mark.parametrize("n_rows", [50, 300, 50000])
@pytest.mark.parametrize("n_blobs", [1, 2, 4])
def test_the_blobs_of_a_table_are_counted(n_rows, n_blobs):
    table, expected = make_blobs(n_rows, centers=9 * np.eye(4, 3)[:n_blobs], random_state=0)
    assert adjusted_rand(expected, Clusterer().fit_predict(table)) > 0.97


def test_the_pixel_table_of_a_field_gives_plants_and_soil():
    image, mask = make_seedlings()
    assert adjusted_rand(mask.ravel(), Clusterer().fit_predict(image.reshape(-1, 3))) > 0.8


def test_score_is_highest_at_the_true_class_count():
    image = make_seedlings()[0]
    scores = {n: Clusterer(n).fit(image).score(image) for n in (1, 2, 5, 30)}
    assert scores[1] == pytest.approx(0, abs=1e-9)
    assert max(scores, key=scores.get) == 2
