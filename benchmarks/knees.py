"""Where Berhu and k-support gain over the trace norm, with every weight chosen by the truth."""

from functools import partial

import numpy as np
from reporting import row, table

import spectrank as sr

SEEDS, KNEES = 5, (0.1, 0.25, 0.5, 0.75, 0.9)  # A knee is a share of the trace norm's top value.


def with_spectrum(rng, shape, values):
    U, V = (np.linalg.qr(rng.normal(size=(side, len(values))))[0] for side in shape)
    W = U * values @ V.T
    return W / W.std()


def completion(values, share, rng):
    W = with_spectrum(rng, (60, 60), values)
    return sr.Entries.from_mask(rng.random(W.shape) < share), W, 0.3


def tasks(values, lines, rng):
    W, ids = with_spectrum(rng, (20, 40), values), np.repeat(np.arange(40), lines)
    return sr.MultiTask(rng.normal(size=(len(ids), 20)), ids), W, 2.0


PROBLEMS = {
    "a fifth of the cells; 3 equal values": partial(completion, np.ones(3), 0.2),
    "a fifth of the cells; 15 equal values": partial(completion, np.ones(15), 0.2),
    "half of the cells; 30 equal values": partial(completion, np.ones(30), 0.5),
    "a fifth of the cells; values 1/k": partial(completion, 1 / np.arange(1, 31), 0.2),
    "tasks of 8 lines; 3 equal values": partial(tasks, np.ones(3), 8),
    "tasks of 8 lines; 10 equal values": partial(tasks, np.ones(10), 8),
    "tasks of 8 lines; unrelated": partial(tasks, np.ones(20), 8),
    "tasks of 8 lines; one strong shared value": partial(tasks, np.append(6, np.ones(19)), 8),
}


def errors(problem, seed):
    """The least relative errors of the trace norm, of Berhu at each knee, and of k-support."""
    rng = np.random.default_rng(seed)
    op, W, noise = problem(rng)
    y = op.apply(W) + noise * rng.normal(size=op.size)
    taus = np.linalg.norm(op.backward(y), 2) * np.geomspace(0.8, 0.003, 22)

    def best(penalties):
        estimates = [result.estimate for result in sr.solve_path(op, y, penalties, 1e-3)]
        found = [np.linalg.norm(each.to_dense() - W) / np.linalg.norm(W) for each in estimates]
        return min(found), estimates[np.argmin(found)].s

    trace, s = best(map(sr.Trace, taus))
    berhu = [best([sr.Berhu(tau, knee * s[0]) for tau in taus])[0] for knee in KNEES]
    supports = (best([sr.KSupport(k * tau / s.sum(), k) for tau in taus])[0] for k in (2, 4, 8, 16))
    return trace, *berhu, min(supports)


def main():
    knees = (f"knee {knee}" for knee in KNEES)
    table("Error against the trace norm's", "problem", "trace", *knees, "best k-support")
    for name, problem in PROBLEMS.items():
        trace, *others = np.mean([errors(problem, seed) for seed in range(SEEDS)], axis=0)
        row(name, f"{trace:.3f}", *(f"{other / trace - 1:+.1%}" for other in others))


if __name__ == "__main__":
    main()
