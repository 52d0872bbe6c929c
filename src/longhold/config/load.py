"""Read the settings. Later sources win: defaults, longhold.toml, NLDS's file, LONGHOLD_* variables, flags."""

import hashlib
import json
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import platformdirs
from msgspec.structs import astuple, replace

from longhold.config import urls
from longhold.config.checking import Checker, Given, Key, Unused, dotted, leaves
from longhold.config.places import with_places
from longhold.config.routing import QUEUES
from longhold.config.settings import Settings
from longhold.config.variables import KOALA, koala_variables, own_variables
from longhold.errors import SettingsError
from longhold.util.names import show

FILE_NAME = "longhold.toml"

_FLAG_SOURCE = "given as an option"
_CLAMD = re.compile(r"/[^\0]+|[^/\0]+:[0-9]{1,5}")


class InForce(NamedTuple):
    key: str
    value: Any
    source: str


class Source(msgspec.Struct):
    """Everything that is needed to read the same settings again."""

    home: str
    config: str | None
    environ: dict[str, str]
    flags: dict[str, Any]
    digests: dict[str, str]  # The digest of each settings file, by path, taken before it was read.


class Configuration(NamedTuple):
    settings: Settings
    sources: dict[Key, str]
    unused: list[Unused]
    source: Source

    def in_force(self) -> Iterator[InForce]:
        """Yield every setting with its value and its source. Passwords are masked."""
        for key, value in leaves(msgspec.to_builtins(self.settings)):
            if value is not None or key in self.sources or key[0] not in ("roles", "logs"):
                shown = urls.masked(value) if key[-1] == "url" and value else value
                shown = "***" if value and str(key[-1]).endswith(("password", "secret", "_key")) else shown
                yield InForce(dotted(key), shown, self.sources.get(key, "default"))


def find_home(given: str | os.PathLike[str] | None) -> Path:
    if given := given or os.environ.get("LONGHOLD_HOME"):
        return Path(os.path.realpath(os.path.expanduser(given)))
    return Path(os.path.realpath(platformdirs.user_data_dir("longhold")))


def load_configuration(
    home: Path,
    config: str | os.PathLike[str] | None = None,
    environ: Mapping[str, str] = os.environ,
    flags: Mapping[str, Any] | None = None,
    draft: str | None = None,
) -> Configuration:
    """Read and check the settings. `flags` holds values by dotted key, such as "jobs.workers".

    A `draft` takes the place of the TOML file's text.
    """
    source = _source_of(home, config := config or environ.get("LONGHOLD_CONFIG"), environ, flags or {})
    toml, found = _from_files(home, config, draft)
    found += [*koala_variables(environ), *own_variables(environ), *_from_flags(flags or {})]
    given = {item.key: item for item in found if isinstance(item, Given)}
    settings = msgspec.convert(_nested(given), Settings)
    for item in given.values():
        if problem := _fault_of(item, settings):
            raise SettingsError(f"{item.source}: {dotted(item.key)}: {problem}")
    if config:  # The file may hold passwords, so accounts must not be able to read it.
        closed = [*settings.files.closed, os.path.abspath(config)]
        settings = replace(settings, files=replace(settings.files, closed=closed))
    try:
        settings = with_places(settings, home, toml.parent, show(str(toml)))
    except UnicodeEncodeError as error:
        problem = (
            f"the path {error.object!a} in the settings has characters that this locale does not support"
        )
        raise SettingsError(problem, "Set the environment variable LANG=C.UTF-8.") from None
    return Configuration(
        settings,
        {key: item.source for key, item in given.items()},
        [item for item in found if isinstance(item, Unused)],
        source,
    )


def digests_of(paths: Iterable[str]) -> dict[str, str]:
    """Return each file's digest, or "" for a file that is missing, empty or unreadable."""
    digests = dict.fromkeys(paths, "")
    for path in filter(os.path.isfile, digests):
        with suppress(OSError), open(path, "rb") as file:
            if content := file.read(MAX_FILE_SIZE + 1):
                digests[path] = hashlib.sha256(content).hexdigest()
    return digests


def _source_of(
    home: Path, config: str | os.PathLike[str] | None, environ: Mapping[str, str], flags: Mapping[str, Any]
) -> Source:
    named = str(Path(config).absolute()) if config else None
    paths = [str(home / FILE_NAME), *filter(None, [named])]
    if named and not os.path.isfile(named):  # A pipe can be read only once.
        paths = []
    ours = {name: value for name, value in environ.items() if name.startswith("LONGHOLD_") or name in KOALA}
    return Source(str(home), named, ours, dict(flags), digests_of(paths))


def _from_files(
    home: Path, config: str | os.PathLike[str] | None, draft: str | None
) -> tuple[Path, list[Given | Unused]]:
    """Return the path of the TOML file, to whose folder paths are relative, and the values that were read."""
    own, found = home / FILE_NAME, []
    if config:
        file = Path(config).absolute()
        if not is_nlds(file, text := read_text(file)):
            return file, _from_toml(text if draft is None else draft, file)
    # NLDS's file has no setting for Redis, so the home's longhold.toml is still read. If that file names
    # stores, they replace NLDS's.
    if draft is None:
        draft = read_text(own) if os.path.lexists(own) else ""
    ours = _from_toml(draft, own)
    has_stores = any(item.key[0] == "stores" for item in ours)
    if config:
        found = _from_nlds(text, file, has_stores)
    return own, ours + found


