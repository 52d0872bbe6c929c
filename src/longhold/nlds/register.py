"""The import job: list NLDS's files in longhold's own packs and records, without moving their bytes.

A transaction is committed as a whole, so a job that is cut short continues with the first one that is
missing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longhold.accounts.users import Users
from longhold.catalog import Transaction, accounts, holdings, jobs, nlds_files, nlds_imports
from longhold.catalog.nlds_catalog import NldsCatalog, NldsHolding, NldsTransaction, open_nlds_catalog
from longhold.config.nlds_site import NldsSite, load_site
from longhold.errors import Conflict, UsageError
from longhold.format.layout import new_id
from longhold.format.records import (
    HoldingChanged,
    HoldingHead,
    NldsFilesPlaced,
    NldsHoldingImported,
    NldsPlace,
    NldsSiteSet,
    PackAdded,
    VersionFinished,
    VersionHead,
)
from longhold.format.writer import PackWriter, expected_size, max_overhead
from longhold.fs.paths import common_path
from longhold.jobs.lease import Lease, Wait, lock_name
from longhold.jobs.queue import JobQueue
from longhold.journal import durability, identity, records
from longhold.lifecycle.labels import writer_of
from longhold.model import SYSTEM, Entry, Finding, Holding, Pack, Severity, Tally
from longhold.nlds import rows
from longhold.nlds.rows import CopiesInNlds, InterpretedRow
from longhold.packio.builder import PackBuilder, new_pack
from longhold.packio.indexes import read_index
from longhold.repository import Repository
from longhold.util.iterate import batched
from longhold.util.names import MAX_TEXT_LENGTH, as_bytes, check_text, parent, quote, show
from longhold.util.spill import Spill
from longhold.util.units import count

# The conversion keeps these groups, so they limit the packs that it writes.
_PACK_FILES, _PACK_BYTES = 10_000, 16 * 10**9
_WAIT_SECONDS = 1


class ImportRequest(Struct):
    server_config: str


def require_same_site(repo: Repository, nlds: NldsCatalog) -> None:
    """NLDS's ids are unique only within one site."""
    with repo.catalog.reading() as tx:
        known = nlds_imports.some_transactions(tx)
    if known and not nlds.has_any_transaction(known):
        raise Conflict(
            "this archive has already imported another NLDS site, and one archive can import only one",
            "Import this site into another archive.",
        )


def refusal_of(repo: Repository, theirs: NldsHolding) -> Finding | None:
    """Return why the whole holding is left out."""
    with repo.catalog.reading() as tx:
        known = (nlds_imports.fingerprint(tx, one.uuid) is not None for one in theirs.transactions)
        if nlds_imports.holding(tx, theirs.id) and not any(known):
            return rows.reused_id(theirs, None)
    return rows.bad_owner(theirs)


class Import:
    def __init__(self, repo: Repository, queue: JobQueue) -> None:
        self._repo = repo
        self._queue = queue

    def plan(self, lease: Lease) -> None:
        repo, site = self._repo, load_site(lease.request(ImportRequest).server_config)
        self._queue.take_lock(lease, lock_name("import"), "is importing from NLDS")
        with open_nlds_catalog(site.database_url) as nlds:
            require_same_site(repo, nlds)
            identity.prepare(repo, repo.primary)
            with lease.transaction() as tx:
                if nlds_imports.server_config(tx) != site.server_config:
                    records.commit(tx, NldsSiteSet(quote(as_bytes(site.server_config))))
            for holding in nlds.holdings():
                _HoldingImport(repo, lease, site, nlds, holding).run()
                records.store_new_records(repo, repo.primary)
        lease.complete(Tally())

    def finish(self, lease: Lease) -> None:
        lease.complete(Tally(), durability.store_records(self._repo))


@dataclass
class _Written:
    """What is known about a transaction before it is committed."""

    packs: list[tuple[PackBuilder, Pack]] = field(default_factory=list)
    source: bytes | None = None
    base: bytes | None = None
    tally: Tally = field(default_factory=Tally)
    known_rows: int = 0
    is_complete: bool = True


