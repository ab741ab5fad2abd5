"""The limits of a table's gaps, from its own cells and from the options."""

from collections.abc import Sequence

import numpy as np

from ...errors import warn
from ...files.categories import SheetRoles
from ...files.sheet import Sheet
from ...tables.limits import GapLimits
from ...tables.text.detection import is_limit
from ...tables.text.notation import read_number
from ...wording import counted, listing
from ..job import Job
from ..options import ColumnOptions


def _stated(
    sheet: Sheet, roles: SheetRoles, texts: list[str], fitted: Sequence[str]
) -> dict[int | None, float]:
    """Return the values of --limit by column, with one for every column under None.

    They prevail over those that were `fitted` with.
    """
    stated: dict[int | None, float] = {}
    for text in [*fitted, *texts]:
        name, _, value = text.rpartition("=")
        marks = ".," if sheet.reading.decimal != "," else ",."
        numbers = [number for mark in marks if (number := read_number(value.strip(), mark))]
        if not numbers:
            raise ValueError(f"--limit takes COLUMN=VALUE or VALUE, as in lead=0.5; got {text!r}")
        named = sheet.positions(name) if name else []
        if named and not (columns := [at for at in named if at in roles.modelled]):
            remedy = f"if it has numbers, pass --use {name!r}"
            raise ValueError(
                f"--limit names column {sheet.names[named[0]]!r}, which is not modelled; {remedy}"
            )
        stated |= dict.fromkeys(columns if named else [None], numbers[0].value)
        own = [roles.detections.get(at) for at in named] or roles.detections.values()
        if text in texts and not any(each and each.is_unstated.any() for each in own):
            warn(
                f"--limit {text} applies to cells such as ND, <LOD and BDL, but there are none",
                UserWarning,
            )
    return stated


def _unstated(sheet: Sheet, row: int, column: int) -> ValueError:
    word, option = sheet.cell(row, column).strip(), f"{sheet.names[column]}=VALUE"
    remedies = (
        f"give it with --limit {option!r}, or --gaps-are-low if it is not known; or pass "
        f"--missing {word!r} if nothing was measured"
    )
    return sheet.fault(row, column, f"is below a detection limit; {remedies}")


def gap_limits(
    job: Job, sheet: Sheet, roles: SheetRoles, options: ColumnOptions, fitted: Sequence[str]
) -> GapLimits | None:
    """Return the limits of the numeric columns' gaps, if any have one, and note them."""
    stated = _stated(sheet, roles, options.limit or [], fitted)
    gaps = np.zeros((len(sheet), len(roles.modelled)), bool)
    markers = dict.fromkeys(word for at in roles.modelled for word in sheet.markers(at))
    for word in filter(is_limit, markers) if not options.gaps_are_low else ():
        if any(
            word.lower() in map(str.lower, parsed.spellings) for parsed in roles.modelled.values()
        ):
            warn(
                f"--missing {word!r} makes plain gaps, which may be filled past their limit",
                UserWarning,
            )
    if not (roles.detections or options.gaps_are_low):
        return None
    ends, counts = np.stack([gaps - np.inf, gaps + np.inf]), dict[str, int]()
    for k, (at, parsed) in enumerate(roles.modelled.items()):
        gaps[:, k] = np.isnan(parsed.values)
        if (found := roles.detections.get(at)) is None:
            continue
        ends[..., k], counts[sheet.names[at]] = found.ends, int(found.cells.sum())
        if (limit := stated.get(at, stated.get(None))) is not None:
            ends[1, found.is_unstated, k] = np.nextafter(limit, -np.inf)
        elif found.is_unstated.any() and not options.gaps_are_low:
            raise _unstated(sheet, int(found.is_unstated.argmax()), at)
    limits = GapLimits(ends, gaps & np.isinf(ends).all(axis=0) & options.gaps_are_low)
    if total := int(np.isfinite(ends).any(axis=0).sum()):
        job.lines.append(
            f"took {counted(total, 'cell')} in {listing(list(counts))} for values beyond a limit"
        )
    if limits.is_low.any():
        job.lines.append(
            f"took {counted(int(limits.is_low.sum()), 'gap')} for values too low to detect"
        )
    job.facts["limited"] = counts
    return limits