def _from_toml(text: str, file: Path) -> list[Given | Unused]:
    source = show(str(file))
    values = Checker(source, "docs/settings.md").check(parse_toml(text, source), Settings)
    return [Given(key, value, source) for key, value in leaves(values)]


def _from_flags(flags: Mapping[str, Any]) -> list[Given]:
    given = [Given(tuple(key.split(".")), value, _FLAG_SOURCE) for key, value in flags.items()]
    Checker(_FLAG_SOURCE, "docs/settings.md").check(_nested({item.key: item for item in given}), Settings)
    return given


def _from_nlds(text: str, file: Path, has_stores: bool) -> list[Given | Unused]:
    from longhold.config.nlds import Translation  # Imported late, because few commands need it.

    source = show(str(file))
    translation = Translation(parse_json(text, source), source, has_stores)
    return [*translation.given, *translation.unused]


def _nested(given: Mapping[Key, Given]) -> dict[Any, Any]:
    values: dict[Any, Any] = {}
    for key, item in given.items():
        section = values
        for name in key[:-1]:
            section = section.setdefault(name, {})
        section[key[-1]] = item.value
    return values


def _fault_of(given: Given, settings: Settings) -> str | None:
    """Return what is wrong with a value, for the rules that its type cannot express."""
    match given.key:
        case (str(service), "url") if service in urls.SCHEMES:
            return urls.fault_of(given.value, service)
        case ("ldap", "url") if bool(settings.ldap.user_dn) == bool(settings.ldap.base):
            return "you must also set either ldap.user_dn or ldap.base, but not both"
        case ("jasmin", _) if not all(astuple(settings.jasmin)):
            return "you must set all of jasmin.introspect_url, jasmin.profile_url and jasmin.services_url"
        case ("mail", "host") if not settings.mail.sender:
            return "you must also set mail.sender, the address from which mail is sent"
        case ("mail", "host") if given.value.count(":") == 1:
            return "the host name must not include a port. Set the port in mail.port"
        case ("mail", "to") if given.value and not settings.mail.host:
            return "you must also set mail.host, the name of the mail server"
        case ("mail", "user" | "password") if not (settings.mail.user and settings.mail.password):
            return "you must set both mail.user and mail.password, or neither"
        case ("mail", "user" | "password") if not given.value.isascii():
            return "the value may contain only ASCII characters"
        case ("mail", "password") if settings.mail.security == "none":
            return "longhold never sends a password unencrypted. Set mail.security to starttls or tls"
        case ("scan", "clamd") if not _CLAMD.fullmatch(given.value):
            return "the value must be the absolute path of clamd's socket, or HOST:PORT"
        case ("roles", _, "queue") if [settings.queue_of(role) for role in QUEUES].count(given.value) > 1:
            return "another role already uses this queue. Choose a different name"
        case ("logging", "format") | ("logs", _, "format"):
            sample = logging.makeLogRecord({"role": "", "host": "", "levelno": 0})
            try:
                logging.Formatter(given.value).format(sample)
            except (ValueError, TypeError) as error:
                return f"the value is not a valid format for Python's logging module: {show(str(error))}"
    return None


MAX_FILE_SIZE = 2**20
MAX_KEY_PARTS = 32  # tomllib's time and memory grow with the square of a key's length.

_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""
)
_STRING_OR_TEMPLATE = re.compile(r'"(?:[^"\\]|\\.)*+"?|(\{\{[^{}"\\\n]*\}\})', re.DOTALL)


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_SIZE + 1)
        if len(content) > MAX_FILE_SIZE:
            raise SettingsError(
                f"{show(str(file))} is larger than 1 MiB, which is the limit for a settings file"
            )
        return content.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"cannot read the settings file {show(str(file))}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise SettingsError(
            f"{show(str(file))} is not UTF-8 text", "Save the file with the encoding UTF-8."
        ) from None


def is_nlds(file: Path, text: str) -> bool:
    return file.name == "server_config" or file.suffix == ".json" or text.lstrip().startswith("{")


def parse_toml(text: str, source: str) -> dict[str, Any]:
    if found := _LONG_KEY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise SettingsError(
            f"{source}: line {line} has a name with more than {MAX_KEY_PARTS} parts separated by dots"
        )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{source} is not valid TOML: {error}") from None


def parse_json(text: str, source: str) -> Any:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in pairs:
            if values.setdefault(name, value) != value:
                raise SettingsError(
                    f"{source}: the key {show(name)} appears twice in one section, with different values"
                )
        return values

    # Put quotes around a bare {{ template }}, so that it parses and the later check can name its key.
    text = _STRING_OR_TEMPLATE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    try:
        return json.loads(text, object_pairs_hook=without_conflicts)
    except (ValueError, RecursionError) as error:
        hint = "JSON does not allow comments, or a comma before a closing bracket."
        raise SettingsError(f"{source} is not valid JSON: {error}", hint) from None
