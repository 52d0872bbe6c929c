"""Health probes for orchestrators, and metrics for Prometheus.

The probes need no sign-in, so they answer only yes or no.
"""

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from longhold.catalog import journal
from longhold.config.settings import RoleName
from longhold.monitoring.metrics import exposition
from longhold.web.routes import Context, router, site_of

public = router(None, prefix="")
monitors = router("monitor", prefix="")
ROUTERS = [public, monitors]


@public.get("/probe/healthz")
async def probe() -> list[str]:
    """Give the same answer as NLDS's own server."""
    return ["status", "healthy"]


@public.get("/probe/ready")
def probe_catalog(request: Request) -> list[str]:
    with site_of(request).app.catalog.reading() as tx:
        journal.last_number(tx)
    return ["status", "ready"]


@public.get("/probe/roles/{role}")
def probe_role(request: Request, response: Response, role: RoleName, host: str | None = None) -> list[str]:
    if any(beat.role == role and host in (None, beat.host) for beat in site_of(request).app.workers.alive()):
        return ["status", "healthy"]
    response.status_code = 503
    return ["status", "absent"]


@monitors.get("/metrics")
def metrics(context: Context) -> Response:
    return Response(exposition(context.app.monitor), media_type=CONTENT_TYPE_PLAIN_0_0_4)
