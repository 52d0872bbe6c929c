"""The forms on a holding's tab Settings. An error is shown beside its field, with the input kept."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any

from fastapi import Request, Response

from longhold.accounts.repeats import AlreadyIssued
from longhold.errors import Conflict, NotFound, Retained, UsageError
from longhold.model.deletions import end_of
from longhold.model.sharing import DEFAULT_LINK_DAYS
from longhold.service import deletion, embargo, holdings, sharing
from longhold.service.context import RequestContext
from longhold.service.operation import ById
from longhold.util.clock import now
from longhold.web.routes import Context, Id
from longhold.web.ui.holding_page import HoldingPage, open_page
from longhold.web.ui.pages import Form, allow_only_once, field_text, page_router, redirect_with_notice

users, admins = page_router("use"), page_router("admin")
ROUTERS = [users, admins]

_USUAL_YEARS = 30  # For a longer retention, the admin must type the year again.


def settings_values(shown: HoldingPage) -> dict[str, Any]:
    return {
        "grants": sharing.list_grants(shown.context, ById(shown.holding.id)),
        "has_links": shown.context.app.settings.web.links,
        "link_days": DEFAULT_LINK_DAYS,
        "new_link": None,
    }


def _save(
    request: Request,
    context: RequestContext,
    holding_id: int,
    form: Form,
    field: str,
    change: Callable[[], object],
) -> Response:
    """Make the change, or show the tab again with the error beside the field. `change` may return a page."""
    context.require_change(context.holding(holding_id))
    try:
        if isinstance(page := change(), Response):
            return page
    except (UsageError, Conflict, NotFound, Retained) as error:
        shown = open_page(request, context, holding_id)
        values = settings_values(shown) | {"typed": form, "field_errors": {field: str(error)}}
        return shown.render("settings", values, status=400)
    notice = "record-not-stored" if context.record_not_stored else "saved"
    return redirect_with_notice(f"/holdings/{holding_id}", notice, tab="settings")


@users.post("/holdings/{id}/share")
def share_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    name, is_group = field_text(form, "grantee"), field_text(form, "kind") == "group"
    grant = sharing.Share(id, group=name) if is_group else sharing.Share(id, user=name)
    return _save(request, context, id, form, "grantee", lambda: sharing.share(context, grant))


@users.post("/holdings/{id}/link")
def link_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    def change() -> Response:
        if not re.fullmatch("[0-9]{1,9}", days := field_text(form, "days")):
            raise UsageError("give a whole number of days")
        allow_only_once(context, form)
        try:
            link = sharing.add_link(context, sharing.AddLink(id, int(days)))
        except AlreadyIssued:
            return redirect_with_notice(f"/holdings/{id}", "link-exists", tab="settings")
        shown = open_page(request, context, id)
        return shown.render("settings", settings_values(shown) | {"new_link": link})

    return _save(request, context, id, form, "days", change)


@users.post("/holdings/{id}/unshare")
def unshare_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    which = sharing.Unshare(
        id, *(field_text(form, kind) if kind in form else None for kind in ("user", "group", "link"))
    )
    return _save(request, context, id, form, "grant", lambda: sharing.unshare(context, which))


@admins.post("/holdings/{id}/handover")
def hand_over_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    """A field that is unchanged is not applied, so the owner's other holdings keep their own groups."""

    def change() -> None:
        holding = context.holding(id)
        if field_text(form, "from") != holding.owner:
            raise Conflict(f"nothing was changed, because the holding now belongs to {holding.owner}")
        owner, group = (
            None if (typed := field_text(form, name)) == present else typed
            for name, present in (("owner", holding.owner), ("group", holding.group))
        )
        if "all" in form:
            sharing.hand_over_all(context, sharing.HandOverAll(holding.owner, owner, group))
        else:
            sharing.hand_over(context, sharing.HandOver(id, owner, group))

    return _save(request, context, id, form, "owner", change)


@users.post("/holdings/{id}/label")
def relabel_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    change = holdings.ChangeHolding(id, field_text(form, "label"))
    return _save(request, context, id, form, "label", lambda: holdings.change_holding(context, change))


@users.post("/holdings/{id}/embargo")
def embargo_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    def change() -> None:
        if "lift" in form:
            embargo.lift_embargo(context, ById(id))
        else:
            until = end_of(_future_date(field_text(form, "embargo")))
            embargo.place_embargo(context, embargo.PlaceEmbargo(id, until))

    return _save(request, context, id, form, "embargo", change)


@users.post("/holdings/{id}/tags")
def tag_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    name, value = (
        (field_text(form, "remove"), None)
        if "remove" in form
        else (field_text(form, "name"), field_text(form, "value"))
    )
    return _save(request, context, id, form, "name", lambda: _set_tag(context, id, name, value))


def _set_tag(context: RequestContext, holding_id: int, name: str, value: str | None) -> None:
    if value is not None:
        holdings.change_holding(context, holdings.ChangeHolding(holding_id, tags={name: value}))
    elif name in context.holding(holding_id).tags:
        holdings.change_holding(context, holdings.ChangeHolding(holding_id, untag=[name]))


@admins.post("/holdings/{id}/retention")
def retain_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    """Ask first, on a page that names the date."""

    def change() -> Response | None:
        shown, day = open_page(request, context, id), _future_date(field_text(form, "until"))
        if (present := shown.holding.retain_until) and end_of(day) < present:
            raise Retained(f"the date can only be extended, and it is now {present.day} {present:%B %Y}")
        years = day.year - now().year
        is_long = years > _USUAL_YEARS
        if "confirmed" in form and (not is_long or field_text(form, "year") == str(day.year)):
            deletion.retain(context, deletion.Retain(id, end_of(day)))
            return None
        errors = (
            {"year": f"type {day.year} to confirm that you mean this year"} if "confirmed" in form else {}
        )
        values = {"day": day, "years": years, "is_long": is_long, "typed": form, "field_errors": errors}
        return shown.render("settings", values, "retain", 400 if errors else 200)

    return _save(request, context, id, form, "until", change)


def _future_date(typed: str) -> date:
    try:
        day = date.fromisoformat(typed)
    except ValueError:
        raise UsageError("give a date such as 2040-12-31") from None
    if end_of(day) <= now():
        raise UsageError("this date is in the past", "Choose a date in the future.")
    return day


@admins.post("/holdings/{id}/legal-hold")
def hold_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    """Place or release a legal hold. The field `release` has the reason of the hold that the page showed."""

    def change() -> None:
        if not (release := field_text(form, "release")):
            deletion.place_legal_hold(context, deletion.PlaceLegalHold(id, field_text(form, "reason")))
        elif (present := context.holding(id).legal_hold) in (None, release):
            deletion.release_legal_hold(context, ById(id))
        else:
            raise Conflict(f"the legal hold was not released, because its reason has changed to '{present}'")

    return _save(request, context, id, form, "reason", change)
