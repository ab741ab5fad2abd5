"""Anderson acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg import lapack

from ...checks import Floats
from ...kernels.arrays import Namespace, on_host, to_device_of

# Added to the Gram matrix's diagonal, relatively. Nearly parallel moves make it singular, and a
# larger ridge would weaken the acceleration.
_RIDGE = 1e-9


class Anderson:
    """The mix of the last few images for which the same mix of moves is least (Anderson, 1965)."""

    def __init__(self, memory: int, image_size: int, move_size: int, xp: Namespace) -> None:
        self._images, self._moves = xp.empty((memory, image_size)), xp.empty((memory, move_size))
        self._gram = np.empty((memory, memory))
        self._count = 0

    def forget(self) -> None:
        """Discard the stored images, as when the map has changed."""
        self._count = 0

    def mixed(self, image: Floats, move: Floats) -> Floats:
        """Return the next point, given the map's value at this one and the move that it made."""
        slot, self._count = self._count % len(self._gram), self._count + 1
        held = min(self._count, len(self._gram))
        self._images[slot], self._moves[slot] = image, move
        self._gram[slot, :held] = self._gram[:held, slot] = on_host(self._moves[:held] @ move)
        gram = self._gram[:held, :held]
        _, weights, failed = lapack.dposv(gram * (1 + _RIDGE * np.eye(held)), np.ones(held))
        if failed or not np.isfinite(weights).all():
            self.forget()
            return image
        return to_device_of(image, weights / weights.sum()) @ self._images[:held]
