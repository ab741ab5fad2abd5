"""Trying candidates in turn, and stopping when they get no better."""

import math
from typing import Generic, NamedTuple, TypeVar

from .scores import HeldOut

T = TypeVar("T")


class Candidate(NamedTuple, Generic[T]):
    """A model as it was fitted on the folds, with its predictions of what they held out.

    `fits` is whatever the caller needs to refit it.
    """

    fits: T
    held_out: HeldOut

    @property
    def mse(self) -> float:
        return self.held_out.mse


class Race(Generic[T]):
    """Early stopping over a series of candidates: the best, and whether to stop trying more.

    A candidate counts as progress if its error is under `ratio` times the lowest so far or, if
    `cumulative`, times that of the last one that counted. `patience` that do not, in a row, end it.
    """

    best: Candidate[T]

    def __init__(self, ratio: float, patience: float, cumulative: bool = False) -> None:
        self.ratio, self.patience, self._cumulative = ratio, patience, cumulative
        self.lowest = self._to_beat = math.inf
        self.idle = 0

    def enter(self, candidate: Candidate[T]) -> Candidate[T]:
        """Take note of the next candidate, and return it."""
        self.idle = 0 if candidate.mse < self.ratio * self._to_beat else self.idle + 1
        if candidate.mse < self.lowest or not hasattr(self, "best"):
            self.best, self.lowest = candidate, candidate.mse
        if not (self._cumulative and self.idle):
            self._to_beat = candidate.mse if self._cumulative else self.lowest
        return candidate

    @property
    def is_over(self) -> bool:
        return self.idle >= self.patience
