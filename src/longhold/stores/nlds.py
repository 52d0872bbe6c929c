"""Read the buckets and tars of an NLDS site. Nothing here writes or deletes.

A bucket is named by an address of the form s3://HOST/BUCKET, and a tar by root://HOST//PATH. longhold
connects only to the hosts that the site's server_config names, because NLDS's users could choose a host
themselves.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from urllib.parse import urlsplit

from longhold.config.nlds_site import NldsSite
from longhold.config.stores import S3, Xrootd
from longhold.errors import ObjectMissing, StoreError, StoreUnavailable, require_extra
from longhold.stores.base import CHUNK_SIZE
from longhold.stores.s3_bucket import Bucket, Refused
from longhold.stores.xrootd import XrootdStore
from longhold.util.names import as_bytes, as_text, show

_OWN_PREFIX = "nlds."  # Of the names of NLDS's buckets, and of its folders on tape.


class NotReadable(StoreError):
    """The server_config gives no access to this place. Trying again does not help."""


class Tape(XrootdStore):
    """A tape server. Its keys are the addresses of tars."""

    def __init__(self, host: str) -> None:
        super().__init__("NLDS", Xrootd(url=f"root://{host}//"))
        self._title = f"NLDS's tape server {host}"
        self._host = host

    def _path(self, key: str) -> str:
        return "/" + key.split("/", 3)[3].lstrip("/")

    def tars_under(self, base: str) -> Iterator[str]:
        for folder in self._entries(base, 0):
            if folder.name.startswith(_OWN_PREFIX):
                for tar in self._entries(path := f"{base.rstrip('/')}/{folder.name}", 0):
                    yield tar_address(self._host, f"{path}/{tar.name}")


def bucket_address(host: str, name: str) -> str:
    return f"s3://{host}/{name}"


def tar_address(host: str, path: str) -> str:
    return f"root://{host}//{'/'.join(filter(None, path.split('/')))}"


class NldsStorage:
    def __init__(self, site: NldsSite) -> None:
        self.site = site
        self._tenancies: dict[str, Bucket] = {}

    @cached_property
    def _tapes(self) -> dict[str, Tape]:
        return {host: Tape(host) for host in (urlsplit(url).netloc for url in self.site.tape_urls)}

    def tape_of(self, tar: str) -> Tape:
        require_extra("XRootD", "xrootd")
        if not (tape := self._tapes.get(host := tar.split("/")[2])):
            raise NotReadable(f"no tape_url in NLDS's server_config names the server {show(host)}")
        return tape

    def tars(self, tape_url: str) -> Iterator[str]:
        return self.tape_of(tape_url).tars_under("/" + urlsplit(tape_url).path.lstrip("/"))

    def buckets(self, host: str) -> list[str]:
        tenancy = self._tenancy(host)
        with _definite_refusals(host), tenancy.errors("list_buckets", ""):
            found = tenancy.client.list_buckets()["Buckets"]
        return [bucket_address(host, one["Name"]) for one in found if one["Name"].startswith(_OWN_PREFIX)]

    def objects(self, bucket: str) -> Iterator[tuple[bytes, int]]:
        """Yield the original path and the size of each object. Some servers drop a key's first slash."""
        with _definite_refusals(bucket):
            for page in self._bucket(bucket).pages("list_objects_v2", ""):
                for item in page.get("Contents", ()):
                    yield b"/" + as_bytes(item["Key"]).removeprefix(b"/"), item["Size"]

    @contextmanager
    def opened(
        self, bucket: str, path: bytes, wanted: range | None = None
    ) -> Iterator[tuple[int, Iterator[bytes]]]:
        """Give the size and the chunks of an object, or of a range of it."""
        source, key = self._bucket(bucket), as_text(path)
        part = {"Range": f"bytes={wanted.start}-{wanted.stop - 1}"} if wanted else {}
        with _definite_refusals(bucket):
            reply = source.call("get_object", key, **part)

        def chunks() -> Iterator[bytes]:
            with source.errors("get_object", key):
                yield from iter(lambda: reply["Body"].read(CHUNK_SIZE), b"")

        with closing(reply["Body"]):
            yield reply["ContentLength"], chunks()

    def _bucket(self, address: str) -> Bucket:
        _, _, host, name = address.split("/", 3)
        if not re.fullmatch(r"[\w.-]{3,255}", name, re.ASCII):
            raise NotReadable(f"'{show(name)}' is not a valid name for a bucket")
        return self._tenancy(host).sibling(name, f"NLDS's bucket {show(address)}")

    def _tenancy(self, host: str) -> Bucket:
        if host not in self.site.tenancies:
            raise NotReadable(f"no tenancy in NLDS's server_config names the object store {show(host)}")
        if not self.site.keys:
            raise NotReadable("NLDS's server_config has no access_key and secret_key in cronjob_publisher")
        if host not in self._tenancies:
            require_extra("botocore", "s3")
            access_key, secret_key = self.site.keys
            settings = S3(
                url=f"{self.site.scheme}://{host}", bucket="", access_key=access_key, secret_key=secret_key
            )
            self._tenancies[host] = Bucket(settings, f"NLDS's object store {host}")
        return self._tenancies[host]


@contextmanager
def _definite_refusals(place: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.reason == "NoSuchBucket":
            raise ObjectMissing(f"NLDS's bucket {show(place)} does not exist") from None
        if refusal.reason == "AccessDenied":
            raise NotReadable(f"the keys of cronjob_publisher may not read {show(place)}") from None
        if refusal.status in (401, 403):
            hint = "Check the keys in the section cronjob_publisher of NLDS's server_config."
            raise StoreUnavailable(f"{show(place)} refuses the keys: {refusal.reason}", hint) from None
        raise
