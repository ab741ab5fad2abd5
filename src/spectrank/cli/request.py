"""The options once parsed: the model's settings, and the files that `fill` writes."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import checks
from ..files.source import STANDARD_STREAM, format_suffix
from ..files.writing import Target
from ..kernels.devices import device_namespace
from ..selection.likelihoods import LOSS_NAMES
from ..wording import counted
from .job import Job
from .options import ColumnOptions, GapOptions, RankOptions, TimeOptions

Span = tuple[float, float]
OPEN: Span = -math.inf, math.inf
FOR_VALUES = "--no-rank, --penalty, --loss, --max-rank, --bounds, --weights or --checkpoint"


@dataclass(frozen=True)
class Request:
    """The model's settings and the choice of columns, as given on the command line."""

    penalty: str
    seed: int
    max_rank: int | None
    device: str
    bounds: Sequence[str]
    loss: str = "auto"
    columns: tuple[str, ...] | None = None
    weights: str | None = None
    roles: ColumnOptions = field(default_factory=ColumnOptions)
    categories: bool = False
    time: TimeOptions = field(default_factory=TimeOptions)
    ranking: RankOptions = field(default_factory=RankOptions)
    gaps: GapOptions = field(default_factory=GapOptions)

    def __post_init__(self) -> None:
        device_namespace(self.device)  # Before a large file is read.
        checks.choice("--loss", self.loss.lower(), LOSS_NAMES)
        if self.time.time and not self.allows_time:
            raise ValueError("--time does not go with --no-time, --penalty, --loss or --max-rank")
        if self.time.group and not self.allows_clusters:
            raise ValueError("--group does not go with --no-group, --penalty or --max-rank")
        if self.ranking.pairs and (self.columns or self.ranking.liked is not None):
            raise ValueError("--pairs leaves the values out; for them, give --columns alone")
        if self.asks_to_rank and not self.allows_ranking:
            raise ValueError(f"--rank, --liked and --pairs do not go with {FOR_VALUES}")

    @property
    def _is_default(self) -> bool:
        given = self.penalty.lower(), self.loss.lower(), self.max_rank
        return given == ("auto", "auto", None)

    @property
    def asks_to_rank(self) -> bool:
        return bool(self.ranking.rank or self.ranking.pairs) or self.ranking.liked is not None

    @property
    def allows_ranking(self) -> bool:
        """This says whether the options leave room for a ranker, which has no settings."""
        is_plain = self._is_default and not self.bounds and self.weights is None
        return is_plain and self.ranking.rank is not False

    @property
    def allows_time(self) -> bool:
        """This says whether the options leave room for a model in time, which has no settings."""
        return self._is_default and not self.time.no_time

    @property
    def allows_clusters(self) -> bool:
        """This says whether the options leave room for clusters, which no low rank knows of."""
        return self.penalty.lower() == "auto" and self.max_rank is None and not self.time.no_group

    def refuse_settings(self) -> None:
        """Refuse any option that only a fit could follow."""
        given = {
            "--penalty, --loss or --max-rank": not self._is_default,
            "--bounds": self.bounds,
            "--kind, --use, --only or --ignore": any(
                self.roles._replace(limit=None, gaps_are_low=False)
            ),
            "--time, --group, --no-time or --no-group": any(self.time._replace(day_first=None)),
            "--no-rules": self.gaps.no_rules,
        }
        for options in (options for options, is_given in given.items() if is_given):
            raise ValueError(f"--model is already fitted, so it does not go with {options}")

    def note_cpu_only(self, job: Job, model: str) -> None:
        """Say, if a GPU was asked for, that a `model` has no use for one."""
        if self.device != "cpu":
            job.lines.append(f"fitted on the CPU, since {model} has no path for a GPU")

    @property
    def settings(self) -> dict[str, Any]:
        """These are the arguments that every estimator takes."""
        return {
            "penalty": self.penalty,
            "loss": self.loss,
            "random_state": self.seed,
            "device": self.device,
        }

    def spans(self) -> dict[str, Span]:
        """Return the bounds by column, with those for every column under the empty name."""
        spans = {}
        for text in self.bounds:
            name, _, span = text.rpartition("=")
            try:
                low, high = span.split(":")
                spans[name] = float(low or "-inf"), float(high or "inf")
            except ValueError:
                raise ValueError(
                    f"--bounds takes LOW:HIGH or COLUMN=LOW:HIGH, as in 0:5 or age=0:; got {text!r}"
                ) from None
            if not spans[name][0] <= spans[name][1]:
                raise ValueError(f"--bounds {text} leaves no room")
        return spans

    def span(self, what: str) -> Span:
        """Return the one pair of bounds for data, called `what`, that have no columns to name."""
        spans = self.spans()
        if self.roles.kind or self.roles.limit or self.roles.gaps_are_low:
            raise ValueError(f"--kind, --limit and --gaps-are-low apply to a table, not {what}")
        if self.time.time or self.time.group:
            raise ValueError(f"--time and --group apply to a table, not {what}")
        if any(self.gaps):
            in_time = "--max-gap, --no-extrapolate, --add-rows"
            flags = f"--predictor, --fill-skipped, {in_time} and --no-rules"
            raise ValueError(f"{flags} apply to a table, not {what}")
        if any(self.roles) or spans.keys() - {""}:
            raise ValueError(
                f"--only, --ignore, --use and a column's --bounds apply to a table, not {what}"
            )
        return spans.get("", OPEN)


def check_interval(level: float | None) -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError(f"--interval must lie between 0 and 1, as in 0.9 for 90%; got {level:g}")


class FillOutputs:
    """The filled file and its companions, which are all checked before the fit."""

    def __init__(
        self,
        job: Job,
        source: Path,
        output: Path | None,
        report: Path | None,
        level: float | None,
        imputations: int,
        long: Path | None,
        decimals: int | None,
        errors: Path | None,
        flags: Path | None,
        saved: Path | None,
        model: Path | None,
    ) -> None:
        if model and (saved or report):
            raise ValueError("--save-model and --report need a fit, and --model makes none")
        check_interval(level)
        if long and not imputations:
            raise ValueError("--long holds the imputations; say how many with --imputations")
        self.imputations, self.long = imputations, None if long is None else Target(long)
        self.main, self.report = job.claim_main(output, keep=[errors, model]), report
        self.level, self.decimals = level, decimals
        self.flags = None if flags is None else Target(flags)
        self.model = saved
        self.ends = [self._beside(tag) for tag in ("low", "high") if level]
        self.draws = [self._beside(str(number + 1)) for number in range(0 if long else imputations)]
        for path in report, long, flags, saved, *self.ends, *self.draws:
            job.claim(path, keep=[source, errors, model])

    def _beside(self, tag: str) -> Path:
        if self.main == STANDARD_STREAM:
            raise ValueError(
                "--interval and --imputations write more files; name the first with -o"
            )
        name = self.main.name
        cut = len(name.lower().removesuffix(".gz")) - len(format_suffix(self.main))
        return self.main.with_name(f"{name[:cut]}-{tag}{name[cut:]}")

    def write(
        self,
        job: Job,
        filled: Any,
        content: Callable[..., bytes],
        intervals: Callable[[float], tuple[Any, Any]],
        draw: Callable[[int], Iterable[Any]] | None = None,
    ) -> None:
        """Write the fills, any intervals, and any imputations that have files of their own.

        `content` makes a file from values and the way to round them: down (-1), to the nearest (0)
        or up (1). `intervals` takes a level, and `draw` a number of imputations.
        """

        def save(path: Path, values: Any, way: int = 0) -> None:
            with job.timing("write"):
                made = content(values, way)
            job.write(path, made)

        save(self.main, filled)
        if self.level:
            low, high = intervals(self.level)
            low_path, high_path = self.ends
            save(low_path, low, -1)
            save(high_path, high, 1)
            job.lines.append(f"wrote {100 * self.level:g}% intervals to {low_path} and {high_path}")
        if self.draws and draw:
            for path, drawn in zip(self.draws, draw(len(self.draws)), strict=True):
                save(path, drawn)
            count = counted(len(self.draws), "random imputation")
            job.lines.append(f"wrote {count}, from {self.draws[0]} on")
