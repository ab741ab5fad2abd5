"""Checks of arguments. Each error names the argument, the cause and the place."""

import math
import sys
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXACT_INTEGERS = 2**53  # Beyond it, a float cannot hold every whole number.

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
Numbers = NDArray[Any]
"""An array of real or complex numbers."""

Seed = int | np.random.RandomState | np.random.Generator | None
"""This is what a `random_state` may be."""

# Limits on the data's size. Squares then lie within 1e-280 to 1e280, which leaves float64 room for
# sums.
_SMALLEST, _LARGEST = 1e-140, 1e140


def number(
    name: str, value: object, low: float, *, strict: bool = False, infinite: bool = False
) -> float:
    """Return `value` as a float that is at least `low`, or above it if `strict`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    result = float(value)
    if not (result > low if strict else result >= low):
        raise ValueError(f"{name} must be {'above' if strict else 'at least'} {low:g}, got {value}")
    if math.isinf(result) and not infinite:
        raise ValueError(f"{name} must be finite, got {value}")
    return result


def whole(name: str, value: object, low: int) -> int:
    """Return `value` as an int that is at least `low`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return int(value)


def seed(state: object) -> int:
    """Return a `random_state` as a whole number. A generator draws one, and None a fresh one."""
    if isinstance(state, np.random.RandomState):  # Before NumPy 2.2, `default_rng` refuses it.
        return int(state.randint(1 << 32, dtype=np.uint32))
    if state is None or isinstance(state, np.random.Generator):
        return int(np.random.default_rng(state).integers(1 << 32))
    return whole("random_state", state, 0)


def level(value: object) -> float:
    """Return the level of an interval, which must lie between 0 and 1."""
    if not 0 < (found := number("level", value, 0)) < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.9 for 90%; got {value!r}")
    return found


def flag(name: str, value: object) -> bool:
    """Return `value`, which must be True or False, as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value`, which must be one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value


def nulls_as_nan(values: Any) -> Any:
    """Return an array or a list of objects with NaN for None and `pd.NA`. Others are unchanged."""
    array = np.asanyarray(values) if isinstance(values, list | tuple) else values
    if not isinstance(array, np.ndarray) or array.dtype != object:
        return values
    null = getattr(sys.modules.get("pandas"), "NA", None)
    is_null = [item is None or item is null for item in array.flat]
    array = array.copy()
    array[np.reshape(is_null, array.shape)] = np.nan
    return array


def first_place(name: str, where: Mask) -> tuple[str, tuple[Any, ...]]:
    """Return the first True in `where`, as text and as an index."""
    at = np.unravel_index(np.argmax(where), where.shape)
    return f"{name}[{', '.join(map(str, at))}]", at


def _unmasked(name: str, values: ArrayLike, dimensions: int = 1) -> Array:
    array = np.asarray(values)
    if array.ndim != dimensions:
        wanted = {1: "one", 2: "two", 3: "three"}.get(dimensions, dimensions)
        raise ValueError(f"{name} must be {wanted}-dimensional, got shape {array.shape}")
    if np.ma.is_masked(values):
        place, _ = first_place(name, np.ma.getmaskarray(np.ma.asarray(values)))
        raise ValueError(f"{place} is masked; leave unobserved entries out")
    return array


def finite_array(name: str, values: ArrayLike, dimensions: int, *, real: bool = False) -> Numbers:
    """Return `values` as float64 or complex128, which may be the caller's own array."""
    array = _unmasked(name, values, dimensions)
    kind, wanted = array.dtype.kind, "real number" if real else "number"
    if kind == "O":
        for at, item in np.ndenumerate(array):
            if isinstance(item, complex) and not real:
                kind = "c"
            elif not hasattr(item, "__float__") or isinstance(item, complex):
                raise TypeError(f"{name}{list(at)} is {item!r}, not a {wanted}")
    elif kind not in ("biuf" if real else "biufc"):
        raise TypeError(f"{name} must hold {wanted}s, got dtype {array.dtype}")
    array = array.astype(np.complex128 if kind == "c" else np.float64, copy=False)
    finite = np.isfinite(array)
    if not finite.all():
        place, at = first_place(name, ~finite)
        shown = "NaN" if np.isnan(array[at]) else array[at]
        raise ValueError(f"{place} is {shown}; every value must be finite")
    return array


def finite_vector(name: str, values: ArrayLike) -> Floats:
    """Return `values` as a float64 vector, which may be the caller's own array."""
    return finite_array(name, values, 1, real=True)


