"""Small tools for iterables."""

from collections.abc import Callable, Iterable, Iterator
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


def in_pieces(chunks: Iterable[bytes], sizes: Iterable[int]) -> Iterator[bytes | memoryview]:
    """Cut a stream into pieces of these sizes. If the stream ends early, the last piece is shorter."""
    source, rest = iter(chunks), memoryview(b"")
    for size in sizes:
        parts = []
        while len(rest) < size and (chunk := next(source, None)) is not None:
            parts.append(rest)
            size, rest = size - len(rest), memoryview(chunk)
        if piece := b"".join((*parts, rest[:size])) if any(parts) else rest[:size]:
            yield piece
        if len(rest) < size:
            return
        rest = rest[size:]


def by_size(
    items: Iterable[T], size_of: Callable[[T], int], max_size: int, max_length: int
) -> Iterator[list[T]]:
    """Yield batches within both limits. An item that is too large has a batch to itself."""
    batch, size = list[T](), 0
    for item in items:
        if batch and (size + size_of(item) > max_size or len(batch) == max_length):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch
