"""The default on a hundred real tables: its faults, error, coverage, draws and time, beside peers.

The figures of a commit or a peer are cached, for as long as the code that judges them is the same.
"""

import argparse
import hashlib
import json
import os
from pathlib import Path

import numpy as np
from earlier import CACHE, HERE, answer, export
from reporting import row, table

PEERS = {"column mean": "column_mean", "iterated forest": "forest", "mice cart": "mice_cart"}
JUDGES = "table_checks.py", "real_methods.py", "mixed_tables.py", "mice_cart.R"
ONE_THREAD = "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"
FIGURES = {"error": ".3f", "coverage": ".2f", "energy": ".2f", "seconds": ".2f"}


def cached_scores(method, source, names, given):
    """Return the figures of a peer, or of the package in `source`, running only what is new."""
    judges = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in JUDGES)).hexdigest()
    path = (source.parent if source else CACHE) / f"{method}-{given.seed}-{judges[:12]}.json"
    scores = json.loads(path.read_bytes()) if path.exists() else {}
    if wanted := [name for name in names if given.fresh or name not in scores]:
        scores |= answer(source, "real_methods", "score_all", method, given.seed, wanted)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(scores))
    return scores


def cell(scores, figure):
    value = scores.get(figure)
    return "" if value is None else format(value, FIGURES[figure])


def print_tables(runs, names):
    for figure in FIGURES:
        shown = {k: run for k, run in runs.items() if any(cell(run[x], figure) for x in names)}
        table(figure.capitalize(), "table", *shown)
        for name in names:
            row(name, *(cell(run[name], figure) for run in shown.values()))


def print_faults(runs, names):
    for label in (label for label in runs if label not in PEERS):
        table(f"Faults of {label}", "table", "faults")
        for name in names:
            if faults := runs[label][name]["faults"]:
                row(name, "; ".join(faults))


def print_summary(runs, names):
    """Average over the tables that every method finished. Ratios are to the first run's figures."""
    finished = [name for name in names if all("error" in run[name] for run in runs.values())]

    def values(run, figure):
        return np.array([run[name][figure] for name in finished], float)

    first = next(iter(runs.values()))
    heads = "mean error", "ratio", "tables with less", "coverage", "energy ratio", "time ratio"
    title = f"{len(names)} tables, of which every method finished {len(finished)}"
    table(title, "method", "clean", "with a far value", *heads, "seconds in all")
    for label, run in runs.items():
        faults = [run[name]["faults"] for name in names]
        errors = values(run, "error")
        coverage = values(run, "coverage").mean()
        ratios = (values(run, figure) / values(first, figure) for figure in ("energy", "seconds"))
        row(
            label,
            sum(not own for own in faults),
            sum(any(fault.startswith("far") for fault in own) for own in faults),
            f"{errors.mean():.4f}",
            f"{errors.mean() / values(first, 'error').mean():.3f}",
            np.count_nonzero(errors < values(first, "error")),
            "" if np.isnan(coverage) else f"{coverage:.3f}",
            *(f"{np.exp(np.log(ratio).mean()):.2f}" for ratio in ratios),
            f"{values(run, 'seconds').sum():.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", help="judge this commit, and not the working tree")
    parser.add_argument("--against", help="a commit to put beside it")
    parser.add_argument("--tables", type=Path, default=HERE / "real_tables.txt")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden cells")
    parser.add_argument("--rscript", help="an Rscript that has mice; without it no peer is run")
    parser.add_argument("--fresh", action="store_true", help="use nothing cached, as for times")
    given = parser.parse_args()
    os.environ |= dict.fromkeys(ONE_THREAD, "1") | {"RSCRIPT": given.rscript or ""}
    names = given.tables.read_text().split()
    runs = {}
    if not given.commit:
        runs["working tree"] = answer(
            None, "real_methods", "score_all", "spectrank", given.seed, names
        )
    for commit in filter(None, [given.commit, given.against]):
        runs[commit] = cached_scores("spectrank", export(commit), names, given)
    for label, method in PEERS.items() if given.rscript else ():
        runs[label] = cached_scores(method, None, names, given)
    print_tables(runs, names)
    print_faults(runs, names)
    print_summary(runs, names)


if __name__ == "__main__":
    main()
