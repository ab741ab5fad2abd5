"""A user's statements about a file. Whatever is None is worked out from its content."""

from dataclasses import dataclass, field

from .limits import Limits

USUAL_GAPS = (
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "#null!", "none", "missing"),
    *("\\n", "?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
"""These spell a missing number, in lower case. They never apply to an id or to text."""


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
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise ValueError(f"--separator must be one ASCII character, or 'tab'; got {mark!r}")

    @property
    def gaps(self) -> frozenset[str]:
        """Return every spelling of a gap, in lower case."""
        own = (word.strip().lower() for word in self.missing)
        return frozenset(["", *own, *(USUAL_GAPS if self.usual_missing else ())])
