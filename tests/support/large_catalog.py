"""Fill a catalog with made-up rows for many holdings, and define the queries that users run on it.

One holding in ten is an asset. All are in the cache, and all but the newest 50 are on tape. Nothing is
written to a store.
"""

import hashlib
import os
from collections import defaultdict
from itertools import islice

import msgspec
from sqlalchemy import delete, insert, literal, select

from longhold.accounts.principal import Principal
from longhold.catalog import holdings, jobs, journal, schema, tiers, totals
from longhold.catalog.entries import to_row
from longhold.catalog.sql_helpers import insert_rows
from longhold.fs.patterns import Glob
from longhold.integrity.scrub_schedule import ScrubSchedule, VerifyRequest
from longhold.model import Account, Entry, Package
from longhold.monitoring.overview import overview
from longhold.service import queries
from longhold.service.context import RequestContext, Submission
from longhold.tiering import bundle_planner
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.words import words_of
from tests.support.store_servers import toml

SETTINGS = toml(
    disk={"kind": "directory", "path": "store"},
    tape={"kind": "hsm", "mount": "/", "path": "tape"},
    policy={"cache": ["disk"]},
)
PAGE = 100
_NOT_YET_ON_TAPE, _GROUPS, _FOLDERS = 50, 10, 5
_RECORD = bytes(450)  # The mean length of the two records of a put.
_SIZE = 4096


def label_of(number):
    return f"run-{hashlib.sha256(b'%d' % number).hexdigest()[:8]}-{number}"


def folder_of(number):
    return "/package" if number % 10 == 0 else f"/data/project-{number % _GROUPS}/run-{number}"


def load(archive, first, last, entries_each):
    """Add the holdings from number `first` to number `last`. The numbers start at 1."""
    for numbers in batched(range(first, last + 1), 1000):
        rows, entries = defaultdict(list), []
        for number in numbers:
            _add_rows(number, rows)
            entries += _entries(number, entries_each)
        with archive._catalog.writing() as tx:
            for table in (table for table in schema.metadata.sorted_tables if table in rows):
                tx.execute(insert(table), rows[table])
            insert_rows(tx, schema.entries, entries)
    with archive._catalog.writing() as tx:
        journal.set_archive_id(tx, "0" * 24)
        copies = schema.copies
        on_tape = select(*(column if column.name != "store" else literal("tape") for column in copies.c))
        tx.execute(delete(copies).where(copies.c.store == "tape"))
        older = on_tape.where(copies.c.pack < 2 * (last - _NOT_YET_ON_TAPE))
        tx.execute(insert(copies).from_select(copies.c.keys(), older))
        totals.recount(tx)
        if tx.dialect.name == "postgresql":  # Its autovacuum would do this.
            tx.exec_driver_sql("ANALYZE")


