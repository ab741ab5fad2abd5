"""The commands' arguments. The work is imported only once they have been parsed."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .. import __version__
from ..files.limits import Limits
from ..files.reading import Reading
from . import options as o
from .job import started
from .terminal import one_line_errors, say

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_Model = Annotated[Path, Argument(help="A model saved by fit.")]
_FORMATS = "CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or a sparse matrix; - is standard input."


def _command(function: Callable[..., None]) -> Any:
    return app.command()(one_line_errors()(o.grouped(function)))


def _for_values(ranking: o.RankOptions) -> o.RankOptions:
    """Return the options beside one that only a model of values takes."""
    if ranking.rank:
        raise ValueError("--rank does not go with --checkpoint, or with evaluate's --penalty")
    return ranking._replace(rank=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spectrank {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fill a table or tensor, predict a log's cells, or recover a matrix, with a low-rank model."""


@_command
def fill(
    table: Annotated[Path, Argument(help=f"A table with gaps, or a .npy array. {_FORMATS}")],
    output: o.Output = None,
    report: o.Report = None,
    bounds: o.Bounds = None,
    categories: Annotated[
        bool,
        Option(
            "--categories/--no-categories",
            help="Fill the gaps in categories with the likeliest level, or leave them.",
        ),
    ] = True,
    errors: Annotated[
        Path | None,
        Option(metavar="FILE", help="Each value's standard deviation, laid out like the values."),
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="LEVEL", help="Also write OUTPUT-low and OUTPUT-high, at a level such as 0.9."
        ),
    ] = None,
    imputations: Annotated[
        int, Option(min=0, help="Also write OUTPUT-1, OUTPUT-2 and so on, with random fills.")
    ] = 0,
    long: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the imputations to one file instead, for R's mice."),
    ] = None,
    flags: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also mark each cell as observed, filled, suspect or left."),
    ] = None,
    save_model: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the imputer, for --model.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Fill by this saved imputer, with no refit.")
    ] = None,
    decimals: Annotated[
        int | None, Option(min=0, max=15, help="For fills. By default, as in each column.")
    ] = None,
    penalty: o.Family = "auto",
    loss: o.LossName = "auto",
    max_rank: o.MaxRank = None,
    seed: o.Seed = 0,
    device: o.Device = "cpu",
    *,
    roles: o.ColumnOptions,
    order: o.TimeOptions,
    gaps: o.GapOptions,
    run: o.Run,
    reading: Reading,
) -> None:
    """Fill the gaps in a table or an array. Nothing else changes."""
    with started(run, reading) as job:
        from .commands.fill import fill_table, fill_tensor
        from .request import FillOutputs, Request

        outputs = FillOutputs(
            job,
            table,
            output,
            report,
            interval,
            imputations,
            long,
            decimals,
            errors,
            flags,
            save_model,
            model,
        )
        request = Request(
            penalty,
            seed,
            max_rank,
            device,
            bounds or [],
            loss,
            roles=roles,
            categories=categories,
            time=order,
            gaps=gaps,
        )
        source, error_bars = job.read(table), None if errors is None else job.read(errors)
        fill_either = fill_tensor if source.kind == "npy" else fill_table
        fill_either(job, source, error_bars, job.read(model) if model else None, request, outputs)


@_command
def evaluate(
    data: Annotated[Path, Argument(help=f"A table, a log or a .npy array. {_FORMATS}")],
    output: Annotated[Path | None, Option("--output", "-o", help="A table of the scores.")] = None,
    log: Annotated[
        bool | None, Option("--log/--table", help="Whether each line is one cell, as for fit.")
    ] = None,
    columns: o.LogColumns = None,
    by_time: Annotated[
        bool, Option("--by-time", help="Insist that a ranking is tested on the latest pairs.")
    ] = False,
    bounds: o.Bounds = None,
    penalty: Annotated[
        list[str] | None,
        Option(help="A method to try. May be repeated. By default, auto and every family."),
    ] = None,
    loss: o.LossName = "auto",
    max_rank: o.MaxRank = None,
    seed: o.Seed = 0,
    device: o.Device = "cpu",
    *,
    roles: o.ColumnOptions,
    order: o.TimeOptions,
    ranking: o.RankOptions,
    run: o.Run,
    reading: Reading,
) -> None:
    """Hide some observed cells, and compare the methods with simple baselines."""
    with started(run, reading) as job:
        from .commands.evaluate import Trials, evaluate_methods
        from .request import Request

        job.claim(output, keep=[data])
        ranking = _for_values(ranking) if penalty else ranking
        settings = "auto", seed, max_rank, device, bounds or [], loss
        request = Request(*settings, columns, roles=roles, time=order, ranking=ranking)
        evaluate_methods(job, job.read(data), request, Trials(penalty, log, by_time), output)


