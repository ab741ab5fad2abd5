"""The library's own error and warnings."""

import inspect
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class DeviceError(RuntimeError):
    """`device="cuda"` was asked for, but there is no CuPy or no card."""


class FallbackWarning(UserWarning):
    """The data cannot determine some values, so they come from the means."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the first caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    """Issue scikit-learn's `ConvergenceWarning`, so that users' existing filters apply."""
    from sklearn.exceptions import ConvergenceWarning

    warn(message, ConvergenceWarning)
