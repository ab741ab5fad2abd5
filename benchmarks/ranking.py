"""Recommendations, beside implicit's ALS, EASE and popularity, each tuned on validation pairs."""

import argparse
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from reporting import row, table, timed, warm_seconds
from scipy.sparse import csr_matrix, load_npz
from threadpoolctl import threadpool_limits

import spectrank as sr

# Factors, regularisation and confidence.
ALS_SETTINGS = (32, 10, 2), (64, 10, 2), (64, 30, 5), (64, 100, 20), (128, 30, 3)
EASE_WEIGHTS = 20, 45, 100, 250, 500


def matrix(pairs, shape):
    return csr_matrix((np.ones(len(pairs), np.float32), pairs.T), shape)


def hits_of(lists, rows, test):
    """Whether each item of a list of column numbers, for each of `rows`, is among the tested."""
    lists = np.array(lists)
    found = test[np.repeat(rows, lists.shape[1]), lists.ravel()]
    return np.asarray(found).reshape(lists.shape) > 0


def ndcg(lists, rows, test):
    """At the lists' length."""
    hits = hits_of(lists, rows, test)
    discounts = 1 / np.log2(2 + np.arange(n := hits.shape[1]))
    return np.mean(hits @ discounts / discounts.cumsum()[np.minimum(test[rows].getnnz(1), n) - 1])


def recall(lists, rows, test):
    return np.mean(hits_of(lists, rows, test).sum(axis=1) / test[rows].getnnz(1))


def tested(train, test):
    return np.flatnonzero((train.getnnz(1) > 0) & (test.getnnz(1) > 0))


def best_unseen(scores, seen):
    return np.argsort(np.where(seen.toarray() > 0, np.inf, -scores), axis=1, kind="stable")[:, :10]


def popularity(train, _):
    return lambda rows: best_unseen(train.getnnz(0), train[rows])


def ease(train, weight):
    """The inverse of the columns' Gram matrix is by Woodbury's identity, times the weight."""
    dense = train.toarray()
    solved = np.linalg.solve(dense @ dense.T + np.diag(np.full(len(dense), weight, "f4")), dense)
    inverse = np.eye(dense.shape[1], dtype="f4") - dense.T @ solved
    return lambda rows: best_unseen(train[rows] @ inverse / -inverse.diagonal(), train[rows])


def fitted_als(train, setting):
    with threadpool_limits(1, "blas"):  # As its makers advise. Its own threads use every core.
        model = AlternatingLeastSquares(*setting, random_state=0)
        model.fit(train, show_progress=False)
    return model


def als(train, setting):
    model = fitted_als(train, setting)
    return lambda rows: model.recommend(rows, train[rows], 10)[0]


def split(pairs, wanted, shape, seed):
    """The training matrix, that of the `wanted` test pairs, and the test pairs' marks."""
    held = np.random.default_rng(seed).random(len(pairs)) < 0.2
    return matrix(pairs[~held], shape), matrix(pairs[held & wanted], shape), held


@threadpool_limits.wrap(1, "blas")
def serving(name, models, train, peer):
    rows = np.flatnonzero(train.getnnz(1))[:20_000]
    some = [(k, train[k]) for k in rows[:500].tolist()]  # The peer's rows are sliced beforehand.
    ways = {
        f"implicit's ALS, {peer.factors} factors": (
            lambda: [peer.recommend(k, own, 10) for k, own in some],
            partial(peer.recommend, rows, train[rows], 10),
        )
    }
    for model in models:
        one = partial(lambda own: [own.recommend(k) for k, _ in some], model)
        ways[type(model).__name__] = one, partial(model.recommend, rows)
    timer = warm_seconds if len(rows) < 10_000 else timed
    return [
        (
            name,
            method,
            f"{1e3 * warm_seconds(one)[0] / len(some):.3f}",
            f"{1e3 * timer(every)[0]:,.0f}",
        )
        for method, (one, every) in ways.items()
    ]


def numbered(log):
    return np.column_stack([pd.factorize(log.iloc[:, side], sort=True)[0] for side in (0, 1)])


