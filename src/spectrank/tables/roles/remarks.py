"""Columns that only remark on the numbers beside them: signs such as <, and status flags."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..text.arrow import is_text
from ..text.columns import Columns
from ..text.detection import Detections
from ..text.notation import without_comparison
from ..text.spellings import distinct_texts, loose
from .categories import L
from .finding import ColumnRoles, Reason

_LONGEST = 2  # Characters of a remark, as in E or <=.
_RARE = 0.25  # Of the rows. With fewer remarks, a blank means that there is none to make.


def read_remarks(columns: Columns, roles: ColumnRoles[L]) -> ColumnRoles[L]:
    """Return the roles with such columns left alone, and each signed number as a limited gap."""
    texts = (at for why in (Reason.TEXT, Reason.ONE_WORD) for at in roles.left.get(why, ()))
    for at in sorted({*texts, *roles.categories} - roles.declared.keys()):
        cells = columns.cells(at)
        is_short = all(len(text) <= _LONGEST for text in columns.sample(at))
        if not is_text(cells.type) or not (is_short or columns.is_unnamed(at)):
            continue
        distinct, indices = distinct_texts(cells)
        signs = np.array([x * (not rest) for x, rest in map(without_comparison, distinct)])[indices]
        owner = _find_owner(columns, roles, at, signs) if (signs != "").any() else None
        is_rare = at in roles.categories and np.mean(np.take(distinct, indices) != "") < _RARE
        if owner is not None:
            roles = _limit_numbers(roles, owner, signs).leave([at], Reason.REMARKS)
        elif is_rare and (at - 1 in roles.modelled or columns.is_unnamed(at)):
            roles = roles.leave([at], Reason.REMARKS)
    return roles


def _find_owner(
    columns: Columns, roles: ColumnRoles[L], at: int, signs: NDArray[np.str_]
) -> int | None:
    """Return the numeric column that the signs are named for, or else the neighbour they fit."""
    is_signed = signs != ""
    numbers = {k: x.values for k, x in roles.modelled.items()}
    numbers = {k: x for k, x in numbers.items() if not np.isnan(x[is_signed]).all()}
    named = [k for k in numbers if loose(columns.names[k]) in loose(columns.names[at])]
    if named := [k for k in named if abs(k - at) == 1 or len(columns.names[k]) > _LONGEST]:
        return max(named, key=lambda k: len(columns.names[k]))

    def measure_fit(k: int) -> float:
        """Return how far out the signed values lie on the side that their signs point to."""
        ordered = np.sort(numbers[k][~np.isnan(numbers[k])])
        places = sum(ordered.searchsorted(numbers[k][is_signed], x) for x in ("left", "right"))
        ways = np.where(np.strings.startswith(signs[is_signed], "<"), -1, 1)
        return float(np.mean(ways * (places / len(ordered) - 1)))

    near = [
        k for k in (at + 1, at - 1) if k in numbers and not np.isnan(numbers[k][is_signed]).any()
    ]
    near = [k for k in near if measure_fit(k) > 0]
    # An instrument has few limits, so those repeat.
    return min(
        near, key=lambda k: (len(np.unique(numbers[k][is_signed])), -measure_fit(k)), default=None
    )


def _limit_numbers(roles: ColumnRoles[L], own: int, signs: NDArray[np.str_]) -> ColumnRoles[L]:
    parsed = roles.modelled[own]
    found = roles.detections.get(own) or Detections.none(len(signs))
    signs = np.where(np.isnan(parsed.values), "", signs)
    ends = found.ends.copy()
    for sign in set(np.unique(signs).tolist()) - {""}:
        ends[:, signs == sign] = Detections.ends_of(sign, parsed.values[signs == sign])
    values = np.where(signs == "", parsed.values, np.nan)
    spellings = parsed.spellings + Counter(signs[signs != ""].tolist())
    return replace(
        roles,
        modelled=roles.modelled | {own: replace(parsed, values=values, spellings=spellings)},
        detections=roles.detections | {own: found._replace(ends=ends)},
    )
