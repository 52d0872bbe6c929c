"""The routes for the commands `nlds list`, `nlds find` and `nlds meta`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any
from uuid import UUID

import msgspec
from fastapi import Request, Response
from pydantic import BaseModel

from longhold.catalog import nlds_files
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
from longhold.web.nlds.selection import (
    Caller,
    CurrentCaller,
    HoldingSelector,
    Limit,
    limited,
    nlds_router,
    parse_tags,
)
from longhold.web.routes import Tags, base_url, path_of

users = nlds_router()
ROUTERS = [users]

_Match = tuple[Holding, Entry]


class MetaBody(BaseModel):
    new_label: str | None = None
    new_tag: Tags | None = None
    del_tag: Tags | None = None


@users.get("/catalog/list/")
def nlds_list(
    caller: CurrentCaller,
    label: str | None = None,
    holding_id: int | None = None,
    transaction_id: UUID | None = None,
    tag: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    selector = HoldingSelector(label, holding_id, transaction_id, parse_tags(tag), regex)
    if not (found := limited(limit, selector.with_shared(caller, descending))):
        return caller.answer("list", {"holdings": []}, selector.not_found_message(caller))
    listed = (
        {
            "id": caller.shown_id(holding),
            "label": holding.label,
            "user": holding.owner,
            "group": holding.group,
            "tags": holding.tags,
            "transactions": [_transaction_id(holding, version) for version in _versions(caller, holding)],
            "date": wire.timestamp(holding.created),
        }
        for holding in found
    )
    return caller.answer("list", {"holdings": listed})


@users.get("/catalog/find/")
def nlds_find(
    request: Request,
    caller: CurrentCaller,
    label: str | None = None,
    holding_id: int | None = None,
    transaction_id: UUID | None = None,
    path: str | None = None,
    tag: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    selector = HoldingSelector(label, holding_id, transaction_id, parse_tags(tag), regex)
    candidates = limited(
        0,
        (selector.exact_if_possible(caller) if path and regex else selector).with_shared(caller, descending),
    )
    if not candidates:
        return caller.answer("find", {"holdings": []}, selector.not_found_message(caller))
    if not (found := limited(limit, _matching_files(caller, candidates, path, regex, descending))):
        return caller.answer(
            "find", {"holdings": []}, f"No file{f' at {show(path)}' if path else ''} was found."
        )
    by_holding = (
        (
            _holding_key(caller, holding),
            _holding_json(caller, base_url(request), holding, (entry for _, entry in pairs)),
        )
        for holding, pairs in groupby(found, lambda pair: pair[0])
    )
    return caller.answer("find", {"holdings": wire.LazyObject(by_holding)})


@users.post("/catalog/meta/")
def nlds_meta(
    caller: CurrentCaller,
    meta: MetaBody,
    label: str | None = None,
    holding_id: int | None = None,
    tag: str | None = None,
) -> Response:
    selector = HoldingSelector(label, holding_id, None, parse_tags(tag))
    try:
        if label is None and holding_id is None and not selector.tags:
            raise UsageError("the request does not name a holding", "Specify a label, a holding id or a tag.")
        # A group's manager may name another member's holding by its id.
        if not (found := list(selector.holdings(replace(caller, groupall=holding_id is not None)))):
            raise NotFound(selector.not_found_message(caller))
        if meta.new_label is not None and len(found) > 1:
            raise Conflict(
                f"{len(found)} holdings match, but a new label can be given to only one holding",
                "Select one holding by its id.",
            )
        changed = holdings.change_holdings(caller.context, [_change_for(holding, meta) for holding in found])
    except (NotFound, Conflict, Forbidden, UsageError) as error:
        return caller.answer("meta", {"holdings": []}, str(error))
    listed = [
        {
            "id": caller.shown_id(new),
            "user": new.owner,
            "group": new.group,
            "old_meta": {"label": old.label, "tags": old.tags},
            "new_meta": {"label": new.label, "tags": new.tags},
        }
        for old, new in changed
    ]
    failure = RecordNotStored.describe() if caller.context.record_not_stored else None
    return caller.answer("meta", {"holdings": listed}, failure)


def _change_for(holding: Holding, meta: MetaBody) -> holdings.ChangeHolding:
    """Return the change to make. A tag is removed only if its value matches. An unknown tag is an error."""
    untag = [key for key, value in (meta.del_tag or {}).items() if holding.tags.get(key, value) == value]
    return holdings.ChangeHolding(holding.id, meta.new_label, meta.new_tag or {}, untag)


def _matching_files(
    caller: Caller, candidates: Iterator[Holding], path: str | None, is_regex: bool, descending: bool
) -> Iterator[_Match]:
    catalog, regex = caller.context.catalog, Regex(path) if path and is_regex else None
    for batch in batched(candidates, 200):
        ids = [holding.id for holding in batch]
        if path and not regex:
            exact = path_of(path).rstrip(b"/") or b"/"
            ids = queries.holdings_that_may_have(caller.context, ids, exact)
        for holding in (candidate for candidate in batch if candidate.id in ids):
            if regex:
                entries = by_regex(catalog, holding.id, regex)
            elif path:
                entries = (entry for _, _, entry in at_paths(catalog, [holding.id], [exact]))
            else:
                entries = queries.beneath(caller.context, holding, NEWEST, b"/")
            files = (entry for entry in entries if entry.kind != "directory")
            in_order = files if holding.newest.number == 1 else _by_version(files, descending)
            yield from ((holding, entry) for entry in in_order)


def _by_version(entries: Iterable[Entry], descending: bool) -> Iterator[Entry]:
    """Sort the entries by the version that added them, and then by path."""
    with Spill() as ordered:
        for page in batched(entries, 1000):
            prefixes = ((NEWEST - entry.since if descending else entry.since).to_bytes(4) for entry in page)
            ordered.update(
                (prefix + entry.path, msgspec.msgpack.encode(entry))
                for prefix, entry in zip(prefixes, page, strict=True)
            )
        yield from (msgspec.msgpack.decode(body, type=Entry) for _, body in ordered.items())


def _holding_key(caller: Caller, holding: Holding) -> str:
    """Return the holding's key in the reply. Other owners are named, because two may use the same label."""
    return holding.label if holding.owner == caller.user else f"{holding.label}\t{holding.owner}"


