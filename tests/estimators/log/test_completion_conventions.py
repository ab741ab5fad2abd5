"""scikit-learn's estimator checks on `MatrixCompletion`.

Most checks make up an X with three or more columns, which is not a list of pairs. Those run on a
subclass that keeps the first two columns. The rest of the exceptions are listed with their reasons.
"""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

import spectrank as sr

NEED_TWO_COLUMNS = {
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_dtypes",
    "check_estimators_nan_inf",
    "check_estimators_pickle",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1sample",
    "check_fit_score_takes_y",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_non_transformer_estimators_n_iter",
    "check_pipeline_consistency",
    "check_positive_only_tag_during_fit",
    "check_regressor_data_not_an_array",
    "check_regressors_int",
    "check_regressors_no_decision_function",
    "check_supervised_y_2d",
    "check_dtype_object",
    "check_sample_weights_list",
    "check_all_zero_sample_weights_error",
}
WORDING = "the input is refused, in words about pairs where the check wants words about features"
NOT_APPLICABLE = {
    "check_array_api_input": "ids are not numeric arrays",
    "check_complex_data": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_1feature": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_n_features_in_after_fitting": "it needs four features, and there are always two",
    "check_sample_weight_equivalence_on_dense_data": "repeats change what is held out",
    "check_regressors_train": "it needs a linear fit to ten numeric features, and ids are labels",
}


def first_two(X):
    X = np.asarray(X)
    return X[:, :2] if X.ndim == 2 else X


class FirstTwoColumns(sr.MatrixCompletion):
    def fit(self, X, y=None, sample_weight=None):
        return super().fit(first_two(X), y, sample_weight=sample_weight)

    def predict(self, X):
        return super().predict(first_two(X))


CHECKS = [check for _, check in estimator_checks_generator(sr.MatrixCompletion())]


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.func.__name__)
@pytest.mark.usefixtures("one_fold")
def test_scikit_learn_checks(check):
    name = check.func.__name__
    if name in NOT_APPLICABLE:
        pytest.skip(NOT_APPLICABLE[name])
    check(FirstTwoColumns() if name in NEED_TWO_COLUMNS else sr.MatrixCompletion())
