"""Grants, links and handovers."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

GrantKind = Literal["user", "group", "link"]

LINK_PATH = "/s/"  # A link is the server's URL, this path and the secret.
DEFAULT_LINK_DAYS = 30


class Grant(Struct, frozen=True):
    """The right to read one holding."""

    kind: GrantKind
    name: Annotated[str, Meta(description="The name of the account or group, or the id of the link.")]
    by: Annotated[str, Meta(description="The user who shared the holding.")]
    created: datetime
    expires: Annotated[datetime | None, Meta(description="The time at which a link stops working.")]


class NewLink(Grant, frozen=True):
    url: Annotated[str, Meta(description="The link itself. Save it now, because it is shown only once.")]


class Handover(Struct, frozen=True):
    holdings: Annotated[int, Meta(description="The number of holdings that were handed over.")]


def grantee_of(kind: GrantKind, name: str) -> str:
    """Return words such as "the group 'ocean'"."""
    return f"the link {name}" if kind == "link" else f"the {kind} '{name}'"
