"""Send requests to an S3 bucket, and tell the server's own replies from those of a proxy."""

import base64
import hashlib
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from msgspec.structs import replace

from longhold.config.stores import S3
from longhold.errors import (
    DiskFull,
    LongholdError,
    ObjectExists,
    ObjectMissing,
    Offline,
    StoreError,
    StoreUnavailable,
)
from longhold.util.names import show

CONTENT_TYPE = "application/octet-stream"

# For each request, a field that a real reply has, and that a proxy's page with the status 200 lacks.
_EXPECTED = {
    "put_object": "ETag",
    "upload_part": "ETag",
    "copy_object": "CopyObjectResult",
    "upload_part_copy": "CopyPartResult",
    "create_multipart_upload": "UploadId",
    "complete_multipart_upload": "ETag",
    "list_objects_v2": "IsTruncated",
    "list_object_versions": "IsTruncated",
    "list_multipart_uploads": "Bucket",
}
# The parameters that ask for the next page of a listing, and the fields that give their values.
_NEXT_PAGE = {
    "list_objects_v2": {"ContinuationToken": "NextContinuationToken"},
    "list_object_versions": {"KeyMarker": "NextKeyMarker", "VersionIdMarker": "NextVersionIdMarker"},
    "list_multipart_uploads": {"KeyMarker": "NextKeyMarker", "UploadIdMarker": "NextUploadIdMarker"},
}
_UPLOADING = ("put_object", "upload_part", "create_multipart_upload")
_NOT_UNDERSTOOD = ("NotImplemented", "InvalidRequest", "InvalidArgument")
# The permission that each request needs on AWS.
_RIGHTS = {
    "delete_object": "s3:DeleteObject (for a versioned bucket, also s3:DeleteObjectVersion)",
    "list_object_versions": "s3:ListBucketVersions",
    "abort_multipart_upload": "s3:AbortMultipartUpload",
    "restore_object": "s3:RestoreObject",
}


class Refused(StoreUnavailable):
    """An error reply that says nothing certain about the object."""

    def __init__(self, message: str, hint: str = "", reason: str = "", status: int = 0) -> None:
        super().__init__(message, hint)
        self.reason = reason
        self.status = status

    @property
    def is_permanent(self) -> bool:
        """Return whether the server does not support this request, or denies it to this access key."""
        return self.status in (405, 501) or self.reason in ("AccessDenied", *_NOT_UNDERSTOOD)


class NotUnderstood(StoreError):
    """The server does not accept an upload in this form."""


