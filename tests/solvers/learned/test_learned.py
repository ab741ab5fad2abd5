"""The learned models' kernels, against the textbook formulas."""

from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from spectrank.kernels.arrays import to_device
from spectrank.kernels.components import Components
from spectrank.kernels.devices import device_namespace
from spectrank.kernels.gaps import RowsByPattern, TrainingRows, expect_statistics
from spectrank.kernels.sparse import CompressedRows, by_row_and_column
from spectrank.solvers.learned.factor_prior import FactorPrior
from spectrank.solvers.learned.initial_state import InitialState
from spectrank.solvers.learned.mixture import Mixture
from spectrank.solvers.learned.mixture_em import Shrinkage, fit_mixture
from spectrank.solvers.learned.posterior import Posterior
from spectrank.solvers.learned.side_update import SideParameters, SideUpdate
from spectrank.solvers.learned.variational import VariationalFactorisation


def spd(rng, size):
    root = rng.standard_normal((size, size + 2))
    return root @ root.T / size + 0.1 * np.eye(size)


def conditional(row, centre, covariance):
    """The whole row's mean and covariance, given its observed cells."""
    seen = ~np.isnan(row)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return centre + gain @ (row - centre)[seen], covariance - gain @ covariance[seen]


def gappy(rng, rows, columns, share):
    table = rng.standard_normal((rows, columns))
    table[:, 1:][rng.random((rows, columns - 1)) < share] = np.nan
    return table


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 250), st.integers(1, 20), st.floats(0, 0.9), st.integers(0, 99))
@example(9, 50, 0.8, 0)  # More gaps than a warp has lanes.
def test_a_step_of_em_is_the_textbook_one(device, rows, columns, share, seed):
    rng = np.random.default_rng(seed)
    table, centre, covariance = (
        gappy(rng, rows, columns, share),
        rng.random(columns),
        spd(rng, columns),
    )
    start = Mixture(np.ones(1), centre[None], covariance[None], np.inf)
    means, covariances = map(
        np.array, zip(*(conditional(r, centre, covariance) for r in table), strict=True)
    )
    found = start.conditional_moments(
        sorted_rows := RowsByPattern(table, device_namespace(device)), True
    )
    assert_allclose(found, [means, np.einsum("ijj->ij", covariances)], atol=1e-9)
    after = fit_mixture([sorted_rows], start, Shrinkage(3.0), 1).mixture
    moves = means - means.mean(axis=0)
    scatter = moves.T @ moves + covariances.sum(axis=0) + 3 * np.eye(columns)
    assert_allclose(after.means[0], means.mean(axis=0), atol=1e-9)
    assert_allclose(after.scale_matrices[0], scatter / (rows + 3), atol=1e-9)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(1, 130),
    st.integers(1, 11),
    st.integers(1, 10),
    st.sampled_from([5.0, np.inf]),
    st.integers(0, 99),
)
def test_a_mixtures_step_with_weighted_rows_is_the_textbook_one(
    device, count, columns, size, dof, seed
):
    rng = np.random.default_rng(seed)
    table, weights = gappy(rng, count, columns, 0.4), rng.random(count)
    scales = np.array([spd(rng, columns) for _ in range(size)])
    centres = rng.standard_normal((size, columns))
    mixture = Mixture(rng.dirichlet(np.ones(size)), centres, scales, dof)
    rows = RowsByPattern(table, device_namespace(device))
    counts, masses = np.zeros((2, size))
    sums, products = np.zeros(centres.shape), np.zeros(scales.shape)
    densities, moments = [], []
    for row, weight in zip(table, weights, strict=True):
        seen = ~np.isnan(row)
        parts = [
            (row[seen] - c[seen], S[seen][:, seen]) for c, S in zip(centres, scales, strict=True)
        ]
        logs = np.ravel([stats.multivariate_t.logpdf(x, None, S, dof) for x, S in parts])
        densities.append(special.logsumexp(logs := np.log(mixture.proportions) + logs))
        shares = np.where((shares := special.softmax(logs)) < 1e-3, 0, shares)
        shares /= shares.sum()
        distances = np.array([x @ np.linalg.solve(S, x) for x, S in parts])
        inflations = 1 + (distances - seen.sum()) / (dof + seen.sum())
        fills, doubts = map(
            np.array, zip(*map(conditional, [row] * size, centres, scales), strict=True)
        )
        variances = np.einsum("kjj,k->kj", doubts, inflations / (1 - 2 / (dof + seen.sum())))
        moments.append([shares @ fills, shares @ (variances + (fills - shares @ fills) ** 2)])
        own, moves = weight * shares / inflations, fills - centres
        counts += weight * shares
        masses += own
        sums += own[:, None] * moves
        products += np.einsum("k,ki,kj->kij", own, moves, moves)
        products += weight * shares[:, None, None] * doubts
    batch = Components(mixture.proportions[None], centres[None], scales[None], dof)
    found = expect_statistics(batch, [TrainingRows.of(rows, size, weights[rows.order])])
    for ours, expected in zip(found, (counts, masses, sums, products), strict=False):
        assert_allclose(ours[0], expected, atol=1e-8)
    assert found.log_likelihood == pytest.approx(sum(densities))
    assert_allclose(mixture.row_log_densities(rows), densities, atol=1e-9)
    assert_allclose(mixture.conditional_moments(rows, True), np.swapaxes(moments, 0, 1), atol=1e-8)


