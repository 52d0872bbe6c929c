"""Read a settings file: longhold's TOML, or NLDS's JSON."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from longhold.errors import SettingsError
from longhold.util.names import show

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
            raise SettingsError(f"{show(str(file))} is larger than 1 MiB, the limit for settings")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"cannot read the settings in {show(str(file))}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise SettingsError(f"{show(str(file))} is not UTF-8", "Save it as UTF-8.") from None


def is_nlds(file: Path, text: str) -> bool:
    return file.name == "server_config" or file.suffix == ".json" or text.lstrip().startswith("{")


def parse_toml(text: str, source: str) -> dict[str, Any]:
    if found := _LONG_KEY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise SettingsError(f"{source}: line {line} has a name of over {MAX_KEY_PARTS} parts, the limit")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{source} is not valid TOML: {error}") from None


def parse_json(text: str, source: str) -> Any:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in pairs:
            if values.setdefault(name, value) != value:
                raise SettingsError(f"{source}: the key {show(name)} is given two values in one section")
        return values

    # Put quotes around a bare {{ template }}, so that it parses and the later check can name its key.
    text = _STRING_OR_TEMPLATE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    try:
        return json.loads(text, object_pairs_hook=without_conflicts)
    except (ValueError, RecursionError) as error:
        hint = "JSON has no comments, and no comma before a closing bracket."
        raise SettingsError(f"{source} is not valid JSON: {error}", hint) from None
