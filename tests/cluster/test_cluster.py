"""Against the fit in one process. These share a module because they share a cluster."""

import os
import signal
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, read, refusal, run
from interruptions import Killed, killed_after, listening, sweeps
from noises import noisy
from numpy.testing import assert_allclose, assert_array_equal
from referees import ratings_log, residual_matrix
from released_inputs import SQUARE
from released_models import zoned_frame
from sklearn.base import clone
from tastes import choices, share_to_taste

import spectrank as sr
from spectrank.estimators.ranking import forms, learning

distributed = pytest.importorskip("distributed")
dask, dd = map(pytest.importorskip, ("dask", "dask.dataframe"))

pytestmark = pytest.mark.usefixtures("client")


def ratings(size=45_000, shape=(500, 120)):
    """Text ids, repeated cells, and a tenth of the entries in one row."""
    rng = np.random.default_rng(0)
    rows, cols = (rng.integers(side, size=size) for side in shape)
    rows[rng.random(size) < 0.1] = 7
    U, V = (rng.standard_normal((side, 3)) for side in shape)
    values = 3 + U[rows, 0] + np.sum(U[rows, 1:] * V[cols, 1:], 1) + 0.3 * rng.standard_normal(size)
    return pd.DataFrame({"user": [f"ü {row}" for row in rows], "item": cols, "rating": values})


IDS = ["user", "item"]
LARGE = ratings()
PAIRS, VALUES, NEW, _ = ratings_log()
SMALL = pd.DataFrame({"user": PAIRS[:, 0], "item": PAIRS[:, 1], "rating": VALUES})
# A cluster takes the same steps as one process, so a loose tolerance tests as much as a tight one.
QUICK = sr.MatrixCompletion(sr.Trace(3), biases=None, tol=1e-2)


def cut(frame, *cuts):
    """A cut that is repeated leaves an empty partition."""
    parts = [frame[start:stop] for start, stop in pairwise([0, *cuts, len(frame)])]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, parts)), frame[:0], verify_meta=False)


def alone(model, frame, **features):
    return clone(model).fit(frame[IDS], frame["rating"], **features)


def assert_same(model, expected, frame, atol=1e-5):
    pairs = frame[IDS][:500].assign(item=frame["item"][500:0:-1].to_numpy())
    assert_array_equal(model.row_ids_, expected.row_ids_)
    assert (model.rank_, model.converged_) == (expected.rank_, expected.converged_)
    assert_allclose(model.predict(pairs), expected.predict(pairs), atol=atol)
    assert_allclose(model.predict_interval(pairs), expected.predict_interval(pairs), atol=3 * atol)


