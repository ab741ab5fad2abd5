"""The ways in which people write a number: marks, signs, currencies and units."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_CURRENCY = "$€£¥₹₩₽"
_NARROW = {code + 0xFEE0: code for code in map(ord, "0123456789.,+-%")}


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    return re.compile(
        rf"""
        (?P<before>[-+({_MINUS}]?)
        (?P<prefix>(?:[A-Z]{{0,2}}[{_CURRENCY}]\s?)?)
        (?P<within>[-({_MINUS}]?)
        (?=[{decimal}]?\d)
        (?P<whole>
            [1-9]\d{{0,2}} (?P<group>[{group}\s'\u2019]) (?:\d{{2,3}}(?P=group))* \d{{3}} | \d*
        )
        (?:[{decimal}](?P<fraction>\d*))?
        (?P<exponent>(?:[eE][-+]?\d+)?)
        (?P<suffix>(?:\s?(?:[^\W\d_]|[%‰°℃℉{_CURRENCY}])(?:[^\W\d_]|[/%]){{0,7}})?)
        (?P<after>[-)]?)
        """,
        re.VERBOSE,
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_SIGNS = {0x2264: "<=", 0x2266: "<=", 0x2265: ">=", 0x2267: ">=", 0xFF1C: "<", 0xFF1E: ">"}
_COMPARISON = re.compile(rf"(=[<>]|[<>{''.join(map(chr, _SIGNS))}]=?)\s*")
_NEGATIVES = ("-", *_MINUS, "()")


class Written(NamedTuple):
    """A number, and how it was written. `signs` is the text before and after a negative one."""

    value: float
    unit: tuple[str, str]
    signs: tuple[str, str] | None
    thousands: str
    places: int
    exponent: str


def read_number(text: str, decimal: str) -> Written | None:
    """Parse a number with this decimal mark, or return None if the text is not one."""
    if not (match := _PATTERNS[decimal].fullmatch(text.translate(_NARROW))):
        return None
    before, prefix, within, whole, group, fraction, exponent, suffix, after = match.groups("")
    sign = before + within + after
    if sign not in ("", "+", *_NEGATIVES):
        return None
    size = float(f"{whole.replace(group, '')}.{fraction}{exponent}")
    signs = (before + within, after) if sign in _NEGATIVES else None
    value = -size if signs else size
    return Written(value, (prefix, suffix), signs, group, len(fraction), exponent[:1])


def without_comparison(text: str) -> tuple[str, str]:
    """Split off any leading <, <=, > or >=, however that is written."""
    if not (match := _COMPARISON.match(text)):
        return "", text
    sign = match[0].strip().translate(_SIGNS)
    return ("<" if "<" in sign else ">") + "=" * ("=" in sign), text[match.end() :]


def read_either_way(text: str) -> Written | None:
    """Parse with either decimal mark, to tell numbers from words before the mark is known."""
    return read_number(text, ".") or read_number(text, ",")


@dataclass(frozen=True)
class Notation:
    """A column's habits. `places` is None unless all its cells show the same number of them."""

    decimal: str = "."
    unit: tuple[str, str] = ("", "")
    signs: tuple[str, str] = ("-", "")
    thousands: str = ""
    places: int | None = None
    exponent: str = ""

    @classmethod
    def of(cls, numbers: list[Written], decimal: str, unit: tuple[str, str]) -> "Notation":
        places = {number.places for number in numbers}
        scientific = bool(numbers) and all(number.exponent for number in numbers)
        return cls(
            decimal,
            unit,
            next((number.signs for number in numbers if number.signs), cls.signs),
            max((number.thousands for number in numbers), default=""),
            places.pop() if len(places) == 1 else None,
            numbers[0].exponent if scientific else "",
        )

    def dressed(self, texts: list[str]) -> list[str]:
        """Rewrite numbers in this notation, from Python's with commas between any thousands."""
        if self.decimal != "." or self.thousands not in ("", ","):
            marks = {ord("."): self.decimal, ord(","): self.thousands}
            texts = [text.translate(marks) for text in texts]
        if (self.unit, self.signs) == (Notation.unit, Notation.signs):
            return texts
        (prefix, suffix), (before, after) = self.unit, self.signs
        head, tail = before + prefix, suffix + after
        return [head + t[1:] + tail if t[0] == "-" else prefix + t + suffix for t in texts]
