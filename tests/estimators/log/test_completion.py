from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from referees import ratings_log, rmse

import spectrank as sr

PAIRS, VALUES, NEW, TRUTH = ratings_log()
SQUARE = [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.fixture(scope="module")
def expected():
    return sr.MatrixCompletion(sr.Trace(1), tol=1e-10).fit(PAIRS, VALUES).predict(NEW)


@pytest.mark.parametrize("family", ["auto", "trace", "elastic_net", "berhu", "ksupport"])
def test_each_family_is_tuned(family):
    model = sr.MatrixCompletion(family).fit(PAIRS, VALUES)
    assert rmse(model.predict(NEW), TRUTH) < 0.35  # The biases alone give 1.4.
    assert 0.1 < model.validation_rmse_ < 0.7
    assert model.converged_


def test_auto_learns_the_rank_and_beats_the_trace_norm():
    auto, trace = (sr.MatrixCompletion(name).fit(PAIRS, VALUES) for name in ("auto", "trace"))
    assert auto.model_ == "factors of rank 2 with learned priors"
    assert rmse(auto.predict(NEW), TRUTH) < 0.8 * rmse(trace.predict(NEW), TRUTH)


def test_noise_adds_nothing_to_the_learned_rank_of_a_small_log():
    ranks = [sr.MatrixCompletion().fit(*ratings_log(seed)[:2]).rank_ for seed in range(3, 9)]
    assert ranks == [2] * 6


def test_instance_acts_on_the_values_less_the_biases():
    model = sr.MatrixCompletion(sr.Trace(2), tol=1e-9).fit(PAIRS, VALUES)
    rows, cols = PAIRS.T
    left = VALUES - model.mean_ - model.row_biases_[rows] - model.col_biases_[cols]
    result = sr.solve(sr.Entries(rows, cols, (40, 30)), left, sr.Trace(2), 1e-9)
    assert model.result_.objective == pytest.approx(result.objective, rel=1e-8)
    plain = sr.MatrixCompletion(sr.Trace(1), biases=None).fit(SQUARE, [3, 0, 0, 1])
    assert_allclose(plain.predict(SQUARE), [2, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    "convert",
    [
        lambda pairs: pairs.tolist(),
        lambda pairs: pairs * 0.5 - 7,
        lambda pairs: pairs.astype(str),
        lambda pairs: pairs.astype(np.uint64) + np.uint64(2**63),
        lambda pairs: [(f"user {i}", 2**53 + int(j)) for i, j in pairs],
        lambda pairs: [(i if i % 2 else str(i), date.fromordinal(j + 1)) for i, j in pairs],
        lambda pairs: pd.DataFrame({"u": pairs[:, 0] + np.int64(2**53), "i": pairs[:, 1] / 4}),
        lambda pairs: pd.DataFrame(pairs.astype(str), dtype="category"),
        lambda pairs: pd.DataFrame({"u": pairs[:, 0], "day": pairs[:, 1].astype("M8[D]")}),
        lambda pairs: pl.DataFrame({"u": pairs[:, 0].astype(str), "i": pairs[:, 1]}),
    ],
)
def test_kind_of_id_has_no_effect_and_survives_saving(convert, expected, tmp_path):
    model = sr.MatrixCompletion(sr.Trace(1), tol=1e-10).fit(convert(PAIRS), VALUES)
    sr.save(model, tmp_path / "model")
    assert_allclose(sr.load(tmp_path / "model").predict(convert(NEW)), expected, atol=1e-6)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok"])
def test_sparse_matrix(layout, expected):
    matrix = scipy.sparse.coo_array((VALUES, PAIRS.T)).asformat(layout)
    model = sr.MatrixCompletion(sr.Trace(1), tol=1e-10).fit(matrix)
    assert_allclose(model.predict(NEW), expected, atol=1e-6)


def test_stored_zero_is_an_observation():
    model = sr.MatrixCompletion().fit(scipy.sparse.coo_array(([0.0, 4, 2], ([0, 0, 1], [0, 1, 0]))))
    seen = model.predict([(0, 0), (0, 1), (1, 0)])
    assert seen.mean() == pytest.approx(2, abs=0.05)
    assert seen[0] <= 2


def test_repeats_are_never_summed():
    repeated = scipy.sparse.coo_array(([4.0, 5.0], ([0, 0], [0, 0])))
    for arguments in [(repeated,), ([(0, 0), (0, 0)], [4, 5])]:
        assert sr.MatrixCompletion().fit(*arguments).predict([(0, 0)]) == pytest.approx(4.5)
    assert repeated.nnz == 2


@pytest.mark.parametrize("biases", ["auto", 0])
def test_unseen_ids(biases):
    model = sr.MatrixCompletion(biases=biases).fit(SQUARE, [4.5, 3.5, 2.5, 1.5])
    pairs = [(7, 0), (0, 8), (7, 8), (0, 0)]
    with pytest.warns(sr.FallbackWarning, match="3 of 4 pairs.*row ids 7.*column ids 8"):
        assert_allclose(model.predict(pairs), [3.5, 4, 3, 4.5])
    assert model.is_determined(pairs).tolist() == [False, False, False, True]
    assert_allclose(model.set_params(unseen="ignore").predict(pairs), [3.5, 4, 3, 4.5])
    assert_allclose(model.set_params(unseen="nan").predict(pairs), [np.nan, np.nan, np.nan, 4.5])
    with pytest.raises(ValueError, match="unseen row ids 7"):
        model.set_params(unseen="error").predict(pairs)


def test_ids_of_the_wrong_type_are_refused():
    model = sr.MatrixCompletion().fit(SQUARE, [1, 2, 3, 4])
    with pytest.raises(TypeError, match=r"of type str.*of type int"):
        model.predict([("1", "0")])
    assert model.predict([(1.0, 0.0)]) == pytest.approx(3)
    assert model.predict([]).shape == (0,)


def test_swapped_columns_are_refused():
    frame = pd.DataFrame(SQUARE, columns=["user", "item"])
    with pytest.raises(ValueError, match="feature names"):
        sr.MatrixCompletion().fit(frame, [1, 2, 3, 4]).predict(frame[["item", "user"]])


def test_additive_table_has_rank_zero(tmp_path):
    values = 0.3 * PAIRS[:, 0] - np.sqrt(PAIRS[:, 1])
    sr.save(sr.MatrixCompletion().fit(PAIRS, values), tmp_path / "model")
    model = sr.load(tmp_path / "model")
    assert (model.rank_, model.converged_) == (0, True)
    assert_allclose(model.predict(NEW), 0.3 * NEW[:, 0] - np.sqrt(NEW[:, 1]), atol=1e-8)


def test_disconnected_groups_fall_back_to_the_biases():
    with pytest.warns(sr.FallbackWarning, match="2 disconnected groups"):
        model = sr.MatrixCompletion().fit(np.vstack([PAIRS, PAIRS + 100]), np.tile(VALUES, 2))
    with pytest.warns(sr.FallbackWarning, match=r"disconnected groups, first in pairs\[0\]"):
        across = model.predict([(3, 105)])
    assert across == pytest.approx(model.mean_ + model.row_biases_[3] + model.col_biases_[35])
    assert rmse(model.predict(NEW + 100), TRUTH) < 0.3


def test_empty_rows_of_a_sparse_matrix_are_reported():
    with pytest.warns(sr.FallbackWarning, match="2 empty rows and 0 empty columns"):
        sr.MatrixCompletion(sr.Trace(1)).fit(scipy.sparse.coo_array((VALUES, PAIRS.T), (42, 30)))


def test_units_order_and_threads_have_no_effect_and_global_state_is_untouched():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first = sr.MatrixCompletion().fit(PAIRS, VALUES)
    with sr.threads(1):
        second = sr.MatrixCompletion().fit(PAIRS[::-1], 1e-7 * VALUES[::-1])
    assert_allclose(second.predict(NEW) / 1e-7, first.predict(NEW), atol=1e-6)
    unseeded = sr.MatrixCompletion(random_state=None).fit(PAIRS, VALUES)
    assert unseeded.validation_rmse_ != first.validation_rmse_
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_bounds(expected):
    model = sr.MatrixCompletion(sr.Trace(1), tol=1e-10, bounds=(1, 5)).fit(PAIRS, VALUES)
    assert_array_equal(model.predict(NEW), expected.clip(1, 5))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((SQUARE, [1, 2, np.inf, 4]), ValueError, r"values\[2\] is inf"),
        ((SQUARE, [1, 2, 3]), ValueError, "differ in length: 4 and 3"),
        (([], []), ValueError, "no observations"),
        ((np.eye(3),), ValueError, "LowRankImputer"),
        ((np.eye(3), [1, 2, 3]), ValueError, "two columns"),
        (([(0, 0), (None, 1)], [1, 2]), ValueError, r"row id in pairs\[1\] is missing"),
        (
            (np.array([[0, np.nan], [0, 1]]), [1, 2]),
            ValueError,
            r"column id in pairs\[0\] is missing",
        ),
        ((pd.DataFrame([["a", 1], [None, 2]], dtype="string"), [1, 2]), ValueError, r"pairs\[1\]"),
        ((np.array([[2.0**53, 0]]), [1]), ValueError, "too large for a float"),
        (([(0, 0), (1, 1j)], [1, 2]), TypeError, r"pairs\[1\] is 1j"),
        ((scipy.sparse.csr_array([[1, np.inf]]),), ValueError, "row 0, column 1 is inf"),
        ((scipy.sparse.csr_array((2, 2)),), ValueError, "no observations"),
    ],
)
def test_bad_input(arguments, error, message):
    model = sr.MatrixCompletion()
    with pytest.raises(error, match=message):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")
