"""How often a fit finds a rule, clusters or an angle in generated tables that have none."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from reporting import row, table
from scipy.special import expit, ndtr
from threadpoolctl import threadpool_limits

import spectrank as sr


def observe(z, rng):
    """A column of a random kind and scale, from a standard normal one."""
    scale = 10 ** rng.uniform(-1, 3)
    levels = rng.integers(2, 15)
    kinds = [
        lambda: scale * (z + rng.uniform(-5, 10)),
        lambda: np.round(rng.uniform(20, 200) + rng.uniform(3, 20) * z),
        lambda: scale * np.exp(rng.uniform(0.2, 1.5) * z),
        lambda: np.round(rng.choice([1, 24, 100, 360]) * ndtr(z), 2),
        lambda: rng.poisson(np.exp(rng.uniform(-1, 3) + 0.6 * z)),
        lambda: np.clip(np.rint(rng.uniform(2, 4) + 1.2 * z), 1, 5),
        lambda: 1 * (rng.random(len(z)) < expit(rng.uniform(-2, 2) + 1.5 * z)),
        lambda: np.round(scale * np.exp(z), 2) * (rng.random(len(z)) < expit(z)),
        lambda: np.char.add(
            "level ", (levels * ndtr(z + rng.normal(size=len(z)))).astype(int).astype(str)
        ),
        lambda: np.sin(rng.uniform(0.5, 3) * z) + 0.2 * rng.normal(size=len(z)),
    ]
    return kinds[rng.integers(len(kinds))]()


def mixed_table(seed):
    """A table of 40 to 1,500 independent rows, with up to three factors and gaps at random."""
    rng = np.random.default_rng(seed)
    rows = int(np.exp(rng.uniform(np.log(40), np.log(1500))))
    loadings = rng.normal(size=(rng.integers(1, 4), rng.integers(3, 13)))
    latent = rng.normal(size=(rows, len(loadings))) @ loadings
    latent += rng.uniform(0.2, 1.5) * rng.normal(size=latent.shape)
    whole = pd.DataFrame({f"v{k}": observe(z / z.std(), rng) for k, z in enumerate(latent.T)})
    odds = rng.uniform(-3, -0.5) + rng.choice([0, 1]) * latent[:, :1] / latent[:, 0].std()
    return whole.mask((rng.random(whole.shape) < expit(odds)) & (np.arange(whole.shape[1]) > 0))


def flag_table(seed):
    """A wide table of flags that two factors raise in a few rows, with gaps at random."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(100, 1000), rng.integers(20, 100)
    latent = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    flags = rng.random(shape) < expit(latent + rng.uniform(-5.5, -3))
    return pd.DataFrame(1.0 * flags).add_prefix("v").mask(rng.random(shape) < rng.uniform(0.1, 0.7))


def findings(generate, seed):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1), sr.threads(1):
        imputer = sr.LowRankImputer().fit(generate(seed))
    angles = [f"{name} is an angle" for name, kind in imputer.kinds_.items() if "angle" in kind]
    return [*imputer.rules_, *angles, *(f"{name} names clusters" for name in imputer.group_)]


def count(generate, kind, seeds):
    with ProcessPoolExecutor() as workers:
        found = dict(zip(seeds, workers.map(partial(findings, generate), seeds), strict=True))
    found = {seed: each for seed, each in found.items() if each}
    table(f"{len(found)} of {len(seeds):,} {kind} get something", "seed", "finding")
    for seed, each in found.items():
        row(seed, "; ".join(each))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000, help="and a tenth as many of flags")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.tables)
    findings(mixed_table, 0)  # To compile, before the workers are forked.
    count(mixed_table, "mixed tables", seeds)
    count(flag_table, "tables of rare flags", seeds[::10])
