"""The stored names of a ranking model, and the shapes that its arrays must have."""

import numpy as np

from ...storage.records import Record, Stored
from ..ranking.ranker import Ranker
from .common import INPUTS
from .shapes import Check, check_compressed, expect

ESTIMATORS: dict[str, Stored] = {
    "Ranker": Stored(Ranker, **INPUTS, validation_ndcg="validation_ndcg_", model="log_"),
}


def _ranking(fitted: Record) -> None:
    model = fitted["model"]
    (rows, cols), form = (len(model[side]["ids"]) for side in ("rows", "cols")), model["filter"]
    check_compressed(model["seen"], rows + 1, cols)
    expect(model, strengths=model["seen"]["indices"].shape, popularity=(cols,), precedence=(cols,))
    expect(form, weights=(cols,))
    if form.kind == "column_filter":
        expect(form, table=(cols, cols))
    elif form.kind == "row_filter":
        check_compressed(form, rows, cols)
        expect(form, values=form["indices"].shape, inverse=(rows, rows), ridges=(rows,))
        expect(form, inputs=(cols,), leverages=(cols,))
        if form["indices"].dtype != np.uint32:
            raise ValueError("row_filter.indices must be uint32")
    else:
        expect(form, basis=(cols, len(form["gains"])))
        if form["factors"] is not None:
            expect(form, factors=(rows, len(form["gains"])))


CHECKS: dict[str, Check] = {"Ranker": _ranking}
