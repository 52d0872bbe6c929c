"""The preservation report, and the groups' quotas."""

from fastapi import Request, Response

from longhold.care import preservation
from longhold.deposit.registries import FileTypes
from longhold.desk import deletion, jobs
from longhold.desk.visit import Submission
from longhold.sizes import size_of
from longhold.web.routes import Visiting
from longhold.web.ui.pages import Form, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]


@admins.get("/preservation")
def preservation_page(request: Request, visit: Visiting) -> Response:
    values = {
        "report": preservation.report(visit.parts.vault, visit.parts.settings.audit),
        "known": dict(FileTypes(visit.catalog, visit.who.actor).all()),
        "usage": deletion.usage(visit),
    }
    return render(request, "preservation.html", values)


@admins.post("/preservation/verify")
def verify_all_by_form(visit: Visiting) -> Response:
    return done(f"/jobs/{jobs.verify(visit, Submission('ui'), None, repair=True).id}", "verify")


@admins.post("/preservation/quota")
def quota_by_form(visit: Visiting, form: Form) -> Response:
    deletion.set_quota(visit, typed(form, "group"), size_of(size) if (size := typed(form, "size")) else None)
    return done("/preservation", "saved")