def real(name, path, liked):
    pairs = numbered(log := pd.read_csv(path))
    values, shape = log.iloc[:, 2].to_numpy() if log.shape[1] > 2 else None, pairs.max(axis=0) + 1
    wanted = np.ones(len(pairs), bool) if liked is None else values >= liked
    train, test, held = split(pairs, wanted, shape, 0)
    inner, validation, _ = split(pairs[~held], wanted[~held], shape, 1)
    rows, own, scores = tested(train, test), tested(inner, validation), []
    for method, settings in (popularity, [None]), (ease, EASE_WEIGHTS), (als, ALS_SETTINGS):
        tried = partial(lambda fit, x: ndcg(fit(inner, x)(own), own, validation), method)
        peer_seconds, best = timed(partial(max, settings, key=tried))
        scores.append(ndcg(method(train, best)(rows), rows, test))
    known = pairs[~held], None if values is None else values[~held]
    seconds, ranker = warm_seconds(lambda: sr.Ranker(liked).fit(*known))
    scores.append(ndcg(ranker.recommend(rows), rows, test))
    row(name, *(f"{x:.3f}" for x in scores), f"{seconds:.2f}", f"{peer_seconds:.2f}")
    if liked is not None:
        return []
    models = [ranker, *([] if values is None else [sr.MatrixCompletion().fit(*known)])]
    return serving(name, models, train, fitted_als(train, ALS_SETTINGS[1]))


def check_ins(folder):
    """Gowalla, in the split of LightGCN."""
    train, test = (csr_matrix(load_npz(folder / f"gowalla_{x}.npz")) for x in ("train", "test"))
    rows = tested(train, test)
    table("Gowalla", "seed", "Recall@20", "NDCG@20", "seconds")
    for seed in range(3):
        seconds, ranker = timed(partial(sr.Ranker(random_state=seed).fit, train))
        lists = ranker.recommend(rows, 20)
        row(
            seed, *(f"{score(lists, rows, test):.4f}" for score in (recall, ndcg)), f"{seconds:.1f}"
        )
    return serving("Gowalla", [ranker], train, fitted_als(train, ALS_SETTINGS[1]))


def next_five(path):
    """Each row's last five pairs are hidden. Ties in time are broken by lot."""
    table("What comes next, NDCG@10", "seed", "no times", "times", "shuffled times", "seconds")
    for seed in range(3):
        log = pd.read_csv(path).sample(frac=1, random_state=seed)
        log = log.sort_values(log.columns[3], kind="stable")
        pairs, times = numbered(log), log.iloc[:, 3].to_numpy()
        held = log.groupby(log.columns[0]).cumcount(ascending=False).to_numpy() < 5
        test, known = matrix(pairs[held], pairs.max(axis=0) + 1), times[~held]
        rows, fits = np.arange(test.shape[0]), []
        for given in None, known, np.random.default_rng(seed).permutation(known):
            fits.append(timed(partial(sr.Ranker().fit, pairs[~held], times=given)))
        scores = (f"{ndcg(ranker.recommend(rows), rows, test):.3f}" for _, ranker in fits)
        row(seed, *scores, " / ".join(f"{seconds:.1f}" for seconds, _ in fits))


def bought_again(path):
    """Each pair has a weekly rate. Ten weeks are fitted, and the eleventh is tested."""
    pairs = numbered(pd.read_csv(path))
    shape = pairs.max(axis=0) + 1
    table("Repeat purchases, Recall@5", "seed", "each row's most bought", "Ranker", "with times")
    for seed in range(3):
        rng = np.random.default_rng(seed)
        counts = rng.poisson(np.minimum(0.1 * rng.pareto(1.5, len(pairs)), 1), (11, len(pairs)))
        weeks, at = np.divmod(np.arange(10 * len(pairs)).repeat(counts[:10].ravel()), len(pairs))
        train, test = matrix(pairs[at], shape), matrix(pairs[counts[10] > 0], shape)
        rows = tested(train, test)
        lots = rng.random((len(rows), shape[1]))
        found = [np.argsort(-train[rows].toarray() - lots / 2)[:, :5]]
        for times in None, weeks:
            ranker = sr.Ranker().fit(pairs[at], times=times)
            found.append(ranker.recommend(rows, 5, exclude_seen=False))
        row(seed, *(f"{recall(lists, rows, test):.3f}" for lists in found))


def by_size():
    """Logs of twice as many rows as columns, and twenty pairs for each row."""
    table("Fit time by size", "columns", "seconds", "filter")
    for columns in 3000, 5000, 7000, 10_000, 16_000, 17_000, 30_000, 50_000, 100_000:
        pairs = planted(2 * columns, columns, 40 * columns)
        seconds, ranker = timed(partial(sr.Ranker().fit, pairs))
        row(f"{columns:,}", f"{seconds:.1f}", ranker.model_.partition(",")[0])


