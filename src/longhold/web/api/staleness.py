"""Mark a list that comes from a catalog which is behind a store."""

from fastapi import Depends, Request, Response

from longhold.web.routes import Context


def _warn_if_stale(request: Request, response: Response, context: Context) -> None:
    """Only on the first page of a list, as the stores have to be asked."""
    if "after" not in request.query_params:
        for warning in context.app.warnings_for_listings():
            response.headers["Longhold-Warning"] = warning.code


WARNS = [Depends(_warn_if_stale)]
