import numpy as np
import pytest
from referees import problem, rmse

import spectrank as sr


def test_parts_are_even_within_rows_and_depend_on_the_seed():
    rows, cols = np.divmod(np.arange(200 * 500), 500)
    op = sr.Entries(rows, cols, (200, 500))
    parts = op.shuffled_parts(10, 0)
    assert np.bincount(parts) / len(parts) == pytest.approx(np.full(10, 0.1), abs=0.005)
    assert np.bincount(rows[parts == 0]).std() == pytest.approx(np.sqrt(500 * 0.09), rel=0.2)
    assert np.mean(parts == op.shuffled_parts(10, 1)) == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("noise", [0.1, 1.0, 2.0])
def test_tuned_weight_is_nearly_as_good_as_the_best_on_a_fine_grid(noise):
    op, y, truth = problem((100, 80), 4, 0.4, noise)
    path = sr.solve_path(op, y, map(sr.Trace, np.geomspace(30, 0.1, 30)), 1e-3)
    best = min(rmse(result.estimate.to_dense(), truth) for result in path)
    model = sr.MatrixCompletion("trace", biases=None).fit(np.column_stack([op.rows, op.cols]), y)
    assert rmse(model.result_.estimate.to_dense(), truth) < 1.06 * best
