"""Stand-ins for modules that have gone, but that the pickles of an earlier release still name."""

import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MODULES = {
    "spectrank.estimators": {
        *("calibration", "completion", "ids", "imputer", "multitask", "ridge"),
        *("tensor_imputer", "trace_regression"),
    },
    "spectrank.estimators.log": {"learning", "model"},
    "spectrank.estimators.table": {"columns", "filler", "members", "warp"},
    "spectrank.solvers.learned": {"pattern", "prior", "side"},
}


class FormerModules(Loader):
    """An import hook that supplies those modules.

    A public class is today's class. Any other is an empty one of the same name, which holds the
    pickled fields until the estimator's `__setstate__` migrates them.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        return ModuleSpec(name, self) if module in _MODULES.get(package, ()) else None

    def exec_module(self, module: ModuleType) -> None:
        def stand_in(name: str) -> Any:
            if not name[0].isupper():
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            empty = type(name, (), {"__module__": module.__name__})
            return getattr(sys.modules["spectrank"], name, empty)

        vars(module)["__getattr__"] = stand_in
