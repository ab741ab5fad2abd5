"""A user's statements about a file. Whatever is None is worked out from its content."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..tables.text.usual_gaps import USUAL_GAPS
from .limits import Limits

ALIGNED = "spaces"
"""This is the separator of columns that are aligned by any number of spaces."""


@dataclass(frozen=True)
class Reading:
    """The options for reading a file. Rows are numbered from 1, as in a spreadsheet."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    first_row: int | None = None
    last_row: int | None = None
    pad: bool = False
    missing: tuple[str, ...] = ()
    usual_missing: bool = True
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', got {self.decimal!r}")
        mark = self.separator
        if mark is not None and not re.fullmatch(
            r'[^"\r\n]|[^\w\s"]+|spaces', mark if mark.isascii() else ""
        ):
            kinds = "one ASCII character, some punctuation, 'tab' or 'spaces'"
            raise ValueError(f"--separator must be {kinds}; got {mark!r}")

    def gaps_with(self, markers: Iterable[str]) -> frozenset[str]:
        """Return the spellings of a gap, in lower case, where these `markers` are given."""
        own = (word.strip().lower() for word in markers)
        return frozenset(["", *own, *(USUAL_GAPS if self.usual_missing else ())])

    @property
    def gaps(self) -> frozenset[str]:
        """These are the spellings before the columns are known, with any word of COLUMN=WORD."""
        words = (marker.partition("=")[2] for marker in self.missing)
        return self.gaps_with([*self.missing, *(x for x in words if not re.search(r"\d", x))])
