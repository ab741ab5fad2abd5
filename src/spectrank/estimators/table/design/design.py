"""A model's design: a table's columns, on a log scale if asked, then any scores for levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....checks import Floats, Integers
from ....distributions.log_scale import LogScale
from ....storage.records import stored
from .level_scores import CodedRows, LevelCoding, LevelScores


@stored("design", "log_scale level_scores")
@dataclass(frozen=True, eq=False)
class Design:
    """The fitted map from standardised columns and codes to what a model sees."""

    log_scale: LogScale | None
    level_scores: LevelScores | None

    def forward(self, table: Floats, codes: Integers | None) -> Floats:
        table = self.log_scale.forward(table) if self.log_scale else table
        if self.level_scores is None:
            return table
        assert codes is not None
        return np.hstack([table, self.level_scores(codes)])

    @property
    def words(self) -> str:
        return " on a log scale" * bool(self.log_scale) + " with categories" * bool(
            self.level_scores
        )


class DesignPlan(NamedTuple):
    """What a design is to have: a log scale from these `origins`, and this `coding` of levels."""

    origins: Floats | None = None
    coding: LevelCoding | None = None

    def fit(self, table: Floats, rows: CodedRows | None) -> tuple[Design | None, Floats]:
        """Return the design, or None if it would change nothing, and the columns to train on."""
        log_scale = level_scores = None
        if self.origins is not None:
            table = (log_scale := LogScale.fit(table, self.origins)).forward(table)
        if self.coding is not None:
            assert rows is not None
            level_scores, own = self.coding.fit(table, rows)
            table = np.hstack([table, own])
        return Design(log_scale, level_scores) if log_scale or level_scores else None, table
