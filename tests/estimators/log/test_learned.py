import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from referees import rmse

import spectrank as sr

RNG = np.random.default_rng(0)
FEATURES = RNG.standard_normal((400, 3))
LEFT = FEATURES + 0.2 * RNG.standard_normal((400, 3))
TRUTH = 3 + LEFT @ RNG.standard_normal((3, 120)) / 2 + RNG.standard_normal(120) / 2
NOISY = TRUTH + 0.3 * RNG.standard_normal(TRUTH.shape)
SEEN = RNG.random(TRUTH.shape) < np.geomspace(0.6, 0.05, 400)[RNG.permutation(400), None]
OLD, NEW = np.arange(400)[:, None] < 350, np.arange(400)[:, None] >= 350


def log(mask):
    return np.argwhere(mask), NOISY[mask]


def error(model, mask):
    mask = np.broadcast_to(mask, TRUTH.shape)
    return rmse(model.predict(np.argwhere(mask)), TRUTH[mask])


@pytest.fixture(scope="module", params=["auto", "trace"])
def model(request):
    return sr.MatrixCompletion(request.param).fit(*log(SEEN & OLD))


def test_published_benchmark_at_half_the_convex_error():
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = rng.standard_normal((100, 5)) @ rng.standard_normal((5, 100))
        seen = rng.random(truth.shape) < 0.2
        fit = sr.MatrixCompletion().fit(
            np.argwhere(seen), (truth + rng.normal(size=(100, 100)))[seen]
        )
        errors.append((rmse(fit.predict(np.argwhere(~seen)), truth[~seen]) / rmse(truth, 0)) ** 2)
    assert np.mean(errors) < 0.25  # The trace norm gives 0.41.


def test_intervals_cover_and_widen_where_the_data_are_thin(model):
    pairs, values = log(~SEEN & OLD)
    low, high = model.predict_interval(pairs)
    covered, thin = (low <= values) & (values <= high), SEEN.sum(axis=1)[pairs[:, 0]] < 10
    assert covered.mean() == pytest.approx(0.9, abs=0.035)
    assert covered[thin].mean() > 0.8
    assert (high - low)[thin].mean() > 1.1 * (high - low)[~thin].mean()


def test_bounds_and_saving(model, tmp_path):
    pairs = log(~SEEN & OLD)[0]
    sr.save(model, tmp_path / "model")
    loaded, free = sr.load(tmp_path / "model"), model.predict_interval(pairs)
    assert_array_equal(loaded.predict_interval(pairs), free)
    assert loaded.recommend([3, 4]) == model.recommend([3, 4])
    assert error(loaded.fold_in(*log(SEEN & NEW)), NEW) == error(
        model.fold_in(*log(SEEN & NEW)), NEW
    )
    low, high = loaded.set_params(bounds=(2, 4), unseen="nan").predict_interval([*pairs, (999, 0)])
    assert (low[:-1].min(), high[:-1].max()) == (2, 4)
    assert np.isnan([low[-1], high[-1]]).all()


def test_folded_rows_are_as_good_as_fitted_ones(model):
    wider = model.fold_in(*log(SEEN & NEW))
    refitted = sr.MatrixCompletion(model.penalty).fit(*log(SEEN))
    assert error(wider, ~SEEN & NEW) < 1.1 * error(refitted, ~SEEN & NEW)
    assert error(wider, OLD) == error(model, OLD)
    assert len(model.row_ids_) == 350
    assert not SEEN[399, wider.recommend(399)].any()
    one = SEEN & (np.arange(400)[:, None] == 399)
    assert_allclose(model.fold_in(*log(one)).predict([(399, 0)]), wider.predict([(399, 0)]))
    low, high = wider.predict_interval(log(~SEEN & NEW)[0])
    assert np.mean((low <= NOISY[~SEEN & NEW]) & (high >= NOISY[~SEEN & NEW])) > 0.85


def test_fold_in_refuses_other_types_and_reports_unseen_columns(model):
    with pytest.raises(TypeError, match="of type str"):
        model.fold_in([("3", 0)], [1.0])
    with pytest.warns(sr.FallbackWarning, match="unseen column ids 777; they are left out"):
        assert model.fold_in([(500, 0), (500, 777)], [1.0, 2.0]).row_ids_[-1] == 500


