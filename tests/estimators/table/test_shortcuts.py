import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spectrank as sr
from spectrank.distributions.normal_scores import NormalScores
from spectrank.kernels.gaps import RowsByPattern
from spectrank.models.mixture import MixtureModel, Tempered
from spectrank.selection.table.diagnostics import has_normal_columns
from spectrank.solvers.learned.mixture import Mixture
from spectrank.solvers.learned.mixture_em import Shrinkage, Splitter, fit_mixture, fit_mixtures
from spectrank.solvers.learned.seeding import Seeds
from spectrank.solvers.learned.spiked import spiked_covariance
from spectrank.tables.cells import Cells


def gappy(table, rng):
    return np.where(rng.random(table.shape) < 0.2, np.nan, table)


@pytest.mark.parametrize("coloured", [False, True])
def test_mixtures_are_skipped_only_if_the_factors_leave_white_noise(coloured, caplog):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((500, 61))
    noise = noise[:, 1:] + 0.5 * coloured * noise[:, :-1]
    table = rng.standard_normal((500, 3)) @ rng.standard_normal((3, 60)) + noise
    with caplog.at_level(logging.INFO, "spectrank"):
        model = sr.LowRankImputer().fit(gappy(table, rng))
    assert ("trying one Gaussian" in caplog.text) == coloured
    assert (model.member_weights() == {"a factor model of rank 3": 1}) != coloured


def test_normal_columns_are_told_from_others():
    table = gappy(np.random.default_rng(1).standard_normal((2000, 20)), np.random.default_rng(2))
    assert has_normal_columns(table)
    assert not any(map(has_normal_columns, (np.tanh(table), np.exp(table / 4), table[:30])))


def test_a_batch_gives_what_each_fit_would():
    rng, prior = np.random.default_rng(3), Shrinkage(2.0, 1.0)
    tables = [RowsByPattern(gappy(rng.standard_normal((n, 5)), rng)) for n in (60, 60, 59)]
    whole = Mixture(np.ones(1), np.zeros((1, 5)), np.eye(5)[None], 5.0)
    starts = Splitter([whole] * 3, tables, 0).mixtures(4, prior, 1)
    together = fit_mixtures([[rows] for rows in tables], starts, prior, 4)
    for rows, start, fit in zip(tables, starts, together, strict=True):
        alone = fit_mixture([rows], start, prior, 4).mixture
        assert_allclose(fit.mixture.scale_matrices, alone.scale_matrices, atol=1e-12)
        assert_allclose(*(x.conditional_moments(rows, True) for x in (fit.mixture, alone)))


def test_seeds_fall_one_in_each_cluster():
    rng = np.random.default_rng(4)
    points = np.repeat(20 * np.eye(6), 10, axis=0) + rng.standard_normal((3, 60, 6))
    for nearest in np.reshape(Seeds(points, rng).label_points(6), (3, 6, 10)):
        assert sorted(nearest[:, 0]) == list(range(6))
        assert (nearest == nearest[:, :1]).all()


def test_a_spiked_covariance_is_nearer_the_truth_than_the_sample_is():
    rng = np.random.default_rng(5)
    loadings, noise = rng.standard_normal((30, 2)), rng.uniform(0.5, 2, 30)
    truth = loadings @ loadings.T + np.diag(noise)
    sample = np.cov(rng.multivariate_normal(np.zeros(30), truth, 200).T)

    def divergence(covariance):
        ratio = np.linalg.solve(covariance, truth)
        return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 30

    assert divergence(spiked_covariance(sample, 200, np.ones(30))) < divergence(sample) / 3


def test_the_transform_maps_each_column_by_its_own_knots():
    table = np.exp(np.random.default_rng(6).standard_normal((100, 4)) * [0.1, 1, 2, 0])
    transform = NormalScores.fit(table)
    for at in range(3):
        expected = np.interp(table[:, at], transform.knots[at], transform.images[at])
        assert_allclose(transform.forward(table)[:, at], expected, atol=1e-10)
    assert_allclose(transform.inverse(transform.forward(9 * table - 5)), 9 * table - 5, atol=1e-8)


def test_an_exact_table_has_its_rank():
    rng = np.random.default_rng(7)
    table = rng.standard_normal((600, 3)) @ rng.standard_normal((3, 30))
    model = sr.LowRankImputer()
    assert_allclose(model.fit_transform(gappy(table, rng)), table, atol=1e-7)
    assert model.rank_ == 3


def test_a_mixture_that_a_rare_value_sends_far_off_gives_way_to_the_gaussian():
    narrow = np.array([[[1e-4, 0.005], [0.005, 1.0]]])  # Its slope on the rare column is 50.
    student = MixtureModel(Mixture(np.ones(1), np.zeros((1, 2)), narrow, 5.0))
    gaussian = MixtureModel(Mixture.standard_normal(2))
    cells = Cells.of(np.array([[0.01, np.nan], [18.0, np.nan]]))
    assert student.moments(cells)[0, :, 1] == pytest.approx([0.5, 900])
    means, variances = Tempered(student, gaussian).moments(cells)[..., 1]
    assert means == pytest.approx([0.5, 0], abs=0.02)
    assert variances[1] > 1
