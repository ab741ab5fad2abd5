"""A log of choices with planted tastes."""

import numpy as np

SHOP = [("u1", "tea"), ("u1", "jam"), ("u1", "bag"), ("u2", "tea"), ("u2", "jam"), ("u3", "tea")]
SHOP += [("u4", "axe"), ("u4", "bag")]


def choices(rows=200, columns=60, each=6, seed=0):
    """Distinct pairs. A row mostly chooses the columns that are equal to it modulo 4."""
    rng = np.random.default_rng(seed)
    odds = np.where(np.arange(rows)[:, None] % 4 == np.arange(columns) % 4, 1, 0.02)
    odds = odds * rng.lognormal(0, 0.5, columns)
    return np.argwhere(rng.random(odds.shape) < each * odds / odds.sum(axis=1, keepdims=True))


def share_to_taste(rows, lists):
    return np.mean(np.array(lists) % 4 == np.array(rows)[:, None] % 4)


def without_exact_filters(patch):
    """Have even a small log take the form of a large one."""
    patch.setattr("spectrank.estimators.ranking.learning.affordable_inversions", lambda *_: 0)


def walks(rows=200, columns=60, steps=12):
    """Pairs and their times, in which a row mostly goes on from column j to j + 1."""
    rng = np.random.default_rng(0)
    moves = np.where(rng.random((rows, steps)) < 0.8, 1, rng.integers(columns, size=(rows, steps)))
    cols = (rng.integers(columns, size=(rows, 1)) + moves.cumsum(axis=1)) % columns
    times = rng.integers(1000, size=(rows, 1)) + np.arange(steps)
    return np.column_stack([np.arange(rows).repeat(steps), cols.ravel()]), times.ravel()
