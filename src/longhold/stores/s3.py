"""A store in an S3 bucket."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from typing import Any

from longhold.config.stores import ARCHIVE_CLASSES, S3, place_of
from longhold.errors import LongholdError, Offline
from longhold.stores.base import CHUNK_SIZE, INCOMING, Health, SentChunks, Store, StoredObject, check_key
from longhold.stores.s3_bucket import Bucket, Refused
from longhold.stores.s3_incoming import Incoming
from longhold.stores.s3_upload import Upload, copy

# Only these keys get an archive storage class, so that a rebuild needs no recall.
_PAYLOAD = ("packs/", "bundles/")
_RESTORE_DAYS = 2
_RESTORE_DAYS_OF_RECORDS = 3650  # Records are small, and commands read them all the time.


class S3Store(Store):
    may_archive = True
    checks_writes = True
    span = 8 * CHUNK_SIZE

    def __init__(self, name: str, settings: S3) -> None:
        self.name = name
        self.has_tape, self.max_bytes = settings.has_tape, settings.max_bytes
        self.bucket = Bucket(settings, f"the store '{name}' ({place_of(settings)[1]})")
        self._incoming = Incoming(self.bucket)
        self._settings = settings

    def close(self) -> None:
        self.bucket.close()

    def create(self) -> None:
        if not self.health().up:
            region = self._settings.region
            where = (
                {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
            )
            self._call_unless("BucketAlreadyOwnedByYou", "create_bucket", "", **where)

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        sent, upload = SentChunks(check_key(key), chunks, max_size), Upload(self.bucket, self._incoming, key)
        upload.send(sent, max_size, self._storage_class(key))
        if not upload.was_checked:
            self.read_back(key, sent.size, sent.adler32)
        if upload.had_parts:
            with suppress(LongholdError):
                self.discard_unfinished(key)

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Upload under a temporary name, check the bytes, and then copy them to the key.

        Some servers do not check an upload, and some overwrite an object in place.
        """
        sent = SentChunks(check_key(key), chunks, max_size)
        with self._incoming.replacement(key) as temporary:
            upload = Upload(self.bucket, self._incoming, temporary)
            upload.send(sent, max_size, {})
            if not upload.was_checked:
                sent.require_same(self._read(temporary, 0, None), self.name)
            copy(self.bucket, self._incoming, temporary, key, sent.size, self._storage_class(key))

    def _storage_class(self, key: str) -> dict[str, str]:
        wanted = self._settings.storage_class
        return {"StorageClass": wanted} if wanted and (key.startswith(_PAYLOAD) or not self.has_tape) else {}

    def unfinished(self) -> Iterator[str]:
        return iter(sorted(self._incoming.unfinished()))

    def discard_unfinished(self, key: str) -> None:
        self._incoming.discard(key)

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if size == 0:
            self.stat(key)
            return
        try:
            yield from self._read(check_key(key), offset, size)
        except Offline as error:
            if key.startswith(_PAYLOAD):
                raise
            self.recall([key])  # Jobs recall only packs and bundles.
            raise Offline(
                str(error), "longhold has asked the S3 server to recall the object. Try again in a few hours."
            ) from None

    def _read(self, name: str, offset: int, size: int | None) -> Iterator[bytes]:
        wanted = {"Range": f"bytes={offset}-{offset + size - 1 if size else ''}"} if offset or size else {}
        try:
            reply = self.bucket.call("get_object", name, **wanted)
        except Refused as refusal:
            if refusal.status == 416 and offset >= self._size(name):
                return
            raise
        with self.bucket.errors("get_object", name), closing(reply["Body"]) as body:
            left = self._length_of(reply, name, offset, size)
            while left > 0 and (chunk := body.read(min(CHUNK_SIZE, left))):
                left -= len(chunk)
                yield chunk
            if left or body.read(1):
                raise self.bucket.wrong_reply("get_object", name)

    def _length_of(self, reply: Any, name: str, offset: int, size: int | None) -> int:
        """Return how many bytes the reply must contain. Raise if its headers announce a different range."""
        if found := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", reply.get("ContentRange", "")):
            start, end, total = int(found[1]), int(found[2]) + 1, int(found[3])
        else:
            is_whole = "ContentLength" in reply and not (offset or size)
            start, end = 0, (total := reply["ContentLength"] if is_whole else self._size(name))
        is_encoded = reply.get("ContentEncoding", "") not in ("", "identity", "aws-chunked")
        if is_encoded or (start, end) != (offset, total if size is None else min(offset + size, total)):
            raise self.bucket.wrong_reply("get_object", name)
        return end - start

    def stat(self, key: str) -> StoredObject:
        return StoredObject(key, self._size(check_key(key)))

    def _size(self, name: str) -> int:
        if (size := self.bucket.head(name).get("ContentLength")) is None:
            raise self.bucket.wrong_reply("head_object", name)
        return int(size)

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        pages = self._pages(folder, after)
        first = next(pages)
        found = (
            StoredObject(item["Key"].removeprefix(self.bucket.prefix), item["Size"])
            for page in chain([first], pages)
            for item in page.get("Contents", ())
        )
        wanted = (item for item in found if item.key > after)
        yield from wanted if first["IsTruncated"] and self._lists_in_order(folder) else sorted(set(wanted))

    def _pages(self, folder: str, after: str) -> Iterator[Any]:
        # rclone 1.73 lists by time. If it is given a key, it omits whatever was written before that key. It
        # ignores a name that is not a key, and "!" sorts before every character that a key may have.
        start = after and f"{self.bucket.prefix}{after}!"
        return self.bucket.pages("list_objects_v2", f"{check_key(folder)}/", StartAfter=start)

    def _lists_in_order(self, folder: str) -> bool:
        """Return whether the server lists in key order. If so, it returns nothing after the last key."""
        end = f"{self.bucket.prefix}{folder}/~"
        page = self.bucket.call("list_objects_v2", Prefix=end[:-1], StartAfter=end, MaxKeys=1)
        return all(item["Key"] > end for item in page.get("Contents", ()))

    def delete(self, key: str) -> None:
        self.bucket.remove(check_key(key))
        self.discard_unfinished(key)

    def health(self) -> Health:
        """Check with a listing, because a reply to a HEAD does not prove that it comes from the server."""
        try:
            self.bucket.call("list_objects_v2", Prefix=f"{self.bucket.prefix}{INCOMING}/", MaxKeys=1)
        except LongholdError as error:
            if isinstance(error, Refused) and error.reason == "NoSuchBucket":
                return Health(False, f"the bucket of {self.bucket.title} does not exist", is_absent=True)
            return Health(False, str(error))
        return Health(True)

    def recall(self, keys: Sequence[str]) -> None:
        for key in keys:
            head = self.bucket.head(check_key(key))
            if _is_archived(head) and 'ongoing-request="true"' not in head.get("Restore", ""):
                # Intelligent-Tiering restores the object for good, and rejects a number of days.
                days = _RESTORE_DAYS if key.startswith(_PAYLOAD) else _RESTORE_DAYS_OF_RECORDS
                request = {} if "ArchiveStatus" in head else {"Days": days}
                self._call_unless("RestoreAlreadyInProgress", "restore_object", key, RestoreRequest=request)

    def is_ready(self, key: str) -> bool:
        return not _is_archived(self.bucket.head(check_key(key)))

    def is_on_tape(self, key: str) -> bool:
        self.stat(key)
        return self.has_tape

    def _call_unless(self, harmless: str, operation: str, name: str, **parameters: Any) -> None:
        try:
            self.bucket.call(operation, name, **parameters)
        except Refused as refusal:
            if refusal.reason != harmless:
                raise


def _is_archived(head: Any) -> bool:
    """Return whether the object is offline.

    A lifecycle rule or Intelligent-Tiering may have archived any object, whatever the settings say.
    """
    is_restored = 'ongoing-request="false"' in head.get("Restore", "")
    return "ArchiveStatus" in head or (head.get("StorageClass") in ARCHIVE_CLASSES and not is_restored)
