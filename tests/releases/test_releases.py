"""Whatever a release offered still works: its interface, its saved models and its pickles."""

import json
from functools import cache
from pathlib import Path

import joblib
import pytest
import released_interface as interface
from numpy.testing import assert_allclose
from released_models import CURVE, answers

import spectrank as sr

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
ANSWERS = {release: json.loads((release / "answers.json").read_bytes()) for release in RELEASES}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@each_release
@pytest.mark.parametrize("part", ["python", "command", "json"])
def test_nothing_has_gone_and_nothing_more_is_required(release, part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = set((release / f"{part}.txt").read_text().splitlines())
    current = set(getattr(interface, f"{part}_lines")())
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
        expected = dict(ANSWERS[release][case])
        assert each.model_ == expected.pop("model")
        found = answers(case, each)
        for name, values in expected.items():
            assert_allclose(found[name], values, rtol=1e-6, atol=1e-9, err_msg=name)


@each_release
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pipeline_keeps_its_step_and_its_output(release):
    filled = joblib.load(release / "pipeline.joblib").transform(CURVE[:30])
    assert list(filled.columns) == ["x0", "x1", "x2"]
    assert_allclose(filled, ANSWERS[release]["table-mixtures"]["fills"], rtol=1e-6)
