"""TensorImputer beside TensorLy on real tensors, and its time and memory at ten million cells."""

import argparse
import resource
import statistics
import subprocess
import sys
import warnings

import numpy as np
from reporting import row, table, timed

import spectrank as sr

HIDDEN = 0.8
SIZES = [(100, 100, 100), (100, 100, 100, 10), (215, 215, 216), (1000, 100, 100)]


def real_tensors():
    import skimage.data
    from tensorly import datasets

    kinetic = datasets.load_kinetic()
    return {
        "kinetic": np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        "COVID serology": datasets.load_covid19_serology().tensor,
        "astronaut": skimage.data.astronaut(),
        "Indian Pines": datasets.load_indian_pines().tensor,
    }


def accuracy():
    import tensor_peers

    table(
        "Relative error on held-out cells, and seconds",
        *("data", "shape", *tensor_peers.METHODS, "TensorImputer", "90% intervals cover"),
    )
    sr.TensorImputer().fit(np.eye(3))  # Imports are not timed, here or for the peer.
    for name, whole in real_tensors().items():
        whole = np.array(whole, float, order="C")
        test = ~np.isnan(whole)
        test[test] = np.random.default_rng(0).random(test.sum()) < HIDDEN
        X, imputer = np.where(test, np.nan, whole), sr.TensorImputer()

        def error(filled, whole=whole, test=test):
            return np.linalg.norm((filled - whole)[test]) / np.linalg.norm(whole[test])

        cells = []
        for method in tensor_peers.METHODS:
            seconds, (filled, rank) = timed(lambda m=method, X=X: tensor_peers.tuned(m, X))
            cells.append(f"{error(filled):.4f}, {seconds:.1f} s, rank {rank}")
        seconds, filled = timed(lambda imputer=imputer, X=X: imputer.fit_transform(X))
        low, high = imputer.transform_interval(X)
        covered = ((low <= whole) & (whole <= high))[test].mean()
        ours = f"{error(filled):.4f}, {seconds:.1f} s"
        row(name, " x ".join(map(str, X.shape)), *cells, ours, f"{covered:.3f}")


def synthetic(shape, dtype=float):
    """Rank 5 in each mode, with noise and gaps, made a slice at a time to spare memory."""
    rng = np.random.default_rng(0)
    core = rng.standard_normal((5,) * len(shape))
    first, *others = (rng.standard_normal((length, 5)) / 5**0.5 for length in shape)
    X = np.empty(shape, dtype)
    for at, weights in enumerate(first):
        part = sr.Tucker(np.tensordot(weights, core, 1), others).to_dense()
        part += 0.1 * rng.standard_normal(part.shape)
        X[at] = np.where(rng.random(part.shape) < HIDDEN, np.nan, part)
    return X


def steps():
    from spectrank.kernels.threads import serial_blas
    from spectrank.solvers.tensor.annealing import AnnealedLowRank
    from spectrank.solvers.tensor.learner import GapRuns, TrainingTensor
    from spectrank.solvers.tensor.message_passing import Kronecker, Smooth

    kinds = AnnealedLowRank, Smooth, Kronecker
    table("Milliseconds for a step", "shape", "convex", *(kind.name for kind in kinds))
    for shape in SIZES:
        X = synthetic(shape)
        seen = ~np.isnan(X)
        with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
            result = sr.solve(sr.Entries.from_mask(seen), X[seen], sr.Trace(5.0), max_iter=16)
        times = [np.median(np.diff([step.seconds for step in result.history]))]
        data, seed = TrainingTensor(np.nan_to_num(X).astype(np.float32), seen, GapRuns()), None
        with serial_blas():
            for kind in kinds:
                learner = kind(data)
                learner.start(seed, 0.1)
                runs = [timed(lambda it=learner: it.step(0.0))[0] for _ in range(20)]
                times.append(statistics.median(runs))
                seed = learner.iterate.estimate if seed is None else seed
        row(" x ".join(map(str, shape)), *(f"{1000 * seconds:.0f}" for seconds in times))


def one_large_fit(penalty, dtype):
    """In a process of its own. Peak memory is counted from before the array exists."""

    def peak():
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    imputer = sr.TensorImputer(sr.Trace(5.0) if penalty == "trace" else penalty)
    imputer.fit(np.eye(3))
    before, X = peak(), synthetic(SIZES[2], dtype)
    seconds, _ = timed(lambda: imputer.fit_transform(X))
    multiple = (peak() - before) / X.nbytes
    row(imputer.penalty, dtype, f"{seconds:.0f}", f"{multiple:.1f}", imputer.ranks_)


def memory():
    table(
        "Ten million cells", "penalty", "dtype", "seconds", "peak memory over the array's", "ranks"
    )
    for case in (("auto", "float64"), ("auto", "float32"), ("trace", "float64")):
        subprocess.run([sys.executable, __file__, "one_large_fit", *case], check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, steps, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[*parts, "one_large_fit"])
    parser.add_argument("case", nargs="*", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        one_large_fit(*arguments.case)
    else:
        for name in [arguments.part] if arguments.part else parts:
            parts[name]()
