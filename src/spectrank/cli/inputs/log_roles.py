"""The columns of a log, as the options name them or as they are found, and the faults to name."""

import shlex
from collections.abc import Sequence

from ...files.sheet import Sheet
from ...tables.roles import logs
from ...wording import listing


def named_columns(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns given to --columns."""
    positions = list(map(sheet.position, names))
    if len(set(positions)) < len(names):
        raise ValueError(f"--columns names a column twice: {' '.join(names)}")
    return positions


def leading_columns(sheet: Sheet, roles: list[str]) -> list[int]:
    """Return the positions of the columns that may have these `roles`, and refuse too few."""
    if len(sheet.names) < len(roles):
        raise ValueError(
            f"{sheet.name} needs {len(roles)} columns ({', '.join(roles)}), but read as "
            f"{sheet.grid.description} it has only {listing(sheet.names)}"
        )
    return logs.leading_columns(sheet, len(roles))


def log_columns(sheet: Sheet) -> list[int]:
    """Return the positions of the row id, the column id and the value."""
    third = leading_columns(sheet, ["row id", "column id", "value"])[2]
    found = logs.log_columns(sheet)
    if found is None and (ids := logs.find_order_lines(sheet)):
        pair = shlex.join(sheet.names[at] for at in ids)
        raise ValueError(
            f"{sheet.name} seems to hold lines of orders; pass --pairs {pair} to rank what will be "
            f"bought, or --columns {pair} VALUE to predict a column"
        )
    if found is None:
        raise ValueError(
            f"the third column of {sheet.name}, {sheet.names[third]!r}, does not look like the "
            f"value; pass --columns ROW COLUMN VALUE, from {listing(sheet.names, 10)}, or --rank"
        )
    return found
