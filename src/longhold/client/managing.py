"""A server's accounts, tokens, file types and schemas."""

import base64
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from longhold.accounts.users import with_lists
from longhold.client.connection import Connection
from longhold.client.from_json import convert
from longhold.deposit.registries import read_schemas
from longhold.errors import Forbidden, NotFound
from longhold.model import Account, FileType, Issued, Permission, SignIn, Token, XmlSchema
from longhold.util.names import as_bytes

_account = partial(convert, kind=Account)


def part(name: str) -> str:
    """As one part of a URL's path."""
    return quote(as_bytes(name), safe="")


class _Remote:
    def __init__(self, link: Connection) -> None:
        self._link = link


class Users(_Remote):
    def all(self) -> Iterator[Account]:
        return map(_account, self._link.pages("/users"))

    def get(self, name: str) -> Account:
        return _account(self._link.get(f"/users/{part(name)}"))

    def add(
        self,
        name: str,
        permissions: Iterable[Permission],
        *,
        password: str | None = None,
        groups: Iterable[str] = (),
        manages: Iterable[str] = (),
        sign_in: SignIn = "local",
        system_user: str | None = None,
        email: str | None = None,
        notify: bool = False,
    ) -> Account:
        fields = with_lists({"permissions": permissions, "groups": groups, "manages": manages})
        fields |= {"sign_in": sign_in, "system_user": system_user, "email": email, "notify": notify}
        return _account(self._link.change("POST", "/users", name=name, password=password, **fields))

    def change(self, name: str, *, password: str | None = None, **fields: Any) -> Account:
        return _account(
            self._link.change("PATCH", f"/users/{part(name)}", password=password, **with_lists(fields))
        )

    def remove(self, name: str) -> None:
        self._link.change("DELETE", f"/users/{part(name)}")


class Tokens(_Remote):
    def all(self, account: str | None = None) -> Iterator[Token]:
        found = (convert(one, Token) for one in self._link.pages("/tokens"))
        return (token for token in found if account in (None, token.account))

    def add(self, account: str, name: str, days: int | None = None) -> Issued:
        raise Forbidden("a token cannot make another", "Make it in the web UI, or in the server's shell.")

    def remove(self, token_id: int) -> Token:
        if not (token := next((one for one in self.all() if one.id == token_id), None)):
            raise NotFound(f"there is no token {token_id}")
        self._link.change("DELETE", f"/tokens/{token_id}")
        return token


class FileTypes(_Remote):
    def all(self) -> list[FileType]:
        return [FileType(one["id"], one["description"]) for one in self._link.pages("/file-types")]

    def add(self, type_id: str, description: str = "") -> None:
        self._link.change("PUT", f"/file-types/{part(type_id)}", description=description)

    def remove(self, type_id: str) -> None:
        self._link.change("DELETE", f"/file-types/{part(type_id)}")


class Schemas(_Remote):
    def all(self) -> list[XmlSchema]:
        return [
            XmlSchema(
                one["name"], one["namespace"], self._link.send("GET", f"/schemas/{part(one['name'])}").data
            )
            for one in self._link.pages("/schemas")
        ]

    def add(self, *files: str | os.PathLike[str]) -> None:
        self.add_bodies(read_schemas(files))

    def add_bodies(self, bodies: Mapping[str, bytes]) -> None:
        files = {name: base64.b64encode(body).decode() for name, body in bodies.items()}
        self._link.change("POST", "/schemas", files=files)

    def remove(self, *names: str) -> None:
        """One after the other, so name a schema before those that it imports."""
        for name in names:
            self._link.change("DELETE", f"/schemas/{part(name)}")