class Bucket:
    """An S3 bucket. All object names are relative to the prefix in the settings."""

    def __init__(self, settings: S3, title: str) -> None:
        self.settings = settings
        self.title = title
        self.prefix = f"{settings.prefix}/" if settings.prefix else ""
        self._client: Any = None
        self._opening = threading.Lock()
        self._has_request_ids = False

    def close(self) -> None:
        with self._opening:
            if self._client:
                self._client.close()
            self._client = None

    @property
    def client(self) -> Any:
        with self._opening:
            self._client = self._client or _connect(self.settings)
            return self._client

    def sibling(self, name: str, title: str) -> "Bucket":
        """Return another bucket on the same server, which shares this one's connections."""
        other = Bucket(replace(self.settings, bucket=name), title)
        other._client = self.client
        return other

    def call(self, operation: str, name: str = "", **parameters: Any) -> Any:
        client, key = self.client, {"Key": self.prefix + name} if name else {}
        with self.errors(operation, name):
            reply = getattr(client, operation)(Bucket=self.settings.bucket, **key, **parameters)
        if not self._is_from_s3(operation, reply):
            if "Body" in reply:
                reply["Body"].close()
            raise self.wrong_reply(operation, name)
        return reply

    def pages(self, operation: str, start: str, **query: str) -> Iterator[Any]:
        """Yield the pages of a listing of the names that begin with `start`."""
        query |= {"Prefix": self.prefix + start}
        while True:
            yield (page := self.call(operation, **{name: value for name, value in query.items() if value}))
            if not page.get("IsTruncated"):
                return
            following = {name: page.get(field, "") for name, field in _NEXT_PAGE[operation].items()}
            if all(query.get(name, "") == value for name, value in following.items()):
                raise self.wrong_reply(operation, start)
            query |= following

    def head(self, name: str) -> Any:
        try:
            return self.call("head_object", name)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            # The reply to a HEAD has no body. Only a GET shows what is missing, and whether S3 says so.
            with suppress(Offline):
                self.call("get_object", name, Range="bytes=0-0")["Body"].close()
            return self.call("head_object", name)

    def put_small(self, name: str, body: bytes = b"", **parameters: Any) -> None:
        md5 = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
        self.call("put_object", name, Body=body, ContentMD5=md5, ContentType=CONTENT_TYPE, **parameters)

    def remove(self, name: str) -> None:
        """Remove an object with all its versions. In a versioned bucket, a plain delete only hides it."""
        reply = {}
        with suppress(ObjectMissing):
            reply = self.call("delete_object", name)
        self._remove_versions(name, self._versions(name, _is_versioned(reply)))

    def remove_older_versions(self, name: str) -> None:
        """Remove all but the latest version.

        Do nothing if the object has been deleted, because an older version may then be the last copy.
        """
        with suppress(ObjectMissing):
            versions = self._versions(name, _is_versioned(self.head(name)))
            self._remove_versions(name, [version for version in versions if not version["IsLatest"]])

    def _versions(self, name: str, is_versioned: bool) -> list[Any]:
        try:
            pages = list(self.pages("list_object_versions", name))
        except Refused as refusal:
            if is_versioned or not refusal.is_permanent:
                raise
            return []
        # Delete markers come last, so that an interrupted removal does not bring the object back.
        found = (
            item for kind in ("Versions", "DeleteMarkers") for page in pages for item in page.get(kind, ())
        )
        return [version for version in found if version["Key"] == self.prefix + name]

    def _remove_versions(self, name: str, versions: list[Any]) -> None:
        for version in versions:
            with suppress(ObjectMissing):
                self.call("delete_object", name, VersionId=version["VersionId"])

    def _is_from_s3(self, operation: str, reply: Any) -> bool:
        metadata = reply["ResponseMetadata"]
        headers = metadata["HTTPHeaders"]
        has_request_id = "x-amz-request-id" in headers
        self._has_request_ids |= has_request_id
        if operation in _EXPECTED:
            return _EXPECTED[operation] in reply
        if operation in ("get_object", "head_object"):
            is_marked = has_request_id or ("etag" in headers and not self._has_request_ids)
            return is_marked and not headers.get("content-type", "").startswith("text/html")
        return has_request_id or metadata["HTTPStatusCode"] != 200 or headers.get("content-length") == "0"

    def wrong_reply(self, operation: str, name: str) -> StoreUnavailable:
        return StoreUnavailable(
            f"{self._cannot(operation, name)}: the server's reply does not match the request",
            "Check the store's url setting, and any proxy between longhold and the S3 server.",
        )

    @contextmanager
    def errors(self, operation: str, name: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, SSLError
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError

        try:
            yield
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            code = show(str(error.response.get("Error", {}).get("Code") or status)[:100])
            if operation in _UPLOADING and self._client:
                # A server that refuses an upload may drop the connection, which would fail the next request.
                self._client.close()
            raise self._refusal(operation, name, code, status) from None
        except ResponseParserError:
            raise self.wrong_reply(operation, name) from None
        except SSLError:
            hint = (
                "If a private certificate authority signed the server's certificate, set the store's ca_file."
            )
            raise StoreUnavailable(
                f"{self.title} cannot be reached, because the TLS connection failed", hint
            ) from None
        except (BotoCoreError, HTTPError) as error:
            raise StoreUnavailable(f"{self.title} does not answer ({type(error).__name__})") from None

    def _refusal(self, operation: str, name: str, code: str, status: int) -> LongholdError:
        """Return the error for a reply. The server's message is omitted, as it may quote the access key."""
        text, is_upload = f"{self._cannot(operation, name)}: {code}", operation in _UPLOADING
        is_write = is_upload or "copy" in operation or operation == "complete_multipart_upload"
        if is_write and (status == 507 or "QuotaExceeded" in code):
            return DiskFull(f"{self.title} has no space left ({code})")
        if is_write and status == 412:
            return ObjectExists(f"{self.title} already has {name}")
        if is_write and code == "InvalidStorageClass":
            return StoreError(
                text,
                "Check the store's storage_class setting. Storage classes are written in capital letters.",
            )
        if is_upload and code in _NOT_UNDERSTOOD:
            return NotUnderstood(
                text,
                "An older S3 server may not support this checksum. Try setting the store's checksum to md5.",
            )
        if name and not is_write and status == 404 and code in ("NoSuchKey", "NoSuchVersion"):
            return ObjectMissing(f"{self.title} does not have {name}")
        if code == "InvalidObjectState":
            return Offline(
                f"{self.title} has {name} only in an archive storage class, from which it must be recalled "
                "first"
            )
        hint = (
            "Check the store's access_key and secret_key settings, and the permissions of that key."
            if status in (401, 403)
            else ""
        )
        if hint and operation in _RIGHTS:
            hint = f"Grant the store's access key the permission {_RIGHTS[operation]}."
        return Refused(text, hint, code, status)

    def _cannot(self, operation: str, name: str) -> str:
        return f"{self.title} cannot {operation.removesuffix('_v2').replace('_', ' ')} {name}".rstrip()


def _is_versioned(reply: Any) -> bool:
    return bool(reply.get("DeleteMarker")) or reply.get("VersionId") not in (None, "", "null")


@cache
def _description_loader() -> Any:
    """All stores share botocore's description of S3, which is slow to read."""
    from botocore.loaders import create_loader

    return create_loader()


def _connect(settings: S3) -> Any:
    import botocore.session
    from botocore.config import Config

    # Given keys, a region, an endpoint and no files to read, botocore never asks a metadata service.
    nothing = (None, None, os.devnull, None)
    session = botocore.session.Session(
        {"config_file": nothing, "credentials_file": nothing, "profile": (None, None, None, None)}
    )
    session.register_component("data_loader", _description_loader())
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
    client = session.create_client(
        "s3",
        region_name=settings.region,
        endpoint_url=settings.url,
        aws_access_key_id=settings.access_key,
        aws_secret_access_key=settings.secret_key,
        verify=settings.ca_file or ssl.get_default_verify_paths().cafile or True,
        config=config,
    )
    client.meta.events.register_first("needs-retry.s3.HeadBucket", _follow_only_named_regions)
    return client


def _follow_only_named_regions(response: Any, request_dict: dict[str, Any], **_: object) -> None:
    """Stop botocore from answering a redirect that names no region with HeadBucket, again and again."""
    if response and "x-amz-bucket-region" not in response[0].headers:
        request_dict["context"]["s3_redirect"] = {"redirected": True}
