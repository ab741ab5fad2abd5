"""Counts and lists, as messages word them."""

from collections.abc import Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[Any], most: int = 5) -> str:
    """Return the first `most` items, and how many more there are."""
    texts = map(repr, items[:most])
    shown = ", ".join(text if len(text) <= 80 else f"{text[:77]}..." for text in texts)
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
