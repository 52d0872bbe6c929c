"""Every database must treat names alike, even if its own collation would merge or reorder them."""

import os

import pytest

from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.packages import uof, write

pytestmark = [on_every_backend, pytest.mark.every_database]

SIMILAR_NAMES = [
    "a",
    "A",
    "á",
    "a\u0301",
    "a b",
    "ab",
    "a-b",
    "a_b",
    "a%b",
    "ss",
    "ß",
    "Z",
    "🎧",
    "🌠",
    "\uff21",
]


def test_labels_and_tags(archive, tree):
    for name in SIMILAR_NAMES:
        archive.put(tree / "empty", name, tags={name: "x", "value": name})
    assert [holding.label for holding in archive.holdings()] == sorted(SIMILAR_NAMES)
    for name in SIMILAR_NAMES:
        for tags in ({name: "x"}, {"value": name}):
            assert [holding.label for holding in archive.holdings(tags)] == [name]
    archive.update("a", tags=dict.fromkeys(SIMILAR_NAMES, "y"), untag=["value"])
    assert archive.holding("a").tags == dict.fromkeys(SIMILAR_NAMES, "y")


def test_the_longest_label_and_tag(archive, tree):
    longest = "🎧" * 255
    archive.put(tree, longest, tags={longest: longest})
    assert [holding.label for holding in archive.holdings({longest: longest})] == [longest]


def test_names_of_files_and_folders(archive, tmp_path):
    names = sorted([*map(os.fsencode, SIMILAR_NAMES), b"a ", b"a\\b", b"\xff", b"\xfe"])
    tree = trees.build(tmp_path / "tree", {"files": dict.fromkeys(names, b""), "folders": {}})
    trees.build(tree / "folders", {name: {"f": name} for name in names})
    archive.put(tree)
    listed = [entry.path.rpartition(b"/")[2] for entry in archive.entries("tree", "files/*")]
    assert listed == names
    for pattern, found in (("a_b", [b"a_b"]), ("a%*", [b"a%b"]), ("A*", [b"A"]), ("ß", ["ß".encode()])):
        assert [entry.path.rpartition(b"/")[2] for _, entry in archive.find(f"files/{pattern}")] == found
    promises.check_round_trip(archive, "tree", tree)


def test_identifiers_and_search(archive):
    titles = {"urn:a": "Straße 東京", "urn:A": "STRASSEN 100%", "urn:á": "Müller_ka", "urn:Z": "muller 京都"}
    for identifier, title in titles.items():
        assert archive.deposit(write("sip.zip", uof(identifier=identifier, title=title))).aip == 1
    answers = {
        "strasse": ["urn:a"],
        "title:straß*": ["urn:A", "urn:a"],
        "MULLER": ["urn:Z", "urn:á"],
        "東京": ["urn:a"],
        "100": ["urn:A"],
        "kartografie": sorted(titles),
    }
    assert {query: [name for name, _ in archive.search(query)] for query in answers} == answers
    assert [[ticket.job.label for ticket in archive.tickets(name)] for name in titles] == [
        [n] for n in titles
    ]
