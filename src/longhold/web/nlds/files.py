"""The routes for the commands `nlds put`, `putlist`, `get` and `getlist`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from longhold.errors import Conflict, Forbidden, KeyReused, NotFound, UsageError
from longhold.model import Finding, Job
from longhold.service import nearline
from longhold.service.context import Submission
from longhold.service.operation import MAX_LIST_BODY
from longhold.util.names import show
from longhold.web.nlds import wire
from longhold.web.nlds.selection import (
    ORIGIN,
    Caller,
    CurrentCaller,
    HoldingSelector,
    nlds_router,
    parse_tags,
)
from longhold.web.routes import Tags, Texts, digest_of, path_of

users = nlds_router(MAX_LIST_BODY)
ROUTERS = [users]

_TITLES = {"put": "put", "putlist": "putlist", "get": "GET", "getlist": "GETLIST"}
# The client's config has this tenancy after an `nlds init` that could not reach an object store.
_UNSET_TENANCY = "{{ os_tenancy }}"


class FilesBody(BaseModel):
    filelist: Texts
    label: str | None = None
    holding_id: int | None = None
    tag: Tags | None = None


@dataclass(frozen=True)
class Transaction:
    caller: Caller
    id: UUID
    job_label: str | None
    tenancy: str | None
    digest: str

    def answer(self, action: str, files: FilesBody, paths: list[bytes], start: Callable[[], Job]) -> Response:
        """Start the job, unless the request is a repeat, and return the reply.

        If the holding cannot be used, a failed job is recorded, so that `nlds stat` shows the error as it
        does with NLDS. Unlike NLDS's, the reply gives the error too.
        """
        caller, context = self.caller, self.caller.context
        context.submission = Submission(ORIGIN + action, self.digest, str(self.id), self.job_label or None)
        try:
            job = context.earlier_job() or start()
        except KeyReused:
            raise
        except (NotFound, Conflict, Forbidden) as error:
            job = nearline.add_refused_job(context, action[:3], files.label, caller.group, paths, error)
        outcome = f"failed: {job.error}" if job.error else "accepted for processing."
        body = {
            "transaction_id": str(self.id),
            "msg": f"{_TITLES[action]} transaction {outcome}",
            "user": caller.user,
            "group": caller.group,
            "api_action": action,
            "job_label": self.job_label or "",
            "tenancy": self.tenancy or "",
            "label": files.label or "",
            "holding_id": files.holding_id or -1,
            "tag": files.tag or "",
        }
        return wire.reply(body | ({"details": {"failure": job.error}} if job.error else {}))


async def _transaction(
    request: Request,
    caller: CurrentCaller,
    transaction_id: UUID,
    job_label: str | None = None,
    tenancy: str | None = None,
) -> Transaction:
    """Read the parameters that all these routes share.

    The tenancy is only validated. The data always goes to the server's own stores, with its own
    credentials.
    """
    if tenancy and tenancy not in (*caller.context.app.settings.nlds.tenancies, _UNSET_TENANCY):
        hint = "Set object_storage.tenancy to null in your .nlds-config."
        raise UsageError(f"this server does not have the tenancy {show(tenancy[:300])}", hint)
    return Transaction(caller, transaction_id, job_label, tenancy, await digest_of(request))


CurrentTransaction = Annotated[Transaction, Depends(_transaction)]


@users.put("/files/")
def nlds_put(transaction: CurrentTransaction, files: FilesBody) -> Response:
    caller, tags = transaction.caller, files.tag or {}
    # After a blank line in a list, the client leaves the line break on the next path. It turns a second
    # blank line into its working directory and a line break.
    lines = (
        line.removesuffix("\n") for line in _without_bom(files.filelist) if line.rpartition("/")[2] != "\n"
    )
    nearline.check_paths(paths := [path_of(line) for line in lines if line])

    def start() -> Job:
        label = str(transaction.id)[:8] if files.label is None else files.label
        if files.holding_id is None:
            holding = nearline.own_holding(caller.context, label)
        else:
            try:
                holding = caller.context.holding(caller.own_id(files.holding_id), "nearline")
            except NotFound:
                raise NotFound(f"there is no holding {files.holding_id}") from None
        kept = {
            key: old for key, old in (holding.tags if holding else {}).items() if tags.get(key, old) != old
        }
        warnings = [
            Finding(
                "note",
                "tag-kept",
                None,
                f"the tag {key} already exists and keeps its value {old}; use `nlds meta` to change the "
                "value",
            )
            for key, old in kept.items()
        ]
        request = nearline.Put(
            paths,
            None if holding else label,
            holding.id if holding else None,
            caller.group,
            tags | kept,
            keep_both=True,
            ignore_files=False,  # NLDS archives exactly what it is given.
            owner=None if holding else caller.user,  # In NLDS, a label always means the user's own holding.
        )
        others = HoldingSelector().holdings(replace(caller, groupall=True)) if holding else ()
        return nearline.queue_put(caller.context, request, warnings, others)

    return transaction.answer("put" if len(files.filelist) == 1 else "putlist", files, paths, start)


@users.get("/files/")
def nlds_get(
    transaction: CurrentTransaction,
    filepath: str,
    target: str | None = None,
    label: str | None = None,
    holding_id: int | None = None,
    tag: str | None = None,
    regex: bool = False,
) -> Response:
    # The client also uses this route for a list file of one line.
    line = filepath.strip() if filepath.endswith("\n") else filepath
    files = FilesBody(filelist=[line], label=label, holding_id=holding_id, tag=parse_tags(tag))
    return _get(transaction, "get", files, target, regex)


@users.put("/files/getlist/")
def nlds_getlist(
    transaction: CurrentTransaction, files: FilesBody, target: str | None = None, regex: bool = False
) -> Response:
    files.filelist = [line.strip() for line in files.filelist]
    return _get(transaction, "getlist", files, target, regex)


def _get(
    transaction: Transaction, action: str, files: FilesBody, target: str | None, is_regex: bool
) -> Response:
    caller, paths = transaction.caller, [path_of(line) for line in _without_bom(files.filelist) if line]
    nearline.check_paths(paths, are_absolute=False)
    selector = HoldingSelector(files.label, files.holding_id, None, files.tag or {}, is_regex)

    def start() -> Job:
        group: str | None = caller.group
        if not (candidates := list(selector.exact_if_possible(caller).holdings(caller))):
            if not (shared := selector.named_shared(caller)):
                raise NotFound(selector.not_found_message(caller))
            candidates, group = [shared], None  # The job names files that the caller's group may not see.
        target_path = path_of(target or "/")
        return nearline.get_newest(
            caller.context, candidates, paths, target_path, group=group, are_regexes=is_regex
        )

    return transaction.answer(action, files, paths, start)


def _without_bom(lines: list[str]) -> list[str]:
    """Remove the byte order mark of a list file.

    The client takes the mark for a part of the first path, and may put its working directory before it.
    """
    before, mark, path = (lines or [""])[0].partition("\ufeff")
    if not mark or before[-1:] not in ("", "/"):
        return lines
    return [path if path.startswith("/") or not path else before + path, *lines[1:]]
