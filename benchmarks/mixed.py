"""Tables with categories, detection limits and positive amounts, beside their usual treatments."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from error_bars import each, least_squares
from mixed_tables import TABLES, Mixed, mice_forest, miss_forest
from reporting import row, table, timed
from scipy.special import expit, ndtr

import spectrank as sr


def ours(frame):
    return sr.LowRankImputer().fit_transform(frame)


def beside_peers(title, cases):
    heads = "numbers: spectrank", "missForest", "miceforest", "categories: spectrank"
    table(title, "table", *heads, *heads[1:3], "seconds", "sooner than missForest by")
    found = []
    for case in cases:
        ours(case.seen[:300])  # To compile.
        runs = [timed(partial(fill, case.seen)) for fill in (ours, miss_forest, mice_forest)]
        found.append(errors := np.transpose([case.errors(filled) for _, filled in runs]))
        times = f"{runs[0][0]:.2f}", f"{runs[1][0] / runs[0][0]:.0f}x"
        row(case.name, *(f"{error:.3f}" for error in errors.flat), *times)
    own, best = np.mean(found, axis=0)[:, 0], np.mean(np.min(np.array(found)[..., 1:], 2), axis=0)
    print(
        "\nMean error over the better peer's: numbers {:.3f}, categories {:.3f}".format(*own / best)
    )


def districts(rows, count, rng):
    """Each place's district is that of the nearest of some centres, on a bent map."""
    places, centres = rng.uniform(-1, 1, (rows, 2)), rng.uniform(-1, 1, (count, 2))
    bent = places + 0.2 * np.sin(4 * places[:, ::-1])
    nearest = np.sum((bent[:, None] - centres) ** 2, axis=2).argmin(axis=1)
    whole = pd.DataFrame(np.hstack([places, rng.standard_normal((rows, 4))])).add_prefix("x")
    whole["district"] = pd.Categorical(nearest)
    hidden = rng.random(whole.shape) < [0, 0, 0.2, 0, 0, 0, 0.2]
    return Mixed(f"{count} districts, {rows:,} rows", whole.mask(hidden), whole)


def calibration():
    """The mean gap between a probability and its frequency, in ten bins."""
    table("Calibration of the hidden cells' probabilities", "of", "mean gap", "widest bin's")
    likeliest, every = [], []
    for case in (Mixed.of(*source) for source in TABLES):
        imputer = sr.LowRankImputer().fit(case.seen)
        for name in imputer.levels_:
            found = imputer.transform_proba(case.seen, name)[gaps := case.seen[name].isna()]
            hits = case.truth[name][gaps].to_numpy(object)[:, None] == found.columns.to_numpy(
                object
            )
            pairs = np.stack([found.to_numpy(), hits])
            likeliest.append(pairs[:, np.arange(len(hits)), pairs[0].argmax(axis=1)])
            every.append(pairs.reshape(2, -1))
    for name, parts in ("the likeliest level", likeliest), ("every level", every):
        claimed, hits = np.hstack(parts)
        bins = np.minimum(10 * claimed, 9).astype(int)
        gaps, sizes = np.abs(np.bincount(bins, claimed - hits)), np.bincount(bins)
        row(
            name,
            f"{gaps.sum() / sizes.sum():.3f}",
            f"{(gaps / np.maximum(sizes, 1))[sizes >= 200].max():.3f}",
        )


