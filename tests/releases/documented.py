"""Which parts of the interface a release's manual offers. The release must be the one installed."""

import inspect
import re
from functools import cache, partial

import manuals
from sklearn.base import BaseEstimator

import spectrank as sr

# Plumbing between the package's layers. The API page shows it only because it has a docstring.
INTERNAL = {"row_numbers", "saved_attributes", "column_kinds", "read_table", "is_exact"}
INTERNAL |= {"dynamics_", "schedule_", "worded", "variance", "log_", "numeric_bounds"}
INTERNAL |= {"expected", "hessian", "interior", "link", "optimism", "posterior_mean", "sites"}
# The manual promises scikit-learn's conventions, without spelling them out.
CONVENTIONAL = {"predict", "n_features_in_", "feature_names_in_"}


def user_pages(root):
    pages = manuals.read_pages(root)
    del pages["development.md"]
    return pages


def code_words(text):
    """The names in a text's code, whether that is inline or in a block."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", text))))


def described_members(kind):
    """The members that a class's docstring describes, or that have a docstring of their own."""
    members = set()
    for base in kind.__mro__:
        if not base.__module__.startswith("spectrank"):
            continue
        text = base.__doc__ or ""
        listed = re.findall(r"^ +([\w, ]+):", text, re.MULTILINE)
        members |= code_words(text) | set(re.findall(r"\w+", " ".join(listed)))
        source = inspect.getsource(base)
        members |= set(re.findall(r'^    (\w+)[: ].*\n    """', source, re.MULTILINE))
        routines = (name for name, value in vars(base).items() if hasattr(value, "__get__"))
        members |= {name for name in routines if inspect.getdoc(getattr(kind, name))}
    return members


def documented_members(owner, pages):
    """The members of a class that the API page shows, or that another page names along with it."""
    kind = getattr(sr, owner)
    members = described_members(kind)
    members |= code_words("".join(text for text in pages.values() if owner in text))
    if issubclass(kind, BaseEstimator):
        # A fitted attribute is described once, for all the estimators that have it.
        named = code_words("".join(pages.values())) | described_members(sr.LowRankImputer)
        members |= {name for name in named if name.endswith("_")}
        members |= CONVENTIONAL | set(inspect.signature(kind).parameters)
    return members - INTERNAL


def python_lines(lines, pages):
    members_of = cache(partial(documented_members, pages=pages))
    for line in lines:
        member = re.match(r"(\w+)\.(\w+)", line)
        if not member or member[2] in members_of(member[1]):
            yield line


def json_lines(lines, pages):
    keys = code_words(pages["commands.md"].partition("`--json FILE`")[2].partition("\n#")[0])
    for line in lines:
        if keys.issuperset(re.findall(r"[^.\[\]]+", line.partition("--json: ")[2])):
            yield line


def examples(pages):
    """Each page's code and commands, under its name."""
    for name, text in pages.items():
        script = manuals.blocks(text, "python")
        commands = "".join(f"spectrank {command}\n" for command in manuals.commands(text))
        for language, code in {"python": script, "sh": commands}.items():
            if code:
                yield f"<!-- {name} -->\n```{language}\n{code}```"
