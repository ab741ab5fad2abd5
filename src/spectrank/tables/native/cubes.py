"""An xarray `DataArray` or `Dataset` with a dimension of time, as a frame and back."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...wording import listing


def is_xarray(X: Any, *kinds: str) -> bool:
    """Say whether `X` is of one of these classes, without importing xarray."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(X, tuple(getattr(xarray, kind) for kind in kinds))


def is_dated(coordinate: Any) -> bool:
    """Say whether a coordinate holds dates or durations."""
    return coordinate.dtype.kind in "Mm" or hasattr(coordinate.values.flat[0], "timetuple")


class Cube(NamedTuple):
    """A `source` whose frame has the `keys` and then the `time` as the levels of its index.

    A dataset's columns are its variables that change in time. An array has one column, unless its
    one other dimension is no key, and runs across.
    """

    source: Any
    time: Any
    keys: list[Any]

    @classmethod
    def of(cls, source: Any, time: Any, is_wide: bool) -> "Cube":
        """Take the other dimensions for keys, unless there is one and the frame `is_wide`."""
        if time not in source.dims:
            raise ValueError(
                f"time names {time!r}, but X has the dimensions {listing(list(source.dims))}"
            )
        cube = cls(source, time, [])
        others = list(dict.fromkeys(x for each in cube._arrays for x in each.dims if x != time))
        is_wide = is_wide and is_xarray(source, "DataArray") and len(others) == 1
        return cls(source, time, [] if is_wide else others)

    @property
    def _arrays(self) -> list[Any]:
        if is_xarray(self.source, "DataArray"):
            return [self.source]
        return [each for each in self.source.data_vars.values() if self.time in each.dims]

    @property
    def _is_wide(self) -> bool:
        return self._arrays[0].ndim > 1 and not self.keys

    def to_frame(self) -> Any:
        """Return a pandas frame, in which each series' rows follow each other."""
        return self._tabulate(self._arrays)

    def lay_like(self, other: Any) -> Any:
        """Return the frame of something with the cube's labels or shape, and else it as it is."""
        xarray = sys.modules["xarray"]
        arrays = self._arrays
        if isinstance(other, np.ndarray) and [other.shape] == [each.shape for each in arrays]:
            other = arrays[0].copy(data=other)
        if not is_xarray(other, "DataArray", "Dataset"):
            return other
        found = []
        for array in arrays:
            if is_xarray(other, "Dataset") and array.name not in other:
                continue
            own = other[array.name] if is_xarray(other, "Dataset") else other
            found.append(
                xarray.broadcast(*xarray.align(array, own, join="left"))[1].rename(array.name)
            )
        return self._tabulate(found)

    def _tabulate(self, arrays: Sequence[Any]) -> Any:
        if self._is_wide:
            return arrays[0].transpose(self.time, ...).to_pandas()
        variables = {
            "value" if x.name is None else x.name: x.reset_coords(drop=True) for x in arrays
        }
        return sys.modules["xarray"].Dataset(variables).to_dataframe([*self.keys, self.time])

    def restore(self, frame: Any) -> Any:
        """Return the source with the cells of its `frame`, which may have gained some times."""
        source = self.source
        shape = [source.sizes[key] for key in self.keys]
        times = frame.index.get_level_values(-1)[: len(frame) // np.prod(shape, dtype=int)]
        if len(times) != source.sizes[self.time]:
            source = source.reindex({self.time: times})
        if self._is_wide:
            return source.copy(
                data=frame.to_numpy() if source.dims[0] == self.time else frame.to_numpy().T
            )
        filled = {}
        for at, array in enumerate(self._replace(source=source)._arrays):
            whole = sys.modules["xarray"].Variable(
                [*self.keys, self.time], frame.iloc[:, at].to_numpy().reshape(*shape, -1)
            )
            own = whole.isel({key: 0 for key in self.keys if key not in array.dims})
            filled[array.name] = array.copy(data=own.transpose(*array.dims).values)
        return source.assign(filled) if is_xarray(source, "Dataset") else filled[source.name]
