"""Options that several commands share, gathered into one argument for each group."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from ..files.limits import Limits
from ..files.reading import Reading

Output = Annotated[
    Path | None, Option("--output", "-o", help="The file to write, or - for standard output.")
]
Family = Annotated[
    str,
    Option(
        help="auto; a family to tune: trace, elastic_net, berhu or ksupport; or a mirror map: "
        "hypentropy or entropy."
    ),
]
LossName = Annotated[
    str, Option("--loss", metavar="NAME", help="auto, squared, robust, logistic or poisson.")
]
MaxRank = Annotated[int | None, Option(help="A limit on the rank.")]
Seed = Annotated[int, Option(min=0, help="Seeds the held-out split, the solver and any draws.")]
Device = Annotated[str, Option(help="cpu, or cuda for an NVIDIA card.")]
Unseen = Annotated[
    str | None, Option(help="For what the data cannot determine: warn, ignore, nan or error.")
]
Report = Annotated[
    Path | None, Option(help="Test the fit on hidden cells, and write this HTML page on it.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to leave alone. May be repeated.")
]
Use = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="A column to model, though it looks like an id. May be repeated."
    ),
]
Only = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Model these alone. Any COLUMN may be a pattern, as in 'LFQ*'."),
]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        metavar="COLUMN=KIND",
        help="number, positive, count, angle[:PERIOD], category, ordered, "
        "ordered:LOW,MIDDLE,HIGH, id or ignore, in place of what is detected. May be repeated.",
    ),
]
Limit = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMN=]VALUE",
        help="The detection limit behind cells such as ND, <LOD and BDL. May be repeated.",
    ),
]
GapsAreLow = Annotated[
    bool, Option("--gaps-are-low", help="Gaps are values too low to detect, at an unknown limit.")
]
Bounds = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMN=]LOW:HIGH",
        help="Limits on the values, such as 0: or age=0:120. May be repeated.",
    ),
]
LogColumns = Annotated[
    tuple[str, str, str] | None,
    Option(metavar="ROW COLUMN VALUE", help="A log's columns, if not the first three."),
]
PairColumns = Annotated[
    tuple[str, str] | None,
    Option(metavar="ROW COLUMN", help="Of the pairs. By default as in the fit, or the first two."),
]


class Run(NamedTuple):
    """The options that every command has: its threads, and how it reports."""

    threads: Annotated[int | None, Option(help="By default, one for each core.")] = None
    json: Annotated[Path | None, Option(help="Also write the summary to this file, or -.")] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")] = False


@dataclass(frozen=True)
class Cluster:
    """The options that choose a Dask cluster: a scheduler to join, or workers to start."""

    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster: tcp://host:8786.")
    ] = None
    workers: Annotated[
        int | None, Option(min=1, max=256, help="Fit on this many Dask workers, started here.")
    ] = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.workers:
            raise ValueError(
                "--scheduler joins a cluster and --workers starts one; pass one of them"
            )
        if self.scheduler is not None and not self.scheduler.strip():
            raise ValueError("--scheduler is empty; it takes an address such as tcp://host:8786")


class ColumnOptions(NamedTuple):
    """The options that say what a table's columns and gaps are."""

    ignore: Ignore = None
    use: Use = None
    kind: Kinds = None
    limit: Limit = None
    gaps_are_low: GapsAreLow = False
    only: Only = None


_NoTime = Annotated[bool, Option("--no-time", help="Take no account of time.")]
_DayFirst = Annotated[
    bool | None, Option("--day-first/--month-first", help="How to read 03/04/2024.")
]


class TimeOptions(NamedTuple):
    """The options that put a table's rows in time order, or in clusters."""

    time: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Each row's time. Repeat it for a date and a time of day."),
    ] = None
    group: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Each row's cluster or series, such as a patient or a station. May be repeated.",
        ),
    ] = None
    no_group: Annotated[bool, Option("--no-group", help="Take no column for clusters.")] = False
    no_time: _NoTime = False
    day_first: _DayFirst = None


