"""A log that comes in several files. Each is read as if it were the only one."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import Warnings, collected_warnings, warn
from ...files.reading import Reading
from ...files.sheet import Sheet
from ...files.source import Source
from ...tables.ids import Id, id_kind
from ...wording import counted, listing
from ..job import Notes
from ..request import Request
from ..summary import note_reading
from .event_times import EventTimes
from .log import Log, why_ranked

_MOST_REMARKS = 5  # Remarks on single files in the summary, which many files would swamp.


@dataclass
class Part:
    """The findings in one file. `pair` is its first, whose ids have the types of all the rest."""

    name: str
    format: str
    has_names: bool
    notes: Notes = field(default_factory=Notes)
    warnings: Warnings = field(default_factory=list)
    pair: list[Id] = field(default_factory=list)
    lack: str | None = None
    """This says how it showed that the file has no values."""
    extent: tuple[float, float] = math.inf, -math.inf
    is_ranked: bool = False
    times: EventTimes | None = None

    @property
    def size(self) -> int:
        return self.notes.facts.get("values", 0)

    @property
    def columns(self) -> list[str]:
        return self.notes.facts["columns"]


def read_part(
    source: Source, reading: Reading, request: Request, is_alone: bool, reads_times: bool = False
) -> tuple[Part, Log | None]:
    """Read one file. One among several may have no observations, and then gives no log.

    If it `reads_times`, it does so where the log may be ranked.
    """
    with collected_warnings() as caught:
        sheet = Sheet.read(source, reading)
        has_names = sheet.has_header and sheet.grid.kind != "sparse"
        part = Part(source.name, sheet.grid.description, has_names, warnings=caught)
        if not (len(sheet) or is_alone):
            note_reading(part.notes, sheet)
            return part, None
        log = Log.of(part.notes, sheet, request, may_be_empty=not is_alone)
        part.extent = log.values.min(initial=math.inf), log.values.max(initial=-math.inf)
        part.is_ranked = bool(why_ranked(request, log.lack, part.extent))
        if reads_times and part.is_ranked:
            part.times = log.times(sheet, request)
    part.pair, part.lack = log.pairs[:1].ravel().tolist(), log.lack
    return part, log if part.size else None


def check_alike(first: Part, part: Part) -> None:
    """Refuse two parts, both with observations, whose columns or kinds of id differ."""
    if part.columns != first.columns:
        raise ValueError(
            f"{first.name} has the columns {listing(first.columns)}, but {part.name} has "
            f"{listing(part.columns)}; every file needs the same header, or --columns"
        )
    for name, ours, theirs in zip(first.columns, first.pair, part.pair, strict=False):
        if id_kind(ours) != id_kind(theirs):
            raise ValueError(
                f"column {name!r} has ids such as {ours!r} in {first.name}, but such as "
                f"{theirs!r} in {part.name}; save every file with the same types"
            )


def note_parts(notes: Notes, parts: list[Part]) -> Part:
    """Add the parts' summary to `notes`, and return the first with observations.

    That one's `extent` and `times` are then the whole log's.
    """
    if not (filled := [part for part in parts if part.size]):
        raise ValueError(f"none of the {len(parts):,} files has an observation")
    for part in filled:
        check_alike(filled[0], part)
    for part in parts:
        for message, category in part.warnings:
            warn(message if len(parts) == 1 else f"{part.name}: {message}", category)
    if len(parts) == 1:
        notes.lines += parts[0].notes.lines
        notes.facts |= parts[0].notes.facts
    else:
        _note_several(notes, parts)
        notes.facts["columns"] = filled[0].columns
    lows, highs = zip(*(part.extent for part in filled), strict=True)
    return replace(filled[0], extent=(min(lows), max(highs)), times=_joined_times(filled))


def _joined_times(parts: list[Part]) -> EventTimes | None:
    if not (found := [part.times for part in parts if part.times]):
        return None
    if len(found) < len(parts):
        # A file whose values vary was not asked for any, and the log is then not ranked.
        for name in [part.name for part in parts if part.is_ranked and not part.times][:1]:
            warn(f"{name} has no times, so the log is ranked without any", UserWarning)
        return None
    return found[0]._replace(values=np.concatenate([own.values for own in found]))


def _note_several(notes: Notes, parts: list[Part]) -> None:
    facts, spellings = [part.notes.facts for part in parts], Counter[str]()
    for own in facts:
        spellings.update(own.get("gap_spellings", {}))
    for total in "values", "skipped":
        notes.facts[total] = sum(own.get(total, 0) for own in facts)
    notes.facts |= {"inputs": [own["input"] for own in facts], "gap_spellings": dict(spellings)}
    rows = counted(sum(own["input"]["rows"] for own in facts), "row")
    formats = "; ".join(dict.fromkeys(part.format for part in parts))
    notes.lines.append(f"read {rows} of {len(parts):,} files: {formats}")
    remarks = [f"in {part.name}, {line}" for part in parts for line in part.notes.lines[1:]]
    notes.lines += remarks[:_MOST_REMARKS]
    if more := len(remarks[_MOST_REMARKS:]):
        notes.lines.append(f"left out {counted(more, 'more such remark')}; see --json")