@_command
def fit(
    log: Annotated[
        list[Path],
        Argument(help=f"The files or folders of a log: row id, column id, any value. {_FORMATS}"),
    ],
    output: o.Output = None,
    report: o.Report = None,
    columns: o.LogColumns = None,
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="Each value's precision, such as 1/sd^2.")
    ] = None,
    bounds: o.Bounds = None,
    penalty: o.Family = "auto",
    loss: o.LossName = "auto",
    max_rank: o.MaxRank = None,
    seed: o.Seed = 0,
    device: o.Device = "cpu",
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Save progress here. The same command then resumes."),
    ] = None,
    *,
    ranking: o.RankOptions,
    order: o.EventTimeOptions,
    cluster: o.Cluster,
    run: o.Run,
    reading: Reading,
) -> None:
    """Fit a model to a log, and save it. A log with no values is ranked by what is chosen."""
    with started(run, reading) as job:
        from ..files.folders import listed_files
        from .commands.fit import FitOutputs, fit_log
        from .request import Request

        files = listed_files(log)
        outputs = FitOutputs(job.claim_main(output, keep=files), report, checkpoint)
        job.claim(report, keep=files)
        ranking = _for_values(ranking) if checkpoint else ranking
        settings = penalty, seed, max_rank, device, bounds or [], loss
        time = o.TimeOptions(**order._asdict())
        request = Request(*settings, columns, weights, time=time, ranking=ranking)
        fit_log(job, files, request, outputs, cluster)


@_command
def predict(
    model: _Model,
    pairs: Annotated[Path, Argument(help=f"Row ids and column ids. {_FORMATS}")],
    output: o.Output = None,
    columns: o.PairColumns = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help='Also add "low" and "high", at a level such as 0.9.'),
    ] = None,
    unseen: o.Unseen = None,
    *,
    run: o.Run,
    reading: Reading,
) -> None:
    """Write the pairs with a "prediction" column added."""
    with started(run, reading) as job:
        from .commands.predict import predict_pairs
        from .inputs.pairs import load_log

        output = job.claim_main(output, keep=[model])
        fitted = load_log(job.read(model), unseen)
        predict_pairs(job, fitted, job.read(pairs), output, columns, interval)


@_command
def recommend(
    model: _Model,
    output: o.Output = None,
    n: Annotated[int, Option("--top", "-n", help="How many for each row.")] = 10,
    rows: Annotated[
        Path | None, Option(help="A table of the row ids to serve. By default, all.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(help="A table of the column ids to choose among.")
    ] = None,
    include_seen: Annotated[
        bool, Option("--include-seen", help="Keep the columns that a row has entries for.")
    ] = False,
    seen: Annotated[
        list[Path] | None,
        Option(help="A file or folder of more pairs to count as entries. May be repeated."),
    ] = None,
    columns: o.PairColumns = None,
    unseen: o.Unseen = None,
    device: o.Device = "cpu",
    *,
    run: o.Run,
    reading: Reading,
) -> None:
    """Write the columns with the highest predictions for each row."""
    with started(run, reading) as job:
        from ..files.folders import listed_files
        from .commands.recommend import Lists, recommend_columns
        from .inputs.pairs import load_log

        lists = Lists(rows, candidates, listed_files(seen or []), columns)
        output = job.claim_main(output, keep=[model, rows, candidates, *lists.seen])
        fitted = load_log(job.read(model), unseen, device)
        recommend_columns(job, fitted, output, n, lists, not include_seen)


@_command
def recover(
    problem: Annotated[Path, Argument(help="An .npz file with the arrays A and y.")],
    output: o.Output = None,
    penalty: o.Family = "auto",
    domain: Annotated[str | None, Option(help="general, hermitian or psd.")] = None,
    real: Annotated[bool, Option("--real", help="The matrix is known to be real.")] = False,
    exact: Annotated[bool, Option("--exact", help="Match noiseless measurements exactly.")] = False,
    min_rank: Annotated[
        bool, Option("--min-rank", help="Match them at the least rank, which needs fewer.")
    ] = False,
    sparse: Annotated[
        bool, Option("--sparse", help="Add a sparse part: gross errors, or what moves in a film.")
    ] = False,
    max_rank: o.MaxRank = None,
    seed: o.Seed = 0,
    device: o.Device = "cpu",
    *,
    run: o.Run,
    limits: Limits,
) -> None:
    """Recover W from y[i] = sum(conj(A[i]) * W), and write it as an array or a table."""
    with started(run, Reading(limits=limits)) as job:
        from ..estimators.regression.trace_regression import TraceRegressor
        from .commands.recover import Route, recover_matrix

        output = job.claim_main(output, keep=[problem])
        model = TraceRegressor(penalty, random_state=seed, max_rank=max_rank, device=device)
        route = Route(exact, min_rank, sparse)
        recover_matrix(job, job.read(problem), output, model, domain, real, route)


def main() -> None:
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="spectrank", standalone_mode=False)
    except typer.TyperException as error:  # Typer would add the usage, on three more lines.
        say(f"error: {error.format_message()}")
        status = 2
    sys.exit(status)
