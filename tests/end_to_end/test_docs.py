import inspect
import json
import re
from operator import attrgetter
from typing import get_args

import msgspec
import pytest
from msgspec.inspect import type_info

from docgen.pages import DOCS, PAGES, render
from longhold import errors
from longhold.config.checking import dotted, leaves
from longhold.config.load import load_configuration
from longhold.config.nlds_model import ServerConfig
from longhold.config.settings import Settings
from longhold.config.stores import StoreSettings
from longhold.config.variables import KOALA
from longhold.format.index import Line
from longhold.format.records import Change
from tests.support.faults import records_in
from tests.support.packages import uof, write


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


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_up_to_date(name):
    is_current = (DOCS / name).read_text() == render(name)
    assert is_current, "Run `make reference`."


def test_the_settings_page_has_every_key_and_only_real_variables(tmp_path):
    keys = [dotted(key) for key, _ in leaves(msgspec.to_builtins(Settings()))]
    assert len(keys) > 100
    keys += [f"stores.NAME.{key}" for kind in get_args(StoreSettings) for key in kind.__struct_fields__]
    page = render("settings.md")
    assert [key for key in keys if f"| `{key}` |" not in page] == []
    variables = dict.fromkeys(re.findall(r"LONGHOLD_\w+", page), "")
    assert load_configuration(tmp_path, None, variables).unused == []


def test_two_errors_cannot_share_a_code(monkeypatch):
    monkeypatch.setattr(errors.Gone, "code", errors.NotFound.code)
    with pytest.raises(ValueError, match="more than one error class has the code not-found"):
        render("errors.md")


def test_each_route_has_its_permission_and_the_api_page_names_only_real_routes():
    sections = dict(section.split("\n", 1) for section in render("api-routes.md").split("\n### ")[1:])
    assert [route for route, text in sections.items() if not re.search("Permission:.*`admin`", text)] == []
    named = re.findall(r"`((?:GET|PUT|POST|PATCH|DELETE) /.*?)`", (DOCS / "api.md").read_text())
    assert len(named) > 50
    assert set(named) <= sections.keys()


def test_the_example_of_each_kind_of_store_is_valid(tmp_path):
    kinds = []
    for example in re.findall(r"```toml\n(.*?)```", (DOCS / "stores.md").read_text(), re.DOTALL):
        (tmp_path / "longhold.toml").write_text(example)
        kinds += map(type, load_configuration(tmp_path, None, {}).settings.stores.values())
    assert tuple(kinds) == get_args(StoreSettings)


def test_the_table_of_nlds_and_koala_has_every_key():
    def keys_in(kind):
        for field in getattr(kind, "fields", ()):
            yield field.name
            yield from keys_in(field.type)
        for inner in getattr(kind, "types", [kind.item_type] if hasattr(kind, "item_type") else []):
            yield from keys_in(inner)

    keys = {*keys_in(type_info(ServerConfig)), *KOALA}
    assert {"routing_key", "db_passwd", "LTP_IMPLEMENTATION"} <= keys
    pages = (DOCS / "nlds-config.md").read_text() + (DOCS / "guides/from-koala.md").read_text()
    assert [key for key in keys if f"`{key}`" not in pages] == []


def test_the_smallest_mets_file_passes(archive):
    mets = re.search(r"```xml\n(.*?)```", (DOCS / "packages.md").read_text(), re.DOTALL)[1]
    assert archive.deposit(write("sip", {"mets.xml": mets.encode(), "content/a.txt": b"abc"})).aip == 1


def test_every_link_in_the_readme_and_the_changelog_leads_to_a_page_and_a_heading():
    """`make docs` checks the links of the pages in docs/."""
    for page in (DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md"):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            if (page.parent / name).is_dir() and name:
                continue
            target = (page.parent / name if name else page).read_text(errors="replace")
            headings = re.findall("^#+ (.*)", target, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ("", *anchors), (page.name, name)
