"""Identify the caller of an NLDS route, and select the holdings and jobs that the request names."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, islice
from operator import attrgetter
from typing import Annotated, Any, TypeVar
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response

from longhold.catalog import jobs as job_table
from longhold.catalog import nlds_imports
from longhold.catalog.holdings import HoldingFilter
from longhold.errors import Conflict, NotFound, UsageError
from longhold.fs.patterns import Regex
from longhold.model import Holding, Job
from longhold.service import queries
from longhold.service.context import RequestContext
from longhold.service.operation import MAX_BODY
from longhold.util.names import is_text, show
from longhold.web.nlds import wire
from longhold.web.routes import Context, router

T = TypeVar("T")

ORIGIN = "nlds "  # A job's origin is this prefix and the action.

Limit = Annotated[int, Query(ge=0, le=2**31)]  # 0 means no limit.


def nlds_router(max_body: int = MAX_BODY) -> APIRouter:
    # Basic is refused, because a GET here starts jobs, and browsers send Basic passwords by themselves.
    return router("use", prefix=wire.PREFIX, max_body=max_body, takes_basic=False)


@dataclass(frozen=True)
class Caller:
    """The user and group that a request names. With `groupall`, it covers all members of the group."""

    context: RequestContext
    user: str
    group: str
    groupall: bool

    @property
    def owner(self) -> str | None:
        return None if self.groupall else self.user

    def covers(self, item: Holding | Job) -> bool:
        if isinstance(item, Job) and item.group is None:  # A get from a shared holding has no group.
            return item.owner == self.user and (item.origin or "").startswith(ORIGIN)
        return item.group == self.group and self.owner in (None, item.owner)

    def shown_id(self, holding: Holding) -> int:
        """Return the id by which the client knows the holding. An imported holding keeps its id from NLDS."""
        with self.context.catalog.reading() as tx:
            return nlds_imports.id_for_client(tx, holding.id)

    def own_id(self, shown_id: int) -> int:
        """Return longhold's id of a holding, or 0, which no holding has."""
        with self.context.catalog.reading() as tx:
            return nlds_imports.id_from_client(tx, shown_id) or 0

    def jobs(self, wanted: job_table.JobFilter, backwards: bool = True) -> Iterator[Job]:
        group = self.group if self.groupall else None
        found = queries.jobs_by_age(self.context, wanted, owner=self.owner, group=group, backwards=backwards)
        return filter(self.covers, found)

    def answer(self, action: str, data: dict[str, Any], failure: str | None = None) -> Response:
        """Return the reply to a query. The client takes any reply with the key `failure` for a failure."""
        details = {"user": self.user, "group": self.group, "groupall": self.groupall, "api_action": action}
        return wire.reply(
            {
                "details": details | ({"failure": failure} if failure else {}),
                "data": data,
                "type": "standard",
                "timestamp": f"{datetime.now().astimezone():%Y-%m-%d-%H:%M:%S.%f}",
            }
        )


async def _caller(context: Context, user: str, group: str, groupall: bool = False) -> Caller:
    # These are 404s, as in NLDS, because the client reacts to a 403 by renewing its token.
    if user != context.who.name:
        raise NotFound(
            f"the token belongs to {context.who.name}, but the request names the user {show(user)}"
        )
    if not is_text(group) or not context.who.is_in_group(group):
        raise NotFound(f"{user} is not a member of the group {show(group)}")
    return Caller(context, user, group, groupall)


CurrentCaller = Annotated[Caller, Depends(_caller)]


