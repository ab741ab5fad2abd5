"""The caller's array: its gaps, its labels, and the part of it that the data can speak for."""

import hashlib
import sys
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ... import checks
from ...checks import Floats, Integers, Mask, Numbers
from ...errors import FallbackWarning, warn
from ...operators import Entries
from ...operators.terms.tensor import check_tensor_size
from ...selection import slice_counts
from ...tables.native.cubes import is_xarray
from ...wording import counted, listing

_FEWEST_SLICES = 3  # For their own scatter to say how far another slice may lie from their mean.


@dataclass(frozen=True, eq=False)
class GappyArray:
    """A caller's array (`source`), its values as floats, and a mask of those that are `seen`."""

    source: Any
    numbers: Numbers
    """This may be the caller's own memory. What lies under a gap is arbitrary."""
    seen: Mask
    is_complex: bool = False
    """If so, the last mode holds the real and imaginary parts of the source's values."""

    @classmethod
    def read(cls, X: Any, *, may_be_complex: bool = False) -> "GappyArray":
        if is_xarray(X, "Dataset"):
            raise TypeError("X is a Dataset; pass one of its variables, or X.to_dataarray()")
        if issparse(X):
            raise TypeError("X is sparse, which cannot tell a gap from a zero; mark gaps with NaN")
        check_tensor_size(np.shape(X))
        array = np.ma.asanyarray(X.values if is_xarray(X, "DataArray") else X)
        numbers = np.asarray(array.data)
        if not numbers.ndim or not numbers.size:
            raise ValueError(f"X must be an array with cells in it, got shape {numbers.shape}")
        if numbers.dtype.kind not in "biufO" + "c" * may_be_complex:
            wanted = "numbers" if may_be_complex else "real numbers"
            raise TypeError(f"X must hold {wanted}, got dtype {numbers.dtype}")
        hidden = np.ma.getmaskarray(array)
        if numbers.dtype.kind == "O":
            numbers = checks.nulls_as_nan(numbers)
            hidden = hidden | (numbers != numbers)
            known = np.where(hidden, 0, numbers)
            numbers = checks.finite_array("X", known, known.ndim, real=True)
        single = numbers.dtype.kind in "fc" and numbers.real.itemsize <= 4
        kinds = (np.complex64, complex) if np.iscomplexobj(numbers) else (np.float32, float)
        numbers = numbers.astype(kinds[0] if single else kinds[1], copy=False)
        read = cls(X, numbers, np.ascontiguousarray(~(hidden | np.isnan(numbers))))
        read._check_values()
        return read

    def _check_values(self) -> None:
        if not self.seen.any():
            raise ValueError(
                f"there are no observations: every cell of X, of shape {self.seen.shape}, is a gap"
            )
        known = np.where(self.seen, self.numbers, 0)
        if (infinite := np.isinf(known)).any():
            place, at = checks.first_place("X", infinite)
            raise ValueError(
                f"{place} is {known[at]}; every value must be finite, or NaN for a gap"
            )
        checks.summable("X", known)

    @classmethod
    def read_parts(cls, X: Any) -> "GappyArray":
        """Do as `read`, but give complex values a last mode for their real and imaginary parts."""
        array = cls.read(X, may_be_complex=True)
        if not np.iscomplexobj(array.numbers):
            return array
        parts = np.stack([array.numbers.real, array.numbers.imag], axis=-1)
        return cls(X, parts, np.stack([array.seen] * 2, axis=-1), is_complex=True)

    @property
    def shape(self) -> tuple[int, ...]:
        """This is the source's shape."""
        return self.seen.shape[:-1] if self.is_complex else self.seen.shape

    def joined(self, cells: Floats) -> Numbers:
        """Return values for `numbers` in the source's shape, as complex ones if it has those."""
        return cells[..., 0] + 1j * cells[..., 1] if self.is_complex else cells

    def weights(self, cell_weight: Any) -> Floats | None:
        """Return the checked weights, which are 0 in the gaps."""
        if is_xarray(cell_weight, "DataArray") and is_xarray(self.source, "DataArray"):
            xarray = sys.modules["xarray"]
            _, cell_weight = xarray.broadcast(*xarray.align(self.source, cell_weight, join="left"))
            cell_weight = cell_weight.transpose(*self.source.dims).values
        if cell_weight is None:
            return None
        seen = self.seen[..., 0] if self.is_complex else self.seen
        weights = checks.weights("cell_weight", cell_weight, seen.shape, seen)
        return np.stack([weights] * 2, axis=-1) if self.is_complex else weights

    def without(self, cells: Integers) -> "GappyArray":
        """Return the array with gaps at these flat positions too."""
        if not len(cells):
            return self
        seen = self.seen.copy()
        seen.flat[cells] = False
        return replace(self, seen=seen)

    def fingerprint(self) -> str:
        """Return a digest of the observed cells alone."""
        digest = hashlib.sha256(np.packbits(self.seen).data)
        digest.update((self.numbers[self.seen].astype("<f8") + 0.0).data)
        return digest.hexdigest()

    @cached_property
    def occupied(self) -> list[Mask]:
        """This marks, for each mode, the slices in which something is observed."""
        return [slice_counts(self.seen, mode) > 0 for mode in range(self.seen.ndim)]

    @property
    def varying_modes(self) -> list[int]:
        """These are the modes with several occupied slices, and others if that leaves under two."""
        single = [np.count_nonzero(slices) == 1 for slices in self.occupied]
        return sorted(np.argsort(single, kind="stable")[: max(2, single.count(False))].tolist())

    def inner(self, tensor: Any) -> Any:
        """Return `tensor` without its empty slices, and with only the varying modes."""
        for mode, slices in enumerate(self.occupied):
            tensor = tensor if slices.all() else tensor.compress(slices, mode)
        lengths = [tensor.shape[mode] for mode in self.varying_modes]
        return np.ascontiguousarray(tensor).reshape(lengths if len(lengths) > 1 else (-1, 1))

    def outer(self, fill: Floats, error_scales: Floats) -> tuple[Floats, Floats]:
        """Reverse `inner`. An empty slice gets the mean of the others along its mode."""
        shape = [np.count_nonzero(slices) for slices in self.occupied]
        fill, error_scales = fill.reshape(shape), error_scales.reshape(shape)
        for mode, slices in enumerate(self.occupied):
            if not slices.all():
                count = fill.shape[mode]
                scatter = fill.var(mode, keepdims=True) * (count + 1) / max(count - 1, 1)
                if count < _FEWEST_SLICES:
                    scatter += fill.var()
                error = np.sqrt(scatter + np.mean(error_scales**2, mode, keepdims=True))
                order = np.where(slices, np.cumsum(slices) - 1, count)
                fill = np.append(fill, fill.mean(mode, keepdims=True), mode).take(order, mode)
                error_scales = np.append(error_scales, error, mode).take(order, mode)
        return fill, error_scales

    @cached_property
    def _splits(self) -> dict[tuple[int, int], Mask]:
        """This marks the pairs of slices that no chain of observed cells links, by their modes."""
        modes, found = set(range(self.seen.ndim)), {}
        for a, b in combinations(self.varying_modes, 2):
            linked = self.seen.any(axis=tuple(modes - {a, b}))
            if linked.sum(axis=1).max() < np.count_nonzero(self.occupied[b]):
                left, right = Entries.from_mask(linked).groups()
                apart = (left[:, None] != right) & self.occupied[a][:, None] & self.occupied[b]
                if apart.any():
                    found[a, b] = np.expand_dims(apart, tuple(modes - {a, b}))
        return found

    @property
    def disconnected(self) -> Mask | None:
        """This marks the gaps that join two groups of slices, if the observed cells form groups."""
        marks = list(self._splits.values())
        return np.broadcast_to(reduce(np.logical_or, marks), self.seen.shape) if marks else None

    def _reached(self, time_mode: int | None) -> list[Mask]:
        """Mark the slices that are occupied, or that lie along any mode modelled in time."""
        return [slices | (mode == time_mode) for mode, slices in enumerate(self.occupied)]

    def determined(self, time_mode: int | None) -> Any:
        """Return the caller's kind of array, saying for each cell whether the data bear on it."""
        marks = reduce(np.logical_and.outer, self._reached(time_mode))
        marks = marks if self.disconnected is None else marks & ~self.disconnected
        return self._labelled(marks[..., 0] if self.is_complex else marks)

    def _labelled(self, cells: Any) -> Any:
        return self.source.copy(data=cells) if is_xarray(self.source, "DataArray") else cells

    def warn_of_fallbacks(self, time_mode: int | None) -> None:
        """Warn of the gaps that can only be given a mean."""
        # With one cell in each slice there are no groups to speak of, and the fit says so itself.
        lone = np.count_nonzero(self.seen) == max(map(np.count_nonzero, self.occupied))
        if self.disconnected is not None and not lone:
            modes, gaps = next(iter(self._splits)), counted(int(self.disconnected.sum()), "gap")
            warn(
                f"the observed cells form disconnected groups, which share no slice of mode "
                f"{modes[0]} or {modes[1]}, so the {gaps} between them fall back to the mean; "
                "is_determined marks the rest",
                FallbackWarning,
            )
        for mode, slices in enumerate(self._reached(time_mode)):
            if slices.all():
                continue
            name, labels = f"mode {mode}", np.flatnonzero(~slices).tolist()
            if is_xarray(self.source, "DataArray"):
                name = repr(dimension := self.source.dims[mode])
                labels = list(self.source.get_index(dimension)[labels].map(str))
            warn(
                f"nothing is observed in slice {listing(labels)} of {name}, so the gaps in an "
                "empty slice fall back to the mean of the other slices along that mode",
                FallbackWarning,
            )

    def rebuilt(self, fill: Floats) -> Any:
        """Return the caller's kind of array, with `fill` in its gaps. `fill` is overwritten."""
        np.copyto(fill, self.numbers, where=self.seen)
        return self._labelled(self.joined(fill))
