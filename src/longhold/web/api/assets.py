"""Assets, their AIPs and metadata, search, and DIPs."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from longhold.catalog.holdings import HoldingFilter
from longhold.catalog.search_index import Hit
from longhold.deposit import assets, search
from longhold.desk import deposit, holdings
from longhold.model import as_json
from longhold.stores.base import CHUNK_SIZE
from longhold.web import downloads
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Number, Submitted, VersionField, accepted
from longhold.web.api.holdings import entry_json
from longhold.web.api.paging import Name, Ordinal, Page, Paged, Serial
from longhold.web.api.staleness import WARNS
from longhold.web.routes import Context, base_url, router

users = router("use", "Assets")
deleters = router("delete", "Assets")
ROUTERS = [users, deleters]


class Dip(Body):
    container: Literal["zip", "tar"] = "zip"
    aip: int | None = Field(None, ge=1, description="With its newest metadata. The newest AIP by default.")
    version: VersionField = None
    metadata_only: bool = False


@users.get("/assets", response_model=Page[shapes.Holding], dependencies=WARNS)
def list_assets(context: Context, pager: Paged, identifier: str | None = None) -> Any:
    """An asset is a holding of the deposit door, so its files and tags are under `/holdings`."""
    found = holdings.listed(context, HoldingFilter("deposit", identifier), after=pager.after(Serial))
    return pager.page(found, lambda asset: asset.id, as_json.holding)


@users.get("/assets/{id}", response_model=shapes.Holding)
def get_asset(context: Context, id: Id) -> Any:
    return as_json.holding(holdings.get(context, id, "deposit"))


@users.get("/assets/{id}/packages", response_model=Page[shapes.Package], dependencies=WARNS)
def list_packages(context: Context, id: Id, pager: Paged) -> Any:
    """Its AIPs and their metadata updates, oldest first."""
    found = assets.all_packages(
        context.catalog, holdings.get(context, id, "deposit"), pager.after(Ordinal, 0)
    )
    return pager.page(found, lambda package: package.version, as_json.package)


@users.get("/assets/{id}/aips/{aip}", response_model=shapes.Package)
def get_aip(context: Context, id: Id, aip: Id) -> Any:
    """With its newest metadata."""
    return as_json.package(deposit.package(context, holdings.get(context, id, "deposit"), aip, None))


@users.get("/assets/{id}/metadata", response_model=Page[shapes.Entry])
def list_metadata_files(
    request: Request, context: Context, id: Id, pager: Paged, aip: Number = None, version: Number = None
) -> Any:
    """Such as `mets.xml` and the PREMIS events, each with its URL."""
    asset = holdings.get(context, id, "deposit")
    files = enumerate(
        deposit.metadata_files(context, asset, deposit.package(context, asset, aip, version)), 1
    )
    shape = partial(entry_json, base_url(request), asset)
    return pager.page(
        islice(files, pager.after(Ordinal, 0), None), lambda pair: pair[0], lambda pair: shape(pair[1])
    )


@users.get("/search", response_model=Page[shapes.Hit], dependencies=WARNS)
def search_assets(
    context: Context,
    pager: Paged,
    q: Annotated[
        str, Query(description="Words that must all occur. WORD* is a prefix; FIELD:WORD names a field.")
    ],
) -> Any:
    """AIPs by their metadata, in the order of their identifiers."""
    context.app.check_readable()
    after = pager.after(tuple[Name, Ordinal, Serial])
    return pager.page(
        search.hits(context.catalog, q, context.who.scope, after and Hit(*after)),
        lambda found: found[0],
        lambda found: {
            "asset": found[0].holding_id,
            "identifier": found[0].identifier,
            **as_json.package(found[1]),
        },
    )


@users.post("/assets/{id}/dips", status_code=202, response_model=shapes.Job)
def request_dip(
    request: Request, response: Response, context: Context, how: Submitted, id: Id, dip: Dip | None = None
) -> Any:
    """When the job is `done`, the DIP is at `/dips/{id}`, under the job's id."""
    if not (job := context.earlier(how)):
        asset, dip = holdings.get(context, id, "deposit"), dip or Dip.model_validate({})
        package = deposit.package(context, asset, dip.aip, dip.version)
        job = deposit.request_dip(context, how, asset, package, dip.container, dip.metadata_only)
    return accepted(request, response, job)


@users.head("/dips/{id}", include_in_schema=False)
@users.get("/dips/{id}", response_class=Response, responses=downloads.RESPONSES)
def download_dip(request: Request, context: Context, id: Id) -> Response:
    """For whoever requested it. 409 until it is ready, and 410 once the download area has dropped it."""
    file, name = deposit.open_dip(context, id)
    request.state.closer.enter_context(file)

    def read(wanted: range) -> Iterator[bytes]:
        for start in wanted[::CHUNK_SIZE]:
            yield os.pread(file.fileno(), min(CHUNK_SIZE, wanted.stop - start), start)

    def digest(_: range) -> dict[str, str]:
        if "sha-256" not in request.headers.get("want-repr-digest", ""):
            return {}
        return downloads.digest_header(hashlib.file_digest(file, "sha256").digest())

    status = os.fstat(file.fileno())
    return downloads.download(request, name, status.st_size, f"{id}-{status.st_mtime_ns:x}", read, digest)


@deleters.delete("/dips/{id}", status_code=204)
def remove_dip(context: Context, id: Id) -> None:
    """From the download area. The asset stays."""
    deposit.remove_dip(context, id)
