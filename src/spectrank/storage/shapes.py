"""Checks that a loaded model's arrays agree with each other, since the kernels check no bounds.

A stored class has a `check_shapes` method, which is given the sizes that it must fit.
"""

from typing import Any

import numpy as np

from .records import stored_path


def expect(owner: object, **shapes: tuple[int | None, ...]) -> None:
    """Check the shapes of some attributes. None stands for any length."""
    for name, shape in shapes.items():
        expect_same(stored_path(owner, name), np.shape(getattr(owner, name)), shape)


def expect_optional(owner: object, length: int, *names: str) -> None:
    """Check the lengths of vectors that may be None, or one value for all."""
    expect(owner, **{name: (length,) for name in names if np.ndim(getattr(owner, name))})


def expect_same(name: str, found: tuple[int, ...], wanted: tuple[int | None, ...]) -> None:
    """Check one shape, of what a message calls `name`."""
    pairs = zip(found, wanted, strict=False)
    if len(found) != len(wanted) or any(length not in (own, None) for own, length in pairs):
        shown = str(wanted).replace("None", "any")
        raise ValueError(f"{name} has shape {found}, but the rest of the model needs {shown}")


def expect_positions(owner: object, name: str, size: int) -> None:
    """Check that an attribute holds only positions on an axis of this `size`."""
    expect_within(stored_path(owner, name), getattr(owner, name), size)


def expect_within(name: str, values: Any, size: int) -> None:
    """Check one array of positions, which a message calls `name`."""
    if values.dtype.kind not in "iu" or ((values < 0) | (values >= size)).any():
        raise ValueError(f"{name} must hold positions below {size}")


def expect_compressed(owner: Any, rows: int, cols: int) -> None:
    """Check the `indptr` and the `indices` of a sparse matrix of this shape."""
    indptr = owner.indptr
    expect(owner, indptr=(rows + 1,), indices=(int(indptr[-1]),))
    expect_positions(owner, "indptr", len(owner.indices) + 1)
    expect_positions(owner, "indices", cols)
    if indptr[0] or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"{stored_path(owner, 'indptr')} must ascend from 0")
