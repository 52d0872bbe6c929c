"""What a client needs to begin."""

import base64
import json

from cryptography.fernet import Fernet
from fastapi import Request, Response

from longhold.web.nlds import wire
from longhold.web.nlds.client_config import authentication
from longhold.web.routes import base_url, router

anybody = router(None, prefix="")
ROUTERS = [anybody]

# The protocol hands out the key beside what it locks, so it hides nothing. Every web process needs the same.
_KEY = base64.urlsafe_b64encode(bytes(32))


@anybody.get(f"{wire.PREFIX}/init/")
def nlds_init(request: Request) -> Response:
    """With no tenancy, the client ends before it sends the user's password to an object store."""
    settings = {"authentication": authentication(base_url(request)), "object_storage": {}}
    return wire.reply({"encrypted_keys": Fernet(_KEY).encrypt(json.dumps(settings).encode()).decode()})


@anybody.get(f"{wire.PREFIX}/init/token/")
async def nlds_init_key() -> Response:
    return wire.reply({"token": base64.b64encode(_KEY).decode()})
