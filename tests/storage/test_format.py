"""The stored names, their migrations, and the checks on what is read."""

import copy
import dataclasses
import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from released_models import CASES, PAIRS, answers

import spectrank as sr
from spectrank.storage import migrations
from spectrank.storage.records import ESTIMATORS, RECORDS, Record, Schema, Stored

RELEASE = Path(__file__).parents[1] / "releases/0.1.0"
VARIED = [
    *("table-auto", "table-trace", "table-mixtures", "log-features", "log-trace"),
    *("tensor-auto", "tasks-trace", "matrices-trace"),
]


def shortened(path, target):
    """Writes the file again with each array in turn one short along each axis."""
    with np.load(path) as archive:
        arrays = dict(archive)
    for name in sorted(arrays.keys() - {"header"}):
        for axis in np.flatnonzero(arrays[name].shape):
            np.savez(target, **arrays | {name: np.delete(arrays[name], -1, axis)})
            yield name


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(header := json.loads(arrays["header"].tobytes()))
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.fixture
def saved(tmp_path):
    sr.save(sr.load(RELEASE / "log-trace.npz"), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_every_field_has_a_stored_name():
    for stored in RECORDS.values():
        fields = [field.name for field in dataclasses.fields(stored.cls)]
        assert sorted(stored.attributes.values()) == sorted(fields)


@pytest.mark.parametrize("case", [case for case in VARIED if case != "table-mixtures"])
def test_every_fitted_attribute_has_a_stored_name(case):
    model = CASES[case][0]()
    fitted = {name for name in vars(model) if name.endswith("_")}
    assert fitted <= set(ESTIMATORS[type(model).__name__].attributes.values())


def test_a_class_may_be_renamed_and_gain_an_attribute():
    before = dataclasses.make_dataclass("Before", ["pull"])
    after = dataclasses.make_dataclass("After", ["shrinkage", ("extra", int, 7)])
    record = Schema({"prior": Stored(before, weight="pull")}).to_records([before(3)])
    assert record == [Record("prior", {"weight": 3})]
    table = {"prior": Stored(after, "extra", weight="shrinkage")}
    assert Schema(table).from_records(record) == [after(3, 7)]


def test_migrations_run_in_a_chain(monkeypatch):
    def halved(record):
        return Record(record.kind, {"tau": record["tau"] / 2})

    monkeypatch.setattr(migrations, "_STEPS", [migrations._STEPS[0], halved])
    monkeypatch.setattr(migrations, "VERSION", 3)
    for version, kind, tau in (1, "Trace", 2), (2, "trace", 2), (3, "trace", 1):
        assert migrations.migrated(Record(kind, {"tau": tau}), version) == Record(
            "trace", {"tau": 1}
        )


@pytest.mark.parametrize("case", [case for case in VARIED if case != "table-mixtures"])
def test_any_shortened_array_is_refused(case, tmp_path):
    sr.save(sr.load(RELEASE / f"{case}.npz"), tmp_path / "whole.npz")
    for name in shortened(tmp_path / "whole.npz", tmp_path / "short.npz"):
        with pytest.raises(ValueError, match=f"is damaged.*{name} has shape"):
            sr.load(tmp_path / "short.npz")


@pytest.mark.parametrize("case", VARIED)
def test_a_version_1_file_whose_arrays_disagree_is_refused(case, tmp_path):
    """It does not record its shapes, so only the quantiles' number is free to change an answer."""
    path = RELEASE / f"{case}.npz"
    expected, refused = answers(case, sr.load(path)), 0
    with np.load(path) as archive:
        header = archive["header"].tobytes().decode()
    for name in shortened(path, tmp_path / "short.npz"):
        try:
            model = sr.load(tmp_path / "short.npz")
        except ValueError:
            refused += 1
        else:
            if f'"quantiles": {{"array": "{name}"}}' not in header:
                np.testing.assert_equal(answers(case, model), expected, name)
    assert refused >= 5


@pytest.fixture(scope="module")
def mixed():
    """A table with every kind of column, a limit and a sum, and its model."""
    rng = np.random.default_rng(0)
    x, y = np.exp(rng.normal(size=(2, 300)))
    sides = (np.log(x) * np.log(y) > 0) * 1.0
    table = np.column_stack(
        [x, y, x + y, np.sin(4 * np.log(y)) + sides, sides, rng.integers(3, size=300)]
    )
    table[(rng.random(table.shape) < 0.05) & (np.arange(6) > 0)], table[x < 0.3, 0] = np.nan, np.nan
    imputer = sr.LowRankImputer(fill_categories=True, kinds={4: "category", 5: [2, 0, 1]})
    return table, imputer.fit(table, limits=(None, {0: 0.3}))


def test_a_mixed_model_is_saved_whole(mixed, tmp_path):
    table, imputer = mixed
    sr.save(imputer, tmp_path / "model")
    for twin in sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer)):
        assert (twin.kinds, twin.kinds_, twin.relations_) == (
            imputer.kinds,
            imputer.kinds_,
            ["x0 + x1 = x2"],
        )
        assert_array_equal(twin.transform(table), imputer.transform(table))
        assert_array_equal(twin.sample(table[:20], 2), imputer.sample(table[:20], 2))


