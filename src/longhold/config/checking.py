"""Check the contents of a settings file against a model, and name the key that is wrong."""

import difflib
import re
from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from longhold.config.values import describe
from longhold.errors import SettingsError
from longhold.util.advice import did_you_mean
from longhold.util.names import show

# The path to a value, such as ("stores", "disk", "path"). A position in a list is a number.
Key = tuple[str | int, ...]

_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_SECRET = re.compile("pass|secret")


class Given(NamedTuple):
    """A value that some source gives for one of longhold's settings."""

    key: Key
    value: Any
    source: str


class Unused(NamedTuple):
    """A key or variable that was given and has no effect."""

    key: str
    reason: str


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{show(part)}" for part in key)[1:]


def leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield each innermost value with its key. A list of plain values counts as one value."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, (*key, name))
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for place, inner in enumerate(value):
            yield from leaves(inner, (*key, place))
    else:
        yield key, value


def closest(typed: str, names: Iterable[str], min_similarity: float) -> str | None:
    """Return the name that is most like a mistyped one, if any is similar enough."""
    folded = {name.casefold(): name for name in names}
    similar = difflib.get_close_matches(typed[:100].casefold(), folded, 1, min_similarity)
    return folded[similar[0]] if similar else None


class Checker:
    def __init__(self, source: str, manual: str, lenient: bool = False) -> None:
        """With `lenient`, an unknown key is added to `unknown`, unless it looks like a misspelling."""
        self.unknown: list[Key] = []
        self._source = source
        self._manual = manual
        self._lenient = lenient

    def check(self, value: Any, kind: Any, key: Key = ()) -> Any:
        """Return the given values, converted to the right types. Defaults are not filled in."""
        self._refuse_template(value, key)
        if isinstance(value, dict) and (tagged := _by_tag(kind)):
            return self._tagged(value, tagged, key)
        kind = _choice_for(value, kind)
        origin, arguments = get_origin(kind), get_args(kind)
        if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Struct):
            value = self._section(value, kind, key)
            for field in msgspec.structs.fields(kind):
                if field.required and field.name not in value:
                    raise self.fault((*key, field.name), "this setting is required, but it is missing")
            self._convert(value, kind, key)
            return value
        if isinstance(value, dict) and origin is dict:
            names = {name: self._name(name, arguments[0], key) for name in value}
            return {names[name]: self.check(item, arguments[1], (*key, name)) for name, item in value.items()}
        if isinstance(value, list) and origin is list:
            return [self.check(item, arguments[0], (*key, place)) for place, item in enumerate(value)]
        if isinstance(value, str) and origin is Literal:
            value = next((item for item in arguments if item.casefold() == value.casefold()), value)
            if value not in arguments:
                problem = f"'{show(value)}' is not one of {', '.join(arguments)}"
                raise self.fault(key, problem, did_you_mean(value, arguments) or None)
        return self._convert(value, kind, key)

    def fault(self, key: Key, problem: str, hint: str | None = None) -> SettingsError:
        place = ": ".join(filter(None, (self._source, dotted(key))))
        hint = f"See {self._manual} for the allowed values." if hint is None else hint
        return SettingsError(f"{place}: {problem}", hint)

    def _tagged(self, values: dict[str, Any], kinds: dict[str, type[Struct]], key: Key) -> dict[str, Any]:
        """Check a section whose other keys depend on its `kind`."""
        if "kind" not in values:
            raise self.fault((*key, "kind"), f"this setting is missing. Set it to one of {', '.join(kinds)}")
        tag = self.check(values["kind"], Literal[tuple(kinds)], (*key, "kind"))
        rest = {name: value for name, value in values.items() if name != "kind"}
        return {"kind": tag, **self.check(rest, kinds[tag], key)}

    def _section(self, values: dict[str, Any], kind: type[Struct], key: Key) -> dict[str, Any]:
        kinds = {field.name: field.type for field in msgspec.structs.fields(kind)}
        for name in values:
            if name not in kinds:
                self._unknown(name, list(kinds), key)
        return {
            name: self.check(value, kinds[name], (*key, name))
            for name, value in values.items()
            if name in kinds and value is not None
        }

    def _name(self, name: str, kind: Any, key: Key) -> Any:
        if get_origin(kind) is Literal and name not in get_args(kind):
            self._unknown(name, list(get_args(kind)), key)
        return self._convert(name, kind, (*key, name))

    def _unknown(self, name: str, known: list[str], key: Key) -> None:
        near = closest(name, known, 0.85 if self._lenient else 0.6)
        if self._lenient and not near:
            self.unknown.append((*key, name))
            return
        hint = f"Did you mean {dotted((*key, near))}?" if near else f"See {self._manual} for all settings."
        raise SettingsError(f"{self._source}: unknown setting {dotted((*key, name))}", hint)

    def _refuse_template(self, value: Any, key: Key) -> None:
        if isinstance(value, list):
            for place, inner in enumerate(value):
                if isinstance(inner, str):
                    self._refuse_template(inner, (*key, place))
        elif isinstance(value, str):
            # A password may hold any characters.
            find = _TEMPLATE.fullmatch if _SECRET.search(dotted(key[-1:])) else _TEMPLATE.search
            if find(value):
                raise self.fault(
                    key,
                    "the value contains a {{ template }} placeholder",
                    "Replace the placeholder with the real value.",
                )

    def _convert(self, value: Any, kind: Any, key: Key) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except (msgspec.ValidationError, UnicodeError):
            # The value is not quoted, because it may be a password.
            raise self.fault(key, f"expected {describe(kind)}") from None


def _by_tag(kind: Any) -> dict[str, type[Struct]]:
    choices = get_args(kind) if get_origin(kind) is UnionType else ()
    configs = ((getattr(choice, "__struct_config__", None), choice) for choice in choices)
    return {config.tag: choice for config, choice in configs if config and config.tag}


def _choice_for(value: Any, kind: Any) -> Any:
    """Return the member of a union type that fits the value, which may be optional or a list."""
    if get_origin(kind) not in (Union, UnionType):
        return kind
    choices = [choice for choice in get_args(kind) if choice is not NoneType]
    return next(
        (choice for choice in choices if (get_origin(choice) is list) == isinstance(value, list)), choices[0]
    )