def _holding_json(caller: Caller, base: str, holding: Holding, entries: Iterator[Entry]) -> dict[str, Any]:
    repo, shown_id = caller.context.app.repo, caller.shown_id(holding)

    @lru_cache(10_000)
    def storage_types(number: int) -> list[str]:
        copies = (copy for copy in repo.locate(number)[1] if copy.state != "missing")
        return sorted({"OBJECT_STORAGE" if copy.store in repo.online else "TAPE" for copy in copies})

    def all_storage_types(page: list[Entry]) -> Iterator[list[str]]:
        with repo.catalog.reading() as tx:
            in_nlds = nlds_files.by_ids(tx, [entry.nlds_id for entry in page if entry.is_in_nlds])
        for entry in page:
            if file := in_nlds.get(entry.nlds_id):
                yield [name for name, place in (("OBJECT_STORAGE", file.bucket), ("TAPE", file.tar)) if place]
            else:
                yield storage_types(pack_of(entry))

    def transactions() -> Iterator[tuple[str, Any]]:
        for number, added in groupby(entries, lambda entry: entry.since):
            version = caller.context.version(holding, number)
            name, time = _transaction_id(holding, version), wire.timestamp(version.created)
            files = (
                _file_json(base, holding, entry, name, time, types) | {"holding_id": shown_id}
                for page in batched(added, 500)
                for entry, types in zip(page, all_storage_types(page), strict=True)
            )
            yield name, {"transaction_id": name, "ingest_time": time, "filelist": files}

    head = {"label": holding.label, "holding_id": shown_id, "user": holding.owner, "group": holding.group}
    return {**head, "transactions": wire.LazyObject(transactions())}


def _file_json(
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
        "locations": [
            {"storage_type": storage_type, **location} for storage_type in storage_types if entry.has_content
        ],
    }


def _versions(caller: Caller, holding: Holding) -> Iterable[Version]:
    if holding.newest.number == 1:
        return [holding.newest]
    return holdings.list_versions(caller.context, holdings.ListVersions(holding.id))


def _transaction_id(holding: Holding, version: Version) -> str:
    reference = version.reference or ""
    return reference if wire.is_uuid(reference) else wire.synthetic_id(holding.id, version.number)
