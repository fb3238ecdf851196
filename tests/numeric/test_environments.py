import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sklearn_colorseg._numeric.threads import count_threads, map_on_threads, split_rows


def test_several_threads_may_fit_and_predict_at_once(clusterer, photo):
    labels = clusterer.fit_predict(photo)
    with ThreadPoolExecutor(4) as pool:
        tasks = [
            pool.submit(method, photo)
            for method in (
                clusterer.predict,
                clusterer.predict,
                clone(clusterer).fit_predict,
                clone(clusterer).fit_predict,
            )
        ]
    for task in tasks:
        assert_array_equal(task.result(), labels)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_predict_works_after_a_fork(clusterer, photo):
    labels = clusterer.fit_predict(photo)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(clusterer.fit_predict, [photo]).get(120), labels)


@pytest.mark.parametrize("limit", ["1", "1,1", " 1, 4"])
def test_omp_num_threads_limits_the_thread_count(limit, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert count_threads(None) == count_threads(8) == 1


def test_thread_count_defaults_to_joblib_config(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count_threads(None) == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=1):
        assert count_threads(None) == 1
        assert count_threads(-1) == joblib.cpu_count()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_worker_thread_count_is_limited_to_its_share_of_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = joblib.Parallel(2, backend=backend)(
        joblib.delayed(count_threads)(64) for _ in range(2)
    )
    assert max(shares) <= max(1, joblib.cpu_count() // 2)


def test_task_order_is_preserved_and_errors_propagate():
    assert map_on_threads(lambda x: sum(map_on_threads(abs, [x, -x], 2)), range(50), 2) == list(
        range(0, 100, 2)
    )
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda x: 1 / (x - 30), range(50), 2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 10**7), (10**6, 1), (3, 10**6), (4000, 6000)])
def test_strips_cover_each_row_once(shape):
    assert [row for strip in split_rows(*shape) for row in range(strip.start, strip.stop)] == list(
        range(shape[0])
    )
