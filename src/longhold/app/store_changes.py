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
                f"the store '{name}' still holds copies, but it has been removed from the settings",
                "Add the store under [stores] again. To retire the store, list it in policy.drain until it "
                "is empty.",
            )
        if store is old.stores[name]:
            continue
        if not store.health().up or identity.archive_id_of(store) != archive_id:
            raise SettingsError(
                f"the store '{name}' holds copies, but its new settings point to a place that cannot be "
                "reached or does not contain this archive",
                f"Correct the settings under [stores.{name}].",
            )
        with old.catalog.reading() as tx:
            newest = journal.stored_up_to(tx, name)
        if newest and not new.takes_bundles(name) and not holds_records(new, store, [newest]):
            raise SettingsError(
                f"the new settings of the store '{name}' point to an outdated copy of that store",
                f"Bring that copy up to date, or correct the settings under [stores.{name}].",
            )
