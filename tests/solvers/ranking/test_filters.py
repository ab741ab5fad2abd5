"""Each form of the filter against its definition, and EASE against its regressions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from spectrank.estimators.log.ranking import top
from spectrank.estimators.ranking.metrics import Relevant
from spectrank.kernels.sparse import CompressedRows, by_row_and_column
from spectrank.solvers.ranking import links, pruning
from spectrank.solvers.ranking.exact import exact_filter
from spectrank.solvers.ranking.filter import Choices
from spectrank.solvers.ranking.low_rank import Spectrum

POWERS = st.sampled_from([0, 0.25, 0.5])


def problem(seed, shape):
    X = np.random.default_rng(seed).choice([0, 0, 0, 0.4, 1], shape)
    X[0], X[:, 0] = 1, 1
    sides = by_row_and_column(*np.nonzero(X), X[X > 0], shape)
    return X, Choices.of(tuple(side.astype(np.float32) for side in sides))


def spectrum_of(X, a, b):
    r, c = X.sum(axis=1), X.sum(axis=0)
    _, s, Vt = np.linalg.svd(X / r[:, None] ** a / c**b, full_matrices=False)
    return s**2, Vt.T, c**b


def defined(X, a, b, ridge):
    squares, V, scales = spectrum_of(X, a, b)
    f = squares / (squares + ridge * np.mean(squares))
    return (V / scales[:, None] * f) @ V.T * scales / (1 - V**2 @ f)


def first_rows(entries, count):
    end = entries.indptr[count]
    return CompressedRows(entries.indptr[: count + 1], entries.indices[:end], entries.values[:end])


def check(fitted, X, entries, table, atol):
    np.fill_diagonal(table, 0)
    for count in 2, len(X):
        for rows in np.arange(count), np.full(count, -1):
            scores = fitted.scores(first_rows(entries, count), rows)
            own = X[:count] * fitted.self_influences
            assert_allclose(scores - own, X[:count] @ table, atol=atol)
    cells = np.array([1, 1, 0]), np.array([2, 5, 5])
    assert_allclose(fitted.at(entries, rows, cells), scores[cells], atol=1e-5)
    assert_allclose(np.delete(fitted.influences(2), 2), np.delete(table[:, 2], 2), atol=atol)


def dense(found):
    return np.column_stack([found.into(j) for j in range(len(found.indptr) - 1)])


@given(st.integers(0, 99), st.sampled_from([(9, 40), (40, 9), (17, 17)]), POWERS, POWERS)
def test_the_exact_forms_are_the_definition(seed, shape, a, b):
    X, choices = problem(seed, shape)
    check(exact_filter(choices, a, b, 2.0), X, choices.sides[0], defined(X, a, b, 2.0), 1e-4)


@given(st.integers(0, 99), st.sampled_from([(9, 40), (40, 9), (50, 45)]), POWERS, POWERS)
def test_the_low_rank_form_is_exact_on_its_directions_and_linear_on_the_rest(seed, shape, a, b):
    X, choices = problem(seed, shape)  # Its first row links every pair of columns.
    squares, V, scales = spectrum_of(X, a, b)
    spectrum = Spectrum.of(choices, a, b, 64, 0, None)
    for rest in 0, 0.7:
        f = np.append(squares[:5] / (squares[:5] + 2 * squares[4]), squares[5:] / (3 * squares[4]))
        f[5:] *= rest
        shared = links.shared_rows(choices, a) if rest else None
        fitted = spectrum.split(5, shared).filter(2.0, rest)
        table = (V / scales[:, None] * f) @ V.T * scales / (1 - V[:, :5] ** 2 @ f[:5])
        check(fitted, X, choices.sides[0], table, 1e-2)


def test_a_fitted_row_that_has_changed_is_scored_afresh():
    X, choices = problem(0, (9, 40))
    fitted, rows = exact_filter(choices, 0.25, 0, 2.0), np.arange(9)
    for changed in np.roll(X, 1, axis=1), X / 2, X * (np.arange(40) < 39), X + (np.arange(40) > 38):
        entries = CompressedRows(*compressed(changed))
        assert_allclose(fitted.scores(entries, rows), fitted.scores(entries, rows - 9), atol=1e-6)


def test_kept_factors_stand_for_the_fitted_rows():
    choices = problem(0, (30, 20))[1]
    fitted = Spectrum.of(choices, 0.5, 0.25, 64, 0, None).split(5, None).filter(1.0, 0)
    rows, entries = np.arange(30), choices.sides[0]
    empty = CompressedRows(np.zeros(31, int), entries.indices[:0], entries.values[:0])
    found = fitted.with_factors(choices).scores(empty, rows)
    assert_allclose(found, fitted.scores(entries, rows), atol=1e-5)


@given(st.integers(0, 99), st.integers(1, 40))
def test_a_column_keeps_its_strongest_links(seed, most):
    X, choices = problem(seed, (60, 30))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(links, "MOST_LINKS", most)
        found = dense(links.shared_rows(choices, 0.5))
    gram = X.T / X.sum(axis=1) @ X
    np.fill_diagonal(gram, 0)
    assert_allclose(found, gram * (found > 0), rtol=1e-5)
    for kept, sizes in zip(found > 0, gram / X.sum(axis=0) ** 0.375, strict=True):
        assert kept.sum() <= most
        assert sizes[kept].min(initial=np.inf) > sizes[~kept].max()
        # Only those that nearly tie with the first that had no room may be left out too.
        assert kept[sizes > 1.07 * np.sort(sizes)[::-1][min(most, 29)]].all()


def test_rows_too_long_to_link_are_left_to_the_directions(monkeypatch):
    X, choices = problem(0, (10, 60))
    monkeypatch.setattr(links, "_MOST_VISITS", int(np.sum(X[1:] > 0, axis=1).max()) - 5)
    gram = X[1:].T @ X[1:]
    np.fill_diagonal(gram, 0)
    assert_allclose(dense(links.shared_rows(choices, 0)), gram, rtol=1e-5)


@given(st.integers(0, 99), st.sampled_from([0.5, 1.5, 12]))
def test_transitions_are_counted_between_steps(seed, reach):
    rng = np.random.default_rng(seed)
    cols, sizes = rng.integers(7, size=(5, 20)), rng.choice([0, 0.5, 1], (5, 20))
    ages = np.cumsum(rng.random((5, 20)) < 0.6, axis=1)[:, ::-1]
    ages = ages - ages[:, -1:]
    expected = np.zeros((7, 7))
    for row, early, late in np.ndindex(5, 20, 20):
        if 0 < (gap := ages[row, early] - ages[row, late]) <= np.ceil(3 * reach):
            size = sizes[row, early] * sizes[row, late] * np.exp((1 - gap) / reach)
            expected[cols[row, early], cols[row, late]] += size
    np.fill_diagonal(expected, 0)
    expected /= np.bincount(cols.ravel(), sizes.ravel(), 7)[:, None] + 10
    events = CompressedRows(
        20 * np.arange(6), cols.ravel().astype("u4"), sizes.ravel().astype("f4")
    )
    found = links.transitions(events, ages.ravel().astype("i4"), reach, 7)
    assert_allclose(dense(found), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(8, 14), (14, 8)])
def test_the_plain_filter_regresses_each_column_on_the_others(shape):
    X, choices = problem(0, shape)
    table, ridge = np.zeros((shape[1],) * 2), np.sum(X**2) / 8
    for j in range(shape[1]):
        others = np.delete(X, j, axis=1)
        gram = others.T @ others + ridge * np.eye(shape[1] - 1)
        table[np.arange(shape[1]) != j, j] = np.linalg.solve(gram, others.T @ X[:, j])
    check(exact_filter(choices, 0, 0, 1.0), X, choices.sides[0], table, 1e-5)


@given(st.integers(0, 99), st.integers(0, 300), st.integers(1, 400), st.integers(0, 3))
def test_the_top_is_that_of_a_sort(seed, width, n, count):
    rng = np.random.default_rng(seed)
    scores, precedence = rng.choice([-np.inf, *range(20)], (count, width)), rng.permutation(width)
    lists = top(scores.__getitem__, count, precedence, n).lists(list(range(width)))
    assert len(lists) == count
    for found, own in zip(lists, scores, strict=True):
        expected = [at for at in np.lexsort((precedence, -own))[:n] if own[at] > -np.inf]
        assert (found, found.scores.tolist()) == (expected, own[expected].tolist())


def test_ndcg_by_hand():
    relevant = Relevant.of(np.array([3, 3, 3, 7]), np.array([0, 2, 2, 1]))
    ranked = top(np.array([[3.0, 2, 1], [3, -np.inf, 1]]).__getitem__, 2, np.arange(3), 3)
    assert_allclose(relevant.ndcg(relevant.hits(ranked), 10), [1.5 / (1 + 1 / np.log2(3)), 0])


def compressed(matrix):
    own = csr_array(matrix.astype("f4"))
    return own.indptr.astype(int), own.indices.astype("u4"), own.data


@given(st.integers(0, 99), st.integers(1, 30), st.sampled_from([3, 8, 20]), st.integers(1, 32))
def test_the_pruned_search_misses_nothing(seed, n, rank, count):
    rng = np.random.default_rng(seed)

    def sparse(*shape, share):
        return rng.normal(0, 3, shape) * (rng.random(shape) < share)

    basis = rng.standard_normal((300, rank), "f4")
    gains, weights = rng.random(rank, "f4"), rng.lognormal(0, 2, 300).astype("f4")
    factors = (rng.standard_normal((count, rank)) * rng.choice([0, 1, 1], (count, 1))).astype("f4")
    own = np.where(rng.random((count, 300)) < seed / 100, -np.inf, sparse(count, 300, share=0.05))
    expected, terms = own + (factors * gains) @ basis.T * weights, []
    for _ in range(seed % 3):
        rows, linked = sparse(count, 300, share=0.02), sparse(300, 300, share=0.03)
        terms.append(links.LinkTerm(*compressed(rows), *compressed(linked), weights))
        expected += rows @ linked * weights
    precedence, out = rng.permutation(300), (np.empty((count, n), int), np.empty((count, n)))
    search = pruning.LongestFirst(basis, gains, weights)
    search.best(factors, terms, CompressedRows(*compressed(own)), precedence, out)
    assert_allclose(out[1], -np.sort(-expected)[:, :n], rtol=1e-3, atol=1e-3)
    for at, scores, exact in zip(*out, expected, strict=True):
        assert_allclose(exact[at[scores > -np.inf]], scores[scores > -np.inf], 1e-3, 1e-3)
        tied = precedence[at[scores == 0]]
        assert tied.tolist() == sorted(precedence[exact == 0])[: len(tied)]


def test_negative_links_are_damped_or_dropped():
    matrix = np.random.default_rng(0).choice([-2.0, 0, 1], (9, 9))
    for factor in 0, 0.5, 1:
        found = links.Links(*compressed(matrix)).with_negatives(factor)
        assert_allclose(dense(found), np.where(matrix < 0, factor * matrix, matrix))
