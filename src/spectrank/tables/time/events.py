"""The times of a log's events, as a caller gives them."""

from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from ... import checks
from ...checks import Floats
from ...wording import counted
from ..native.columns import FrameColumns
from .stamps import read_stamps


def event_times(times: Any, count: int) -> Floats:
    """Return a number for each of `count` pairs. Dates, as such or as text, become seconds."""
    series = nw.from_native(times, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        series = np.asanyarray(times)
    if series.shape != (count,):
        raise ValueError(f"times must have one time for each of the {counted(count, 'pair')}")
    if isinstance(series, np.ndarray):
        if not count or series.dtype.kind in "iuf":
            return checks.finite_vector("times", series)
        if series.dtype.kind in "mM":  # Arrow knows no unit above a second.
            series = series.astype(np.result_type(series.dtype, f"{series.dtype.kind}8[s]"))
        series = nw.from_native(pa.chunked_array([pa.array(series)]), series_only=True)
    reading = read_stamps(FrameColumns(["times"], [series]), [0], None)
    if reading.doubt:
        raise ValueError(
            f"the dates in {reading.doubt} could have the day or the month first; convert them"
        )
    return reading.stamps.values
