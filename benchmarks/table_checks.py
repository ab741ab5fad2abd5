"""The faults that make an imputation absurd, and its scores, judged by the cells that were hidden.

Nothing here imports the library, so the same checks judge any commit of it, and its peers.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import euclidean_distances

LEVEL, DRAWS = 0.9, 4

LABELS = re.compile(r"(.*_)?(id|code)|date", re.IGNORECASE)
"""Numbers that are so named measure nothing. Every method is given them, but not judged by them."""


class Imputation(NamedTuple):
    """A method's answers for one table: frames like it, and the number of cells it set aside."""

    filled: pd.DataFrame
    interval: Sequence[pd.DataFrame] = ()
    draws: Sequence[pd.DataFrame] = ()
    suspects: int = 0

    @classmethod
    def by(cls, imputer, seen):
        filled = imputer.fit_transform(seen)
        interval = imputer.transform_interval(seen, LEVEL)
        return cls(filled, interval, imputer.sample(seen, DRAWS), len(imputer.outliers_))


class MaskedTable:
    """A table as it was published, which may have gaps of its own, and with a fifth hidden."""

    def __init__(self, whole, seed=0):
        self.whole = whole
        self.seen = whole.mask(np.random.default_rng(seed).random(whole.shape) < 0.2)
        self.hidden = self.seen.isna() & whole.notna()
        self.numeric = [name for name in whole.select_dtypes("number") if self.seen[name].count()]
        self.numbers = [name for name in self.numeric if not LABELS.fullmatch(str(name))]
        words = whole.columns.difference(whole.select_dtypes("number").columns, sort=False)
        self.categories = [
            name for name in words if 2 <= self.seen[name].nunique() <= self.seen[name].count() / 2
        ]

    def error_ratios(self, filled):
        """Each numeric column's RMSE over that of its observed mean, where the mean errs at all."""
        truth = self.whole[self.numbers].where(self.hidden[self.numbers]).astype(float)
        errors = ((filled[self.numbers].astype(float) - truth) ** 2).mean()
        of_means = ((self.seen[self.numbers].mean() - truth) ** 2).mean()
        varies = self.whole[self.numbers].nunique() > 1
        return np.sqrt(errors / of_means)[varies & (of_means > 0)]

    def error(self, filled):
        return float(self.error_ratios(filled).clip(upper=2).mean())

    def coverage(self, low, high):
        truth = self.whole[self.numbers]
        is_within = (low[self.numbers] <= truth) & (truth <= high[self.numbers])
        return float(is_within.to_numpy()[self.hidden[self.numbers].to_numpy()].mean())

    def _coded(self, frame):
        """The numbers, and an indicator for each level. The table's own gaps count for nothing."""
        frame = frame.where(self.whole.notna())
        parts = [frame[self.numbers].to_numpy(float)]
        for name in self.categories:
            levels = self.whole[name].dropna().unique()
            indicators = frame[name].to_numpy(object)[:, None] == np.asarray(levels, object)
            parts.append(np.where(self.whole[[name]].isna(), np.nan, indicators))
        return np.hstack(parts)

    def energy_distance(self, tables):
        """The mean energy distance of some completed tables from the whole one.

        This is the statistic of Székely and Rizzo (2013), on standardised columns.
        """
        whole = self._coded(self.whole)
        means = np.nanmean(whole, axis=0)
        scales = np.nanstd(whole, axis=0)
        scales[scales <= 1e-12 * np.abs(means)] = np.inf

        def standardise(coded):
            return np.nan_to_num((coded - means) / scales)

        x = standardise(whole)
        within = euclidean_distances(x).mean()
        distances = [
            2 * euclidean_distances(x, y).mean() - within - euclidean_distances(y).mean()
            for y in (standardise(self._coded(table)) for table in tables)
        ]
        return float(len(x) / 2 * np.mean(distances))

    def faults(self, found):
        """List in words whatever is absurd in an `Imputation`. A clean one gives an empty list."""
        faults = []
        for table in found.filled, *found.interval, *found.draws:
            faults += [f"changed {name}" for name in self._changed(table)]
        for what, tables, reach in ("fill", [found.filled], 1), ("draw", found.draws, 3):
            faults += self._strays(what, tables, reach) if tables else []
        counts = self.hidden.sum()
        for name, ratio in self.error_ratios(found.filled).items():
            if counts[name] >= 20 and ratio > 1.5:
                faults.append(f"{ratio:.1f} times the mean's error in {name}")
        if found.interval and counts[self.numbers].sum() >= 100:
            coverage = self.coverage(*found.interval)
            faults += [f"coverage of {coverage:.2f}"] * (coverage < 0.8)
        if found.suspects > max(5, 0.01 * self.seen[self.numbers].count().sum()):
            faults.append(f"{found.suspects} suspects")
        return list(dict.fromkeys(faults))

    def _changed(self, table):
        observed = self.seen.notna()
        return [
            name
            for name, rows in observed.items()
            if table.loc[rows, name].tolist() != self.seen.loc[rows, name].tolist()
        ]

    def _strays(self, what, tables, reach):
        """Name the columns with a value that is absent, negative, or `reach` ranges too far."""
        faults = []
        for name in self.numbers:
            values = np.array([table[name] for table in tables], float)
            low, high = self.whole[name].min(), self.whole[name].max()
            beyond = np.maximum(low - values, values - high)
            # A column with gaps of its own may be a question that some rows skip.
            if np.isnan(values).any() and not (what == "draw" and self.whole[name].isna().any()):
                faults.append(f"no {what} in {name}")
            elif np.nanmax(beyond) > reach * (high - low) + 1e-9 * abs(high):
                faults.append(f"far {what} of {values.flat[np.nanargmax(beyond)]:.4g} in {name}")
            elif np.nanmin(values) < 0 <= low:
                faults.append(f"negative {what} in {name}")
        return faults
