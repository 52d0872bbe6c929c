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
from msgspec.inspect import ListType, StructType, type_info
from msgspec.structs import replace

from longhold.config.settings import DEFAULT_STORE, DirectorySettings, PolicySettings, Settings
from longhold.errors import SettingsError
from longhold.names import show

FILE_NAME = "longhold.toml"
MAX_FILE_SIZE = 2**20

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
    settings = _with_stores(settings, home, file.parent, source)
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
        elif top.name != "stores":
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
        problem = problem.removeprefix("Object ")
        raise SettingsError(f"{source}: {place}: {problem[0].lower()}{show(problem[1:])}") from error


def _unknown_key(key: str, source: str) -> SettingsError:
    known = {".".join(parts[:length]) for parts, _ in _keys() for length in (1, 2)}
    known |= {"stores", "stores.NAME.kind", "stores.NAME.path"}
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
