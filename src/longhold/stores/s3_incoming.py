"""The temporary objects in a bucket's folder `.incoming`, and the unfinished multipart uploads.

The suffix of a temporary object's name says what the object is:
- `.new`: the bytes that will replace an object, once they have been checked.
- `.upload`: a note with the id of a multipart upload. Not every server supports or allows listing uploads.
- `.lock`: a writer's claim on a key, on a server that cannot refuse to overwrite an object.
"""

import json
import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from longhold.errors import LongholdError, ObjectExists, ObjectMissing, StoreUnavailable
from longhold.stores.base import INCOMING, final_key, final_keys, is_key, temporary_name, temporary_prefix
from longhold.stores.s3_bucket import CONTENT_TYPE, Bucket, NotUnderstood, Refused

_PROBE = f"{INCOMING}/overwrite-test"
_MAX_NOTE_BYTES = 2**13


class Incoming:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def unfinished(self) -> set[str]:
        uploads = (name for name, _ in self._listed_uploads(""))
        return final_keys(map(_leaf, self._objects(""))) | set(filter(None, map(_key_of, uploads)))

    def discard(self, key: str) -> None:
        for name in self._objects(temporary_prefix(key)):
            if name.endswith(".upload"):
                self._abort_noted(name, key)
            elif name.endswith(".new"):  # The process may have died just after it replaced the object.
                self._bucket.remove_older_versions(key)
            self._bucket.remove(name)
        for name, upload_id in self._listed_uploads(key):
            if name == key:
                self._abort(name, upload_id)

    @contextmanager
    def replacement(self, key: str) -> Iterator[str]:
        """Yield a temporary name. The caller writes the object, checks it, and copies it to the key."""
        name = _new_name(key, ".new")
        try:
            yield name
        except BaseException:
            with suppress(LongholdError):  # Anything left behind is listed as unfinished.
                self._bucket.remove(name)
            raise
        self._bucket.remove_older_versions(key)
        self._bucket.remove(name)

    @contextmanager
    def multipart_upload(self, name: str, **parameters: str) -> Iterator[str]:
        """Yield the id of a new upload, and abort the upload if the caller raises."""
        created = self._bucket.call("create_multipart_upload", name, ContentType=CONTENT_TYPE, **parameters)
        note, upload_id = _new_name(_key_of(name), ".upload"), created["UploadId"]
        try:
            self._bucket.put_small(note, json.dumps([name, upload_id]).encode())
            yield upload_id
        except BaseException:
            with suppress(LongholdError):  # Anything left behind is listed as unfinished.
                self._abort(name, upload_id)
                self._bucket.remove(note)
            raise
        with suppress(LongholdError):
            self._bucket.remove(note)

    @contextmanager
    def only_if_free(self, name: str) -> Iterator[dict[str, str]]:
        """Keep the request in the block from overwriting an object. Yield the parameters that it needs."""
        if not is_key(name):  # A temporary name is random, and so is always free.
            yield {}
        elif self._refuses_overwrites:
            yield {"IfNoneMatch": "*"}
        else:
            with self._lock(name):
                self.require_free(name)
                yield {}

    def require_free(self, name: str) -> None:
        with suppress(ObjectMissing):
            self._bucket.head(name)
            raise ObjectExists(f"{self._bucket.title} already has {name}")

    @cached_property
    def _refuses_overwrites(self) -> bool:
        """Return whether `If-None-Match` works. rclone ignores that header, and Backblaze B2 refuses it."""
        try:
            for _ in range(2):
                self._bucket.put_small(_PROBE, IfNoneMatch="*")
        except ObjectExists:
            return True
        except NotUnderstood:
            return False
        except Refused as refusal:
            if not refusal.is_permanent:
                raise
        return False

    @contextmanager
    def _lock(self, key: str) -> Iterator[None]:
        """Lock a key. Each writer puts a lock and then lists them, so of two at least one sees the other."""
        name, timeout = _new_name(key, ".lock"), self._bucket.settings.timeout_seconds
        deadline = time.monotonic() + 2 * timeout + 2
        try:
            while True:
                self._bucket.put_small(name)
                found = self._objects(temporary_prefix(key))
                if own := found.pop(name, None):
                    # An older lock belongs to a dead process. Both times come from the server's clock.
                    oldest = own - timedelta(seconds=timeout)
                    if not any(other.endswith(".lock") and made >= oldest for other, made in found.items()):
                        break
                if time.monotonic() > deadline:
                    raise StoreUnavailable(
                        f"{self._bucket.title} cannot write {key}, because another write of that object has "
                        "not finished"
                    )
                self._bucket.remove(name)
                time.sleep(random.uniform(0.01, 0.3))
            yield
        finally:
            with suppress(LongholdError):
                self._bucket.remove(name)

    def _objects(self, start: str) -> dict[str, Any]:
        """Return the time at which each temporary object was written, by its name."""
        return {
            found["Key"].removeprefix(self._bucket.prefix): found["LastModified"]
            for page in self._bucket.pages("list_objects_v2", f"{INCOMING}/{start}")
            for found in page.get("Contents", ())
        }

    def _listed_uploads(self, start: str) -> Iterator[tuple[str, str]]:
        """Yield the names and ids of uploads, if the server lists them. Release 0.1.0 wrote no notes."""
        try:
            for page in self._bucket.pages("list_multipart_uploads", start):
                for upload in page.get("Uploads", ()):
                    yield upload["Key"].removeprefix(self._bucket.prefix), upload["UploadId"]
        except Refused as refusal:
            # rclone says NoSuchUpload for a bucket that has had no uploads.
            if not (refusal.is_permanent or refusal.reason == "NoSuchUpload"):
                raise

    def _abort_noted(self, note: str, key: str) -> None:
        with suppress(ObjectMissing, ValueError):  # If the note is incomplete, no part was uploaded.
            reply = self._bucket.call("get_object", note)
            with self._bucket.errors("get_object", note), closing(reply["Body"]) as body:
                name, upload_id = json.loads(body.read(_MAX_NOTE_BYTES))
            if _key_of(name) == key:
                self._abort(name, upload_id)

    def _abort(self, name: str, upload_id: str) -> None:
        try:
            self._bucket.call("abort_multipart_upload", name, UploadId=upload_id)
        except Refused as refusal:
            if refusal.reason != "NoSuchUpload":
                raise


def _new_name(key: str, suffix: str) -> str:
    return f"{INCOMING}/{temporary_name(key)}{suffix}"


def _leaf(name: str) -> str:
    return name.removeprefix(f"{INCOMING}/")


def _key_of(name: str) -> str:
    return name if is_key(name) else final_key(_leaf(name))
