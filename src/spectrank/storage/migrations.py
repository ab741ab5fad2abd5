"""The steps from each version of the saved format to the next. They never refer to the code."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .records import Record, mapped
from .version_3 import from_version_2

# Version 1 stored the class and field names of spectrank 0.1.0. Version 2 writes a record's name in
# snake case, and these are the names that changed by more than that.
FITTED_IN_VERSION_1 = {
    **{name + "_": name for name in ("penalty", "max_rank", "validation_rmse", "result")},
    **{name + "_": name for name in ("columns", "tucker", "intercept")},
    **dict.fromkeys(("filler_", "log_", "fill_"), "model"),
    "feature_names_in_": "feature_names",
    "n_features_in_": "n_features",
    "coef_": "coefficients",
}
_ANYWHERE = {"freedom": "degrees_of_freedom", "noise": "noise_variance", "ends": "limits"}
_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "Calibration": ("calibration", {"weights": "component_weights", "factors": "column_scales"}),
    "Ridge": ("row_ridge", {}),
    "Beliefs": ("posterior", {"weights": "noise_weights"}),
    "Prior": ("factor_prior", {"biased": "has_bias", "spreads": "slope_covariances"}),
    "Filler": ("table_model", {}),
    "Columns": ("column_summary", {}),
    "Blend": ("ensemble", {"kinds": "candidates"}),
    "FactorFill": ("factor_model", {"prior": "row_prior"}),
    "MixtureFill": ("mixture_model", {"warp": "transform"}),
    "Mixture": ("mixture", {"shares": "proportions", "centres": "means"}),
    "Warp": ("normalising_transform", {}),
    "LogModel": ("completion_model", {"shrinkage": "bias_shrinkage", "core": "inference"}),
    "Seen": ("seen_cells", {}),
    "Encoding": ("feature_encoding", {}),
    "LearnedLog": ("factor_posterior", {}),
    "LearnedSide": ("fitted_side", {"beliefs": "posterior"}),
    "Design": ("prior_design", {"bases": "components"}),
    "Pattern": ("pattern_features", {}),
    "Basis": ("principal_components", {"centre": "mean", "rotation": "loadings"}),
    "TensorFill": ("tensor_fill", {"spread": "error_scales", "steps": "n_iter"}),
}


def _from_version_1(record: Record) -> Record:
    kind, renamed = record.kind, FITTED_IN_VERSION_1  # An estimator keeps its public name.
    if not kind.endswith(("Imputer", "Completion", "Regressor")):
        kind, renamed = _RENAMED.get(kind, (re.sub(r"\B(?=[A-Z])", "_", kind).lower(), {}))
    names = _ANYWHERE | renamed
    fields = {names.get(name, name): value for name, value in record.fields.items()}
    if kind == "table_model" and fields["model"].kind == "ensemble":
        # Its intervals had only the first of two components of variance.
        old = fields["calibration"].fields
        weights = np.append(old["component_weights"], 0)
        fields["calibration"] = Record("calibration", old | {"component_weights": weights})
    return Record(kind, fields)


_STEPS: list[Callable[[Record], Record]] = [_from_version_1, from_version_2]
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
