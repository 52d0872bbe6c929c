"""Compare the catalog with a simple model of the rules in docs/format.md."""

from contextlib import closing, nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longhold.catalog import Catalog, entries
from longhold.catalog.apply import apply_index
from longhold.config.settings import CatalogSettings
from longhold.model import Entry
from longhold.util.names import is_within

LONG = b"n" * 255 + b"/" + b"n" * 255 + b"/" + b"n" * 255
paths = st.lists(st.sampled_from([b"a", b"A", b"a.b", b"\xff", LONG]), min_size=1, max_size=3).map(
    lambda names: b"/" + b"/".join(names)
)
changes = st.tuples(paths, st.sampled_from(["file", "directory", "gone"]), st.booleans())


def apply_to_model(shown, path, kind, pack):
    for other, (other_kind, _) in list(shown.items()):
        is_under = kind != "directory" and is_within(other, path)
        is_in_the_way = kind != "gone" and other_kind != "directory" and is_within(path, other)
        if other == path or is_under or is_in_the_way:
            del shown[other]
    if kind != "gone":
        shown[path] = kind, pack


@pytest.fixture
def catalog(backend, home):
    with closing(Catalog(CatalogSettings(url=backend and backend.url), home)) as catalog:
        yield catalog


@settings(max_examples=50)
@given(st.lists(changes, max_size=14), st.integers(1, 3))
def test_every_version_shows_what_the_rules_say_at_any_page_size(catalog, history, page):
    versions = {1: {}}
    with catalog.writing() as tx:
        for pack, (path, kind, starts_version) in enumerate(history):
            if starts_version:
                versions[len(versions) + 1] = dict(versions[len(versions)])
            apply_index(tx, 1, len(versions), pack, [Entry(path, kind)])
            apply_to_model(versions[len(versions)], path, kind, pack)
        for number, shown in versions.items():
            for top in (b"/", b"/a", b"/" + LONG):
                found = entries.beneath(lambda: nullcontext(tx), 1, number, top, page)
                expected = [
                    (path, *rest) for path, rest in shown.items() if is_within(path, top) and path != top
                ]
                assert sorted((entry.path, entry.kind, entry.pack) for entry in found) == sorted(expected)
        tx.rollback()
