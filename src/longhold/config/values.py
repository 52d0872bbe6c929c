"""The value types that several sections of the settings share."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(gt=0)]
Place = Annotated[str, Meta(pattern=r"^[^\x00]+$", description="text that is not empty")]
HttpUrl = Annotated[
    str,
    Meta(pattern=r"^https?://[^/@\s]+(/[!-~]*)?$", description="an http:// or https:// URL with no password"),
]


class Section(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass
