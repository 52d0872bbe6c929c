"""List holdings, their versions and their entries, and change their labels and tags."""

from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from longhold.errors import NotFound, UsageError
from longhold.fs.patterns import Glob
from longhold.model import Door, Entry, Finding, Holding, ListedEntry, Match, Version
from longhold.model.history import FileChange
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, lifecycle, nearline, service
from longhold.service.operation import (
    ById,
    Name,
    NoArguments,
    Ordinal,
    Paged,
    Request,
    Serial,
    VersionNumber,
    operation,
)
from longhold.util.dates import seconds_of
from longhold.util.format_names import formats_meant
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold.catalog import Transaction
    from longhold.catalog.scope import Scope

TagFilter = Annotated[list[str], Meta(description="NAME:VALUE. A holding must have all these tags.")]
PlaceKey = tuple[bytes, bytes, Ordinal]
SearchKey = tuple[Serial, PlaceKey | None]


class ListHoldings(Request):
    tag: TagFilter = []
    label: Annotated[str | None, Meta(description="Include only holdings with this label.")] = None
    owner: Annotated[str | None, Meta(description="Include only holdings of this owner.")] = None
    group: Annotated[str | None, Meta(description="Include only holdings of this group.")] = None
    door: Annotated[
        Door | None,
        Meta(description="Include only holdings that were put, or only those that were deposited."),
    ] = None
    prefix: Annotated[str, Meta(description="The label must begin with this text.")] = ""
    order: Annotated[Literal["age", "label"], Meta(description="How the holdings are sorted.")] = "age"
    after: tuple[Name, Name, Serial] | None = None


@operation("use", "GET /holdings", warns_if_stale=True)
def list_holdings(context: RequestContext, request: ListHoldings) -> Paged[Holding]:
    """List your holdings, those of your groups and those shared with you. By default the oldest is first."""
    wanted = catalog.holdings.HoldingFilter(
        request.door, request.label, tags_in(request.tag), prefix=request.prefix
    )
    owner, group, after = request.owner, request.group, request.after
    if request.order == "label":
        found = service.queries.holdings_by_label(
            context, wanted, owner=owner, group=group, after=after and after[:2]
        )
    else:
        found = service.queries.holdings_by_age(
            context, wanted, owner=owner, group=group, after=after and after[2]
        )
    return Paged.by(attrgetter("label", "owner", "id"), found)


class ByLabel(Request):
    label: Annotated[str, Meta(description="The label of the holding.")]
    owner: Annotated[
        str | None,
        Meta(
            description="The owner whose holding is preferred if several have this label. The default is you."
        ),
    ] = None
    asset: Annotated[bool, Meta(description="Look only for a holding of deposited packages.")] = False


@operation("use", "GET /labels")
def get_labelled(context: RequestContext, request: ByLabel) -> Holding:
    """Find a holding by its label.

    If several owners use the label, the answer is the holding of `owner`, who is yourself by default.
    """
    context.app.check_readable()

    def find(tx: "Transaction", scope: "Scope") -> Holding:
        if request.asset:
            return lifecycle.labels.find_asset(tx, request.label, scope)
        return lifecycle.labels.find_holding(tx, request.owner or context.who.name, request.label, scope)

    with context.catalog.reading() as tx:
        try:
            return find(tx, context.scope)
        except NotFound:
            scope = context.scope._replace(ignores_embargoes=True)
            for closed in catalog.holdings.by_label(tx, request.label, scope):
                context.require_no_embargo(closed)
            raise


@operation("read", "GET /holdings/{id}")
def get_holding(context: RequestContext, request: ById) -> Holding:
    """Return one holding or asset."""
    return context.holding(request.id)


@operation("use")
def list_warnings(context: RequestContext, request: NoArguments) -> list[Finding]:
    """Say why lists may be out of date: the catalog is behind a store, or is another archive's."""
    return context.app.warnings_for_listings()


class ChangeHolding(Request):
    id: int
    label: Annotated[str | None, Meta(description="A new label.")] = None
    tags: Annotated[dict[str, str], Meta(description="The tags to set.")] = {}
    untag: Annotated[list[str], Meta(description="The names of the tags to remove.")] = []


@operation("use", "PATCH /holdings/{id}", effect="record")
def change_holding(context: RequestContext, request: ChangeHolding) -> Holding:
    """Change the label and tags, all together or not at all. The owner and the group's managers may do so."""
    ((_, changed),) = change_holdings(context, [request])
    return changed


def change_holdings(context: RequestContext, changes: list[ChangeHolding]) -> list[tuple[Holding, Holding]]:
    """Make all the changes or none. Return each holding as it was before and as it is now."""
    for change in changes:
        context.require_change(context.holding(change.id))

    def apply(tx: "Transaction", change: ChangeHolding) -> tuple[Holding, Holding]:
        before = context.holding_in(tx, change.id)
        lifecycle.labels.edit_holding(tx, before, change.label, change.tags, change.untag)
        details = [f"label: {change.label}"] if change.label not in (None, before.label) else []
        details += [f"tag {name}:{value}" for name, value in change.tags.items()]
        details += [f"untag {name}" for name in change.untag]
        context.audit(tx, "holding_changed", audit_name(before.label, before.id), "; ".join(details))
        return before, catalog.holdings.by_id(tx, before.id)

    return context.record(lambda tx: [apply(tx, change) for change in changes])


