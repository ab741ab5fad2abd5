"""The array namespace for a device's name, and the check that a problem fits in its memory."""

from importlib import import_module

import numpy as np

from .. import checks
from ..errors import DeviceError
from .arrays import Namespace

DEVICES = ("cpu", "cuda")

_REMEDY = (
    "Install CuPy with `pip install 'spectrank[gpu]'` on a machine with an NVIDIA card and a "
    "driver for CUDA 13, or use device='cpu'"
)


def device_namespace(device: str) -> Namespace:
    """Return NumPy for "cpu", or CuPy for "cuda" if it has a GPU to run on."""
    if checks.choice("device", device, DEVICES) == "cpu":
        return np
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "failed to load"
        raise DeviceError(f"device='cuda' needs CuPy, which {cause}. {_REMEDY}") from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f"device='cuda' needs a card, and CuPy found none ({error}). {_REMEDY}"
        ) from error
    return cupy


def require_memory(xp: Namespace, needed: float, purpose: str) -> None:
    """Refuse work that would take more than the GPU has free. `needed` is in bytes."""
    if xp is np:
        return
    free, total = xp.cuda.runtime.memGetInfo()
    pool = xp.get_default_memory_pool()
    free = min(free + pool.free_bytes(), (pool.get_limit() or total) - pool.used_bytes())
    if needed > free:
        raise MemoryError(
            f"about {_amount(needed)} of the card's memory is needed for {purpose}, but "
            f"{_amount(free)} of its {_amount(total)} is free; use a larger card or device='cpu'"
        )


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
