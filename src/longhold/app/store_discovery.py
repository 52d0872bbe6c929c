"""Give an empty home the settings for an existing store, so that the catalog can be rebuilt from it."""

from contextlib import closing
from typing import Any

from longhold.app.application import App
from longhold.app.store_setup import id_of_disk, open_unchecked
from longhold.catalog import journal
from longhold.config.editing import SettingsDraft, editing
from longhold.config.settings import DEFAULT_STORE
from longhold.config.stores import Directory, StoreSettings, place_of
from longhold.encoding import identity_file
from longhold.encoding.keys import keys_of
from longhold.errors import Conflict, KeyUnusable, NotFound, UsageError
from longhold.format.layout import IDENTITY_KEY, MARKS, RECORDS
from longhold.format.records import Identity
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
            store.require_up()
            if is_tape := plain.has_tape and any(store.list(MARKS)):
                bring_online(store, [IDENTITY_KEY], app.settings.policy)
            elif plain.has_tape:
                values |= {"tape": False}
            found = identity_file.read_identity(store)
            is_encrypted = bool(found.encryption) if found else _has_encrypted_records(store)
        _require_key_if_encrypted(place, is_encrypted, values.get("key_file"))
        if is_tape and found and (found.compressed or is_encrypted):
            _add_cache(draft)
        if found and found.encryption:
            values |= _other_keys(_with(draft, name, values), name, found, place)
        for compress in [found.compressed] if found else [False, True]:
            settings = _with(draft, name, values | ({"compress": True} if compress else {}))
            with closing(app.open_store(name, settings)) as store:
                if identity.archive_id_of(store):
                    draft.save()
                    for cache in app.repo.policy.cache:  # Otherwise the rebuild would report it as down.
                        app.repo.stores[cache].create()
                    return
    raise NotFound(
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
    others = (
        other
        for other, store in draft.before.stores.items()
        if place_of(store) != place_of(wanted) or (draft.defines(other) and other != name)
        if other not in draft.before.policy.cache
        if draft.defines(other) or not isinstance(store, Directory) or app.repo.stores[other].health().up
    )
    if has_catalog or any(others):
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


def _other_keys(settings: StoreSettings, name: str, found: Identity, place: str) -> dict[str, list[str]]:
    """Return the settings for the store's other keys. They are taken only from a signer that is trusted."""
    assert settings.encoding
    assert found.encryption
    keys, theirs = keys_of(settings.encoding, name), found.encryption
    if theirs.signer not in keys.trusted_signers:
        if keys.recipients[0] not in theirs.recipients:
            raise KeyUnusable(
                f"the key in {show(settings.key_file or '')} is not a key of the store at {place}",
                "Use the key file with which the store was set up, or one of its escrow keys.",
            )
        raise UsageError(
            f"the store at {place} was written with another key. An escrow key can read the store, but "
            "cannot tell who wrote it",
            "Add --signer with the value that `longhold store add` printed. The store names the signer "
            f"{theirs.signer}. Use that value only if it matches your own note, or if you are sure that "
            "nobody else could write to the store.",
        )
    signers = {*settings.signers, theirs.signer, *theirs.other_signers} - {keys.signer}
    lists = {
        "escrow": [one for one in theirs.recipients if one != keys.recipients[0]],
        "signers": sorted(signers),
    }
    return {key: value for key, value in lists.items() if value}
