"""Where an NLDS site keeps its catalog, objects and tars, according to its `server_config`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from longhold.config.load import parse_json, read_text
from longhold.config.nlds import CRON_SECTION, TENANCY_KEYS, TRANSFER_SECTIONS, database_url, s3_scheme
from longhold.errors import SettingsError
from longhold.util.names import show


@dataclass(frozen=True)
class NldsSite:
    server_config: str
    database_url: str = field(repr=False)
    tenancies: tuple[str, ...]  # Each is HOST[:PORT].
    scheme: str
    keys: tuple[str, str] | None = field(repr=False)
    tape_urls: tuple[str, ...]
    has_jasmin: bool


def load_site(path: str) -> NldsSite:
    values = parse_json(read_text(Path(path)), show(path))
    try:
        return _site(path, values)
    except (KeyError, TypeError, AttributeError) as error:
        raise SettingsError(
            f"{show(path)} does not say where NLDS's catalog is",
            "Give NLDS's server_config, which has db_engine and db_options in its section catalog_q.",
        ) from error


def _site(path: str, values: dict[str, Any]) -> NldsSite:
    sections = [section for section in values.values() if isinstance(section, dict)]

    def all_values(*names: str) -> tuple[str, ...]:
        return tuple({str(one[name]): None for one in sections for name in names if one.get(name)})

    catalog, cron = values.get("catalog_q") or values["catalog_q_user"], values.get(CRON_SECTION, {})
    secure = [
        one["require_secure_fl"]
        for name in TRANSFER_SECTIONS
        if "require_secure_fl" in (one := values.get(name, {}))
    ]
    keys = cron.get("access_key"), cron.get("secret_key")
    return NldsSite(
        path,
        database_url(catalog.get("db_engine", "sqlite"), catalog["db_options"]),
        all_values(*TENANCY_KEYS),
        s3_scheme(secure),
        keys if all(keys) else None,
        all_values("tape_url", "default_tape_url"),
        "jasmin_authenticator" in values.get("authentication", {}),
    )
