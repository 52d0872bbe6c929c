"""Complete the settings: make every path absolute, define the stores, and check the storage policy."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations, product
from pathlib import Path

from msgspec.structs import replace

from longhold.config.deposit import UploadSettings
from longhold.config.settings import DEFAULT_STORE, PolicySettings, Settings
from longhold.config.stores import (
    S3,
    Directory,
    Hsm,
    Rclone,
    StoreSettings,
    Tsm,
    folders_of,
    key_files_of,
    kind_of,
    place_of,
)
from longhold.errors import SettingsError
from longhold.util.advice import did_you_mean
from longhold.util.names import show


def with_places(settings: Settings, home: Path, folder: Path, source: str) -> Settings:
    """Return the settings with absolute paths. Relative paths start at `folder`, the settings file's."""
    settings = _with_stores(settings, home, partial(_real, folder), source)
    settings = _with_areas(settings, home, folder, source)
    settings = _with_roots(_with_log_files(settings, folder), home, folder)
    if ca_file := settings.sign_in.ca_file:
        settings = replace(settings, sign_in=replace(settings.sign_in, ca_file=_real(folder, ca_file)))
    if ca_file := settings.mail.ca_file:
        settings = replace(settings, mail=replace(settings.mail, ca_file=_real(folder, ca_file)))
    return settings


def own_places(settings: Settings, home: Path) -> dict[str, str]:
    """Return longhold's own folders and files, by settings key. No account may access them."""
    logs = (
        path + ending
        for own in map(settings.logging_of, ("", *settings.logs))
        for path in own.files or ()
        for ending in ("", *(f".{number}" for number in range(1, min(own.backup_count, 1000) + 1)))
    )
    return {
        "the archive's home folder": str(home),
        "backup.path": settings.backup.path or str(home),
        **{key: place for key, place in shared_places(settings, None).items() if place.startswith("/")},
        **{f"stores.{name}.key_file": path for name, path in key_files_of(settings.stores).items()},
        **{f"uploads.{name}.receipts": upload.receipts for name, upload in settings.uploads.items()},
        **{f"the log {path}": os.path.realpath(path) for path in logs},
        **{f"files.closed[{place}]": path for place, path in enumerate(settings.files.closed)},
    }


def shared_places(settings: Settings, roles: list[str] | None) -> dict[str, str]:
    """Return the paths, by settings key, that these roles (or all) must share with every other process."""
    places = {name: place_of(store) for name, store in settings.stores.items()}
    stores = {f"stores.{name}.{key}": place for name, (key, place) in places.items()}
    uploads = {f"uploads.{name}.path": upload.path for name, upload in settings.uploads.items()}
    areas = {"deposit.work": settings.deposit.work or "", "deposit.error": settings.deposit.error or ""}
    download = {"download.path": settings.download.path or ""}
    by_role = {
        "scheduler": uploads,
        "loader": stores | areas,
        "retriever": stores | download,
        "purger": stores | areas | download,
        "logger": {},
        "web": stores | download | {"deposit.work": areas["deposit.work"]},
    }
    return {key: path for role in roles or by_role for key, path in by_role.get(role, stores).items()}


def _real(folder: Path, given: str) -> str:
    return os.path.realpath(folder / os.path.expanduser(given))


def _with_roots(settings: Settings, home: Path, folder: Path) -> Settings:
    roots, closed = (
        [_real(folder, path) for path in paths] for paths in (settings.files.roots, settings.files.closed)
    )
    settings = replace(settings, files=replace(settings.files, roots=roots, closed=closed))
    for root, (key, place) in product(roots, own_places(settings, home).items()):
        if os.path.commonpath((root, place)) == place:
            raise SettingsError(
                f"the folder {show(root)} in files.roots is inside {key}, which is closed to accounts",
                "Choose a different folder for users' files.",
            )
    return settings


def _with_log_files(settings: Settings, folder: Path) -> Settings:
    def places(files: list[str] | None) -> list[str] | None:
        return files and [os.path.abspath(folder / os.path.expanduser(file)) for file in files]

    return replace(
        settings,
        logging=replace(settings.logging, files=places(settings.logging.files)),
        logs={name: replace(own, files=places(own.files)) for name, own in settings.logs.items()},
    )


