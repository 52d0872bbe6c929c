"""Where copies are, and moving them between stores."""

from typing import Any

from fastapi import Request, Response
from pydantic import Field

from longhold import as_json
from longhold.care.whereabouts import whereabouts
from longhold.desk import holdings, tiers
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Submitted, VersionField, accepted
from longhold.web.routes import MAX_LIST_BODY, Texts, Visiting, path_of, router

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
def get_all_copies(visit: Visiting) -> Any:
    """The totals of the whole archive."""
    return as_json.plain(whereabouts(visit.parts.vault, None))


@users.get("/holdings/{id}/copies", response_model=shapes.Whereabouts)
def get_copies(visit: Visiting, id: Id) -> Any:
    """Which stores have its packs, and which are short of the policy."""
    return as_json.plain(whereabouts(visit.parts.vault, holdings.get(visit, id).id))


@users.post("/stagings", status_code=202, response_model=shapes.Job)
def stage(request: Request, response: Response, visit: Visiting, how: Submitted, staging: Staging) -> Any:
    """Recall from tape ahead of need."""
    holding, paths = holdings.get(visit, staging.holding), list(map(path_of, staging.paths))
    return accepted(
        request, response, visit.earlier(how) or tiers.stage(visit, how, holding, staging.version, paths)
    )


@admins.post("/migrations", status_code=202, response_model=shapes.Job)
def migrate(request: Request, response: Response, visit: Visiting, how: Submitted) -> Any:
    """Make the copies that the policy asks for."""
    return accepted(request, response, visit.earlier(how) or tiers.migrate(visit, how))


@admins.post("/evictions", status_code=202, response_model=shapes.Job)
def evict(request: Request, response: Response, visit: Visiting, how: Submitted, eviction: Eviction) -> Any:
    """Free the caches down to their low watermark."""
    holding = holdings.get(visit, eviction.holding) if eviction.holding else None
    return accepted(
        request, response, visit.earlier(how) or tiers.evict(visit, how, holding, eviction.everything)
    )


@admins.put("/holdings/{id}/pin", status_code=204)
def pin(visit: Visiting, id: Id) -> None:
    """Keep the holding from being evicted."""
    tiers.pin(visit, holdings.get(visit, id), True)


@admins.delete("/holdings/{id}/pin", status_code=204)
def unpin(visit: Visiting, id: Id) -> None:
    tiers.pin(visit, holdings.get(visit, id), False)
