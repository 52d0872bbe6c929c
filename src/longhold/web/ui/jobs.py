"""The pages for jobs, and the page for uploading packages."""

from contextlib import suppress
from itertools import islice

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from longhold.catalog.jobs import JobFilter
from longhold.errors import LongholdError
from longhold.model import ACTIVE_STATES, TICKET_KINDS, Job
from longhold.monitoring.blockers import blockers_of
from longhold.service import deposit, jobs, queries
from longhold.service.context import RequestContext
from longhold.service.operation import ById, Serial
from longhold.web.routes import Context, Id
from longhold.web.ui import wording
from longhold.web.ui.pages import (
    Form,
    View,
    cursor_key,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
    render,
)

users = page_router("use")
ROUTERS = [users]

_MAX_OWN_TICKETS = 15
_MAX_STEPS = 100
_FAILED_STATES = ("failed", "error", "fatal")


@users.get("/jobs")
def jobs_page(request: Request, context: Context) -> Response:
    return render(request, *list_view(context, request.query_params))


@users.get("/jobs/{id}")
def job_page(request: Request, context: Context, id: Id) -> Response:
    return render(request, *job_view(context, id, request.query_params))


@users.get("/deposit")
def deposit_page(request: Request, context: Context) -> Response:
    return render(request, *deposit_view(context))


@users.post("/jobs/{id}/retry")
def retry_by_form(context: Context, id: Id) -> Response:
    return redirect_with_notice(f"/jobs/{jobs.retry_job(context, ById(id)).id}", "retried")


@users.post("/jobs/{id}/cancel")
def cancel_by_form(context: Context, id: Id) -> Response:
    return redirect_with_notice(f"/jobs/{jobs.cancel_job(context, ById(id)).id}", "cancelled")


@users.post("/jobs/{id}/notify")
def notify_by_form(context: Context, id: Id, form: Form) -> Response:
    if is_wanted := field_text(form, "wanted") == "yes":
        jobs.ask_for_mail(context, jobs.AskForMail(id))
    else:
        jobs.ask_for_no_mail(context, ById(id))
    return redirect_with_notice(f"/jobs/{id}", "notify" if is_wanted else "unnotify")


def list_view(context: RequestContext, query: QueryParams) -> View:
    context.who.require("use")
    kind, state = (field_text(query, name) for name in ("kind", "state"))
    wanted = JobFilter(
        [kind] if kind in wording.KINDS else (),
        _FAILED_STATES if state == "failed" else state if state in wording.STATES else None,
        text=field_text(query, "q") or None,
    )
    found = queries.jobs_by_age(
        context, wanted, owner=field_text(query, "owner") or None, after=cursor_key(query, Serial)
    )
    page = paged(found, lambda job: job.id)
    return View("jobs.html", {"page": page, "files": _file_names(context, page["items"])})


def deposit_view(context: RequestContext) -> View:
    context.who.require("use")
    own = list(
        islice(
            queries.jobs_by_age(context, JobFilter(TICKET_KINDS), owner=context.who.name), _MAX_OWN_TICKETS
        )
    )
    is_paused = any(pause.what == "ingest" for pause in context.app.pauses.all())
    limit = context.app.settings.deposit.max_bytes
    return View(
        "deposit.html",
        {"jobs": own, "files": _file_names(context, own), "is_paused": is_paused, "limit": limit},
    )


def job_view(context: RequestContext, job_id: int, query: QueryParams) -> View:
    context.who.require("use")
    job, app = context.job(job_id), context.app
    ticket = deposit.get_ticket(context, ById(job_id)) if job.kind in TICKET_KINDS else None
    is_active, steps = job.state in ACTIVE_STATES, app.queue.steps(job_id)
    values = {
        "job": job,
        "ticket": ticket,
        "holding": queries.holding_of_job(context, job),
        "steps": steps[-_MAX_STEPS:],
        "earlier_steps": max(len(steps) - _MAX_STEPS, 0),
        "findings": paged(
            app.queue.numbered_findings(job_id, cursor_key(query, Serial, 0)), lambda pair: pair[0]
        ),
        "blockers": list(blockers_of(app.monitor, job)) if is_active else [],
        "is_active": is_active,
        "may_cancel": is_active and context.who.may_change(job),
        "may_retry": not is_active and job.state != "done" and jobs.may_retry(context, job),
        "has_mail": bool(app.settings.mail.host),
        "is_notified": jobs.gets_mail(context, job),
        "correction": _correction(context, job) if ticket and job.error_code == "refused" else None,
        "has_dip": job.kind == "retrieve" and _has_dip(context, job),
    }
    return View("job.html", values)


def _file_names(context: RequestContext, listed: list[Job]) -> dict[int, bytes]:
    return queries.file_names(context, [job for job in listed if job.kind in TICKET_KINDS])


def _correction(context: RequestContext, job: Job) -> dict[str, str]:
    """Return the fields of the deposit form as they were filled in for this refused package."""
    return {"group": job.group or "", "identifier": jobs.typed_identifier(context, job) or ""}


def _has_dip(context: RequestContext, job: Job) -> bool:
    with suppress(LongholdError), deposit.open_dip(context, job.id)[0]:
        return True
    return False
