from threadpoolctl import threadpool_info

from sklearn_colorseg._numeric.threads import single_threaded_blas


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_limit_nests_and_is_restored():
    before = get_thread_counts()
    with single_threaded_blas:
        with single_threaded_blas:
            pass
        assert get_thread_counts() == {1}
    assert get_thread_counts() == before
