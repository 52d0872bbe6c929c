"""Find holdings by label, and change their labels and tags."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from operator import attrgetter

from longhold.catalog import Catalog, Transaction, deletions, entries, holdings, jobs
from longhold.catalog.scope import EVERYTHING, Scope
from longhold.errors import Conflict, NotFound
from longhold.format.records import HoldingChanged
from longhold.jobs.lease import lock_name
from longhold.journal import records
from longhold.model import Door, Holding, Version
from longhold.util.advice import did_you_mean
from longhold.util.names import (
    MAX_TEXT_LENGTH,
    as_text,
    check_tags,
    check_text,
    is_control,
    show,
    split,
)

_PAGE_LENGTH = 200


def label_lock(owner: str, label: str) -> str:
    return lock_name("label", owner, label)


def asset_lock(identifier: str) -> str:
    """Return the lock's name. It has no owner in it, because an identifier is unique in the whole archive."""
    return lock_name("asset", identifier)


def writer_of(tx: Transaction, owner: str, label: str, door: Door) -> int | None:
    """Return the id of the job that is writing to this label, or None."""
    depositing = jobs.lock_holder(tx, asset_lock(label), None if door == "deposit" else owner)
    return jobs.lock_holder(tx, label_lock(owner, label)) or depositing


def refuse_while_written(tx: Transaction, owner: str, label: str, door: Door) -> None:
    if job_id := writer_of(tx, owner, label, door):
        raise Conflict(f"job {job_id} is writing to '{label}'", "Try again when that job has ended.")


def find_holding(tx: Transaction, user: str, label: str, scope: Scope = EVERYTHING) -> Holding:
    """Return the user's own holding with this label, or else the only one in `scope` that has it.

    The default scope is everything, because anybody who can open the home can read all of it.
    """
    check_text("label", label)
    found = holdings.by_label(tx, label, scope)
    if own := [holding for holding in found if holding.owner == user or len(found) == 1]:
        return own[0]
    if found:
        owners = ", ".join(holding.owner for holding in found)
        raise Conflict(
            f"several users own a holding with the label '{label}': {owners}",
            "To choose one, set the environment variable LONGHOLD_USER to the name of its owner.",
        )
    raise NotFound(f"there is no holding '{label}'", _suggestion(tx, label, scope))


def find_asset(tx: Transaction, identifier: str, scope: Scope = EVERYTHING) -> Holding:
    check_text("identifier", identifier)
    found = holdings.by_label(tx, identifier, scope)
    if asset := next((holding for holding in found if holding.door == "deposit"), None):
        return asset
    if found:
        raise NotFound(
            f"the holding '{identifier}' was made by a put, so it has no deposited packages",
            "Restore its files instead (`longhold get`).",
        )
    raise NotFound(f"there is no asset '{identifier}'", _suggestion(tx, identifier, scope))


def _suggestion(tx: Transaction, label: str, scope: Scope) -> str:
    if any(deletion.is_whole for deletion in deletions.pending(tx, scope, label=label)):
        return "It was deleted, but the deletion can still be undone (`longhold undelete`)."
    known = holdings.labels_around(tx, label, scope)
    if suggestion := did_you_mean(label, known):
        return suggestion
    if known:
        return "Look for the name in the list of holdings (`longhold ls`)."
    return "The archive is empty." if scope.reader is None else "You have no holdings yet."


def find_version(tx: Transaction, holding: Holding, number: int | None) -> Version:
    newest = holding.newest.number
    if number is None:
        return holding.newest
    if 0 < number <= newest and (version := holdings.version(tx, holding.id, number)):
        return version
    raise NotFound(f"'{holding.label}' has no version {number}", f"Its newest version is {newest}.")


