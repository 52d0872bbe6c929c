"""Declare an operation: a function of a request context and a typed request.

    class Rename(Request):
        id: int
        label: str

    @operation("use", "PUT /holdings/{id}/label", effect="record")
    def rename(context: RequestContext, request: Rename) -> Holding:
        ...

The function may lie in any module of this package. The server then offers it at that route, and describes it
in OpenAPI. A command runs it with `archive.call(rename, Rename(id, label))`, on a home or on a server.
`docs/contributing.md` shows the whole change, with the command.

Three rules apply to every operation:

- It reaches the lower packages through `service/lazy.py`, so that a client can import it without SQLAlchemy.
- The constraints in `Meta` are checked only when a request is decoded, which does not happen on a home. The
  function itself must check any value that could do harm.
- The HTTP API adds the parameters `limit` to a `Paged` result and `wait` to an operation that `can_wait`, so
  a request cannot have fields with those names. A request for a `Paged` result has the field `after`.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, Generic, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from msgspec import Meta, Struct

from longhold.accounts.principal import AccessLevel
from longhold.service.context import RequestContext

MAX_BODY = 2**20
MAX_LIST_BODY = 128 * 2**20  # The limit for a request that holds a list of paths.

# What an operation changes:
# - "read" changes nothing.
# - "change" changes only the catalog.
# - "record" changes a holding, and so writes a record to the stores.
# - "job" queues a job. A repeated request with the same idempotency key gets the first request's job.
Effect = Literal["read", "change", "record", "job"]

# Marks a field that longhold's own callers use, and that the public HTTP API does not offer.
INTERNAL = Meta(extra={"internal": True})

# The parts of the key by which a list is continued. Their limits are those of the catalog's columns.
Serial = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Ordinal = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Name = Annotated[str, Meta(pattern=r"^[^\x00]*$")]

Number = Annotated[int, Meta(ge=1)]
HoldingId = Annotated[Number, Meta(description="The id of the holding or asset.")]
VersionNumber = Annotated[Number | None, Meta(description="The default is the newest version.")]


class Request(Struct, forbid_unknown_fields=True):
    """The base of all requests."""


class NoArguments(Request):
    pass


class ById(Request):
    id: int


T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)


@dataclass(frozen=True)
class Paged(Generic[T]):
    """A list that is sent in pages. Each item has a key, and a request with that `after` continues from it.

    A pair whose item is None ends the page early. That limits the work of a search that finds few matches.
    """

    pairs: Iterable[tuple[object, T | None]]

    @staticmethod
    def by(key: Callable[[T], object], items: Iterable[T]) -> "Paged[T]":
        return Paged((key(item), item) for item in items)

    def __iter__(self) -> Iterator[T]:
        return (item for _, item in self.pairs if item is not None)

    def first_page(self, limit: int) -> tuple[list[T], object]:
        """Return up to `limit` items, and the key at which the next page begins, or None at the end."""
        items: list[T] = []
        last_key = None
        for key, item in self.pairs:
            if item is None:
                return items, key
            if len(items) == limit:
                return items, last_key
            items.append(item)
            last_key = key
        return items, None


@dataclass(frozen=True)
class Operation(Generic[RequestT, T]):
    function: Callable[[RequestContext, RequestT], T]
    permission: AccessLevel
    route: str | None
    effect: Effect
    status: int
    max_body: int
    warns_if_stale: bool
    can_wait: bool

    def __call__(self, context: RequestContext, request: RequestT) -> T:
        context.who.require(self.permission)
        if self.effect == "job" and (job := context.earlier_job()):
            return cast(T, job)
        return self.function(context, request)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def request_type(self) -> type[RequestT]:
        return cast(type[RequestT], get_type_hints(self.function)["request"])

    @cached_property
    def result_type(self) -> Any:
        return get_type_hints(self.function)["return"]

    @property
    def item_type(self) -> Any:
        """The type of the items if the result is `Paged`, and otherwise None."""
        return get_args(self.result_type)[0] if get_origin(self.result_type) is Paged else None


def operation(
    permission: AccessLevel,
    route: str | None = None,
    *,
    effect: Effect = "read",
    status: int = 200,
    max_body: int = MAX_BODY,
    warns_if_stale: bool = False,
    can_wait: bool = False,
) -> Callable[[Callable[[RequestContext, RequestT], T]], Operation[RequestT, T]]:
    """Make a function an operation. Its docstring is its description in the HTTP API.

    `route` is the method and path in the public HTTP API; without one, only longhold's own client can call
    it. Fields of the request that the path does not name come from the query of a GET, or else from the body.
    With `warns_if_stale`, the answer says so if the catalog is behind a store. With `can_wait`, the result is
    a job or a ticket, and the caller may ask the server to wait until it has ended.
    """
    return lambda function: Operation(
        function,
        permission,
        route,
        effect,
        202 if effect == "job" else status,
        max_body,
        warns_if_stale,
        can_wait,
    )


def all_operations() -> list[Operation[Any, Any]]:
    package = import_module(__package__)
    modules = (
        import_module(f"{__package__}.{found.name}") for found in pkgutil.iter_modules(package.__path__)
    )
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Operation) and value.function.__module__ == module.__name__
    ]
