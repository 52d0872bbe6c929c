"""No reader gives an old version silently when the catalog is behind a store."""

import os
import shutil

import fsspec
import pytest

from longhold.errors import CatalogMismatch
from tests.support import trees
from tests.support.faults import records_in


@pytest.fixture
def stale(either, site, tree):
    """Add an unreadable record to the store, so that the catalog is behind and cannot catch up."""
    either.put(tree)
    site.archive.deposit(tree / "raw/deep", "urn:x")
    last = records_in(site.home / "store")[-1]
    last.with_stem(f"{int(last.stem) + 1:0{len(last.stem)}}").write_bytes(b"rotten")
    return either


def test_every_command_that_lists_or_copies_says_so(stale, run):
    for words in (
        ["ls"],
        ["ls", "tree"],
        ["ls", "tree", "--versions"],
        ["find", "*.dat"],
        ["export", "tree", "--as", "bagit"],
        ["get", "tree", "--target", "out", "--dry-run"],
        ["meta", "tree"],
        ["events", "tree"],
        ["usage"],
        ["retain", "tree"],
        ["undelete"],
        ["status"],
        ["report"],
        ["rm", "tree", "--dry-run"],
        ["put", "tree", "--dry-run"],
        ["search", "anything"],
        ["asset", "urn:x"],
    ):
        assert "the catalog is behind" in run(*words, code=3).err, words
    for words in (["ls"], ["ls", "tree"], ["ls", "tree", "--versions"], ["find", "*.dat"]):
        assert [finding["code"] for finding in run(*words, "--json", code=3).json["findings"]] == [
            CatalogMismatch.code
        ]
    for words in (["ls", "new"], ["ls", "tree", "new.txt"], ["export", "new", "--as", "bagit"]):
        assert "However, the catalog is behind" in run(*words, code=1).err, words


def test_readers_that_give_only_bytes_need_a_version(stale):
    for read in (
        lambda: stale.read("tree", "tree/notes.txt"),
        lambda: fsspec.filesystem("longhold").ls("tree"),
    ):
        with pytest.raises(CatalogMismatch, match="give its number"):
            read()
    assert b"".join(stale.read("tree", "tree/notes.txt", version=1)) == b"first words"
    assert fsspec.filesystem("longhold", version=1).cat("tree/notes.txt") == b"first words"


@pytest.mark.parametrize("start_either", ["server"], indirect=True)
def test_the_api_the_pages_and_a_retrieval_say_so(stale, site, tree):
    api, holding = site.account("bea", "admin"), f"/holdings/{stale.holding('tree').id}"
    for path in ("/holdings", f"{holding}/versions", f"{holding}/entries", "/entries?pattern=*", "/assets"):
        assert api("GET", path).headers["Longhold-Warning"] == CatalogMismatch.code
    assert api("GET", f"{holding}/files{tree}/notes.txt", "any").json()["code"] == CatalogMismatch.code
    assert api("GET", f"{holding}/files{tree}/notes.txt?version=1").content == b"first words"
    reader = site.reader("cyd")
    assert all("may be out of date" in reader.text(page) for page in ("/holdings", holding))
    job = site.archive.retrieve("urn:x", target="back.tar")
    assert (job.state, [finding.code for finding in site.archive.findings(job.id)]) == (
        "partial",
        [CatalogMismatch.code],
    )


def test_a_listing_needs_no_store(either, site, run, tree):
    either.put(tree)
    os.rename(site.home / "store", site.home / "away")
    assert "notes.txt" in run("ls", "tree").out


@pytest.mark.skipif("LONGHOLD_CATALOG_URL" in os.environ, reason="it copies the SQLite file")
def test_a_catalog_from_a_backup_lists_the_newest_or_warns(open_archive, home, tree):
    with open_archive() as archive:
        archive.put(tree)
    shutil.copy(home / "catalog.db", "backup.db")
    with open_archive() as archive:
        archive.put(trees.build(tree, {"later": b"1"}))
    shutil.copy("backup.db", home / "catalog.db")
    listing = open_archive().entries("tree")
    assert listing.version.number == 2 or [finding.code for finding in listing.findings] == [
        CatalogMismatch.code
    ]
