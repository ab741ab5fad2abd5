"""Saved models: a NumPy .npz archive with a JSON header, and no pickle. See docs/models.md."""

import os
from typing import Any, BinaryIO

from sklearn.utils.validation import check_is_fitted

from ..atomic import whole_file
from ..estimators.base import SpectralEstimator
from ..estimators.calibration import Calibration
from ..estimators.completion import MatrixCompletion
from ..estimators.ids import Vocabulary
from ..estimators.imputer import LowRankImputer
from ..estimators.log.axis import Axis
from ..estimators.log.features import Encoding
from ..estimators.log.learning import Design, LearnedLog, LearnedSide
from ..estimators.log.model import LogModel, Seen
from ..estimators.multitask import MultiTaskRegressor
from ..estimators.ridge import Ridge
from ..estimators.table.columns import Columns
from ..estimators.table.filler import Filler
from ..estimators.table.members import Blend, FactorFill, MixtureFill
from ..estimators.table.warp import Warp
from ..estimators.tensor.filling import TensorFill
from ..estimators.tensor_imputer import TensorImputer
from ..estimators.trace_regression import TraceRegressor
from ..kernels.devices import device_namespace
from ..lowrank import LowRank
from ..records import DAMAGE, Archive
from ..result import Result, Step
from ..solvers.learned.mixture import Mixture
from ..solvers.learned.pattern import Pattern
from ..solvers.learned.prior import Basis, Prior
from ..solvers.learned.side import Beliefs
from ..spectra import Berhu, ElasticNet, Entropy, Hypentropy, KSupport, Trace
from ..tucker import Tucker

FORMAT, VERSION = "spectrank model", 1

_ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        LowRankImputer,
        MatrixCompletion,
        MultiTaskRegressor,
        TensorImputer,
        TraceRegressor,
    )
}
_RECORDS = (
    *(Berhu, ElasticNet, KSupport, Trace, Entropy, Hypentropy),
    *(LowRank, Result, Step, Vocabulary, Calibration, Ridge, Basis, Beliefs, Pattern, Prior),
    *(Filler, Columns, Blend, FactorFill, MixtureFill, Mixture, Warp),
    *(LogModel, Axis, Seen, Encoding, LearnedLog, LearnedSide, Design),
    *(TensorFill, Tucker),
)


def save(model: SpectralEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to exactly `path`, whole or not at all."""
    with whole_file(path) as stream:
        write_model(model, stream)


def write_model(model: SpectralEstimator, stream: BinaryIO) -> None:
    if _ESTIMATORS.get(type(model).__name__) is not type(model):
        raise TypeError(f"save takes a {' or a '.join(_ESTIMATORS)}, got {type(model).__name__}")
    check_is_fitted(model)
    archive = Archive(_RECORDS)
    settings = model.get_params(deep=False)
    fitted = {name: getattr(model, name) for name in model.saved_attributes if hasattr(model, name)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(model).__name__,
        "settings": {name: archive.encode(value) for name, value in settings.items()},
        "fitted": {name: archive.encode(value) for name, value in fitted.items()},
    }
    archive.write(stream, header)


class _NewerFormatError(ValueError):
    pass


def load(path: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run.

    It is set to work on `device`, whichever it was fitted on.
    """
    with open(path, "rb") as stream:
        return read_model(stream, path, device)


def read_model(stream: BinaryIO, name: object, device: str) -> SpectralEstimator:
    device_namespace(device)
    try:
        with Archive.opened(stream, _RECORDS) as (archive, header):
            model = _restore(header, archive, name)
    except _NewerFormatError:
        raise
    except DAMAGE as error:
        raise ValueError(
            f"{name} is not a spectrank model, or is damaged or truncated ({error})"
        ) from error
    return model.set_params(device=device)


def _restore(header: dict[str, Any], archive: Archive, path: object) -> SpectralEstimator:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _NewerFormatError(
            f"{path} has model format version {header['version']}, and this spectrank reads up to "
            f"version {VERSION}; upgrade spectrank"
        )
    settings = {name: archive.decode(value) for name, value in header["settings"].items()}
    model: SpectralEstimator = _ESTIMATORS[header["estimator"]](**settings)
    for name in model.saved_attributes:
        if name != "feature_names_in_" or name in header["fitted"]:
            setattr(model, name, archive.decode(header["fitted"][name]))
    return model
