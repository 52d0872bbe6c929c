"""The settings of each kind of store. docs/settings.md is generated from the docstrings."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from longhold.config.values import HttpUrl, Place, Positive, Section

ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")

_Timeout = Annotated[int, Meta(gt=0, le=65_535)]
_Prefix = Annotated[str, Meta(pattern=r"^([\w.-]+(/[\w.-]+)*)?$", description="folder names separated by /")]
_Bucket = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9._-]{3,255}$",
        description="a bucket name of 3 to 255 letters, digits, dots, _ and -",
    ),
]
RootUrl = Annotated[
    str, Meta(pattern=r"^x?roots?://[^/@\s]+//[^?\s]*$", description="a URL of the form root://HOST//FOLDER")
]
# Messages show the remote, so a connection string must not hold a password.
_Remote = Annotated[
    str,
    Meta(
        pattern=r"^(?!.*,\w*(pass|secret|key|token|sas_url|pem|auth|account|credentials)\w*=).+:.*\Z",
        description="the name of a remote from rclone's configuration, a colon and a folder",
    ),
]
_Filespace = Annotated[str, Meta(pattern=r"^/[\w./-]{1,200}$", description="a name that begins with /")]


_Recipient = Annotated[
    str,
    Meta(pattern=r"^age1[02-9ac-hj-np-z]{58}\Z", description="a public key of age, which begins with age1"),
]
_Signer = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z", description="64 hexadecimal digits")]


class Encoding(NamedTuple):
    """How a store changes the bytes of packs and records. The fields are those of the store's settings."""

    compress: bool
    key_file: str | None
    escrow: tuple[str, ...] = ()
    signers: tuple[str, ...] = ()


class _Store(Section, frozen=True, tag_field="kind", kw_only=True):
    parity_percent: Annotated[int, Meta(ge=0, le=50)] = 2
    """How much parity data longhold stores with new data, in percent of its size. With parity data, a damaged
    copy can be repaired without another copy. A damaged stretch of about this share of a stored file can be
    repaired. With 0, longhold writes no parity data.
    """
    compress: bool = False
    """Whether the data in this store is compressed with zstd. This cannot be changed once the store is in
    use.
    """
    key_file: Place | None = None
    """A file with a private key of the program age. If it is set, the data in this store is encrypted, and
    **cannot be read without that key**. The key cannot be changed once the store is in use. Default: no
    encryption.
    """
    escrow: Annotated[list[_Recipient], Meta(max_length=16)] = []
    """Further public keys for which new data is encrypted. The holder of any of their private keys can read
    the store too.
    """
    signers: list[_Signer] = []
    """The signers of other keys that have written to this store. longhold accepts only data that was signed
    by the key in `key_file` or by one of these. A rebuild with an escrow key sets this.
    """

    @property
    def encoding(self) -> Encoding | None:
        encoding = Encoding(self.compress, self.key_file, tuple(self.escrow), tuple(self.signers))
        return encoding if self.compress or self.key_file else None

    @property
    def is_removable(self) -> bool:
        return False

    @property
    def has_tape(self) -> bool:
        return False


class Directory(_Store, frozen=True, tag="directory"):
    """A folder on a local disk or a network file system."""

    path: Place
    """The folder. longhold leaves 64 MiB of its volume free when it writes packs, so that there is room for
    change records and a catalog.
    """
    max_bytes: Positive | None = None
    """How much space the store's packs may use. Default: no limit."""
    removable: bool = False
    """Whether the store is on a disk that is not always connected. No command waits for such a store while it
    is away, and it catches up when it is back.
    """
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{24}\Z", description="24 hexadecimal digits")] | None = None
    """The id by which longhold recognises a removable disk. `longhold store add` sets it. Stores with
    different ids may have the same `path`. Default: any disk with this archive at that path is the store.
    """
    away_days: Annotated[float, Meta(gt=0, le=36_500)] = 30
    """If a removable store has been away for longer than this, longhold raises the alert `store-away`, and
    the store's copies no longer count towards `policy.min_copies`.
    """

    @property
    def is_removable(self) -> bool:
        return self.removable


class Hsm(_Store, frozen=True, tag="hsm"):
    """A folder on a file system that moves files to tape by itself (hierarchical storage management)."""

    path: Place
    """The folder, which must be inside `mount`. longhold leaves 64 MiB of its volume free when it writes
    packs.
    """
    mount: Place
    """The mount point of the file system. While nothing is mounted there, the store counts as down."""
    recall_command: list[Place] = []
    """A command that recalls files from tape, as a list of the program and its arguments. longhold adds the
    paths of the files. Without it, longhold recalls a file by reading it.
    """
    release_command: list[Place] = []
    """A command that frees the disk space of recalled files, in the same form as `recall_command`."""

    @property
    def has_tape(self) -> bool:
        return True


