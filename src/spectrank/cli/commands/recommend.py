"""The `recommend` command, which gives the best columns for each row of a saved log model."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...checks import Array
from ...estimators.ranking.ranker import Ranker
from ...files.sheet import Sheet
from ...files.writing import Target
from ...tables.ids import Vocabulary, distinct_ids, id_key
from ...wording import counted
from ..inputs.log_roles import leading_columns
from ..inputs.pairs import LogModel, known_ids, pair_columns, read_pairs, with_header_settled
from ..job import Job
from ..summary import note_reading
from .predict import PREDICTION


def _listed_ids(job: Job, path: Path, name: str, axis: Vocabulary) -> list[Any]:
    """Return the distinct ids in the column called `name`, or else in the first."""
    sheet = Sheet.read(job.read(path), job.reading)
    at = (sheet.find(name) or leading_columns(sheet, ["id"]))[0]
    note_reading(job, sheet := with_header_settled(sheet, [(at, axis)], [name]))
    return distinct_ids(known_ids(sheet, at, axis))


def _id_column(ids: list[Any]) -> Any:
    """Return the ids as an Arrow array: in their own type if they share one, or else as text."""
    small = all(not isinstance(item, int) or abs(item) < 2**63 for item in ids)
    if len(set(map(type, ids))) == 1 and small:
        return pa.array(ids)
    return pa.array(map(str, ids), pa.string())


class Lists(NamedTuple):
    """Files of the rows to serve, the columns to choose among, and more pairs to count as seen."""

    rows: Path | None
    candidates: Path | None
    seen: list[Path]
    pair_columns: tuple[str, str] | None


def _seen_pairs(job: Job, model: LogModel, lists: Lists, rows: list[Any]) -> Array:
    """Return the seen pairs of `rows` alone, so that the log may be larger than the memory."""
    wanted, kept = set(map(id_key, rows)), []
    for path in lists.seen:
        sheet = Sheet.read(job.read(path), job.reading)
        if len(sheet) or not sheet.grid.names:
            pairs = read_pairs(*pair_columns(sheet, model, lists.pair_columns), model)
            keys = map(id_key, pairs[:, 0])
            kept.append(pairs[np.fromiter(map(wanted.__contains__, keys), bool, len(pairs))])
    pairs = np.vstack([np.empty((0, 2), object), *kept])
    files = counted(len(lists.seen), "file")
    job.lines.append(f"found {counted(len(pairs), 'seen pair')} of these rows in {files}")
    return pairs


def recommend_columns(
    job: Job, model: LogModel, output: Path, n: int, lists: Lists, exclude_seen: bool
) -> None:
    """Write each row's `n` best columns, with their ranks and predictions."""
    if lists.pair_columns and not lists.seen:
        raise ValueError("--columns names the columns of --seen, which was not given")
    if lists.seen and not exclude_seen:
        raise ValueError("--seen has no effect with --include-seen; pass one of them")
    if exclude_seen and not (lists.seen or model._model.seen.complete):
        raise ValueError(
            "the model was fitted on a cluster, so it does not hold the seen cells; pass the log "
            "as --seen, or pass --include-seen"
        )
    target, names = Target(output), list(getattr(model, "feature_names_in_", ("row", "column")))
    paths = lists.rows, lists.candidates
    rows, candidates = (
        axis.ids if path is None else _listed_ids(job, path, name, axis)
        for path, name, axis in zip(paths, names, model._model.vocabularies, strict=True)
    )
    seen = _seen_pairs(job, model, lists, rows) if lists.seen else None
    rankings = model.recommend(rows, n, candidates=candidates, exclude_seen=exclude_seen, seen=seen)
    lengths = [len(ranking) for ranking in rankings]
    owners = np.repeat(np.arange(len(rows)), lengths)
    columns = [
        _id_column(rows).take(owners),
        _id_column([item for ranking in rankings for item in ranking]),
        pa.array([place + 1 for length in lengths for place in range(length)], pa.int64()),
        pa.array(np.concatenate([np.empty(0), *(ranking.scores for ranking in rankings)])),
    ]
    titles = [*names, "rank", PREDICTION]
    job.write(output, target.new_table(titles, columns, job.reading.header is not False))
    served = f"{counted(len(rows), 'id')} in {names[0]!r}"
    job.lines.append(f"wrote {counted(len(owners), 'recommendation')} for {served}")
    if isinstance(model, Ranker):
        job.lines[-1] += ", by what each will choose"
    else:
        job.lines[-1] += ", by predicted value; for what each will choose, fit with --rank"
    job.facts["recommendations"] = len(owners)