def test_recommendations_are_the_best_unseen_predictions(model):
    scores = model.predict(np.argwhere(OLD & (TRUTH > -99))).reshape(350, 120)
    expected = np.argsort(-np.where(SEEN[:350], -np.inf, scores), axis=1)[:, :7]
    found = model.recommend(np.arange(350), 7)
    assert found == expected.tolist()
    assert_allclose(found[9].scores, scores[9, expected[9]])
    assert model.recommend(9, 3, exclude_seen=False) == np.argsort(-scores[9])[:3].tolist()
    with pytest.warns(sr.FallbackWarning, match="unseen row ids 999"):
        assert len(model.recommend([999])[0]) == 10


def test_recommendations_among_many_columns():
    rng = np.random.default_rng(0)
    quality = rng.permutation(20_000) / 1000
    rows, cols = np.repeat(np.arange(100), 400), np.tile(np.arange(20_000), 2)
    rows[20_000:] = rng.integers(0, 100, 20_000)
    model = sr.MatrixCompletion(sr.Trace(1e9), biases=0).fit(
        np.column_stack([rows, cols]), quality[cols]
    )
    for row, found in enumerate(model.recommend(range(100), 5)):
        assert found == [c for c in np.argsort(-quality)[:20] if c not in cols[rows == row]][:5]


def test_more_wanted_than_there_are_candidates():
    pairs = [("a", 0), ("a", 1), ("b", 1), ("b", 2), ("b", 3)]
    model = sr.MatrixCompletion().fit(pairs, [1, 2, 3, 4, 5])
    assert model.recommend(["a"], 5, candidates={1, 2}) == [[2]]
    assert model.recommend("a", 5, candidates=[]) == []
    assert model.recommend([]) == []


def test_similar_ids_by_the_cosines_of_the_low_rank_term(model):
    dense = model.result_.estimate.to_dense()
    for similar, lines in ((model.similar_rows, dense), (model.similar_columns, dense.T)):
        cosines = lines @ lines[5] / np.linalg.norm(lines, axis=1) / np.linalg.norm(lines[5])
        assert similar(5, 4) == np.argsort(-cosines)[1:5].tolist()
        assert_allclose(similar([5], 4)[0].scores, np.sort(cosines)[::-1][1:5], atol=1e-6)
    with pytest.raises(ValueError, match="unseen row ids 999"):
        model.similar_rows([999])


@pytest.fixture(scope="module")
def described():
    return sr.MatrixCompletion().fit(*log(SEEN & OLD), row_features=FEATURES)


def test_features_predict_rows_with_no_entries(described, tmp_path):
    assert error(described, NEW) < 0.25  # The columns' means give 0.9.
    low, high = described.predict_interval(log(NEW & (TRUTH > -99))[0])
    assert np.mean((low <= NOISY[350:].ravel()) & (high >= NOISY[350:].ravel())) > 0.85
    sr.save(described, tmp_path / "model")
    late = sr.load(tmp_path / "model").fold_in([], [], row_features={1000: FEATURES[399]})
    assert rmse(late.predict([(1000, col) for col in range(120)]), TRUTH[399]) < 0.35
    informed = described.fold_in(
        *log(SEEN & NEW), row_features=dict(enumerate(FEATURES[350:], 350))
    )
    assert error(informed, ~SEEN & NEW) < error(described, NEW)
    with pytest.raises(ValueError, match="pass them again"):
        described.fold_in(*log(SEEN & NEW))


SHUFFLE = RNG.permutation(400)


@pytest.mark.parametrize(
    "features",
    [
        {int(i): FEATURES[i] * [1e6, 1, 1e-6] for i in SHUFFLE},
        pd.DataFrame(FEATURES).iloc[SHUFFLE],
        pd.DataFrame(FEATURES).iloc[SHUFFLE].reset_index(),
        pl.DataFrame({"id": SHUFFLE} | dict(zip("abc", FEATURES[SHUFFLE].T, strict=True))),
        scipy.sparse.csr_array(FEATURES),
    ],
    ids=["mapping", "index", "id column", "polars", "sparse"],
)
def test_form_order_and_units_of_the_features_have_no_effect(features, described):
    model = sr.MatrixCompletion().fit(*log(SEEN & OLD), row_features=features)
    assert error(model, NEW) == pytest.approx(error(described, NEW), rel=1e-6)


def test_text_features_of_the_columns():
    kinds = np.array(["low", "high"])[np.arange(120) % 2]
    seen = SEEN & (np.arange(120) < 100)
    values = (kinds == "high") * 2.0 + 0.1 * RNG.standard_normal(TRUTH.shape)
    frame = pd.DataFrame({"kind": kinds, "tags": [["x", "y"], ["x"], None] * 40, "age": np.nan})
    model = sr.MatrixCompletion().fit(np.argwhere(seen), values[seen], col_features=frame)
    assert_allclose(model.predict([(0, 110), (0, 111)]), [0, 2], atol=0.1)


