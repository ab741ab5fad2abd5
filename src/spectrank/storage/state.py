"""An estimator's attributes as records and back, for a model file or a pickle."""

from typing import Any

from .migrations import FITTED_IN_VERSION_1, VERSION, check_version, migrated
from .records import ESTIMATORS, RECORDS, Record, Schema, mapped

SCHEMA = Schema(RECORDS)

_TAG = "spectrank_format"


def stored_name(model: object) -> str | None:
    """Return the stored name of the estimator that `model` is or inherits from, if any."""
    return next((name for name, row in ESTIMATORS.items() if isinstance(model, row.cls)), None)


def fitted_record(kind: str, attributes: dict[str, Any]) -> Record:
    """Collect those of an estimator's `attributes` that are its fitted state."""
    names = ESTIMATORS[kind].attributes
    present = (name for name in names if names[name] in attributes)
    return Record(kind, {name: SCHEMA.to_records(attributes[names[name]]) for name in present})


def fitted_attributes(fitted: Record) -> dict[str, Any]:
    """Reverse `fitted_record`."""
    names = ESTIMATORS[fitted.kind].attributes
    return {names[name]: SCHEMA.from_records(value) for name, value in fitted.fields.items()}


def to_pickled(model: object, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to pickle. What has no stored name, such as a setting, stays as it is."""
    if (kind := stored_name(model)) is None:
        return attributes
    saved = ESTIMATORS[kind].attributes.values()
    others = {name: value for name, value in attributes.items() if name not in saved}
    return others | {_TAG: (VERSION, fitted_record(kind, attributes))}


def from_pickled(model: object, state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes, from the state that any release pickled."""
    if (kind := stored_name(model)) is None:
        return state
    others = dict(state)
    if _TAG in others:
        version, fitted = others.pop(_TAG)
    else:  # 0.1.0 pickled the objects themselves, whose names are those of format version 1.
        fields = {name: others.pop(name) for name in FITTED_IN_VERSION_1 if name in state}
        version, fitted = 1, mapped(Record(kind, fields), _version_1_record)
    check_version(version, "the pickle")
    return others | fitted_attributes(migrated(fitted, version))


def _version_1_record(value: Any) -> Any:
    cls = type(value)
    if cls is Record or not cls.__module__.startswith("spectrank."):
        return value
    fields = {name: item for name, item in vars(value).items() if name[0] != "_"}  # No caches.
    return mapped(Record(cls.__name__, fields), _version_1_record)
