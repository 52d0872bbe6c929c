"""Who makes a request, what they may see, and how their request becomes a job or a record."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from longhold.accounts.principal import Principal
from longhold.errors import (
    Forbidden,
    KeyReused,
    NotFound,
    Paused,
    RecordNotStored,
    StoreError,
    StoreUnavailable,
    UsageError,
)
from longhold.model import JOB_KINDS, Door, Holding, Job, Version
from longhold.service.lazy import catalog, lifecycle
from longhold.util.advice import did_you_mean
from longhold.util.names import check_text

if TYPE_CHECKING:
    from longhold.app.application import App
    from longhold.catalog import Catalog, Transaction
    from longhold.catalog.scope import Scope

T = TypeVar("T")

log = logging.getLogger("longhold.web")


class Submission(NamedTuple):
    """How a request has reached the archive."""

    origin: str | None  # Such as "api" or "ui". It is None for a process that has opened the home itself.
    digest: str = ""  # The SHA-256 of what the client sent.
    idempotency_key: str | None = None
    name: str | None = None  # The client's name for the job.
    for_workers: bool = True  # If not, the process that has made the job runs it.


def scope_of(who: Principal) -> Scope:
    """Return the scope of the user's own name and groups, without the further rights of an admin."""
    if who.link:
        return catalog.scope.Scope(who.link.name, is_link=True)
    return catalog.scope.Scope(who.name, tuple(who.account.groups))


