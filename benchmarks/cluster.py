"""Two single-threaded Dask workers against one process with two threads. See docs/benchmarks.md."""

import argparse
import logging
import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import problems
import psutil
from distributed import Client, LocalCluster
from reporting import row, table

import spectrank as sr

SHAPES = {"square": (20_000, 5_000), "ratings": (140_000, 27_000), "tall": (480_000, 18_000)}
ENTRIES, FEWER, FILE_ENTRIES, RANK = 20_000_000, 2_000_000, 1_000_000, 14
FITS = {
    "trace norm, rank 16": {"penalty": sr.Trace(1), "max_rank": 16, "max_iter": 12, "biases": None},
    "learned, rank 14": {"max_rank": RANK, "max_iter": 12, "tol": 1e-12, "biases": 5},
}


def write_log(folder, shape, entries):
    rows, cols, y, _ = problems.heavy_tailed(shape, entries, RANK, 0.5)
    frame = pd.DataFrame({"user": rows, "item": cols, "rating": y})
    Path(folder).mkdir()
    for start in range(0, entries, FILE_ENTRIES):
        frame[start : start + FILE_ENTRIES].to_parquet(f"{folder}/{start}.parquet", index=False)
    return folder


class Clock(logging.Handler):
    """At each line of the library's log: the time, and the bytes sent over the loopback."""

    def __init__(self):
        super().__init__()
        self.marks = []

    def emit(self, record):
        sent = next(iter(psutil.net_io_counters(pernic=True).values())).bytes_sent
        self.marks.append((record.getMessage(), time.perf_counter(), sent))

    def stage(self, word):
        at = next(k for k, mark in enumerate(self.marks) if mark[0].startswith(word))
        return self.marks[at + 1][1] - self.marks[at][1]

    def sweep(self):
        """The median seconds and bytes from one iteration to the next."""
        pairs = zip(self.marks, self.marks[1:], strict=False)
        steps = [
            np.subtract(b[1:], a[1:])
            for a, b in pairs
            if a[0].startswith("iteration") and b[0].startswith("iteration")
        ]
        return np.median(steps, axis=0)


def fitted(frame, settings):
    clock, log = Clock(), logging.getLogger("spectrank")
    log.setLevel(logging.DEBUG)
    log.addHandler(clock)
    with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning), sr.threads(2):
        sr.MatrixCompletion(**settings).fit(frame[["user", "item"]], frame["rating"])
    log.removeHandler(clock)
    return clock


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=40, **options) as cluster:
        yield cluster


def sweeps(name, folder, repeats):
    whole = pd.read_parquet(folder)
    with two_workers() as cluster, Client(cluster):
        for fit, settings in FITS.items():
            frames = whole, dd.read_parquet(folder)
            runs = [[fitted(frame, settings) for frame in frames] for _ in range(repeats)]
            (alone, _), (spread, sent) = np.median([[c.sweep() for c in r] for r in runs], axis=0)
            stages = [min(run[1].stage(word) for run in runs) for word in ("reading", "shuffling")]
            row(
                *(" x ".join(f"{side:,}" for side in SHAPES[name]), fit),
                *(f"{alone * 1e3:.0f}", f"{spread * 1e3:.0f}", f"{spread / alone:.2f}"),
                *(f"{sent / 1e6:.0f}", *(f"{seconds:.1f}" for seconds in stages)),
            )


def peak_megabytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def whole_fit(address, folder, penalty):
    """In a process of its own, which is only the client."""
    started = time.perf_counter()
    if address:
        with Client(address):
            model = sr.MatrixCompletion(penalty, max_rank=RANK).fit(dd.read_parquet(folder))
    else:
        frame = pd.read_parquet(folder)
        model = sr.MatrixCompletion(penalty, max_rank=RANK)
        model.fit(frame[["user", "item"]], frame["rating"])
    seconds, peak = time.perf_counter() - started, peak_megabytes()
    pairs = np.column_stack([np.arange(10_000), model.col_ids_[np.arange(10_000) % 1000]])
    return seconds, peak, model.rank_, model.predict(pairs)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def memory(folders):
    for penalty in ("auto", "trace"):
        for entries, folder in folders.items():
            alone = apart(whole_fit, None, folder, penalty)
            with two_workers() as cluster, Client(cluster) as client:
                spread = apart(whole_fit, cluster.scheduler_address, folder, penalty)
                worker = max(client.run(peak_megabytes).values())
            row(
                *(
                    penalty,
                    f"{entries / 1e6:g} M",
                    spread[2],
                    f"{alone[0]:.0f}",
                    f"{spread[0]:.0f}",
                ),
                *(f"{peak:,.0f}" for peak in (alone[1], spread[1], worker)),
                f"{np.abs(alone[3] - spread[3]).max():.0e}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-memory", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        table(
            f"A sweep over {ENTRIES:,} entries.",
            *("shape", "fit", "one process, ms", "two workers, ms", "ratio", "MB moved"),
            *("loading, s", "shuffle, s"),
        )
        for name in options.shapes:
            sweeps(name, apart(write_log, f"{root}/{name}", SHAPES[name], ENTRIES), options.repeats)
        if not options.no_memory:
            table(
                f"Whole fits of shape {SHAPES['ratings']}, with max_rank={RANK}.",
                *("penalty", "entries", "rank", "one process, s", "two workers, s"),
                *("one process, MB", "client, MB", "worker, MB", "predictions differ by"),
            )
            shape = SHAPES["ratings"]
            memory({n: apart(write_log, f"{root}/{n}", shape, n) for n in (FEWER, ENTRIES)})


if __name__ == "__main__":
    main()
