"""A file with a row added for each step that its series lack."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...files.formats.grid import Change
from ...files.formats.labelled import PROGRAMS
from ...files.precision import Precision
from ...files.reading import ALIGNED
from ...files.sheet import Sheet
from ...files.summaries import drop_summaries
from ...files.writing import Target
from ...tables.text.notation import Notation
from ...tables.time.absent import AbsentRows, is_constant
from ...tables.time.noticing import series_labels
from ...tables.time.order import RowOrder


def add_rows(sheet: Sheet, order: RowOrder | None, modelled: list[int], output: Path) -> Sheet:
    """Return the longer sheet. A new row has its time, what its series always has, and gaps."""
    if order is None or not order.times:
        raise ValueError("--add-rows needs a column of times, and none is in use; see --time")
    stamps = order.reading.stamps
    labels = series_labels(sheet, order.groups)
    absent = AbsentRows.find(stamps, labels, order.clock)
    if not len(absent.models):
        return sheet
    gap = "NA" if sheet.grid.facts.get("separator") == ALIGNED else None
    positions = np.flatnonzero(absent.is_new)
    cells = {at: absent.spell(sheet, at, stamps) for at in order.times}
    for at, column in enumerate(sheet.columns):
        if at not in (*cells, *order.groups) and (
            at in modelled or not is_constant(sheet, at, labels)
        ):
            cells[at] = pa.array([gap] * len(positions), column.type)
    if sheet.grid.kind == "xlsx" or sheet.grid.kind in PROGRAMS:
        sheet = _as_text_file(sheet, output)
    longer = _read_again(sheet, sheet.grid.repeat_rows(sheet.body, absent.sources), len(positions))
    unused = 0.0 * positions, Precision(Notation())
    changes = [Change(at, positions, *unused, levels=own) for at, own in cells.items()]
    body = drop_summaries(longer).body
    return _read_again(longer, longer.grid.edited(body, None, changes), 0)


def _read_again(sheet: Sheet, data: bytes, added: int) -> Sheet:
    last = sheet.reading.last_row
    reading = replace(sheet.reading, last_row=last and last + added)
    return Sheet.read(replace(sheet.source, data=data), reading, wide=True)


def _as_text_file(sheet: Sheet, output: Path) -> Sheet:
    if Target(output, sheet.grid.kind).kind in ("xlsx", "dta", "sav"):
        raise ValueError(
            "--add-rows cannot move the rows of such a file; name the output .csv or .parquet"
        )
    data = Target(Path(".csv")).new_table(sheet.names, sheet.columns, sheet.has_header)
    reading = replace(
        sheet.reading, sheet=None, first_row=None, last_row=None, header=sheet.has_header
    )
    return Sheet.read(replace(sheet.source, suffix=".csv", data=data), reading, wide=True)
