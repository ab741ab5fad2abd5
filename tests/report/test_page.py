"""The report in a real browser."""

import base64
import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import spectrank as sr

BROWSER = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    r"$\frac$ {{7*7}}",
    "身長\x1b",
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((3000, 1)) + 0.2 * rng.standard_normal((3000, 120))
    table[:, 0] = rng.standard_normal(3000)
    table[rng.random(table.shape) < np.where(np.arange(120) < 5, 0.3, 0.05)] = np.nan
    table[0, 1:], table[0, 0] = np.nan, 0
    frame = pd.DataFrame(table, columns=[*NAMES, "x" * 5000, *map(str, range(115))])
    frame = frame.rename(index={0: "<b>first</b>"})
    path = tmp_path_factory.mktemp("report") / "report.html"
    model = sr.LowRankImputer(sr.Trace(25)).fit(frame)
    sr.write_report(model, path, frame, title="</title><i>data</i>")
    return path


@pytest.fixture(scope="module")
def opened(report):
    if BROWSER is None:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: events.append(message.text))
        page.goto(report.as_uri())
        yield page, events


def test_it_is_small_and_needs_nothing_else(report, opened):
    page, events = opened
    assert report.stat().st_size < 400_000
    assert [event for event in events if not event.startswith("data:")] == [report.as_uri()]
    drawn = page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.alt !== '')")
    assert drawn == [True] * 7


def test_users_text_stays_text(opened):
    page = opened[0]
    assert page.locator("script, b, i").count() == 0
    assert page.title().startswith("</title><i>data</i>")
    assert {NAMES[0], "<b>first</b>"} <= {*page.locator("#distrust td").all_inner_texts()}
    page.click("#errors summary")
    assert page.locator("#errors td:first-child").all_inner_texts()[:3] == NAMES[:3]
    picture = base64.b64decode(page.get_attribute("#errors img", "src").split(",")[1])
    assert {NAMES[0], NAMES[2], "身長 "} <= {*ElementTree.fromstring(picture).itertext()}


@pytest.mark.parametrize("width", [360, 1280])
def test_the_verdict_comes_first_and_nothing_overflows(opened, width):
    page = opened[0]
    page.set_viewport_size({"width": width, "height": 640})
    page.evaluate("scrollTo(0, 0)")
    headline = page.locator("h2").first
    assert headline.inner_text().startswith("Yes, mostly.")
    assert headline.bounding_box()["y"] < 300
    assert page.evaluate("document.documentElement.scrollWidth") <= width
