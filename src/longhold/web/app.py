"""The web application."""

from importlib.metadata import version

from fastapi import FastAPI

from longhold.accounts.sign_in import SignInService
from longhold.app.application import App
from longhold.web import docs, probes, problems, sign_in
from longhold.web.api import files as api_files
from longhold.web.api import operations, transfers
from longhold.web.middleware import Middleware
from longhold.web.nlds import catalog, files, setup, status
from longhold.web.routes import Site
from longhold.web.ui.site import MODULES as UI

_ABOUT = """
Put and get trees of files, and deposit and retrieve packages.

Sign in with Basic (name and password) or Bearer (a token). A list gives `items`, and `next` until it ends:
send that as `after`. Work is done by jobs: `GET /api/v1/jobs/{id}?wait=30` answers when one has ended.
Errors are RFC 9457 problem documents, each with a stable `code`.
"""


def make_app(app: App) -> FastAPI:
    api = FastAPI(
        title="longhold",
        description=_ABOUT,
        version=version("longhold"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.site = Site(app, SignInService(app.catalog, app.settings))
    for module in (
        operations,
        api_files,
        transfers,
        sign_in,
        docs,
        files,
        catalog,
        status,
        setup,
        probes,
        *UI,
    ):
        for router in module.ROUTERS:
            api.include_router(router)
    problems.install(api)
    api.add_middleware(Middleware)
    return api
