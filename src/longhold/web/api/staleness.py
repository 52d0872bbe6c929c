"""Mark a list that comes from a catalog which is behind a store."""

from fastapi import Depends, Request, Response

from longhold.web.routes import Visiting


def _warn_if_stale(request: Request, response: Response, visit: Visiting) -> None:
    """Only on the first page of a list, as the stores have to be asked."""
    if "after" not in request.query_params:
        for warning in visit.parts.warnings_for_listings():
            response.headers["Longhold-Warning"] = warning.code


WARNS = [Depends(_warn_if_stale)]