def _with_areas(settings: Settings, home: Path, folder: Path, source: str) -> Settings:
    def place(given: str | None, default: str = "") -> str:
        return _real(folder, given) if given else _real(home, default)

    uploads = {
        name: replace(upload, path=place(upload.path), receipts=place(upload.receipts))
        for name, upload in settings.uploads.items()
    } or {"default": UploadSettings(place(None, "upload"), place(None, "receipts"))}
    work, error = place(settings.deposit.work, "work"), place(settings.deposit.error, "error")
    download, backups = place(settings.download.path, "download"), place(settings.backup.path, "backups")

    # longhold ingests and removes whatever is in an upload folder, and the purger empties the other two.
    emptied = {f"uploads.{name}.path": upload.path for name, upload in uploads.items()}
    emptied |= {"deposit.work": work, "download.path": download}
    others = {f"uploads.{name}.receipts": upload.receipts for name, upload in uploads.items()}
    others |= {f"stores.{name}": path for name, path in folders_of(settings.stores).items()}
    others |= {f"stores.{name}.key_file": path for name, path in key_files_of(settings.stores).items()}
    others |= {"deposit.error": error, "backup.path": backups, "the archive's home folder": str(home)}
    for key, path in emptied.items():
        for other, inner in (emptied | others).items():
            if other != key and os.path.commonpath((path, inner)) == path:
                raise SettingsError(
                    f"{source}: {other} is inside {key}, but longhold removes files from that folder",
                    f"Set {key} to a folder that is used for nothing else.",
                )
    return replace(
        settings,
        uploads=uploads,
        deposit=replace(settings.deposit, work=work, error=error),
        download=replace(settings.download, path=download),
        backup=replace(settings.backup, path=backups),
    )


def _with_stores(settings: Settings, home: Path, absolute: Callable[[str], str], source: str) -> Settings:
    stores = {name: _with_absolute_paths(store, absolute) for name, store in settings.stores.items()}
    policy = settings.policy
    if policy.kind == "tsm" and not any(isinstance(store, Tsm) for store in stores.values()):
        stores.setdefault("tsm", Tsm())
    if not stores or DEFAULT_STORE in policy.stores + policy.drain:
        stores = {DEFAULT_STORE: Directory(os.path.realpath(home / "store")), **stores}
    for first, second in combinations(stores, 2):
        location, longer = sorted(place_of(stores[name])[1].rstrip("/") + "/" for name in (first, second))
        disks = [
            one.id for name in (first, second) if isinstance(one := stores[name], Directory) and one.removable
        ]
        if len(disks) == 2 and disks[0] and disks[0] == disks[1]:
            raise SettingsError(
                f"{source}: stores.{first} and stores.{second} have the same id, so they are one disk",
                f"If the disk has a new mount point, change stores.{first}.path instead of adding a store.",
            )
        if (
            longer.startswith(location) and len({*disks} - {None}) < 2
        ):  # Two disks may take turns at one path.
            raise SettingsError(
                f"{source}: stores.{first} and stores.{second} share a folder, so they are not two copies",
                "Give each store its own location, and do not put one store inside another.",
            )
    if not policy.copies:
        free = (name for name in stores if name not in policy.cache + policy.drain)
        policy = replace(
            policy, copies=[location for location in free if policy.kind in (None, kind_of(stores[location]))]
        )
    _check_policy(policy, stores, source)
    policy = replace(policy, copies=sorted(policy.copies, key=lambda name: stores[name].is_removable))
    _check_uses(policy, stores, source)
    _require_defined("audit.store_days", settings.audit.store_days, stores, source)
    return replace(settings, stores=stores, policy=policy)


def _with_absolute_paths(store: StoreSettings, absolute: Callable[[str], str]) -> StoreSettings:
    if store.key_file:
        store = replace(store, key_file=absolute(store.key_file))
    match store:
        case Directory():
            return replace(store, path=absolute(store.path))
        case Hsm():
            return replace(store, path=absolute(store.path), mount=absolute(store.mount))
        case S3() if store.ca_file:
            return replace(store, ca_file=absolute(store.ca_file))
        case Rclone() if store.config_file:
            return replace(store, config_file=absolute(store.config_file))
    return store


