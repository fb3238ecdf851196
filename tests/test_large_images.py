import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_colorseg import HierarchicalHistogramClusterer, Pixels, SOFMQuantizer
from sklearn_colorseg._input import files
from sklearn_colorseg.datasets import make_probe, make_seedlings
from sklearn_colorseg.metrics import adjusted_rand, adjusted_rand_scorer


def make_shuffled_tiles(image, side, seed):
    tiles = [
        image[y : y + side, x : x + side]
        for y in range(0, len(image), side)
        for x in range(0, image.shape[1], side)
    ]
    return [tiles[i] for i in np.random.default_rng(seed).permutation(len(tiles))]


def fit_tiles(estimator, tiles):
    estimator = clone(estimator)
    for tile in tiles:
        estimator.partial_fit(tile)
    return estimator


@pytest.mark.parametrize("seed", range(3))
def test_partial_fit_in_any_tile_order_approximates_fit(seed, photo):
    image = make_seedlings((512, 640))[0]
    whole = HierarchicalHistogramClusterer().fit(image)
    tiled = fit_tiles(whole, make_shuffled_tiles(image, 128, seed))
    assert adjusted_rand(whole.labels_, tiled.predict(image)) > 0.95
    assert tiled.counts_.sum() == pytest.approx(512 * 640)

    whole = SOFMQuantizer(32, random_state=0).fit(photo)
    assert (
        fit_tiles(whole, make_shuffled_tiles(photo, 128, seed)).score(photo)
        > whole.score(photo) - 0.25
    )


def test_partial_fit_matches_fit_with_the_paper_spatial_decision():
    image = make_probe(0.02)
    whole = HierarchicalHistogramClusterer.from_paper(radius=12).fit(image)
    assert (
        adjusted_rand(
            whole.labels_, fit_tiles(whole, make_shuffled_tiles(image, 100, 0)).predict(image)
        )
        == 1
    )


def test_partial_fit_with_exact_bins_matches_fit(photo):
    settings = {"bin_width": 4, "min_peak_share": 0.002, "spatial_weight": 0}
    whole = HierarchicalHistogramClusterer.from_paper(**settings).fit(photo)
    tiled = fit_tiles(whole, make_shuffled_tiles(photo, 256, 0))
    assert_array_equal(tiled.counts_, whole.counts_)
    assert_array_equal(tiled.predict(photo), whole.labels_)


def test_a_transparent_or_constant_first_tile_does_not_constrain_the_model(clusterer):
    image, regions = make_probe(0.01, return_regions=True)
    flat = np.full((8, 8, 3), (200, 50, 50), np.uint8)
    tiled = fit_tiles(
        clusterer, [np.zeros((64, 64, 4), np.uint8), flat, image[:, :128], image[:, 128:]]
    )
    labels = tiled.predict(image)
    assert not set(labels[regions == 0]) & set(labels[regions == 1])
    assert tiled.labels_.shape == (256, 128)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bin_width": 16}, "bin_width has changed from 4.0 to 16.0"),
        ({"bin_width": "auto"}, "bin_width has changed"),
        ({"color_space": "lab"}, "color_space has changed from None to 'lab'"),
    ],
)
def test_partial_fit_rejects_a_changed_grid_and_keeps_its_state(small_photo, change, message):
    tiles = [small_photo, small_photo[::2]]
    expected = fit_tiles(HierarchicalHistogramClusterer.from_paper(bin_width=4), tiles)
    clusterer = clone(expected).partial_fit(tiles[0])
    with pytest.raises(ValueError, match=message):
        clusterer.set_params(**change).partial_fit(tiles[1])
    clusterer.set_params(**expected.get_params()).partial_fit(tiles[1])
    assert_array_equal(clusterer.histogram_.counts, expected.histogram_.counts)
    assert_array_equal(clusterer.labels_, expected.labels_)


def test_n_clusters_may_increase_between_partial_fits(clusterer, small_photo):
    clusterer.set_params(n_clusters=2).partial_fit(small_photo)
    clusterer.set_params(n_clusters=8).partial_fit(np.zeros((4, 4, 3), np.uint8))
    assert clusterer.n_clusters_ == 8


def test_fit_predict_stores_no_labels_unless_asked(clusterer, small_photo):
    labels = clusterer.set_params(compute_labels=False).fit_predict(small_photo)
    assert_array_equal(labels, clusterer.predict(small_photo))
    assert not clusterer.compute_labels
    assert not hasattr(clusterer, "labels_")


@pytest.mark.parametrize("chunks", [(100, 130, 1), (512, 5, 3), (-1, -1, -1)], ids=str)
def test_lazy_results_equal_those_in_memory(clusterer, photo, chunks):
    image = photo[:, :200]
    lazy = da.from_array(image, chunks)
    clusterer.fit(lazy)
    assert isinstance(clusterer.labels_, da.Array)
    labels = clusterer.predict(image)
    assert_array_equal(clusterer.counts_, np.bincount(labels.ravel()))
    assert_array_equal(clusterer.predict(lazy).compute(), labels)
    assert_array_equal(clusterer.transform(lazy).compute(), clusterer.transform(image))


