"""How a task's arguments reach its worker."""

import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from ..checks import Numbers
from ..kernels.linalg import aligned_empty


@dataclass(frozen=True)
class Parcel:
    """A pickle, with its arrays apart so that they can be cut up. Dask does not look inside."""

    header: bytes
    buffers: list[Numbers]

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(value, 5, buffers.append)
        return cls(header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.buffers))

    def cut(self, count: int) -> list["Parcel"]:
        pieces = [np.array_split(buffer, count) for buffer in self.buffers]
        return [Parcel(self.header * (k == 0), [p[k] for p in pieces]) for k in range(count)]


def opened(parcels: list[Parcel]) -> Any:
    """A copy of the value, whose arrays are aligned as the kernels want, and free to overwrite."""
    buffers = []
    for pieces in zip(*(parcel.buffers for parcel in parcels), strict=True):
        whole = aligned_empty(1, sum(map(len, pieces)), np.uint8)[0]
        buffers.append(np.concatenate(pieces, out=whole))
    return pickle.loads(parcels[0].header, buffers=buffers)
