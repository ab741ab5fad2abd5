"""Many linear regressions, with one column of coefficients each."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats, Numbers
from ..kernels.arrays import is_on_gpu, summed_at
from ..kernels.linalg import product
from ..lowrank import LowRank
from .entries import Entries
from .operator import Operator, stored

# Above this fraction observed, BLAS on every (sample, task) beats a gather of the wanted ones.
_DENSE_FRACTION = 1 / 16
# Numbers of X gathered at once on a GPU: 256 MB, to bound the temporaries.
_GATHERED_ITEMS = 1 << 25


class MultiTask(Operator):
    """The measurements y_i = X[i] @ W[:, tasks[i]], for W of shape (features, tasks).

    `tasks` numbers each row's task from 0. For tasks that share their rows it can instead be a
    Boolean mask of shape (rows, tasks), and then y = (X @ W)[mask].
    """

    device_arrays = ("X",)
    _inner_operators = ("_cells",)

    def __init__(
        self,
        X: ArrayLike,
        tasks: ArrayLike,
        domain: str = "general",
        *,
        n_tasks: int | None = None,
        real: bool = False,
    ) -> None:
        self.X = stored("X", X, 2)
        if np.ndim(tasks) == 2:
            mask = checks.mask("tasks", tasks, 2)
            (samples, tasks), (length, count) = np.nonzero(mask), mask.shape
        else:
            count = 2**31 if n_tasks is None else checks.whole("n_tasks", n_tasks, 1)
            tasks = checks.positions("tasks", tasks, count)
            samples, length = np.arange(len(tasks)), len(tasks)
            count = n_tasks or int(tasks.max(initial=0)) + 1
        if length != len(self.X):
            raise ValueError(f"X and tasks differ in their rows: {len(self.X)} and {length}")
        if n_tasks not in (None, count):
            raise ValueError(f"n_tasks is {n_tasks}, but the mask has {count} columns")
        self._cells = Entries(samples, tasks, (length, count))
        self._mostly_full = self._cells.size > _DENSE_FRACTION * length * count
        self.size, self.shape = self._cells.size, (self.X.shape[1], count)
        self.is_complex = np.iscomplexobj(self.X)
        self._restrict(domain, real)

    def forward(self, W: Numbers) -> Numbers:
        if self._mostly_full:
            return self._cells.forward(product(self.X, W))
        return self._cells.forward_factored(LowRank(self.X, np.ones(len(W)), W))

    def forward_factored(self, W: LowRank) -> Numbers:
        outputs = LowRank(product(self.X, W.U), W.s, W.Vt)
        if self._mostly_full:
            return self._cells.forward(outputs.to_dense())
        return self._cells.forward_factored(outputs)

    def backward(self, r: Numbers) -> Numbers:
        if self._mostly_full:
            return product(self.X.T, self._cells.backward(r.conj())).conj()
        if not is_on_gpu(r):
            return (self._cells.adjoint(r.conj()).T @ self.X).conj().T
        cells, (features, tasks) = self._cells, self.shape
        length = 1 + _GATHERED_ITEMS // features
        blocks = (slice(start, start + length) for start in range(0, self.size, length))
        first, *rest = (
            summed_at(cells.cols[some], r[some, None] * self.X[cells.rows[some]].conj(), tasks)
            for some in blocks
        )
        return sum(rest, first).T

    def spectral_norms(self) -> Floats:
        return np.linalg.norm(self.X, axis=1)[self._cells.rows]
