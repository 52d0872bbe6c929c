"""Read the settings. Later sources win: defaults, the file, LONGHOLD_* variables."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import msgspec
from msgspec.inspect import DictType, ListType, StructType, type_info
from msgspec.structs import replace

from longhold.config.settings import (
    DEFAULT_STORE,
    DirectorySettings,
    PolicySettings,
    Settings,
    UploadSettings,
)
from longhold.errors import SettingsError
from longhold.names import show

FILE_NAME = "longhold.toml"
MAX_FILE_SIZE = 2**20

_CLAMD = re.compile(r"/[^\0]+|[^/\0]+:[0-9]{1,5}")

Key = tuple[str, ...]


def find_home(given: str | os.PathLike[str] | None) -> Path:
    if given := given or os.environ.get("LONGHOLD_HOME"):
        return Path(os.path.realpath(os.path.expanduser(given)))
    import platformdirs

    return Path(os.path.realpath(platformdirs.user_data_dir("longhold")))


def load_settings(
    home: Path, config: str | os.PathLike[str] | None = None, environ: Mapping[str, str] = os.environ
) -> Settings:
    config = config or environ.get("LONGHOLD_CONFIG")
    file = Path(config).absolute() if config else home / FILE_NAME
    values = _read(file) if config or os.path.lexists(file) else {}
    source = show(str(file))
    settings = _convert(values, source)
    for variable, key, value in _variables(environ):
        section = values
        for name in key[:-1]:
            section = section.setdefault(name, {})
        section[key[-1]] = value
        settings = _convert(values, variable)
    if settings.scan.clamd and not _CLAMD.fullmatch(settings.scan.clamd):
        raise SettingsError(f"{source}: scan.clamd: it must be a socket's absolute path, or HOST:PORT")
    settings = _with_stores(settings, home, file.parent, source)
    settings = _with_areas(settings, home, file.parent, source)
    return replace(settings, policy=_policy(settings, source))


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_SIZE + 1)
        if len(content) > MAX_FILE_SIZE:
            raise SettingsError(f"{show(str(file))} is larger than 1 MiB, the limit for settings")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the settings in {show(str(file))}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{show(str(file))} is not UTF-8", "Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{show(str(file))} is not valid TOML: {error}") from error


def _keys() -> Iterator[tuple[Key, bool]]:
    """Each fixed key, and whether it takes a list."""
    model = type_info(Settings)
    assert isinstance(model, StructType)
    for top in model.fields:
        if isinstance(top.type, StructType):
            for inner in top.type.fields:
                yield (top.name, inner.name), isinstance(inner.type, ListType)
        elif not isinstance(top.type, DictType):
            yield (top.name,), False


def _variables(environ: Mapping[str, str]) -> Iterator[tuple[str, Key, str | list[str]]]:
    for key, is_list in _keys():
        variable = "_".join(("longhold", *key)).upper()
        if value := environ.get(variable):
            yield variable, key, [part.strip() for part in value.split(",")] if is_list else value


def _convert(values: dict[str, Any], source: str) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at ")
        place = place.removeprefix("key in ").removeprefix("$").removeprefix(".").replace("[...]", ".NAME")
        if unknown := re.fullmatch("Object contains unknown field (.*)", problem, re.DOTALL):
            raise _unknown_key(f"{place}.{unknown[1]}".lstrip("."), source) from error
        problem = problem.removeprefix("Object ").replace("Invalid enum value", "Unknown value")
        raise SettingsError(
            f"{source}: {place}: {problem[0].lower()}{show(problem[1:])}",
            "docs/settings.md lists what each key takes.",
        ) from error


def _unknown_key(key: str, source: str) -> SettingsError:
    known = {".".join(parts[:length]) for parts, _ in _keys() for length in (1, 2)}
    known |= {"stores", "stores.NAME.kind", "stores.NAME.path", "uploads"}
    known |= {f"uploads.NAME.{name}" for name in UploadSettings.__struct_fields__}
    near = difflib.get_close_matches(key.lower().replace("name.", "NAME."), sorted(known), n=1)
    return SettingsError(f"{source}: unknown setting {show(key)}", f"Did you mean {near[0]}?" if near else "")


def _with_stores(settings: Settings, home: Path, folder: Path, source: str) -> Settings:
    """Give each store an absolute path; relative ones start at the folder of the settings file."""
    stores = {
        name: replace(store, path=os.path.realpath(folder / os.path.expanduser(store.path)))
        for name, store in settings.stores.items()
    } or {DEFAULT_STORE: DirectorySettings("directory", os.path.realpath(home / "store"))}
    for first, second in combinations(stores, 2):
        paths = stores[first].path, stores[second].path
        if os.path.commonpath(paths) in paths:
            raise SettingsError(
                f"{source}: stores.{first} and stores.{second} share a folder, so they are not two copies"
            )
    return replace(settings, stores=stores)


def _with_areas(settings: Settings, home: Path, folder: Path, source: str) -> Settings:
    """Give each folder of the deposit door an absolute path."""

    def place(given: str | None, default: str = "") -> str:
        return os.path.realpath(folder / os.path.expanduser(given) if given else home / default)

    uploads = {
        name: replace(upload, path=place(upload.path), receipts=place(upload.receipts))
        for name, upload in settings.uploads.items()
    } or {"default": UploadSettings(place(None, "upload"), place(None, "receipts"))}
    work, error = place(settings.deposit.work, "work"), place(settings.deposit.error, "error")
    download = place(settings.download.path, "download")

    # Whatever lies in an upload folder is taken in and then removed, and the purger empties the others.
    emptied = {f"uploads.{name}.path": upload.path for name, upload in uploads.items()}
    emptied |= {"deposit.work": work, "download.path": download}
    others = {f"uploads.{name}.receipts": upload.receipts for name, upload in uploads.items()}
    others |= {f"stores.{name}": store.path for name, store in settings.stores.items()}
    for key, path in emptied.items():
        for other, inner in (emptied | others | {"deposit.error": error, "the home": str(home)}).items():
            if other != key and os.path.commonpath((path, inner)) == path:
                raise SettingsError(f"{source}: {other} lies in {key}, which must be a folder of its own")
    return replace(
        settings,
        uploads=uploads,
        deposit=replace(settings.deposit, work=work, error=error),
        download=replace(settings.download, path=download),
    )


def _policy(settings: Settings, source: str) -> PolicySettings:
    policy = settings.policy
    if not policy.copies:
        policy = replace(policy, copies=[name for name in settings.stores if name not in policy.cache])
    for name in policy.stores:
        if name not in settings.stores:
            raise SettingsError(
                f"{source}: the policy names the store '{show(name)}', which is not defined",
                f"The stores are: {', '.join(settings.stores)}.",
            )
        if policy.stores.count(name) > 1:
            raise SettingsError(f"{source}: the policy names the store '{name}' twice")
    if not policy.copies:
        raise SettingsError(f"{source}: policy.copies needs at least one store that is not a cache")
    return policy
