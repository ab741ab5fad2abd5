"""Reading the examples out of a manual's pages, and the files that they name."""

import re
import shutil
from functools import partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import NAMES, towns, write
from measurements import gaussian
from tensors import gappy

ROOT = Path(__file__).parents[1]


def read_pages(root=ROOT):
    paths = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return {path.name: path.read_text("utf-8") for path in paths}


def blocks(text, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def commands(text):
    """The arguments of each `spectrank` command, in order and without repeats."""
    return list(dict.fromkeys(re.findall("^spectrank (.*)", blocks(text, "sh"), re.MULTILINE)))


def write_example_files():
    shutil.copytree(ROOT / "examples", "examples")
    write("table.csv", [NAMES, *towns()[0]])
    pd.read_csv("table.csv").to_excel("data.xlsx", index=False, engine="openpyxl")
    pairs = [[f"user {u}", f"film {i}"] for u in range(6) for i in range(5)]
    write(
        "ratings.csv", [["u", "i", "v"], *([*p, 1 + k / 8] for k, p in enumerate(pairs) if k % 7)]
    )
    write("pairs.csv", [["u", "i"], *pairs[::7]])
    np.save("tensor.npy", gappy((6, 5, 4), (1, 1, 1))[0])
    np.savez("problem.npz", **dict(zip("Ay", gaussian(4, 20, 1), strict=False)))


def prepare_cluster(monkeypatch):
    """Split the ratings into Parquet files, and keep Dask's workers in this process."""
    cluster = pytest.importorskip("distributed").LocalCluster
    quick = {"processes": False, "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    monkeypatch.setattr(cluster, "__init__", partialmethod(cluster.__init__, **quick))
    log = pd.read_csv("ratings.csv", header=0, names=["user", "item", "rating"])
    Path("ratings").mkdir()
    for start in 0, 1:
        log[start::2].to_parquet(f"ratings/{start}.parquet", index=False)
