import json
import re
from pathlib import Path

import msgspec

from longhold.config.settings import Settings
from longhold.pack.index import Line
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


def test_the_format_page_names_every_key_that_is_stored(archive, home, tree):
    archive.put(tree, tags={"tags": "any"})
    archive.deposit(write("sip.zip", uof()))
    keys = {key for record in records_in(home / "store") for key in keys_of(json.loads(record.read_bytes()))}
    keys -= {"title", "publisher"}
    page = (DOCS / "format.md").read_text()
    assert [key for key in (*keys, *Line.__struct_fields__) if not re.search(f'[`".]{key}[`"]', page)] == []


def test_the_settings_page_names_every_key():
    sections = msgspec.to_builtins(Settings()).items()
    keys = [f"`{name}.{key}`" for name, section in sections if isinstance(section, dict) for key in section]
    assert len(keys) > 5
    assert [key for key in keys if key not in (DOCS / "settings.md").read_text()] == []
