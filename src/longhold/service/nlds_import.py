"""Import from NLDS. An import reads files on the server's machine, so only a command there can start it."""

from contextlib import suppress

from msgspec import Struct

from longhold.errors import Forbidden, Offline
from longhold.model import Entry, Job
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, nlds, packio, service
from longhold.service.operation import ById, Request, operation


class ImportNlds(Request):
    server_config: str


@operation("admin", effect="job")
def import_nlds(context: RequestContext, request: ImportNlds) -> Job:
    """Start a job that registers what an NLDS site has, and what it has gained since the last import."""
    if not context.is_local:
        raise Forbidden("an import can be started only on the server's machine")
    context.app.check_current()
    return context.start_job("import", nlds.register.ImportRequest(request.server_config))


class ConvertNlds(Request):
    pass


@operation("admin", effect="job")
def convert_nlds(context: RequestContext, request: ConvertNlds) -> Job:
    """Start a job that copies the content of all imported files into the archive's own stores."""
    if context.is_local:
        context.app.check_current()
    return context.start_job("convert", nlds.convert.ConvertRequest())


class ReadChecksum(Request):
    id: int
    version: int
    path: bytes


@operation("read")
def read_checksum(context: RequestContext, request: ReadChecksum) -> Entry:
    """Return an imported file's entry with its checksum, unless the file is offline."""
    file = service.queries.entry(context, context.holding(request.id), request.version, request.path)
    with suppress(Offline):
        (file,) = packio.nlds_reader.NldsReader(context.app.repo).with_checksums([file])
    return file


class NldsPlaces(Struct):
    addresses: list[str]


@operation("read", "GET /holdings/{id}/nlds-places")
def nlds_places(context: RequestContext, request: ById) -> NldsPlaces:
    """List the NLDS buckets and tars that have files of an imported holding. longhold never deletes these."""
    context.require_change(holding := context.holding(request.id))
    with context.catalog.reading() as tx:
        return NldsPlaces(catalog.nlds_files.addresses_of(tx, holding.id))
