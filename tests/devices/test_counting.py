"""Counting ids, which a card must do without a histogram."""

from collections import Counter

import numpy as np
import pytest

from spectrank.kernels.arrays import on_host, to_device
from spectrank.kernels.devices import device_namespace
from spectrank.kernels.sparse import count_keys


@pytest.mark.parametrize("size", [1, 7, 3_000_000])
def test_keys_are_counted_and_left_in_their_order(device, size):
    keys = np.append(np.random.default_rng(0).integers(size, size=500), [size - 1, 0, 0])
    held = to_device(device_namespace(device), keys.astype(np.int32))
    counts = on_host(count_keys(held, size))
    assert len(counts) == size
    assert {at: counts[at] for at in np.flatnonzero(counts)} == Counter(keys.tolist())
    assert on_host(held).tolist() == keys.tolist()


def test_the_simulated_card_refuses_a_histogram(simulated):
    keys = to_device(device_namespace("cuda"), np.arange(3))
    with pytest.raises(AssertionError, match=r"cupy\.bincount must not be called"):
        np.bincount(keys)
