"""Storage back ends, which keep objects under keys. They know nothing of packs, the catalog or jobs."""

from longhold.config import stores as kinds
from longhold.errors import require_extra
from longhold.stores.base import Store
from longhold.stores.directory import DirectoryStore
from longhold.stores.removable import RemovableStore
from longhold.stores.wrapper import RetryingStore


def open_store(name: str, settings: kinds.StoreSettings) -> Store:
    """Return the store for these settings. It loads its library and connects when it is first used."""
    return RetryingStore(_open_backend(name, settings))


def _open_backend(name: str, settings: kinds.StoreSettings) -> Store:
    match settings:
        case kinds.Directory(removable=True):
            return RemovableStore(name, settings)
        case kinds.Directory():
            return DirectoryStore(name, settings.path, settings.max_bytes)
        case kinds.Hsm():
            from longhold.stores.hsm import HsmStore

            return HsmStore(name, settings)
        case kinds.S3():
            require_extra("botocore", "s3")
            from longhold.stores.s3 import S3Store

            return S3Store(name, settings)
        case kinds.Xrootd():
            require_extra("XRootD", "xrootd")
            from longhold.stores.xrootd import XrootdStore

            return XrootdStore(name, settings)
        case kinds.Rclone():
            from longhold.stores.rclone import RcloneStore

            return RcloneStore(name, settings)
        case kinds.Tsm():
            from longhold.stores.tsm.store import TsmStore

            return TsmStore(name, settings)
