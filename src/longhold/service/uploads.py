"""Upload files over HTTP, and archive them as one version of a holding."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace as with_fields
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from longhold.errors import Conflict, DiskFull, NotFound, TooLarge, UsageError
from longhold.fs import uploaded_files
from longhold.model import Job
from longhold.model.uploads import Upload, UploadedFile, Uploads, UploadState
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog
from longhold.service.nearline import Put, check_put, holding_for_put, own_holding, queue_put
from longhold.service.operation import MAX_LIST_BODY, HoldingId, NoArguments, Request, operation
from longhold.util.clock import now
from longhold.util.names import check_text, is_plain_path, show
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.fs.uploaded_files import UploadFolder

MAX_FILES = 100_000
_MAX_UNFINISHED = 20


class StartUpload(Request):
    files: Annotated[int, Meta(ge=0, description="How many files will be sent.")]
    size: Annotated[int, Meta(ge=0, le=2**62, description="How many bytes they have.")]
    label: Annotated[str | None, Meta(description="The label of a new holding.")] = None
    holding: HoldingId | None = None
    group: Annotated[str | None, Meta(description="The group of a new holding.")] = None
    folder: Annotated[bytes, Meta(description="The absolute path of the folder in the holding.")] = b"/"
    note: Annotated[str | None, Meta(description="A note for the new version.")] = None


@operation("use", "POST /uploads", effect="change")
def start_upload(context: RequestContext, request: StartUpload) -> Upload:
    """Begin an upload. Send each file with the tus protocol to `/uploads/{id}/files`, and then finish it."""
    if (request.holding is None) == (request.label is None):
        raise UsageError("give either a label for a new holding, or an existing holding")
    holding = context.holding(request.holding) if request.holding else None
    label = holding.label if holding else request.label or ""
    if not holding:
        _require_new_label(context, label, request.group)
    group = check_put(context, holding, request.group, {})
    if request.note is not None:
        check_text("note", request.note)
    if request.folder != b"/" and not is_plain_path(request.folder):
        raise UsageError(f"'{show(request.folder[:300])}' is not the full path of a folder")
    _check_room(context, group, request)
    upload_id = uploaded_files.new_upload_id()
    upload = Upload(
        upload_id,
        context.who.name,
        label,
        request.holding,
        group,
        request.folder,
        request.note,
        request.files,
        now(),
    )
    _folder(context, upload_id).create(upload)
    return upload


def _require_new_label(context: RequestContext, label: str, group: str | None) -> None:
    hint = "Choose another label. To add files to that holding, open it and upload them from there."
    check_text("label", label)
    try:
        own = holding_for_put(context, label, None, group)
    except Conflict:
        raise Conflict(f"a colleague already has a holding with the label '{label}'", hint) from None
    if own:
        raise Conflict(f"you already have a holding with the label '{label}'", hint)


def _check_room(context: RequestContext, group: str, request: StartUpload) -> None:
    if request.files > MAX_FILES:
        raise TooLarge(f"one upload can have at most {MAX_FILES:,} files", "Upload them in several parts.")
    if len(list_uploads(context, NoArguments()).uploads) >= _MAX_UNFINISHED:
        raise Conflict(
            f"you have {_MAX_UNFINISHED} unfinished uploads", "Finish or discard one of them first."
        )
    with context.catalog.reading() as tx:
        usage = catalog.quotas.usage_of(tx, group)
    if usage.quota is not None and request.size > usage.quota - usage.used and not request.holding:
        raise TooLarge(
            f"the files do not fit into the quota of the group '{group}'", "Ask an admin to raise it."
        )
    _require_space(context, request.size)


def _require_space(context: RequestContext, size: int) -> None:
    if size > context.app.deposit.work.free_space():
        raise DiskFull(
            "the server does not have enough free space to receive these files",
            "Upload them in several parts, or ask an operator to free space in the work area (deposit.work).",
        )


@operation("use", "GET /uploads")
def list_uploads(context: RequestContext, request: NoArguments) -> Uploads:
    """List your own uploads that are unfinished, or whose job has ended without archiving everything."""
    found = (upload for _, upload in uploaded_files.all_uploads(context.app.deposit.work.root))
    return Uploads(
        [one for one in found if one.owner == context.who.name and not _is_being_archived(context, one)]
    )


def _is_being_archived(context: RequestContext, upload: Upload) -> bool:
    with context.catalog.reading() as tx:
        job = catalog.jobs.get(tx, upload.job) if upload.job else None
    return bool(job and not job.ended)


class ByUploadId(Request):
    id: str


@operation("use", "GET /uploads/{id}")
def get_upload(context: RequestContext, request: ByUploadId) -> UploadState:
    """Return an upload, with the files that have arrived completely."""
    folder, upload = _own(context, request.id)
    return UploadState(upload, list(folder.arrived()))


@operation("use", "DELETE /uploads/{id}", effect="change")
def discard_upload(context: RequestContext, request: ByUploadId) -> None:
    """Remove an unfinished upload and its files from the server."""
    folder, upload = _own(context, request.id)
    if _is_being_archived(context, upload):
        raise Conflict(f"job {upload.job} is archiving this upload", "Cancel that job first.")
    folder.remove()


class FinishUpload(Request):
    id: str
    files: Annotated[
        list[UploadedFile], Meta(max_length=MAX_FILES, description="Exactly the files to archive.")
    ]
    folders: Annotated[
        list[bytes], Meta(max_length=MAX_FILES, description="The relative paths of empty folders.")
    ] = []


@operation("use", "POST /uploads/{id}/finish", effect="job", max_body=MAX_LIST_BODY)
def finish_upload(context: RequestContext, request: FinishUpload) -> Job:
    """Archive the uploaded files. Keep your own copies until the job's state is `done`."""
    folder, upload = _own(context, request.id)
    if upload.job:
        return context.job(upload.job)
    holding = context.holding(upload.holding) if upload.holding else None
    if not holding and own_holding(context, upload.label):
        raise Conflict(
            f"you have made another holding with the label '{upload.label}' since this upload began",
            "Rename that holding and continue, or discard this upload.",
        )
    _keep_exactly(folder, upload, set(request.files))
    for path in request.folders:
        folder.add_folder(path)

    def has_folder(path: bytes) -> bool:
        reading, number = context.catalog.reading, catalog.entries.NEWEST
        return bool(holding and next(catalog.entries.beneath(reading, holding.id, number, path, 1), None))

    if not (roots := list(folder.roots(has_folder))):
        raise UsageError("there is nothing to archive, because the holding already has these folders")
    if clash := next((path for path in roots if has_folder(path)), None):
        raise Conflict(
            f"the file {show(clash)} has the name of a folder that the holding has, and would hide that "
            "folder",
            "Discard this upload, and rename the file.",
        )
    label = None if upload.holding else upload.label
    put = Put(
        roots,
        label,
        upload.holding,
        None if holding else upload.group,
        note=upload.note,
        keep_both=True,
        ignore_files=False,
        owner=None if upload.holding else upload.owner,
    )
    # With this key, a second click gets the job of the first.
    once = context.submission._replace(idempotency_key=f"upload-{upload.id}", digest="")
    job = queue_put(with_fields(context, submission=once), put, upload=(upload.id, len(set(request.files))))
    with suppress(NotFound):  # The job may have ended and removed the files already.
        folder.update(replace(upload, job=job.id))
    return job


