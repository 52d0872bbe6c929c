"""An archive for the only copy of your data. Start at `connect`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longhold.archive.connecting import AnyArchive, connect
    from longhold.archive.local import Archive
    from longhold.client import RemoteArchive
    from longhold.errors import LongholdError
    from longhold.model import Deletion, Entry, Finding, Holding, Job, Package, Ticket, Version

__all__ = [
    "AnyArchive",
    "Archive",
    "Deletion",
    "Entry",
    "Finding",
    "Holding",
    "Job",
    "LongholdError",
    "Package",
    "RemoteArchive",
    "Ticket",
    "Version",
    "connect",
]

_MODULES = {
    "AnyArchive": "archive.connecting",
    "connect": "archive.connecting",
    "RemoteArchive": "client",
    "Archive": "archive.local",
    "LongholdError": "errors",
}


def __getattr__(name: str) -> Any:
    # Names are imported on first use, so that `main` can handle Ctrl-C during the slow imports.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"longhold.{_MODULES.get(name, 'model')}"), name)
