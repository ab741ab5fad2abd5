"""Whatever a release documented still works: its interface, its saved models and its pickles."""

import json
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
import released_interface as interface
from numpy.testing import assert_allclose
from released_inputs import MEASURES, PRECISIONS, UNDETECTED
from released_models import CURVE, answers

import spectrank as sr

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
ANSWERS = {release: json.loads((release / "answers.json").read_bytes()) for release in RELEASES}

# The defaults that CHANGELOG.md lists as corrected, as they were and as they are.
CORRECTED_DEFAULTS = {
    "keyword fill_categories = False": "keyword fill_categories = True",
    "fill --categories (no values) = False": "fill --categories (no values) = True",
}
# The (case, answer) pairs that CHANGELOG.md lists as corrected. A stored model now answers these
# differently, as in ("table-limits", "fills"), so each needs a test of its right value elsewhere.
CORRECTED_ANSWERS = {("table-weights", "recalled fills"), ("table-limits", "recalled fills")}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@cache
def current_lines(part):
    return set(getattr(interface, f"{part}_lines")())


@each_release
@pytest.mark.parametrize("part", ["python", "command", "json"])
@pytest.mark.usefixtures("one_fold")
def test_nothing_has_gone_and_nothing_more_is_required(release, part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (release / f"{part}.txt").read_text()
    for before, after in CORRECTED_DEFAULTS.items():
        text = text.replace(before, after)
    released = set(text.splitlines())
    current = current_lines(part)
    assert len(released) > 100
    assert sorted(released - current) == []
    for line in current - released:
        if line.endswith(" required") or " must define " in line:
            assert " ".join(line.split()[: 2 if part == "command" else 1]) not in released, line


@cache
def pickled(release):
    return joblib.load(release / "estimators.joblib")


@pytest.mark.parametrize("form", ["saved", "pickled"])
@pytest.mark.parametrize(
    ("release", "case"),
    [pytest.param(at, case, id=f"{at.name}-{case}") for at in RELEASES for case in ANSWERS[at]],
)
def test_a_model_gives_the_same_answers(release, case, form, tmp_path):
    model = sr.load(release / f"{case}.npz") if form == "saved" else pickled(release)[case]
    sr.save(model, tmp_path / "again")
    for each in model, sr.load(tmp_path / "again"):
        assert each.model_.strip()
        found = answers(case, each)
        # A ranker sums in single precision, in an order that depends on the processor.
        atol = 1e-5 if isinstance(each, sr.Ranker) else 1e-9
        for name, values in ANSWERS[release][case].items():
            if (case, name) in CORRECTED_ANSWERS:
                continue
            if found[name].dtype.kind == "U":
                assert found[name].tolist() == values, name
            else:
                assert_allclose(found[name].tolist(), values, rtol=1e-6, atol=atol, err_msg=name)


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@pytest.mark.parametrize(
    ("case", "table", "given", "none"),
    [
        ("table-weights", MEASURES, {"cell_weight": PRECISIONS}, {}),
        ("table-limits", UNDETECTED, {"limits": (None, 4.2)}, {"limits": (None, None)}),
    ],
)
def test_stored_weights_and_limits_go_to_the_whole_fitted_table_alone(case, table, given, none):
    model = sr.load(RELEASES[1] / f"{case}.npz")
    assert_allclose(model.transform(table), model.transform(table, **given))
    others = np.vstack([table[:20], table[:20] + 1e-9])
    assert_allclose(*np.split(model.transform(others), 2), atol=1e-6)
    assert not np.allclose(model.transform(table)[:20], model.transform(table[:20], **none))


def stored_kinds(path):
    """The names of a file's estimator and records, read with none of the package's code."""
    kinds = set()

    def note(item):
        if len(item) == 1:
            kinds.update(name for name, fields in item.items() if isinstance(fields, dict))
        return item

    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes(), object_hook=note)
    return kinds | {header["estimator"]}


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_the_files_hold_every_kind_of_record_that_the_release_had(release):
    """The first release did not list its kinds."""
    listed = set((release / "records.txt").read_text().split())
    found = set().union(*(stored_kinds(release / f"{case}.npz") for case in ANSWERS[release]))
    assert len(listed) > 70
    assert sorted(listed - found) == []


@each_release
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pipeline_keeps_its_step_and_its_output(release):
    filled = joblib.load(release / "pipeline.joblib").transform(CURVE[:30])
    assert list(filled.columns) == ["x0", "x1", "x2"]
    assert_allclose(filled, ANSWERS[release]["table-mixtures"]["fills"], rtol=1e-6)
