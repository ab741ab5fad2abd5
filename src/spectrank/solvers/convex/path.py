"""One matrix problem, solved for a sequence of penalties with warm starts."""

import json
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...errors import warn_unconverged
from ...kernels.threads import blas_threads, serial_blas
from ...losses import SQUARED, Loss
from ...lowrank import LowRank, factors_to_device
from ...operators import EntriesTerm, Operator, SensingTerm, data_term
from ...result import Result
from ...spectra import Penalty
from ...storage.checkpoints import NO_CHECKPOINT, Stage
from ..driver import Callback, drive, interrupted_run
from ..numerics.factors import as_svd
from ..numerics.residual_spectrum import BoundedSpectrum
from .algorithm import (
    Algorithm,
    FactoredAlgorithm,
    SolveOptions,
    check_penalty_type,
    check_settings,
)
from .alternating import Alternating
from .dense_proximal import DenseProximal
from .proximal import Proximal
from .refit import refitted

METHODS = ("auto", "alternating", "proximal")


class MatrixPath:
    """One problem, solved under one penalty after another, each from where the last ended."""

    def __init__(
        self, data: EntriesTerm | SensingTerm, shape: tuple[int, int], seed: int, method: str
    ) -> None:
        self.data, self._shape, self._method = data, shape, method
        self._rng = np.random.default_rng(seed)
        self._algorithm: Algorithm[Any] | None = None
        self.shrunk = LowRank.zeros(shape)
        """This is where the last solve ended, before any refit."""

    @classmethod
    def of(
        cls,
        op: Operator,
        y: ArrayLike,
        random_state: checks.Seed,
        device: str,
        method: str = "auto",
        loss: Loss = SQUARED,
        weights: ArrayLike | None = None,
    ) -> Self:
        checks.choice("method", method, METHODS)
        seed = checks.seed(random_state)
        return cls(data_term(op, y, device, loss, weights), op.shape, seed, method)

    def position(self) -> tuple[Any, ...]:
        """Return all that the next solve starts from, for a checkpoint."""
        algorithm = self._algorithm
        assert isinstance(algorithm, FactoredAlgorithm)
        draws = json.dumps(self._rng.bit_generator.state)
        return algorithm.name, algorithm.position(), self.shrunk, draws

    def resume(self, position: tuple[Any, ...]) -> None:
        (name, iterate, self.shrunk, draws), data = position, self.data
        assert isinstance(data, EntriesTerm)
        kind = Alternating if name == Alternating.name else Proximal
        zero = factors_to_device(LowRank.zeros(data.shape), data.xp)
        self._algorithm = algorithm = kind(data, zero, self._rng)
        algorithm.resume(iterate)
        self._rng.bit_generator.state = json.loads(draws)

    def restart(self, init: LowRank) -> None:
        """Start the next solve from `init`."""
        if not isinstance(init, LowRank):
            raise TypeError(f"init must be a LowRank, such as result.estimate; got {type(init)}")
        if init.shape != self._shape:
            raise ValueError(f"init has shape {init.shape}, but the operator acts on {self._shape}")
        for name in ("U", "s", "Vt"):
            real = isinstance(self.data, EntriesTerm)
            checks.finite_array(f"init.{name}.flat", getattr(init, name).ravel(), 1, real=real)
        if self.data.norm:  # Otherwise zero is the answer, and only exactly zero has a gap.
            self._algorithm, self.shrunk = None, init

    def top_singular_value(self) -> float:
        """Return that of the gradient at 0, from below: about the least tau that gives zero."""
        unit = self.data.unit * self.data.weight_unit
        if isinstance(self.data, SensingTerm):
            return float(self.data.dual_spectrum(self.data.first_descent())[0]) * unit
        zero = factors_to_device(LowRank.zeros(self.data.shape), self.data.xp)
        with serial_blas():
            spectrum = BoundedSpectrum(self.data.residual(zero.U, zero.Vt.T, np.float32), zero.Vt.T)
            lanczos = spectrum.outside(self._rng, np.float64)
            lanczos.advance(min(12, self.data.shape[1]))
        return math.sqrt(max(lanczos.lower_bound(), 0)) * unit

    def check(self, options: SolveOptions) -> None:
        self.algorithm_for(options.penalty)

    def algorithm_for(self, penalty: Penalty) -> type[Algorithm[Any]]:
        """Return the algorithm that will be used. An unsupported combination is refused here."""
        check_penalty_type(penalty)
        if penalty.value([1.0]) == 0:
            if not self.data.fits_exactly:
                raise ValueError(
                    f"{penalty} is zero everywhere, so it cannot complete anything; use a positive "
                    "weight, min_rank for noiseless data, or min_nuclear_norm for the limit as the "
                    "weight goes to 0"
                )
            return Proximal
        applies = penalty.has_ridge_weights and isinstance(self.data, EntriesTerm)
        if self._method == "alternating" and not applies:
            raise ValueError(
                "method='alternating' needs real entries of a general matrix, and a penalty with "
                f"ridge weights (Berhu with p <= 2, KSupport with p = 2), got {penalty}; use "
                "method='proximal'"
            )
        if isinstance(self.data, SensingTerm):
            return DenseProximal
        # Ridge steps shrink without end, so all-zero data would never reach their solution.
        fast = applies and self._method != "proximal" and self.data.norm**2 > self.data.rounding
        return Alternating if fast else Proximal

    def solve(
        self,
        options: SolveOptions,
        max_iter: int | None = None,
        callback: Callback | None = None,
        stage: Stage = NO_CHECKPOINT,
    ) -> Result:
        """Solve once, saving progress in `stage`, and without a warning if it stops short."""
        kind = self.algorithm_for(options.penalty)
        check_settings(options.tol, options.max_rank, options.refit, max_iter)
        max_iter = max_iter or kind.default_max_iter
        earlier, position = interrupted_run(stage)
        if earlier:
            self.resume(position)
        with blas_threads(self.data.blas_threads):
            if self._algorithm is None or type(self._algorithm) is not kind:
                start = as_svd(self.data.to_working(self.shrunk))
                self._algorithm = kind(self.data, start, self._rng)
            # A trial is short, and is begun afresh so that tuning makes the very same choice.
            states = self._algorithm.states(options, self.position if options.proof else None)
            result = drive(states, kind.name, max_iter, callback, stage, earlier)
            self.shrunk = result.estimate
            return refitted(self.data, result, options.penalty) if options.refit else result


def warn_if_unconverged(result: Result, options: SolveOptions) -> None:
    if not result.converged:
        reached = "" if result.gap is None else f" with a gap of {result.gap:.2g}"
        warn_unconverged(
            f"the solve for {options.penalty} stopped after {result.n_iter} iterations{reached}, "
            f"short of tol={options.tol:g}; raise max_iter or tol, or use a stronger penalty"
        )