def _add_rows(number, rows):
    id, uid, time, is_asset = 2 * number - 1, f"{number:024x}", now(), number % 10 == 0
    ownership = {
        "label": label_of(number),
        "owner": f"user-{number % 100}",
        "group_name": f"group-{number // 10 % _GROUPS}",
    }
    rows[schema.records] += [{"number": id + index, "body": _RECORD} for index in range(2)]
    door = "deposit" if is_asset else "nearline"
    rows[schema.holdings].append(
        {"id": id, "uid": uid, "created": time, "door": door, "newest_version": 1} | ownership
    )
    tags = {"instrument": "lidar", "batch": str(number // 20)}
    rows[schema.tags] += [{"holding_id": id, "name": name, "value": value} for name, value in tags.items()]
    version = {
        "holding_id": id,
        "number": 1,
        "created": time,
        "source": folder_of(number).encode(),
        "base": b"/",
    }
    amounts = dict.fromkeys(("files", "links", "directories", "size", "unreadable_packs"), 0)
    rows[schema.versions].append(version | amounts | {"finished": True})
    pack = {"number": id, "origin": id, "holding_id": id, "version": 1, "id": uid, "index_sha256": "0" * 64}
    rows[schema.packs].append(pack | dict.fromkeys(("size", "adler32", "index_offset", "index_size"), 10**6))
    rows[schema.copies].append({"pack": id, "store": "disk", "state": "good", "used": id, "checked": id})
    for index, path in enumerate(_folders(number)):
        rows[schema.folders].append(
            {"id": _FOLDERS * number + index, "holding_id": id, "sort_key": path, "path": path}
            | {"is_filled": index == 0}
        )
    job = {"id": number, "kind": "deposit" if is_asset else "put", "holding": uid, "fingerprint": uid * 2}
    job |= {"state": "failed" if number % 7 == 0 else "done", "request": bytes(200), "tally": b"{}"}
    rows[schema.jobs].append(job | ownership | dict.fromkeys(("seen", "created", "ended"), time))
    rows[schema.steps] += [
        {"job_id": number, "time": time, "name": step, "detail": ""} for step in ("queued", "done")
    ]
    if is_asset:
        description = {"title": [f"Atlas of the rivers, sheet s{number}"], "id": [ownership["label"]]}
        package = Package(1, 1, "uof", "sip.zip", "", None, "clean", description, [])
        rows[schema.packages].append(
            {"holding_id": id, "version": 1, "aip": 1, "body": msgspec.msgpack.encode(package)}
        )
        found = {(word, field) for field, (text,) in description.items() for word in words_of(text)}
        rows[schema.words] += [
            {"word": w, "field": f, "holding_id": id, "aip": 1, "pack": 0} for w, f in found
        ]


def _folders(number):
    """Return the holding's folders, starting with the one that has the files."""
    names = f"{folder_of(number)}/raw".encode().split(b"/")
    return [b"/".join(names[:length]) + b"/" for length in range(len(names), 0, -1)]


def _entries(number, count):
    attributes = {"mode": 0o644, "uid": 1000, "gid": 1000, "mtime": 1_700_000_000, "mtime_nsec": 123_456_789}
    entry = Entry(b"", "file", _SIZE, ctime_ns=17 * 10**17, inode=10**8 + number, offset=10**6, **attributes)
    names = [b"README.txt", *(b"obs-%06d-%03d.nc" % (number, index) for index in range(count - 1))]
    for name in names:
        entry.sha256 = os.urandom(32)
        yield to_row(_FOLDERS * number, name, 1, 2 * number - 1, entry)


def questions(archive, last):
    """Return the queries by title. Each is a function that fetches a first page, and that page's length."""
    app, repo, number, asset = archive._app, archive._repo, last // 2 + 1, last // 20 * 10
    admin = RequestContext(
        app, Principal(Account("ada", ["admin"], [], [], "local", "ada"), None), Submission("api")
    )
    member = RequestContext(
        app,
        Principal(Account("user-3", ["api"], ["group-3", "group-4"], [], "local", "bo"), None),
        Submission("api"),
    )
    folder, holding = f"{folder_of(number)}/raw", archive.holding(label_of(number))

    def page(found):
        return list(islice(found, PAGE))

    def find(pattern):
        return page(archive.find(pattern))

    def find_for_member(pattern):
        return queries.find(member, holdings.HoldingFilter(), Glob(pattern)).first_page(PAGE)[0]

    def to_evict():
        with repo.catalog.reading() as tx:
            return page(tiers.least_used(tx, "disk", (-1, 0), None))

    def to_audit():
        request = VerifyRequest(None, only_due=True)
        return page(ScrubSchedule(repo, archive.settings.audit, request, ["disk"], now()))

    def dashboard():
        monitor = app.monitor
        return [overview(monitor), monitor.statistics.get("hour"), *queries.recent_failures(admin, 6)]

    entries_each = len(list(archive.entries(holding.label)))
    return {
        "find an exact path": (lambda: find(f"{folder}/README.txt"), 1),
        "find a path that every asset has": (lambda: find("/package/raw/README.txt"), PAGE),
        "find a rare name": (lambda: find(f"obs-{number:06}-001.nc"), 1),
        "find a name that every holding has": (lambda: find("README.txt"), PAGE),
        "the same, for a member of two groups": (lambda: find_for_member(b"README.txt"), PAGE),
        "find a name's prefix": (lambda: find(f"obs-{number:06}-*"), entries_each - 1),
        "find a path's prefix": (lambda: find("/data/project-3/**"), PAGE),
        "list a folder": (
            lambda: queries.children(admin, holding, 1, folder.encode(), b"", PAGE),
            entries_each,
        ),
        "holdings by label": (lambda: page(archive.holdings()), PAGE),
        "a member's holdings, halfway": (
            lambda: page(queries.holdings_by_age(member, holdings.HoldingFilter(), after=number)),
            PAGE,
        ),
        "holdings with a common tag": (lambda: page(archive.holdings({"instrument": "lidar"})), PAGE),
        "holdings with a rare tag too": (
            lambda: page(archive.holdings({"instrument": "lidar", "batch": "7"})),
            20,
        ),
        "a member's jobs, halfway": (
            lambda: page(queries.jobs_by_age(member, jobs.JobFilter(), after=number)),
            PAGE,
        ),
        "failed jobs": (lambda: page(queries.jobs_by_age(admin, jobs.JobFilter(state="failed"))), PAGE),
        "tickets": (lambda: page(queries.jobs_by_age(admin, jobs.JobFilter(["deposit", "check"]))), PAGE),
        "search for a rare word and a common one": (lambda: page(archive.search(f"atlas s{asset}")), 1),
        "search for common words": (lambda: page(archive.search("atlas rivers")), PAGE),
        "the dashboard": (dashboard, 8),
        "what to migrate next": (
            lambda: next(bundle_planner.bundles_for(repo, "tape", True)),
            _NOT_YET_ON_TAPE,
        ),
        "what to evict next": (to_evict, PAGE),
        "what to audit next": (to_audit, PAGE),
    }
