"""Stand-ins for modules that have gone, but that the pickles of an earlier release still name."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_CLASSES = {
    "spectrank.estimators.calibration": ["Calibration"],
    "spectrank.estimators.completion": ["MatrixCompletion"],
    "spectrank.estimators.ids": ["Vocabulary"],
    "spectrank.estimators.imputer": ["LowRankImputer"],
    "spectrank.estimators.log.learning": ["Design", "LearnedLog", "LearnedSide"],
    "spectrank.estimators.log.model": ["LogModel", "Seen"],
    "spectrank.estimators.multitask": ["MultiTaskRegressor"],
    "spectrank.estimators.ridge": ["Ridge"],
    "spectrank.estimators.table.columns": ["Columns"],
    "spectrank.estimators.table.filler": ["Filler"],
    "spectrank.estimators.table.members": ["Blend", "FactorFill", "MixtureFill"],
    "spectrank.estimators.table.warp": ["Warp"],
    "spectrank.estimators.tensor_imputer": ["TensorImputer"],
    "spectrank.estimators.trace_regression": ["TraceRegressor"],
    "spectrank.solvers.learned.pattern": ["Pattern"],
    "spectrank.solvers.learned.prior": ["Basis", "Prior"],
    "spectrank.solvers.learned.side": ["Beliefs"],
}


class FormerModules:
    """An import hook that supplies those modules.

    A public class is today's class. Any other is an empty one of the same name, which holds the
    pickled fields until the estimator's `__setstate__` migrates them.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in _CLASSES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        package = sys.modules["spectrank"]
        for name in _CLASSES[module.__name__]:
            stand_in = type(name, (), {"__module__": module.__name__})
            setattr(module, name, getattr(package, name, stand_in))
