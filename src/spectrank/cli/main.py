"""The commands' arguments. The work is imported only once they have been parsed."""

from pathlib import Path
from typing import Annotated

import typer

from .. import __version__
from .terminal import session

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Family = Annotated[
    str,
    typer.Option(
        help="auto; a family to tune: trace, elastic_net, berhu or ksupport; or a mirror map: "
        "hypentropy or entropy."
    ),
]
MaxRank = Annotated[int | None, typer.Option(help="A limit on the rank.")]
Seed = Annotated[int, typer.Option(help="Seeds the held-out split and the solver.")]
Threads = Annotated[int | None, typer.Option(help="By default, one for each core.")]
Header = Annotated[bool, typer.Option(help="Whether the first row names the columns.")]
Unseen = Annotated[
    str | None, typer.Option(help="For what the data cannot determine: warn, ignore, nan or error.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spectrank {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fill a table or tensor, predict a log's cells, or recover a matrix, with a low-rank model."""


@app.command()
def fill(
    table: Annotated[Path, typer.Argument(help="A CSV table with gaps, or a .npy array with NaN.")],
    output: Output,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column to leave alone. May be repeated.")
    ] = None,
    penalty: Family = "auto",
    max_rank: MaxRank = None,
    seed: Seed = 0,
    threads: Threads = None,
    header: Header = True,
    quiet: Quiet = False,
) -> None:
    """Fill the gaps in a table's numeric columns, or in an array. Other cells stay as they are."""
    with session(output, threads, quiet) as summary:
        if table.suffix.lower() == ".npy":
            from ..estimators.tensor_imputer import TensorImputer
            from .tensor import fill_tensor

            if ignore or max_rank is not None:
                raise ValueError("--ignore and --max-rank apply to a table, not to a .npy array")
            summary += fill_tensor(table, output, TensorImputer(penalty, random_state=seed))
        else:
            from ..estimators.imputer import LowRankImputer
            from .wide import fill_table

            imputer = LowRankImputer(penalty, random_state=seed, max_rank=max_rank)
            summary += fill_table(table, output, imputer, ignore or [], header)


@app.command()
def fit(
    log: Annotated[Path, typer.Argument(help="A CSV log: row id, column id, value.")],
    output: Output,
    columns: Annotated[
        tuple[str, str, str] | None,
        typer.Option(metavar="ROW COLUMN VALUE", help="Their names, if not the first three."),
    ] = None,
    penalty: Family = "auto",
    max_rank: MaxRank = None,
    seed: Seed = 0,
    threads: Threads = None,
    header: Header = True,
    quiet: Quiet = False,
) -> None:
    """Fit a model to a log of observed cells, and save it."""
    with session(output, threads, quiet, keep=[log]) as summary:
        from ..estimators.completion import MatrixCompletion
        from .long import fit_log

        model = MatrixCompletion(penalty, seed, max_rank=max_rank)
        summary += fit_log(log, output, model, columns, header)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model saved by fit.")],
    pairs: Annotated[Path, typer.Argument(help="A CSV file of row ids and column ids.")],
    output: Output,
    columns: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="ROW COLUMN",
            help="Their names. By default those in the fit, or else the first two.",
        ),
    ] = None,
    unseen: Unseen = None,
    header: Header = True,
    quiet: Quiet = False,
) -> None:
    """Write the pairs with a "prediction" column added."""
    with session(output, None, quiet, keep=[model]) as summary:
        from .long import predict_pairs

        summary += predict_pairs(model, pairs, output, columns, unseen, header)


@app.command()
def recommend(
    model: Annotated[Path, typer.Argument(help="A model saved by fit.")],
    output: Output,
    n: Annotated[int, typer.Option("--top", "-n", help="How many for each row.")] = 10,
    rows: Annotated[
        Path | None, typer.Option(help="A CSV file of the row ids to serve. By default, all.")
    ] = None,
    candidates: Annotated[
        Path | None, typer.Option(help="A CSV file of the column ids to choose among.")
    ] = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Keep the columns that a row has entries for.")
    ] = False,
    unseen: Unseen = None,
    threads: Threads = None,
    header: Header = True,
    quiet: Quiet = False,
) -> None:
    """Write the columns with the highest predictions for each row."""
    with session(output, threads, quiet, keep=[model, rows, candidates]) as summary:
        from .long import recommend_columns

        lists = rows, candidates
        summary += recommend_columns(model, output, n, lists, not include_seen, unseen, header)


@app.command()
def recover(
    problem: Annotated[Path, typer.Argument(help="An .npz file with the arrays A and y.")],
    output: Output,
    penalty: Family = "auto",
    domain: Annotated[str | None, typer.Option(help="general, hermitian or psd.")] = None,
    real: Annotated[bool, typer.Option("--real", help="The matrix is known to be real.")] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Match noiseless measurements exactly.")
    ] = False,
    max_rank: MaxRank = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Recover W from y[i] = sum(conj(A[i]) * W), and write it as .npy, .npz or .csv."""
    with session(output, threads, quiet, keep=[problem]) as summary:
        from ..estimators.trace_regression import TraceRegressor
        from .sensing import recover_matrix

        model = TraceRegressor(penalty, random_state=seed, max_rank=max_rank)
        summary += recover_matrix(problem, output, model, domain, real, exact)


def main() -> None:
    app(prog_name="spectrank")
