"""`fill` for an array in NumPy's .npy format."""

import numpy as np

from ..checks import Floats
from ..estimators.tensor_imputer import TensorImputer
from ..files.arrays import array_bytes, read_array
from ..files.source import Source
from ..files.writing import Target, packed
from ..report.cells import ArrayCells
from .job import Job
from .request import FillOutputs, Request
from .summary import note_model, write_page


def tensor_imputer(request: Request) -> TensorImputer:
    if request.max_rank is not None:
        raise ValueError("--max-rank does not apply to a .npy array")
    bounds = request.span("a .npy array")
    return TensorImputer(request.penalty, bounds, request.seed, device=request.device)


def fill_tensor(job: Job, source: Source, request: Request, outputs: FillOutputs) -> None:
    target, imputer = Target(outputs.main, "npy"), tensor_imputer(request)
    if target.kind != "npy":
        raise ValueError(
            f"an array is written as .npy, but the output is named {outputs.main.name}"
        )
    if outputs.draws or outputs.decimals is not None:
        raise ValueError("--imputations and --decimals apply to a table, not a .npy array")
    array = read_array(source)
    with job.timing("fit"):
        filled = imputer.fit_transform(array)
    shape, ranks = (" x ".join(map(str, sizes)) for sizes in (array.shape, imputer.ranks_))
    job.facts["filled"] = gaps = int(np.count_nonzero(np.isnan(array)))
    job.lines.append(f"filled {gaps:,} gaps in a {shape} array, of ranks {ranks}")
    note_model(job, imputer)

    def content(values: Floats, way: int) -> bytes:
        return packed(target.path, array_bytes(values))

    outputs.write(job, imputer, array, filled, content)
    if outputs.report:
        write_page(job, outputs.report, source.name, imputer, ArrayCells(array))