class S3(_Store, frozen=True, tag="s3"):
    """A bucket in an object store that speaks the S3 protocol."""

    url: HttpUrl
    """The URL of the S3 server."""
    bucket: _Bucket
    """The name of the bucket. longhold creates the bucket if it does not exist."""
    access_key: Place
    """The access key with which longhold signs in."""
    secret_key: Place
    """The secret key that belongs to the access key."""
    prefix: _Prefix = ""
    """A folder in the bucket under which longhold keeps all its objects."""
    region: Place = "us-east-1"
    """The region of the bucket."""
    ca_file: Place | None = None
    """A file with the certificate authorities that longhold trusts when it connects to the server. Default:
    the system's certificate authorities.
    """
    checksum: Literal["crc32", "md5"] = "crc32"
    """The checksum with which the server checks each uploaded part. Use `"md5"` for older servers. If the
    server ignores CRC32, longhold reads each object back to check it.
    """
    storage_class: Place | None = None
    """The S3 storage class for the archived data. `"GLACIER"` and `"DEEP_ARCHIVE"` make this a tape store.
    Change records and indexes stay in the standard class.
    """
    part_bytes: Annotated[int, Meta(ge=5 * 2**20, le=5 * 2**30)] = 8 * 2**20
    """The size of each part of an upload. longhold uses larger parts if the object would otherwise need more
    than `max_parts` parts.
    """
    max_parts: Annotated[int, Meta(gt=0, le=10_000)] = 10_000
    """The largest number of parts in one upload."""
    uploads: Annotated[int, Meta(gt=0, le=64)] = 3
    """How many parts of an object are sent at the same time."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60
    """How long a request may make no progress before it fails."""
    max_bytes: Positive | None = None
    """How much space the store's packs may use. If an S3 cache has no limit, longhold never removes data from
    it automatically. Default: no limit.
    """

    @property
    def has_tape(self) -> bool:
        return self.storage_class in ARCHIVE_CLASSES


class Xrootd(_Store, frozen=True, tag="xrootd"):
    """An XRootD server, usually in front of a tape system such as the CERN Tape Archive (CTA)."""

    url: RootUrl
    """The server, and the folder on it."""
    pool: _Prefix = ""
    """A subfolder of that folder, to which the tape site has assigned a storage class."""
    tape: bool = True
    """Set this to `false` if the server has only disks."""
    chunk_bytes: Annotated[int, Meta(gt=0, le=2**28)] = 8 * 2**20
    """The size of each read and write request."""
    query_checksum: bool = True
    """With `true`, longhold checks a written file by asking the server for its Adler-32 checksum. With
    `false`, it reads the file back.
    """
    timeout_seconds: _Timeout = 300
    """The time limit for each request."""

    @property
    def has_tape(self) -> bool:
        return self.tape


class Rclone(_Store, frozen=True, tag="rclone"):
    """A folder on any storage that the program rclone can reach, such as SFTP, WebDAV, Google Drive,
    OneDrive, Azure or Backblaze B2.
    """

    remote: _Remote
    """The remote and the folder on it, as you would give them to rclone, such as `"b2:my-bucket/archive"`."""
    program: Place = "rclone"
    """The name or the path of the rclone program."""
    config_file: Place | None = None
    """The configuration file of rclone that defines the remote. Default: the file that rclone uses by itself.
    """
    timeout_seconds: _Timeout = 300
    """How long a request may make no progress before it fails."""
    max_bytes: Positive | None = None
    """How much space the store's packs may use. Default: no limit."""


class Tsm(_Store, frozen=True, tag="tsm"):
    """An IBM Spectrum Protect server (formerly Tivoli Storage Manager, TSM)."""

    library: Place = "/opt/tivoli/tsm/client/api/bin64/libApiTSM64.so"
    """The path of IBM's client library. The library reads the environment variables `DSMI_DIR`, `DSMI_CONFIG`
    and `DSMI_LOG`.
    """
    filespace: _Filespace = "/longhold"
    """The file space in which longhold keeps its objects."""
    options: str = ""
    """Client options that are passed to the library. Default: those in `dsm.sys`."""
    node: Place | None = None
    """The node name with which longhold signs in. Default: the one in `dsm.sys`."""
    password: Place | None = None
    """The password of the node. Default: as set up in `dsm.sys`."""
    management_class: Place | None = None
    """The management class for the objects. **It must never expire archive objects** (`RETVER=NOLIMIT`).
    Default: as set up in `dsm.sys`.
    """

    @property
    def has_tape(self) -> bool:
        return True


StoreSettings = Directory | Hsm | S3 | Rclone | Xrootd | Tsm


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
        case Rclone():
            return "remote", f"rclone:{store.remote}".rstrip("/")
        case Tsm():
            return "filespace", f"tsm:{store.node or ''}{store.filespace}"


def folders_of(stores: Mapping[str, StoreSettings]) -> dict[str, str]:
    """Return the paths of the stores that are in a file system, by store name."""
    return {name: store.path for name, store in stores.items() if isinstance(store, Directory | Hsm)}


def key_files_of(stores: Mapping[str, StoreSettings]) -> dict[str, str]:
    """Return the paths of the encrypted stores' key files, by store name."""
    return {name: store.key_file for name, store in stores.items() if store.key_file}
