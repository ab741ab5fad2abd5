"""Every operator beside its measurement matrices, which are built from the definitions."""

import itertools
from functools import reduce
from typing import NamedTuple

import numpy as np
from referees import cp, solved, vector_penalty
from scipy.linalg import dft
from scipy.sparse.linalg import LinearOperator

import spectrank as sr

PAULI = {
    "I": [[1, 0], [0, 1]],
    "X": [[0, 1], [1, 0]],
    "Y": [[0, -1j], [1j, 0]],
    "Z": [[1, 0], [0, -1]],
}


class Case(NamedTuple):
    op: sr.Operator
    A: np.ndarray
    """y_i = sum(conj(A[i]) * W)."""

    @property
    def is_complex(self):
        return np.iscomplexobj(self.A) and not self.op.real

    def measure(self, W):
        return np.tensordot(self.A.conj(), W)

    def data(self, noise=0.3, rank=2, seed=0):
        """Measurements of a low-rank matrix in the domain, plus one of full rank."""
        rng, (m, n) = np.random.default_rng(seed), self.op.shape
        left = draw(rng, self.is_complex, m, rank)
        right = (
            left.conj().T if self.op.domain != "general" else draw(rng, self.is_complex, rank, n)
        )
        extra = noise * draw(rng, self.is_complex, m, n)
        if self.op.domain != "general":
            extra = extra + extra.conj().T
        signs = (-1.0) ** np.arange(rank) if self.op.domain == "hermitian" else 1
        return self.measure((left * signs) @ right + extra)

    def variable(self):
        """(W, its constraints, A(W)) in cvxpy."""
        if self.op.domain == "general":
            W = cp.Variable(self.op.shape, complex=self.is_complex)
        else:
            W = cp.Variable(
                self.op.shape, **{"hermitian" if self.is_complex else "symmetric": True}
            )
        image = self.A.conj().reshape(len(self.A), -1) @ cp.vec(W, order="C")
        return W, [W >> 0] if self.op.domain == "psd" else [], image

    def optimum(self, y, penalty, loss=None):
        """As `referees.cvxpy_optimum`. The real form of a complex matrix repeats each value.

        `loss` gives the rest of the objective, from the errors of A(W).
        """
        W, constraints, image = self.variable()
        x, repeats = cp.Variable(min(W.shape), nonneg=True), 1 + self.is_complex
        expression, more = vector_penalty(penalty, x)
        M = real_form(W)
        lifted = cp.bmat([[np.zeros((M.shape[0],) * 2), M], [M.T, np.zeros((M.shape[1],) * 2)]])
        more += [
            cp.lambda_sum_largest(lifted, repeats * k) <= repeats * cp.sum(x[:k])
            for k in range(1, x.size + 1)
        ]
        rest = loss(image - y) if loss else cp.sum_squares(as_reals(image - y)) / 2
        return solved(rest + expression, [*constraints, *more, x[:-1] >= x[1:]])


def real_form(W):
    return cp.bmat([[cp.real(W), -cp.imag(W)], [cp.imag(W), cp.real(W)]]) if W.is_complex() else W


def as_reals(vector):
    return cp.hstack([cp.real(vector), cp.imag(vector)]) if vector.is_complex() else vector


def draw(rng, is_complex, *shape):
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)


def pauli_strings(qubits):
    return ["".join(letters) for letters in itertools.product("IXYZ", repeat=qubits)]


def pauli_matrix(string):
    return reduce(np.kron, [np.array(PAULI[letter], complex) for letter in string])


def outer(left, right):
    return left[:, :, None] * right[:, None, :]


def _cases():
    rng = np.random.default_rng(0)
    for kind, is_complex in (("real", False), ("complex", True)):
        for domain, shape in (("general", (3, 4)), ("hermitian", (3, 3)), ("psd", (3, 3))):
            A = draw(rng, is_complex, 7 if domain == "general" else 4, *shape)
            yield f"dense {kind} {domain}", Case(sr.Dense(A, domain), A)
        left, right = draw(rng, is_complex, 7, 3), draw(rng, is_complex, 7, 2)
        yield f"rank one {kind}", Case(sr.RankOne(left, right), outer(left.conj(), right))
        yield f"intensities {kind}", Case(sr.RankOne(left[:5]), outer(left.conj(), left)[:5])
        tasks = np.array([0, 3, 1, 1, 2, 0, 3])
        yield f"tasks {kind}", Case(sr.MultiTask(left, tasks), outer(left.conj(), np.eye(4)[tasks]))
        M = draw(rng, is_complex, 5, 6)
        implicit = LinearOperator(M.shape, M.__matmul__, M.conj().T.__matmul__, dtype=M.dtype)
        yield f"linear {kind}", Case(sr.Linear(implicit, (3, 2)), M.conj().reshape(5, 3, 2))
    X, mask = rng.standard_normal((4, 3)), rng.random((4, 2)) < 0.7
    samples, tasks = np.nonzero(mask)
    yield "task mask", Case(sr.MultiTask(X, mask), outer(X[samples], np.eye(2)[tasks]))
    mask = rng.random((3, 4)) < 0.5
    rows, cols = np.nonzero(mask)
    waves = outer(dft(3, "sqrtn")[rows], dft(4, "sqrtn")[cols]).conj()
    yield "fourier", Case(sr.Fourier(mask), waves)
    yield "fourier of a real image", Case(sr.Fourier(mask, real=True), waves)
    strings = ["XY", "ZI", "IY", "YY", "XZ", "II", "ZX", "XY"]
    for domain in ("hermitian", "psd"):
        yield (
            f"pauli {domain}",
            Case(sr.Pauli(strings, domain), np.array([*map(pauli_matrix, strings)])),
        )
    rows, cols = [0, 0, 1, 2, 2], [0, 2, 1, 1, 0]
    cells = outer(np.eye(3)[rows], np.eye(3)[cols])
    yield "entries psd", Case(sr.Entries(rows, cols, (3, 3), "psd"), cells)
    yield "entries complex", Case(sr.Entries(rows, cols, (3, 3)), cells.astype(complex))
    coils = draw(rng, True, 2, 3, 4) / 2
    seen_by = (coils.conj()[:, None] * waves).reshape(-1, 3, 4)
    yield "fourier with coils", Case(sr.Fourier(mask, coils=coils), seen_by)
    mask, coils = rng.random((2, 2, 3)) < 0.4, draw(rng, True, 2, 2, 2) / 2
    rows, cols, frames = np.nonzero(mask)
    waves = coils[:, None] * outer(dft(2, "sqrtn")[rows], dft(2, "sqrtn")[cols])
    film = outer(waves.conj().reshape(-1, 4), np.tile(np.eye(3)[frames], (2, 1)))
    yield "fourier film with coils", Case(sr.Fourier(mask, coils=coils), film)


CASES = dict(_cases())


def gaussian(n=6, m=12, rank=2, seed=0):
    """(symmetric A, y, a positive semidefinite truth of trace 1)."""
    rng = np.random.default_rng(seed)
    factor, H = rng.standard_normal((n, rank)), rng.standard_normal((m, n, n))
    truth, A = factor @ factor.T / np.sum(factor**2), (H + H.mT) / 2
    return A, np.tensordot(A, truth), truth