def _require_defined(key: str, names: Iterable[str], stores: dict[str, StoreSettings], source: str) -> None:
    for name in names:
        if name not in stores:
            raise SettingsError(
                f"{source}: {key} names the store '{show(name)}', which is not defined",
                f"{did_you_mean(name, stores)} The defined stores are: {', '.join(stores)}.".lstrip(),
            )


def _check_policy(policy: PolicySettings, stores: dict[str, StoreSettings], source: str) -> None:
    def fault(problem: str, hint: str) -> SettingsError:
        return SettingsError(f"{source}: {problem}", hint)

    for key in ("cache", "copies", "drain", "wait_for"):
        _require_defined(f"policy.{key}", getattr(policy, key), stores, source)
    for name in (named := policy.stores + policy.drain):
        if named.count(name) > 1:
            raise fault(
                f"the copy policy names the store '{name}' twice",
                "List each store only once, in policy.copies, policy.cache or policy.drain.",
            )
    if policy.kind and not any(kind_of(stores[name]) == policy.kind for name in policy.copies):
        raise fault(
            f"policy.kind (or LTP_IMPLEMENTATION) asks for a permanent store of the kind {policy.kind}, "
            "but there is none",
            "Define such a store, as docs/stores.md describes.",
        )
    if not policy.copies:
        raise fault(
            "no store is left to keep a permanent copy",
            "Define at least one store that is in neither policy.cache nor policy.drain.",
        )
    if name := next((name for name in policy.wait_for if name not in policy.copies), ""):
        raise fault(
            f"policy.wait_for names the store '{name}', which is not in policy.copies",
            "Add the store to policy.copies, or remove it from policy.wait_for.",
        )
    if name := next((name for name in policy.cache if stores[name].has_tape), ""):
        raise fault(
            f"the store '{name}' keeps its data on tape, so it cannot be a cache",
            "Remove the store from policy.cache.",
        )
    if policy.evict_to > policy.evict_above:
        raise fault(
            f"policy.evict_to ({policy.evict_to}) is higher than policy.evict_above ({policy.evict_above})",
            "Lower policy.evict_to, or raise policy.evict_above.",
        )
    for name, store in stores.items():
        if isinstance(store, Hsm) and os.path.commonpath((store.mount, store.path)) != store.mount:
            raise fault(
                f"stores.{name}.path is not inside stores.{name}.mount",
                "Set mount to the mount point of the file system that contains the store's folder.",
            )


def _check_uses(policy: PolicySettings, stores: dict[str, StoreSettings], source: str) -> None:
    """Check that removable and encrypted stores are used in ways that suit them."""
    if policy.min_copies and policy.min_copies > len(policy.copies):
        raise SettingsError(
            f"{source}: policy.min_copies is {policy.min_copies}, but the number of permanent stores is "
            f"{len(policy.copies)}",
            "Lower policy.min_copies, or add a store.",
        )
    for name in policy.cache + policy.wait_for:
        if stores[name].is_removable:
            raise SettingsError(
                f"{source}: the store '{name}' is removable, so a put must not depend on it",
                "Remove the store from policy.cache and policy.wait_for.",
            )
    if (first := stores[policy.stores[0]]).has_tape and first.encoding:
        raise SettingsError(
            f"{source}: new data cannot be written directly to the store '{policy.stores[0]}', because it is "
            "on tape and is encrypted or compressed",
            "Define a store on disk, and name it in policy.cache or first in policy.copies.",
        )
    for name, store in stores.items():
        if (store.escrow or store.signers) and not store.key_file:
            raise SettingsError(
                f"{source}: stores.{name} has escrow or signers, but no key_file, so it would not be "
                "encrypted",
                f"Set stores.{name}.key_file.",
            )
    for key_file, (name, folder) in product(key_files_of(stores).values(), folders_of(stores).items()):
        if os.path.commonpath((key_file, folder)) == folder:
            raise SettingsError(
                f"{source}: the key file {show(key_file)} is inside the store '{name}'",
                "Keep the key outside every store.",
            )
