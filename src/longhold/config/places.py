"""Make every path in the settings absolute, and check that the paths do not overlap."""

import os
from functools import partial
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from longhold.config.policy import with_stores
from longhold.config.settings import Settings, UploadSettings
from longhold.config.stores import folders_of, place_of
from longhold.errors import SettingsError
from longhold.util.names import show


def with_places(settings: Settings, home: Path, folder: Path, source: str) -> Settings:
    """Return the settings with absolute paths. Relative paths start at `folder`, the settings file's."""
    settings = with_stores(settings, home, partial(_real, folder), source)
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
        "the home": str(home),
        "backup.path": settings.backup.path or str(home),
        **{key: place for key, place in shared_places(settings, None).items() if place.startswith("/")},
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
            raise SettingsError(f"the root {show(root)} lies in {key}, which is closed to accounts")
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
    others |= {"deposit.error": error, "backup.path": backups, "the home": str(home)}
    for key, path in emptied.items():
        for other, inner in (emptied | others).items():
            if other != key and os.path.commonpath((path, inner)) == path:
                raise SettingsError(f"{source}: {other} lies in {key}, which must be a folder of its own")
    return replace(
        settings,
        uploads=uploads,
        deposit=replace(settings.deposit, work=work, error=error),
        download=replace(settings.download, path=download),
        backup=replace(settings.backup, path=backups),
    )
