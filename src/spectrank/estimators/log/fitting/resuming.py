"""What ties a checkpoint to one fit of one log."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .... import __version__
from ....kernels.arrays import on_host
from ....operators.entries import cell_hashes, stirred
from ....operators.terms.observed import EntryGroup, Observed
from ....selection import HeldOut
from ....solvers.learned.initial_state import InitialState
from ....solvers.learned.side_update import SideParameters
from ....spectra import Penalty
from ....storage.atomic import Location
from ....storage.checkpoints import Stage, recording
from ....storage.records import RECORDS, Schema, Stored
from ...penalised.tuning import Choice
from ..biases import Biases
from ..factor_posterior import SideFeatures
from .validation import FactorValidation

# A checkpoint lasts for one version only, so these are stored under the code's own names.
_UNFINISHED = Biases, Choice, FactorValidation, HeldOut, InitialState, SideParameters
_WITHOUT_EFFECT = ("bounds", "device", "unseen")
_PROBE, _SIZES = 1 / np.arange(1.0, 1000), np.geomspace(1e-30, 1e30, 61)  # To tell penalties apart.


def _digest(cells: EntryGroup) -> int:
    """Return a sum of hashes, on which neither order nor grouping has any effect."""
    bits = np.ascontiguousarray(cells.values).view(np.uint64)
    if cells.weights is not None:
        bits = bits ^ stirred(stirred(np.array(cells.weights).view(np.uint64)))
    return int(stirred(stirred(cell_hashes(cells.rows, cells.cols, 0) ^ bits)).sum())


def _plain(setting: Any) -> Any:
    """Return what of a setting stays the same from one process to the next."""
    if isinstance(setting, Penalty):
        return type(setting).__name__, [setting.value(size * _PROBE) for size in _SIZES]
    return None if isinstance(setting, np.random.Generator | np.random.RandomState) else setting


def checkpointed(
    folder: Location, settings: dict[str, Any], entries: Observed, features: SideFeatures
) -> AbstractContextManager[Stage]:
    """Give the outermost stage of the fit to these data, under these settings."""
    plain = {name: _plain(value) for name, value in settings.items() if name not in _WITHOUT_EFFECT}
    owner = hashlib.sha256(f"{__version__} {plain} {entries.summed(_digest) % 2**64}".encode())
    for side in features:
        owner.update(str(side.shape).encode() + side.tobytes())
    table = {cls.__name__: Stored(cls, " ".join(cls.__match_args__)) for cls in _UNFINISHED}
    return recording(folder, owner.hexdigest(), Schema(RECORDS | table, on_host))
