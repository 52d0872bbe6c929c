"""A store in an S3 bucket."""

import os
import ssl
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from longhold.config.stores import ARCHIVE_CLASSES, S3, place_of
from longhold.errors import (
    DiskFull,
    LongholdError,
    ObjectExists,
    ObjectMissing,
    Offline,
    StoreError,
    StoreUnavailable,
)
from longhold.names import show
from longhold.stores.base import CHUNK_SIZE, Health, Store, StoredObject, bounded, check_key
from longhold.stores.s3_upload import Upload

_PAYLOAD = ("packs/", "bundles/")  # All else stays in the standard class, so a rebuild recalls nothing.
_RESTORE_DAYS = 2
_PASSING = {
    *("NoSuchBucket", "NoSuchUpload", "RequestTimeout", "SlowDown", "ConditionalRequestConflict"),
    *("IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch", "InvalidPart", "OperationAborted"),
}


class S3Store(Store):
    checks_writes = True
    span = 8 * CHUNK_SIZE

    def __init__(self, name: str, settings: S3) -> None:
        self.name = name
        self.has_tape, self.max_bytes = settings.has_tape, settings.max_bytes
        self._settings = settings
        self._prefix = f"{settings.prefix}/" if settings.prefix else ""
        self._title = f"the store '{name}' ({place_of(settings)[1]})"
        self._client: Any = None
        self._opening = threading.Lock()

    @property
    def client(self) -> Any:
        with self._opening:
            if self._client is None:
                self._client = _connect(self._settings)
            return self._client

    def close(self) -> None:
        with self._opening:
            if self._client:
                self._client.close()
            self._client = None

    def create(self) -> None:
        if not self.health().up:
            region = self._settings.region
            where = (
                {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
            )
            with suppress(ObjectExists):
                self.call("create_bucket", **where)

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        is_payload = check_key(key).startswith(_PAYLOAD)
        storage_class = self._settings.storage_class if is_payload or not self.has_tape else None
        upload = Upload(partial(self._call_on, key), self._settings, storage_class)
        upload.send(bounded(key, chunks, max_size), max_size)
        if upload.had_parts:
            with suppress(LongholdError):
                self._abort_unfinished(key)
        if not upload.was_checked:
            self.read_back(key, upload.size, upload.adler32)

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if size == 0:
            self.stat(key)
            return
        wanted = {"Range": f"bytes={offset}-{offset + size - 1 if size else ''}"} if offset or size else {}
        try:
            answer = self._call_on(key, "get_object", **wanted)
        except _PastTheEnd:
            return
        with self._errors("read", key), closing(answer["Body"]) as body:
            yield from iter(lambda: body.read(CHUNK_SIZE), b"")

    def stat(self, key: str) -> StoredObject:
        return StoredObject(key, self._head(key)["ContentLength"])

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        query = {"Prefix": f"{self._prefix}{check_key(folder)}/", "StartAfter": self._prefix + after}
        query = {name: value for name, value in query.items() if value}
        while True:
            page = self.call("list_objects_v2", **query)
            for found in page.get("Contents", ()):
                yield StoredObject(found["Key"].removeprefix(self._prefix), found["Size"])
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, key: str) -> None:
        self._abort_unfinished(key)
        with suppress(ObjectMissing):
            self._call_on(key, "delete_object")

    def health(self) -> Health:
        try:
            self.call("head_bucket")
        except ObjectMissing:
            return Health(False, f"{self._title} has no such bucket", is_absent=True)
        except LongholdError as error:
            return Health(False, str(error))
        return Health(True)

    def recall(self, keys: Sequence[str]) -> None:
        for key in keys:
            if not self.is_ready(key):
                with suppress(ObjectExists):  # It is on its way.
                    self._call_on(key, "restore_object", RestoreRequest={"Days": _RESTORE_DAYS})

    def is_ready(self, key: str) -> bool:
        head = self._head(key)
        return head.get("StorageClass") not in ARCHIVE_CLASSES or 'ongoing-request="false"' in head.get(
            "Restore", ""
        )

    def is_on_tape(self, key: str) -> bool:
        self.stat(key)
        return self.has_tape

    def call(self, operation: str, **parameters: Any) -> Any:
        key = parameters.get("Key", "").removeprefix(self._prefix)
        with self._errors(operation.replace("_", " "), key):
            return getattr(self.client, operation)(Bucket=self._settings.bucket, **parameters)

    def _call_on(self, key: str, operation: str, **parameters: Any) -> Any:
        return self.call(operation, Key=self._prefix + check_key(key), **parameters)

    def _head(self, key: str) -> Any:
        try:
            return self._call_on(key, "head_object")
        except ObjectMissing:
            self.require_up()  # The answer to a HEAD does not say whether it is the bucket that is missing.
            raise

    def _abort_unfinished(self, key: str) -> None:
        name = self._prefix + check_key(key)
        for upload in self.call("list_multipart_uploads", Prefix=name).get("Uploads", ()):
            if upload["Key"] == name:
                with suppress(StoreUnavailable):
                    self._call_on(key, "abort_multipart_upload", UploadId=upload["UploadId"])

    @contextmanager
    def _errors(self, action: str, key: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, SSLError
        from urllib3.exceptions import HTTPError

        try:
            yield
        except ClientError as error:
            code, status = (
                error.response["Error"].get("Code"),
                error.response["ResponseMetadata"]["HTTPStatusCode"],
            )
            raise self._refusal(action, key, show(str(code)[:100]), status) from None
        except SSLError:
            hint = "If a private CA has signed its certificate, set ca_file."
            raise StoreUnavailable(f"{self._title} cannot be reached, as TLS failed", hint) from None
        except (BotoCoreError, HTTPError) as error:
            raise StoreUnavailable(f"{self._title} does not answer ({type(error).__name__})") from None

    def _refusal(self, action: str, key: str, code: str, status: int) -> LongholdError:
        """The server's own message is left out, as it may quote the access key."""
        text = f"{self._title} cannot {action}{key and ' '}{key}: {code}"
        if status == 507 or "QuotaExceeded" in code:
            return DiskFull(f"{self._title} has no room left ({code})")
        if code in _PASSING or status in (429, 500, 502, 503, 504):
            return StoreUnavailable(text)
        if code == "InvalidObjectState":
            return Offline(f"{self._title} has {key} only in its archive")
        if status == 404:
            return ObjectMissing(f"{self._title} does not have {key}")
        if status == 412 or code in ("BucketAlreadyOwnedByYou", "RestoreAlreadyInProgress"):
            return ObjectExists(f"{self._title} already has {key}")
        if status == 416:
            return _PastTheEnd(text)
        if status in (401, 403):
            # No fault of the object's, so no copy may be marked as bad for it.
            return StoreUnavailable(text, "Check access_key and secret_key, and what they may do.")
        if code == "InvalidStorageClass":
            return StoreError(text, "Check storage_class. Its names are in capitals.")
        return StoreError(
            text, "If the server is an older one, set checksum to md5." if "put" in action else ""
        )


class _PastTheEnd(StoreError):
    pass


def _connect(settings: S3) -> Any:
    import botocore.session
    from botocore.config import Config

    # With keys, region and endpoint given, and no files to read, it has no cause to ask a metadata service.
    nothing = (None, None, os.devnull, None)
    session = botocore.session.Session(
        {"config_file": nothing, "credentials_file": nothing, "profile": (None, None, None, None)}
    )
    config = Config(
        connect_timeout=min(settings.timeout_seconds, 10),
        read_timeout=settings.timeout_seconds,
        retries={"total_max_attempts": 1, "mode": "standard"},
        defaults_mode="legacy",
        max_pool_connections=settings.uploads + 16,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        parameter_validation=False,
        s3={"addressing_style": "path", "payload_signing_enabled": False},
    )
    return session.create_client(
        "s3",
        region_name=settings.region,
        endpoint_url=settings.url,
        aws_access_key_id=settings.access_key,
        aws_secret_access_key=settings.secret_key,
        verify=settings.ca_file or ssl.get_default_verify_paths().cafile or True,
        config=config,
    )
