"""The route that opens a link to a shared holding."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from longhold.accounts import links
from longhold.errors import NotFound
from longhold.model.sharing import LINK_PATH
from longhold.web import sessions
from longhold.web.routes import address_of, base_url, router, site_of

public = router(None, prefix="", for_pages=True)
ROUTERS = [public]


@public.get(LINK_PATH + "{secret}")
def open_link(request: Request, secret: str) -> Response:
    """Move the secret into a cookie, so that no page has it in its address."""
    app = site_of(request).app
    who = links.holder_of(app.catalog, app.settings, secret, address_of(request))
    if not who or not who.link:
        raise NotFound(
            "this link does not work, because it is incomplete, has expired or was ended",
            "Ask the person who sent it for a new link.",
        )
    response = RedirectResponse(f"/holdings/{who.link.holding_id}", 303)
    sessions.set_link_cookie(response, who.link.holding_id, secret, base_url(request))
    return response