@pytest.fixture(scope="module", autouse=True)
def _one_fold():
    """A small log would take five, and every sweep costs two round trips."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
        yield


@pytest.fixture
def as_if_huge(monkeypatch):
    """Takes the paths of a log with many blocks, and with factors that stay on the workers."""
    monkeypatch.setattr("spectrank.cluster.shuffle._MOST_ENTRIES", len(LARGE) // 3)
    monkeypatch.setattr("spectrank.cluster.tasks._SPREAD_BYTES", 0)
    monkeypatch.setattr("spectrank.cluster.tasks._FAN_IN", 2)
    monkeypatch.setattr("spectrank.cluster.rows._HELD_BYTES", 0)
    monkeypatch.setattr("spectrank.cluster.factors._OLDEST", 3)
    monkeypatch.setattr("spectrank.selection.holdout._MOST_SCORED", 2000)


@pytest.mark.parametrize("cuts", [(), (0, 1, 1, 300, len(SMALL)), range(50, 550, 50)], ids=len)
def test_any_partitions_give_the_same_model(cuts):
    assert_same(clone(QUICK).fit(cut(SMALL, *cuts)), alone(QUICK, SMALL), SMALL, 1e-9)


def test_the_default_is_the_same():
    lazy, model = cut(LARGE, 0, 100, 30_000), sr.MatrixCompletion()
    fitted, expected = clone(model).fit(lazy[IDS], lazy["rating"]), alone(model, LARGE)
    assert_same(fitted, expected, LARGE)
    assert fitted.rank_ == 2
    assert fitted.validation_rmse_ == pytest.approx(expected.validation_rmse_)


def test_tuning_chooses_the_same_penalty():
    model = sr.MatrixCompletion("trace", biases=5, max_rank=3)
    fitted, expected = clone(model).fit(cut(LARGE, 9000)), alone(model, LARGE)
    assert fitted.penalty_.tau == pytest.approx(expected.penalty_.tau, rel=1e-4)
    assert_same(fitted, expected, LARGE, 1e-3)


def test_the_gap_bounds_what_a_dense_certificate_finds():
    model = sr.MatrixCompletion(sr.Trace(3), biases=None, tol=1e-7).fit(cut(SMALL, 200))
    W = model.predict(pd.DataFrame(np.ndindex(40, 30), columns=IDS)).reshape(40, 30)
    misses = VALUES - W[*PAIRS.T]
    primal = misses @ misses / 2 + 3 * np.linalg.norm(W, "nuc")
    top = np.linalg.norm(residual_matrix(sr.Entries(*PAIRS.T, (40, 30)), VALUES, W), 2)
    dual = misses * min(1, 3 / top)
    assert model.result_.objective == pytest.approx(primal, rel=1e-10)
    assert 1 - (dual @ VALUES - dual @ dual / 2) / primal <= 1.01 * model.gap_ <= 1e-7


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": sr.Berhu(40, 150)},
        {"penalty": sr.ElasticNet(40, 0.1), "refit": True},
        ({"penalty": "auto", "max_rank": 2, "tol": 1e-2}),
    ],
    ids=["berhu", "refit", "learned"],
)
@pytest.mark.usefixtures("as_if_huge")
def test_many_blocks_and_factors_on_the_workers(settings):
    model = clone(QUICK).set_params(**settings)
    assert_same(clone(model).fit(cut(LARGE, 5, 9000)), alone(model, LARGE), LARGE, 1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_proximal_route_takes_the_same_steps(monkeypatch):
    monkeypatch.setattr("spectrank.estimators.penalised.trials._MAX_SWEEPS", 1)
    model = sr.MatrixCompletion(sr.KSupport(0.05, 2), biases=None, max_iter=3)
    log = ratings(600, (12, 8)).iloc[:580]
    fitted = clone(model).fit(cut(log, 100))
    assert fitted.result_.objective == pytest.approx(alone(model, log).result_.objective, rel=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("noise", "settings"),
    [
        ("outliers", {"tol": 0.1, "biases": None, "loss": "robust"}),
        ("ones", {"tol": 0.1, "biases": None}),
        ("counts", {"penalty": sr.Trace(60), "biases": "joint", "loss": "poisson", "max_iter": 2}),
    ],
    ids=str,
)
def test_weights_losses_and_suspects_are_the_same(noise, settings, monkeypatch):
    monkeypatch.setattr("spectrank.estimators.penalised.trials._MAX_SWEEPS", 1)
    monkeypatch.setattr("spectrank.operators.terms.joint._MOST_STEPS", 1)
    monkeypatch.setattr("spectrank.selection.suspects.MOST_ROUNDS", 1)
    values, model = noisy(noise, (400, 170)).values, sr.MatrixCompletion(max_rank=2, **settings)
    log = pd.DataFrame(np.argwhere(seen := ~np.isnan(values)), columns=IDS)
    log["rating"], log["weight"] = values[seen], (log.index % 50) / 25
    lazy = cut(log, 9000)
    fitted = clone(model).fit(lazy[[*IDS, "rating"]], sample_weight=lazy["weight"])
    expected = alone(model, log, sample_weight=log["weight"])
    assert fitted.model_ == expected.model_
    assert_array_equal(fitted.outliers_, expected.outliers_)
    assert_same(fitted, expected, log, 1e-2)


def test_side_features():
    model = sr.MatrixCompletion(biases=None, max_rank=2, tol=1e-2)
    features = {"col_features": np.random.default_rng(0).standard_normal((125, 2))}
    fitted = clone(model).fit(cut(LARGE, 9000), **features)
    shifted = LARGE.assign(item=LARGE["item"] + 5)
    assert_same(fitted, alone(model, LARGE, **features), shifted, 1e-3)


def test_ids_keep_their_types_and_groups_are_found():
    apart = pd.concat([SMALL, SMALL[:9].assign(user=50, item=np.arange(40, 49))], ignore_index=True)
    log = apart.assign(
        user=apart["user"].astype("uint64") + np.uint64(2**63),
        item=pd.Categorical([date.fromordinal(1 + day) for day in apart["item"]]),
    )
    model = sr.MatrixCompletion(sr.Trace(1000), biases=None)
    with pytest.warns(sr.FallbackWarning, match="2 disconnected groups"):
        model.fit(cut(log, 3, 3))
    assert model.row_ids_.tolist() == sorted(set(log["user"].tolist()))
    assert model.col_ids_.tolist() == sorted(set(log["item"]))
    across = pd.DataFrame({"user": log["user"][:2], "item": log["item"].array[[5, -1]]})
    assert model.is_determined(across).tolist() == [True, False]


@pytest.mark.parametrize("as_objects", [False, True])
def test_the_two_hours_that_share_a_name_stay_apart(as_objects):
    log = zoned_frame()
    numbered = np.column_stack([pd.factorize(log["when"])[0], log["sensor"]])
    log["value"] = SQUARE[*numbered.T]
    hours = [each.isoformat() for each in log["when"].unique()]
    if as_objects:
        log["when"] = pd.Series([each.to_pydatetime() for each in log["when"]], dtype=object)
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(log, 3)
        model = sr.MatrixCompletion(sr.Trace(0.5), tol=1e-2).fit(lazy)
        found = model.predict(lazy[["when", "sensor"]]).compute()
        best = model.recommend(model.row_ids_[5])
    by_number = clone(model).fit(numbered, log["value"])
    assert [each.isoformat() for each in model.row_ids_] == hours
    assert_allclose(found, by_number.predict(numbered), atol=1e-3)
    assert best == by_number.recommend(5)


def test_one_entry_in_a_dask_array():
    array = pytest.importorskip("dask.array")
    model = sr.MatrixCompletion().fit(array.from_array([[4, 5]]), array.from_array([2.5]))
    assert model.predict(array.from_array([[4, 5]])).compute().tolist() == [2.5]


@pytest.fixture(scope="module")
def fitted(client):
    return clone(QUICK).fit(cut(SMALL, 100))


def test_predictions_are_lazy_and_keep_the_index(fitted):
    pairs = pd.DataFrame(NEW, index=3 * np.arange(len(NEW)), columns=IDS)
    lazy = cut(pairs, 0, 70)
    fitted.predict(lazy.map_partitions(lambda part: 1 / 0, meta=pairs))
    values, (low, high) = fitted.predict(lazy), fitted.predict_interval(lazy, 0.5)
    assert isinstance(values, dd.Series)
    found = lazy.assign(value=values, low=low, high=high).compute()
    assert_array_equal(found.index, pairs.index)
    expected = fitted.predict(pairs), *fitted.predict_interval(pairs, 0.5)
    assert_array_equal(found.iloc[:, 2:].T, expected)


def test_an_unseen_id_in_a_partition_is_reported(fitted):
    lazy = cut(pd.DataFrame([[1, 1], [99, 1]], columns=IDS), 1)
    assert fitted.is_determined(lazy).compute().tolist() == [True, False]
    with pytest.warns(sr.FallbackWarning, match="in partition 1, .*unseen row ids 99"):
        fitted.predict(lazy).compute()


def test_the_score_is_the_same(fitted):
    lazy = cut(SMALL, 0, 100)
    expected = fitted.score(SMALL[IDS], VALUES)
    assert fitted.score(lazy[IDS], lazy["rating"]) == pytest.approx(expected)


def test_the_model_holds_no_entries_but_still_recommends(fitted, tmp_path):
    expected = alone(QUICK, SMALL).recommend([3, 5], 4)
    assert fitted.recommend([3, 5], 4) == expected
    sr.save(fitted, tmp_path / "model.npz")
    loaded = sr.load(tmp_path / "model.npz")
    assert not loaded._model.seen.indices.size
    assert loaded.recommend([3, 5], 4, seen=cut(SMALL[IDS], 9)) == expected
    with pytest.raises(ValueError, match="does not hold the seen cells"):
        loaded.recommend(3)
    newcomer = SMALL[SMALL["user"] == 3].assign(user=77)
    assert fitted.fold_in(newcomer[IDS], newcomer["rating"]).recommend(77, 4) == expected[0]


@pytest.mark.parametrize(
    ("column", "bad", "message"),
    [
        ("rating", np.nan, r"in partition 2, values\[5\] is NaN"),
        ("rating", "five", r"in partition 2, values"),
        ("item", None, r"in partition 2, the column id in pairs\[5\] is missing"),
        ("user", b"7", r"in partition 2, the row id in pairs\[5\] is b'7'"),
    ],
)
def test_a_bad_cell_is_placed(column, bad, message):
    log = SMALL.astype({column: object})
    log.loc[305, column] = bad
    with pytest.raises((ValueError, TypeError), match=message):
        (model := clone(QUICK)).fit(cut(log, 100, 300))
    assert not hasattr(model, "result_")


def test_refusals():
    lazy = cut(SMALL, 100)
    unsteady = lazy.map_partitions(
        lambda part: part.assign(rating=np.random.default_rng().random())
    )
    for arguments, message in [
        ((unsteady,), "gave other entries when it was read again"),
        ((lazy[IDS], cut(SMALL, 101)["rating"]), "in partition ., pairs and values have different"),
        ((lazy[IDS], cut(SMALL)["rating"]), "pairs has 2 partitions and values has 1"),
        ((lazy[IDS], VALUES), "values must be a Dask series"),
        ((lazy[IDS],), "must have three columns"),
        ((cut(SMALL[:0], 0),), "no observations"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            clone(QUICK).fit(*arguments)


@pytest.mark.parametrize(
    ("penalty", "moment"),
    [
        (sr.Trace(40), "shuffling"),
        (sr.Trace(40), "iteration 3"),
        ("auto", "iteration 3"),
    ],
    ids=str,
)
@pytest.mark.usefixtures("as_if_huge")
def test_a_killed_worker_costs_only_time(client, penalty, moment):
    model = sr.MatrixCompletion(penalty, biases=None, max_rank=2, tol=1e-2)
    client.wait_for_workers(2)
    victims = [min(client.run(os.getpid).values())]

    def kill(lines):
        if victims and lines[-1].startswith(moment):
            os.kill(victims.pop(), signal.SIGKILL)

    with listening(kill):
        fitted = clone(model).fit(cut(LARGE, 9000))
    assert not victims
    assert_same(fitted, alone(model, LARGE), LARGE, 1e-4)
    client.wait_for_workers(2)


@pytest.mark.usefixtures("eager_checkpoints", "as_if_huge")
def test_a_checkpoint_moves_between_a_cluster_and_one_process(tmp_path):
    model = sr.MatrixCompletion(biases=None, max_rank=2, tol=1e-2)
    with listening() as whole:
        expected = alone(model, LARGE)
    with pytest.raises(Killed), killed_after(4):
        clone(model).fit(cut(LARGE, 9000), checkpoint=tmp_path)
    with pytest.raises(Killed), killed_after(sweeps(whole) - 6):
        alone(model, LARGE, checkpoint=tmp_path)
    with listening() as rest:
        fitted = clone(model).fit(cut(LARGE, 5, 500), checkpoint=tmp_path)
    assert 0 < sweeps(rest) <= 4
    assert_same(fitted, expected, LARGE, 1e-3)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ratings").mkdir()
    for name, part in enumerate([LARGE[:9000], LARGE[:0], LARGE[9000:]]):
        part.assign(trust=1 + part.index % 2).to_parquet(f"ratings/{name}.parquet", index=False)


@pytest.mark.usefixtures("dataset")
def test_the_command_joins_a_cluster(client):
    fit = "fit ratings --max-rank 2 --weights trust -o"
    there = facts(f"{fit} there.npz --scheduler {client.scheduler.address}")
    here = facts(f"{fit} here.npz")
    assert_same(sr.load("there.npz"), sr.load("here.npz"), LARGE, 1e-3)
    assert all(there[name] == here[name] for name in ("inputs", "values", "columns", "warnings"))
    assert "pass the log as --seen" in refusal("recommend there.npz -o there.csv")
    run("recommend there.npz -n 1 --seen ratings -o there.csv")
    run("recommend here.npz -n 1 -o here.csv")
    assert [line[:3] for line in read("there.csv")] == [line[:3] for line in read("here.csv")]


@pytest.mark.usefixtures("dataset")
def test_the_command_names_a_bad_file_and_row(client):
    LARGE[:4].assign(rating=[1, 2, np.inf, 3], trust=1).to_parquet("ratings/3.parquet")
    said = refusal(f"fit ratings -o model.npz --scheduler {client.scheduler.address}")
    assert "ratings/3.parquet, row 3, column 'rating': 'inf' is infinite" in said


def test_a_ranker_takes_the_low_rank_form(monkeypatch, tmp_path):
    frame = pd.DataFrame(np.repeat(choices(), 2, axis=0), columns=IDS)
    model, rows = sr.Ranker().fit(cut(frame, 301, 301, 900)), frame.user.unique()
    monkeypatch.setattr(learning, "first_settings", lambda *_: forms.first_settings(0, False))
    monkeypatch.setattr(learning, "affordable_inversions", lambda *_: 0)
    expected = sr.Ranker().fit(frame.drop_duplicates())
    fresh = frame[:50].assign(item=frame.item[:50] ^ 1)
    assert model.model_ == expected.model_
    lists = model.recommend(rows, 3)
    assert share_to_taste(rows, lists) > 0.93
    assert_allclose(
        [x.scores for x in lists], [x.scores for x in expected.recommend(rows, 3)], atol=1e-4
    )
    assert model.explain(0, lists[0][0]) == expected.explain(0, lists[0][0])
    assert_allclose(model.predict(cut(fresh, 9)).compute(), model.predict(fresh))
    sr.save(model, tmp_path / "model")
    assert sr.load(tmp_path / "model").recommend(rows, 3, seen=frame) == lists
    more = [(0, lists[0][0]), (-1, lists[0][0])]
    found, wanted = (own.fold_in(more).recommend([0, -1], 3) for own in (model, expected))
    assert_allclose([x.scores for x in found], [x.scores for x in wanted], atol=1e-4)
    with pytest.raises(ValueError, match="a Dask frame is fitted without times"):
        model.fit(cut(frame, 900), times=np.arange(len(frame)))


def test_a_log_without_values_is_ranked_on_workers(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(choices(), columns=IDS).to_csv("log.csv", index=False)
    found = facts(f"fit log.csv -o model.npz --scheduler {client.scheduler.address}")
    assert found["ranks"]
    assert found["model"]["validation_ndcg"] > 0.2
