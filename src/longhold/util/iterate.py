"""Small tools for iterables."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
S = TypeVar("S", bound=str)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def one_or_many(texts: S | Iterable[S]) -> list[S]:
    """Return a list of strings. A single string becomes a list of one, and not a list of its letters."""
    return [texts] if isinstance(texts, str) else list(texts)
