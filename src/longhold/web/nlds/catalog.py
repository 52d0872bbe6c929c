"""list, find and meta."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any
from uuid import UUID

import msgspec
from fastapi import Request, Response
from pydantic import BaseModel

from longhold.catalog.entries import NEWEST
from longhold.errors import Conflict, Forbidden, NotFound, RecordNotStored, UsageError
from longhold.fs.patterns import Regex
from longhold.model import Entry, Holding, Version
from longhold.nearline.find import at_paths, by_regex
from longhold.packio.content import pack_of
from longhold.service import holdings, queries
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.spill import Spill
from longhold.web.downloads import file_url
from longhold.web.nlds import wire
from longhold.web.nlds.asking import Asker, Asking, Filter, Limit, nlds_router, tags_in, up_to
from longhold.web.routes import Tags, base_url, path_of

users = nlds_router()
ROUTERS = [users]

_Found = tuple[Holding, Entry]


class Meta(BaseModel):
    new_label: str | None = None
    new_tag: Tags | None = None
    del_tag: Tags | None = None


@users.get("/catalog/list/")
def nlds_list(
    asker: Asking,
    label: str | None = None,
    holding_id: int | None = None,
    transaction_id: UUID | None = None,
    tag: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    which = Filter(label, holding_id, transaction_id, tags_in(tag), regex)
    if not (found := up_to(limit, which.holdings(asker, descending))):
        return asker.answer("list", {"holdings": []}, which.nothing_found(asker))
    listed = (
        {
            "id": holding.id,
            "label": holding.label,
            "user": holding.owner,
            "group": holding.group,
            "tags": holding.tags,
            "transactions": [_transaction_id(holding, one) for one in _versions(asker, holding)],
            "date": wire.timestamp(holding.created),
        }
        for holding in found
    )
    return asker.answer("list", {"holdings": listed})


@users.get("/catalog/find/")
def nlds_find(
    request: Request,
    asker: Asking,
    label: str | None = None,
    holding_id: int | None = None,
    transaction_id: UUID | None = None,
    path: str | None = None,
    tag: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    which = Filter(label, holding_id, transaction_id, tags_in(tag), regex)
    among = up_to(
        0, (which.exact_if_possible(asker) if path and regex else which).holdings(asker, descending)
    )
    if not among:
        return asker.answer("find", {"holdings": []}, which.nothing_found(asker))
    if not (found := up_to(limit, _files(asker, among, path, regex, descending))):
        return asker.answer(
            "find", {"holdings": []}, f"No file{f' at {show(path)}' if path else ''} was found."
        )
    by_holding = (
        (
            _key(asker, holding),
            _holding_with(asker, base_url(request), holding, (entry for _, entry in pairs)),
        )
        for holding, pairs in groupby(found, lambda pair: pair[0])
    )
    return asker.answer("find", {"holdings": wire.Pairs(by_holding)})


@users.post("/catalog/meta/")
def nlds_meta(
    asker: Asking, meta: Meta, label: str | None = None, holding_id: int | None = None, tag: str | None = None
) -> Response:
    which = Filter(label, holding_id, None, tags_in(tag))
    try:
        if label is None and holding_id is None and not which.tags:
            raise UsageError("no holding was named: give its label, its id or a tag")
        # By its id, a manager names a holding of another member.
        if not (found := list(which.holdings(replace(asker, groupall=holding_id is not None)))):
            raise NotFound(which.nothing_found(asker))
        if meta.new_label is not None and len(found) > 1:
            raise Conflict(f"{len(found)} holdings match, and they cannot all have one label")
        changed = holdings.change_holdings(asker.context, [_edit(holding, meta) for holding in found])
    except (NotFound, Conflict, Forbidden, UsageError) as error:
        return asker.answer("meta", {"holdings": []}, str(error))
    listed = [
        {
            "id": new.id,
            "user": new.owner,
            "group": new.group,
            "old_meta": {"label": old.label, "tags": old.tags},
            "new_meta": {"label": new.label, "tags": new.tags},
        }
        for old, new in changed
    ]
    failure = RecordNotStored.describe() if asker.context.unstored else None
    return asker.answer("meta", {"holdings": listed}, failure)


def _edit(holding: Holding, meta: Meta) -> holdings.ChangeHolding:
    """A tag is removed only if its value matches too. An unknown one is an error."""
    untag = [key for key, value in (meta.del_tag or {}).items() if holding.tags.get(key, value) == value]
    return holdings.ChangeHolding(holding.id, meta.new_label, meta.new_tag or {}, untag)


def _files(
    asker: Asker, among: Iterator[Holding], path: str | None, is_regex: bool, descending: bool
) -> Iterator[_Found]:
    catalog, regex = asker.context.catalog, Regex(path) if path and is_regex else None
    for some in batched(among, 200):
        ids = [holding.id for holding in some]
        if path and not regex:
            exact = path_of(path).rstrip(b"/") or b"/"
            ids = queries.holdings_near(asker.context, ids, exact)
        for holding in (one for one in some if one.id in ids):
            if regex:
                entries = by_regex(catalog, holding.id, regex)
            elif path:
                entries = (entry for _, _, entry in at_paths(catalog, [holding.id], [exact]))
            else:
                entries = queries.beneath(asker.context, holding, NEWEST, b"/")
            files = (entry for entry in entries if entry.kind != "directory")
            in_order = files if holding.newest.number == 1 else _by_version(files, descending)
            yield from ((holding, entry) for entry in in_order)


def _by_version(entries: Iterable[Entry], descending: bool) -> Iterator[Entry]:
    with Spill() as ordered:
        for page in batched(entries, 1000):
            turns = ((NEWEST - entry.since if descending else entry.since).to_bytes(4) for entry in page)
            ordered.update(
                (turn + one.path, msgspec.msgpack.encode(one)) for turn, one in zip(turns, page, strict=True)
            )
        yield from (msgspec.msgpack.decode(body, type=Entry) for _, body in ordered.items())


def _key(asker: Asker, holding: Holding) -> str:
    """Members of a group may use the same label."""
    return holding.label if holding.owner == asker.user else f"{holding.label}\t{holding.owner}"


def _holding_with(asker: Asker, base: str, holding: Holding, entries: Iterator[Entry]) -> dict[str, Any]:
    repo = asker.context.app.repo

    @lru_cache(10_000)
    def storage_types(number: int) -> list[str]:
        copies = (copy for copy in repo.locate(number)[1] if copy.state != "missing")
        return sorted({"OBJECT_STORAGE" if copy.store in repo.online else "TAPE" for copy in copies})

    def transactions() -> Iterator[tuple[str, Any]]:
        for number, brought in groupby(entries, lambda entry: entry.since):
            version = asker.context.version(holding, number)
            name, time = _transaction_id(holding, version), wire.timestamp(version.created)
            files = (
                _file(base, holding, entry, name, time, storage_types(pack_of(entry))) for entry in brought
            )
            yield name, {"transaction_id": name, "ingest_time": time, "filelist": files}

    head = {"label": holding.label, "holding_id": holding.id, "user": holding.owner, "group": holding.group}
    return {**head, "transactions": wire.Pairs(transactions())}


def _file(
    base: str, holding: Holding, entry: Entry, transaction_id: str, time: str, storage_types: list[str]
) -> dict[str, Any]:
    path = wire.path(entry.path)
    location = {
        "root": transaction_id,
        "path": path,
        "access_time": time,
        "url": file_url(base, holding.id, entry),
    }
    return {
        "original_path": path,
        "path_type": "FILE" if entry.has_content else "LINK",
        "link_path": wire.path(entry.target) if entry.target else None,
        "size": entry.size if entry.has_content else len(entry.target or b""),
        "user": entry.uid,
        "group": entry.gid,
        "permissions": entry.mode & 0o777,
        "holding_id": holding.id,
        "locations": [{"storage_type": one, **location} for one in storage_types if entry.has_content],
    }


def _versions(asker: Asker, holding: Holding) -> Iterable[Version]:
    if holding.newest.number == 1:
        return [holding.newest]
    return holdings.list_versions(asker.context, holdings.ListVersions(holding.id))


def _transaction_id(holding: Holding, version: Version) -> str:
    reference = version.reference or ""
    return reference if wire.is_uuid(reference) else wire.made_up_id(holding.id, version.number)
