"""Add a store: test its location, set it up, and write it into the settings."""

import hashlib
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longhold.app.application import App
from longhold.app.store_changes import forget_store, same_device_warning
from longhold.app.store_keys import other_keys
from longhold.catalog import audit, journal, store_states, totals
from longhold.config.editing import SettingsDraft, editing
from longhold.config.settings import Settings
from longhold.config.stores import Directory, StoreSettings, key_files_of, place_of
from longhold.config.volumes import lacks_its_disk, mount_point_of
from longhold.encoding import identity_file
from longhold.encoding.keys import create_key_file, keys_of, public_key
from longhold.errors import (
    Conflict,
    KeyUnusable,
    ObjectMissing,
    Offline,
    SettingsError,
    StoreError,
    StoreUnavailable,
    UsageError,
)
from longhold.format.layout import IDENTITY_KEY, README_KEY, RECORDS, new_id
from longhold.journal import identity
from longhold.journal.divergence import Forked, StoreAhead
from longhold.model import BAD_STATES, Actor, Finding
from longhold.packio import copy_states
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.stores.removable import IDS
from longhold.util.names import show

# Operating systems leave these on a disk that is otherwise empty.
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN", IDS)


class AddedStore(Struct):
    name: str
    location: str
    settings_file: str
    had_archive: bool  # Whether the location already held a copy of this archive.
    key_file: str | None
    key_created: bool
    signer: str | None  # A rebuild with an escrow key needs this.
    findings: list[Finding]


def add_store(app: App, actor: Actor, name: str, values: dict[str, Any], is_first: bool) -> AddedStore:
    """The settings are saved last. If this stops before that, the same call can be repeated."""
    app.check_readable()
    with editing(app.source) as draft:
        if name in draft.before.stores:
            raise Conflict(f"there is already a store named '{name}'", "Choose another name.")
        if values["kind"] == "directory":
            _check_disk(draft.before, values["path"], values.get("removable", False))
        if values.get("removable"):
            values["id"] = id_of_disk(values["path"]) or new_id()
        for recipient in values.get("escrow", ()):
            public_key(recipient)
        settings = _add_to_draft(draft, name, values, is_first)
        wanted = settings.stores[name]
        _check_key_file(draft.before, wanted)
        with closing(open_unchecked(app, name, wanted)) as store:
            had_archive = _inspect(app, store, wanted)
            if had_archive and (found := identity_file.read_identity(store)) and found.encryption:
                draft.set_store(name, values | other_keys(wanted, name, found))
                settings = draft.settings
                wanted = settings.stores[name]
            _test(store, place_of(wanted)[1], app.repo)
            key_created = bool(wanted.key_file and not had_archive and _create_key(wanted.key_file))
            if isinstance(wanted, Directory) and wanted.id and not id_of_disk(wanted.path):
                store.write(f"{IDS}/{wanted.id}", [], 0)
        with closing(app.open_store(name, wanted)) as store:
            findings = _set_up(
                Repository(app.catalog, {**app.repo.stores, name: store}, settings.policy), store, had_archive
            )
        draft.save()
    with app.catalog.writing() as tx:
        audit.add(tx, actor, "store_added", name, place_of(wanted)[1])
    signer = keys_of(wanted.encoding, name).signer if wanted.encoding and wanted.key_file else None
    return AddedStore(
        *(name, place_of(wanted)[1], str(draft.path), had_archive, wanted.key_file, key_created, signer),
        findings + _warnings(app, settings, name),
    )


def open_unchecked(app: App, name: str, settings: StoreSettings) -> Store:
    """Open a store without its encoding and, if it is removable, whichever disk is at its path."""
    if isinstance(settings, Directory):
        settings = replace(settings, removable=False)
    return app.open_store(name, replace(settings, compress=False, key_file=None))


def id_of_disk(folder: str) -> str | None:
    with suppress(OSError):
        return min(os.listdir(Path(folder) / IDS), default=None)
    return None


def _check_disk(settings: Settings, folder: str, is_removable: bool) -> None:
    if is_removable and lacks_its_disk(folder):
        raise UsageError(f"no disk is mounted at {show(folder)}", "Connect and mount the disk first.")
    disk = id_of_disk(folder)
    for name, store in settings.stores.items():
        if disk and isinstance(store, Directory) and store.id == disk:
            raise Conflict(
                f"this location is already the store '{name}', so it would not be a further copy",
                f"If its disk has a new mount point, change stores.{name}.path in the settings.",
            )


def _check_key_file(settings: Settings, wanted: StoreSettings) -> None:
    if not (key_file := wanted.key_file):
        return
    for name, path in key_files_of(settings.stores).items():
        if path == key_file and not os.path.exists(path):
            raise KeyUnusable(
                f"{show(path)} is the key file of the store '{name}', but it is missing",
                "Put that key back first, or choose another file for the new store's key.",
            )
    if isinstance(wanted, Directory) and wanted.removable:
        disk = mount_point_of(wanted.path)
        if disk == mount_point_of(key_file) and not Path(settings.deposit.work or "/").is_relative_to(disk):
            raise UsageError(
                f"the key file {show(key_file)} would be on the disk that it protects",
                "Whoever found the disk could read it. Choose a file on this machine.",
            )


