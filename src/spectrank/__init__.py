"""Low-rank matrix and tensor recovery with spectral penalties, and a certificate of convergence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from sklearn.exceptions import ConvergenceWarning

    from .contracts import check_operator, check_penalty
    from .errors import ClusterError, DeviceError, FallbackWarning
    from .estimators.completion import MatrixCompletion
    from .estimators.imputer import LowRankImputer
    from .estimators.multitask import MultiTaskRegressor
    from .estimators.tensor_imputer import TensorImputer
    from .estimators.trace_regression import TraceRegressor
    from .files.models import load, save
    from .kernels.threads import threads
    from .lowrank import LowRank
    from .operators import Dense, Entries, Fourier, Linear, MultiTask, Operator, Pauli, RankOne
    from .report.assessment import Assessment, assess
    from .report.page import write_report
    from .report.plots import (
        plot_convergence,
        plot_coverage,
        plot_errors,
        plot_gaps,
        plot_predictions,
        plot_spectrum,
    )
    from .result import Result, Step
    from .solvers.api import solve, solve_path
    from .solvers.descent_api import exponentiated_gradient, factored_descent, mirror_descent
    from .solvers.interpolation import min_nuclear_norm
    from .solvers.newton import mirror_limit
    from .spectra import (
        Berhu,
        ElasticNet,
        Entropy,
        Hypentropy,
        KSupport,
        MirrorMap,
        Penalty,
        Trace,
        berhu_to_ksupport,
        ksupport_to_berhu,
    )
    from .theory import (
        bregman_divergence,
        completion_recovery_bound,
        effective_rank,
        nuclear_norm_bound,
        risk_bound,
        sensing_recovery_bound,
        step_bound,
    )
    from .tucker import Tucker

# Each name is imported on first use, because Numba and scikit-learn take a second to load.
_HOMES = {
    "Assessment": ".report.assessment",
    "Berhu": ".spectra",
    "ClusterError": ".errors",
    "ConvergenceWarning": "sklearn.exceptions",
    "Dense": ".operators",
    "DeviceError": ".errors",
    "ElasticNet": ".spectra",
    "Entries": ".operators",
    "Entropy": ".spectra",
    "FallbackWarning": ".errors",
    "Fourier": ".operators",
    "Hypentropy": ".spectra",
    "KSupport": ".spectra",
    "Linear": ".operators",
    "LowRank": ".lowrank",
    "LowRankImputer": ".estimators.imputer",
    "MatrixCompletion": ".estimators.completion",
    "MirrorMap": ".spectra",
    "MultiTask": ".operators",
    "MultiTaskRegressor": ".estimators.multitask",
    "Operator": ".operators",
    "Pauli": ".operators",
    "Penalty": ".spectra",
    "RankOne": ".operators",
    "Result": ".result",
    "Step": ".result",
    "TensorImputer": ".estimators.tensor_imputer",
    "Trace": ".spectra",
    "TraceRegressor": ".estimators.trace_regression",
    "Tucker": ".tucker",
    "assess": ".report.assessment",
    "berhu_to_ksupport": ".spectra",
    "bregman_divergence": ".theory",
    "check_operator": ".contracts",
    "check_penalty": ".contracts",
    "completion_recovery_bound": ".theory",
    "effective_rank": ".theory",
    "exponentiated_gradient": ".solvers.descent_api",
    "factored_descent": ".solvers.descent_api",
    "ksupport_to_berhu": ".spectra",
    "load": ".files.models",
    "min_nuclear_norm": ".solvers.interpolation",
    "mirror_descent": ".solvers.descent_api",
    "mirror_limit": ".solvers.newton",
    "nuclear_norm_bound": ".theory",
    "plot_convergence": ".report.plots",
    "plot_coverage": ".report.plots",
    "plot_errors": ".report.plots",
    "plot_gaps": ".report.plots",
    "plot_predictions": ".report.plots",
    "plot_spectrum": ".report.plots",
    "risk_bound": ".theory",
    "save": ".files.models",
    "sensing_recovery_bound": ".theory",
    "solve": ".solvers.api",
    "solve_path": ".solvers.api",
    "step_bound": ".theory",
    "threads": ".kernels.threads",
    "write_report": ".report.page",
}

__all__ = [
    "Assessment",
    "Berhu",
    "ClusterError",
    "ConvergenceWarning",
    "Dense",
    "DeviceError",
    "ElasticNet",
    "Entries",
    "Entropy",
    "FallbackWarning",
    "Fourier",
    "Hypentropy",
    "KSupport",
    "Linear",
    "LowRank",
    "LowRankImputer",
    "MatrixCompletion",
    "MirrorMap",
    "MultiTask",
    "MultiTaskRegressor",
    "Operator",
    "Pauli",
    "Penalty",
    "RankOne",
    "Result",
    "Step",
    "TensorImputer",
    "Trace",
    "TraceRegressor",
    "Tucker",
    "assess",
    "berhu_to_ksupport",
    "bregman_divergence",
    "check_operator",
    "check_penalty",
    "completion_recovery_bound",
    "effective_rank",
    "exponentiated_gradient",
    "factored_descent",
    "ksupport_to_berhu",
    "load",
    "min_nuclear_norm",
    "mirror_descent",
    "mirror_limit",
    "nuclear_norm_bound",
    "plot_convergence",
    "plot_coverage",
    "plot_errors",
    "plot_gaps",
    "plot_predictions",
    "plot_spectrum",
    "risk_bound",
    "save",
    "sensing_recovery_bound",
    "solve",
    "solve_path",
    "step_bound",
    "threads",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