def weights(
    name: str, values: ArrayLike, shape: tuple[int, ...], seen: Mask | None = None
) -> Floats:
    """Return a float64 copy of non-negative weights, with 0 wherever `seen` is False.

    A weight of 0 means that the value was not observed, so at least one must be positive.
    """
    if (values := np.asanyarray(values)).shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but the values have shape {shape}")
    if seen is not None and values.dtype.kind in "biufO":
        values = np.where(seen, np.ma.filled(values, 0), 0)
    array = finite_array(name, values, len(shape), real=True).copy()
    if (array < 0).any():
        place, at = first_place(name, array < 0)
        raise ValueError(f"{place} is {array[at]:g}; a weight cannot be negative")
    if array.size and not summable(name, array):
        raise ValueError(f"{name} is zero for every value, so nothing is observed")
    return array


def summable(name: str, values: Numbers) -> float:
    """Return the largest magnitude, which must keep a sum of squares within float range."""
    sizes = np.abs(values) if np.iscomplexobj(values) else values
    largest = max(float(sizes.max()), -float(sizes.min()))
    if largest and not _SMALLEST < largest < _LARGEST:
        place, at = first_place(name, np.abs(values) == largest)
        raise ValueError(
            f"the largest value, {place} = {values[at]:g}, is outside {_SMALLEST:g} to "
            f"{_LARGEST:g} in size, so its square cannot be summed; rescale the data"
        )
    return largest


def operator_scale(name: str, array: Numbers) -> None:
    """Refuse entries whose fourth powers, which the solvers form, would be out of range."""
    parts = array.view(np.float64)
    largest = max(float(parts.max()), -float(parts.min()))
    if largest and not 1e-30 <= largest <= 1e30:
        raise ValueError(
            f"the largest value in {name} is {largest:g} in size, outside 1e-30 to 1e30; rescale it"
        )


def matrix_shape(shape: Any) -> tuple[int, int]:
    """Return `shape` as two positive ints."""
    if np.ndim(shape) != 1 or len(shape) != 2:
        raise ValueError(f"shape must be (number of rows, number of columns), got {shape!r}")
    return whole("shape[0]", shape[0], 1), whole("shape[1]", shape[1], 1)


def tensor_shape(shape: Any) -> tuple[int, ...]:
    """Return the lengths of two or more modes."""
    if np.ndim(shape) != 1 or len(shape) < 2:
        raise ValueError(f"shape must give the lengths of two or more modes, got {shape!r}")
    return tuple(whole(f"shape[{mode}]", length, 1) for mode, length in enumerate(shape))


def mask(name: str, values: ArrayLike, dimensions: int) -> Mask:
    """Return a Boolean copy of `values`, which may be written as 0 and 1."""
    array = finite_array(name, values, dimensions, real=True)
    stray = (array != 0) & (array != 1)
    if stray.any():
        place, at = first_place(name, stray)
        raise ValueError(f"{place} is {array[at]:g}; a mask holds True or False")
    return array.astype(bool)


def positions(name: str, values: ArrayLike, size: int) -> Integers:
    """Return `values` as a vector of 0-based positions below `size`. It may not be a copy."""
    array = _unmasked(name, values)
    if array.dtype.kind == "f":
        fractional = array != np.floor(array)
        if fractional.any():
            at = np.argmax(fractional)
            raise ValueError(f"{name}[{at}] is {array[at]}; positions must be whole numbers")
    elif array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold whole numbers, got dtype {array.dtype}")
    if array.size and (array.min() < 0 or array.max() >= size):
        at = np.argmax((array < 0) | (array >= size))
        raise ValueError(
            f"{name}[{at}] is {array[at]}, out of range: positions run 0 to {size - 1}"
        )
    return array.astype(np.intp) if array.dtype.kind == "f" else array


def cells(rows: ArrayLike, cols: ArrayLike, shape: tuple[int, int]) -> tuple[Integers, Integers]:
    """Return the row and column positions of cells in a matrix of this shape."""
    rows, cols = positions("rows", rows, shape[0]), positions("cols", cols, shape[1])
    if len(rows) != len(cols):
        raise ValueError(f"rows and cols differ in length: {len(rows)} and {len(cols)}")
    return rows, cols


def tensor_cells(indices: Sequence[ArrayLike], shape: tuple[int, ...]) -> list[Integers]:
    """Return each mode's positions of cells in a tensor of this shape."""
    pairs = enumerate(zip(indices, shape, strict=True))
    found = [positions(f"mode {mode}'s indices", index, size) for mode, (index, size) in pairs]
    if len(lengths := {len(index) for index in found}) > 1:
        raise ValueError(f"the modes' indices differ in length: {sorted(lengths)}")
    return found
