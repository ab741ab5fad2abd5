"""The report: one HTML page that needs no other file, no network and no script."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from ..estimators.base import Estimator, SpectralEstimator
from ..estimators.ranking.ranker import Ranker
from ..estimators.table.base import TableImputer
from ..storage.atomic import check_writable, whole_file
from ..wording import counted
from . import plots
from .assessing import assess
from .assessment import Assessment
from .plain_words import model_in_words
from .ranking import RankingAssessment, judge_ranking
from .suspects import named_suspects
from .verdict import judge

_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "spectrank", "font.size": 11}
_WIDE, _HALF = 8.6, 4.3  # Inches: the page's width, and half of it.
_MOST_SUSPECTS = 200


def _picture(plot: Callable[..., Any], subject: Any, width: float, height: float = 3.4) -> str:
    """Return an SVG image's address. The browser sets its text, so any script's letters show."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, stream = Figure((width, height), layout="constrained"), io.BytesIO()
        plot(subject, figure.add_subplot())
        metadata = dict.fromkeys(["Date", "Creator", "Type", "Format"])
        figure.savefig(stream, format="svg", dpi=130, metadata=metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def _tested_parts(test: Assessment, converged: bool) -> dict[str, Any]:
    columns, drawn = plots.chief_columns(test), len(plots.drawn_columns(test))
    caused = sorted(
        {*test.gap_predictors, *test.gap_companions}, key=lambda at: -test.column_gaps[at]
    )
    return {
        "verdict": judge(test, converged),
        "columns": np.sort(columns).tolist(),
        "more_columns": np.count_nonzero(test.tested) > len(columns),
        "gaps": _picture(plots.plot_gaps, test, _WIDE, 4),
        "errors": _picture(plots.plot_errors, test, _WIDE, 1.3 + 0.24 * len(columns)),
        "stretches": [_picture(plots.plot_stretch, each, _WIDE, 2) for each in test.stretches],
        "caused": sorted(caused[: plots.MOST_COLUMNS]),
        "draws": drawn and _picture(plots.plot_draws, test, _WIDE, 1.2 + 0.36 * drawn),
        "predictions": _picture(plots.plot_predictions, test, _HALF),
        "coverage": _picture(plots.plot_coverage, test, _HALF),
    }


def _by_kind(model: Any, test: Assessment | None) -> dict[str, list[Any]]:
    """Return the labels of a table's columns under each kind."""
    kinds, grouped = test.kinds if test else (), dict[str, list[Any]]()
    if not kinds and isinstance(model, TableImputer):
        kinds = list(zip(model.kinds_, (kind.words for kind in model.column_kinds()), strict=True))
    for label, words in kinds:
        grouped.setdefault(words, []).append(label)
    return grouped


def _estimate_parts(model: SpectralEstimator, test: Assessment | None) -> dict[str, Any]:
    labels = None if test is None else (test.row_labels, test.column_labels)
    return {
        "model_in_words": model_in_words(model),
        "kinds": _by_kind(model, test),
        "rules": test.rules if test else getattr(model, "rules_", ()),
        "suspects": named_suspects(model, labels, _MOST_SUSPECTS),
        "spectrum": _picture(plots.plot_spectrum, model, _HALF),
        "convergence": _picture(plots.plot_convergence, model, _HALF),
        **({} if test is None else _tested_parts(test, model.converged_)),
    }


def render(model: Any, test: Any, title: str | None, notes: Sequence[str] = ()) -> bytes:
    """Return the page for a model and any assessment of it. `notes` say how the data were read."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spectrank", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, counted=counted, shown=plots.shown)
    ranks = isinstance(model, Ranker)
    if test is not None and ranks != isinstance(test, RankingAssessment):
        raise TypeError(f"a {type(test).__name__} is not of a {type(model).__name__}")
    page = environment.get_template("ranking.html" if ranks else "page.html").render(
        title=title or f"A fitted {type(model).__name__}",
        model=model,
        test=test,
        notes=[note for note in notes if model.model_ not in note],
        model_note=next((note for note in notes if model.model_ in note), None),
        version=__version__,
        **({"verdict": test and judge_ranking(test)} if ranks else _estimate_parts(model, test)),
    )
    return page.encode(errors="replace")


def write_report(
    model: Estimator,
    path: str | os.PathLike[str],
    data: Any = None,
    values: Any = None,
    *,
    title: str | None = None,
) -> None:
    """Write a self-contained HTML page that says whether a fitted model can be trusted.

    Args:
        model: Any fitted estimator.
        path: The page, which is written whole or not at all.
        data, values: What was passed to `fit`, for `assess`; or an `Assessment` as `data`. Without
            them the page has only what the model holds, and gives no verdict.
        title: What the page is about, such as a file's name.
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"write_report takes a spectrank estimator, got {type(model).__name__}")
    check_is_fitted(model)
    check_writable(path)
    is_ready = data is None or isinstance(data, Assessment | RankingAssessment)
    test = data if is_ready else assess(model, data, values)
    page = render(model, test, title)
    with whole_file(path) as stream:
        stream.write(page)
