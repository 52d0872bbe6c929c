"""Send one stream to S3: whole if it is short, and else in parts, several at a time."""

import base64
import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any

from zlib_ng import zlib_ng

from longhold.config.stores import S3
from longhold.errors import LongholdError, StoreUnavailable

# The parts of a very large object wait on disk.
_IN_MEMORY = 32 * 2**20
_TRIES = 3


class _Part:
    def __init__(self, uses_md5: bool) -> None:
        self.body = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self.size = 0
        self._crc32 = 0
        self._md5 = hashlib.md5(usedforsecurity=False) if uses_md5 else None

    def add(self, data: memoryview) -> None:
        self.body.write(data)
        self.size += len(data)
        if self._md5:
            self._md5.update(data)
        else:
            self._crc32 = zlib_ng.crc32(data, self._crc32)

    @property
    def checksum(self) -> dict[str, str]:
        name, digest = (
            ("ContentMD5", self._md5.digest()) if self._md5 else ("ChecksumCRC32", self._crc32.to_bytes(4))
        )
        return {name: base64.b64encode(digest).decode()}


class Upload:
    def __init__(self, call: Callable[..., Any], settings: S3, storage_class: str | None) -> None:
        self.size, self.adler32 = 0, 1
        self.had_parts = False
        self.was_checked = True  # A server that does not know a checksum header may just ignore it.
        self._call = call
        self._settings = settings
        self._class = {"StorageClass": storage_class} if storage_class else {}
        self._open: set[_Part] = set()

    def send(self, chunks: Iterable[bytes], max_size: int) -> None:
        parts = self._parts(chunks, max(self._settings.part_bytes, -(-max_size // self._settings.max_parts)))
        try:
            first, is_last = next(parts)
            if is_last:
                self._send(first, "put_object", IfNoneMatch="*", **self._class)
            else:
                self._send_in_parts(chain([first], (part for part, _ in parts)))
        finally:
            for part in self._open:
                part.body.close()

    def _parts(self, chunks: Iterable[bytes], part_size: int) -> Iterator[tuple[_Part, bool]]:
        """And whether it is the last."""
        part = self._new_part()
        for chunk in chunks:
            self.size, self.adler32 = self.size + len(chunk), zlib_ng.adler32(chunk, self.adler32)
            rest = memoryview(chunk)
            while rest:
                if part.size == part_size:
                    yield part, False
                    part = self._new_part()
                room = part_size - part.size
                part.add(rest[:room])
                rest = rest[room:]
        yield part, True

    def _new_part(self) -> _Part:
        self._open.add(part := _Part(self._settings.checksum == "md5"))
        return part

    def _send_in_parts(self, parts: Iterable[_Part]) -> None:
        self.had_parts, width = True, self._settings.uploads
        algorithm = {"ChecksumAlgorithm": "CRC32"} if self._settings.checksum == "crc32" else {}
        upload_id = self._call("create_multipart_upload", **algorithm, **self._class)["UploadId"]
        try:
            sent, sending = [], deque[Future[dict[str, Any]]]()
            with ThreadPoolExecutor(width, "longhold-s3") as pool:
                for number, part in enumerate(parts, 1):
                    sending.append(pool.submit(self._send_part, part, upload_id, number))
                    while sending and (len(sending) > width or sending[0].done()):
                        sent.append(sending.popleft().result())
                sent += [one.result() for one in sending]
            self._call(
                "complete_multipart_upload",
                UploadId=upload_id,
                MultipartUpload={"Parts": sent},
                IfNoneMatch="*",
            )
        except BaseException:
            with suppress(LongholdError):  # Then the next write or delete of this key does it.
                self._call("abort_multipart_upload", UploadId=upload_id)
            raise

    def _send_part(self, part: _Part, upload_id: str, number: int) -> dict[str, Any]:
        send = partial(self._send, part, "upload_part", UploadId=upload_id, PartNumber=number)
        for _ in range(_TRIES - 1):
            with suppress(StoreUnavailable):
                return {"PartNumber": number, **send()}
        return {"PartNumber": number, **send()}

    def _send(self, part: _Part, operation: str, **parameters: Any) -> dict[str, str]:
        part.body.seek(0)
        answer = self._call(operation, Body=part.body, ContentLength=part.size, **part.checksum, **parameters)
        self._open.discard(part)
        part.body.close()
        echoed = {name: answer[name] for name in ("ETag", "ChecksumCRC32") if name in answer}
        if part.checksum.get("ChecksumCRC32") not in (None, echoed.get("ChecksumCRC32")):
            self.was_checked = False
        return echoed