def _keep_exactly(folder: "UploadFolder", upload: Upload, wanted: set[UploadedFile]) -> None:
    """Raise unless the wanted files have arrived. Remove those that the user has since taken off the list."""
    arrived = set(folder.arrived())
    if missing := max(len(wanted - arrived), upload.files - len(wanted)):
        raise Conflict(
            f"the upload is not complete, because {count(missing, 'file has', 'files have')} not arrived",
            "Choose all the same files again. Those that have arrived are not sent twice. To archive fewer "
            "files, discard this upload and begin a new one.",
        )
    for file in arrived - wanted:
        folder.remove_file(file.path.encode())


def begin_file(context: RequestContext, upload_id: str, path: bytes, size: int, mtime_ms: int) -> str:
    folder, limit = _unfinished(context, upload_id), context.app.settings.put.max_file_bytes
    if limit and size > limit:
        raise TooLarge(f"{show(path[:300])} is larger than this archive's limit of {limit:,} bytes")
    key = folder.begin_file(path, size, mtime_ms)
    _require_space(context, size - folder.progress(key)[0])
    return key


def file_progress(context: RequestContext, upload_id: str, key: str) -> tuple[int, int]:
    return _own(context, upload_id)[0].progress(key)


def append_to_file(
    context: RequestContext, upload_id: str, key: str, offset: int, chunks: Iterable[bytes]
) -> int:
    return _unfinished(context, upload_id).append(key, offset, chunks)


def _folder(context: RequestContext, upload_id: str) -> "UploadFolder":
    return uploaded_files.UploadFolder(context.app.deposit.work.root, upload_id)


def _own(context: RequestContext, upload_id: str) -> tuple["UploadFolder", Upload]:
    upload = (folder := _folder(context, upload_id)).load()
    if upload.owner != context.who.name:
        raise NotFound("there is no such upload")
    return folder, upload


def _unfinished(context: RequestContext, upload_id: str) -> "UploadFolder":
    folder, upload = _own(context, upload_id)
    if upload.job:
        raise Conflict(f"this upload is finished, and job {upload.job} archives it")
    return folder
