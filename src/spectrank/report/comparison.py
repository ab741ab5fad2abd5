"""Several methods and simple baselines, scored on the same hidden cells."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..checks import Floats, Integers
from ..errors import logger
from ..estimators.log.biases import fit_biases
from ..operators.entries import Entries
from ..operators.terms.observed import InMemory
from ..selection import HeldOut
from .assessment import LEVEL
from .cells import TestableCells, without_fallback_warnings


class Score(NamedTuple):
    """One method's errors: in a table's standard deviations, or else in the data's units."""

    method: str
    rmse: float
    mae: float
    coverage: float | None = None
    seconds: float | None = None


def _baselines(cells: TestableCells) -> dict[str, Callable[[Integers], Floats]]:
    height, width = cells.shape

    def medians(hidden: Integers) -> Floats:
        values, cols = np.delete(cells.values, hidden), np.delete(cells.cols, hidden)
        found = np.array(ndimage.median(values, cols, np.arange(width)))[cells.cols[hidden]]
        return np.where(np.isin(cells.cols[hidden], cols), found, values.mean())

    def offsets(hidden: Integers) -> Floats:
        rows, cols = np.delete(cells.rows, hidden), np.delete(cells.cols, hidden)
        values = np.delete(cells.values, hidden)
        biases = fit_biases(InMemory(Entries(rows, cols, cells.shape), values))
        return biases.at(cells.rows[hidden], cells.cols[hidden])

    by_column = {"column mean": lambda hidden: cells.means(hidden, cells.cols, width)}
    if cells.kind == "table":
        return {**by_column, "column median": medians, **cells.baselines()}
    return {
        "overall mean": lambda hidden: cells.means(hidden, None, 0),
        "row mean": lambda hidden: cells.means(hidden, cells.rows, height),
        **by_column,
        "row and column offsets": offsets,
    }


def compare(cells: TestableCells, models: dict[str, Any], seed: int) -> tuple[list[Score], int]:
    """Return the scores, best first, and the number of cells that were hidden."""
    folds = cells.folds(seed)
    if not folds:
        raise ValueError(f"{len(cells.values)} observed cells are too few to hide a tenth of")
    hidden = np.concatenate(folds)
    actual, units = cells.values[hidden], cells.units[cells.cols[hidden]]

    def errors(predictions: Floats) -> tuple[float, float]:
        held_out = HeldOut(actual, predictions, scales=1 / units)
        return held_out.mse**0.5, held_out.mae

    scores = [
        Score(name, *errors(np.concatenate([*map(guess, folds)])))
        for name, guess in _baselines(cells).items()
    ]
    for name, model in models.items():
        logger.info("trying %s", name)
        rounds, seconds = [], []
        with without_fallback_warnings():
            for fold in folds:
                started, fitted = time.perf_counter(), cells.fit(model, fold)
                seconds.append(time.perf_counter() - started)
                answers = [cells.predictions(fitted, fold, level) for level in (None, LEVEL)]
                rounds.append(np.vstack(answers))
        predictions, low, high = np.hstack(rounds)
        coverage = float(np.mean((low <= actual) & (actual <= high)))
        scores.append(Score(name, *errors(predictions), coverage, min(seconds)))
    return sorted(scores, key=lambda score: score.rmse), len(hidden)
