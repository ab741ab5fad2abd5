"""What ties a checkpoint to one fit of one log."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ... import __version__
from ...kernels.arrays import on_host
from ...lowrank import LowRank
from ...operators.entries import cell_hashes, stirred
from ...operators.terms.observed import Cells, Observed
from ...result import Result, Step
from ...solvers.learned.factor_prior import Basis, Prior
from ...solvers.learned.pattern_features import Pattern
from ...solvers.learned.posterior import Beliefs
from ...solvers.learned.variational import Guess, Start
from ...spectra import Berhu, ElasticNet, KSupport, Penalty, Trace
from ...storage import checkpoints
from ...storage.atomic import Location
from ...storage.records import Schema, Stored
from .factor_posterior import Design, LearnedLog, LearnedSide, Sides

_KINDS = (
    *(Berhu, ElasticNet, KSupport, Trace, LowRank, Result, Step),
    *(Start, Guess, Prior, Basis, Pattern, Beliefs, Design, LearnedSide, LearnedLog),
)
_SCHEMA = Schema({k.__name__: Stored(k, *k.__match_args__) for k in _KINDS}, on_host)
_WITHOUT_EFFECT = ("bounds", "device", "unseen")
_PROBE, _SIZES = 1 / np.arange(1.0, 1000), np.geomspace(1e-30, 1e30, 61)  # To tell penalties apart.


def _digest(cells: Cells) -> int:
    """A sum, so that neither order nor grouping has any effect."""
    bits = np.ascontiguousarray(cells.values).view(np.uint64)
    return int(stirred(stirred(cell_hashes(cells.rows, cells.cols, 0) ^ bits)).sum())


def _plain(setting: Any) -> Any:
    """What stays the same from one process to the next."""
    if isinstance(setting, Penalty):
        return type(setting).__name__, [setting.value(size * _PROBE) for size in _SIZES]
    return None if isinstance(setting, np.random.Generator | np.random.RandomState) else setting


def checkpointed(
    folder: Location, settings: dict[str, Any], log: Observed, features: Sides
) -> AbstractContextManager[None]:
    plain = {name: _plain(value) for name, value in settings.items() if name not in _WITHOUT_EFFECT}
    owner = hashlib.sha256(f"{__version__} {plain} {log.summed(_digest) % 2**64}".encode())
    for side in features:
        owner.update(str(side.shape).encode() + side.tobytes())
    return checkpoints.recording(folder, owner.hexdigest(), _SCHEMA)
