"""Logs that are ranked by what will be chosen."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, invoke, read, refusal, run, write
from tastes import SHOP, choices, share_to_taste, walks

PAIRS = choices()
STAMPS = 1_700_000_000 + 3600 * np.random.default_rng(0).permutation(len(PAIRS))
DATES = pd.to_datetime(STAMPS, unit="s")
STARS = np.where(PAIRS[:, 1] % 8 < 4, 5, 2)


def log(**more):
    pd.DataFrame(PAIRS, columns=["user", "item"]).assign(**more).to_csv("log.csv", index=False)


def top():
    run("recommend model.npz -n 3 -o top.csv")
    found = pd.read_csv("top.csv")
    return found.user, found[["item"]]


@pytest.mark.parametrize(
    ("more", "options", "reason"),
    [
        ({}, "", "it has two columns"),
        ({"": ""}, "", "it has two columns"),
        ({"bought": 1}, "", "every value is 1"),
        ({"timestamp": STAMPS}, "", "'timestamp' is a time"),
        ({"seen_at": 1000 * STAMPS}, "", "'seen_at' is a time"),
        ({"when": DATES}, "", "'when' is a time"),
        ({"rating": STARS}, "--rank", "that was asked for"),
        ({"event": "view"}, "--rank", "'event' is no value"),
        ({"price": STARS}, "--pairs user item", "--pairs was given"),
    ],
)
def test_what_is_ranked(more, options, reason):
    log(**more)
    assert f"by what will be chosen, since {reason}" in run(f"fit log.csv -o model.npz {options}")
    assert share_to_taste(*top()) > 0.85


def test_a_shop_with_no_header_or_with_the_time_first():
    timed = [[*row, stamp] for row, stamp in zip(SHOP, STAMPS, strict=False)]
    for table in timed, [["timestamp", "item", "user"], *(row[::-1] for row in timed)]:
        write("log.csv", table)
        run("fit log.csv -o model.npz")
        run("recommend model.npz -n 1 -o top.csv")
        assert ["u3", "jam"] in [row[:2] for row in read("top.csv")]


def test_a_time_taken_stays_a_value_and_options_keep_the_values():
    log(time=STARS + 0.5)
    assert "to recommend by what will be chosen, pass --rank" in run(
        "fit log.csv -o model.npz --max-rank 1"
    )
    assert "ranks" not in facts("fit log.csv -o model.npz")
    log(bought=1)
    assert "every value is 1, so every prediction" in run("fit log.csv -o model.npz --no-rank")
    assert "do not go with" in refusal("fit log.csv -o model.npz --rank --penalty trace")
    log()
    assert "has no values, so it is ranked" in refusal("fit log.csv -o model.npz --bounds 0:")
    assert "--liked needs values" in refusal("fit log.csv -o model.npz --liked 4")


def test_liked_predict_and_the_report():
    log(rating=STARS)
    found = facts("fit log.csv -o model.npz --liked 4 --report page.html")
    assert (found["ranks"], found["report"]["verdict"]) == (True, "yes")
    assert "also rate 4 or more" in Path("page.html").read_text("utf-8")
    assert np.mean(top()[1] % 8 < 4) > 0.8
    pd.read_csv("top.csv").iloc[:, :2].to_csv("pairs.csv", index=False)
    run("predict model.npz pairs.csv -o out.csv")
    scores = (pd.read_csv(name).prediction for name in ("out.csv", "top.csv"))
    np.testing.assert_allclose(*scores, atol=1e-5)
    assert "no intervals" in refusal("predict model.npz pairs.csv -o out.csv --interval 0.9")


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({}, ""),
        ({"timestamp": STAMPS}, ""),
        ({"timestamp": STAMPS}, "--by-time --no-time"),
        ({"rating": STARS, "on": DATES}, "--rank --time on"),
    ],
)
def test_evaluate_prints_it_beside_popularity(more, options):
    log(**more)
    result = invoke(f"evaluate log.csv {options} -o scores.csv")
    assert result.stdout.split()[:4] == ["method", "NDCG@10", "recall", "catalogue"]
    assert ("hid the latest" in result.stderr) == bool(more)
    scores = pd.read_csv("scores.csv", index_col="method")
    assert scores.ndcg["Ranker"] > 1.5 * scores.ndcg["popularity"]


def walked(name="log.csv", part=slice(None), **more):
    pairs, times = walks()
    frame = pd.DataFrame(pairs, columns=["user", "item"])
    frame = frame.assign(**more, when=pd.to_datetime(times + 18_000, unit="D"))
    frame.sample(frac=1, random_state=0)[part].to_csv(name, index=False)


def test_a_timestamp_is_used_and_its_gain_is_told():
    walked()
    assert "the time in 'when' helped: it added 0." in run("fit log.csv -o model.npz")
    gain = facts("fit log.csv -o model.npz")["model"]["time_gain"]
    assert gain > 0.05
    assert facts("fit log.csv -o model.npz --no-time")["model"]["time_gain"] is None
    walked("a.csv", slice(900))
    walked("b.csv", slice(900, None))
    assert facts("fit a.csv b.csv -o model.npz")["model"]["time_gain"] == gain
    invoke("evaluate log.csv --by-time --no-time -o plain.csv")
    invoke("evaluate log.csv -o timed.csv")
    plain, timed = (pd.read_csv(name).ndcg[0] for name in ("plain.csv", "timed.csv"))
    assert timed > plain + 0.05
    log(timestamp=STAMPS)
    assert "'timestamp' did not clearly help" in run("fit log.csv -o model.npz")


def test_a_date_that_belongs_to_an_id_is_not_the_time_of_a_choice():
    released = pd.to_datetime(walks()[0][:, 1] + 10_000, unit="D")
    walked(rating=5, released=released)
    assert "the time in 'when' helped" in run("fit log.csv -o model.npz --rank")


def test_a_time_that_cannot_be_read():
    log(timestamp=np.where(np.arange(len(PAIRS)) == 2100 % len(PAIRS), "", DATES.astype(str)))
    assert "ranked without its times" in run("fit log.csv -o model.npz")
    assert "column 'timestamp'" in refusal("fit log.csv -o model.npz --time timestamp")
    log(rating=STARS, timestamp=STAMPS)
    assert "applies to a log that is ranked" in refusal("fit log.csv -o model.npz --time timestamp")
    log()
    assert "--by-time found no times" in refusal("evaluate log.csv --by-time")
