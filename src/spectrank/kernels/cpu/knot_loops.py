"""Piecewise linear maps of a table's columns.

Column j has the ascending knots[starts[j] : starts[j + 1]], and those `images`. Beyond its ends a
map goes on with the two `slopes` in slopes[j].
"""

import numpy as np

from .jit import Array, lean_kernel


@lean_kernel
def map_values(
    starts: Array, knots: Array, images: Array, slopes: Array, columns: Array, values: Array
) -> None:
    """Map `values` in place. Their last axis lies in these `columns`, and NaN stays NaN."""
    for row in range(np.uintp(len(values))):
        for k in range(np.uintp(len(columns))):
            value, column = values[row, k], columns[k]
            at, last = np.uintp(starts[column]), np.uintp(starts[column + 1] - 1)
            if value >= knots[last]:
                at, slope = last, slopes[column, 1]
            elif value > knots[at]:
                length = last - at
                while length > 1:  # The search has no branch that depends on the value.
                    half = length >> np.uintp(1)
                    at += half * np.uintp(knots[at + half] <= value)
                    length -= half
                after = at + np.uintp(1)
                slope = (images[after] - images[at]) / (knots[after] - knots[at])
            else:
                slope = slopes[column, 0]
            values[row, k] = images[at] + slope * (value - knots[at])
