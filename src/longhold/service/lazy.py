"""The packages below the service layer, each module of which is imported when it is first used.

A client imports the operations for their request types, and must start without loading SQLAlchemy. An
operation therefore writes `catalog.quotas.groups(tx)` with the `catalog` of this module.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "accounts",
    "catalog",
    "deposit",
    "integrity",
    "jobs",
    "journal",
    "lifecycle",
    "monitoring",
    "nearline",
    "nlds",
    "notifications",
    "packio",
    "service",
    "tiering",
]

if TYPE_CHECKING:
    # The type checker knows a module only if something imports it, and nothing else imports these.
    import longhold.accounts.links
    import longhold.deposit.xml
    import longhold.lifecycle.handover
    import longhold.lifecycle.pruning
    import longhold.lifecycle.search
    import longhold.lifecycle.sharing
    import longhold.monitoring.preservation
    import longhold.monitoring.store_list
    import longhold.nearline.browsing
    import longhold.nearline.described_paths
    import longhold.nearline.file_history
    import longhold.nearline.paths_to_delete
    import longhold.nlds.convert  # noqa: F401
    from longhold import (
        accounts,
        catalog,
        deposit,
        integrity,
        jobs,
        journal,
        lifecycle,
        monitoring,
        nearline,
        nlds,
        notifications,
        packio,
        service,
        tiering,
    )
else:

    class _LazyPackage(ModuleType):
        def __getattr__(self, name: str) -> ModuleType:
            return import_module(f"{self.__name__}.{name}")

    globals().update({name: _LazyPackage(f"longhold.{name}") for name in __all__})
