import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from referees import problem, ratings_log
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import spectrank as sr
from spectrank.kernels.cpu.rows import balanced_edges
from spectrank.kernels.threads import over_ranges, side_by_side, thread_count


def threaded_solve():
    op, y, _ = problem((1500, 600), 3, 0.35)
    return sr.solve(op, y, sr.Trace(8)).estimate.s


def test_pieces_really_run_at_once():
    meeting = threading.Barrier(2, timeout=30)
    with sr.threads(2):
        assert sorted(over_ranges(lambda first, last: meeting.wait(), [0, 1, 2])) == [0, 1]


def test_tasks_that_are_left_over_share_the_idle_threads():
    with sr.threads(4):
        assert side_by_side(lambda _: thread_count(), 6) == [1, 1, 1, 1, 2, 2]


def test_no_piece_starts_after_one_has_failed():
    started, failed = [], threading.Event()
    caller = threading.get_ident()

    def work(first, last):
        started.append(first)
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        failed.wait(30)

    with sr.threads(2), pytest.raises(KeyboardInterrupt):
        over_ranges(work, range(50))
    failed.set()
    time.sleep(0.1)
    assert len(started) <= 2


def test_pieces_are_balanced_over_unequal_rows():
    indptr = np.cumsum([0, *[5000] * 4, *[2] * 2000])
    edges = balanced_edges(indptr, 8)
    assert edges[:5] == [0, 1, 2, 3, 4]
    assert edges[-1] == 2004


def test_number_of_threads_has_no_effect():
    results = []
    for count in (1, 2, 5):
        with sr.threads(count):
            results.append(threaded_solve())
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_concurrent_callers_agree_and_restore_blas():
    expected = threaded_solve()
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        for future in [pool.submit(threaded_solve) for _ in range(3)]:
            assert_allclose(future.result(timeout=120), expected, rtol=1e-5)
        assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork():
    expected = threaded_solve()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(threaded_solve).get(timeout=120), expected)


def test_inside_a_parallel_grid_search():
    pairs, values, _, _ = ratings_log()
    grid = {"penalty": [sr.Trace(1000), sr.Trace(0.5)]}
    search = GridSearchCV(sr.MatrixCompletion(), grid, n_jobs=2, cv=3).fit(pairs, values)
    assert search.best_params_ == {"penalty": sr.Trace(0.5)}
    assert search.best_score_ > 0.75
