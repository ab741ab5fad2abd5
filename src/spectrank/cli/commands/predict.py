"""The `predict` command, which gives a saved log model's values for some pairs of ids."""

from pathlib import Path

import numpy as np

from ...estimators.ranking.ranker import Ranker
from ...files.formats.grid import Change
from ...files.precision import Precision
from ...files.sheet import Sheet
from ...files.source import Source
from ...files.writing import Rewrite
from ...tables.text.notation import Notation
from ...wording import counted
from ..inputs.pairs import LogModel, pair_columns, read_pairs
from ..job import Job
from ..request import check_interval
from ..summary import note_reading

PREDICTION = "prediction"


def predict_pairs(
    job: Job,
    model: LogModel,
    source: Source,
    output: Path,
    names: tuple[str, ...] | None,
    level: float | None,
) -> None:
    """Write the pairs with a column of predictions and, given a `level`, the intervals' ends."""
    check_interval(level)
    if level and isinstance(model, Ranker):
        raise ValueError("the model ranks, and its scores have no intervals; fit with --no-rank")
    with job.timing("read"):
        sheet, columns = pair_columns(Sheet.read(source, job.reading), model, names)
        titles = [PREDICTION, *(("low", "high") if level else ())]
        for title in filter(sheet.names.__contains__, titles):
            raise ValueError(f"{source.name} already has a {title!r} column; rename or remove it")
        rewrite = Rewrite(sheet, output, {})
        pairs = read_pairs(sheet, columns, model)
    with job.timing("predict"):
        answers = [model.predict(pairs)]
        if level and not isinstance(model, Ranker):
            answers += model.predict_interval(pairs, level)
    with job.timing("write"):
        decimal = job.reading.decimal or ("," if sheet.decimal_marks == {","} else ".")
        exact, every = Precision(Notation(decimal)), np.arange(len(sheet))
        added = enumerate(zip(titles, answers, strict=True), len(sheet.names))
        changes = [Change(at, every, values, exact, title) for at, (title, values) in added]
        content = rewrite.content(changes)
    job.write(output, content)
    note_reading(job, sheet)
    row, col = (sheet.names[at] for at in columns)
    job.lines.append(f"predicted {counted(len(sheet), 'pair')} of {row!r} and {col!r}")
    job.facts |= {"columns": [row, col], "predicted": len(sheet)}
