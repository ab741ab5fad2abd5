"""The public interface as lines of text: names, arguments, commands, flags and JSON keys."""

import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import released_inputs as data
import typer
from commands import NAMES, invoke, towns, write
from measurements import gaussian
from released_models import CASES, REFITTED
from tensors import gappy

import spectrank as sr
from spectrank.cli.main import app

# The classes that the manual asks users to extend, and the outside bases that callers rely on.
EXTENDED = {"Penalty", "Loss", "Operator"}
BASES = {"Exception", "RuntimeError", "Warning", "UserWarning"}
BASES |= {"BaseEstimator", "RegressorMixin", "TransformerMixin"}


def argument_lines(name, function):
    """An argument's line holds all that a call relies on: its name, position and default."""
    yield f"{name}()"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name}() takes any {each.kind.description} arguments"
        elif each.name != "self":
            place = "keyword" if each.kind is each.KEYWORD_ONLY else position
            default = "required" if each.default is each.empty else f"= {each.default!r}"
            yield f"{name}() {place} {each.name} {default}"


def class_lines(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("spectrank")]
    for base in kind.__mro__[1:]:
        if base.__name__ in sr.__all__ or base.__name__ in BASES:
            yield f"{name} is a {base.__name__}"
    if any("__init__" in vars(base) for base in ours):
        yield from argument_lines(name, kind)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    if name in EXTENDED:
        yield from (f"{name} must define {each}" for each in kind.__abstractmethods__)
    for member in {each for base in ours for each in vars(base) if each[0] != "_"}:
        if inspect.isroutine(value := getattr(kind, member)) and callable(value):
            yield from argument_lines(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def python_lines():
    for name in sr.__all__:
        value = getattr(sr, name)
        yield name
        yield from (class_lines if inspect.isclass(value) else argument_lines)(name, value)
    for case in REFITTED:
        model = CASES[case][0]()
        fitted = {each for each in vars(model) if each.endswith("_") and each[0] != "_"}
        yield from (f"{type(model).__name__}.{each}" for each in fitted)


def command_lines():
    top = typer.main.get_command(app)
    for name, command in {"": top, **top.commands}.items():
        yield (called := f"spectrank {name}".strip())
        for position, each in enumerate(command.params):
            is_option = each.param_type_name == "option"
            default = "required" if each.required else f"= {each.default!r}"
            for spelling in [*each.opts, *each.secondary_opts] if is_option else [position]:
                count = "no" if is_option and each.is_flag else each.nargs
                yield f"{called} {spelling} ({count} values) {default}"


def keys(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")


def json_lines():
    """It runs every command, in the current folder."""
    write("table.csv", [["Towns"], NAMES, *towns()[0]])
    cells = [[f"user {u}", f"film {i}", 1 + u * i / 8] for u in range(6) for i in range(5)]
    for name, part in {"log": cells, "one": cells[::2], "two": cells[1::2]}.items():
        write(f"{name}.csv", [["u", "i", "v"], *part, ["user 0", "film 9", "NA"]])
    write("pairs.csv", [["u", "i"], ["user 0", "film 1"]])
    write("choices.csv", [["u", "i"], *(map("id {}".format, x) for x in data.choices(45, 12))])
    data.mixed().to_csv("mixed.csv", index=False)
    data.hourly(data.SEASONAL).to_csv("hours.csv")
    np.save("array.npy", gappy((6, 5, 4), (1, 1, 1))[0])
    np.savez("problem.npz", **dict(zip("Ay", gaussian(4, 20, 1), strict=False)))
    for command in [
        "fill table.csv -o table.xlsx --report report.html",
        "fill table.xlsx -o table.parquet",
        "fill table.parquet -o filled.csv",
        "fill array.npy -o filled.npy",
        "evaluate table.csv --penalty auto",
        "evaluate log.csv --penalty trace",
        "fit one.csv two.csv -o model.npz",
        "fit log.csv -o model.npz --penalty trace --report report.html",
        "predict model.npz pairs.csv -o predicted.csv",
        "recommend model.npz -o top.csv",
        "recover problem.npz -o matrix.npy",
        "recover problem.npz -o matrix.npy --exact",
        "fill mixed.csv -o filled.csv --categories --penalty trace",
        "fill hours.csv -o filled.csv",
        "fit choices.csv -o ranker.npz --rank",
        "recommend ranker.npz -o top.csv",
        "evaluate choices.csv --rank",
    ]:
        invoke(f"{command} --json facts.json")
        yield from keys(json.loads(Path("facts.json").read_bytes()), f"{command} --json: ")
