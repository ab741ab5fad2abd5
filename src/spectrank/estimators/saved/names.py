"""The one table from the names in a saved model to the code's classes and attributes.

To rename something in the code, change only its code name here: `stored_name="attribute"`.
To change a stored name or its meaning, or to add a field that has no default, add a step to
`migrations`.
"""

from ...lowrank import LowRank
from ...result import Result, Step
from ...solvers.learned.factor_prior import FactorPrior, PrincipalComponents
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.pattern_features import PatternFeatures
from ...solvers.learned.posterior import Posterior
from ...spectra import Berhu, ElasticNet, Entropy, Hypentropy, KSupport, Trace
from ...storage.records import Schema, Stored
from ...tucker import Tucker
from ..columns.ids import Vocabulary
from ..log.axis import Axis
from ..log.completion import MatrixCompletion
from ..log.factor_posterior import FactorPosterior, FittedSide, PriorDesign
from ..log.features import Encoding
from ..log.fitted import CompletionModel
from ..log.seen import SeenCells
from ..penalised.row_ridge import RowRidge
from ..regression.multitask import MultiTaskRegressor
from ..regression.trace_regression import TraceRegressor
from ..selection import Calibration
from ..table.candidates import FactorModel, MixtureModel
from ..table.ensemble import Ensemble
from ..table.imputer import LowRankImputer
from ..table.model import TableModel
from ..table.normalising import NormalisingTransform
from ..table.summary import ColumnSummary
from ..tensor.filling import TensorFill
from ..tensor.imputer import TensorImputer

_ANY_FIT = {"penalty": "penalty_", "validation_rmse": "validation_rmse_", "result": "result_"}
_MATRIX_FIT = _ANY_FIT | {
    "feature_names": "feature_names_in_",
    "n_features": "n_features_in_",
    "max_rank": "max_rank_",
}
_REGRESSION = _MATRIX_FIT | {"coefficients": "coef_", "intercept": "intercept_"}

ESTIMATORS = {
    "LowRankImputer": Stored(LowRankImputer, **_MATRIX_FIT, columns="columns_", model="filler_"),
    "MatrixCompletion": Stored(MatrixCompletion, **_MATRIX_FIT, model="log_"),
    "TensorImputer": Stored(TensorImputer, **_ANY_FIT, model="fill_", tucker="tucker_"),
    "MultiTaskRegressor": Stored(MultiTaskRegressor, **_REGRESSION),
    "TraceRegressor": Stored(TraceRegressor, **_REGRESSION),
}
OPTIONAL = {"feature_names"}  # Only a fit to a frame has them.

RECORDS = {
    "trace": Stored(Trace, "tau"),
    "elastic_net": Stored(ElasticNet, "tau mu"),
    "berhu": Stored(Berhu, "tau knee p"),
    "k_support": Stored(KSupport, "weight k p"),
    "entropy": Stored(Entropy, "alpha"),
    "hypentropy": Stored(Hypentropy, "beta"),
    "low_rank": Stored(LowRank, "U s Vt"),
    "tucker": Stored(Tucker, "core factors"),
    "result": Stored(
        Result, "estimate objective gap converged n_iter history method residual best_iter trouble"
    ),
    "step": Stored(Step, "iteration objective gap rank seconds step_size validation_rmse"),
    "calibration": Stored(
        Calibration, "component_weights column_scales quantiles skews tested_variances"
    ),
    "row_ridge": Stored(RowRidge, "basis", weights="ridges", gains="refit_ratios"),
    "posterior": Stored(Posterior, "moments noise_weights"),
    "factor_prior": Stored(FactorPrior, "has_bias covariance intercept slopes slope_covariances"),
    # Tables.
    "table_model": Stored(TableModel, "columns model calibration"),
    "column_summary": Stored(ColumnSummary, "means scales counts groups limits whole"),
    "ensemble": Stored(Ensemble, "candidates weights"),
    "factor_model": Stored(FactorModel, "columns row_prior degrees_of_freedom noise_variance"),
    "mixture_model": Stored(MixtureModel, "mixture transform"),
    "mixture": Stored(
        Mixture, "proportions means degrees_of_freedom", covariances="scale_matrices"
    ),
    "normalising_transform": Stored(NormalisingTransform, "knots images"),
    # Logs.
    "completion_model": Stored(
        CompletionModel,
        "mean unit rows cols seen limits bias_shrinkage inference calibration row_encoding",
    ),
    "axis": Stored(Axis, "vocabulary factors biases counts groups"),
    "vocabulary": Stored(Vocabulary, "ids axis"),
    "seen_cells": Stored(SeenCells, "indptr indices complete"),
    "feature_encoding": Stored(Encoding, "names rules"),
    "factor_posterior": Stored(FactorPosterior, "rows cols noise_variance"),
    "fitted_side": Stored(FittedSide, "posterior design prior degrees_of_freedom"),
    "prior_design": Stored(PriorDesign, "pattern components"),
    "pattern_features": Stored(PatternFeatures, "projection count_range"),
    "principal_components": Stored(PrincipalComponents, "mean loadings"),
    # Tensors.
    "tensor_fill": Stored(
        TensorFill,
        "values error_scales centre scale limits calibration fingerprint description "
        "n_iter converged",
    ),
}
SCHEMA = Schema(RECORDS)
