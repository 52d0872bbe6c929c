"""What must be checked or forgotten when the stores in the settings change."""

from longhold.catalog import Transaction, erasures, journal, store_states, tape, totals
from longhold.config.settings import Settings
from longhold.config.stores import folders_of
from longhold.config.volumes import device_of
from longhold.errors import SettingsError
from longhold.journal import identity
from longhold.journal.records import holds_records
from longhold.packio import copy_states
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
                "Add the store under [stores] again. To stop using the store, retire it (`longhold store "
                "retire`).",
            )
        if store is old.stores[name] or (store.is_away() and not old.stores[name].health().up):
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


def forget_store(tx: Transaction, name: str) -> None:
    """Forget all that the catalog knows about a store."""
    copy_states.forget_store(tx, name)
    journal.forget_store(tx, name)
    tape.forget(tx, name)
    erasures.note_rewritten(tx, name)
    store_states.forget_details(tx, name)


def same_device_warning(repo: Repository, settings: Settings, name: str) -> str | None:
    """Return a warning if this permanent store is on the disk of another one."""
    folders, copies = folders_of(settings.stores), settings.policy.copies
    if name not in folders or name not in copies:
        return None
    others = (
        other for other in repo.connected(copies & repo.stores.keys()) if other in folders and other != name
    )
    if same := sorted(other for other in others if device_of(folders[other]) == device_of(folders[name])):
        return (
            f"the store '{name}' is on the same device as the store '{same[0]}', so one failing disk would "
            "take both copies. If you meant another disk, check that it is mounted"
        )
    return None
