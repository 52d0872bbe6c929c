"""Create, save and revoke a login to a server."""

import base64
import socket
from contextlib import closing, suppress

import msgspec

from longhold.client.connection import Connection
from longhold.config.login import Login, file_of_login
from longhold.errors import NotFound, Unauthorized, UsageError
from longhold.fs.writing import write_file
from longhold.service import accounts
from longhold.service.operation import ById
from longhold.util.names import as_bytes


def connection_for(login: Login) -> Connection:
    if not (login.token.isascii() and login.token.isprintable() and login.token):
        raise UsageError("the token is not valid: it is empty or contains characters that no token has")
    return Connection(login.url, f"Bearer {login.token}", login.ca_file)


def with_password(url: str, user: str, password: str, ca_file: str | None) -> Login:
    basic = base64.b64encode(as_bytes(f"{user}:{password}")).decode()
    with closing(Connection(url, f"Basic {basic}", ca_file)) as connection:
        created = connection.run(accounts.add_token, accounts.AddToken(f"login on {socket.gethostname()}"))
    return Login(url, created.secret, ca_file, created.token.id)


def save(login: Login) -> None:
    (file := file_of_login()).parent.mkdir(0o700, parents=True, exist_ok=True)
    write_file(
        bytes(file), lambda out: out.writelines([msgspec.json.encode(login)]), "login", True, mode=0o600
    )


def revoke(login: Login) -> None:
    if login.token_id:
        with suppress(Unauthorized, NotFound), closing(connection_for(login)) as connection:
            connection.run(accounts.revoke_token, ById(login.token_id))
