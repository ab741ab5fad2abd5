"""Limits on an input's size, so that a damaged or runaway file is refused quickly."""

from dataclasses import dataclass

_EXCESS = {
    "cells": "over {:,} cells",
    "columns": "over {:,} columns",
    "field": "a cell of over {:,} characters",
    "bytes": "over {:,} bytes of content",
}


@dataclass(frozen=True)
class Limits:
    """The largest input to accept. `field` is in characters, and `bytes` is after decompression."""

    cells: int = 200_000_000
    columns: int = 100_000
    field: int = 1_000_000
    bytes: int = 1 << 30

    def check(self, name: str, **sizes: int) -> None:
        """Refuse the input `name` if any of `sizes` exceeds the limit of the same name."""
        for limit, size in sizes.items():
            if size > (most := getattr(self, limit)):
                excess = _EXCESS[limit].format(most)
                raise ValueError(f"{name} has {excess}; if that is right, raise --max-{limit}")
