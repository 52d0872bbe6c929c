"""The list of settings, from the settings model and the docstrings of its fields."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, get_args, get_origin

from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo, fields

from docgen.markup import from_plain, paragraphs, table
from longhold.config.settings import Settings
from longhold.config.values import describe
from longhold.config.variables import variable_of

_HEADINGS = "Setting", "Default", "Description"
_BYTE_UNITS = {"TiB": 2**40, "GiB": 2**30, "GB": 10**9, "MiB": 2**20}


def blocks() -> Iterator[str]:
    sections = {field.name: field.type for field in fields(Settings) if field.name != "user"}
    yield "## user"
    yield "Write this setting at the top of the file, before the first section."
    yield table(_HEADINGS, [_row(Settings, field, ()) for field in fields(Settings) if field.name == "user"])
    for name, kind in sections.items():
        yield f"## {name}"
        if name == "stores":
            yield from _stores(*get_args(kind))
        elif get_origin(kind) is dict:
            names, section = get_args(kind)
            yield from paragraphs(section.__doc__)
            yield _named_section(name, names)
            yield _table(section, (name, "NAME"))
        else:
            yield from paragraphs(kind.__doc__)
            yield _table(kind, (name,))
            if name == "formats":
                yield from _kinds(("formats", "validators"), *get_args(kind.__annotations__["validators"]))


def _stores(names: object, kinds: object) -> Iterator[str]:
    yield (
        "A store is a place where longhold keeps archived data. If you define no store, longhold uses one "
        "named `disk`, in the folder `store/` in the home folder. That store also exists whenever the copy "
        "policy names it. [Kinds of store](stores.md) lists what each kind requires."
    )
    yield from _kinds(("stores",), names, kinds)


def _kinds(key: tuple[str, ...], names: object, kinds: object) -> Iterator[str]:
    heading = _named_section(".".join(key), names)
    yield f"{heading} The key `kind` is required, and decides which other keys apply."
    for kind in get_args(kinds):
        yield f"### {kind.__struct_config__.tag}"
        yield from paragraphs(f'{kind.__doc__} Select it with `kind = "{kind.__struct_config__.tag}"`.')
        yield _table(kind, (*key, "NAME"))


def _named_section(name: str, names: object) -> str:
    choice = (
        describe(names).replace('"', "`") if get_origin(names) is Literal else from_plain(describe(names))
    )
    return f"The section's heading is `[{name}.NAME]`, where NAME is {choice}."


def _table(section: type[Struct], above: tuple[str, ...]) -> str:
    return table(_HEADINGS, (_row(section, field, above) for field in fields(section)))


def _row(section: type[Struct], field: FieldInfo, above: tuple[str, ...]) -> tuple[str, str, str]:
    key = (*above, field.name)
    description, _, default = _docstring(section, field.name).partition(" Default: ")
    description += f"<br>Type: {from_plain(describe(field.type)).replace(' that is not empty', '')}."
    if "NAME" not in key and get_origin(field.type) is not dict:
        description += f"<br>Variable: `{variable_of(key)}`"
    default = default[0].upper() + default[1:-1] if default else _default(field)
    return f"`{'.'.join(key)}`", default, description


def _default(field: FieldInfo) -> str:
    if field.required:
        return "None; you must set it"
    value = field.default_factory() if field.default is NODEFAULT else field.default
    if value is None:
        return "Not set"
    if field.name.endswith("bytes"):
        for unit, size in _BYTE_UNITS.items():
            if value and value % size == 0:
                return f"`{value}` ({value // size} {unit})"
    return f"`{json.dumps(value)}`"


def _docstring(section: type[Struct], name: str) -> str:
    """Return the string that follows a field in the source. Python does not keep it at run time."""
    owner = next(base for base in section.__mro__ if name in inspect.get_annotations(base))
    (definition,) = ast.parse(inspect.getsource(owner)).body
    assert isinstance(definition, ast.ClassDef)
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(ast.Name(found)), ast.Expr(ast.Constant(str(text))) if found == name:
                return " ".join(paragraphs(text))
    raise ValueError(f"the setting {section.__name__}.{name} needs a docstring below it")
