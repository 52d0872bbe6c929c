"""For orchestrators and Prometheus. The probes need no sign-in, and tell no more than yes or no."""

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from longhold.catalog import journal
from longhold.config.settings import RoleName
from longhold.monitoring.metrics import exposition
from longhold.web.routes import Context, router, site_of

anybody = router(None, prefix="")
watchers = router("monitor", prefix="")
ROUTERS = [anybody, watchers]


@anybody.get("/probe/healthz")
async def probe() -> list[str]:
    """As NLDS answers it."""
    return ["status", "healthy"]


@anybody.get("/probe/ready")
def probe_catalog(request: Request) -> list[str]:
    with site_of(request).app.catalog.reading() as tx:
        journal.last_number(tx)
    return ["status", "ready"]


@anybody.get("/probe/roles/{role}")
def probe_role(request: Request, response: Response, role: RoleName, host: str | None = None) -> list[str]:
    if any(one.role == role and host in (None, one.host) for one in site_of(request).app.workers.alive()):
        return ["status", "healthy"]
    response.status_code = 503
    return ["status", "absent"]


@watchers.get("/metrics")
def metrics(context: Context) -> Response:
    return Response(exposition(context.app.monitor), media_type=CONTENT_TYPE_PLAIN_0_0_4)
