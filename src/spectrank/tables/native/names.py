"""Holding a frame's columns to those of the fit, whether or not their names are text."""

from typing import Any

from sklearn.utils.validation import validate_data

from ...checks import nulls_as_nan
from ...wording import listing
from ..kinds import plain_level


def _differ(fitted: list[Any], given: list[Any]) -> bool:
    """Say whether labels clash. Those that count from 0 may be no names, but only positions."""
    are_positions = list(range(len(given))) in (fitted, given)
    return fitted != given and (set(fitted) == set(given) or not are_positions)


def validated(estimator: Any, X: Any, reset: bool = True, **options: Any) -> Any:
    """Call scikit-learn's `validate_data`, and also check names that are not text."""
    labels = getattr(X, "columns", ()) if hasattr(X, "index") else ()  # Only pandas allows others.
    given = list(map(plain_level, labels))
    has_labels = bool(given) and not any(isinstance(label, str) for label in labels)
    if reset:
        vars(estimator).pop("column_labels_", None)
        vars(estimator).update({"column_labels_": given} if has_labels else {})
    elif has_labels and _differ(fitted := getattr(estimator, "column_labels_", given), given):
        raise ValueError(
            "The feature names should match those that were passed during fit, and be in the same "
            f"order: the fit had {listing(fitted, 10)}, but these are {listing(given, 10)}"
        )
    return validate_data(estimator, nulls_as_nan(X), reset=reset, **options)
