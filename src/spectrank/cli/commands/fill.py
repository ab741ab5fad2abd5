"""The `fill` command, which writes a table or an array back with its gaps filled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import collected_warnings
from ...estimators.series.imputer import TimeSeriesImputer
from ...files.categories import ParsedLevels
from ...files.formats.arrays import array_bytes, read_array
from ...files.sheet import Sheet
from ...files.source import Source
from ...files.stacked import check_stackable, stacked_bytes
from ...files.summaries import drop_summaries
from ...files.writing import Rewrite, Target, packed
from ...losses import Likelihood
from ...report.cells import ArrayCells
from ...tables.text.parsing import Parsed
from ...tables.time.runs import RunLengths
from ...wording import counted, listing
from ..cell_flags import CellFlags, check_flags_fit
from ..filled_cells import FilledCells
from ..filler import Filler
from ..inputs.absent_rows import add_rows
from ..inputs.array import tensor_imputer
from ..inputs.error_bars import array_weights, table_weights
from ..inputs.saved_imputer import SavedImputer
from ..inputs.table import WideTable
from ..job import Job
from ..request import FillOutputs, Request
from ..saving import check_names, model_bytes
from ..summary import note_model, note_suspects, spelled_gaps, write_page
from ..table_summary import note_kinds, note_rules, note_runs, note_time

ReadTable = Callable[[Job, Sheet, Request], WideTable]


def fill_table(
    job: Job,
    source: Source,
    errors: Source | None,
    model: Source | None,
    request: Request,
    outputs: FillOutputs,
) -> None:
    """Fit a table, or take a saved `model`, and write the table back with its gaps filled."""
    read: ReadTable = WideTable.of
    with job.timing("read"):
        if model is not None:
            request.refuse_settings()
            saved = SavedImputer.load(model, request.device)
            request, read = saved.extend(request), saved.read_table
        sheet = Sheet.read(source, job.reading, wide=True)
        if request.gaps.add_rows:
            if errors is not None:
                raise ValueError("--add-rows does not go with --errors, whose rows must match")
            sheet = _lengthen(job, sheet, read, request, outputs)
        table = read(job, sheet, request)
        weights = None if errors is None else table_weights(job, errors, table)
        unflagged = {at: x.values for at, x in table.columns.items() if not x.flagged}
        rewrite = Rewrite(table.sheet, outputs.main, unflagged)
    _check_companions(table, outputs)
    filler = Filler(table, request, weights)
    imputer, data = filler.imputer, filler.array
    is_wanted = _choose_columns(table, request, data.shape[1])
    runs = _measure_runs(table, request, np.isnan(data))
    allowed = runs.mark_allowed(request.gaps.max_gap, not request.gaps.no_extrapolate)
    with job.timing("fit"):
        filled = filler.fill()
        applies = filler.mark_applying()
    with job.timing("write"):
        cells = FilledCells(table, filler, filled, is_wanted & allowed, outputs.decimals)
    filled = np.where(applies, filled, data)
    written = cells.list_written(filled)
    count = sum(map(len, written))

    note_kinds(job, table.sheet.names, table.kinds(imputer))
    clusters = [] if table.order else table.group_names(imputer)
    note_rules(job, imputer, table.naming(imputer), clusters)
    _note_fills(job, table, request, count, cells.locked)
    _note_left(job, table, request, np.isnan(data), applies, is_wanted, allowed)
    if table.order and isinstance(imputer, TimeSeriesImputer):
        note_time(job, table.sheet, table.order, imputer)
        note_runs(job, table.order, runs, is_wanted & allowed & applies)
        request.note_cpu_only(job, "the model in time order")
    if table.columns:
        note_model(job, imputer, " standard deviations")
    suspects = filler.find_suspects()
    if model is None:
        note_suspects(job, imputer)
    else:
        _note_applied(job, model.name, data, suspects)
    if isinstance(imputer.loss_, Likelihood) and outputs.decimals is None and count:
        job.lines.append("the fills are means, rounded like their columns; see --decimals")

    def content(values: Floats, way: int) -> bytes:
        return rewrite.content(
            cells.changes(np.where(applies, values, data) if way else values, way)
        )

    outputs.write(job, filled, content, filler.find_intervals, filler.draw)
    if outputs.flags or job.writes_json:
        _write_flags(job, CellFlags.of(table, data, written, suspects), outputs.flags)
    if outputs.long:
        draws = map(cells.rounded, filler.draw(outputs.imputations))
        _write_long(job, table, [data, *draws], outputs.long)
    if outputs.model:
        job.write(outputs.model, packed(outputs.model, model_bytes(imputer, table, request)))
        job.lines.append(f"saved the model to {outputs.model}, for --model")
    if outputs.report:
        write_page(job, outputs.report, table.sheet.name, imputer, table.cells(weights, imputer))


def _check_companions(table: WideTable, outputs: FillOutputs) -> None:
    """Refuse before the fit any further output that the table does not allow."""
    if outputs.long:
        check_stackable(outputs.long, table.sheet, outputs.imputations)
    if outputs.flags:
        check_flags_fit(outputs.flags, table.sheet)
    if outputs.model:
        check_names(table)


def _write_flags(job: Job, flags: CellFlags, target: Target | None) -> None:
    job.facts["cells"] = flags.count()
    if target:
        job.write(target.path, flags.content(target))
        job.lines.append(f"wrote a flag for each cell to {target.path}")


def _write_long(job: Job, table: WideTable, arrays: list[Floats], target: Target) -> None:
    """Write the table's own array and then its imputations, one below another."""
    levels = {at: own.cells for at, own in table.roles.categories.items()}
    copies = [array[:, : len(table.positions)] for array in arrays]
    job.write(target.path, stacked_bytes(target, table.sheet, table.positions, copies, levels))
    job.lines.append(f"wrote {counted(len(arrays) - 1, 'random imputation')} to {target.path}")