def test_lazy_masks_bands_and_weights_work_as_in_memory(clusterer, small_photo):
    is_masked = small_photo[..., 2] > 180
    bands = np.dstack([small_photo, small_photo[..., 0]])
    for image, options in (
        (np.dstack([small_photo, np.uint8(~is_masked * 255)]), {}),
        (np.where(is_masked[..., None], np.nan, small_photo / 255), {}),
        (bands, {"alpha": False, "mask": is_masked}),
    ):
        lazy = Pixels.from_image(da.from_array(image, (30, 40, -1)), **options)
        clusterer.fit(lazy, sample_weight=np.full((80, 100), 2))
        assert clusterer.counts_.sum() == 2 * np.sum(~is_masked)
        assert_array_equal(
            clusterer.predict(lazy).compute(),
            clusterer.predict(Pixels.from_image(image, **options)),
        )
        assert_array_equal(
            clusterer.transform(lazy).compute(),
            clusterer.transform(Pixels.from_image(image, **options)),
        )
    with pytest.raises(ValueError, match="may be a band"):
        clusterer.fit(da.from_array(bands))


def test_lazy_floats_may_have_any_range(small_photo):
    image = small_photo * 40.0
    image[:40] /= 20000
    quantizer = SOFMQuantizer(8, random_state=0).fit(da.from_array(image, (40, 50, 3)))
    assert quantizer.score(image) == pytest.approx(
        clone(quantizer).fit(image).score(image), abs=0.5
    )


def test_a_lazy_result_is_unaffected_by_a_refit(photo):
    quantizer = SOFMQuantizer(4, dither="ordered").fit(photo)
    expected, lazy = (
        quantizer.transform(photo),
        quantizer.transform(da.from_array(photo, (101, 77, 3))),
    )
    quantizer.fit(~photo)
    assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="cannot work on chunks"):
        quantizer.set_params(dither="floyd-steinberg").transform(da.from_array(photo))


def test_a_cluster_of_two_processes_fits_predicts_and_searches(field):
    image, mask = make_seedlings()
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        for estimator in (SOFMQuantizer(8), HierarchicalHistogramClusterer()):
            labels = estimator.fit_predict(da.from_array(image, (128, 128, 3))).compute()
            assert_array_equal(labels, estimator.predict(image))
        search = GridSearchCV(
            estimator,
            {"n_clusters": [1, 2]},
            scoring=adjusted_rand_scorer,
            cv=2,
            n_jobs=-1,
            error_score="raise",
        )
        with joblib.parallel_config(backend="dask"):
            search.fit(*field)
    assert adjusted_rand(mask, labels) > 0.9
    assert search.best_params_ == {"n_clusters": 2}


@pytest.mark.parametrize(
    ("estimator", "limit"),
    [
        (SOFMQuantizer(256, n_jobs=2), 8),
        (HierarchicalHistogramClusterer(n_jobs=2), 16),
        (HierarchicalHistogramClusterer(40, n_jobs=2), 16),
    ],
    ids=str,
)
def test_memory_beyond_the_input_is_a_few_bytes_a_pixel(photo, estimator, limit):
    image = np.tile(photo, (4, 5, 1))
    estimator.fit(photo)
    tracemalloc.start()
    estimator.fit_predict(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit * image.size / 3


@pytest.mark.parametrize(
    "clusterer", [SOFMQuantizer(random_state=0), HierarchicalHistogramClusterer()]
)
def test_paths_are_read_one_at_a_time(clusterer, photo, tmp_path, monkeypatch):
    paths = [tmp_path / f"{i}.bmp" for i in range(2)]
    for path, image in zip(paths, (photo, photo[:400] // 2), strict=True):
        Image.fromarray(image // 32 * 32).save(path)
    clusterer.set_params(compute_labels=False, n_jobs=1)
    if "sample_size" in clusterer.get_params():
        clusterer.set_params(sample_size=4096)
    expected = clone(clusterer).fit(paths * 20)
    monkeypatch.setattr(files, "MAX_CACHED_BYTES", 0)
    peaks = []
    for n_copies in (60, 20):
        tracemalloc.start()
        clusterer.fit(paths * n_copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] - peaks[1] < 20 * photo.nbytes
    assert_array_equal(clusterer.counts_, expected.counts_)


@pytest.mark.parametrize(
    "estimator", [SOFMQuantizer(4, random_state=0), HierarchicalHistogramClusterer.from_paper()]
)
def test_fit_on_files_retains_no_per_pixel_data(estimator, tmp_path, monkeypatch):
    path, image = tmp_path / "translucent.png", np.full((512, 512, 4), 200, np.uint8)
    image[:200] = 0, 90, 0, 255
    Image.fromarray(image).save(path)
    estimator = clone(estimator).set_params(compute_labels=False, n_jobs=1).fit([path] * 2)
    monkeypatch.setattr(files, "MAX_CACHED_BYTES", 0)
    tracemalloc.start()
    estimator.fit([path] * 80)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * image.nbytes
    assert len(estimator.counts_) == 2


def test_lazy_results_keep_the_inputs_chunks(clusterer, small_photo):
    lazy = da.from_array(small_photo, (39, 49, 3))
    assert clusterer.fit_predict(lazy).chunks == lazy.chunks[:2]
    assert clusterer.transform(lazy).chunks == lazy.chunks


def test_partial_fit_removes_stale_labels(clusterer, small_photo):
    clusterer.fit(small_photo).set_params(compute_labels=False).partial_fit(small_photo[:9])
    assert not hasattr(clusterer, "labels_")
