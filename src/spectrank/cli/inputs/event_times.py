"""When each line of a log happened."""

from typing import NamedTuple

from ...checks import Floats
from ...errors import warn
from ...files.sheet import Sheet
from ...tables.roles.logs import find_event_times
from ...tables.time.stamps import read_stamps
from ..options import TimeOptions
from .time_order import warn_of_doubtful_dates


class EventTimes(NamedTuple):
    """Each line's time, and the quoted names of the columns that they are from."""

    values: Floats
    source: str


def read_event_times(sheet: Sheet, taken: list[int], options: TimeOptions) -> EventTimes | None:
    """Read the columns that are named, or else any timestamps. `taken` starts with the two ids."""
    named = sheet.positions(*options.time or ())
    found = None if named else find_event_times(sheet, taken[:2], taken)
    if not (columns := named if found is None else [found]):
        return None
    try:
        reading = read_stamps(sheet, columns, options.day_first)
    except ValueError as error:
        if named:
            raise
        warn(f"{error}, so the log is ranked without its times", UserWarning)
        return None
    warn_of_doubtful_dates(reading)
    return EventTimes(reading.stamps.values, " and ".join(repr(sheet.names[k]) for k in columns))