def _add_to_draft(draft: SettingsDraft, name: str, values: dict[str, Any], is_first: bool) -> Settings:
    before = draft.before
    if is_first and (before.policy.cache or values.get("removable")):
        raise UsageError(
            "new data cannot go first to a removable store, or to any store while there is a cache"
        )
    draft.keep_default_store()
    draft.set_store(name, values)
    copies = [name, *before.policy.copies] if is_first else [*before.policy.copies, name]
    removable = {other for other, store in before.stores.items() if store.is_removable}
    draft.set_copies(
        sorted(copies, key=lambda one: values.get("removable", False) if one == name else one in removable)
    )
    after = draft.settings
    if name not in after.policy.copies or {**after.stores, name: None} != {**before.stores, name: None}:
        raise SettingsError(
            f"the store cannot be added to {show(str(draft.path))}, because the present stores or "
            "policy.copies are set somewhere else",
            "Move those settings into that file first. `longhold config` shows where each one comes from.",
        )
    return after


def _inspect(app: App, store: Store, wanted: StoreSettings) -> bool:
    """Return whether the location holds this archive. Raise if it holds anything else."""
    place = show(place_of(wanted)[1])
    if not (health := store.health()).up:
        if not health.is_absent:
            raise health.as_error()
        return False
    with app.catalog.reading() as tx:
        ours = journal.archive_id(tx)
    if not (declared := identity_file.read_declared(store)):
        if _has_other_files(store, wanted):
            raise Conflict(
                f"{place} is not empty, and a store must have its folder to itself",
                f"Choose a new folder, such as {place}/longhold.",
            )
        return False
    if declared.archive != ours:
        raise Conflict(
            f"{place} is a store of another archive",
            "Choose an empty location. To open that archive on this machine, run `longhold rebuild --from` "
            "with an empty home folder.",
        )
    if (found := (declared.compressed, bool(declared.signers))) != (wanted.compress, bool(wanted.key_file)):
        raise UsageError(
            f"{place} already has a copy of this archive, which is {identity_file.describe(*found)}",
            "Give the matching options --compress, --encrypt and --key-file, or choose an empty location.",
        )
    return True


def _has_other_files(store: Store, wanted: StoreSettings) -> bool:
    """A README of longhold alone does not count, because an earlier try may have left it."""
    with suppress(ObjectMissing):
        if b"longhold archive" not in store.read_all(README_KEY, 0, 100):
            return True
    if isinstance(wanted, Directory):
        own = (*_SYSTEM_FOLDERS, README_KEY, "parity")
        return any(
            name not in own and not name.startswith((".", "probe-")) for name in os.listdir(wanted.path)
        )
    with suppress(ObjectMissing):
        return bool(store.stat(IDENTITY_KEY))
    return any(store.list(RECORDS))


def _test(store: Store, place: str, repo: Repository) -> None:
    """Write, read and delete an object, and make sure that it does not appear in another store."""
    # No sweep knows this store yet. The key is the same in each try, so the next try removes what is left.
    key, content = f"probe-{hashlib.sha256(os.fsencode(place)).hexdigest()[:24]}", os.urandom(64)
    store.create()
    store.delete(key)
    store.write(key, [content], len(content))
    try:
        with suppress(Offline):
            if store.read_all(key) != content:
                raise StoreError(f"the store '{store.name}' gave back other bytes than were written to it")
        for other in repo.stores.values():
            if _has(other, key):
                raise Conflict(
                    f"this location is already the store '{other.name}', so it would not be a further copy",
                    "Choose another location.",
                )
    finally:
        store.delete(key)
    if _has(store, key):
        raise StoreError(f"the store '{store.name}' still has a test file that was deleted from it ({key})")


def _has(store: Store, key: str) -> bool:
    with suppress(ObjectMissing, StoreUnavailable):
        return bool(store.stat(key))
    return False


def _create_key(path: str) -> bool:
    try:
        create_key_file(Path(path))
    except FileExistsError:
        return False
    except OSError as error:
        raise UsageError(f"cannot create the key file {show(path)}: {error.strerror}") from error
    return True


def _set_up(repo: Repository, store: Store, had_archive: bool) -> list[Finding]:
    with repo.catalog.writing() as tx:
        held = totals.read(tx).of(store.name, "good", *BAD_STATES)
        if not (is_known := bool(held.number)):
            forget_store(tx, store.name)
        elif not had_archive:
            raise Conflict(
                f"the catalog lists copies in a store named '{store.name}', but this location does not have "
                "them",
                "Give the location of that store, or choose another name.",
            )
        store_states.set_retired(tx, store.name, False)
    if had_archive and not is_known:
        with repo.catalog.writing() as tx:
            copy_states.suspect_leftovers(tx, store.name)
    try:
        identity.prepare(repo, store)
    except (StoreAhead, Forked) as error:
        if not had_archive:
            raise
        reason = (
            f"the store '{store.name}' has changes that this home does not know. Stop any other machine that "
            "writes to it, and then bring those changes into the catalog (`longhold rebuild`)"
        )
        return [Finding("skipped", error.code, None, reason)]
    return []


def _warnings(app: App, settings: Settings, name: str) -> list[Finding]:
    found = []
    if text := same_device_warning(app.repo, settings, name):
        found.append(Finding("note", "same-device", None, text))
    if (key_file := settings.stores[name].key_file) and os.stat(key_file).st_mode & 0o077:
        text = f"other users may be able to read the key file. Protect it (`chmod 600 {show(key_file)}`)"
        found.append(Finding("note", "key-readable", None, text))
    return found
