import inspect
import json
import re
from operator import attrgetter
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.inspect import type_info

from longhold.config.nlds_model import ServerConfig
from longhold.config.settings import Settings
from longhold.config.stores import StoreSettings
from longhold.config.variables import KOALA
from longhold.format.index import Line
from longhold.format.records import Change
from tests.support.faults import records_in
from tests.support.packages import uof, write

DOCS = Path(__file__).parents[2] / "docs"


def keys_of(value):
    return (
        {name for key, inner in value.items() for name in (key, *keys_of(inner))}
        if isinstance(value, dict)
        else ()
    )


def test_the_python_example_runs(tree, out, capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)[1])
    assert capsys.readouterr().out.endswith("True\n")
    assert (out / "tree/raw/deep/c.nc").exists()


def test_the_python_page_names_the_parameters_as_they_are(archive):
    calls = re.findall(r"`([a-z_.]+)\((.*?)\)`", (DOCS / "python.md").read_text().partition("## Calls")[2])
    calls = [(name, given) for name, given in calls if name not in ("all", "add", "remove")]
    assert len(calls) > 50
    for name, given in calls:
        real = inspect.signature(attrgetter(name)(archive)).parameters
        assert set(re.findall(r"(?:^|, )\**(\w+)", given)) <= real.keys(), name


def test_the_format_page_names_every_key_that_is_stored(archive, home, tree):
    archive.put(tree, tags={"tags": "any"})
    archive.deposit(write("sip.zip", uof()))
    keys = {key for record in records_in(home / "store") for key in keys_of(json.loads(record.read_bytes()))}
    keys -= {"title", "publisher"}
    keys |= {
        key for kind in get_args(Change) for key in (kind.__struct_config__.tag, *kind.__struct_fields__)
    }
    page = (DOCS / "format.md").read_text()
    assert [key for key in (*keys, *Line.__struct_fields__) if not re.search(f'[`".]{key}[`"]', page)] == []


def test_the_settings_page_names_every_key():
    sections = msgspec.to_builtins(Settings()).items()
    keys = [f"`{name}.{key}`" for name, section in sections if isinstance(section, dict) for key in section]
    assert len(keys) > 5
    keys += [f"`{key}`" for kind in get_args(StoreSettings) for key in kind.__struct_fields__]
    pages = "".join(
        (DOCS / name).read_text() for name in ("settings.md", "stores.md", "operations.md", "care.md")
    )
    assert [key for key in keys if key not in pages] == []


def test_the_table_of_nlds_and_koala_has_every_key():
    def keys_in(kind):
        for field in getattr(kind, "fields", ()):
            yield field.name
            yield from keys_in(field.type)
        for inner in getattr(kind, "types", [kind.item_type] if hasattr(kind, "item_type") else []):
            yield from keys_in(inner)

    keys = {*keys_in(type_info(ServerConfig)), *KOALA}
    assert {"routing_key", "db_passwd", "LTP_IMPLEMENTATION"} <= keys
    pages = (DOCS / "nlds-config.md").read_text() + (DOCS / "from-koala.md").read_text()
    assert [key for key in keys if f"`{key}`" not in pages] == []


def test_the_smallest_mets_file_passes(archive):
    mets = re.search(r"```xml\n(.*?)```", (DOCS / "packages.md").read_text(), re.DOTALL)[1]
    assert archive.deposit(write("sip", {"mets.xml": mets.encode(), "content/a.txt": b"abc"})).aip == 1


def test_every_link_leads_to_a_page_and_a_heading():
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            if (page.parent / name).is_dir() and name:
                continue
            target = (page.parent / name if name else page).read_text(errors="replace")
            headings = re.findall("^#+ (.*)", target, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ("", *anchors), (page.name, name)
