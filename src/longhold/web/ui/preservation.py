"""The preservation report, and the groups' quotas."""

from fastapi import Request, Response

from longhold.service import deletion, registries, storage
from longhold.service.operation import NoArguments
from longhold.util.units import size_of
from longhold.web.routes import Context
from longhold.web.ui.pages import Form, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]


@admins.get("/preservation")
def preservation_page(request: Request, context: Context) -> Response:
    values = {
        "report": storage.get_report(context, NoArguments()),
        "known": dict(registries.list_file_types(context, registries.ListByName())),
        "usage": deletion.list_usage(context, NoArguments()),
    }
    return render(request, "preservation.html", values)


@admins.post("/preservation/verify")
def verify_all_by_form(context: Context) -> Response:
    return done(f"/jobs/{storage.verify(context, storage.Verify(repair=True)).id}", "verify")


@admins.post("/preservation/quota")
def quota_by_form(context: Context, form: Form) -> Response:
    if size := typed(form, "size"):
        deletion.set_quota(context, deletion.SetQuota(typed(form, "group"), size_of(size)))
    else:
        deletion.lift_quota(context, deletion.LiftQuota(typed(form, "group")))
    return done("/preservation", "saved")