def test_student_mixture_against_scipy_and_its_own_draws(device):
    rng = np.random.default_rng(0)
    table, covariances = gappy(rng, 30, 5, 0.4), np.array([spd(rng, 5), spd(rng, 5)])
    mixture = Mixture(np.array([0.3, 0.7]), rng.standard_normal((2, 5)), covariances, 9.0)
    expected, loss = [], 0.0
    for row in table:
        seen, parts = ~np.isnan(row), list(zip(mixture.means, covariances, strict=True))
        densities = [
            stats.multivariate_t.pdf(row[seen], c[seen], S[seen][:, seen], 9) for c, S in parts
        ]
        weights = mixture.proportions * np.ravel(densities)
        expected.append(weights @ [conditional(row, *part)[0] for part in parts] / weights.sum())
        loss -= np.log(weights.sum())
    means, variances = mixture.conditional_moments(
        rows := RowsByPattern(table, device_namespace(device)), True
    )
    assert_allclose(means, expected, atol=0.01)  # Responsibilities below a thousandth are dropped.
    assert fit_mixture([rows], mixture, Shrinkage(1, 1), 1).result.objective == pytest.approx(loss)
    draws = mixture.draws(np.tile(table, (4000, 1)), rng).reshape(4000, 30, 5)
    assert_allclose(draws.mean(axis=0), means, atol=0.1)
    assert_allclose(draws.var(axis=0), variances, rtol=0.15, atol=1e-9)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-9), (np.float32, 2e-4)])
@pytest.mark.parametrize(
    ("rank", "weighted", "slabs"),
    [(0, 0, ""), (3, 0, ""), (3, 1, ""), (15, 0, ""), (40, 0, ""), (3, 1, "sorted"), (3, 0, "not")],
)
def test_row_posteriors_are_the_mean_field_ones(
    rank, weighted, slabs, dtype, tol, device, monkeypatch
):
    rng = np.random.default_rng(rank)
    rows = np.repeat(np.arange(21), [0, 700, *rng.integers(1, 12, 19)])
    cols, y = rng.integers(0, 30, len(rows)), rng.standard_normal(len(rows))
    v, C, w = rng.standard_normal((30, rank + 1)), spd(rng, rank + 1), rng.uniform(0.5, 2, 30)
    prior = FactorPrior(True, spd(rng, rank + 1), np.eye(rank + 1)[-1])
    put = partial(to_device, xp := device_namespace(device))
    given = rng.uniform(0.2, 2, len(y)) if weighted else None
    entries = by_row_and_column(rows, cols, y, (21, 30), xp=xp, weights=given)[0].astype(dtype)
    if slabs:
        monkeypatch.setattr("spectrank.kernels.cpu.rows._CACHE_BYTES", 1)
    if slabs == "not":
        entries = CompressedRows.from_entries(put(rows), put(cols), put(y), 1.0, 21).astype(dtype)
    side = SideUpdate(
        entries, [], SideParameters(put(np.zeros((21, rank + 1))), prior, put(np.ones(21)), 7.0)
    )
    side.e_step(put(Posterior.of(v, C, w).packed(dtype)), put(w), 0.5, 1.0)
    posterior, covariances = side.posterior(), []
    z, keep = np.column_stack([v[:, :-1], np.ones(30)]), np.arange(rank + 1) < rank
    for row in range(21):
        at, values = cols[rows == row], y[rows == row]
        each = w[at] * (given[rows == row] if weighted else 1)
        gram = (z[at].T * each) @ z[at] + each.sum() * C * np.outer(keep, keep)
        pull = (each * (values - v[at, -1])) @ z[at] - each.sum() * C[-1] * keep
        covariance = np.linalg.inv(gram / 0.5 + np.linalg.inv(prior.covariance))
        mean = covariance @ (pull / 0.5 + np.linalg.solve(prior.covariance, prior.intercept))
        assert_allclose(posterior.means[row], mean, atol=tol)
        assert_allclose(posterior.covariances()[row], covariance, atol=tol)
        own = Posterior.of(mean[None], covariance, np.ones(1))
        variances = own.variances(0 * at, Posterior.of(v, C, w), at)
        squares = each @ ((values - z[at] @ mean - v[at, -1]) ** 2 + variances)
        assert posterior.noise_weights[row] == pytest.approx(
            (7 + len(at)) / (7 + squares / 0.5), rel=tol
        )
        covariances.append(covariance)
    assert_allclose(side.summed_covariance, sum(covariances), atol=10 * tol)
    cost = side.m_step(0.5, fix_variances=True)
    prior_cost = prior.m_step([], posterior.means, sum(covariances), None)[1]
    n, weights = np.bincount(rows, minlength=21), posterior.noise_weights
    weight_cost = np.sum(7 * (weights - 1) - (7 + n) * np.log(weights) + np.log1p(n / 7)) / 2
    entropy = np.sum(np.linalg.slogdet(covariances)[1] + rank + 1) / 2
    assert cost == pytest.approx(prior_cost + weight_cost - entropy, rel=tol)