def all_holdings(
    catalog: Catalog,
    wanted: holdings.HoldingFilter,
    scope: Scope = EVERYTHING,
    after: tuple[str, str] | None = None,
) -> Iterator[Holding]:
    """Yield the matching holdings, ordered by label and owner."""
    return catalog.paged(
        lambda tx, last: holdings.page(tx, scope, wanted, last, _PAGE_LENGTH),
        after,
        attrgetter("label", "owner"),
        _PAGE_LENGTH,
    )


def holdings_by_age(
    catalog: Catalog,
    wanted: holdings.HoldingFilter,
    scope: Scope = EVERYTHING,
    after: int | None = None,
    backwards: bool = False,
) -> Iterator[Holding]:
    return catalog.paged(
        lambda tx, last: holdings.within(tx, scope, wanted, last, _PAGE_LENGTH, backwards),
        after,
        attrgetter("id"),
        _PAGE_LENGTH,
    )


def all_versions(catalog: Catalog, holding: Holding, after: int = 0) -> Iterator[Version]:
    return catalog.paged(
        lambda tx, last: holdings.versions_page(tx, holding.id, last), after, attrgetter("number")
    )


def default_label(catalog: Catalog, owner: str, source: bytes) -> str:
    """Return a label made from the name of `source`.

    Raise if a holding that was put from another place already has that label.
    """
    name = as_text(split(source)[1])
    label = "".join("_" if is_control(char) else char for char in name)[:MAX_TEXT_LENGTH].strip() or "root"
    with catalog.reading() as tx:
        holding = holdings.owned(tx, owner, label)
    if (
        holding
        and source not in (holding.newest.source, holding.newest.moved_from)
        and not entries.exists(catalog.reading, holding.id, holding.newest.number, source)
    ):
        raise Conflict(
            f"the holding '{label}' already exists, and was put from {show(holding.newest.source)}, not "
            f"from {show(source)}",
            "If the folder has moved, give its old path (`--moved-from OLD`). To make a new holding, "
            "choose a different label (`--label NAME`). To add these files to the existing holding as "
            f"another folder, name that holding (`--label {shlex.quote(label)} --keep-both`).",
        )
    return label


def refuse_second_holding(tx: Transaction, label: str, scope: Scope) -> None:
    """Raise if a colleague's holding has the label, because a second holding would make it ambiguous."""
    if others := holdings.by_label(tx, label, scope):
        other = others[0].owner
        raise Conflict(
            f"nothing was stored, because {other} already has a holding '{label}'",
            f"If you may change that holding and want to add to it, name its owner (`--owner {other}`). To "
            "make a separate holding, choose another label (`--label NAME`), or name yourself as the owner "
            f"(`--owner {scope.reader}`).",
        )


def edit_holding(
    tx: Transaction,
    holding: Holding,
    label: str | None,
    tags: Mapping[str, str],
    untag: Collection[str],
) -> None:
    """Change the label and the tags. If any of the changes is refused, none is made."""
    for name in untag:
        if name not in holding.tags:
            raise NotFound(f"'{holding.label}' has no tag '{show(name)}', so nothing was changed")
    if label is not None and label != holding.label:
        require_renamable(holding, label)
        if holdings.owned(tx, holding.owner, label):
            raise Conflict(f"there is already a holding '{label}'", "Choose a different label.")
        for locked_label in (holding.label, label):
            refuse_while_written(tx, holding.owner, locked_label, holding.door)
    kept = {name: value for name, value in holding.tags.items() if name not in untag}
    change_holding(tx, holding, label or holding.label, {**kept, **tags})


def require_renamable(holding: Holding, label: str) -> None:
    check_text("label", label)
    if holding.door == "deposit":
        raise Conflict(
            f"'{holding.label}' cannot be renamed, because it is the permanent identifier of deposited "
            "packages"
        )


def change_holding(tx: Transaction, holding: Holding, label: str, tags: dict[str, str]) -> None:
    check_tags(tags)
    if (label, tags) != (holding.label, holding.tags):
        records.commit(tx, HoldingChanged(holding.uid, label, tags))
