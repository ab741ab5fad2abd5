"""Cells that give a limit in place of a number, such as <0.5, or only say that there is one."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...checks import Floats, Mask
from .notation import read_either_way, read_number, without_comparison
from .parsing import Parsed

_UNDETECTED = re.compile(
    r"n[./]?d\.?|b\.?d\.?l\.?|b[lq]{2}|bloq|no[nt][- ]?detect(ed)?|undetected"
    r"|([<≤]=?|below)\s*(the )?(l?lo[dqr]|[mi]?dl|m?rl|pql|nwg|bg|detection( limit)?)",
    re.IGNORECASE,
)


class Detections(NamedTuple):
    """A column's limits: low and high `ends`, or infinities, and the cells that lack a number."""

    ends: Floats
    is_unstated: Mask

    @classmethod
    def none(cls, count: int) -> "Detections":
        """Return those of so many cells that have no limit."""
        return cls(np.tile([[-np.inf], [np.inf]], count), np.zeros(count, bool))

    @staticmethod
    def ends_of(sign: str, numbers: Floats) -> Floats:
        """Return the ends that a `sign` gives some `numbers`. A strict one lies just inside."""
        far = np.full(numbers.shape, -np.inf if sign[0] == "<" else np.inf)
        near = numbers if sign.endswith("=") else np.nextafter(numbers, far)
        return np.sort([far, near], axis=0)

    @property
    def cells(self) -> Mask:
        return self.is_unstated | np.isfinite(self.ends).any(axis=0)


def is_limit(text: str) -> bool:
    """Say whether a cell stands for a measurement beyond a limit."""
    sign, rest = without_comparison(text)
    return bool((sign and read_either_way(rest)) or _UNDETECTED.fullmatch(text))


def with_limits(cells: Any, parsed: Parsed) -> tuple[Parsed, Detections | None]:
    """Take the limits out of a parsed column's words."""
    if not len(rows := np.flatnonzero(parsed.words)):
        return parsed, None
    coded = pc.dictionary_encode(pc.utf8_trim_whitespace(cells.take(rows)))
    notation = parsed.notation
    units = [("", ""), tuple(map(str.strip, notation.unit))]
    table = np.tile([-np.inf, np.inf, 0], (len(coded.dictionary), 1))
    for entry, text in zip(table, coded.dictionary.to_pylist(), strict=True):
        sign, rest = without_comparison(text)
        number = read_number(rest, notation.decimal) if sign else None
        if number and tuple(map(str.strip, number.unit)) in units:
            entry[:2] = Detections.ends_of(sign, np.array(number.value))
        entry[2] = bool(_UNDETECTED.fullmatch(text))
    found = np.tile([[-np.inf], [np.inf], [0]], len(parsed.words))
    found[:, rows] = table[coded.indices.to_numpy()].T
    if not (detections := Detections(found[:2], found[2] > 0)).cells.any():
        return parsed, None
    counts = pc.value_counts(pc.utf8_trim_whitespace(cells.filter(detections.cells))).to_pylist()
    spellings = parsed.spellings + Counter({item["values"]: item["counts"] for item in counts})
    return replace(parsed, words=parsed.words & ~detections.cells, spellings=spellings), detections