@dataclass
class RequestContext:
    app: App
    who: Principal
    submission: Submission
    base_url: str | None = None  # The server's URL, if the request came over HTTP.
    # An operation sets these two, to tell its caller more than its result says.
    record_not_stored: RecordNotStored | None = None  # The change has taken effect all the same.
    tokens_kept: int | None = None  # How many API tokens still work after a change of password.

    @property
    def catalog(self) -> Catalog:
        return self.app.catalog

    @property
    def is_local(self) -> bool:
        """Whether the caller has opened the home itself, and so shares this process's files and rights."""
        return self.submission.origin is None

    @property
    def scope(self) -> Scope:
        """The holdings and jobs that the caller may read."""
        return catalog.scope.EVERYTHING if self.who.is_admin else scope_of(self.who)

    @property
    def server_url(self) -> str:
        return (self.base_url or self.app.settings.web.own_url).rstrip("/")

    def may_read(self, tx: Transaction, holding: Holding) -> bool:
        return self._has_access(tx, holding) and not self._is_shut_out(holding)

    def _has_access(self, tx: Transaction, holding: Holding) -> bool:
        return self.who.is_owner_or_in_group(holding) or catalog.grants.is_shared(tx, holding.id, self.scope)

    def _is_shut_out(self, holding: Holding) -> bool:
        return holding.is_embargoed and not self.who.may_pass_embargo(holding)

    def require_no_embargo(self, holding: Holding) -> None:
        """Someone who could otherwise read the holding is told why they cannot."""
        if self._is_shut_out(holding):
            raise Forbidden(
                f"the holding is under embargo until {holding.embargo_until:%Y-%m-%d %H:%M} UTC",
                "Until then, only its owner and the admins can see it.",
            )

    def may_see_job(self, tx: Transaction, job_id: int) -> bool:
        return self.who.is_admin or catalog.jobs.is_within(tx, self.scope, job_id)

    def holding(self, holding_id: int, door: Door | None = None) -> Holding:
        self.app.check_readable()
        with self.catalog.reading() as tx:
            return self.holding_in(tx, holding_id, door)

    def holding_in(self, tx: Transaction, holding_id: int, door: Door | None = None) -> Holding:
        holding = catalog.holdings.find(tx, holding_id) if 0 < holding_id < 2**63 else None
        if holding and self._has_access(tx, holding) and door in (None, holding.door):
            self.require_no_embargo(holding)
            if self.who.is_link and holding.legal_hold:  # A link may reach anybody.
                return replace(holding, legal_hold="the reason is not shown")
            return holding
        raise NotFound(f"there is no {'asset' if door == 'deposit' else 'holding'} {holding_id}")

    def version(self, holding: Holding, number: int | None) -> Version:
        with self.catalog.reading() as tx:
            return lifecycle.labels.find_version(tx, holding, number)

    def job(self, job_id: int) -> Job:
        with self.catalog.reading() as tx:
            job = catalog.jobs.get(tx, job_id) if 0 < job_id < 2**63 else None
            if job and self.may_see_job(tx, job_id):
                return job
        hint = "Look up its number in the list of jobs (`longhold status`)." if self.is_local else ""
        raise NotFound(f"there is no job {job_id}", hint)

    def require_change(self, holding: Holding) -> None:
        if not self.who.may_change(holding):
            allowed = f"its owner, {holding.owner}, and the managers of the group '{holding.group}'"
            raise Forbidden(f"only {allowed} may change '{holding.label}'")

    def group_for(self, given: str | None) -> str:
        """Return the group of a new holding.

        A user with several groups must name one, because a wrong guess would let the wrong people read it.
        """
        groups = self.who.account.groups
        if given is None:
            if len(groups) > 1:
                raise UsageError(
                    "your account is in several groups",
                    f"Choose the group that the data belongs to (`--group NAME`): {', '.join(groups)}.",
                )
            return groups[0]
        check_text("group", given)
        if not self.who.is_in_group(given):
            raise Forbidden(f"you are not a member of the group '{given}'", did_you_mean(given, groups))
        return given

    def audit(self, tx: Transaction, event: str, subject: str, detail: str = "") -> None:
        catalog.audit.add(tx, self.who.actor, event, subject, detail)

    def notice_interrupted_jobs(self) -> None:
        """Mark the jobs of dead commands as interrupted. On a server, the roles do that."""
        if self.is_local:
            self.app.queue.notice_interrupted()

    def record(self, change: Callable[[Transaction], T]) -> T:
        """Make a change that commits records. Once the change has taken effect, this raises no error."""
        if self.is_local:
            self.app.prepare_and_recover()
        try:
            return self.app.record(change)
        except RecordNotStored as unstored:
            if not self.is_local:
                log.warning("%s", unstored)
            self.record_not_stored = unstored
            return cast(T, unstored.result)

    def record_urgently(self, change: Callable[[Transaction], T]) -> T:
        """Like `record`, for a change that takes access away, and so cannot wait for a pause or a store."""
        try:
            return self.record(change)
        except (Paused, StoreError, StoreUnavailable) as cause:
            with self.catalog.writing() as tx:
                result = change(tx)
            self.record_not_stored = RecordNotStored(RecordNotStored.describe(str(cause)), result)
            return result

    def earlier_job(self) -> Job | None:
        """Return the job that a request with the same idempotency key has made."""
        for what, text in (
            ("idempotency key", self.submission.idempotency_key),
            ("job's name", self.submission.name),
        ):
            if text is not None:
                check_text(what, text)
        if self.submission.idempotency_key is None:
            return None
        with self.catalog.reading() as tx:
            return self._earlier_job(tx)

    def start_job(self, kind: str, request: object, holding: Holding | None = None) -> Job:
        """Queue a job that only its owner can see. Most operations make their job with this method.

        On a home, the same request resumes an interrupted job instead.
        """
        queue, owner, label = self.app.queue, self.who.name, holding.label if holding else None
        if not self.is_local:
            return self.add_job(lambda tx: queue.add(tx, kind, owner, label, request, True), holding=holding)
        self.app.recover()
        if self.submission.for_workers:
            self.app.check_broker()
        return queue.get(queue.submit(kind, owner, label, request, (), self.submission.for_workers))

    def add_job(
        self,
        add: Callable[[Transaction], int],
        subject: str = "",
        group: str | None = None,
        holding: Holding | None = None,
    ) -> Job:
        """Queue a job on a server, if it needs more rows than `start_job` writes, or a group may see it.

        `add` inserts the job and returns its id. The members of `group` can see the job.
        """
        origin, digest, idempotency_key, name, _ = self.submission
        with self.catalog.writing() as tx:
            if earlier := self._earlier_job(tx):
                return earlier
            job_id = add(tx)
            catalog.jobs.change(
                tx,
                job_id,
                origin=origin,
                reference=idempotency_key,
                name=name,
                fingerprint=digest,
                group_name=group,
                holding=holding and holding.uid,
            )
            job = catalog.jobs.get(tx, job_id)
            assert job
            if JOB_KINDS[job.kind].is_audited:
                self.audit(tx, job.kind, subject, f"job {job_id}")
        return job

    def _earlier_job(self, tx: Transaction) -> Job | None:
        key = self.submission.idempotency_key
        if key is None or not (found := catalog.jobs.with_reference(tx, self.who.name, key)):
            return None
        job_id, digest = found
        if digest != self.submission.digest:
            raise KeyReused(
                f"the idempotency key '{key}' was already used for a different request, "
                f"which became job {job_id}",
                "Use a new key.",
            )
        return catalog.jobs.get(tx, job_id)
