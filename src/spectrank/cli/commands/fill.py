"""The `fill` command, which writes a table or an array back with its gaps filled."""

import numpy as np

from ...checks import Floats
from ...estimators.series.imputer import TimeSeriesImputer
from ...files.formats.arrays import array_bytes, read_array
from ...files.sheet import Sheet
from ...files.source import Source
from ...files.stacked import check_stackable, stacked_bytes
from ...files.writing import Rewrite, Target, packed
from ...losses import Likelihood
from ...report.cells import ArrayCells
from ...wording import counted, listing
from ..filled_cells import FilledCells
from ..inputs.array import tensor_imputer
from ..inputs.error_bars import array_weights, table_weights
from ..inputs.table import WideTable
from ..job import Job
from ..request import FillOutputs, Request
from ..summary import note_model, note_suspects, spelled_gaps, write_page
from ..table_summary import note_kinds, note_time


def fill_table(
    job: Job, source: Source, errors: Source | None, request: Request, outputs: FillOutputs
) -> None:
    """Fit a table's numeric columns, and write it back with their gaps filled."""
    with job.timing("read"):
        table = WideTable.of(job, Sheet.read(source, job.reading, wide=True), request)
        sheet, weights = table.sheet, None if errors is None else table_weights(job, errors, table)
        rewrite = Rewrite(sheet, outputs.main, {at: p.values for at, p in table.columns.items()})
    if outputs.long:
        check_stackable(outputs.long, sheet, outputs.imputations)
    imputer, data, limits = table.imputer(request), table.plain.array(), table.plain.limits
    with job.timing("fit"):
        filled = imputer.fit_transform(data, cell_weight=weights, limits=limits)
    with job.timing("write"):
        cells = FilledCells(table, imputer.fitted_.model, outputs.decimals, request.categories)

    note_kinds(job, sheet.names, table.kinds(imputer), imputer)
    _note_fills(job, table, cells, request.categories)
    if table.order and isinstance(imputer, TimeSeriesImputer):
        note_time(job, sheet, table.order, imputer)
        request.note_cpu_only(job, "the model in time order")
    if table.columns:
        note_model(job, imputer, " standard deviations")
    note_suspects(job, imputer)
    if isinstance(imputer.loss_, Likelihood) and outputs.decimals is None and cells.count:
        job.lines.append("the fills are means, rounded like their columns; see --decimals")

    def content(values: Floats, way: int) -> bytes:
        return rewrite.content(cells.changes(values, way))

    outputs.write(job, imputer, data, filled, content, limits=limits)
    if long := outputs.long:
        draws = imputer.iter_samples(data, outputs.imputations, limits=limits)
        levels = {at: own.cells for at, own in table.roles.categories.items()}
        copies = [x[:, : len(table.positions)] for x in (data, *map(cells.rounded, draws))]
        job.write(long.path, stacked_bytes(long, sheet, table.positions, copies, levels))
        job.lines.append(
            f"wrote {counted(outputs.imputations, 'random imputation')} to {long.path}"
        )
    if outputs.report:
        write_page(job, outputs.report, sheet.name, imputer, table.cells(weights, imputer))


def _note_fills(job: Job, table: WideTable, cells: FilledCells, with_levels: bool) -> None:
    categories, count = table.roles.categories, cells.count
    spellings = spelled_gaps(job, [*table.columns.values(), *[*categories.values()] * with_levels])
    job.lines.append(f"filled {counted(count, 'gap')}" + (f": {spellings}" if spellings else ""))
    job.facts["filled"] = count
    if cells.locked:
        job.lines[-1] += (
            f"; {cells.locked:,} more hold a formula or are merged, and stay as they are"
        )
    left = {at: own.spellings.total() for at, own in categories.items() if own.spellings}
    if left and not with_levels:
        names = listing([table.sheet.names[at] for at in left])
        job.lines.append(
            f"left {counted(sum(left.values()), 'gap')} in {names}, as --no-categories asks"
        )


def fill_tensor(
    job: Job, source: Source, errors: Source | None, request: Request, outputs: FillOutputs
) -> None:
    """Fit a .npy array, and write it back with its gaps filled."""
    target, imputer = Target(outputs.main, "npy"), tensor_imputer(request)
    if target.kind != "npy":
        raise ValueError(f"an array is written as .npy, but the output is named {target.path.name}")
    if outputs.imputations or outputs.decimals is not None:
        raise ValueError("--imputations and --decimals apply to a table, not a .npy array")
    array = read_array(source)
    weights = None if errors is None else array_weights(job, errors, array)
    with job.timing("fit"):
        filled = imputer.fit_transform(array, cell_weight=weights)
    shape, ranks = (" x ".join(map(str, sizes)) for sizes in (array.shape, imputer.ranks_))
    job.facts["filled"] = gaps = int(np.count_nonzero(np.isnan(array)))
    job.lines.append(f"filled {gaps:,} gaps in a {shape} array, of ranks {ranks}")
    note_model(job, imputer)
    note_suspects(job, imputer)

    def content(values: Floats, way: int) -> bytes:
        return packed(target.path, array_bytes(values))

    outputs.write(job, imputer, array, filled, content)
    if outputs.report:
        write_page(
            job, outputs.report, source.name, imputer, ArrayCells(array, weights, imputer.outliers_)
        )
