"""Give an empty home the settings for an existing store, so that the catalog can be rebuilt from it."""

from contextlib import closing
from typing import Any

from longhold.app.application import App
from longhold.app.store_keys import other_keys
from longhold.app.store_setup import id_of_disk, open_unchecked
from longhold.catalog import journal
from longhold.config.editing import SettingsDraft, editing
from longhold.config.settings import DEFAULT_STORE
from longhold.config.stores import Directory, StoreSettings, place_of
from longhold.encoding import identity_file
from longhold.errors import Conflict, KeyUnusable, NotFound
from longhold.format.layout import IDENTITY_KEY, MARKS, RECORDS
from longhold.journal import identity
from longhold.recovery.tape_metadata import bring_online
from longhold.stores.base import Store
from longhold.util.names import show

_AGE_HEADER = b"age-encryption.org/"


def use_existing_store(app: App, name: str, values: dict[str, Any]) -> None:
    """Find out how the store is encoded, check the key, and make it the only store in the settings."""
    with editing(app.source) as draft:
        if values["kind"] == "directory" and (disk := id_of_disk(values["path"])):
            values |= {"removable": True, "id": disk}
        plain = _with(
            draft, name, {key: value for key, value in values.items() if key not in ("key_file", "signers")}
        )
        _require_empty_home(app, draft, name, plain)
        place = show(place_of(plain)[1])
        with closing(open_unchecked(app, name, plain)) as store:
            if (health := store.health()).is_absent:
                raise _not_a_store(place)
            if not health.up:
                raise health.as_error()
            if is_tape := plain.has_tape and any(store.list(MARKS)):
                bring_online(store, [IDENTITY_KEY], app.settings.policy)
            elif plain.has_tape:
                values |= {"tape": False}
            found = identity_file.read_identity(store)
            is_encrypted = bool(found.encryption) if found else _has_encrypted_records(store)
            if not (found or is_tape or any(store.list(RECORDS))):
                raise _not_a_store(place)
        _require_key_if_encrypted(place, is_encrypted, values.get("key_file"))
        if is_tape and found and (found.compressed or is_encrypted):
            _add_cache(draft)
        if found and found.encryption:
            values |= other_keys(_with(draft, name, values), name, found)
        for compress in [found.compressed] if found else [False, True]:
            settings = _with(draft, name, values | ({"compress": True} if compress else {}))
            with closing(app.open_store(name, settings)) as store:
                if identity.archive_id_of(store):
                    draft.save()
                    for cache in app.repo.policy.cache:  # Otherwise the rebuild would report it as down.
                        app.repo.stores[cache].create()
                    return
    raise _not_a_store(place)


def _not_a_store(place: str) -> NotFound:
    return NotFound(
        f"{place} is not a store of a longhold archive",
        f"Give the folder that contains the file {IDENTITY_KEY} and the folder {RECORDS}.",
    )


def _with(draft: SettingsDraft, name: str, values: dict[str, Any]) -> StoreSettings:
    draft.set_store(name, values)
    return draft.settings.stores[name]


def _add_cache(draft: SettingsDraft) -> None:
    """New data cannot be written directly to a tape store that is encrypted or compressed."""
    draft.set_store(DEFAULT_STORE, {"kind": "directory", "path": str(draft.home / "store")})
    draft.set_cache([DEFAULT_STORE])


def _require_empty_home(app: App, draft: SettingsDraft, name: str, wanted: StoreSettings) -> None:
    """A second try with the same store is allowed, because the first may have been interrupted."""
    with app.catalog.reading() as tx:
        has_catalog = bool(journal.last_number(tx))

    def is_in_the_way(other: str, store: StoreSettings) -> bool:
        if other in draft.before.policy.cache:
            return False
        is_the_same = place_of(store) == place_of(wanted)
        if draft.defines(other):
            return not (is_the_same and other == name)
        # The default store is no obstacle as long as its folder does not exist.
        return not is_the_same and (not isinstance(store, Directory) or app.repo.stores[other].health().up)

    if has_catalog or any(is_in_the_way(*other) for other in draft.before.stores.items()):
        raise Conflict(
            f"the home folder {show(str(app.home))} already has an archive, or settings for other stores",
            "Choose an empty home folder with --home. To rebuild the catalog of this home from its own "
            "stores, leave out --from.",
        )


def _has_encrypted_records(store: Store) -> bool:
    first = next(store.list(RECORDS), None)
    return bool(first and store.read_all(first.key, 0, len(_AGE_HEADER)) == _AGE_HEADER)


def _require_key_if_encrypted(place: str, is_encrypted: bool, key_file: str | None) -> None:
    if is_encrypted and not key_file:
        raise KeyUnusable(
            f"the store at {place} is encrypted", "Give the file with its key (--key-file FILE)."
        )
    if key_file and not is_encrypted:
        raise KeyUnusable(
            f"a key was given, but {place} is not an encrypted store",
            "If you set it up without encryption, leave out --key-file. If you set it up with encryption, "
            "someone has replaced its files, and you must not trust them.",
        )
