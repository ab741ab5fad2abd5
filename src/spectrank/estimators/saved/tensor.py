"""The stored names of a tensor's model, and the shapes that its arrays must have."""

import math

from ...storage.records import Record, Stored
from ..tensor.imputer import TensorImputer
from .common import ANY_FIT
from .shapes import Check, check_calibration, check_suspects, expect, expect_positions

ESTIMATORS: dict[str, Stored] = {
    "TensorImputer": Stored(TensorImputer, **ANY_FIT, model="fill_", tucker="tucker_"),
}


def _tensor(fitted: Record) -> None:
    shape = tuple(map(len, fitted["tucker"]["factors"]))
    expect(fitted["model"], values=shape, error_scales=shape)
    check_suspects(fitted["model"], *shape)
    if "unobserved" in fitted["model"].fields:
        expect_positions(fitted["model"], "unobserved", math.prod(shape))
    check_calibration(fitted["model"]["calibration"], None, None)


CHECKS: dict[str, Check] = {"TensorImputer": _tensor}
