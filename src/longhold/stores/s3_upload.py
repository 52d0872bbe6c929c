"""Upload a stream to S3: in one request if it is short, and otherwise in parallel parts."""

import base64
import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any

from zlib_ng import zlib_ng

from longhold.errors import StoreUnavailable
from longhold.stores.s3_bucket import CONTENT_TYPE, Bucket
from longhold.stores.s3_incoming import Incoming

# A part that is larger than this is buffered on disk.
_IN_MEMORY = 32 * 2**20
_TRIES = 3
# The most that S3 copies in one request.
_MAX_COPY_BYTES = 5 * 2**30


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
    def __init__(self, bucket: Bucket, incoming: Incoming, name: str) -> None:
        self.had_parts = False
        self.was_checked = True  # False if the server ignored the checksum header, as some do.
        self._name = name
        self._call = bucket.call
        self._incoming = incoming
        self._settings = bucket.settings
        self._open: set[_Part] = set()

    def send(self, chunks: Iterable[bytes], max_size: int, storage_class: dict[str, str]) -> None:
        """Upload the chunks. Raise `ObjectExists` if the name is taken."""
        parts = self._split_into_parts(
            chunks, max(self._settings.part_bytes, -(-max_size // self._settings.max_parts))
        )
        try:
            first, is_last = next(parts)
            if is_last:
                with self._incoming.only_if_free(self._name) as condition:
                    self._send(first, "put_object", ContentType=CONTENT_TYPE, **condition, **storage_class)
            else:
                self._send_in_parts(chain([first], (part for part, _ in parts)), storage_class)
        finally:
            for part in self._open:
                part.body.close()

    def _split_into_parts(self, chunks: Iterable[bytes], part_size: int) -> Iterator[tuple[_Part, bool]]:
        """Yield each part, and whether it is the last."""
        part = self._new_part()
        for chunk in chunks:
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

    def _send_in_parts(self, parts: Iterable[_Part], storage_class: dict[str, str]) -> None:
        self.had_parts, width = True, self._settings.uploads
        algorithm = {"ChecksumAlgorithm": "CRC32"} if self._settings.checksum == "crc32" else {}
        with self._incoming.multipart_upload(self._name, **algorithm, **storage_class) as upload_id:
            sent, sending = [], deque[Future[dict[str, Any]]]()
            with ThreadPoolExecutor(width, "longhold-s3") as pool:
                for number, part in enumerate(parts, 1):
                    sending.append(pool.submit(self._send_part, part, upload_id, number))
                    while sending and (len(sending) > width or sending[0].done()):
                        sent.append(sending.popleft().result())
                sent += [future.result() for future in sending]
            # Some servers honour `If-None-Match` only for an object that is sent in one request.
            self._incoming.require_free(self._name)
            with self._incoming.only_if_free(self._name) as condition:
                whole = {"UploadId": upload_id, "MultipartUpload": {"Parts": sent}}
                self._call("complete_multipart_upload", self._name, **whole, **condition)

    def _send_part(self, part: _Part, upload_id: str, number: int) -> dict[str, Any]:
        send = partial(self._send, part, "upload_part", UploadId=upload_id, PartNumber=number)
        for _ in range(_TRIES - 1):
            with suppress(StoreUnavailable):
                return {"PartNumber": number, **send()}
        return {"PartNumber": number, **send()}

    def _send(self, part: _Part, operation: str, **parameters: Any) -> dict[str, str]:
        part.body.seek(0)
        answer = self._call(
            operation, self._name, Body=part.body, ContentLength=part.size, **part.checksum, **parameters
        )
        self._open.discard(part)
        part.body.close()
        echoed = {name: answer[name] for name in ("ETag", "ChecksumCRC32") if name in answer}
        if part.checksum.get("ChecksumCRC32") not in (None, echoed.get("ChecksumCRC32")):
            self.was_checked = False
        return echoed


def copy(
    bucket: Bucket, incoming: Incoming, source: str, key: str, size: int, storage_class: dict[str, str]
) -> None:
    """Make the server copy an object to a key, overwriting any object there."""
    origin = {"Bucket": bucket.settings.bucket, "Key": bucket.prefix + source}
    if size <= _MAX_COPY_BYTES:
        bucket.call("copy_object", key, CopySource=origin, **storage_class)
        return
    with incoming.multipart_upload(key, **storage_class) as upload_id:
        parts = []
        for number, start in enumerate(range(0, size, _MAX_COPY_BYTES), 1):
            span = f"bytes={start}-{min(start + _MAX_COPY_BYTES, size) - 1}"
            part = {"UploadId": upload_id, "PartNumber": number, "CopySourceRange": span}
            reply = bucket.call("upload_part_copy", key, CopySource=origin, **part)
            parts.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
        bucket.call("complete_multipart_upload", key, UploadId=upload_id, MultipartUpload={"Parts": parts})
