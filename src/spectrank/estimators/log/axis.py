"""What a fitted log knows of each row id, or of each column id."""

from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats, Integers, Mask
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.ids import Id, Vocabulary

ANY_GROUP = -1  # For an id with no entries, which is cut off from nothing.


@stored("axis", "vocabulary factors biases counts groups")
@dataclass(frozen=True, eq=False)
class Axis:
    """The ids of a fitted log's rows, or of its columns, with their point estimates.

    Each array has an item for each id, then one for an unseen id, which position -1 finds. `counts`
    are the numbers of entries, and ids share a label in `groups` if a chain of entries links them.
    """

    vocabulary: Vocabulary
    factors: Floats
    biases: Floats
    counts: Integers
    groups: Integers

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, means: Floats, counts: Integers, groups: Integers
    ) -> "Axis":
        """Build it from (factors, bias), counts and groups. Ids past an array's end have none."""
        size = len(vocabulary.ids) + 1
        means = np.pad(means, ((0, size - len(means)), (0, 0)))
        groups = np.pad(groups, (0, size - len(groups)), constant_values=ANY_GROUP)
        counts = np.pad(counts, (0, size - len(counts)))
        return cls(vocabulary, means[:, :-1].copy(), means[:, -1].copy(), counts, groups)

    def rearranged(self, ids: list[Id], new: "Axis", order: Integers) -> "Axis":
        """Return the axis of `ids`, whose items are at `order` in this axis followed by `new`."""
        names = "factors", "biases", "counts", "groups"
        joined = (np.concatenate([getattr(self, name), getattr(new, name)]) for name in names)
        return Axis(replace(self.vocabulary, ids=ids), *(items[order] for items in joined))

    def check_shapes(self, rank: int) -> None:
        each = (len(self.vocabulary.ids) + 1,)
        expect(self, factors=(*each, rank), biases=each, counts=each, groups=each)


def apart(row_groups: Integers, col_groups: Integers) -> Mask:
    """Say whether both ids have entries, and yet no chain of entries links them."""
    return (row_groups != col_groups) & (row_groups != ANY_GROUP) & (col_groups != ANY_GROUP)
