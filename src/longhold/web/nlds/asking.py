"""Who asks, and which holdings they mean."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, TypeVar
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response

from longhold.catalog import jobs as job_table
from longhold.catalog.holdings import HoldingFilter
from longhold.errors import NotFound, UsageError
from longhold.fs.patterns import Regex
from longhold.model import Holding, Job
from longhold.service import queries
from longhold.service.context import RequestContext
from longhold.service.operation import MAX_BODY
from longhold.util.names import is_text, show
from longhold.web.nlds import wire
from longhold.web.routes import Context, router

T = TypeVar("T")

Limit = Annotated[int, Query(ge=0, le=2**31)]  # 0 for none.


def nlds_router(max_body: int = MAX_BODY) -> APIRouter:
    # Only with a token: a GET here starts jobs, and browsers send Basic passwords unasked.
    return router("use", prefix=wire.PREFIX, max_body=max_body, takes_basic=False)


@dataclass(frozen=True)
class Asker:
    context: RequestContext
    user: str
    group: str
    groupall: bool

    @property
    def owner(self) -> str | None:
        return None if self.groupall else self.user

    def is_about(self, thing: Holding | Job) -> bool:
        return thing.group == self.group and self.owner in (None, thing.owner)

    def answer(self, action: str, data: dict[str, Any], failure: str | None = None) -> Response:
        """To a query. The mere presence of `failure` tells the client that it has failed."""
        details = {"user": self.user, "group": self.group, "groupall": self.groupall, "api_action": action}
        return wire.reply(
            {
                "details": details | ({"failure": failure} if failure else {}),
                "data": data,
                "type": "standard",
                "timestamp": f"{datetime.now().astimezone():%Y-%m-%d-%H:%M:%S.%f}",
            }
        )


async def _asker(context: Context, user: str, group: str, groupall: bool = False) -> Asker:
    # As in NLDS these are 404s, since the client answers a 403 by renewing its token.
    if user != context.who.name:
        raise NotFound(f"the token is {context.who.name}'s, and not that of the user {show(user)}")
    if not is_text(group) or not context.who.is_in(group):
        raise NotFound(f"{user} is not a member of the group {show(group)}")
    return Asker(context, user, group, groupall)


Asking = Annotated[Asker, Depends(_asker)]


@dataclass(frozen=True)
class Filter:
    """The id counts before the transaction, and that before the label. All the tags must match too."""

    label: str | None = None
    holding_id: int | None = None
    transaction_id: UUID | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    is_regex: bool = False

    def holdings(self, asker: Asker, backwards: bool = False) -> Iterator[Holding]:
        found = self._named(asker, backwards)
        wanted = self.tags.items()
        return (
            one
            for one in found
            if asker.is_about(one) and one.door == "nearline" and wanted <= one.tags.items()
        )

    def exact_if_possible(self, asker: Asker) -> "Filter":
        """For a request whose path is the pattern: its label means that holding, if there is one."""
        exact = replace(self, is_regex=False)
        return exact if next(exact.holdings(asker), None) else self

    def nothing_found(self, asker: Asker) -> str:
        given = {
            "id": self.holding_id,
            "transaction id": self.transaction_id,
            "label": self.label,
            **self.tags,
        }
        facts = ", ".join(
            f"{show(name)}:{show(str(value))}" for name, value in given.items() if value is not None
        )
        whose = "anybody" if asker.groupall else asker.user
        return (
            f"No holding{' with ' + facts if facts else ''} was found for {whose} in the group {asker.group}."
        )

    def _named(self, asker: Asker, backwards: bool) -> Iterable[Holding]:
        context = asker.context
        if self.holding_id is not None:
            return _by_id(context, self.holding_id)
        if self.transaction_id:
            return _by_transaction(asker, self.transaction_id)
        regex = Regex(self.label) if self.is_regex and self.label is not None else None
        wanted = HoldingFilter("nearline", None if regex else self.label, self.tags)
        found = queries.holdings_by_age(
            context, wanted, owner=asker.owner, group=asker.group, backwards=backwards
        )
        return (one for one in found if not regex or regex.matches(one.label))


def tags_in(text: str | None) -> dict[str, str]:
    """Of the form k1:v1,k2:v2."""
    pairs = [item.partition(":") for item in (text or "").strip("{}").split(",") if item.strip()]
    if wrong := next((name for name, colon, _ in pairs if not colon), None):
        raise UsageError(f"the tag '{show(wrong)}' is not KEY:VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def up_to(limit: int, items: Iterator[T]) -> Iterator[T] | None:
    """None if there are none at all."""
    first = list(islice(items, 1))
    return islice(chain(first, items), limit or None) if first else None


def _by_id(context: RequestContext, holding_id: int) -> list[Holding]:
    with suppress(NotFound):
        return [context.holding(holding_id)]
    return []


def _by_transaction(asker: Asker, transaction_id: UUID) -> list[Holding]:
    context, reference = asker.context, str(transaction_id)
    if made_up := wire.read_made_up_id(transaction_id):
        number, version = made_up
        if version:
            return _by_id(context, number)
    elif found := queries.holdings_with_reference(context, reference):
        return found
    # A put that found nothing changed has made no version.
    of_jobs = (queries.holding_of_job(context, job) for job in jobs_of(asker, transaction_id))
    return [holding for holding in of_jobs if holding]


def jobs_of(asker: Asker, transaction_id: UUID) -> Iterator[Job]:
    if made_up := wire.read_made_up_id(transaction_id):
        return job_by_id(asker, 0 if made_up[1] else made_up[0])
    wanted = job_table.JobFilter(reference=str(transaction_id))
    return queries.jobs_by_age(asker.context, wanted, owner=asker.owner, group=asker.group)


def job_by_id(asker: Asker, job_id: int) -> Iterator[Job]:
    with suppress(NotFound):
        if asker.is_about(job := asker.context.job(job_id)):
            yield job
