"""The `recover` command, which finds the matrix that gave the measurements in an .npz file."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...estimators.penalised.plus_sparse import RobustResult, robust_solve
from ...estimators.penalised.stopping import MAPS, sized_map
from ...estimators.regression.trace_regression import TraceRegressor
from ...files.formats.arrays import array_bytes, read_arrays
from ...files.source import Source, format_suffix
from ...files.writing import Target, packed
from ...operators import Dense, Fourier, Operator, Pauli, RankOne
from ...result import Result
from ...solvers.exact.interpolation import min_nuclear_norm
from ...solvers.exact.least_rank import min_rank
from ...solvers.mirror.newton import mirror_limit
from ..job import Job
from ..summary import note_model

_OPERATORS = {"A": Dense, "left": RankOne, "mask": Fourier, "strings": Pauli}
_SPLIT_TOL = 1e-3  # The gap lags far behind the estimate, which has long been still by then.


class Route(NamedTuple):
    """The flags that ask for an exact match, for one at the least rank, or for a sparse part."""

    exact: bool
    least_rank: bool
    sparse: bool


def _read(source: Source, options: dict[str, Any]) -> tuple[Operator, Any]:
    arrays, names = read_arrays(source, [*_OPERATORS, "right", "coils", "y"])
    kinds = [name for name in _OPERATORS if name in arrays]
    if len(kinds) != 1 or "y" not in arrays:
        raise ValueError(
            f"{source.name} must hold the arrays A and y, or y and one of left, mask or strings; "
            f"it has {names}"
        )
    if kinds == ["left"]:
        options = {**options, "right": arrays.get("right")}
    if (coils := arrays.get("coils")) is not None:
        if kinds != ["mask"]:
            raise ValueError(f"{source.name} has coils, which go only with a mask")
        options = {**options, "coils": coils}
    op = _OPERATORS[kinds[0]](arrays[kinds[0]], **options)
    y = arrays["y"]
    is_vector = y.ndim == 2 and (1 in y.shape or (coils is not None and len(y) == len(coils)))
    return op, op.per_measurement("y", y.ravel() if is_vector else y)


def _content(result: Result, path: Path, target: Target | None) -> bytes:
    matrix, parts = result.estimate.to_dense(), dict(vars(result.estimate))
    if isinstance(result, RobustResult):
        parts |= {"L": matrix, "S": result.sparse}
        matrix = matrix + result.sparse
    if target is None:
        np.savez(stream := io.BytesIO(), W=matrix, **parts)
        return packed(path, stream.getvalue())
    if target.kind == "npy":
        return packed(path, array_bytes(matrix))
    names = [str(column + 1) for column in range(matrix.shape[1])]
    return target.new_table(names, list(map(pa.array, matrix.T)), header=False)


def _exactly(op: Operator, y: Any, model: TraceRegressor, least_rank: bool) -> Result:
    if least_rank:
        if model.penalty != "auto":
            raise ValueError("--min-rank takes no --penalty")
        seed = model.random_state or 0
        return min_rank(op, y, model.max_rank, random_state=seed, device=model.device)
    if model.max_rank is not None or model.penalty not in ("auto", "trace", *MAPS):
        raise ValueError(
            "--exact takes no --max-rank, and a --penalty of trace, hypentropy or entropy"
        )
    if model.penalty in MAPS:
        mirror = sized_map(str(model.penalty), op, y, model.device)
        return mirror_limit(op, y, mirror, 1e-6, device=model.device)
    return min_nuclear_norm(op, y, random_state=model.random_state or 0, device=model.device)


def _with_sparse_part(op: Operator, y: Any, model: TraceRegressor, route: Route) -> RobustResult:
    if route.exact or route.least_rank or model.max_rank or model.penalty not in ("auto", "trace"):
        raise ValueError("--sparse takes no --exact, --min-rank or --max-rank, and only trace")
    transform = "fourier" if isinstance(op, Fourier) and op.is_film else None
    seed, device = model.random_state or 0, model.device
    return robust_solve(
        op, y, transform=transform, tol=_SPLIT_TOL, random_state=seed, device=device
    )


def recover_matrix(
    job: Job,
    source: Source,
    output: Path,
    model: TraceRegressor,
    domain: str | None,
    real: bool,
    route: Route,
) -> None:
    """Fit or match the measurements, and write the matrix."""
    target = None if format_suffix(output) == ".npz" else Target(output)
    op, y = _read(source, {"real": real} | ({"domain": domain} if domain else {}))
    if target and target.kind != "npy" and not real and (op.is_complex or np.iscomplexobj(y)):
        raise ValueError("a complex matrix cannot be written as a table; use .npy, or pass --real")
    shape = f"{op.shape[0]:,} x {op.shape[1]:,}"
    job.lines.append(f"recovered a {shape} matrix from {op.size:,} measurements")
    with job.timing("fit"):
        result: Result
        if route.sparse:
            result = _with_sparse_part(op, y, model, route)
            _note_parts(job, result)
        elif route.exact or route.least_rank:
            result = _exactly(op, y, model, route.least_rank)
            _note_match(job, result)
        else:
            result = model.fit(op, y).result_
            note_model(job, model)
    job.write(output, _content(result, output, target))


def _note_match(job: Job, result: Result) -> None:
    rank, residual, converged = result.estimate.rank, result.residual, bool(result.converged)
    job.lines.append(f"rank {rank}, relative residual {residual:.1e}")
    job.facts["model"] = {"rank": rank, "residual": residual, "converged": converged}


def _note_parts(job: Job, result: RobustResult) -> None:
    rank, gap, converged = result.estimate.rank, result.gap, bool(result.converged)
    job.lines.append(f"rank {rank} plus a sparse part, with a duality gap of {gap:.1e}")
    weights = {"penalty": repr(result.penalty), "sparsity": result.sparsity}
    job.facts["model"] = {"rank": rank, "gap": gap, "converged": converged} | weights
