"""Expectation values of Pauli strings.

Let x mark a string's X and Y, and z its Z and Y. Then tr(P W) is i^(number of Y) times the sum over
j of (-1)^(j . z) W[j, j xor x]: one Walsh-Hadamard transform serves all the strings with one x.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.linalg import hadamard

from ..checks import Floats, Integers, Numbers
from ..kernels.arrays import contiguous, namespace, summed_at
from ..lowrank import LowRank, at_cells
from .operator import Operator

_MOST_QUBITS = 13  # One dense state of this size takes 1 GB.
_FLIPS, _SIGNS = str.maketrans("IXYZ", "0110"), str.maketrans("IXYZ", "0011")


class Pauli(Operator):
    """The measurements y_i = tr(P_i W) for strings such as "XZI", with no normalisation.

    The first letter is the first factor of the Kronecker product, so it acts on the most
    significant bit of a row number: "ZI" is diag(1, 1, -1, -1).
    """

    is_complex = self_adjoint = True
    device_arrays = ("_cells", "_places", "_phases", "_high", "_low")

    def __init__(
        self, strings: Iterable[str], domain: str = "hermitian", *, real: bool = False
    ) -> None:
        self.strings = _checked(strings)
        qubits = len(self.strings[0])
        self.size, self.shape = len(self.strings), (1 << qubits, 1 << qubits)
        flips, signs = (
            np.array([int(string.translate(bits), 2) for string in self.strings])
            for bits in (_FLIPS, _SIGNS)
        )
        self._flips, flip_number = np.unique(flips, return_inverse=True)
        self._places = signs * len(self._flips) + flip_number
        self._phases = np.array([1, 1j, -1, -1j])[np.bitwise_count(flips & signs) % 4]
        self._high, self._low = (hadamard(1 << (qubits + odd) // 2, float) for odd in (0, 1))
        self._restrict(domain, real)

    @cached_property
    def _cells(self) -> Integers:
        """The flat position of W[j, j xor x], with a row for each j and a column for each x."""
        rows = np.arange(self.shape[0])[:, None]
        return rows * self.shape[0] + (rows ^ self._flips)

    def _transformed(self, block: Numbers) -> Numbers:
        """Apply the transform down each column, as a Kronecker product of two real matrices."""
        high, low = self._high, self._low
        pairs = contiguous(block, complex).view(float).reshape(len(high), -1)
        return (low @ (high @ pairs).reshape(len(high), len(low), -1)).ravel().view(complex)

    def _read(self, cells: Numbers) -> Numbers:
        return self._phases * self._transformed(cells)[self._places]

    def forward(self, W: Numbers) -> Numbers:
        return self._read(W.take(self._cells))

    def forward_factored(self, W: LowRank) -> Numbers:
        if 16 * len(self._flips) > self.shape[0]:
            return self.forward(W.to_dense())
        return self._read(at_cells(W, *divmod(self._cells.ravel(), self.shape[0])))

    def backward(self, r: Numbers) -> Numbers:
        weights = summed_at(self._places, r * self._phases.conj(), self._cells.size)
        matrix = namespace(r).zeros(self.shape, complex)
        matrix.put(self._cells.ravel(), self._transformed(weights))
        return matrix

    def spectral_norms(self) -> Floats:
        return np.ones(self.size)


def _checked(strings: Iterable[str]) -> tuple[str, ...]:
    if isinstance(strings, str) or not isinstance(strings, Iterable):
        raise TypeError(f"strings must be a list such as ['XZ', 'YI'], got {strings!r}")
    given = list(strings)
    if not given:
        raise ValueError("there are no measurements: strings is empty")
    for at, string in enumerate(given):
        if not isinstance(string, str):
            raise TypeError(f"strings[{at}] is {string!r}, not text such as 'XZ'")
        if not string or set(string) - set("IXYZixyz"):
            raise ValueError(f"strings[{at}] is {str(string)!r}; the letters are I, X, Y and Z")
        if len(string) != len(given[0]):
            raise ValueError(
                f"strings[{at}] is {str(string)!r}, of length {len(string)}, but strings[0] has "
                f"length {len(given[0])}"
            )
    if len(given[0]) > _MOST_QUBITS:
        raise ValueError(f"the strings have {len(given[0])} qubits; the limit is {_MOST_QUBITS}")
    return tuple(string.upper() for string in given)
