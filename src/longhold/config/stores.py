"""The settings of each kind of store. docs/stores.md describes each key."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from longhold.config.values import HttpUrl, Place, Positive, Section

ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")

_Timeout = Annotated[int, Meta(gt=0, le=65_535)]
_Prefix = Annotated[str, Meta(pattern=r"^([\w.-]+(/[\w.-]+)*)?$", description="names with / between them")]
_Bucket = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{3,255}$", description="a bucket's name")]
RootUrl = Annotated[str, Meta(pattern=r"^x?roots?://[^/@\s]+//[^?\s]*$", description="root://HOST//FOLDER")]
_Filespace = Annotated[str, Meta(pattern=r"^/[\w./-]{1,200}$", description="a name that begins with /")]


class _Store(Section, frozen=True, tag_field="kind"):
    @property
    def has_tape(self) -> bool:
        return False


class Directory(_Store, frozen=True, tag="directory"):
    path: Place
    max_bytes: Positive | None = None


class Hsm(_Store, frozen=True, tag="hsm"):
    path: Place
    mount: Place
    recall_command: list[Place] = []
    release_command: list[Place] = []

    @property
    def has_tape(self) -> bool:
        return True


class S3(_Store, frozen=True, tag="s3"):
    url: HttpUrl
    bucket: _Bucket
    access_key: Place
    secret_key: Place
    prefix: _Prefix = ""
    region: Place = "us-east-1"
    ca_file: Place | None = None
    checksum: Literal["crc32", "md5"] = "crc32"
    storage_class: Place | None = None
    part_bytes: Annotated[int, Meta(ge=5 * 2**20, le=5 * 2**30)] = 8 * 2**20
    max_parts: Annotated[int, Meta(gt=0, le=10_000)] = 10_000
    uploads: Annotated[int, Meta(gt=0, le=64)] = 3
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60
    max_bytes: Positive | None = None

    @property
    def has_tape(self) -> bool:
        return self.storage_class in ARCHIVE_CLASSES


class Xrootd(_Store, frozen=True, tag="xrootd"):
    url: RootUrl
    pool: _Prefix = ""
    tape: bool = True
    chunk_bytes: Annotated[int, Meta(gt=0, le=2**28)] = 8 * 2**20
    query_checksum: bool = True
    timeout_seconds: _Timeout = 300

    @property
    def has_tape(self) -> bool:
        return self.tape


class Tsm(_Store, frozen=True, tag="tsm"):
    library: Place = "/opt/tivoli/tsm/client/api/bin64/libApiTSM64.so"
    filespace: _Filespace = "/longhold"
    options: str = ""
    node: Place | None = None
    password: Place | None = None
    management_class: Place | None = None

    @property
    def has_tape(self) -> bool:
        return True


StoreSettings = Directory | Hsm | S3 | Xrootd | Tsm


def kind_of(store: StoreSettings) -> str:
    return str(store.__struct_config__.tag)


def place_of(store: StoreSettings) -> tuple[str, str]:
    """Return the key that gives the store's location, and a path or URL that identifies that location."""
    match store:
        case Directory() | Hsm():
            return "path", store.path
        case S3():
            return "url", f"{store.url.rstrip('/')}/{store.bucket}/{store.prefix}".rstrip("/")
        case Xrootd():
            return "url", f"{store.url.rstrip('/')}/{store.pool}".rstrip("/")
        case Tsm():
            return "filespace", f"tsm:{store.node or ''}{store.filespace}"


def folders_of(stores: Mapping[str, StoreSettings]) -> dict[str, str]:
    """Return the paths of the stores that are in a file system, by store name."""
    return {name: store.path for name, store in stores.items() if isinstance(store, Directory | Hsm)}
