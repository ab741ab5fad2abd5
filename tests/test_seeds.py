"""Whatever takes a `random_state` takes NumPy's generators, in every version of NumPy."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from released_inputs import PAIRS, SQUARE

import spectrank as sr
from spectrank import checks

# The Mersenne Twister's first output from the seed 0, which NumPy promises to keep.
FIRST_DRAW = 2357136044
VALUES = SQUARE[tuple(PAIRS.T)]
ENTRIES = sr.Entries(*PAIRS.T, (12, 12))
PLANTED = np.outer(np.arange(1, 13), np.arange(1, 13))[tuple(PAIRS.T)]


def estimate(function, *arguments, **options):
    return function(*arguments, **options).estimate.to_dense()


def path(**seed):
    return sr.solve_path(ENTRIES, VALUES, [sr.Trace(1)], **seed)[0].estimate.to_dense()


USES = {
    "solve": partial(estimate, sr.solve, ENTRIES, VALUES, sr.Trace(1)),
    "path": path,
    "min_rank": partial(estimate, sr.min_rank, ENTRIES, PLANTED),
    "min_nuclear_norm": partial(estimate, sr.min_nuclear_norm, ENTRIES, PLANTED),
    "mirror_descent": partial(
        estimate, sr.mirror_descent, ENTRIES, VALUES, sr.Hypentropy(1e-3), validation=0.2
    ),
    "log": lambda **seed: sr.MatrixCompletion("trace", **seed).fit(PAIRS, VALUES).predict(PAIRS),
    "ranker": lambda **seed: sr.Ranker(**seed).fit(PAIRS).predict(PAIRS),
    "robust_pca": lambda **seed: sr.RobustPCA(**seed).fit(SQUARE).low_rank_.to_dense(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_legacy_generator_gives_its_next_draw_as_the_seed(use):
    assert_array_equal(use(random_state=np.random.RandomState(0)), use(random_state=FIRST_DRAW))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_moves_on(make):
    state = make(0)
    assert checks.seed(make(0)) == checks.seed(state) != checks.seed(state)


@pytest.mark.parametrize("state", [-1, 0.5, True, "0"])
def test_anything_else_is_refused(state):
    with pytest.raises((TypeError, ValueError), match="random_state must be"):
        sr.solve(ENTRIES, VALUES, sr.Trace(1), random_state=state)
