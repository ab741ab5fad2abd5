"""The pickled form in which a task's arguments reach its worker."""

import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from ..checks import Numbers
from ..kernels.linalg import aligned_empty


@dataclass(frozen=True)
class Payload:
    """A pickle, with its arrays apart so that they can be cut up. Dask does not look inside."""

    header: bytes
    buffers: list[Numbers]

    @classmethod
    def of(cls, value: Any) -> "Payload":
        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(value, 5, buffers.append)
        return cls(header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.buffers))

    def cut(self, count: int) -> list["Payload"]:
        """Split the arrays among `count` payloads, of which the first has the header."""
        pieces = [np.array_split(buffer, count) for buffer in self.buffers]
        return [Payload(self.header * (k == 0), [p[k] for p in pieces]) for k in range(count)]


def unpickled(payloads: list[Payload]) -> Any:
    """Return a copy of the value, with arrays aligned for the kernels and free to overwrite."""
    buffers = []
    for pieces in zip(*(payload.buffers for payload in payloads), strict=True):
        whole = aligned_empty(1, sum(map(len, pieces)), np.uint8)[0]
        buffers.append(np.concatenate(pieces, out=whole))
    return pickle.loads(payloads[0].header, buffers=buffers)
