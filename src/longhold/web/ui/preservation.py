"""The preservation report, and the groups' quotas."""

from fastapi import Request, Response

from longhold.deposit.registries import FileTypes
from longhold.desk import deletion, jobs
from longhold.desk.visit import Submission
from longhold.monitoring import preservation
from longhold.util.sizes import size_of
from longhold.web.routes import Context
from longhold.web.ui.pages import Form, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]


@admins.get("/preservation")
def preservation_page(request: Request, context: Context) -> Response:
    values = {
        "report": preservation.report(context.app.repo, context.app.settings.audit),
        "known": dict(FileTypes(context.catalog, context.who.actor).all()),
        "usage": deletion.usage(context),
    }
    return render(request, "preservation.html", values)


@admins.post("/preservation/verify")
def verify_all_by_form(context: Context) -> Response:
    return done(f"/jobs/{jobs.verify(context, Submission('ui'), None, repair=True).id}", "verify")


@admins.post("/preservation/quota")
def quota_by_form(context: Context, form: Form) -> Response:
    deletion.set_quota(
        context, typed(form, "group"), size_of(size) if (size := typed(form, "size")) else None
    )
    return done("/preservation", "saved")
