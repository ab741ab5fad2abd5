"""The one table from the names in a saved model to the code's classes and attributes.

To rename something in the code, change only its code name here. To change a stored name or its
meaning, or to add a field that has no default, add a step to `migrations`.
"""

from ...lowrank import LowRank
from ...result import Result, Step
from ...solvers.learned.factor_prior import Basis, Prior
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.pattern_features import Pattern
from ...solvers.learned.posterior import Beliefs
from ...spectra import Berhu, ElasticNet, Entropy, Hypentropy, KSupport, Trace
from ...storage.records import Schema, Stored
from ...tucker import Tucker
from ..columns.ids import Vocabulary
from ..log.axis import Axis
from ..log.completion import MatrixCompletion
from ..log.factor_posterior import Design, LearnedLog, LearnedSide
from ..log.features import Encoding
from ..log.fitted import LogModel, Seen
from ..penalised.row_ridge import Ridge
from ..regression.multitask import MultiTaskRegressor
from ..regression.trace_regression import TraceRegressor
from ..selection.calibration import Calibration
from ..table.candidates import Blend, FactorFill, MixtureFill
from ..table.imputer import LowRankImputer
from ..table.model import Filler
from ..table.normalising import Warp
from ..table.summary import Columns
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
    "elastic_net": Stored(ElasticNet, "tau", "mu"),
    "berhu": Stored(Berhu, "tau", "knee", "p"),
    "k_support": Stored(KSupport, "weight", "k", "p"),
    "entropy": Stored(Entropy, "alpha"),
    "hypentropy": Stored(Hypentropy, "beta"),
    "low_rank": Stored(LowRank, "U", "s", "Vt"),
    "tucker": Stored(Tucker, "core", "factors"),
    "result": Stored(
        Result,
        *("estimate", "objective", "gap", "converged", "n_iter", "history", "method"),
        *("residual", "best_iter", "trouble"),
    ),
    "step": Stored(
        Step, "iteration", "objective", "gap", "rank", "seconds", "step_size", "validation_rmse"
    ),
    "calibration": Stored(
        Calibration, "quantiles", component_weights="weights", column_scales="factors"
    ),
    "row_ridge": Stored(Ridge, "basis", "weights", "gains"),
    "posterior": Stored(Beliefs, "moments", noise_weights="weights"),
    "factor_prior": Stored(
        Prior, "covariance", "intercept", "slopes", has_bias="biased", slope_covariances="spreads"
    ),
    # Tables.
    "table_model": Stored(Filler, "columns", "model", "calibration"),
    "column_summary": Stored(Columns, "means", "scales", "counts", "groups", limits="ends"),
    "ensemble": Stored(Blend, "weights", candidates="kinds"),
    "factor_model": Stored(
        FactorFill,
        "columns",
        row_prior="prior",
        degrees_of_freedom="freedom",
        noise_variance="noise",
    ),
    "mixture_model": Stored(MixtureFill, "mixture", transform="warp"),
    "mixture": Stored(
        Mixture, "covariances", proportions="shares", means="centres", degrees_of_freedom="freedom"
    ),
    "normalising_transform": Stored(Warp, "knots", "images"),
    # Logs.
    "completion_model": Stored(
        LogModel,
        *("mean", "unit", "rows", "cols", "seen", "calibration", "row_encoding"),
        limits="ends",
        bias_shrinkage="shrinkage",
        inference="core",
    ),
    "axis": Stored(Axis, "vocabulary", "factors", "biases", "counts", "groups"),
    "vocabulary": Stored(Vocabulary, "ids", "axis"),
    "seen_cells": Stored(Seen, "indptr", "indices", "complete"),
    "feature_encoding": Stored(Encoding, "names", "rules"),
    "factor_posterior": Stored(LearnedLog, "rows", "cols", noise_variance="noise"),
    "fitted_side": Stored(
        LearnedSide, "design", "prior", posterior="beliefs", degrees_of_freedom="freedom"
    ),
    "prior_design": Stored(Design, "pattern", components="bases"),
    "pattern_features": Stored(Pattern, "projection", "count_range"),
    "principal_components": Stored(Basis, mean="centre", loadings="rotation"),
    # Tensors.
    "tensor_fill": Stored(
        TensorFill,
        *("values", "centre", "scale", "calibration", "fingerprint", "description", "converged"),
        error_scales="spread",
        limits="ends",
        n_iter="steps",
    ),
}
SCHEMA = Schema(RECORDS)
