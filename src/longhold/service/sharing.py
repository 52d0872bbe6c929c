"""Share a holding with users, with groups or through a link, and hand it over to another owner."""

import secrets
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import asdict

from longhold.errors import Forbidden, NotFound, UsageError
from longhold.format.records import Granted
from longhold.model import Holding
from longhold.model.sharing import (
    DEFAULT_LINK_DAYS,
    LINK_PATH,
    Grant,
    GrantKind,
    Handover,
    NewLink,
    grantee_of,
)
from longhold.service.context import RequestContext
from longhold.service.holdings import audit_name
from longhold.service.lazy import accounts, catalog, lifecycle, service
from longhold.service.operation import ById, Request, operation
from longhold.util.clock import now
from longhold.util.names import check_text

if TYPE_CHECKING:
    from longhold.catalog import Transaction

_MAX_LINK_DAYS = 36_500
_HOLDINGS_AT_ONCE = 200

_User = Annotated[str | None, Meta(description="The name of an account.")]
_Group = Annotated[str | None, Meta(description="The name of a group.")]
_NewOwner = Annotated[str | None, Meta(description="The new owner. By default, the owner stays the same.")]
_NewGroup = Annotated[str | None, Meta(description="The new group. By default, the group stays the same.")]


@operation("use", "GET /holdings/{id}/grants")
def list_grants(context: RequestContext, request: ById) -> list[Grant]:
    """List the users, groups and links with which a holding is shared, oldest first.

    Only the holding's owner, a manager of its group or an admin may see the list, or change it.
    """
    context.app.check_readable()
    with context.catalog.reading() as tx:
        return catalog.grants.of_holding(tx, _own_holding(context, tx, request.id).uid)


class Share(Request):
    """Set exactly one of `user` and `group`."""

    id: int
    user: _User = None
    group: _Group = None


@operation("use", "POST /holdings/{id}/grants", effect="record")
def share(context: RequestContext, request: Share) -> Grant:
    """Let one account, or the members of one group, read every version of a holding.

    If the holding is already shared with them, nothing changes.
    """
    if len(named := _named(user=request.user, group=request.group)) != 1:
        raise UsageError("name either one user or one group to share the holding with")
    ((kind, name),) = named
    _check_may_share(context, request.id)

    def commit(tx: "Transaction") -> Grant:
        holding = _own_holding(context, tx, request.id)
        if kind == "user":
            accounts.users.require(tx, name)
            if name == holding.owner:
                raise UsageError(f"{name} owns '{holding.label}', and can already read it")
        elif name not in context.who.account.groups and not catalog.accounts.has_group(tx, name):
            raise NotFound(f"there is no group '{name}'", "A group exists as soon as an account is in it.")
        if existing := lifecycle.sharing.find(tx, holding, kind, name):
            return existing
        context.audit(tx, "shared", audit_name(holding.label, holding.id), grantee_of(kind, name))
        return lifecycle.sharing.add(tx, holding, Granted(holding.uid, kind, name, context.who.name))

    return context.record(commit)


class AddLink(Request):
    id: int
    days: Annotated[
        int | None,
        Meta(description="The number of days until the link expires. With null, it works until it is ended."),
    ] = DEFAULT_LINK_DAYS


@operation("use", "POST /holdings/{id}/links", effect="record", status=201)
def add_link(context: RequestContext, request: AddLink) -> NewLink:
    """Make a link with which anybody can read every version of a holding, without an account."""
    _check_may_share(context, request.id)
    if not context.app.settings.web.links:
        raise Forbidden(
            "this archive does not allow links", "Share the holding with an account or a group instead."
        )
    if request.days is not None and not 0 < request.days <= _MAX_LINK_DAYS:
        raise UsageError(f"a link must be valid for 1 to {_MAX_LINK_DAYS:,} days")
    name, secret = secrets.token_hex(6), accounts.links.new_secret()
    expires = None if request.days is None else now() + timedelta(days=request.days)

    def commit(tx: "Transaction") -> NewLink:
        holding = _own_holding(context, tx, request.id)
        session_hours = context.app.settings.sign_in.session_hours
        accounts.repeats.refuse_repeat(tx, context.submission.idempotency_key, session_hours)
        change = Granted(
            holding.uid, "link", name, context.who.name, accounts.links.digest_of(secret), expires
        )
        until = f"until {expires:%Y-%m-%d %H:%M} UTC" if expires else "without an expiry date"
        detail = f"{grantee_of('link', name)}, {until}"
        context.audit(tx, "shared", audit_name(holding.label, holding.id), detail)
        grant = lifecycle.sharing.add(tx, holding, change)
        return NewLink(**asdict(grant), url=f"{context.server_url}{LINK_PATH}{secret}")

    return context.record(commit)


class Unshare(Request):
    """Set at most one of `user`, `group` and `link`. If none is set, all grants and links end."""

    id: int
    user: _User = None
    group: _Group = None
    link: Annotated[str | None, Meta(description="The id of a link, which is its `name` in the list.")] = None