class _HoldingImport:
    def __init__(
        self, repo: Repository, lease: Lease, site: NldsSite, nlds: NldsCatalog, theirs: NldsHolding
    ) -> None:
        self._repo = repo
        self._lease = lease
        self._site = site
        self._nlds = nlds
        self._theirs = theirs
        names = msgspec.json.encode([theirs.label, sorted(theirs.tags.items())])
        self._digest = hashlib.sha256(names).hexdigest()

    def run(self) -> None:
        if refusal := refusal_of(self._repo, self._theirs):
            self._lease.report(Tally(), [refusal])
            return
        with self._repo.catalog.reading() as tx:
            is_deleted = nlds_imports.holding(tx, self._theirs.id) and not self._ours(tx)
        if is_deleted:
            self._report("note", "nlds-deleted", "was deleted in longhold, so it is not imported again")
            return
        for transaction in self._theirs.transactions:
            self._lease.advance()
            self._import(transaction)
        with self._repo.catalog.reading() as tx:
            seen = nlds_imports.holding(tx, self._theirs.id)
        if not seen:
            self._lease.report(Tally(), [rows.empty_holding(self._theirs)])
        elif seen.digest != self._digest:
            if seen.digest is None:
                self._add_account()
            self._take_label_and_tags(seen.keeps_id)
        else:
            self._take_freed_label()

    def _take_freed_label(self) -> None:
        """A label is taken for a moment if NLDS has swapped the labels of two holdings."""
        with self._repo.catalog.reading() as tx:
            ours = self._ours(tx)
        if ours and ours.label.endswith(f"nlds-{self._theirs.id}") and ours.label != self._theirs.label:
            with self._lease.transaction() as tx:
                is_free = self._free_label(tx, ours.id, ours.owner) == self._theirs.label
                if (
                    is_free
                    and self._ours(tx) == ours
                    and not writer_of(tx, ours.owner, ours.label, "nearline")
                ):
                    records.commit(tx, HoldingChanged(ours.uid, self._theirs.label, ours.tags))

    def _ours(self, tx: Transaction) -> Holding | None:
        seen = nlds_imports.holding(tx, self._theirs.id)
        return holdings.find(tx, seen.holding_id) if seen else None

    def _report(self, severity: Severity, code: str, what: str) -> None:
        self._lease.report(Tally(), [self._finding(severity, code, what)])

    def _finding(self, severity: Severity, code: str, what: str) -> Finding:
        return Finding(severity, code, None, f"{rows.title_of(self._theirs)} {what}")

    def _import(self, transaction: NldsTransaction) -> None:
        fingerprint = self._nlds.fingerprint(transaction)  # It is taken first, so a later row changes it.
        with self._repo.catalog.reading() as tx:
            before, ours = nlds_imports.fingerprint(tx, transaction.uuid), self._ours(tx)
            label = ours.label if ours else self._free_label(tx)
        if before == fingerprint:
            return
        user, group = (ours.owner, ours.group) if ours else (self._theirs.user, self._theirs.group)
        head = HoldingHead(ours.uid if ours else new_id(), label, user, group)
        version = VersionHead(
            ours.last_number + 1 if ours else 1, "/", "/", created=rows.time_of(transaction)
        )
        # Two versions cannot share a transaction id.
        if before is None:
            version = replace(version, reference=transaction.uuid[:MAX_TEXT_LENGTH])
        else:
            version = replace(
                version, note=f"More files of NLDS's transaction {transaction.uuid}"[:MAX_TEXT_LENGTH]
            )
        written = _Written()
        with Spill() as places:
            for listed in _in_packs(self._new_rows(transaction, written, places)):
                self._write(head, version, listed, written)
            if not (written.packs or written.known_rows):
                self._lease.report(Tally(), [rows.empty_transaction(self._theirs, transaction)])
                return
            # A transaction with rows that are left out is read again each time, so that they are reported.
            stored_fingerprint = fingerprint if written.is_complete else ""
            if written.packs or stored_fingerprint != before or next(places.items(), None):
                with self._lease.transaction(patient=True) as tx:
                    self._commit(tx, ours, head, version, written)
                    for _, body in places.items():
                        changed = msgspec.msgpack.decode(body, type=list[NldsPlace])
                        records.commit(
                            tx, NldsFilesPlaced(head.uid, transaction.uuid, stored_fingerprint, changed)
                        )
                    if not places.get(bytes(8)):
                        records.commit(
                            tx, NldsFilesPlaced(head.uid, transaction.uuid, stored_fingerprint, [])
                        )
                self._lease.report(written.tally)

    def _new_rows(
        self, transaction: NldsTransaction, written: _Written, places: Spill
    ) -> Iterator[InterpretedRow]:
        """Yield the rows that longhold lacks, and save in `places` where new and moved files are."""
        mtime, pages = int(rows.time_of(transaction).timestamp()), 0
        for page in batched(self._nlds.files(transaction), _PACK_FILES):
            self._lease.advance(len(page))
            found = [rows.imported(self._theirs, row, mtime) for row in page]
            with self._repo.catalog.reading() as tx:
                known = nlds_files.by_ids(tx, [one.id for one in found])
            found = [rows.checked_against(known.get(one.id), one, self._theirs, transaction) for one in found]
            if oddities := [finding for one in found for finding in one.oddities]:
                self._lease.report(Tally(), oddities)
            written.known_rows += len(known)
            written.is_complete &= all(one.entry for one in found)
            changed: dict[CopiesInNlds, list[int]] = {}
            for one in found:
                old = known.get(one.id)
                if one.entry and not (old and (old.bucket, old.tar, old.adler32) == one.copies):
                    changed.setdefault(one.copies, []).append(one.id)
            if changed:
                body = msgspec.msgpack.encode([NldsPlace(*copies, ids) for copies, ids in changed.items()])
                places.add(pages.to_bytes(8), body)
                pages += 1
            yield from (one for one in found if one.entry and one.id not in known)

    def _write(self, head: HoldingHead, version: VersionHead, listed: list[Entry], written: _Written) -> None:
        with new_pack(self._repo, self._lease, head, version) as pack:
            writer = PackWriter(pack.id, pack.info)
            for entry in listed:
                writer.note(entry)
                written.tally.count(entry)
            pack.write(
                writer.close(),
                writer.index_size + max_overhead(0),
                expected_size([one.path for one in listed], []),
            )
        written.packs.append((pack, writer.pack))
        written.tally.packs += 1
        for path in (
            min(one.path + b"/" for one in listed)[:-1],
            max(one.path + b"/" for one in listed)[:-1],
        ):
            written.source, written.base = (
                common_path(written.source, path),
                common_path(written.base, parent(path)),
            )

    def _commit(
        self,
        tx: Transaction,
        before: Holding | None,
        head: HoldingHead,
        version: VersionHead,
        written: _Written,
    ) -> None:
        ours = self._ours(tx)
        if job_id := writer_of(tx, head.owner, head.label, "nearline"):
            raise Wait(f"job {job_id}, which is writing to '{head.label}'", _WAIT_SECONDS)
        if ours != before or (not ours and holdings.owned(tx, head.owner, head.label)):
            raise Wait(f"the holding '{head.label}', which has just changed", 0)
        if not written.packs:
            return
        assert written.source
        assert written.base
        base = common_path(ours.newest.base if ours else None, written.base)
        version = replace(version, source=quote(written.source), base=quote(base))
        keeps_id = not ours and nlds_imports.is_id_free(tx, self._theirs.id)
        for builder, pack in written.packs:  # Reading the index back checks it, and keeps the memory flat.
            builder.commit(tx, PackAdded(head, version, pack), read_index([builder.store], pack))
        records.commit(tx, VersionFinished(head.uid, version.number))
        if not ours:
            records.commit(tx, NldsHoldingImported(head.uid, self._theirs.id, keeps_id, None))
        old, new = ours.newest if ours else Tally(), self._ours(tx)
        assert new
        added = written.tally.files + written.tally.links
        if hidden := old.files + old.links + added - new.newest.files - new.newest.links:
            what = (
                f"has {count(hidden, 'path')} that version {version.number} replaces, because it has the "
                "same path, or a file in the place of a folder. The earlier versions still have them"
            )
            jobs.report(tx, self._lease.job_id, Tally(), [self._finding("note", "nlds-replaced", what)])

    def _free_label(self, tx: Transaction, own_id: int | None = None, owner: str | None = None) -> str:
        label, number = show(self._theirs.label).strip(), self._theirs.id
        if _is_valid("label", self._theirs.label):
            label = self._theirs.label
        for candidate in (label, f"{label[:200]}-nlds-{number}".lstrip("-")):
            other = holdings.owned(tx, owner or self._theirs.user, candidate)
            if _is_valid("label", candidate) and (not other or other.id == own_id):
                return candidate
        return f"nlds-{number}-{new_id()}"

    def _take_label_and_tags(self, keeps_id: bool) -> None:
        theirs, findings = self._theirs, []
        tags = {
            name: value
            for name, value in theirs.tags.items()
            if _is_valid("tag", name) and _is_valid("tag", value)
        }
        for name in theirs.tags.keys() - tags.keys():
            what = (
                f"loses its tag '{show(name[:100])}', whose name or value is empty, too long or not plain "
                "text"
            )
            findings.append(self._finding("skipped", "nlds-bad-row", what))
        with self._lease.transaction() as tx:
            if not (ours := self._ours(tx)):
                return
            if job_id := writer_of(tx, ours.owner, ours.label, "nearline"):
                raise Wait(f"job {job_id}, which is writing to '{ours.label}'", _WAIT_SECONDS)
            label = self._free_label(tx, ours.id, ours.owner)
            if (label, tags) != (ours.label, ours.tags):
                records.commit(tx, HoldingChanged(ours.uid, label, tags))
            records.commit(tx, NldsHoldingImported(ours.uid, theirs.id, keeps_id, self._digest))
            shown_id = nlds_imports.id_for_client(tx, ours.id)
        if label != theirs.label:
            findings.append(
                self._finding(
                    "note", "nlds-renamed", f"has the label '{label}', because its own is taken or not valid"
                )
            )
        if not keeps_id:
            findings.append(
                self._finding("note", "nlds-renamed", f"has the id {shown_id}, because its own is taken")
            )
        self._lease.report(Tally(), findings)

    def _add_account(self) -> None:
        """A new account has no password. A JASMIN account gets its groups from JASMIN at each sign-in."""
        name, group = self._theirs.user, self._theirs.group
        users = Users(self._repo.catalog, SYSTEM)
        with self._repo.catalog.reading() as tx:
            account = accounts.get(tx, name)
        if account:
            if group not in account.groups and account.sign_in != "jasmin":
                users.change(name, groups=[*account.groups, group])
            return
        try:
            users.add(name, ["api"], groups=[group], sign_in="jasmin" if self._site.has_jasmin else "local")
        except (UsageError, Conflict) as error:
            self._report("skipped", "nlds-account", f"has an owner without an account, because {error}")


def _is_valid(what: str, text: str) -> bool:
    try:
        check_text(what, text)
    except UsageError:
        return False
    return True


def _in_packs(found: Iterable[InterpretedRow]) -> Iterator[list[Entry]]:
    """Group the entries so that a pack needs at most one tar."""
    listed: list[Entry] = []
    tar, size = None, 0
    for one in found:
        assert one.entry
        is_full = len(listed) >= _PACK_FILES or size + one.entry.size > _PACK_BYTES
        if listed and (is_full or one.copies.tar != tar):
            yield listed
            listed, size = [], 0
        listed.append(one.entry)
        tar, size = one.copies.tar, size + one.entry.size
    if listed:
        yield listed