@pytest.mark.parametrize(
    ("features", "error", "message"),
    [
        (FEATURES[:5], ValueError, "5 lines do not reach id 5"),
        ({"0": [1.0]}, ValueError, "none of the row ids.*str.*int"),
        ({0: [1.0], 1: [np.inf]}, ValueError, "column 0 is infinite at line 1"),
        ({0: [1.0], 1: ["x"]}, TypeError, "line 1 is 'x'"),
        ({0: [1.0], 1: [1.0, 2.0]}, TypeError, "row_features column 0"),
        (pl.DataFrame({"id": [0, 0], "x": [1, 2]}), ValueError, "id 0 more than once"),
        (pl.DataFrame({"id": [0, 1]}), ValueError, "at least one feature"),
    ],
)
def test_bad_features(features, error, message):
    with pytest.raises(error, match=message):
        sr.MatrixCompletion().fit(*log(SEEN & OLD), row_features=features)


def test_features_are_refused_with_a_penalty():
    with pytest.raises(ValueError, match='need penalty="auto"'):
        sr.MatrixCompletion("trace").fit(*log(SEEN), row_features=FEATURES)


def test_which_cells_were_seen_informs_the_prior():
    rng = np.random.default_rng(0)
    taste, genre = rng.choice([-1, 1], (1500, 1)), rng.choice([-1, 1], 100)
    seen = rng.random((1500, 100)) < np.where(taste == genre, 0.12, 0.01)
    values = taste + 3 * rng.standard_normal(seen.shape)
    model = sr.MatrixCompletion(unseen="ignore").fit(np.argwhere(seen), values[seen])
    found = model.predict(np.argwhere(~seen))
    assert rmse(found, np.broadcast_to(taste, seen.shape)[~seen]) < 0.7  # Biases alone give 0.8.


@pytest.mark.parametrize("biases", [None, 5])
def test_given_biases_are_kept(biases):
    model = sr.MatrixCompletion(biases=biases).fit(*log(SEEN & OLD))
    plain = sr.MatrixCompletion(sr.Trace(1e9), biases=biases).fit(*log(SEEN & OLD))
    assert_allclose(model.row_biases_, plain.row_biases_, atol=1e-9)
    assert error(model.fold_in(*log(SEEN & NEW)), ~SEEN) < 0.35


def test_no_structure_is_invented_in_noise():
    noise = np.random.default_rng(1).standard_normal(SEEN.shape)
    model = sr.MatrixCompletion().fit(np.argwhere(SEEN), noise[SEEN])
    assert rmse(model.predict(np.argwhere(~SEEN)), 0) < 0.1  # Half a percent on the error.


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.integers(0, 4), st.sampled_from([0, 1, -2, 0.1, 1e6])),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from([None, np.arange(8.0), np.ones((8, 2))]),
    st.sampled_from(["auto", None, 0]),
)
def test_any_log_gets_finite_answers(entries, features, biases):
    pairs, values = [entry[:2] for entry in entries], [entry[2] for entry in entries]
    model = sr.MatrixCompletion(biases=biases).fit(pairs, values, row_features=features)
    model, asked = model.fold_in([(9, pairs[0][1])], [1.0]), np.argwhere(np.ones((11, 6)))
    (low, high), found = model.predict_interval(asked), model.predict(asked)
    assert np.isfinite([low, high]).all()
    assert ((low <= found) & (found <= high)).all()
    assert pairs[0][1] not in model.recommend(9)


def test_a_refit_does_not_lose_a_weak_direction(monkeypatch):
    monkeypatch.setattr("spectrank.estimators.log.fitting.validation._MOST_FOLDS", 1)
    monkeypatch.setattr(
        "spectrank.estimators.log.fitting.validation.SMALL", 0
    )  # No rival, for speed.
    rng = np.random.default_rng(2)
    U, V = (np.linalg.qr(rng.standard_normal((300, 5)))[0] for _ in range(2))
    pairs = np.column_stack(np.divmod(cells := rng.permutation(90_000)[:9000], 300))
    values = (U * np.logspace(3, 0, 5) @ V.T).take(cells)
    model = sr.MatrixCompletion().fit(pairs[:5950], values[:5950])
    assert np.std(model.predict(pairs[5950:]) - values[5950:]) < 1e-6
