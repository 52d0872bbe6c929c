"""SHA-256 in a thread of its own, so that a large file is read, hashed and written at the same time."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from longhold.errors import Damaged

_MIN_THREADED_SIZE = 8 * 2**20
_MAX_PENDING_CHUNKS = 4


class Sha256:
    """The caller must not modify a chunk later.

    If `digest` is never called, the thread ends with this object.
    """

    def __init__(self, size: int) -> None:
        self._digest = hashlib.sha256()
        self._thread = ThreadPoolExecutor(1, "longhold-hash") if size >= _MIN_THREADED_SIZE else None
        self._pending: deque[Future[None]] = deque()

    def update(self, chunk: bytes | memoryview) -> None:
        if not self._thread:
            self._digest.update(chunk)
            return
        if len(self._pending) == _MAX_PENDING_CHUNKS:
            self._pending.popleft().result()
        self._pending.append(self._thread.submit(self._digest.update, chunk))

    def digest(self) -> bytes:
        if self._thread:
            self._thread.shutdown()
        while self._pending:
            self._pending.popleft().result()
        return self._digest.digest()


def checked(chunks: Iterable[bytes], size: int, sha256: bytes | None) -> Iterator[bytes]:
    """Yield the chunks, but hold the last back until all are checked. Without a digest, check the length."""
    digest, held, left = Sha256(size) if sha256 else None, b"", size
    for chunk in chunks:
        if (left := left - len(chunk)) < 0:
            break
        if held:
            yield held
        held = chunk
        if digest:
            digest.update(chunk)
    if left or (digest and digest.digest() != sha256):
        raise Damaged("what has arrived is not what was archived")
    yield held
