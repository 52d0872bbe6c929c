"""Accounts and their groups."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from longhold.catalog.schema import accounts, memberships
from longhold.model import Account

# Every request runs these queries, so they are built only once.
_BY_NAME = select(accounts).where(accounts.c.name == bindparam("name"))
_IN_NAME_RANGE = memberships.c.account.between(bindparam("first"), bindparam("last"))
_GROUPS = select(memberships).where(_IN_NAME_RANGE).order_by(memberships.c.group_name)


def get(tx: Connection, name: str) -> Account | None:
    return next(iter(_with_groups(tx, tx.execute(_BY_NAME, {"name": name}).all())), None)


def page(tx: Connection, after: str, limit: int) -> list[Account]:
    query = select(accounts).where(accounts.c.name > after).order_by(accounts.c.name).limit(limit)
    return _with_groups(tx, tx.execute(query).all())


def names(tx: Connection) -> list[str]:
    return list(tx.scalars(select(accounts.c.name)))


def group_names(tx: Connection) -> set[str]:
    """Return the groups that have a member."""
    return set(tx.scalars(select(memberships.c.group_name).distinct()))


def any_admin(tx: Connection) -> bool:
    is_admin = accounts.c.permissions.contains("admin") & accounts.c.disabled.is_(False)
    return tx.scalar(select(accounts.c.name).where(is_admin).limit(1)) is not None


def has_group(tx: Connection, group: str) -> bool:
    query = select(memberships.c.account).where(memberships.c.group_name == group)
    return tx.scalar(query.limit(1)) is not None


def save(tx: Connection, account: Account) -> None:
    """Add or update an account and its groups. The column `proof` (the password hash) is not changed."""
    row = {
        "permissions": ",".join(account.permissions),
        "sign_in": account.sign_in,
        "system_name": account.system_user,
        "disabled": account.disabled,
        "email": account.email,
        "notify": account.notify,
    }
    if not tx.execute(update(accounts).where(accounts.c.name == account.name).values(row)).rowcount:
        tx.execute(insert(accounts), {"name": account.name, **row})
    tx.execute(delete(memberships).where(memberships.c.account == account.name))
    for group in account.groups:
        member = {"account": account.name, "group_name": group, "manages": group in account.manages}
        tx.execute(insert(memberships), member)


def remove(tx: Connection, name: str) -> None:
    tx.execute(delete(memberships).where(memberships.c.account == name))
    tx.execute(delete(accounts).where(accounts.c.name == name))


def proof_of(tx: Connection, name: str) -> str | None:
    proof: str | None = tx.scalar(select(accounts.c.proof).where(accounts.c.name == name))
    return proof


def set_proof(tx: Connection, name: str, proof: str | None) -> None:
    tx.execute(update(accounts).where(accounts.c.name == name).values(proof=proof))


def _with_groups(tx: Connection, rows: Sequence[Any]) -> list[Account]:
    groups: dict[str, dict[str, bool]] = defaultdict(dict)
    if rows:
        for account, group, manages in tx.execute(_GROUPS, {"first": rows[0].name, "last": rows[-1].name}):
            groups[account][group] = manages
    return [
        Account(
            row.name,
            row.permissions.split(","),
            list(groups[row.name]),
            [group for group, manages in groups[row.name].items() if manages],
            row.sign_in,
            row.system_name,
            row.disabled,
            row.email,
            row.notify,
        )
        for row in rows
    ]
