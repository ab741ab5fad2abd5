"""What a command made of a table's columns: their roles, levels, kinds, rules and times."""

from collections import defaultdict

from ..checks import Mask
from ..estimators.series.imputer import TimeSeriesImputer
from ..estimators.table.base import TableImputer
from ..files.categories import SheetRoles
from ..files.sheet import Sheet
from ..rules.rule import Naming
from ..tables.kinds import Kind, Ordered
from ..tables.roles.finding import DOUBTFUL, Reason
from ..tables.time.order import RowOrder
from ..tables.time.runs import RunLengths
from ..wording import counted, listing
from .job import Job

_MOST_NAMES = 12  # About a line of the terminal.
_MOST_LINES, _MOST_RULES = 5, 12  # Of one sort.


def note_roles(job: Job, sheet: Sheet, roles: SheetRoles, fills_levels: bool) -> None:
    """Say which columns are filled, which are left alone, and what was assumed of the levels."""
    categories = list(roles.categories)
    modelled = [sheet.names[at] for at in sorted([*roles.modelled, *categories * fills_levels])]
    job.lines.append(
        f"modelled {counted(len(modelled), 'column')}: {listing(modelled, _MOST_NAMES)}"
    )
    if roles.left:
        groups = (
            f"{listing([sheet.names[at] for at in own], _MOST_NAMES)} ({why})"
            for why, own in roles.left.items()
        )
        job.lines.append(f"left alone: {'; '.join(groups)}")
        job.lines[-1] += "; --use models one" * bool(roles.left.keys() & DOUBTFUL)
    unchanged = dict(roles.left)
    if categories and not fills_levels:
        unchanged[Reason.TEXT] = sorted([*unchanged.get(Reason.TEXT, ()), *categories])
    left = {why: [sheet.names[at] for at in columns] for why, columns in unchanged.items()}
    levels = {sheet.names[at]: list(own.kind.levels) for at, own in roles.categories.items()}
    job.facts |= {"modelled": modelled, "left_alone": left, "levels": levels}
    _note_levels(job, sheet, roles)


def _note_levels(job: Job, sheet: Sheet, roles: SheetRoles) -> None:
    as_levels, as_gaps, merges = defaultdict(list), defaultdict(list), []
    for at, own in roles.categories.items():
        given = {word.strip().lower() for word in sheet.markers(at)}
        for word in own.kept_words:
            as_levels[word].append(sheet.names[at])
        for word in (word for word in own.spellings if word and word.lower() not in given):
            as_gaps[word].append(sheet.names[at])
        merges += [
            f"took {listing(ways)} in {sheet.names[at]!r} for one level" for ways in own.merged
        ]
        if isinstance(own.kind, Ordered):
            job.lines.append(
                f"took {sheet.names[at]!r} to ascend as {listing(own.kind.levels, _MOST_NAMES)}"
            )
    for word, names in as_levels.items():
        job.lines.append(
            f"took {word!r} in {listing(names)} for a level; --missing {word!r} makes it a gap"
        )
    for word, names in as_gaps.items():
        job.lines.append(
            f"took {word!r} in {listing(names)} for a gap; --no-usual-missing makes it a level"
        )
    job.lines += merges[:_MOST_LINES]
    if len(merges) > _MOST_LINES:
        job.lines[-1] += f", and likewise for {len(merges) - _MOST_LINES:,} more"


def note_kinds(job: Job, names: list[str], kinds: list[Kind]) -> None:
    """List the kinds of the columns with these `names`."""
    grouped = defaultdict(list)
    for name, kind in zip(names, kinds, strict=True):
        if kind != Kind():
            grouped[kind.words].append(name)
    groups = (f"{listing(own, _MOST_NAMES)} ({words})" for words, own in grouped.items())
    job.lines.append(f"kinds: {'; '.join(groups)}")
    job.facts["kinds"] = {name: kind.name for name, kind in zip(names, kinds, strict=True)}


def note_rules(job: Job, imputer: TableImputer, naming: Naming, clusters: list[str]) -> None:
    """Name any columns that give the `clusters`, and list the rules that the fills keep to."""
    if clusters:
        names = " and ".join(map(repr, clusters))
        job.lines.append(f"took the rows to be clustered by {names} (see --group and --no-group)")
    rules = imputer.fitted_.describe_rules(naming)
    equations = imputer.fitted_.describe_rules(naming, only_sums=True)
    job.lines += [f"kept to {'the rule that ' * (' = ' not in x)}{x}" for x in rules[:_MOST_RULES]]
    if len(rules) > _MOST_RULES:
        job.lines[-1] += f", and to {counted(len(rules) - _MOST_RULES, 'more rule')} (see --json)"
    job.facts |= {"clusters": clusters, "rules": rules, "relations": equations}


def note_time(job: Job, sheet: Sheet, order: RowOrder, imputer: TimeSeriesImputer) -> None:
    """Say what was taken for the time, and whether it helped."""
    times, groups = ([sheet.names[at] for at in each] for each in (order.times, order.groups))
    is_across, found = order.timeline.columns is not None, imputer.dynamics_
    source = " and ".join(map(repr, times)) or ("the header" if is_across else "the rows' order")
    line = f"took {source} for the time, in steps of {order.clock.words}"
    job.lines.append(
        line + f", with a series for each {' and '.join(map(repr, groups))}" * bool(groups)
    )
    if found is None:
        job.lines.append("time order did not help, so each row was filled on its own")
    else:
        periods = " and ".join(map(str, imputer.seasons_))
        job.lines.append(
            f"time order helped: held-out RMSE {imputer.validation_rmse_:.3g}, against "
            f"{found.row_rmse:.3g} row by row (see --no-time)"
            + f"; the series repeat every {periods} steps"
            * bool(periods)
        )
    job.facts["time"] = {
        "columns": times,
        "across_header": is_across,
        "groups": groups,
        "step": order.clock.words,
        "helped": found is not None,
        "seasons": imputer.seasons_,
        "row_by_row_rmse": found and found.row_rmse,
    }


def note_runs(job: Job, order: RowOrder, runs: RunLengths, is_filled: Mask) -> None:
    """Say how many times are absent, and how far the cells that were filled lay from any value."""
    absent = order.timeline.absent
    inner = int(runs.lengths.max(initial=0, where=is_filled & ~runs.is_outer))
    outer = int(runs.lengths.max(initial=0, where=is_filled & runs.is_outer))
    job.facts["time"] |= {"absent": absent, "longest_gap": inner, "longest_extrapolation": outer}
    if absent > order.timeline.places.size and not job.facts["time"]["helped"]:
        return  # Such stamps, as of a survey's responses, are no series.
    if absent and order.timeline.columns is None:
        job.lines.append(f"found no row for {counted(absent, 'step')} in time (see --add-rows)")
    if inner:
        job.lines.append(
            f"the longest gap that was filled is {counted(inner, 'step')} (see --max-gap)"
        )
    if outer:
        job.lines.append(f"extrapolated by up to {counted(outer, 'step')} (see --no-extrapolate)")
