"""Check a change to the stores in the settings before a running process follows it."""

from longhold.catalog import journal, totals
from longhold.errors import SettingsError
from longhold.journal import identity
from longhold.journal.records import holds_records
from longhold.repository import Repository


def refuse_losing_stores(old: Repository, new: Repository) -> None:
    """Raise if the process would no longer reach copies that it reaches now.

    A settings file that is cut short, or has a mistyped path, can still be valid.
    """
    with old.catalog.reading() as tx:
        archive_id, in_use = journal.archive_id(tx), {name for name, _ in totals.read(tx)}
    for name in sorted(in_use & old.stores.keys()):
        if not (store := new.stores.get(name)):
            raise SettingsError(
                f"the store '{name}' has copies, and is no longer in the settings",
                "Name it under [stores] again, and keep it in policy.drain until it is empty.",
            )
        if store is old.stores[name]:
            continue
        if not store.health().up or identity.archive_id_of(store) != archive_id:
            raise SettingsError(
                f"the store '{name}' has copies, and its new settings do not lead to this archive",
                f"Correct stores.{name}.",
            )
        with old.catalog.reading() as tx:
            newest = journal.stored_up_to(tx, name)
        if newest and not new.takes_bundles(name) and not holds_records(new, store, [newest]):
            raise SettingsError(
                f"the new settings of the store '{name}' lead to an outdated copy of it",
                f"Bring that copy up to date, or correct stores.{name}.",
            )
