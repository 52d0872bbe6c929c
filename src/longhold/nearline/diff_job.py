"""Run a comparison as an account's job. It ends as done if the path may be deleted, or else as partial."""

from contextlib import suppress

from msgspec import Struct

from longhold.catalog import holdings
from longhold.errors import Forbidden, StoreUnavailable
from longhold.fs.walk import ArchivePaths
from longhold.jobs.lease import Lease
from longhold.journal import identity
from longhold.lifecycle.labels import find_version
from longhold.model import Finding, Severity, Tally
from longhold.nearline.diff import Cause, Comparison, DiffOptions, by_cause, describe_copies
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.survey import Inspector
from longhold.privilege.access import AccountAccess, Requester, Rights
from longhold.repository import Repository
from longhold.util.iterate import batched
from longhold.util.names import show

_EXCLUDED = "files that match this pattern were not compared, so deleting the folder could lose them"


class DiffRequest(Struct):
    holding_id: int
    version: int
    path: bytes
    excludes: list[bytes]
    read_back: bool
    requester: Requester
    account: str | None = None
    may_undelete: bool = True


class Diff:
    def __init__(self, repo: Repository, rights: Rights, own: ArchivePaths) -> None:
        self._repo = repo
        self._rights = rights
        self._own = own

    def plan(self, lease: Lease) -> None:
        request = lease.request(DiffRequest)
        access = self._rights.of(request.requester)
        assert isinstance(access, AccountAccess)
        with access.file_ops(Inspector, lease.advance) as survey:
            (path,) = survey.resolve([request.path])
        if why := access.refusal(path):
            raise Forbidden(f"{show(request.path)} cannot be compared: {why}")
        self._check_catalog()
        with self._repo.catalog.reading() as tx:
            holding = holdings.by_id(tx, request.holding_id)
            version = find_version(tx, holding, request.version)
        comparison = Comparison(
            InCatalog(self._repo, holding, version),
            DiffOptions(path, request.excludes, request.read_back, request.may_undelete),
            access,
            self._own,
            self._check_catalog,
            lambda _: lease.advance(),
        )
        for page in batched(by_cause(comparison), 1000):
            lease.report(Tally(failed=sum(cause.number - 1 for cause in page)), list(map(_finding, page)))
        notes = [Finding("note", "excluded", pattern, _EXCLUDED) for pattern in request.excludes]
        if request.account not in (None, holding.owner):
            notes.append(
                Finding("note", "owner", None, f"the holding '{holding.label}' belongs to {holding.owner}")
            )
        if text := describe_copies(comparison.copies):
            notes.append(Finding("note", "copies", None, text[0].lower() + text[1:]))
        lease.complete(comparison.matched, notes)

    def finish(self, lease: Lease) -> None:
        pass

    def _check_catalog(self) -> None:
        for store in self._repo.policy.copies:
            with suppress(StoreUnavailable):  # The comparison does not count the copies in that store.
                identity.check(self._repo, self._repo.stores[store])


def _finding(cause: Cause) -> Finding:
    state, path, reason = cause.first
    severity: Severity = "note" if state == "only-archived" else "failed"
    if cause.number == 1:
        return Finding(severity, state, path, reason)
    return Finding(severity, state, None, f"{cause.subject}: {reason}")