def load_kernels():
    for width in 50, 4000:
        pairs = np.random.default_rng(0).integers(width, size=(20_000, 2))
        sr.Ranker().fit(pairs, times=np.arange(len(pairs))).recommend(pairs[:9, 0])


def planted(rows, columns, size, tastes=100):
    """Heavy-tailed ids. A row draws from three tastes, and a fifth of the time from all."""
    rng = np.random.default_rng(0)
    activity, appeal = rng.lognormal(0, 1, rows), (np.arange(columns) + 20.0) ** -0.9
    owners = np.repeat(np.arange(rows), rng.poisson(1.25 * size * activity / activity.sum()))
    favourites = rng.integers(tastes, size=(rows, 3))[
        owners, rng.choice(3, len(owners), p=[0.5, 0.3, 0.2])
    ]
    cols = appeal.cumsum().searchsorted(rng.random(len(owners)) * appeal.sum())
    cols = np.where(rng.random(len(cols)) < 0.2, cols, cols - cols % tastes + favourites) % columns
    cells = np.sort(owners * columns + rng.permutation(columns)[cols])
    cells = rng.permutation(cells[np.diff(cells, prepend=-1) > 0])[:size]
    return np.column_stack(np.divmod(cells, columns)).astype(np.int32)


def at_scale(rows, columns, size, with_peer):
    pairs, shape = planted(rows, columns, size), (rows, columns)
    held = (pairs[:, 0] < 3000) & (np.random.default_rng(0).random(len(pairs)) < 0.2)
    test, pairs = matrix(pairs[held], shape), pairs[~held]
    load_kernels()
    seconds, ranker = timed(lambda: sr.Ranker().fit(pairs))
    peak, train = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, matrix(pairs, shape)
    own, name = tested(train, test), f"{rows:,} x {columns:,}, {len(pairs) / 1e6:.0f} M"
    row(
        name,
        ranker.model_,
        f"{ndcg(ranker.recommend(own), own, test):.4f}",
        f"{seconds:.0f}",
        f"{peak:.1f}",
    )
    row(
        name,
        "popularity",
        f"{ndcg(popularity(train, None)(own[:300]), own[:300], test):.4f}",
        "",
        "",
    )
    if not with_peer:
        return []
    for setting in (128, 100, 10), (100, 0.01, 1):  # The second is its default.
        seconds, peer = timed(partial(fitted_als, train, setting))
        lists = peer.recommend(own, train[own], 10)[0]
        row(name, f"ALS {setting}", f"{ndcg(lists, own, test):.4f}", f"{seconds:.0f}", "")
    return serving(name, [ranker], train, peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", help="the path of ml-latest-small's ratings.csv")
    parser.add_argument("--plays", help="the path of a Last.fm log of listeners and artists")
    parser.add_argument("--gowalla", type=Path, help="the folder of gowalla_train.npz and its test")
    parser.add_argument("--no-scale", action="store_true", help="leave out the synthetic logs")
    given, served = parser.parse_args(), []
    warnings.simplefilter("ignore", sr.FallbackWarning)
    table("Planted tastes", "log", "method", "NDCG@10", "seconds", "the process's peak GB")
    for share in () if given.no_scale else (4, 1):
        with ProcessPoolExecutor(1) as worker:
            sizes = 500_000 // share, 100_000 // share, 20_000_000 // share
            served += worker.submit(at_scale, *sizes, share == 1).result()
    load_kernels()
    if not given.no_scale:
        by_size()
    if given.gowalla:
        served += check_ins(given.gowalla)
    if given.ratings:
        next_five(given.ratings)
    if given.plays:
        bought_again(given.plays)
    heads = "popularity", "EASE", "ALS", "Ranker", "its seconds", "those of ALS's five settings"
    table("NDCG@10", "log", *heads)
    cases = [("ml-latest-small", given.ratings, None), ("its liked films", given.ratings, 4)]
    for name, path, liked in [*cases, ("Last.fm", given.plays, None)]:
        served += real(name, path, liked) if path else []
    table("The top 10, in milliseconds", "log", "method", "one row", "all rows, up to 20,000")
    for each in served:
        row(*each)


if __name__ == "__main__":
    main()
