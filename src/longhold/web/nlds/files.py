"""put, putlist, get and getlist."""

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
from longhold.web.nlds.asking import Asker, Asking, Filter, nlds_router, tags_in
from longhold.web.routes import Tags, Texts, digest_of, path_of

users = nlds_router(MAX_LIST_BODY)
ROUTERS = [users]

ORIGIN = "nlds "  # And the action.

_TITLES = {"put": "put", "putlist": "putlist", "get": "GET", "getlist": "GETLIST"}
# What the client's config holds after an `nlds init` that had no object store to ask.
_UNSET_TENANCY = "{{ os_tenancy }}"


class Files(BaseModel):
    filelist: Texts
    label: str | None = None
    holding_id: int | None = None
    tag: Tags | None = None


@dataclass(frozen=True)
class Transaction:
    asker: Asker
    id: UUID
    job_label: str | None
    tenancy: str | None
    digest: str

    def answer(self, action: str, files: Files, paths: list[bytes], start: Callable[[], Job]) -> Response:
        """As in NLDS, what is wrong with the holding shows in `stat`. Here the reply says it too."""
        asker, context = self.asker, self.asker.context
        context.submission = Submission(ORIGIN + action, self.digest, str(self.id), self.job_label or None)
        try:
            job = context.earlier_job() or start()
        except KeyReused:
            raise
        except (NotFound, Conflict, Forbidden) as error:
            job = nearline.add_refused_job(context, action[:3], files.label, asker.group, paths, error)
        outcome = f"failed: {job.error}" if job.error else "accepted for processing."
        body = {
            "transaction_id": str(self.id),
            "msg": f"{_TITLES[action]} transaction {outcome}",
            "user": asker.user,
            "group": asker.group,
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
    asker: Asking,
    transaction_id: UUID,
    job_label: str | None = None,
    tenancy: str | None = None,
) -> Transaction:
    """The tenancy is only compared. The data goes to the server's own stores, with its own credentials."""
    if tenancy and tenancy not in (*asker.context.app.settings.nlds.tenancies, _UNSET_TENANCY):
        hint = "Set object_storage.tenancy to null in your .nlds-config."
        raise UsageError(f"this server does not have the tenancy {show(tenancy[:300])}", hint)
    return Transaction(asker, transaction_id, job_label, tenancy, await digest_of(request))


Transacting = Annotated[Transaction, Depends(_transaction)]


@users.put("/files/")
def nlds_put(transaction: Transacting, files: Files) -> Response:
    asker, tags = transaction.asker, files.tag or {}
    # After a blank line the client leaves a line break on a path, and makes another blank one CWD/.
    lines = (
        line.removesuffix("\n") for line in _without_bom(files.filelist) if line.rpartition("/")[2] != "\n"
    )
    nearline.check_paths(paths := [path_of(line) for line in lines if line])

    def start() -> Job:
        label = str(transaction.id)[:8] if files.label is None else files.label
        if files.holding_id is None:
            holding = nearline.own_holding(asker.context, label)
        else:
            holding = asker.context.holding(files.holding_id, "nearline")
        kept = {
            key: old for key, old in (holding.tags if holding else {}).items() if tags.get(key, old) != old
        }
        warnings = [
            Finding("note", "tag-kept", None, f"the tag {key} keeps its value {old}; `nlds meta` changes it")
            for key, old in kept.items()
        ]
        request = nearline.Put(
            paths, None if holding else label, holding.id if holding else None, asker.group, tags | kept
        )
        others = Filter().holdings(replace(asker, groupall=True)) if holding else ()
        return nearline.queue_put(asker.context, request, warnings, others)

    return transaction.answer("put" if len(files.filelist) == 1 else "putlist", files, paths, start)


@users.get("/files/")
def nlds_get(
    transaction: Transacting,
    filepath: str,
    target: str | None = None,
    label: str | None = None,
    holding_id: int | None = None,
    tag: str | None = None,
    regex: bool = False,
) -> Response:
    # A list of one line comes this way too.
    line = filepath.strip() if filepath.endswith("\n") else filepath
    files = Files(filelist=[line], label=label, holding_id=holding_id, tag=tags_in(tag))
    return _get(transaction, "get", files, target, regex)


@users.put("/files/getlist/")
def nlds_getlist(
    transaction: Transacting, files: Files, target: str | None = None, regex: bool = False
) -> Response:
    files.filelist = [line.strip() for line in files.filelist]
    return _get(transaction, "getlist", files, target, regex)


def _get(transaction: Transaction, action: str, files: Files, target: str | None, is_regex: bool) -> Response:
    asker, paths = transaction.asker, [path_of(line) for line in _without_bom(files.filelist) if line]
    nearline.check_paths(paths, are_absolute=False)
    which = Filter(files.label, files.holding_id, None, files.tag or {}, is_regex)

    def start() -> Job:
        if not (among := list(which.exact_if_possible(asker).holdings(asker))):
            raise NotFound(which.nothing_found(asker))
        place = path_of(target or "/")
        return nearline.get_newest(
            asker.context, among, paths, place, group=asker.group, are_regexes=is_regex
        )

    return transaction.answer(action, files, paths, start)


def _without_bom(lines: list[str]) -> list[str]:
    """The client takes a list's byte order mark for part of the first path, and may put CWD/ before it."""
    before, mark, path = (lines or [""])[0].partition("\ufeff")
    if not mark or before[-1:] not in ("", "/"):
        return lines
    return [path if path.startswith("/") or not path else before + path, *lines[1:]]
