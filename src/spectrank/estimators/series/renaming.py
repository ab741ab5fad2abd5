"""A table's fitted imputer, made to take the same columns under other names and spellings."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...tables.panels.layout import PanelLayout
from ...tables.time.schedule import Schedule
from ..table.base import TableImputer
from .imputer import TimeSeriesImputer


class Renaming(NamedTuple):
    """New `names` for a fit's columns, in which its numbers and categories keep their positions.

    Attributes:
        keys: What takes the place of each key of its clusters or series. Any other is dropped.
        spell_level: Gives the new level for an old one, in the category at some position.
        spell_item: Gives the new item for an old one of some key.
    """

    names: list[str]
    keys: Mapping[Any, Any]
    spell_level: Callable[[int, Any], Any]
    spell_item: Callable[[Any, Any], Any]

    def apply(self, old: TableImputer) -> TableImputer:
        """Return a copy that has no codes for gaps. Any columns of its time are as they were."""
        fitted = old.fitted_
        categories = [
            replace(kind, levels=[self.spell_level(at, level) for level in kind.levels])
            for at, kind in fitted.categories.items()
        ]
        intake = replace(fitted.intake, group=self._rename_keys(fitted.intake.group))
        new = copy(old)
        layout = fitted.layout
        if isinstance(new, TimeSeriesImputer):
            schedule = new.schedule_
            new.schedule_ = self._rename_series(schedule, layout)
            layout = layout and self._rename_lanes(schedule, layout)
        if layout:
            layout = replace(layout, categories=categories)
            categories = [categories[at] for at in layout.levels[0].tolist()]
        new.fitted_ = replace(fitted, intake=replace(intake, categories=categories), layout=layout)
        new.__dict__.pop("column_labels_", None)
        new.feature_names_in_ = np.array(self.names, object)
        new.n_features_in_ = len(self.names)
        bounds = zip(old.columns_.tolist(), old.numeric_bounds().T.tolist(), strict=True)
        return new.set_params(
            bounds={self.names[at]: tuple(x) for at, x in bounds if np.isfinite(x).any()} or None,
            group=(new.schedule_.keys if isinstance(new, TimeSeriesImputer) else intake.group)
            or None,
            kinds=None,
            missing=None,
        )

    def _rename_keys(self, keys: Any) -> list[Any]:
        return [self.keys[key] for key in keys if key in self.keys]

    def _spell_items(self, keys: list[Any], items: list[Any]) -> list[Any]:
        """Only a series of one undated row has an item other than 0 in a key that is dropped."""
        pairs = zip(keys, items, strict=True)
        return [
            self.spell_item(k, x) if k in self.keys else x for k, x in pairs if k in self.keys or x
        ]

    def _rename_series(self, schedule: Schedule, layout: PanelLayout | None) -> Schedule:
        down = [x for at, x in enumerate(schedule.keys) if not layout or at not in layout.pivots]
        groups = [self._spell_items(down, x) if len(x) == len(down) else x for x in schedule.groups]
        return replace(schedule, keys=self._rename_keys(schedule.keys), groups=groups)

    def _rename_lanes(self, schedule: Schedule, layout: PanelLayout) -> PanelLayout:
        across = [schedule.keys[at] for at in layout.pivots]
        return replace(layout, lanes=[self._spell_items(across, x) for x in layout.lanes])
