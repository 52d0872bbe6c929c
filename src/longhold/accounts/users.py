"""Add, change and remove accounts."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, get_args

import msgspec
from msgspec.structs import asdict, replace

from longhold.accounts import passwords
from longhold.catalog import (
    Catalog,
    Transaction,
    accounts,
    audit,
    deletions,
    grants,
    holdings,
    quotas,
    tokens,
)
from longhold.catalog.scope import Scope
from longhold.errors import Conflict, NotFound, UsageError, in_field
from longhold.model import Account, Actor, Permission, SignIn
from longhold.util.advice import did_you_mean
from longhold.util.iterate import one_or_many
from longhold.util.names import check_address, check_text, show

MAX_GROUPS = 1000
_PAGE = 1000


class AccountChanged(Conflict):
    """Somebody has changed the account since the caller read it."""


class Users:
    def __init__(self, catalog: Catalog, actor: Actor) -> None:
        self._catalog = catalog
        self._actor = actor

    def all(self, after: str = "") -> Iterator[Account]:
        return self._catalog.paged(
            lambda tx, last: accounts.page(tx, last, _PAGE), after, attrgetter("name"), _PAGE
        )

    def get(self, name: str) -> Account:
        with self._catalog.reading() as tx:
            return require(tx, name)

    def check_typed_name(self, name: str) -> None:
        """Raise, with similar names if there are any, unless the account exists.

        The error reveals the names of other accounts, so call this only for an admin.
        """
        try:
            self.get(name)
        except NotFound:
            if suggestion := did_you_mean(name, (account.name for account in self.all())):
                raise NotFound(f"there is no account '{name}'", suggestion) from None
            raise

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
        """Add an account. If no group is given, it gets a group with the account's name.

        A local account without a password can sign in only with tokens.
        """
        managed = one_or_many(manages)
        groups = one_or_many(groups) + managed or [name]
        account = Account(name, one_or_many(permissions), groups, managed, sign_in, system_user or name)
        account = _validated(replace(account, email=email, notify=notify))
        proof = _password_hash(account, password)
        with self._catalog.writing() as tx:
            _require_free_name(tx, name)
            _refuse_lists_as_groups(tx, account)
            accounts.save(tx, account)
            accounts.set_proof(tx, name, proof)
            audit.add(tx, self._actor, "user_added", name, _audit_detail(asdict(account)))
        return account

    def change(
        self,
        name: str,
        *,
        password: str | None = None,
        revoke_tokens: bool = False,
        if_unchanged: str | None = None,
        **fields: Any,
    ) -> Account:
        """Change the given `fields` of an `Account`.

        `if_unchanged` is the `fingerprint` of the account as the caller last saw it. A new password ends the
        account's sessions, but API tokens end only with `revoke_tokens`. Disabling an account ends both for
        good.
        """
        proof = _password_hash(replace(self.get(name), **fields), password)
        with self._catalog.writing() as tx:
            old = require(tx, name)
            if if_unchanged not in (None, fingerprint(old)):
                raise AccountChanged(
                    f"nothing was saved, because the account '{name}' was changed by someone else in the "
                    "meantime"
                )
            new = replace(old, **fields)
            if "manages" in fields:
                new = replace(new, groups=[*new.groups, *new.manages])
            new = _validated(new)
            _refuse_lists_as_groups(tx, new)
            accounts.save(tx, new)
            if proof or new.sign_in != old.sign_in:
                accounts.set_proof(tx, name, proof)
                tokens.remove_all(tx, name, but_kind="api")
            changes = {key: value for key, value in asdict(new).items() if value != getattr(old, key)}
            changes |= {"password": "new"} if proof else {}
            # Enabling counts too: release 0.1.0 left a disabled account's sessions in the catalog.
            if revoke_tokens or new.disabled != old.disabled:
                tokens.remove_all(tx, name)
                changes["tokens"] = "revoked"
            audit.add(tx, self._actor, "user_changed", name, _audit_detail(changes))
        return new

    def remove(self, name: str) -> None:
        """Remove an account that has neither holdings nor grants."""
        with self._catalog.writing() as tx:
            require_removable(tx, name)
            if grants.to_end_with_account(tx, name):  # The next account with this name would have them.
                raise Conflict(f"a holding has just been shared with '{name}'", "Try again.")
            accounts.remove(tx, name)
            tokens.remove_all(tx, name)
            audit.add(tx, self._actor, "user_removed", name)


def fingerprint(account: Account) -> str:
    return hashlib.sha256(msgspec.json.encode(account)).hexdigest()


def require(tx: Transaction, name: str) -> Account:
    check_text("account name", name)
    if account := accounts.get(tx, name):
        return account
    raise NotFound(f"there is no account '{name}'", "An admin can create it (`longhold user add`).")


def require_removable(tx: Transaction, name: str) -> None:
    """Holdings name their owner, so the next account with this name would get them."""
    require(tx, name)
    own = Scope(owner=name)
    if holdings.within(tx, own, holdings.HoldingFilter(), None, 1) or deletions.pending(tx, own):
        raise Conflict(
            f"the account '{name}' cannot be removed, because it owns holdings, or deleted ones that are not "
            "purged yet",
            "Hand the holdings over first (`longhold handover NAME`), or disable the account instead "
            "(`longhold user set NAME --disable`).",
        )


def known_groups(tx: Transaction) -> set[str]:
    """Return the groups that have a member, data or a quota."""
    return accounts.group_names(tx).union(quotas.groups(tx))


@in_field("name")
def _require_free_name(tx: Transaction, name: str) -> None:
    """People take "Grace" and "grace" for the same user, so only one of them may exist."""
    wanted = _folded(name)
    if taken := next((other for other in accounts.names(tx) if _folded(other) == wanted), None):
        raise Conflict(
            f"an account named '{taken}' already exists",
            "Choose a name that differs in more than its capitals, or change the existing account.",
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _refuse_lists_as_groups(tx: Transaction, account: Account) -> None:
    """Refuse a new group such as "climate, ocean". A group with such a name that exists stays usable."""
    lists = {group for group in account.groups if "," in group and group != account.name}
    if lists and (new := sorted(lists - known_groups(tx))):
        with in_field("manages" if new[0] in account.manages else "groups"):
            raise UsageError(
                f"'{new[0]}' would become one group that looks like several",
                "Name each group separately, without a comma.",
            )


def _validated(account: Account) -> Account:
    with in_field("name"):
        check_text("account name", account.name)
        if ":" in account.name or "/" in account.name:
            raise UsageError(
                f"the account name '{account.name}' contains a colon or a slash, which is not allowed"
            )
        if account.name == "system":
            raise UsageError(
                "the account name 'system' is reserved, because the audit log uses it for longhold's own "
                "actions",
                "Choose another name.",
            )
    with in_field("system_user"):
        check_text("system user", account.system_user)
    groups = sorted(set(account.groups))
    with in_field("groups"):
        if not 0 < len(groups) <= MAX_GROUPS:
            raise UsageError(f"an account must belong to at least 1 and at most {MAX_GROUPS:,} groups")
        for group in groups:
            check_text("group", group)
    with in_field("permissions"):
        if not account.permissions:
            raise UsageError("an account needs at least one permission")
    for noun, given, known in (
        ("permission", account.permissions, get_args(Permission)),
        ("sign-in method", [account.sign_in], get_args(SignIn)),
    ):
        if wrong := sorted(set(given) - set(known)):
            hint = f"{did_you_mean(wrong[0], known)} The {noun}s are: {', '.join(known)}.".lstrip()
            raise UsageError(f"there is no {noun} '{show(wrong[0])}'", hint)
    with in_field("email"):
        if account.email:
            check_address(account.email)
        elif account.notify:
            raise UsageError(
                "the account has no email address, so it cannot be notified about its jobs",
                "Add an address, or turn notifications off.",
            )
    manages, permissions = (
        [managed for managed in groups if managed in account.manages],
        sorted(set(account.permissions)),
    )
    return replace(
        account, permissions=permissions, groups=groups, manages=manages, email=account.email or None
    )


@in_field("password")
def _password_hash(account: Account, password: str | None) -> str | None:
    if password is not None and account.sign_in != "local":
        raise UsageError(
            f"an account that signs in through {account.sign_in} cannot have a password in longhold",
            "Leave out the password, or change the account's sign-in method to local.",
        )
    return None if password is None else passwords.hashed(password)


def _audit_detail(fields: dict[str, Any]) -> str:
    pairs = ((key, ", ".join(value) if isinstance(value, list) else value) for key, value in fields.items())
    return "; ".join(
        f"{key}: {'yes' if value is True else value or 'no'}" for key, value in pairs if key != "name"
    )
