"""Two single-threaded Dask workers against one process with two threads. See docs/benchmarks.md."""

import argparse
import logging
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from itertools import pairwise
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import problems
import psutil
from distributed import Client
from reporting import row, table

import spectrank as sr
from spectrank.cluster.clients import local_cluster

SHAPES = {"square": (20_000, 5_000), "ratings": (140_000, 27_000)}
ENTRIES, FEWER, FILE_ENTRIES, SWEEPS = 20_000_000, 2_000_000, 1_000_000, 12
FITS = {
    "trace norm, rank 16": {"penalty": sr.Trace(1), "max_rank": 16, "biases": None},
    "trace norm, rank 64": {"penalty": sr.Trace(1), "max_rank": 64, "biases": None},
    "learned, rank 14": {"max_rank": 14, "biases": 5},
}
COLUMNS = 27_000
WHOLE_FITS = [
    *((penalty, 140_000, size) for penalty in ("auto", "trace") for size in (FEWER, ENTRIES)),
    ("auto", 700_000, ENTRIES),
]


def write_log(folder, shape, entries, rank):
    rows, cols, y, _ = problems.heavy_tailed(shape, entries, rank, 0.5)
    frame = pd.DataFrame({"user": rows, "item": cols, "rating": y})
    Path(folder).mkdir()
    for start in range(0, entries, FILE_ENTRIES):
        frame[start : start + FILE_ENTRIES].to_parquet(f"{folder}/{start}.parquet", index=False)
    return folder


def apart(function, *arguments):
    """In a fresh process, so that no run shares its memory or its cores with another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit(model, folder, is_spread):
    if is_spread:
        return model.fit(dd.read_parquet(folder))
    frame = pd.read_parquet(folder)
    return model.fit(frame[["user", "item"]], frame["rating"])


class EnoughError(Exception):
    pass


class Clock(logging.Handler):
    """Reads the library's log, and stops the fit after enough sweeps at its full rank."""

    def __init__(self, rank):
        super().__init__()
        self.suffix, self.stages, self.marks = f", rank {rank}", [], []

    def emit(self, record):
        message, now = record.getMessage(), time.perf_counter()
        self.stages.append((message, now))
        if message.startswith("iteration") and message.endswith(self.suffix):
            self.marks.append((now, psutil.net_io_counters(pernic=True)["lo"].bytes_sent))
            if len(self.marks) > SWEEPS:
                raise EnoughError

    def stage(self, word):
        spans = (b[1] - a[1] for a, b in pairwise(self.stages) if a[0].startswith(word))
        return next(spans, 0.0)


def time_sweeps(folder, settings, is_spread):
    """A sweep's seconds and bytes over the loopback, and the seconds to load and to shuffle."""
    clock, log = Clock(settings["max_rank"]), logging.getLogger("spectrank")
    log.setLevel(logging.DEBUG)
    log.addHandler(clock)
    with sr.threads(2), local_cluster(2) if is_spread else nullcontext(), suppress(EnoughError):
        fit(sr.MatrixCompletion(**settings, tol=1e-7), folder, is_spread)
    assert len(clock.marks) > SWEEPS, "the fit ended before it could be timed"
    sweep = np.median(np.diff(clock.marks, axis=0), axis=0)
    return *sweep, clock.stage("reading"), clock.stage("shuffling")


def sweeps(root, shapes, repeats):
    table(
        f"A sweep over {ENTRIES:,} entries, as the median of {repeats} alternating runs.",
        *("shape", "fit", "one process, ms", "two workers, ms", "ratio", "least to greatest"),
        *("MB moved", "loading, s", "shuffle, s"),
    )
    for name in shapes:
        folder = apart(write_log, f"{root}/{name}", SHAPES[name], ENTRIES, 64)
        for label, settings in FITS.items():
            runs = np.array(
                [
                    [apart(time_sweeps, folder, settings, is_spread) for is_spread in (False, True)]
                    for _ in range(repeats)
                ]
            )
            (alone, *_), (spread, sent, loading, shuffle) = np.median(runs, axis=0)
            ratios = runs[:, 1, 0] / runs[:, 0, 0]
            row(
                *(" x ".join(f"{side:,}" for side in SHAPES[name]), label),
                *(f"{alone * 1e3:,.0f}", f"{spread * 1e3:,.0f}", f"{spread / alone:.2f}"),
                f"{ratios.min():.2f} to {ratios.max():.2f}",
                *(f"{sent / 1e6:.0f}", f"{loading:.1f}", f"{shuffle:.1f}"),
            )


def peak_megabytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def whole_fit(address, folder, penalty):
    started = time.perf_counter()
    with sr.threads(2), Client(address) if address else nullcontext():
        model = fit(sr.MatrixCompletion(penalty, max_rank=14), folder, bool(address))
    seconds, peak = time.perf_counter() - started, peak_megabytes()
    pairs = np.column_stack([np.arange(10_000), model.col_ids_[np.arange(10_000) % 1000]])
    return seconds, peak, model.predict(pairs), model.result_.objective


def memory(root):
    table(
        f"Whole fits with {COLUMNS:,} columns and rank 10, with max_rank=14.",
        *("penalty", "rows", "entries", "one process, s", "two workers, s"),
        *("one process, MB", "client, MB", "worker, MB"),
        *("predictions differ by", "objectives, relatively"),
    )
    for case, (penalty, rows, entries) in enumerate(WHOLE_FITS):
        folder = apart(write_log, f"{root}/{case}", (rows, COLUMNS), entries, 10)
        alone = apart(whole_fit, None, folder, penalty)
        with sr.threads(2), local_cluster(2) as client:
            spread = apart(whole_fit, client.scheduler.address, folder, penalty)
            worker = max(client.run(peak_megabytes).values())
        row(
            *(penalty, f"{rows:,}", f"{entries / 1e6:g} M", f"{alone[0]:.0f}", f"{spread[0]:.0f}"),
            *(f"{peak:,.0f}" for peak in (alone[1], spread[1], worker)),
            *(f"{np.abs(alone[2] - spread[2]).max():.0e}", f"{abs(spread[3] / alone[3] - 1):.0e}"),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-memory", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if options.shapes:
            sweeps(root, options.shapes, options.repeats)
        if not options.no_memory:
            memory(root)


if __name__ == "__main__":
    main()
