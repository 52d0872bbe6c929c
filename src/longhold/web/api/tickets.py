"""Upload packages, and follow their tickets."""

from functools import partial
from typing import Annotated, Any

import anyio
from fastapi import Query, Request, Response

from longhold.desk import deposit
from longhold.errors import UsageError
from longhold.model import as_json
from longhold.web.api import shapes
from longhold.web.api.asking import Id, Key, Wait, submission, when_ended
from longhold.web.api.paging import Page, Paged, Serial
from longhold.web.bodies import body_in_thread
from longhold.web.downloads import OCTETS
from longhold.web.routes import (
    API,
    Context,
    base_url,
    digest_of,
    length_of,
    path_of,
    router,
    site_of,
)

senders = router("use", "Deposit", max_body=None)
users = router("use", "Deposit")
ROUTERS = [senders, users]

_PACKAGE = {"required": True, "content": {OCTETS: {"schema": {"type": "string", "format": "binary"}}}}


@senders.post(
    "/tickets", status_code=202, response_model=shapes.Ticket, openapi_extra={"requestBody": _PACKAGE}
)
async def upload_package(
    request: Request,
    response: Response,
    context: Context,
    name: Annotated[str, Query(description="The package's file name.", examples=["thesis.zip"])],
    identifier: Annotated[
        str | None, Query(description="Its persistent identifier. Plain files need one.")
    ] = None,
    group: Annotated[
        str | None,
        Query(description="Needed if you have several. If the asset exists, it must have this group."),
    ] = None,
    check: Annotated[bool, Query(description="Run every check, and store nothing.")] = False,
    sha256: Annotated[
        str | None, Query(pattern="^[0-9a-fA-F]{64}$", description="To check the upload.")
    ] = None,
    idempotency_key: Key = None,
) -> Any:
    """The body is the tar, zip or 7z file itself. Keep your copy until the ticket is `done`."""
    # `curl -d` sends a file as a form, and takes its line breaks out.
    is_form = request.headers.get("content-type", "").startswith(("multipart/", "application/x-www-form"))
    if is_form or request.headers.get("content-encoding", "identity") != "identity":
        hint = f"Send the package's bytes as they are, with `curl -T` or as {OCTETS}."
        raise UsageError("the body is a form, or has a Content-Encoding", hint)
    receive = partial(
        deposit.deposit,
        context,
        submission(await digest_of(request, with_body=False), idempotency_key),
        path_of(name),
        body_in_thread(request),
        length=length_of(request),
        sha256=sha256,
        identifier=identifier,
        group=group,
        check=check,
    )
    ticket = await anyio.to_thread.run_sync(receive, limiter=site_of(request).uploads)
    response.headers["Location"] = f"{base_url(request)}{API}/tickets/{ticket.job.id}"
    return as_json.ticket(ticket)


@users.get("/tickets", response_model=Page[shapes.Ticket])
def list_tickets(
    context: Context,
    pager: Paged,
    name: Annotated[str | None, Query(description="A package's file name, or an identifier.")] = None,
) -> Any:
    """Your own and your groups', newest first, however their packages came."""
    found = deposit.all_tickets(context, name, pager.after(Serial))
    return pager.page(found, lambda ticket: ticket.job.id, as_json.ticket)


@users.get("/tickets/{id}", response_model=shapes.Ticket)
async def get_ticket(context: Context, id: Id, wait: Wait = 0) -> Any:
    """A ticket is a job: its steps and findings are under `/jobs`."""
    return as_json.ticket(
        await when_ended(lambda: deposit.ticket(context, id), lambda ticket: ticket.job, wait)
    )
