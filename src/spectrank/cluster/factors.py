"""A tall block that stays in pieces on the workers that computed it."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from distributed import Client, Future

from ..checks import Floats
from ..kernels.linalg import Held, aligned_empty, combine

# Sweeps between copies to the client. A lost piece is recovered by repeating every sweep since the
# last copy, so a larger number saves traffic but lengthens a recovery.
_OLDEST = 16


def assembled(answers: list[tuple[Any, ...]], mixings: list[Floats]) -> Floats:
    """Return a new block: the answers' last items stacked, times each mixing matrix in turn."""
    pieces = [answer[-1] for answer in answers]
    width = (mixings or pieces)[-1].shape[1]
    whole = aligned_empty(sum(map(len, pieces)), width, pieces[0].dtype)
    if not mixings:
        return np.concatenate(pieces, out=whole)
    places = np.split(whole, np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int))
    for piece, place in zip(pieces, places, strict=True):
        combine(reduce(combine, mixings[:-1], piece), mixings[-1], place)
    return whole


@dataclass(eq=False)
class RemoteFactor(Held):
    """A factor held in `pieces` on the workers, to be multiplied by `mixings` when it is read.

    Until a kernel overwrites it, it is only the client's `array`. `age` counts the sweeps since the
    client last had a copy.
    """

    client: Client
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    array: Floats | None
    pieces: list[Future] = field(default_factory=list)
    mixings: list[Floats] = field(default_factory=list)
    age: int = 0

    def overwrite(self, pieces: list[Future], gram: Floats | None, age: int) -> None:
        """Replace the contents by the `pieces` that a kernel has just written."""
        self.array, self.pieces, self.mixings, self.age, self._gram = None, pieces, [], age, gram

    def gram(self) -> Floats:
        assert self._gram is not None
        return self._gram

    def combined(self, mixing: Floats) -> "RemoteFactor":
        shape = len(self), mixing.shape[1]
        return replace(self, shape=shape, mixings=[*self.mixings, mixing])

    def fetched(self) -> Floats:
        if self.array is not None:
            return self.array
        return assembled(self.client.gather(self.pieces), self.mixings)

    @property
    def is_usable(self) -> bool:
        """Return whether a task should take its pieces, and not a copy from the client."""
        return self.array is None and self.age < _OLDEST
