"""The columns of a sheet that name its rows' clusters, or that may."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Integers
from ...files.categories import SheetRoles
from ...files.sheet import Sheet
from ...tables.kinds import GAP
from ...tables.roles.finding import Reason
from ...tables.text.spellings import distinct_texts
from ...tables.time.noticing import series_labels


def set_aside(roles: SheetRoles, groups: list[int]) -> SheetRoles:
    """Return the roles with the columns in `groups` as ids, so that they are not modelled."""
    moved = [at for at in groups if at in roles.modelled or at in roles.categories]
    return roles.leave(moved, Reason.IDS)


def list_repeating(sheet: Sheet, roles: SheetRoles) -> list[int]:
    """Return the columns of ids, codes or text that are left alone, and in which items repeat."""
    left = (at for why in (Reason.IDS, Reason.CODES, Reason.TEXT) for at in roles.left.get(why, ()))
    plain = (at for at in sorted(left) if not pa.types.is_nested(sheet.columns[at].type))
    return [at for at in plain if len(pc.unique(sheet.columns[at])) < len(sheet)]


def read_ids(sheet: Sheet, columns: list[int]) -> Integers:
    """Return a code for each cell of some columns, or `GAP`, of shape (rows, columns)."""
    ids = np.empty((len(sheet), len(columns)), int)
    for k, at in enumerate(columns):
        texts, indices = distinct_texts(sheet.columns[at])
        is_gap = np.array([text.strip().lower() in sheet.gaps(at) for text in texts])
        ids[:, k] = np.where(is_gap[indices], GAP, series_labels(sheet, [at]))
    return ids
