"""The forms that edit the description of a holding or a file."""

from typing import Any

from fastapi import Request, Response

from longhold.errors import TooLarge, UsageError
from longhold.model.descriptions import ELEMENTS, DescribedItem, Description, in_order
from longhold.service import descriptions
from longhold.web.routes import Context, Id
from longhold.web.ui.holding_page import open_page
from longhold.web.ui.pages import Form, exact_path, page_router, redirect_with_notice

readers, users = page_router("read"), page_router("use")
ROUTERS = [readers, users]

# In these fields a line break is part of the text. In the others, each line is a value.
_PROSE = ("description", "rights", "abstract", "provenance", "tableOfContents", "accessRights")


@users.get("/holdings/{id}/describe")
def describe_page(request: Request, context: Context, id: Id) -> Response:
    shown = open_page(request, context, id)
    context.require_change(shown.holding)
    return shown.render("description", _form_values(_subject(request, context, id)), "describe")


@users.post("/holdings/{id}/describe")
def describe_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    """Only the fields that the user has changed are saved, so that another user's edit is not undone."""
    subject = _subject(request, context, id)
    typed = {name: "\n".join(str(form[name]).splitlines()) for name in _texts(subject.fields) if name in form}
    fields = {
        name: [text] if name in _PROSE else text.splitlines()
        for name, text in typed.items()
        if text != "\n".join(str(form.get(f"old-{name}", "")).splitlines())
    }
    try:
        descriptions.describe(context, descriptions.Describe(id, fields, subject.path))
    except (UsageError, TooLarge) as error:
        values = _form_values(subject) | {"typed": form, "field_errors": {"description": str(error)}}
        return open_page(request, context, id).render("description", values, "describe", 400)
    notice = "record-not-stored" if context.record_not_stored else "saved"
    return redirect_with_notice(f"/holdings/{id}", notice, tab="description")


def _subject(request: Request, context: Context, holding_id: int) -> DescribedItem:
    wanted = descriptions.GetDescription(holding_id, exact_path(request) or b"")
    return descriptions.get_description(context, wanted)


def _form_values(subject: DescribedItem) -> dict[str, Any]:
    return {"subject": subject, "texts": _texts(subject.fields), "prose": _PROSE}


def _texts(fields: Description) -> dict[str, str]:
    every = in_order({name: list[str]() for name in ELEMENTS} | fields)
    return {name: ("\n\n" if name in _PROSE else "\n").join(values) for name, values in every.items()}