@dataclass(frozen=True)
class HoldingSelector:
    """Selects holdings by id, or else by transaction id, or else by label. All the tags must match too."""

    label: str | None = None
    holding_id: int | None = None
    transaction_id: UUID | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    is_regex: bool = False

    def holdings(self, caller: Caller, backwards: bool = False) -> Iterator[Holding]:
        return filter(caller.covers, self._matching(caller, backwards, are_shared=False))

    def with_shared(self, caller: Caller, backwards: bool) -> Iterator[Holding]:
        """Yield the same holdings, and also those that are shared with the caller."""
        both = self.holdings(caller, backwards), self._shared(caller, backwards)
        return heapq.merge(*both, key=attrgetter("id"), reverse=backwards)

    def named_shared(self, caller: Caller) -> Holding | None:
        """Return the shared holding that the id or the exact label names.

        A get takes the newest file from all its holdings. If it searched the shared holdings too, anybody
        could replace another user's file by sharing a holding that has the same path.
        """
        if self.holding_id is None and self.label is None:
            return None
        found = list(islice(replace(self, is_regex=False)._shared(caller, False), 2))
        if found[1:]:
            raise Conflict(
                f"several holdings with the label '{self.label}' are shared with you", "Select one by its id."
            )
        return found[0] if found else None

    def _shared(self, caller: Caller, backwards: bool) -> Iterator[Holding]:
        found = self._matching(caller, backwards, are_shared=True)
        return (one for one in found if not caller.covers(one) and queries.is_shared(caller.context, one))

    def _matching(self, caller: Caller, backwards: bool, are_shared: bool) -> Iterator[Holding]:
        found, wanted = self._candidates(caller, backwards, are_shared), self.tags.items()
        return (one for one in found if one.door == "nearline" and wanted <= one.tags.items())

    def exact_if_possible(self, caller: Caller) -> "HoldingSelector":
        """Return a filter that takes the label literally, if a holding has exactly that label.

        A request has one `regex` flag for the path and the label, and may mean it only for the path.
        """
        exact = replace(self, is_regex=False)
        return exact if next(exact.holdings(caller), None) else self

    def not_found_message(self, caller: Caller) -> str:
        given = {
            "id": self.holding_id,
            "transaction id": self.transaction_id,
            "label": self.label,
            **self.tags,
        }
        facts = ", ".join(
            f"{show(name)}:{show(str(value))}" for name, value in given.items() if value is not None
        )
        whose = "anybody" if caller.groupall else caller.user
        described = f" with {facts}" if facts else ""
        return f"No holding{described} was found for {whose} in the group {caller.group}."

    def _candidates(self, caller: Caller, backwards: bool, are_shared: bool) -> Iterable[Holding]:
        context = caller.context
        if self.holding_id is not None:
            return _by_id(context, caller.own_id(self.holding_id))
        if self.transaction_id:
            return _by_transaction(caller, self.transaction_id)
        regex = Regex(self.label) if self.is_regex and self.label is not None else None
        wanted = HoldingFilter("nearline", None if regex else self.label, self.tags)
        if are_shared:
            found = queries.shared_holdings(context, wanted, backwards)
        else:
            found = queries.holdings_by_age(
                context, wanted, owner=caller.owner, group=caller.group, backwards=backwards
            )
        return (holding for holding in found if not regex or regex.matches(holding.label))


def parse_tags(text: str | None) -> dict[str, str]:
    """Parse tags of the form k1:v1,k2:v2."""
    pairs = [item.partition(":") for item in (text or "").strip("{}").split(",") if item.strip()]
    if wrong := next((name for name, colon, _ in pairs if not colon), None):
        raise UsageError(f"the tag '{show(wrong)}' does not have the form KEY:VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def limited(limit: int, items: Iterator[T]) -> Iterator[T] | None:
    """Return the first `limit` items, or all if `limit` is 0. Return None if there are no items."""
    first = list(islice(items, 1))
    return islice(chain(first, items), limit or None) if first else None


def _by_id(context: RequestContext, holding_id: int) -> list[Holding]:
    with suppress(NotFound):
        return [context.holding(holding_id)]
    return []


def _by_transaction(caller: Caller, transaction_id: UUID) -> list[Holding]:
    context, reference = caller.context, str(transaction_id)
    if synthetic := wire.parse_synthetic_id(transaction_id):
        number, version = synthetic
        if version:
            return _by_id(context, number)
    elif found := queries.holdings_with_reference(context, reference):
        return found
    # A put that found no change has made no version, so the holding is found through its job.
    of_jobs = (queries.holding_of_job(context, job) for job in jobs_of(caller, transaction_id))
    return [holding for holding in of_jobs if holding]


def jobs_of(caller: Caller, transaction_id: UUID) -> Iterator[Job]:
    if synthetic := wire.parse_synthetic_id(transaction_id):
        return job_by_id(caller, 0 if synthetic[1] else synthetic[0])
    wanted = job_table.JobFilter(reference=str(transaction_id))
    return caller.jobs(wanted)


def job_by_id(caller: Caller, job_id: int) -> Iterator[Job]:
    with suppress(NotFound):
        if caller.covers(job := caller.context.job(job_id)):
            yield job
