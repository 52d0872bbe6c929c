"""Open the archive that a caller means: a home, or a server."""

import os
import re
from typing import TYPE_CHECKING, TypeAlias, Union

from longhold.config.login import for_url, in_force
from longhold.errors import UsageError

if TYPE_CHECKING:
    from longhold.archive.local import Archive
    from longhold.client import RemoteArchive

AnyArchive: TypeAlias = Union["Archive", "RemoteArchive"]


def connect(
    where: str | os.PathLike[str] | None = None, *, token: str | None = None, ca_file: str | None = None
) -> AnyArchive:
    """Open the archive at a home's path or a server's URL, or else the one that a command would use."""
    if isinstance(where, str) and "://" in where:
        login = for_url(where, token, ca_file)
    elif isinstance(where, str) and re.fullmatch(r"[\w.-]+:[0-9]+", where):
        raise UsageError(
            f"'{where}' could be a server or a folder",
            "Start a server's address with https:// or http://, and a folder with ./",
        )
    elif where is not None or not (found := in_force()):
        from longhold.archive.local import Archive  # A client must not load the catalog.

        return Archive(where)
    else:
        login = for_url(found.url, token, ca_file) if token or ca_file else found
    from longhold.client import RemoteArchive  # Most commands on a home have no use for HTTP.

    return RemoteArchive(login)