def _note_applied(job: Job, name: str, array: Floats, suspects: Integers) -> None:
    assert job.labels is not None
    rows, columns = job.labels
    listed = [
        {"row": rows[i], "column": columns[j], "value": array[i, j], "expected": None}
        for i, j in suspects.tolist()
    ]
    job.facts |= {"suspect_count": len(listed), "suspects": listed}
    job.lines.append(f"took the model from {name}, with no refit")
    if listed:
        job.lines.append(f"passed over {counted(len(listed), 'suspect value')}; see --flags")


def _lengthen(
    job: Job, sheet: Sheet, read: ReadTable, request: Request, outputs: FillOutputs
) -> Sheet:
    """Add the rows that are absent. Only the reading of the longer sheet is reported."""
    with collected_warnings():
        table = read(job.silenced(), sheet, request)
    modelled = [
        at for at in table.positions if at not in (table.order.times if table.order else ())
    ]
    longer = add_rows(table.sheet, table.order, modelled, outputs.main)
    job.facts["added_rows"] = count = len(drop_summaries(longer)) - len(table.sheet)
    job.lines.append(f"added {counted(count, 'row')}; the rows' numbers below are the output's")
    return longer if count else sheet


def _choose_columns(table: WideTable, request: Request, width: int) -> Mask:
    """Mark those of the `width` columns in a model's array whose gaps are to be written."""
    is_wanted = np.arange(width) < len(table.positions if request.categories else table.columns)
    for name in request.gaps.predictor or ():
        is_named = np.isin(table.positions, named := table.sheet.positions(name))
        if not is_named.any():
            column = table.sheet.names[named[0]]
            raise ValueError(
                f"--predictor names column {column!r}, which is not modelled; see --use"
            )
        is_wanted[: len(is_named)] &= ~is_named
    return is_wanted


def _measure_runs(table: WideTable, request: Request, gaps: Mask) -> RunLengths:
    """Measure the runs of the `gaps` in a model's array. With no time order there are none."""
    if table.order:
        return RunLengths.of(gaps, table.order.timeline)
    if request.gaps.max_gap or request.gaps.no_extrapolate:
        raise ValueError(
            "--max-gap and --no-extrapolate need time order, which is not in use; see --time"
        )
    return RunLengths(np.broadcast_to(0, gaps.shape), np.broadcast_to(False, gaps.shape))


def _note_fills(job: Job, table: WideTable, request: Request, count: int, locked: int) -> None:
    categories = [*table.roles.categories.values()] * request.categories
    columns: list[Parsed | ParsedLevels] = [*table.columns.values(), *categories]
    spellings = spelled_gaps(job, columns)
    is_all = count + locked == sum(column.spellings.total() for column in columns)
    job.lines.append(
        f"filled {counted(count, 'gap')}" + f": {spellings}" * bool(spellings and is_all)
    )
    job.facts["filled"] = count
    if locked:
        job.lines[-1] += f"; {locked:,} more hold a formula or are merged, and stay as they are"


def _note_left(
    job: Job,
    table: WideTable,
    request: Request,
    gaps: Mask,
    applies: Mask,
    is_wanted: Mask,
    allowed: Mask,
) -> None:
    """Say which of the `gaps` in a model's array stay, and why."""
    is_kept_level = (np.arange(len(is_wanted)) >= len(table.columns)) & (not request.categories)
    reasons = {
        "as --no-categories asks": gaps & is_kept_level,
        "as --predictor asks": gaps & ~is_wanted & ~is_kept_level,
        "which do not apply there; --fill-skipped fills them": ~applies & is_wanted,
        "as --max-gap or --no-extrapolate asks": ~allowed & applies & is_wanted,
    }
    for reason, cells in reasons.items():
        counts = cells.sum(axis=0)[: len(table.positions)]
        if names := [table.sheet.names[table.positions[k]] for k in np.flatnonzero(counts)]:
            job.lines.append(
                f"left {counted(int(counts.sum()), 'gap')} in {listing(names)}, {reason}"
            )
    job.facts["skipped"] = int(np.count_nonzero(~applies & is_wanted))


def fill_tensor(
    job: Job,
    source: Source,
    errors: Source | None,
    model: Source | None,
    request: Request,
    outputs: FillOutputs,
) -> None:
    """Fit a .npy array, and write it back with its gaps filled."""
    if model or outputs.model:
        raise ValueError("--model and --save-model apply to a table, not a .npy array")
    target, imputer = Target(outputs.main, "npy"), tensor_imputer(request)
    if target.kind != "npy":
        raise ValueError(f"an array is written as .npy, but the output is named {target.path.name}")
    if outputs.imputations or outputs.flags or outputs.decimals is not None:
        raise ValueError("--flags, --imputations and --decimals apply to a table, not a .npy array")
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

    outputs.write(job, filled, content, partial(imputer.transform_interval, array))
    if outputs.report:
        write_page(
            job, outputs.report, source.name, imputer, ArrayCells(array, weights, imputer.outliers_)
        )
