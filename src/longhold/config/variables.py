"""Settings in the environment: longhold's own variables, and koala's."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_origin

import msgspec
from msgspec import Struct
from msgspec.inspect import ListType, type_info

from longhold.config.checking import Checker, Given, Key, Unused, closest
from longhold.config.settings import Settings

_PREFIX = "LONGHOLD_"
_LTP, _LTP_KINDS = "LTP_IMPLEMENTATION", {"NFSHSMClient": "hsm", "TSMClient": "tsm"}

_KOALA_KEYS: dict[str, Key] = {
    "LOADER_CIRCUIT_BREAKER_ENABLED": ("breaker", "enabled"),
    "LOADER_CIRCUIT_BREAKER_EXCEPTION_TYPE_MAX_FAILED_COUNT": ("breaker", "max_errors"),
    "LOADER_CIRCUIT_BREAKER_EXCEPTION_TYPE_EXPIRATION_IN_SEC": ("breaker", "window_seconds"),
    "LOADER_LTP_DOWN_FAILFAST_ENABLED": ("outage", "fail_fast"),
    "STATS_AUTORECOVERY_ENABLED": ("outage", "auto_resume"),
    "STATS_AUTORECOVERY_MIN_HEALTHY_CHECKS": ("outage", "healthy_checks"),
    "STATS_HEALTH_CHECK_INTERVAL": ("stats", "health_cycles"),
}
KOALA = (_LTP, *_KOALA_KEYS)
_OTHER_VARIABLES = (
    "LONGHOLD_HOME",
    "LONGHOLD_CONFIG",
    "LONGHOLD_DEBUG",
    "LONGHOLD_COPY_URL",
    "LONGHOLD_URL",
    "LONGHOLD_TOKEN",
)


def koala_variables(environ: Mapping[str, str]) -> Iterator[Given]:
    if value := environ.get(_LTP, "").strip():
        client = Checker(_LTP, "docs/guides/from-koala.md").check(value, Literal[tuple(_LTP_KINDS)])
        yield Given(("policy", "kind"), _LTP_KINDS[client], _LTP)
    kinds = dict(_keys(Settings))
    for name, key in _KOALA_KEYS.items():
        if value := environ.get(name, "").strip():
            yield Given(key, Checker(name, "docs/guides/from-koala.md").check(value, kinds[key]), name)


def own_variables(environ: Mapping[str, str]) -> Iterator[Given | Unused]:
    keys = {variable_of(key): (key, kind) for key, kind in _keys(Settings)}
    for name in sorted(environ):
        if name in keys and (value := environ[name]):
            key, kind = keys[name]
            is_list = isinstance(type_info(kind), ListType)
            given = [part.strip() for part in value.split(",")] if is_list else value
            yield Given(key, Checker(name, "docs/settings.md").check(given, kind, key), name)
        elif name.startswith(_PREFIX) and name not in keys and name not in _OTHER_VARIABLES:
            yield Unused(name, _why_unknown(name, [*keys, *_OTHER_VARIABLES]))


def variable_of(key: Key) -> str:
    return _PREFIX + "_".join(map(str, key)).upper()


def _why_unknown(name: str, known: list[str]) -> str:
    # The prefix is left out of the comparison, because it would make all names look similar.
    typed = name.removeprefix(_PREFIX)
    if (section := typed.partition("_")[0].lower()) in ("stores", "roles", "uploads", "logs"):
        return f"the settings in [{section}.NAME] can only be set in the settings file"
    similar = closest(typed, (variable.removeprefix(_PREFIX) for variable in known), 0.7)
    return "longhold does not know this variable" + (f". Did you mean {_PREFIX}{similar}?" if similar else "")


def _keys(section: type[Struct], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Struct):
            yield from _keys(field.type, (*above, field.name))
        elif get_origin(field.type) is not dict:
            yield (*above, field.name), field.type