@operation("use", "POST /holdings/{id}/grants/end", effect="record")
def unshare(context: RequestContext, request: Unshare) -> list[Grant]:
    """End one grant or link of a holding, or all of them. The response lists what has ended.

    This takes effect at once, even while ingest is paused or the stores are down.
    """
    if len(named := _named(user=request.user, group=request.group, link=request.link)) > 1:
        raise UsageError("name only one user, group or link, or none to end all grants and links")
    _check_may_share(context, request.id)

    def commit(tx: "Transaction") -> list[Grant]:
        holding = _own_holding(context, tx, request.id)
        existing = catalog.grants.of_holding(tx, holding.uid)
        ending = [grant for grant in existing if not named or (grant.kind, grant.name) in named]
        if named and not ending:
            raise NotFound(
                f"'{holding.label}' is not shared with {grantee_of(*named[0])}",
                "Look at the list of its grants and links (`longhold share LABEL`).",
            )
        lifecycle.sharing.end(tx, holding, ending)
        for grant in ending:
            subject = audit_name(holding.label, holding.id)
            context.audit(tx, "unshared", subject, grantee_of(grant.kind, grant.name))
        return ending

    ended = context.record_urgently(commit)
    service.jobs.cancel_jobs_without_access(context, request.id)
    return ended


def end_grants_to_account(context: RequestContext, name: str) -> None:
    """End the grants and links of an account that is being removed, so that nobody can go on using them."""

    def commit(tx: "Transaction") -> None:
        for holding_id, ended in lifecycle.sharing.end_for_account(tx, name):
            holding = catalog.holdings.find(tx, holding_id)
            subject = audit_name(holding.label if holding else "a deleted holding", holding_id)
            context.audit(
                tx,
                "unshared",
                subject,
                f"{grantee_of(ended.kind, ended.name or '')}, as the account {name} is removed",
            )

    with context.catalog.reading() as tx:
        has_grants = bool(catalog.grants.to_end_with_account(tx, name))
    if has_grants:
        context.record_urgently(commit)


class HandOver(Request):
    id: int
    owner: _NewOwner = None
    group: _NewGroup = None
    label: Annotated[
        str | None, Meta(description="A new label. It is needed if the new owner already uses the old one.")
    ] = None


@operation("admin", "POST /holdings/{id}/handover", effect="record")
def hand_over(context: RequestContext, request: HandOver) -> Holding:
    """Give a holding another owner or group. Its data then counts towards the quota of the new group."""
    context.holding(request.id)

    def commit(tx: "Transaction") -> Holding:
        lifecycle.handover.check_receivers(tx, request.owner, request.group)
        _hand_over(context, tx, context.holding_in(tx, request.id), request)
        return catalog.holdings.by_id(tx, request.id)

    return context.record(commit)


class HandOverAll(Request):
    from_owner: Annotated[str, Meta(description="The user who owns the holdings now.")]
    owner: _NewOwner = None
    group: _NewGroup = None


@operation("admin", "POST /handovers", effect="record")
def hand_over_all(context: RequestContext, request: HandOverAll) -> Handover:
    """Give all holdings of one user another owner or group. If one of them is refused, none is changed."""
    check_text("owner", request.from_owner)
    context.app.check_has_content()
    scope, everything = catalog.scope.Scope(owner=request.from_owner), catalog.holdings.HoldingFilter()

    def commit(tx: "Transaction") -> Handover:
        lifecycle.handover.check_receivers(tx, request.owner, request.group)
        changed, last = 0, None
        while page := catalog.holdings.within(tx, scope, everything, last, _HOLDINGS_AT_ONCE):
            for holding in page:
                changed += _hand_over(
                    context, tx, holding, HandOver(holding.id, request.owner, request.group)
                )
            last = max(holding.id for holding in page)
        if last is None:
            raise NotFound(f"{request.from_owner} owns no holdings")
        return Handover(changed)

    return context.record(commit)


def _hand_over(context: RequestContext, tx: "Transaction", holding: Holding, to: HandOver) -> bool:
    owner, group = to.owner or holding.owner, to.group or holding.group
    label = holding.label if to.label is None else to.label
    if not lifecycle.handover.hand_over(tx, holding, owner, group, label):
        return False
    if owner != holding.owner:
        for grant in lifecycle.sharing.end_for_former_owner(tx, holding):
            context.audit(
                tx, "unshared", audit_name(holding.label, holding.id), grantee_of(grant.kind, grant.name)
            )
    detail = f"from {holding.owner} (group {holding.group}) to {owner} (group {group})"
    detail += "" if label == holding.label else f"; label: {label}"
    context.audit(tx, "handed_over", audit_name(holding.label, holding.id), detail)
    return True


def _own_holding(context: RequestContext, tx: "Transaction", holding_id: int) -> Holding:
    context.require_change(holding := context.holding_in(tx, holding_id))
    return holding


def _check_may_share(context: RequestContext, holding_id: int) -> None:
    """Refuse before the stores are touched. The transaction that makes the change checks again."""
    context.require_change(context.holding(holding_id))


def _named(user: str | None, group: str | None, link: str | None = None) -> list[tuple[GrantKind, str]]:
    given: dict[GrantKind, str | None] = {"user": user, "group": group, "link": link}
    named = [(kind, name) for kind, name in given.items() if name is not None]
    for kind, name in named:
        check_text(kind, name)
    return named
