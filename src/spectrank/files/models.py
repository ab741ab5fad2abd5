"""Saved models: a NumPy .npz archive with a JSON header, and no pickle. See docs/models.md."""

import dataclasses
import json
import os
import zipfile
import zlib
from datetime import date, datetime
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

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
from ..result import Result, Step
from ..solvers.learned.mixture import Mixture
from ..solvers.learned.pattern import Pattern
from ..solvers.learned.prior import Basis, Prior
from ..solvers.learned.side import Beliefs
from ..spectra import Berhu, ElasticNet, Entropy, Hypentropy, KSupport, Trace
from ..tucker import Tucker
from .atomic import whole_file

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
_RECORDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(Berhu, ElasticNet, KSupport, Trace, Entropy, Hypentropy),
        *(LowRank, Result, Step, Vocabulary, Calibration, Ridge, Basis, Beliefs, Pattern, Prior),
        *(Filler, Columns, Blend, FactorFill, MixtureFill, Mixture, Warp),
        *(LogModel, Axis, Seen, Encoding, LearnedLog, LearnedSide, Design),
        *(TensorFill, Tucker),
    )
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(AttributeError, KeyError, TypeError, ValueError),
)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON. Whatever JSON lacks becomes an object with one key, which names its kind."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, date):
        return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if dataclasses.is_dataclass(value) and type(value) in _RECORDS.values():
        names = [field.name for field in dataclasses.fields(value)]
        return {
            type(value).__name__: {name: _encode(getattr(value, name), arrays) for name in names}
        }
    if hasattr(value, "__array__"):
        array, name = np.asarray(value), f"array{len(arrays)}"
        if array.dtype.hasobject:
            return {"objects": _encode(array.tolist(), arrays)}
        arrays[name] = array
        return {"array": name}
    raise TypeError(
        f"cannot save {value!r}: a model holds only numbers, text, dates, arrays and the built-in "
        "penalties"
    )


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "float":
            return float(content)
        case "complex":
            return complex(*content)
        case "date":
            return date.fromisoformat(content)
        case "datetime":
            return datetime.fromisoformat(content)
        case "tuple":
            return tuple(_decode(content, arrays))
        case "objects":
            return np.array(_decode(content, arrays), dtype=object)
        case "array":
            return arrays[content]
    return _RECORDS[kind](**{name: _decode(item, arrays) for name, item in content.items()})


def save(model: SpectralEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to exactly `path`, whole or not at all."""
    with whole_file(path) as stream:
        write_model(model, stream)


def write_model(model: SpectralEstimator, stream: BinaryIO) -> None:
    if _ESTIMATORS.get(type(model).__name__) is not type(model):
        raise TypeError(f"save takes a {' or a '.join(_ESTIMATORS)}, got {type(model).__name__}")
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    settings = model.get_params(deep=False)
    fitted = {name: getattr(model, name) for name in model.saved_attributes if hasattr(model, name)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(model).__name__,
        "settings": {name: _encode(value, arrays) for name, value in settings.items()},
        "fitted": {name: _encode(value, arrays) for name, value in fitted.items()},
    }
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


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
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            model = _restore(json.loads(arrays["header"].tobytes()), arrays, name)
    except _NewerFormatError:
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"{name} is not a spectrank model, or is damaged or truncated ({error})"
        ) from error
    return model.set_params(device=device)


def _restore(header: dict[str, Any], arrays: Any, path: object) -> SpectralEstimator:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _NewerFormatError(
            f"{path} has model format version {header['version']}, and this spectrank reads up to "
            f"version {VERSION}; upgrade spectrank"
        )
    settings = {name: _decode(value, arrays) for name, value in header["settings"].items()}
    model: SpectralEstimator = _ESTIMATORS[header["estimator"]](**settings)
    for name in model.saved_attributes:
        if name != "feature_names_in_" or name in header["fitted"]:
            setattr(model, name, _decode(header["fitted"][name], arrays))
    return model
