"""The parts of the Python API that manage accounts, tokens, file types and XML schemas."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longhold.errors import NotFound
from longhold.model import Account, FileType, Issued, Permission, SignIn, Token, XmlSchema
from longhold.service import accounts, registries
from longhold.service.operation import ById
from longhold.util.iterate import one_or_many
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold.archive.base import BaseArchive


class _Part:
    def __init__(self, archive: "BaseArchive") -> None:
        self._archive = archive


class Users(_Part):
    def all(self) -> Iterator[Account]:
        return iter(self._archive.call(accounts.list_users, accounts.ListUsers()))

    def get(self, name: str) -> Account:
        return self._archive.call(accounts.get_user, accounts.ByName(name))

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
        request = accounts.AddUser(
            name=name,
            permissions=one_or_many(permissions),
            password=password,
            groups=one_or_many(groups),
            manages=one_or_many(manages),
            sign_in=sign_in,
            system_user=system_user,
            email=email,
            notify=notify,
        )
        return self._archive.call(accounts.add_user, request)

    def change(self, name: str, *, password: str | None = None, **fields: Any) -> Account:
        """`fields` are those of an `Account`, and `revoke_tokens`."""
        fields |= {"email": fields["email"] or ""} if "email" in fields else {}
        request = accounts.ChangeUser(name, password, **_with_lists(fields))
        return self._archive.call(accounts.change_user, request)

    def remove(self, name: str) -> None:
        self._archive.call(accounts.remove_user, accounts.ByName(name))


class Tokens(_Part):
    def all(self, account: str | None = None) -> Iterator[Token]:
        return iter(self._archive.call(accounts.list_tokens, accounts.ListTokens(account)))

    def add(self, account: str, name: str, days: int | None = None) -> Issued:
        """Make an API token. Its secret cannot be shown again."""
        return self._archive.call(accounts.add_token, accounts.AddToken(name, days, account))

    def remove(self, token_id: int) -> Token:
        return self._archive.call(accounts.revoke_token, ById(token_id))


class FileTypes(_Part):
    def all(self) -> list[FileType]:
        return list(self._archive.call(registries.list_file_types, registries.ListByName()))

    def add(self, type_id: str, description: str = "") -> None:
        self._archive.call(registries.set_file_type, registries.SetFileType(type_id, description))

    def remove(self, type_id: str) -> None:
        self._archive.call(registries.remove_file_type, registries.RemoveFileType(type_id))


class Schemas(_Part):
    def all(self) -> list[XmlSchema]:
        return list(self._archive.call(registries.list_schemas, registries.ListByName()))

    def add(self, *files: str | os.PathLike[str]) -> None:
        """Register each schema under its file's name, in place of any that has that name."""
        bodies = {path.name: _read_schema(path) for path in map(Path, files)}
        self._archive.call(registries.add_schemas, registries.AddSchemas(bodies))

    def remove(self, *names: str) -> None:
        self._archive.call(registries.remove_schemas, registries.RemoveSchemas(list(names)))


def _with_lists(fields: dict[str, Any]) -> dict[str, Any]:
    lists = fields.keys() & {"permissions", "groups", "manages"}
    return fields | {name: one_or_many(fields[name]) for name in lists}


def _read_schema(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(registries.MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise NotFound(f"cannot read {show(str(path))}: {error.strerror}") from error
