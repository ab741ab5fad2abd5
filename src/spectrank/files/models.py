"""Model files: a NumPy .npz archive with a JSON header, and no pickle. See docs/models.md."""

import io
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from sklearn.utils.validation import check_is_fitted

from .. import __version__
from ..estimators.base import Estimator
from ..kernels.devices import device_namespace
from ..storage.atomic import whole_file
from ..storage.migrations import VERSION, NewerFormatError, check_version, migrated
from ..storage.records import DAMAGE, ESTIMATORS, Archive, Record, Stored
from ..storage.state import SCHEMA, fitted_attributes, fitted_record, stored_name
from .formats.arrays import check_arrays
from .source import Source

FORMAT = "spectrank model"

_OPTIONAL = {"feature_names", "column_labels"}  # Only a fit to a frame has them.


class FileReading(NamedTuple):
    """How the command read the table of a fit, beyond what the imputer itself keeps.

    Attributes:
        precisions: The decimal places and the significant digits of the numeric columns, by name.
        decimals: Any decimal mark, by the separator that it went with.
        usual_missing, limits, gaps_are_low, predictors, fills_skipped: The options so named.
    """

    precisions: Mapping[str, tuple[int | None, int | None]] = {}
    decimals: Mapping[str, str | None] = {}
    usual_missing: bool = True
    limits: Sequence[str] = ()
    gaps_are_low: bool = False
    predictors: Sequence[str] = ()
    fills_skipped: bool = False


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to exactly `path`, whole or not at all."""
    with whole_file(path) as stream:
        write_model(model, stream)


def write_model(model: Estimator, stream: BinaryIO, reading: FileReading | None = None) -> None:
    """Write a fitted estimator to an open stream."""
    kind = stored_name(model)
    if kind is None or ESTIMATORS[kind].cls is not type(model):
        raise TypeError(f"save takes one of spectrank's own estimators, got {type(model).__name__}")
    check_is_fitted(model)
    archive, settings = Archive(), model.get_params(deep=False)
    fitted = fitted_record(kind, model._saved_attributes()).fields
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"spectrank {__version__}",
        "estimator": kind,
        "settings": {name: archive.encode(SCHEMA.to_records(settings[name])) for name in settings},
        "fitted": {name: archive.encode(value) for name, value in fitted.items()},
    }
    archive.write(stream, header | ({"reading": reading._asdict()} if reading else {}))


def load(path: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Read an estimator that `save` wrote, in any release. No code in the file is ever run.

    It is set to work on `device`, whichever it was fitted on.
    """
    with open(path, "rb") as stream:
        return _read_stream(stream, path, device)[0]


def read_source(source: Source, device: str) -> tuple[Estimator, FileReading]:
    """Read an estimator and its reading from an input, within that input's limits."""
    if source.kind == "npz":
        check_arrays(source)
    return _read_stream(io.BytesIO(source.data), source.name, device)


def _read_stream(stream: BinaryIO, name: object, device: str) -> tuple[Estimator, FileReading]:
    """Read an estimator and its reading from an open stream, which messages call `name`."""
    device_namespace(device)
    try:
        with Archive.opened(stream) as (archive, header):
            model = _restore(header, archive, name)
            reading = FileReading(**header.get("reading", {}))
    except NewerFormatError:
        raise
    except DAMAGE as error:
        raise ValueError(
            f"{name} is not a spectrank model, or is damaged or truncated ({error})"
        ) from error
    if "device" in model.get_params(deep=False):
        model.set_params(device=device)
    return model, reading


def _restore(header: dict[str, Any], archive: Archive, name: object) -> Estimator:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    version, writer = header["version"], header.get("written_by")
    check_version(version, f"{name}, from {writer}," if writer else name)
    fields = {key: archive.decode(value) for key, value in header["fitted"].items()}
    fitted = migrated(Record(header["estimator"], fields), version)
    stored = _imported_estimator(fitted.kind)
    if absent := stored.attributes.keys() - _OPTIONAL - fitted.fields.keys():
        raise ValueError(f"it lacks {', '.join(sorted(absent))}")
    settings = {
        key: SCHEMA.from_records(migrated(archive.decode(value), version))
        for key, value in header["settings"].items()
    }
    model: Estimator = stored.cls(**settings)
    model.__dict__.update(fitted_attributes(fitted))
    model.check_shapes()
    return model


def _imported_estimator(name: str) -> Stored:
    """Import the estimator with this public name, and so the classes that it can hold."""
    package = import_module("..", __package__)
    if name in package.__all__:
        getattr(package, name)
    if name not in ESTIMATORS:
        raise ValueError(f"there is no estimator called {name!r}")
    return ESTIMATORS[name]
