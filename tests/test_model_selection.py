import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_validate
from sklearn.pipeline import Pipeline

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    PerImage,
    Pixels,
    SOFMQuantizer,
    metrics,
)
from sklearn_colorseg.model_selection import SameImageSplit, fewest_colors


def make_test_pipeline(**options):
    return Pipeline(
        [
            ("features", LocalFeatures()),
            ("sample", HilbertSampler()),
            ("cluster", HierarchicalHistogramClusterer()),
        ],
        **options,
    )


GRID = {
    "cluster__spatial_weight": [0, 0.5],
    "cluster__radius": [2, 6],
    "cluster__min_peak_share": [0.002, 0.01],
    "cluster__n_clusters": [None, 4],
    "features__features": [[], "mean"],
    "sample__order": [5, 6],
}


def test_grid_search_with_masks_reaches_high_score(field):
    search = GridSearchCV(
        make_test_pipeline(), GRID, scoring=metrics.adjusted_rand_scorer, cv=2, error_score="raise"
    ).fit(*field)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_score_ > 0.85
    assert [labels.shape for labels in search.predict(field[0])] == [
        mask.shape for mask in field[1]
    ]


def test_scores_are_independent_of_n_jobs_and_memory(field, tmp_path):
    def compute_scores(n_jobs, memory):
        search = RandomizedSearchCV(
            make_test_pipeline(memory=memory),
            GRID,
            n_iter=4,
            scoring=metrics.matched_iou_scorer,
            cv=2,
            n_jobs=n_jobs,
            random_state=0,
            error_score="raise",
        )
        return search.fit(*field).cv_results_["mean_test_score"].tolist()

    assert (
        compute_scores(2, str(tmp_path))
        == compute_scores(1, str(tmp_path))
        == compute_scores(1, None)
    )


def test_two_workers_compile_concurrently(tmp_path):
    script = """
from sklearn.model_selection import GridSearchCV
from sklearn_colorseg import *
from sklearn_colorseg.datasets import make_probe
from sklearn_colorseg.model_selection import SameImageSplit
grid = {"n_clusters": [1, 3]}
search = GridSearchCV(HierarchicalHistogramClusterer(), grid, cv=SameImageSplit(), n_jobs=2)
print(search.fit([make_probe(0.02)]).best_params_)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
        == "{'n_clusters': 3}"
    )


def test_cross_validation_accepts_paths_and_multiple_scorers(field, tmp_path):
    images, masks = [], []
    for i, (image, mask) in enumerate(zip(*field, strict=True)):
        (images.append(tmp_path / f"{i}.png"), masks.append(str(tmp_path / f"{i}_mask.png")))
        Image.fromarray(image).save(images[-1]), Image.fromarray(mask).save(masks[-1])
    scoring = {
        "rand": metrics.adjusted_rand_scorer,
        "psnr": metrics.psnr_scorer,
        "difference": metrics.color_difference_scorer,
    }
    results = cross_validate(
        PerImage(HierarchicalHistogramClusterer()),
        images,
        masks,
        scoring=scoring,
        cv=3,
        error_score="raise",
    )
    assert results["test_rand"].min() > 0.85
    assert results["test_psnr"].min() > 15
    assert results["test_difference"].max() < 0


@pytest.mark.parametrize("wrap", [lambda image: [image], lambda image: image, Pixels.from_image])
def test_same_image_split_tunes_one_image_without_masks(field, wrap):
    search = GridSearchCV(
        HierarchicalHistogramClusterer(),
        {"n_clusters": [1, 2, 12]},
        cv=SameImageSplit(),
        error_score="raise",
    )
    assert search.fit(wrap(field[0][0])).best_params_ == {"n_clusters": 2}


def test_cross_validation_preserves_masked_pixels(small_photo):
    image = np.ma.masked_array(
        np.zeros((80, 100, 3), np.uint8) + small_photo * (small_photo > 128), small_photo > 128
    )
    scores = cross_validate(SOFMQuantizer(1), image, cv=2, error_score="raise")["test_score"]
    assert scores.tolist() == [100, 100]


def test_fewest_colors_selects_smallest_palette_reaching_min_psnr(small_photo):
    search = GridSearchCV(
        SOFMQuantizer(random_state=0),
        {"n_clusters": [64, 2, 16, 8, 32]},
        cv=SameImageSplit(),
        refit=fewest_colors(28),
    )
    best = search.fit([small_photo]).best_estimator_
    assert (
        best.score(small_photo)
        >= 28
        > SOFMQuantizer(best.n_clusters // 2, random_state=0).fit(small_photo).score(small_photo)
    )
    with pytest.warns(UserWarning, match="No candidate reaches"):
        assert search.set_params(refit=fewest_colors(90)).fit([small_photo]).best_params_ == {
            "n_clusters": 64
        }
