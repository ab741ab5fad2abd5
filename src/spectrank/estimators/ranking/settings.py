"""The settings of a ranker, and the values that tuning may give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...solvers.ranking.low_rank import USUAL_RANK
from ...storage.records import stored


@stored(
    "filter_settings",
    "a b g ridge weak rank rest negatives fade order reach trend span repeat lapse",
)
@dataclass(frozen=True)
class FilterSettings:
    """How a row's events become scores.

    Attributes:
        a, b, g, ridge: Those of `solvers.ranking.filter`.
        weak: The size of a weak choice.
        rank, rest, negatives: Those of `solvers.ranking.low_rank`. The exact filter has no rank.
        fade: The rate, for each step, at which the filter forgets a choice.
        order: The weight of transitions.
        reach: The number of steps over which those fall by a factor of e.
        trend: The power of a column's recent gain in popularity.
        span: The share of the log's events that counts as recent.
        repeat: What each of a row's own choices adds to that column's score.
        lapse: The rate, for each step, at which that fades.
    """

    a: float = 0.25
    b: float = 0.0
    g: float = -0.1
    ridge: float = 2.0
    weak: float = 1.0
    rank: int | None = None
    rest: float = 0.0
    negatives: float = 0.0
    fade: float = 0.0
    order: float = 0.0
    reach: float = 4.0
    trend: float = 0.0
    span: float = 0.1
    repeat: float = 0.0
    lapse: float = 0.0

    @property
    def timeless(self) -> "FilterSettings":
        return replace(self, fade=0.0, order=0.0, trend=0.0, lapse=0.0)

    def with_filter_of(self, other: "FilterSettings") -> "FilterSettings":
        """Return these settings with another's form of filter."""
        names = "a", "b", "g", "ridge", "rank", "rest", "negatives"
        return replace(self, **{name: getattr(other, name) for name in names})

    @property
    def words(self) -> str:
        parts = [f"a = {self.a:g}, b = {self.b:g}, g = {self.g:g}, ridge {self.ridge:.3g}"]
        optional = {
            f"links at {self.rest:g}": self.rest,
            f"negative ones at {self.negatives:g} of that": self.rest and self.negatives,
            f"weak choices at {self.weak:g}": self.weak < 1,
            f"choices fading by {self.fade:.2g} a step": self.fade,
            f"transitions at {self.order:g} over {self.reach:g} steps": self.order,
            f"the trend of the last {self.span:.0%} to the power {self.trend:g}": self.trend,
            f"repeats at {self.repeat:g}": self.repeat,
            f"fading by {self.lapse:.2g} a step": self.repeat and self.lapse,
        }
        return ", ".join(parts + [words for words, applies in optional.items() if applies])


Ladders = Mapping[str, Sequence[float]]
"""These are the values that each setting may take, in the order in which they are searched."""

_RIDGES = [2.0**k for k in range(-4, 9)]
_EMPHASES = [k / 10 for k in range(-4, 5)]
_POWERS = 0.0, 0.25, 0.5
_RATES = [0.0, *(2.0**k for k in range(-7, 2))]

WEAK: Ladders = {"weak": (0.1, 0.25, 0.4, 0.7, 1.0)}
EXACT: Ladders = {"b": _POWERS, "ridge": _RIDGES, "g": _EMPHASES, "a": _POWERS}
GAINS: Ladders = {"ridge": _RIDGES[::2], "g": _EMPHASES}
LINKS: Ladders = {"rest": (0.125, 0.25, 0.5, 1.0, 2.0, 4.0), "negatives": (0.0, 0.5, 1.0)}
RANKS: Ladders = {"rank": (4, 8, 16, 32, 64, 112, USUAL_RANK)}
SCALINGS: Ladders = {"b": (0.0, 0.25, 0.375, 0.5)}
HIGH_RANK = 256
UNLINKED_RANKS: Ladders = {"rank": (HIGH_RANK, 384)}
"""Without links, only more directions can take in more of the spectrum."""
TIME: Ladders = {
    "fade": _RATES,
    "order": (0.0, *(2.0**k for k in range(-5, 4))),
    "reach": (0.5, 1.5, 4.0, 12.0),
    "trend": (0.0, 0.25, 0.5, 0.75, 1.0, 1.5),
    "span": (0.01, 0.03, 0.1, 0.3),
}
TIME_ROUGHLY: Ladders = {name: TIME[name][::2] for name in ("fade", "order", "trend")}
MOST_REPEAT = 64.0  # Here a row's own counts decide, and the filter only breaks their ties.
REPEATS: Ladders = {"repeat": (0.0, *(4.0**k for k in range(-4, 3)), MOST_REPEAT)}
LAPSES: Ladders = {"lapse": _RATES}
