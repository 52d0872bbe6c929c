"""Where copies are, and moving them between stores."""

from typing import Any

from fastapi import Request, Response
from pydantic import Field

from longhold.desk import holdings, tiers
from longhold.model import as_json
from longhold.tiering.copy_summary import summarize
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Submitted, VersionField, accepted
from longhold.web.routes import MAX_LIST_BODY, Context, Texts, path_of, router

users = router("use", "Stores", max_body=MAX_LIST_BODY)
admins = router("admin", "Stores")
ROUTERS = [users, admins]


class Staging(Body):
    holding: int = Field(ge=1, description="The holding's id.")
    paths: Texts = Field([], description="Paths and shell patterns. By default, all.")
    version: VersionField = None


class Eviction(Body):
    holding: int | None = Field(None, ge=1, description="To evict this one, whatever the watermarks say.")
    everything: bool = Field(False, description="All that may go.")


@users.get("/copies", response_model=shapes.Whereabouts)
def get_all_copies(context: Context) -> Any:
    """The totals of the whole archive."""
    return as_json.plain(summarize(context.app.repo, None))


@users.get("/holdings/{id}/copies", response_model=shapes.Whereabouts)
def get_copies(context: Context, id: Id) -> Any:
    """Which stores have its packs, and which are short of the policy."""
    return as_json.plain(summarize(context.app.repo, holdings.get(context, id).id))


@users.post("/stagings", status_code=202, response_model=shapes.Job)
def stage(request: Request, response: Response, context: Context, how: Submitted, staging: Staging) -> Any:
    """Recall from tape ahead of need."""
    holding, paths = holdings.get(context, staging.holding), list(map(path_of, staging.paths))
    return accepted(
        request, response, context.earlier(how) or tiers.stage(context, how, holding, staging.version, paths)
    )


@admins.post("/migrations", status_code=202, response_model=shapes.Job)
def migrate(request: Request, response: Response, context: Context, how: Submitted) -> Any:
    """Make the copies that the policy asks for."""
    return accepted(request, response, context.earlier(how) or tiers.migrate(context, how))


@admins.post("/evictions", status_code=202, response_model=shapes.Job)
def evict(request: Request, response: Response, context: Context, how: Submitted, eviction: Eviction) -> Any:
    """Free the caches down to their low watermark."""
    holding = holdings.get(context, eviction.holding) if eviction.holding else None
    return accepted(
        request, response, context.earlier(how) or tiers.evict(context, how, holding, eviction.everything)
    )


@admins.put("/holdings/{id}/pin", status_code=204)
def pin(context: Context, id: Id) -> None:
    """Keep the holding from being evicted."""
    tiers.pin(context, holdings.get(context, id), True)


@admins.delete("/holdings/{id}/pin", status_code=204)
def unpin(context: Context, id: Id) -> None:
    tiers.pin(context, holdings.get(context, id), False)
