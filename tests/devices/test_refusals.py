"""What cannot run on a card is refused, and says why."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from measurements import CASES
from referees import gappy_table, problem, ratings_log

import spectrank as sr

OP, Y, _ = problem((6, 6), 1, 0.8)
PAIRS, VALUES, *_ = ratings_log()
TABLE = gappy_table()[0]
MAP = sr.Hypentropy(0.1)
CUBE = TABLE.reshape(10, 6, 8)
USES = {
    "solve": lambda: sr.solve(OP, Y, sr.Trace(1), device="cuda"),
    "tensor": lambda: sr.solve(OP, Y, sr.Trace(1), mode_weights=[1, 1], device="cuda"),
    "exact": lambda: sr.min_nuclear_norm(OP, Y, device="cuda"),
    "mirror": lambda: sr.mirror_descent(OP, Y, MAP, device="cuda"),
    "truncated": lambda: sr.mirror_descent(OP, Y, MAP, method="factored", device="cuda"),
    "limit": lambda: sr.mirror_limit(OP, Y, MAP, device="cuda"),
    "exponentiated": lambda: sr.exponentiated_gradient(OP, Y, MAP, device="cuda"),
    "factored": lambda: sr.factored_descent(OP, Y, MAP, device="cuda"),
    "log": lambda: sr.MatrixCompletion(device="cuda").fit(PAIRS, VALUES),
    "table": lambda: sr.LowRankImputer(device="cuda").fit(TABLE),
    "array": lambda: sr.TensorImputer(device="cuda").fit(CUBE),
    "array under a penalty": lambda: sr.TensorImputer("trace", device="cuda").fit(CUBE),
    "tasks": lambda: sr.MultiTaskRegressor(device="cuda").fit(np.eye(60), TABLE),
    "trace": lambda: sr.TraceRegressor(device="cuda").fit(OP, Y),
}


@pytest.mark.parametrize("use", USES)
def test_without_cupy_the_error_says_how_to_install_it(use, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(sr.DeviceError, match=r"CuPy, which is not installed.*cupy-cuda13x"):
        USES[use]()


def test_without_a_card_the_error_gives_cupys_reason(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = SimpleNamespace(getDeviceCount=count)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    with pytest.raises(
        sr.DeviceError, match=r"CuPy found none \(cudaErrorNoDevice\).*cupy-cuda12x"
    ):
        USES["solve"]()


def _absent():
    raise ImportError("libnvrtc.so.13")


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        (lambda cupy: cupy, "__version__", "13.6.0", "CuPy 14.2 or later, but this is 13.6.0"),
        (lambda cupy: cupy.cuda.runtime, "driverGetVersion", lambda: 12_080, "is for CUDA 12"),
        (lambda cupy: cupy.cuda.Device(), "compute_capability", "61", "7.5 under CUDA 13.*has 6.1"),
        (lambda cupy: cupy.cuda.nvrtc, "getVersion", _absent, r"failed to load \(libnvrtc"),
    ],
)
@pytest.mark.usefixtures("simulated")
def test_what_a_card_lacks_is_named_with_the_remedy(part, name, value, message, monkeypatch):
    monkeypatch.setattr(part(sys.modules["cupy"]), name, value)
    with pytest.raises(sr.DeviceError, match=f"{message}.*cupy-cuda12x"):
        USES["solve"]()


@pytest.mark.usefixtures("simulated", "one_fold")
def test_little_shared_memory_and_uploads_in_pieces_change_nothing(monkeypatch):
    pairs, values = (each[PAIRS.max(axis=1) < 20] for each in (PAIRS, VALUES))
    model = sr.MatrixCompletion(max_rank=2, tol=1e-2, device="cuda")
    expected = model.fit(pairs, values).predict(pairs)
    assert model.rank_ == 2
    monkeypatch.setitem(
        sys.modules["cupy"].cuda.Device().attributes, "MaxSharedMemoryPerBlockOptin", 16
    )
    monkeypatch.setattr("spectrank.kernels.arrays._STAGED_BYTES", values.nbytes // 3)
    np.testing.assert_allclose(model.fit(pairs, values).predict(pairs), expected, atol=1e-8)


@pytest.mark.parametrize("use", USES)
def test_a_full_card_is_refused_with_the_memory_needed(use, simulated):
    simulated.capacity = simulated.used + 1000
    with pytest.raises(MemoryError, match=r"about [\d.e-]+ MB of the card's memory is needed"):
        USES[use]()


@pytest.mark.filterwarnings("ignore::spectrank.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["entries", "dense", "tensor"])
def test_the_memory_asked_for_is_about_what_a_solve_takes(kind, simulated):
    op, y, _ = problem((300, 100), 2, 0.5)
    if kind == "dense":
        op = sr.Entries(op.rows, op.cols, (300, 300), "hermitian")
    options = {"mode_weights": [1, 1]} if kind == "tensor" else {}
    before = simulated.peak = simulated.used
    sr.solve(op, y, sr.Trace(20), max_iter=3, device="cuda", **options)
    taken = simulated.peak - before
    simulated.capacity = simulated.used + 0.9 * taken
    with pytest.raises(MemoryError) as refusal:
        sr.solve(op, y, sr.Trace(20), max_iter=3, device="cuda", **options)
    assert float(re.search(r"about (\S+) MB", str(refusal.value))[1]) * 1e6 < 3 * taken


class Diagonal(sr.Operator):
    shape, size = (3, 3), 3

    def __init__(self):
        self.gains = np.array([1.0, 2.0, 3.0])

    def forward(self, W):
        return self.gains * W.diagonal()

    def backward(self, r):
        return np.diag(self.gains * r)


def test_an_operator_runs_on_a_card_once_it_names_its_arrays(card):
    op, y = Diagonal(), [3.0, 4.0, 6.0]
    with pytest.raises(ValueError, match="Diagonal runs only on the CPU"):
        sr.solve(op, y, sr.Trace(1), device=card)
    op.device_arrays = ("gains",)
    estimate = sr.solve(op, y, sr.Trace(1), 1e-10, device=card).estimate
    np.testing.assert_allclose(estimate.to_dense(), np.diag([2, 7 / 4, 17 / 9]), atol=1e-4)
    assert type(op.gains) is np.ndarray


def test_a_scipy_operator_is_refused(card):
    case = CASES["linear real"]
    with pytest.raises(ValueError, match="a LinearOperator runs only on the CPU"):
        sr.solve(case.op, case.data(), sr.Trace(1), device=card)

    class Doubled(sr.Linear):
        def forward(self, W):
            return 2 * super().forward(W)

    with pytest.raises(ValueError, match="Doubled runs only on the CPU"):
        sr.solve(Doubled(np.eye(4), (2, 2)), np.ones(4), sr.Trace(1), device=card)
