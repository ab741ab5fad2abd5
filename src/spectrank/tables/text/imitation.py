"""Writing new times in whatever form a column's own are written."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from ...checks import Floats, Integers

_SAMPLE = 400  # Rows from which the form of a text is learned.
_TOKENS = re.compile(r"(\d+|[^\W\d_]+)")
_PADDED = "%Y %m %d %H %M %S %y %I %j %G %V %u %H%M %Y%m %Y%m%d %H%M%S %Y%m%d%H %Y%m%d%H%M"


def _unpad(code: str) -> Callable[[datetime], str]:
    return lambda moment: str(int(moment.strftime(code)))


def _in_case(code: str, case: Callable[[str], str]) -> Callable[[datetime], str]:
    return lambda moment: case(moment.strftime(code))


_FIELDS: list[Callable[[datetime], str]] = [
    *(_in_case(code, str) for code in [*_PADDED.split(), "%Y%m%d%H%M%S"]),
    *(_unpad(code) for code in ("%m", "%d", "%H", "%M", "%S", "%y", "%I", "%j", "%H%M")),
    *(
        _in_case(x, case)
        for x in ("%b", "%B", "%a", "%A", "%p")
        for case in (str, str.upper, str.lower)
    ),
    lambda moment: str((moment.month + 2) // 3),
]


def imitate_times(texts: Any, local: Floats, models: Integers, new: Floats) -> list[str]:
    """Write `new` times as the `texts` of their `models` are, with each field that they show.

    `local` has the wall-clock time of each text, in seconds from 1970.
    """

    def to_moments(seconds: Floats) -> list[datetime]:
        return [
            datetime.fromisoformat("1970-01-01") + timedelta(seconds=x) for x in seconds.tolist()
        ]

    dated = np.flatnonzero(~np.isnan(local))
    rows = np.random.default_rng(0).permutation(dated)[:_SAMPLE]
    examples = [_TOKENS.split(text) for text in texts.take(rows).to_pylist()]
    moments = to_moments(local[rows])
    fields = dict[int, dict[int, Callable[[datetime], str]]]()
    written = []
    for text, moment in zip(texts.take(models).to_pylist(), to_moments(new), strict=True):
        tokens = _TOKENS.split(text)
        if len(tokens) not in fields:
            fields[len(tokens)] = _find_fields(examples, moments, len(tokens))
        for at, field in fields[len(tokens)].items():
            tokens[at] = field(moment)
        written.append("".join(tokens))
    return written


def _find_fields(
    examples: Sequence[list[str]], moments: Sequence[datetime], length: int
) -> dict[int, Callable[[datetime], str]]:
    """Return what writes each token of the examples of one `length`, unless it is no field."""
    pairs = [pair for pair in zip(examples, moments, strict=True) if len(pair[0]) == length]
    found = dict[int, Callable[[datetime], str]]()
    for at in range(1, length * bool(pairs), 2):
        fitting = (x for x in _FIELDS if all(x(moment) == tokens[at] for tokens, moment in pairs))
        if field := next((x for x in fitting if x not in found.values()), None):
            found[at] = field
    return found
