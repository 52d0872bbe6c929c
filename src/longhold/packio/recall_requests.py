"""The rules for asking a tape server for objects. The catalog notes each request, so that it is made once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from longhold.catalog import recalls
from longhold.repository import Repository

# A server may forget a request, and a process may die before it has made one.
ASK_AGAIN_AFTER = timedelta(minutes=15)


@contextmanager
def forgetting_on_error(repo: Repository, store: str, keys: Iterable[str]) -> Iterator[None]:
    """Remove the notes of these requests if the block fails, so that the next attempt asks again at once."""
    try:
        yield
    except BaseException:
        with repo.catalog.writing() as tx:
            for key in keys:
                recalls.forget_recall(tx, store, key)
        raise
