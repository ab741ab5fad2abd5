"""The data of the released models. Their answers are frozen, so add to these and change none."""

import numpy as np
import pandas as pd


def noise(*shape):
    """Of variance 1, and the same in every version of NumPy, which a generator's is not."""
    return (np.sqrt(2) * np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2)).reshape(shape)


def with_gaps(array):
    return np.where(noise(*array.shape[::-1]).T > 1.2, np.nan, array)


FACTORS = noise(12, 2)
SQUARE = FACTORS @ FACTORS.T + 0.05 * noise(12, 12)
EVERY_PAIR = np.argwhere(np.ones((12, 12)))
PAIRS = np.argwhere(~np.isnan(with_gaps(SQUARE)))
TABLE = (
    pd.DataFrame(with_gaps(SQUARE[:, :5] * [1, 10, 100, 1, 1])).add_prefix("x").assign(c=7, t="a")
)
CURVE = with_gaps(np.exp(noise(150, 1) * [1, -1, 0] + noise(150, 1) ** 2 * [0, 0, 1]))
CURVE = CURVE[~np.isnan(CURVE).all(axis=1)] + 0.05 * noise(150, 3)[~np.isnan(CURVE).all(axis=1)]
CUBE = with_gaps(np.multiply.outer(SQUARE[:5, :4], [1, 2, 3]) + 0.05 * noise(5, 4, 3))
DESIGN, MATRICES = noise(30, 4), noise(40, 4, 4)
COEFFICIENTS = FACTORS[:4] @ FACTORS[:4].T


def normal(rows, columns):
    """Nearly normal. It is rounded, since some models know a row by its exact bits."""
    return (noise(rows, columns, 4).sum(axis=2) / 2).round(3)


def punched(array, share=0.1):
    """With gaps that have nothing to do with `noise` or `normal` of the same shape."""
    lots = np.arange(array.size).reshape(array.shape) ** 2 * 7919 % 10007 / 10007
    return np.where(lots < share, np.nan, array)


def related(rows, columns, spread=0.4):
    """Columns with one factor in common."""
    values = normal(rows, columns + 1)
    return (values[:, :1] + spread * values[:, 1:]).round(3)


def mixed():
    """A frame with every kind of column."""
    values = related(40, 5)
    numbers = [values[:, 0], np.exp(values[:, 1]), np.exp(1 + values[:, 2] / 2).round()]
    frame = pd.DataFrame(punched(np.column_stack(numbers).round(3)), columns=["x", "cost", "n"])
    codes = np.column_stack([np.digitize(values[:, 3], [-0.5, 0.5]), values[:, 4] > 0])
    codes = punched(codes, 0.2)
    frame["size"] = pd.Series(codes[:, 0]).map({0: "small", 1: "medium", 2: "large"})
    frame["side"] = pd.Series(codes[:, 1]).map({0: "left", 1: "right"})
    frame["x"] += 3 * (values[:, 4] > 0)
    return frame.assign(note="none")


def waves():
    """A column that bends too often for a mixture, and the codes of a category that jumps."""
    x, _, error, _ = normal(210, 4).T
    return punched(np.column_stack([x, np.sin(4 * x) + error / 3, np.abs(x) > 0.7]).round(3))


def amounts():
    """Skewed positive columns, beside one that is linear in the first."""
    values = related(50, 3, 0.3)
    costs = np.exp(values[:, :2])
    return punched(np.column_stack([costs, values[:, 2] / 5 - costs[:, 0]]).round(3))


def sums():
    parts = 10 + related(24, 2, 1)
    return punched(np.column_stack([parts, parts.sum(axis=1)]).round(3), 0.15)


def spoiled(values, cell):
    """With one gross error."""
    values = values.copy()
    values[cell] = 60
    return values


def smooth(rows, columns):
    """Columns that wander together, each with its own smooth noise and with a season of 12."""
    shocks = related(rows + 20, columns, 0.7)
    decay = 0.85 ** np.arange(21)
    paths = np.column_stack([np.convolve(each, decay, "valid") for each in shocks.T])
    return (paths + 2 * np.sin(np.arange(rows) * np.pi / 6)[:, None]).round(3)


def network():
    """Many sensors that follow two waves, and that all fail at once."""
    steps = np.arange(72)[:, None]
    shared = np.sin(steps * np.pi / 6) * (1 + noise(25)) + np.cos(steps / 3) * noise(2, 25)[1]
    return np.where(steps % 7 == 5, np.nan, shared + 0.3 * normal(72, 25)).round(3)


def hourly(values):
    hours = pd.date_range("2024-03-01", periods=len(values), freq="h", name="when")
    return pd.DataFrame(punched(values), hours).add_prefix("s")


def panel():
    """Three sites' days, one after another."""
    values = smooth(90, 2) + np.repeat([0, 5, 9], 30)[:, None]
    frame = pd.DataFrame(punched(values), columns=["a", "b"])
    return frame.assign(day=np.tile(np.arange(30), 3), site=np.repeat(["n", "s", "w"], 30))


def choices(rows, columns):
    """Pairs in which a row mostly chooses the columns that are equal to it modulo 3."""
    is_liked = np.arange(rows)[:, None] % 3 == np.arange(columns) % 3
    return np.argwhere(noise(rows, columns) > np.where(is_liked, -0.5, 1.35))


MEASURES = punched(related(40, 4))
PRECISIONS = np.exp(normal(4, 40).T).round(2)
UNDETECTED = np.where(related(30, 4) < -0.8, np.nan, related(30, 4) + 5).round(3)
RATINGS = (np.outer(noise(20), 1.2 * noise(2, 10)[1]) + 0.3 * normal(20, 10)).round(3)
COUNTS = np.floor(np.exp(RATINGS + 0.3))
VOTES = (RATINGS > 0) * 1.0
SEASONAL = (0.3 * normal(96, 1) + np.tile(noise(12), 8)[:, None]).round(3)
RATED = np.argwhere(~np.isnan(punched(RATINGS, 0.2)))
