"""The steps from each version of the saved format to the next. They never refer to the code."""

from collections.abc import Callable
from typing import Any

from ...storage.records import Record, mapped

# Version 1 stored the class and field names of spectrank 0.1.0. For each of its records, this
# gives the name in version 2, and the fields whose names changed.
_FITTED = {
    **{name + "_": name for name in ("penalty", "max_rank", "validation_rmse", "result")},
    **{name + "_": name for name in ("columns", "tucker", "intercept")},
    **dict.fromkeys(("filler_", "log_", "fill_"), "model"),
    "feature_names_in_": "feature_names",
    "n_features_in_": "n_features",
    "coef_": "coefficients",
}
_FREEDOM, _NOISE = {"freedom": "degrees_of_freedom"}, {"noise": "noise_variance"}
VERSION_1: dict[str, tuple[str, dict[str, str]]] = {
    "LowRankImputer": ("LowRankImputer", _FITTED),
    "MatrixCompletion": ("MatrixCompletion", _FITTED),
    "TensorImputer": ("TensorImputer", _FITTED),
    "MultiTaskRegressor": ("MultiTaskRegressor", _FITTED),
    "TraceRegressor": ("TraceRegressor", _FITTED),
    "Trace": ("trace", {}),
    "ElasticNet": ("elastic_net", {}),
    "Berhu": ("berhu", {}),
    "KSupport": ("k_support", {}),
    "Entropy": ("entropy", {}),
    "Hypentropy": ("hypentropy", {}),
    "LowRank": ("low_rank", {}),
    "Tucker": ("tucker", {}),
    "Result": ("result", {}),
    "Step": ("step", {}),
    "Calibration": ("calibration", {"weights": "component_weights", "factors": "column_scales"}),
    "Ridge": ("row_ridge", {}),
    "Beliefs": ("posterior", {"weights": "noise_weights"}),
    "Prior": ("factor_prior", {"biased": "has_bias", "spreads": "slope_covariances"}),
    "Filler": ("table_model", {}),
    "Columns": ("column_summary", {"ends": "limits"}),
    "Blend": ("ensemble", {"kinds": "candidates"}),
    "FactorFill": ("factor_model", {"prior": "row_prior", **_FREEDOM, **_NOISE}),
    "MixtureFill": ("mixture_model", {"warp": "transform"}),
    "Mixture": ("mixture", {"shares": "proportions", "centres": "means", **_FREEDOM}),
    "Warp": ("normalising_transform", {}),
    "LogModel": (
        "completion_model",
        {"ends": "limits", "shrinkage": "bias_shrinkage", "core": "inference"},
    ),
    "Axis": ("axis", {}),
    "Vocabulary": ("vocabulary", {}),
    "Seen": ("seen_cells", {}),
    "Encoding": ("feature_encoding", {}),
    "LearnedLog": ("factor_posterior", _NOISE),
    "LearnedSide": ("fitted_side", {"beliefs": "posterior", **_FREEDOM}),
    "Design": ("prior_design", {"bases": "components"}),
    "Pattern": ("pattern_features", {}),
    "Basis": ("principal_components", {"centre": "mean", "rotation": "loadings"}),
    "TensorFill": ("tensor_fill", {"spread": "error_scales", "ends": "limits", "steps": "n_iter"}),
}


def _from_version_1(record: Record) -> Record:
    kind, renamed = VERSION_1[record.kind]
    return Record(kind, {renamed.get(name, name): value for name, value in record.fields.items()})


_STEPS: list[Callable[[Record], Record]] = [_from_version_1]
VERSION = len(_STEPS) + 1


class NewerFormatError(ValueError):
    """The model was saved by a later release."""


def check_version(version: int, source: object) -> None:
    """Refuse a version of the format that this release does not know."""
    if version > VERSION:
        raise NewerFormatError(
            f"{source} has model format version {version}, and this spectrank reads up to "
            f"version {VERSION}; upgrade spectrank"
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")


def migrated(value: Any, version: int) -> Any:
    """Bring every record within `value` from `version` up to date, one version at a time."""
    if version == VERSION:
        return value
    step = _STEPS[version - 1]
    value = mapped(value, lambda item: step(item) if isinstance(item, Record) else item)
    return migrated(value, version + 1)