class ListVersions(Request):
    id: int
    after: Ordinal = 0


@operation("read", "GET /holdings/{id}/versions", warns_if_stale=True)
def list_versions(context: RequestContext, request: ListVersions) -> Paged[Version]:
    """List the versions of a holding."""
    found = lifecycle.labels.all_versions(context.catalog, context.holding(request.id), request.after)
    return Paged.by(attrgetter("number"), found)


class GetVersion(Request):
    id: int
    number: Annotated[int, Meta(description="The number of the version.")]


@operation("read", "GET /holdings/{id}/versions/{number}")
def get_version(context: RequestContext, request: GetVersion) -> Version:
    """Return one version of a holding."""
    return context.version(context.holding(request.id), request.number)


class GetHistory(Request):
    id: int
    path: Annotated[bytes, Meta(description="The path of a file or link, in any form that a get takes.")]
    after: Ordinal = 0


@operation("read", "GET /holdings/{id}/history", warns_if_stale=True)
def get_history(context: RequestContext, request: GetHistory) -> Paged[FileChange]:
    """List the versions in which a file was added, changed, moved or removed, oldest first."""
    found = nearline.file_history.history_of(context.catalog, context.holding(request.id), request.path)
    return Paged.by(attrgetter("version"), (change for change in found if change.version > request.after))


class ListEntries(Request):
    id: int
    version: VersionNumber = None
    under: Annotated[bytes, Meta(description="The absolute path of a folder.")] = b"/"
    after: PlaceKey | None = None


@operation("read", "GET /holdings/{id}/entries", warns_if_stale=True)
def list_entries(context: RequestContext, request: ListEntries) -> Paged[ListedEntry]:
    """List the files, links and directories of a version, folder by folder."""
    if not request.under.startswith(b"/"):
        raise UsageError("`under` must begin with a slash")
    holding = context.holding(request.id)
    number = context.version(holding, request.version).number
    found = service.queries.beneath(context, holding, number, request.under, request.after)
    return Paged((catalog.entries.place_of(entry), ListedEntry(holding.id, entry)) for entry in found)


class FindEntries(Request):
    pattern: Annotated[bytes, Meta(description="A shell pattern that matches the full path or its end.")]
    tag: TagFilter = []
    label: Annotated[str | None, Meta(description="Search only holdings with this label.")] = None
    owner: Annotated[str | None, Meta(description="Search only holdings of this owner.")] = None
    all_versions: Annotated[bool, Meta(description="Search all versions, and not only the newest.")] = False
    after: SearchKey | None = None
    ignore_case: Annotated[bool, Meta(description="Let upper and lower case match each other.")] = False
    min_size: Annotated[int | None, Meta(description="Find only files of at least this many bytes.")] = None
    max_size: Annotated[int | None, Meta(description="Find only files of at most this many bytes.")] = None
    newer: Annotated[datetime | None, Meta(description="The entry was modified at or after this time.")] = (
        None
    )
    older: Annotated[datetime | None, Meta(description="The entry was modified before this time.")] = None
    format: Annotated[
        list[str],
        Meta(
            description="The file has one of these formats. Each is a PRONOM id or a part of a format's name."
        ),
    ] = []

    def accepts(self, entry: Entry) -> bool:
        has_size = self.min_size is not None or self.max_size is not None
        return not (
            (has_size and not entry.has_content)
            or entry.size < (self.min_size or 0)
            or (self.max_size is not None and entry.size > self.max_size)
            or (self.newer and entry.mtime < seconds_of(self.newer))
            or (self.older and entry.mtime >= seconds_of(self.older))
        )


@operation("use", "GET /entries", warns_if_stale=True)
def find_entries(context: RequestContext, request: FindEntries) -> Paged[Match]:
    """Search all the holdings that you may read. A page may be short or empty and still have a `next`."""
    puids = {puid for typed in request.format for puid in formats_meant(typed)}
    return service.queries.find(
        context,
        catalog.holdings.HoldingFilter(None, request.label, tags_in(request.tag)),
        Glob(request.pattern, fold="case" if request.ignore_case else "form"),
        owner=request.owner,
        all_versions=request.all_versions,
        after=request.after,
        accepts=lambda entry: (not puids or entry.format in puids) and request.accepts(entry),
    )


def audit_name(label: str, holding_id: int) -> str:
    """Name a holding for the audit log. The id is included because a label can be used again."""
    return f"{label} (holding {holding_id})"


def tags_in(given: list[str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for tag in given:
        name, colon, value = tag.partition(":")
        if not colon or tags.setdefault(name, value) != value:
            raise UsageError(
                f"the tag '{show(tag[:300])}' is not of the form NAME:VALUE, "
                "or the same name is given two values"
            )
    return tags
