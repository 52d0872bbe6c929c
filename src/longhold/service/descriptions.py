"""Show, edit and search the Dublin Core descriptions of holdings and files."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from longhold.errors import LongholdError, TooLarge
from longhold.model import Finding, Holding
from longhold.model.descriptions import DescribedItem, Description, DescriptionsEdited, merged, tidied
from longhold.model.search import SearchHit
from longhold.service.context import RequestContext
from longhold.service.holdings import audit_name
from longhold.service.lazy import lifecycle, nearline
from longhold.service.operation import (
    MAX_LIST_BODY,
    HoldingId,
    Name,
    Ordinal,
    Paged,
    Request,
    Serial,
    VersionNumber,
    operation,
)
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.catalog import Transaction

_MAX_EDITS = 1_000_000

_Path = Annotated[
    bytes,
    Meta(
        description="A file or folder: its full path, or its path inside the package or the folder that was "
        "put. By default, the holding itself is meant."
    ),
]
_Fields = Annotated[
    Description,
    Meta(
        description="The new values of each Dublin Core field. An empty list removes a field, and the fields "
        "that are not named stay as they are.",
        examples=[{"title": ["Letters"], "subject": ["trade", "ships"]}],
    ),
]


class GetDescription(Request):
    id: int
    path: _Path = b""
    version: VersionNumber = None


@operation("read", "GET /holdings/{id}/description", warns_if_stale=True)
def get_description(context: RequestContext, request: GetDescription) -> DescribedItem:
    """Return the Dublin Core description of a holding, or of one of its files or folders."""
    holding = context.holding(request.id)
    version = context.version(holding, request.version)
    path = nearline.described_paths.only_path(context.catalog, holding, version, request.path)
    with context.catalog.reading() as tx:
        return DescribedItem(path, lifecycle.descriptions.Descriptions(tx, holding, version.number).of(path))


class ListDescriptions(Request):
    id: int
    version: VersionNumber = None
    after: Serial = 0


@operation("read", "GET /holdings/{id}/descriptions", warns_if_stale=True)
def list_descriptions(context: RequestContext, request: ListDescriptions) -> Paged[DescribedItem]:
    """List the files and folders of a holding that have a description."""
    holding = context.holding(request.id)
    number = context.version(holding, request.version).number
    return Paged(lifecycle.descriptions.of_files(context.catalog, holding, number, request.after))


class Describe(Request):
    id: int
    fields: _Fields
    path: _Path = b""


@operation("use", "PATCH /holdings/{id}/description", effect="record")
def describe(context: RequestContext, request: Describe) -> DescribedItem:
    """Change the description of a holding, or of one of its files or folders. No file is stored again."""
    context.require_change(holding := context.holding(request.id))
    fields = tidied(request.fields)
    path = nearline.described_paths.only_path(context.catalog, holding, holding.newest, request.path)

    def commit(tx: "Transaction") -> DescribedItem:
        _edit(context, tx, holding.id, {path: fields})
        return DescribedItem(
            path, lifecycle.descriptions.Descriptions(tx, context.holding_in(tx, holding.id)).of(path)
        )

    return context.record(commit)


class Edit(Struct, forbid_unknown_fields=True):
    holding: HoldingId
    fields: _Fields
    path: _Path = b""
    row: Annotated[int | None, Meta(description="A number by which the findings refer to this edit.")] = None


class DescribeMany(Request):
    edits: list[Edit]


@operation("use", "POST /descriptions", effect="record", max_body=MAX_LIST_BODY)
def describe_many(context: RequestContext, request: DescribeMany) -> DescriptionsEdited:
    """Change many descriptions in one step, as a sheet gives them.

    An edit that names no file is left out, and becomes a finding. Several edits of one file are combined.
    """
    if len(request.edits) > _MAX_EDITS:
        raise TooLarge(f"there are {len(request.edits):,} edits; the limit for one request is {_MAX_EDITS:,}")
    by_holding: dict[int, list[Edit]] = {}
    for edit in request.edits:
        by_holding.setdefault(edit.holding, []).append(edit)
    findings: list[Finding] = []
    changes = {}
    for holding in map(context.holding, by_holding):
        context.require_change(holding)
        changes[holding.id] = _by_path(context, holding, by_holding[holding.id], findings)

    def commit(tx: "Transaction") -> DescriptionsEdited:
        changed = sum(_edit(context, tx, holding_id, changes[holding_id]) for holding_id in changes)
        return DescriptionsEdited(changed, sum(map(len, changes.values())) - changed, findings)

    return context.record(commit)


def _by_path(
    context: RequestContext, holding: Holding, edits: list[Edit], findings: list[Finding]
) -> dict[bytes, Description]:
    changes: dict[bytes, Description] = {}
    typed = (edit.path for edit in edits)
    for edit, found in zip(
        edits, nearline.described_paths.meanings(context.catalog, holding, holding.newest, typed), strict=True
    ):
        try:
            path = nearline.described_paths.the_one(holding, edit.path, found)
            changes[path] = merged(changes.get(path, {}), edit.fields)
        except LongholdError as error:
            what = "an edit" if edit.row is None else f"row {edit.row}"
            findings.append(Finding("skipped", "description", None, f"{what} is not used, because {error}"))
    return changes


def _edit(
    context: RequestContext, tx: "Transaction", holding_id: int, changes: dict[bytes, Description]
) -> int:
    context.require_change(holding := context.holding_in(tx, holding_id))
    if changed := lifecycle.descriptions.Descriptions(tx, holding).edit(changes, context.who.name):
        parts = ["the holding"] if b"" in changed else []
        if files := len(changed) - len(parts):
            parts.append(count(files, "file or folder", "files or folders"))
        context.audit(tx, "described", audit_name(holding.label, holding.id), " and ".join(parts))
    return len(changed)


class Search(Request):
    q: Annotated[
        str,
        Meta(
            description="The words to search for. A result must contain all of them. `kart*` finds words "
            "that begin with `kart`, and `title:faust` searches only the field `title`."
        ),
    ]
    all_versions: Annotated[
        bool,
        Meta(description="Also search earlier editions of packages, and their metadata as it was deposited."),
    ] = False
    after: tuple[Name, Name, Ordinal] | None = None


@operation("use", "GET /search", warns_if_stale=True)
def search(context: RequestContext, request: Search) -> Paged[SearchHit]:
    """Find holdings, packages and files by their descriptions, tags and metadata, sorted by label."""
    context.app.check_readable()
    return Paged(
        lifecycle.search.hits(context.catalog, request.q, context.scope, request.after, request.all_versions)
    )
