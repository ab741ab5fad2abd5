"""A log with one cell on each line, and the estimator for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...checks import Array, Floats, Mask
from ...errors import warn
from ...estimators.log.completion import MatrixCompletion
from ...estimators.ranking.ranker import Ranker
from ...files.sheet import Sheet
from ...selection.likelihoods import named_loss
from ...tables.ids import Vocabulary
from ...tables.roles.logs import choice_columns, holds_timestamps
from ...tables.text.notation import read_number
from ...tables.text.spellings import loose, tidy
from ...wording import counted
from ..job import Notes
from ..options import TimeOptions
from ..request import FOR_VALUES, OPEN, Request
from ..summary import note_reading, spelled_gaps
from .event_times import EventTimes, read_event_times
from .log_roles import log_columns, named_columns
from .roles import warn_of_markers


def _ids(sheet: Sheet, column: int) -> Array:
    """Return a column's ids: as text, unless the format has types. Equal ids share one object."""
    typed = bool(sheet.grid.names)
    distinct, codes = sheet.ids(column, typed)
    if not typed:
        distinct, firsts = list(map(tidy, distinct)), dict[str, str]()
        for item in distinct:
            if (first := firsts.setdefault(loose(item), item)) != item:
                problem = f"has both {first!r} and {item!r}, which count as two ids"
                warn(f"column {sheet.names[column]!r} {problem}", UserWarning)
                break
    return Vocabulary(distinct, sheet.names[column]).to_array()[codes]


def _weights(sheet: Sheet, name: str, others: list[int], observed: Mask) -> Floats:
    """Return the column of weights, which must have one for every `observed` value."""
    if (column := sheet.position(name)) in others:
        raise ValueError(
            f"--weights names {sheet.names[column]!r}, which is taken for an id or the value; name "
            "those with --columns"
        )
    weights = sheet.checked(column, sheet.parsed(column), "leave out --weights").values
    for at in np.flatnonzero(observed & ~(weights >= 0))[:1].tolist():
        raise sheet.fault(at, column, "is no weight; give a positive number, or 0 to skip the line")
    return weights


@dataclass(frozen=True, eq=False)
class Log:
    """The observed cells of a log: (n, 2) `pairs` of ids, and their n `values`.

    `names` are the titles of the row id, the column id and the value.
    Any `weights` are positive. A log with no values has two names and ones, and `lack` says how
    that showed. `lines` marks the sheet's rows that were kept, and `columns` are the positions of
    its `names`.
    """

    names: list[str]
    pairs: Array
    values: Floats
    weights: Floats | None
    lines: Mask
    columns: list[int]
    lack: str | None = None

    @classmethod
    def of(cls, job: Notes, sheet: Sheet, request: Request, may_be_empty: bool = False) -> "Log":
        if found := _without_values(sheet, request):
            if not (len(sheet) or may_be_empty):
                raise ValueError(f"{sheet.name} has no pairs")
            note_reading(job, sheet)
            titles, ones = [sheet.names[at] for at in found[0]], np.ones(len(sheet))
            job.facts |= {"columns": titles, "values": len(sheet), "skipped": 0}
            ids = np.column_stack([_ids(sheet, at) for at in found[0]])
            return cls(titles, ids, ones, None, ones > 0, *found)
        chosen = request.columns
        row, col, value = named_columns(sheet, chosen) if chosen else log_columns(sheet)
        names = [sheet.names[at] for at in (row, col, value)]
        guessed = sheet.layout.header is not None and sheet.reading.header is None and not chosen
        if guessed and read_number(names[2], "."):
            raise ValueError(
                f"{sheet.name}, row {sheet.layout.first}: it may be a header or data, since "
                f"{names[2]!r} is a number; pass --header or --no-header"
            )
        parsed = sheet.checked(value, sheet.parsed(value), "name the value's column with --columns")
        observed = ~np.isnan(parsed.values)
        valued, weights = int(np.count_nonzero(observed)), None
        if request.weights is not None:
            weights = _weights(sheet, request.weights, [row, col, value], observed)
            observed &= weights > 0
        if loss := named_loss(request.loss):
            outside = observed & loss.outside(parsed.values)
            for at in np.flatnonzero(outside)[:1].tolist():
                raise sheet.fault(at, value, f"cannot be fitted: {loss.requirement}")
        if not (observed.any() or may_be_empty):
            raise ValueError(f"{sheet.name} has no observations in column {names[2]!r}")
        warn_of_markers({names[2]: parsed.values})
        note_reading(job, sheet, [parsed])
        if skipped := len(observed) - valued:
            spellings = spelled_gaps(job, [parsed])
            job.lines.append(f"skipped {counted(skipped, 'line')} with no value: {spellings}")
        if unweighted := valued - int(np.count_nonzero(observed)):
            job.lines.append(f"skipped {counted(unweighted, 'line')} with a weight of 0")
        skipped += unweighted
        job.facts |= {"columns": names, "values": len(observed) - skipped, "skipped": skipped}
        kept = sheet.only(observed)
        pairs = np.column_stack([_ids(kept, row), _ids(kept, col)])
        weights = None if weights is None else weights[observed]
        return cls(names, pairs, parsed.values[observed], weights, observed, [row, col, value])

    def times(self, sheet: Sheet, request: Request) -> EventTimes | None:
        """Read any times of the lines that were kept."""
        kept = sheet if self.lines.all() else sheet.only(self.lines)
        return read_event_times(kept, self.columns, request.time) if len(kept) else None


def _without_values(sheet: Sheet, request: Request) -> tuple[list[int], str] | None:
    """Return the two ids of a log that is to be read without values, and the reason."""
    if request.ranking.pairs:
        return named_columns(sheet, request.ranking.pairs), "--pairs was given"
    if request.columns:
        *ids, value = named_columns(sheet, request.columns)
        is_time = request.asks_to_rank and holds_timestamps(sheet, value)
        found = (ids, f"{sheet.names[value]!r} is a time") if is_time else None
    else:
        found = choice_columns(sheet, request.asks_to_rank) if len(sheet.names) > 1 else None
    if found and request.ranking.liked is not None:
        raise ValueError(f"--liked needs values, but {sheet.name} has none, since {found[1]}")
    if found and not request.allows_ranking and len(sheet.names) == 2:
        raise ValueError(f"{sheet.name} has no values, so it is ranked; leave out {FOR_VALUES}")
    if found and not request.allows_ranking and request.ranking.rank is None:
        warn(f"{found[1]}, and yet it is fitted as the value; see --rank", UserWarning)
    return found if request.allows_ranking else None


def why_ranked(request: Request, lack: str | None, extent: Any) -> str | None:
    """Return why a log with this least and greatest value is to be ranked, or else None."""
    if lack or request.asks_to_rank:
        return lack or "that was asked for"
    is_constant = extent[0] == extent[1] > 0 and request.allows_ranking
    return f"every value is {extent[0]:g}" if is_constant else None


def ranker(request: Request) -> Ranker:
    """Return the unfitted ranker that the options ask for."""
    replace(request, time=TimeOptions()).span("a log")
    return Ranker(request.ranking.liked, request.seed)


def completion(request: Request) -> MatrixCompletion:
    """Return the unfitted estimator that the options ask for."""
    span = request.span("a log")
    bounds = None if span == OPEN else span
    return MatrixCompletion(bounds=bounds, max_rank=request.max_rank, **request.settings)
