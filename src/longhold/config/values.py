"""The value types that several sections of the settings share, and their descriptions in words."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[
    float, Meta(ge=0, le=31_536_000, description="a number of seconds from 0 to 31,536,000 (a year)")
]
Place = Annotated[str, Meta(pattern=r"^[^\x00]+$", description="text that is not empty")]
Word = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9_-]{1,64}$",
        description="a name of 1 to 64 characters from A-Z, a-z, 0-9, _ and -",
    ),
]
HttpUrl = Annotated[
    str,
    Meta(
        pattern=r"^https?://[^/@\s]+(/[!-~]*)?$",
        description="an http:// or https:// URL without a user name or password",
    ),
]


class Section(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


_PLAIN_TYPES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def describe(kind: Any) -> str:
    """Return the values that a type allows, such as "a whole number from 1 to 256"."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _with_limits(describe(arguments[0]), arguments[1], is_whole=arguments[0] is int)
    if origin in (Union, UnionType):
        choices = (describe(choice) for choice in arguments if choice is not NoneType)
        return ", or ".join(dict.fromkeys(choices))
    if origin is Literal:
        return "one of " + ", ".join(f'"{choice}"' for choice in arguments)
    if origin is list:
        return f"a list in which each item is {describe(arguments[0])}"
    if origin is dict and not (values := describe(arguments[1])).startswith("a section"):
        return f"a table in which each value is {values}"
    return _PLAIN_TYPES.get(kind, "a section with settings in it")


def _with_limits(plain: str, meta: Meta, is_whole: bool) -> str:
    if meta.description:
        return meta.description
    if meta.min_length:
        return plain.replace("a list", "a non-empty list", 1)
    if meta.max_length and plain.startswith("a list"):
        return plain.replace("a list", f"a list of at most {meta.max_length} items", 1)
    if meta.max_length:
        return f"{plain} of at most {meta.max_length} characters"
    lowest = meta.gt + 1 if is_whole and meta.gt is not None else meta.ge
    highest = meta.lt - 1 if is_whole and meta.lt is not None else meta.le
    if lowest is not None:
        return f"{plain} from {lowest:,} to {highest:,}" if highest else f"{plain} of at least {lowest:,}"
    if meta.gt is not None:
        return f"{plain} above {meta.gt:,}" + (f" and at most {highest:,}" if highest else "")
    return plain