class EventTimeOptions(NamedTuple):
    """The options that say when each line of a ranked log happened."""

    time: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Each line's time, for a ranking. By default any timestamp."),
    ] = None
    no_time: _NoTime = False
    day_first: _DayFirst = None


class GapOptions(NamedTuple):
    """The options that say which of a table's gaps are filled, and under which rules."""

    predictor: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Let it inform the rest, and keep its gaps. May be repeated."
        ),
    ] = None
    fill_skipped: Annotated[
        bool, Option("--fill-skipped", help="Also fill the gaps that seem not to apply.")
    ] = False
    max_gap: Annotated[
        int | None,
        Option(metavar="STEPS", min=1, help="In time order, leave any longer run of gaps."),
    ] = None
    no_extrapolate: Annotated[
        bool, Option("--no-extrapolate", help="In time order, leave the gaps at a series' ends.")
    ] = False
    add_rows: Annotated[
        bool, Option("--add-rows", help="In time order, add a row for each step that has none.")
    ] = False
    no_rules: Annotated[
        bool, Option("--no-rules", help="Look for no sums, orders or other rules in the rows.")
    ] = False


class RankOptions(NamedTuple):
    """The options that have a log's columns ranked by what each row will choose."""

    rank: Annotated[
        bool | None,
        Option(help="Whether to rank by what will be chosen, or to predict the values."),
    ] = None
    liked: Annotated[
        float | None,
        Option(metavar="VALUE", help="Rank by what will be chosen and rated at least this."),
    ] = None
    pairs: Annotated[
        tuple[str, str] | None,
        Option(metavar="ROW COLUMN", help="Rank from these two columns, with no values."),
    ] = None


def _limits(
    max_cells: Annotated[int, Option(min=1, help="The most cells to read.")] = Limits.cells,
    max_columns: Annotated[int, Option(min=1, help="The most columns.")] = Limits.columns,
    max_field: Annotated[int, Option(min=1, help="The most characters in a cell.")] = Limits.field,
    max_bytes: Annotated[int, Option(min=1, help="The most bytes, decompressed.")] = Limits.bytes,
) -> Limits:
    return Limits(max_cells, max_columns, max_field, max_bytes)


def _reading(
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    encoding: Annotated[str | None, Option(help="Of a text file, such as cp1250.")] = None,
    separator: Annotated[str | None, Option(help="Such as ; or ::, or 'tab' or 'spaces'.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    header: Annotated[bool | None, Option(help="Whether a row names the columns.")] = None,
    first_row: Annotated[
        int | None, Option(min=1, help="Where the table or its header starts.")
    ] = None,
    last_row: Annotated[int | None, Option(min=1, help="Where the table ends.")] = None,
    pad: Annotated[bool, Option("--pad", help="Take a short row to end in gaps.")] = False,
    missing: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]CODE", help="A word or number that marks a gap. May be repeated."),
    ] = None,
    usual_missing: Annotated[bool, Option(help="Whether NA, null, ? and such mark gaps.")] = True,
    *,
    limits: Limits,
) -> Reading:
    separator = "\t" if separator in ("tab", "\\t") else separator
    layout = header, first_row, last_row, pad
    return Reading(
        sheet, encoding, separator, decimal, *layout, tuple(missing or ()), usual_missing, limits
    )


_GROUPS: dict[type, Any] = {
    Run: Run,
    Cluster: Cluster,
    ColumnOptions: ColumnOptions,
    TimeOptions: TimeOptions,
    EventTimeOptions: EventTimeOptions,
    GapOptions: GapOptions,
    RankOptions: RankOptions,
    Limits: _limits,
    Reading: _reading,
}


def grouped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function`, with each parameter of a group's type replaced by that group's options."""
    own = inspect.signature(function).parameters
    groups = {
        name: grouped(_GROUPS[parameter.annotation])
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and parameter.annotation in _GROUPS
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in members.values() for parameter in group.values()]

    @functools.wraps(function, updated=())
    def spread(**options: Any) -> Any:
        for name, group in groups.items():
            options[name] = group(**{member: options.pop(member) for member in members[name]})
        return function(**options)

    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
