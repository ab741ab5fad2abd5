"""Finding a file's data, as the first run of rows that split alike and have like figures."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice, pairwise, takewhile
from typing import Any

from .reading import Reading
from .rows import MOST_COLUMNS, WORD, JudgedRow, Pattern, judge_row

HEAD_ROWS = 200  # These are examined first, and most files show their table there.
_DEEPEST, _MOST_JUDGED = 5000, 200_000  # Rows and cells that are examined otherwise.
_FEW, _MANY = 3, 10  # Rows.


class Likeness(IntEnum):
    """How much a run looks like data, and not like what is written above that."""

    WORDS = 0
    SENTENCES = 1  # Fewer figures than words, between spaces.
    PAIRS = 2  # A name and a value, as an export's details have.
    TABLE = 3


@dataclass(frozen=True, eq=False)
class LikeRows:
    """Some like rows, from `start` up to `stop` among the rows of a `head` that are not empty.

    The `dialect` is whatever has split them, and `is_aligned` says that it goes by spaces.
    """

    head: list[JudgedRow]
    start: int
    stop: int
    dialect: Any
    is_aligned: bool

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def rows(self) -> list[JudgedRow]:
        return self.head[self.start : self.stop]

    @property
    def first(self) -> JudgedRow:
        return self.head[self.start]

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern.of(self.rows)

    @cached_property
    def likeness(self) -> Likeness:
        figures, used = len(self.pattern.figures), len(self.pattern.common)
        if not any(row.numbers for row in self.rows):
            return Likeness.WORDS
        if self.is_aligned and 2 * figures <= used:
            return Likeness.SENTENCES
        return Likeness.PAIRS if figures < 2 and used < 3 else Likeness.TABLE

    @property
    def has_measurements(self) -> bool:
        """This says whether it is a table whose numbers vary, unlike those of a list of series."""
        numbers = {pair for row in self.rows for pair in row.numbers.items()}
        varies = len(numbers) > len(dict(numbers))
        return varies and len(self) >= _FEW and self.likeness == Likeness.TABLE

    @property
    def split(self) -> tuple[Hashable, int]:
        """This is its dialect and its width."""
        return self.dialect, len(self.first.cells)

    @property
    def is_unsplit(self) -> bool:
        """This says whether it is lines of text, as any table is under a wrong separator."""
        return self.split[1] == 1 and not (self.likeness or self.is_heading)

    @property
    def is_heading(self) -> bool:
        """This says whether it is one row above numbers that split alike, as a header is."""
        below = self.head[self.stop : self.stop + 1]
        return len(self) == 1 and any(x.numbers and len(x.cells) == self.split[1] for x in below)

    @property
    def is_headed(self) -> bool:
        """This says whether a header stands right above it."""
        above = self.head[max(self.start - 1, 0) : self.start]
        return any(len(row.cells) == self.split[1] and self.pattern.is_header(row) for row in above)

    def precedes(self, other: "LikeRows") -> bool:
        return self.head[self.stop - 1].at < other.first.at

    def introduces(self, later: "LikeRows") -> bool:
        """Say whether it is prose or details, above a run that is more like data."""
        enough = min(len(self), _MANY if self.is_headed else _FEW)
        if later.likeness <= self.likeness or len(later) < enough or not self.precedes(later):
            return False
        is_alike = (self.split, self.pattern.common) == (later.split, later.pattern.common)
        return not (is_alike or self.is_heading)

    def stands_before(self, later: "LikeRows") -> bool:
        """Say whether it is a table in its own right, above a run that is longer."""
        if self.likeness < max(later.likeness, Likeness.PAIRS) or not self.precedes(later):
            return False
        is_wide = len(self.pattern.common) > 2
        if len(self) < _MANY and not (len(self) > 1 and self.is_headed and is_wide):
            return False
        between = takewhile(lambda row: row.at <= later.first.at, self.head[self.stop - 1 :])
        breaks = (b.at > a.at + 1 or len(a.cells) != len(b.cells) for a, b in pairwise(between))
        return self.likeness > later.likeness or any(breaks)


def list_runs(
    texts: Iterable[list[str]],
    reading: Reading,
    comments: int = 0,
    dialect: Any = None,
    is_aligned: bool = False,
) -> list[LikeRows]:
    """Return the runs among a file's first rows. The opening `comments` are in none."""
    first, gaps = max((reading.first_row or 1) - 1, comments), reading.gaps
    head = [
        judge_row(at, cells, gaps)
        for at, cells in enumerate(islice(texts, reading.last_row))
        if "".join(cells).strip() and not _DEEPEST <= at < first - HEAD_ROWS
    ]
    starts = list[int]()
    kinds = dict[int, str]()
    for k, row in enumerate(head):
        shared = [(kinds[at], kind) for at, kind in row.kinds.items() if at in kinds]
        agreement = sum(-1 if old != new else old != WORD for old, new in shared)
        if starts and len(row.cells) == len(head[k - 1].cells) and agreement >= 0:
            kinds |= row.kinds
        elif row.at >= first:
            starts.append(k)
            kinds = dict(row.kinds)
    return [LikeRows(head, *ends, dialect, is_aligned) for ends in pairwise([*starts, len(head)])]


def find_data(read_runs: Callable[[int], tuple[list[LikeRows], bool]]) -> LikeRows | None:
    """Return the run that shows what the table is like, if there are any rows.

    `read_runs` gives those among so many rows, under each dialect in order of preference, and
    whether the table may lie deeper.
    """
    runs, may_be_deeper = read_runs(HEAD_ROWS)
    is_found = any(len(run) >= 2 * _MANY and run.likeness == Likeness.TABLE for run in runs)
    if may_be_deeper and not is_found:
        width = min(max((run.split[1] for run in runs), default=1), MOST_COLUMNS)
        runs = read_runs(min(_DEEPEST, _MOST_JUDGED // width))[0]
    # If any run of some likeness and length lies below another, the lowest such one does.
    lasts = {(x.likeness, min(len(x), _MANY)): x for x in sorted(runs, key=lambda x: x.first.at)}
    runs = [run for run in runs if not any(map(run.introduces, lasts.values()))]
    if any(run.likeness and len(run) > 1 for run in runs):
        runs = [run for run in runs if not run.is_unsplit]
    found = None
    while runs:
        found = _choose_longest(runs)
        runs = [run for run in runs if run.stands_before(found)]
    return found


def _choose_longest(runs: Sequence[LikeRows]) -> LikeRows:
    """Return the longest of those runs that split as most rows do."""
    alike = defaultdict(list)
    counts = defaultdict[Hashable, float](float)
    for run in runs:
        alike[run.split].append(run)
        counts[run.split] += len(run) / (1 + run.is_unsplit)
    longest = [
        max(own, key=lambda run: len(run) * (_MANY if run.pattern.figures else 1))
        for own in alike.values()
    ]
    # Decimal commas split every row alike too, but they leave fewer whole figures.
    return max(longest, key=lambda x: (counts[x.split], len(x.pattern.figures) / x.split[1]))