@pytest.mark.parametrize("column", range(3))
def test_a_tree_that_leads_outside_itself_is_refused(mixed, column, tmp_path):
    twin = copy.deepcopy(mixed[1])
    twin.fitted_.model.levels.classifiers[0].forest.nodes[0, column] = 30_000
    sr.save(twin, tmp_path / "model")
    with pytest.raises(ValueError, match=r"forest\.nodes do not make trees"):
        sr.load(tmp_path / "model")


def test_a_newer_file_is_refused_by_name(saved):
    rewritten(saved, lambda header: header.update(version=99, written_by="spectrank 7.1"))
    with pytest.raises(ValueError, match=r"model\.npz, from spectrank 7\.1, .* 99.*upgrade"):
        sr.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header["fitted"].pop("penalty"), "lacks penalty"),
        (lambda header: header.update(version=0), "no format version 0"),
        (lambda header: header.update(estimator="solve"), "no estimator called 'solve'"),
        (
            lambda header: header["fitted"]["model"]["completion_model"]["cols"]["axis"][
                "vocabulary"
            ]["vocabulary"]["ids"].pop(),
            r"axis\.factors has shape \(13, \d+\), but .* needs \(12, ",
        ),
    ],
    ids=["field", "version", "estimator", "ids"],
)
def test_a_damaged_header_is_refused(saved, change, message):
    rewritten(saved, change)
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        sr.load(saved)


@pytest.mark.parametrize("case", VARIED)
def test_a_pickle_names_no_internal_class(case):
    model = sr.load(RELEASE / f"{case}.npz")
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str}
    internal = {stored.cls.__name__ for stored in RECORDS.values()} - set(sr.__all__)
    assert texts.isdisjoint(internal)
    np.testing.assert_equal(answers(case, pickle.loads(pickle.dumps(model))), answers(case, model))


class OwnPenalty(sr.Trace):
    pass


class OwnEstimator(sr.MatrixCompletion):
    pass


def test_a_pickle_keeps_what_a_file_cannot_hold():
    model = OwnEstimator(OwnPenalty(1), np.random.default_rng(0)).fit(PAIRS, PAIRS.prod(axis=1))
    model.note_ = "mine"
    twin = pickle.loads(pickle.dumps(model))
    assert (type(twin), twin.penalty_, twin.note_) == (OwnEstimator, OwnPenalty(1), "mine")
    assert_array_equal(twin.predict(PAIRS), model.predict(PAIRS))


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("spectrank.storage.state.VERSION", 99)
        content = pickle.dumps(sr.LowRankImputer())
    with pytest.raises(ValueError, match=r"pickle has model format version 99.*upgrade"):
        pickle.loads(content)


@pytest.mark.parametrize(
    ("prefix", "name"),
    [
        ("table", "LowRankImputer"),
        ("series", "TimeSeriesImputer"),
        ("log", "MatrixCompletion"),
        ("ranker", "Ranker"),
        ("tensor", "TensorImputer"),
        ("tasks", "MultiTaskRegressor"),
        ("matrices", "TraceRegressor"),
        ("robust", "RobustPCA"),
    ],
)
def test_loading_imports_one_estimator_and_all_that_it_holds(prefix, name):
    script = (
        "import sys, spectrank\n"
        "from spectrank.storage.records import ESTIMATORS\n"
        "for path in sys.argv[1:]: spectrank.load(path)\n"
        "print(*ESTIMATORS)"
    )
    paths = RELEASE.parent.glob(f"*/{prefix}-*.npz")
    run = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert run.stdout.split() == [name], run.stderr


def test_an_estimator_may_save_less_than_it_holds(monkeypatch, tmp_path):
    def without_score(self):
        return vars(self) | {"validation_rmse_": None}

    model = sr.load(RELEASE / "log-trace.npz")
    model.validation_rmse_ = 1.5
    monkeypatch.setattr(sr.MatrixCompletion, "_saved_attributes", without_score)
    sr.save(model, tmp_path / "model")
    for twin in sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert twin.validation_rmse_ is None
    for twin in model, copy.copy(model), copy.deepcopy(model):
        assert twin.validation_rmse_ == 1.5


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@pytest.mark.parametrize("part", ["clusters", "conditions", "relations", "zeros", "angles"])
def test_what_a_table_showed_is_saved_whole(part, tmp_path):
    fit, ask = CASES[f"table-{part}"]
    model = fit()
    sr.save(model, tmp_path / "model.npz")
    loaded = sr.load(tmp_path / "model.npz")
    np.testing.assert_equal(ask(loaded), ask(model))
    assert (loaded.rules_, loaded.group_) == (model.rules_, model.group_)
    for name in shortened(tmp_path / "model.npz", tmp_path / "short.npz"):
        with pytest.raises(ValueError, match=f"is damaged.*{name} has shape"):
            sr.load(tmp_path / "short.npz")
