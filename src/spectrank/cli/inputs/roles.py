"""The roles of a sheet's columns under the options, and the faults to name among them."""

import csv
import re
from collections import defaultdict
from functools import partial

import numpy as np

from ...checks import Floats
from ...errors import warn
from ...files.categories import SheetRoles, read_levels
from ...files.sheet import Sheet
from ...tables.kinds import Kind, named_kind
from ...tables.markers import isolated_values
from ...tables.roles.finding import Reason, find_roles
from ...tables.roles.remarks import read_remarks
from ...wording import listing
from ..options import ColumnOptions

_KIND = re.compile(r"(.+?)=\s*(?:(?i:ordered):(.+)|([\w ]+(?::\s*[\d.]+)?))", re.DOTALL)
_MOST_WARNINGS = 8


def table_roles(sheet: Sheet, options: ColumnOptions, needs_numbers: bool = True) -> SheetRoles:
    """Return the columns' roles, and refuse any numeric one that has a word in it."""
    declared, used = _declared(sheet, options), sheet.positions(*options.use or ())
    if not len(sheet):
        raise ValueError(f"{sheet.name} has no rows under its header")
    stated = {at: why for at in range(len(sheet.names)) if (why := _stated_reason(sheet, at))}
    if options.only:
        others = set(range(len(sheet.names))) - set(sheet.positions(*options.only))
        stated |= dict.fromkeys(others, Reason.UNSELECTED)
    roles = find_roles(sheet, partial(read_levels, sheet), declared, stated, used)
    roles = read_remarks(sheet, roles)
    check_numbers(sheet, roles, "leave the column alone with --ignore {name!r}")
    for at in (at for at, parsed in roles.modelled.items() if np.isnan(parsed.values).all()):
        raise ValueError(f"{sheet.name}, column {sheet.names[at]!r}: it has no number to go by")
    if not roles.modelled and (needs_numbers or not roles.categories):
        remedy = "leave out --no-categories" if roles.categories else "model an id with --use"
        raise ValueError(
            f"{sheet.name}, read as {sheet.grid.description}, has no numeric column among "
            f"{listing(sheet.names)}; check --separator, or {remedy}"
        )
    if roles.modelled:
        _warn_of_totals(sheet, [parsed.values for parsed in roles.modelled.values()])
    return roles


def check_numbers(sheet: Sheet, roles: SheetRoles, remedy: str) -> None:
    """Refuse a word among numbers, with a `remedy` for its column's name, and warn of markers."""
    for at, parsed in roles.modelled.items():
        sheet.checked(at, parsed, remedy.format(name=sheet.names[at]))
    warn_of_markers({sheet.names[at]: parsed.values for at, parsed in roles.modelled.items()})


def _declared(sheet: Sheet, options: ColumnOptions) -> dict[int, Kind]:
    ignored, kinds = set(sheet.positions(*options.ignore or ())), dict[int, Kind]()
    for at in ignored & set(sheet.positions(*options.use or ())):
        raise ValueError(f"column {sheet.names[at]!r} is given to both --use and --ignore")
    for text in options.kind or ():
        if not (match := _KIND.fullmatch(text)):
            raise ValueError(f"--kind takes COLUMN=KIND, as in region=category; got {text!r}")
        name, levels, word = match.groups()
        kind = named_kind(next(csv.reader([levels])) if levels else word, f"the --kind of {name!r}")
        for at in sheet.positions(name):
            if kinds.setdefault(at, kind) != kind or (at in ignored and kind != Kind()):
                raise ValueError(
                    f"column {sheet.names[at]!r} is given two kinds, by --kind or --ignore"
                )
    return dict.fromkeys(ignored, Kind()) | kinds


def _stated_reason(sheet: Sheet, at: int) -> Reason | None:
    """Return what the file itself says that a column is, if that is no measurement."""
    if at in sheet.aside:
        return Reason.BESIDE
    if sheet.names[at] in sheet.grid.index:
        return Reason.IDS
    if sheet.names[at] in sheet.grid.categories:
        return Reason.TEXT
    if 2 * np.count_nonzero(sheet.grid.formulas(at, sheet.body.rows)) > len(sheet):
        return Reason.FORMULAS  # What they show may itself rest on a gap.
    return None


def _warn_of_totals(sheet: Sheet, columns: list[Floats]) -> None:
    """Warn of a last row of totals that was not passed over, as none is in Parquet."""
    if len(sheet) < 5 or sheet.reading.last_row:
        return
    lasts, sums = np.array([(values[-1], np.nansum(values[:-1])) for values in columns]).T
    if np.count_nonzero(np.isclose(lasts, sums, 1e-3, 0) & (sums != 0)) > max(len(columns) / 2, 1):
        above, last = sheet.row_numbers[-2:]
        remedy = f"leave it out with --last-row {above}"
        warn(f"row {last} looks like the totals of the rows above it; {remedy}", UserWarning)


def warn_of_markers(columns: dict[str, Floats]) -> None:
    """Warn of values such as -999 or -200, which may mark gaps."""
    holders = defaultdict(list)
    for name, values in columns.items():
        for marker in isolated_values(values):
            holders[marker + 0].append(name)
    for marker, names in list(holders.items())[:_MOST_WARNINGS]:
        problem = f"column {listing(names)} holds {marker:.10g}, far from its other values"
        remedy = (
            f"--missing {marker:.10g}, or for one column --missing {f'{names[0]}={marker:.10g}'!r}"
        )
        warn(f"{problem}; if that marks a gap, pass {remedy}", UserWarning)