def test_a_cells_variance_against_simulation():
    rng = np.random.default_rng(0)
    sides = [(rng.standard_normal((2, 4)), spd(rng, 4)) for _ in range(2)]
    left, right = (Posterior.of(means, covariance, np.ones(2)) for means, covariance in sides)
    u, v = (rng.multivariate_normal(means[1], covariance, 200_000) for means, covariance in sides)
    expected = np.var(np.vecdot(u[:, :3], v[:, :3]) + u[:, 3] + v[:, 3])
    assert left.variances(np.array([1]), right, np.array([1])) == pytest.approx(expected, rel=0.02)
    assert left.all_variances(right)[1, 1] == pytest.approx(expected, rel=0.02)


def test_free_energy_falls_and_noise_and_rank_are_found():
    rng = np.random.default_rng(0)
    rows, cols = np.nonzero(rng.random((120, 90)) < 0.4)
    truth = rng.standard_normal((120, 3)) @ rng.standard_normal((3, 90)) / 3**0.5
    y = truth[rows, cols] + 0.3 * rng.standard_normal(len(rows))
    entries = by_row_and_column(rows, cols, y, truth.shape)
    state = VariationalFactorisation(
        entries, ([], []), InitialState.of_biases((None, None), 1, entries, ([], [])), 8, 0
    )
    energies = [step.objective for _, step in zip(range(80), state.states(0), strict=False)]
    assert (np.diff(energies[8:]) < 1e-6 * len(y)).all()
    assert state.noise_variance == pytest.approx(0.09, rel=0.1)
    assert state.pruned().rank == 3


def test_an_offer_of_directions_does_not_crawl_after_an_exact_sum():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1000, 3)) @ rng.standard_normal((3, 12))
    table += rng.standard_normal(table.shape)
    table[:, 0] = table[:, 1] + table[:, 2]
    rows, cols = np.nonzero(rng.random(table.shape) < 0.8)
    entries = by_row_and_column(rows, cols, (table / table.std(axis=0))[rows, cols], table.shape)
    start = InitialState.of_biases((None, None), 1, entries, ([], []))
    state = VariationalFactorisation(entries, ([], []), start, 6, 0)
    sweeps = next(count for count, step in enumerate(state.states(1e-3)) if step.finished)
    variances = state.noise_variance / state.cols.noise_weights
    assert sweeps < 200  # With the weights never centred, it takes nearly 500.
    assert variances[:3].max() < 1e-4 * np.median(variances)


def test_one_triangle_of_the_precision_is_right_when_directions_have_collapsed():
    variances = np.array([1e-11, 4e-10, 4e-10, 5e-10, 0.2, 0.4])
    for seed in range(10):
        axes = np.linalg.qr(np.random.default_rng(seed).standard_normal((6, 6)))[0]
        precision = FactorPrior.centred(True, axes * variances @ axes.T, []).precision(1e24)
        assert_allclose(np.linalg.eigvalsh(precision, "L")[:2], [2.5, 5], rtol=1e-3)
