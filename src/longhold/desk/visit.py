"""One account's request, and the jobs that it leaves to the roles."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from longhold.accounts.principal import Principal
from longhold.app.application import App
from longhold.catalog import Catalog, Transaction, audit, jobs
from longhold.errors import Forbidden, KeyReused, RecordNotStored, UsageError
from longhold.model import Holding, Job
from longhold.privilege.access import Requester
from longhold.util.names import check_text

T = TypeVar("T")

_CHANGES = ("put", "deposit", "migrate", "evict", "purge")

log = logging.getLogger("longhold.web")


class Submission(NamedTuple):
    origin: str
    digest: str = ""  # Of what the client sent.
    reference: str | None = None  # Its key: a repeated request makes no second job.
    name: str | None = None


@dataclass
class RequestContext:
    app: App
    who: Principal
    has_unstored_record: bool = False  # The request has changed something, and no store has the record.

    @property
    def catalog(self) -> Catalog:
        return self.app.catalog

    @property
    def requester(self) -> Requester:
        return Requester(system_user=self.who.account.system_user)

    def record(self, change: Callable[[Transaction], T]) -> T:
        """A change that has taken effect is never answered with an error."""
        try:
            return self.app.record(change)
        except RecordNotStored as unstored:
            log.warning("%s", unstored)
            self.has_unstored_record = True
            return cast(T, unstored.result)

    def group_for(self, given: str | None) -> str:
        """For something new. Among several none is guessed, as its members could read it."""
        groups = self.who.account.groups
        if given is None:
            if len(groups) != 1:
                raise UsageError(f"give `group`, to say which group it is for: {', '.join(groups)}")
            return groups[0]
        check_text("group", given)
        if not self.who.is_in(given):
            raise Forbidden(f"you are not a member of the group '{given}'")
        return given

    def earlier(self, how: Submission) -> Job | None:
        """The job that the same request has made."""
        for what, text in (("idempotency key", how.reference), ("job's name", how.name)):
            if text is not None:
                check_text(what, text)
        with self.catalog.reading() as tx:
            return self._earlier(tx, how)

    def submit(
        self,
        how: Submission,
        add: Callable[[Transaction], int],
        subject: str,
        group: str | None = None,
        holding: Holding | None = None,
    ) -> Job:
        """`add` makes the job. With no `group`, only its owner sees it."""
        with self.catalog.writing() as tx:
            if earlier := self._earlier(tx, how):
                return earlier
            job_id = add(tx)
            facts = {
                "origin": how.origin,
                "reference": how.reference,
                "name": how.name,
                "fingerprint": how.digest,
            }
            jobs.change(tx, job_id, **facts, group_name=group, holding=holding and holding.uid)
            job = jobs.get(tx, job_id)
            assert job
            if job.kind in _CHANGES:
                audit.add(tx, self.who.actor, job.kind, subject, f"job {job_id}")
        return job

    def queue(self, how: Submission, kind: str, request: object, holding: Holding | None) -> Job:
        """A job that only its owner sees."""
        label = holding.label if holding else None
        add = self.app.queue.add
        return self.submit(
            how, lambda tx: add(tx, kind, self.who.name, label, request, True), "", None, holding
        )

    def _earlier(self, tx: Transaction, how: Submission) -> Job | None:
        if how.reference is None or not (found := jobs.with_reference(tx, self.who.name, how.reference)):
            return None
        if found[1] != how.digest:
            raise KeyReused(f"the key '{how.reference}' has made job {found[0]}, for another request")
        return jobs.get(tx, found[0])
