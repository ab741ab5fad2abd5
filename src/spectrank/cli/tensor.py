"""`fill` for an array in NumPy's .npy format."""

from pathlib import Path

import numpy as np

from ..checks import Numbers
from ..estimators.tensor_imputer import TensorImputer
from ..files.atomic import whole_file
from ..operators.tensor_term import check_tensor_size
from .summary import describe


def _read(source: Path) -> Numbers:
    try:
        mapped = np.lib.format.open_memmap(source, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{source} is not a .npy array of numbers, or is damaged or truncated ({error})"
        ) from None
    check_tensor_size(mapped.shape)
    return np.array(mapped)


def fill_tensor(source: Path, output: Path, imputer: TensorImputer) -> list[str]:
    if output.suffix.lower() not in ("", ".npy"):
        raise ValueError(f"an array is written as .npy, but the output is named {output.name}")
    array = _read(source)
    filled = imputer.fit_transform(array)
    with whole_file(output) as stream:
        np.save(stream, filled)
    shape, ranks = (" x ".join(map(str, sizes)) for sizes in (array.shape, imputer.ranks_))
    gaps = np.count_nonzero(np.isnan(array))
    return [f"filled {gaps:,} gaps in a {shape} array, of ranks {ranks}", describe(imputer)]
