"""The routes for the command `nlds init`."""

import base64
import json

from cryptography.fernet import Fernet
from fastapi import Request, Response

from longhold.web.nlds import wire
from longhold.web.nlds.client_config import authentication
from longhold.web.routes import base_url, router

public = router(None, prefix="")
ROUTERS = [public]

# The protocol gives the key to anybody, so it protects nothing. It is fixed, because all web processes
# must use the same key.
_KEY = base64.urlsafe_b64encode(bytes(32))


@public.get(f"{wire.PREFIX}/init/")
def nlds_init(request: Request) -> Response:
    """Return settings without a tenancy, so that the client never sends the password to an object store."""
    settings = {"authentication": authentication(base_url(request)), "object_storage": {}}
    return wire.reply({"encrypted_keys": Fernet(_KEY).encrypt(json.dumps(settings).encode()).decode()})


@public.get(f"{wire.PREFIX}/init/token/")
async def nlds_init_key() -> Response:
    return wire.reply({"token": base64.b64encode(_KEY).decode()})