def hard_limit(correlation, seed):
    rng = np.random.default_rng(seed)
    shared, own = rng.standard_normal((500, 1)), rng.standard_normal((500, 3))
    whole = np.exp(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    hidden = whole < (limits := np.quantile(whole, 1 / 3, axis=0))
    gappy, imputer = np.where(hidden, np.nan, whole), sr.LowRankImputer()
    errors = np.log(imputer.fit_transform(gappy, limits=(None, limits)) / whole)
    low, high = imputer.transform_interval(gappy)
    rmses = [
        np.mean(each[hidden] ** 2) ** 0.5 for each in (errors, np.log(limits / 2**0.5 / whole))
    ]
    return (
        *rmses,
        np.abs(np.expm1(errors.mean(axis=0))).max(),
        np.mean(((low <= whole) & (whole <= high))[hidden]),
    )


def soft_limit(shape, seed):
    """The longer side holds proteins, whose intensities go missing by a probit of their logs."""
    rng, size = np.random.default_rng(seed), (max(shape), min(shape))
    logs = 25 + 2 * rng.standard_normal((size[0], 1)) + 0.5 * rng.standard_normal(size)
    logs += 0.5 * rng.standard_normal((size[0], 3)) @ rng.standard_normal((3, size[1]))
    hidden = rng.random(size) < ndtr((np.quantile(logs, 0.25) - logs) / 0.7)
    seen = np.where(hidden, np.nan, logs)
    shifted = np.broadcast_to(np.nanmean(seen, axis=0) - 1.8 * np.nanstd(seen, axis=0), size)
    drawn = shifted + 0.3 * np.nanstd(seen, axis=0) * rng.standard_normal(size)
    turned = np.transpose if shape[0] < shape[1] else np.asarray
    gappy, imputer = turned(np.exp2(seen)), sr.LowRankImputer()
    ignoring = sr.LowRankImputer().fit_transform(turned(seen))
    fills = (
        turned(np.log2(imputer.fit_transform(gappy, limits="low"))),
        turned(ignoring),
        drawn,
        shifted,
    )
    low, high = (turned(np.log2(end)) for end in imputer.transform_interval(gappy))
    return *(np.mean((fill - logs)[hidden] ** 2) ** 0.5 for fill in fills), np.mean(
        ((low <= logs) & (logs <= high))[hidden]
    )


def limits():
    heads = "RMSE of the logs", "with limit / √2", "worst geometric mean", "covered"
    table("A third of three log-normal columns below a limit", "correlation", *heads)
    for correlation in 0.5, 0.7, 0.9:
        found = np.mean(each(partial(hard_limit, correlation), range(10)), axis=0)
        row(
            correlation,
            f"{found[0]:.3f}",
            f"{found[1]:.3f}",
            f"{found[2]:.1%} off",
            f"{found[3]:.3f}",
        )
    heads = '`limits="low"`', "ignoring the cause", "down-shifted draws", "their mean", "covered"
    table("RMSE of log2 intensities under a soft, unknown limit", "table", *heads)
    for shape in (2000, 12), (40, 600):
        found = np.mean(each(partial(soft_limit, shape), range(2)), axis=0)
        row("{:,} x {:,}".format(*shape), *(f"{figure:.3f}" for figure in found))


def amounts():
    table(
        "Log-normal data with a fifth hidden",
        "shape",
        "fills of 0 or less",
        "RMSE of the logs",
        "covered",
    )
    rng = np.random.default_rng(0)
    for shape, imputer in ((40, 1100), sr.LowRankImputer()), ((30, 30, 30), sr.TensorImputer()):
        factors = [rng.standard_normal((length, 3)) for length in shape]
        logs = np.einsum("ir,jr->ij" if len(shape) == 2 else "ir,jr,kr->ijk", *factors) / 3**0.5
        whole, hidden = np.exp(logs + 0.3 * rng.standard_normal(shape)), rng.random(shape) < 0.2
        filled = imputer.fit_transform(gappy := np.where(hidden, np.nan, whole))
        low, high = imputer.transform_interval(gappy)
        figures = (
            np.mean(np.log(filled / whole)[hidden] ** 2) ** 0.5,
            np.mean(((low <= whole) & (whole <= high))[hidden]),
        )
        row(
            " x ".join(map(str, shape)),
            np.count_nonzero(filled <= 0),
            *(f"{figure:.3f}" for figure in figures),
        )


def replication(rows, arm_has_gaps, seed):
    """y = 1 + x/2 + arm/2 + noise. y and x, or y and the arm, go missing by a fourth column."""
    rng = np.random.default_rng(seed)
    arm, noise = rng.random(rows) < 0.5, rng.standard_normal((3, rows))
    x = arm - 0.5 + 0.75**0.5 * noise[0]
    y = 1 + x / 2 + arm / 2 + noise[1]
    data = pd.DataFrame(
        {"x": x, "y": y, "arm": np.where(arm, "treated", "control"), "b": (y - 1.25) / 2 + noise[2]}
    )
    for name in "y", "arm" if arm_has_gaps else "x":
        data[name] = data[name].mask(rng.random(rows) < expit(data.b - 0.52))
    copies = sr.LowRankImputer(random_state=seed).fit(data).sample(data, 10)
    designs = (np.column_stack([np.ones(rows), copy.x, copy.arm == "treated"]) for copy in copies)
    fits = [
        least_squares(design, copy.y.to_numpy())
        for design, copy in zip(designs, copies, strict=True)
    ]
    pooled = sr.pool(*np.transpose(fits, (1, 0, 2)), df=rows - 3)
    low, high = pooled.interval()
    return np.stack([pooled.estimate - 0.5, (low <= 0.5) & (high >= 0.5)])[:, 1:].T.ravel()


def imputations(replications):
    heads = "x: bias", "covered", "the arm: bias", "covered"
    table("Pooled 95% intervals for two slopes, from ten imputations", "gaps in", "rows", *heads)
    for arm_has_gaps, name in enumerate(["y and x", "y and the arm"]):
        for rows in 100, 300:
            found = np.array(each(partial(replication, rows, arm_has_gaps), range(replications)))
            cells = [f"{mean:.3f}" for mean in found.mean(axis=0)]
            for bias in 0, 2:
                cells[bias] += f" ± {found[:, bias].std() / replications**0.5:.3f}"
            row(name, rows, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all of them")
    parser.add_argument("--replications", type=int, default=200)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    maps = (districts(rows, count, rng) for rows, count in ((600, 8), (3000, 40)))
    parts = {
        "tables": lambda: beside_peers("Real tables", [Mixed.of(*source) for source in TABLES]),
        "districts": lambda: beside_peers("A district from its coordinates", maps),
        "calibration": calibration,
        "limits": limits,
        "amounts": amounts,
        "imputations": lambda: imputations(given.replications),
    }
    warnings.simplefilter("ignore", sr.FallbackWarning)
    for part in given.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
