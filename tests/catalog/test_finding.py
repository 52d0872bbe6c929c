"""A search through the indexes finds the same entries as a full scan, at any page size."""

from itertools import count

from longhold.accounts.principal import Principal
from longhold.catalog.holdings import HoldingFilter
from longhold.fs.patterns import Glob
from longhold.model import Account
from longhold.service import queries
from longhold.service.context import RequestContext, Submission
from tests.support import trees
from tests.support.backends import on_every_backend

NAMES = ("a", "a.txt", "ab", "ab[1]", "b", b"a\xff")
PATTERNS = (
    "a",
    "a*",
    "ab[1]",
    "in/a*",
    "*.txt",
    "TOP/a",
    "TOP/a*",
    "TOP/*",
    "TOP/**",
    "TOP/**/ab",
    "TOP/in*/?",
    "/*",
)


@on_every_backend
def test_every_kind_of_pattern(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("longhold.catalog.entry_search._FIRST_PAGE", 2)
    monkeypatch.setattr("longhold.catalog.entry_search._PAGE", 3)
    monkeypatch.setattr("longhold.catalog.entry_search._FIRST_FOLDERS", 1)
    files = dict.fromkeys(NAMES, b"")
    top = trees.build(tmp_path / "top", files | {"in": files | {"deep": files}, "in-2": files})
    for label in ("one", "two", "deleted"):
        archive.put(top, label, tags={"is": label})
    archive.put(trees.build(top, {"a": b"changed"}), "two")
    archive.delete("deleted")
    everything = {
        (label, entry.path, entry.since): entry.until
        for label, version in (("one", 1), ("two", 1), ("two", 2))
        for entry in archive.entries(label, version=version)
    }

    def keys(found):
        return sorted((holding.label, entry.path, entry.since) for holding, entry in found)

    def by_pages(account, glob):
        context, start = RequestContext(archive._app, Principal(account, None), Submission("api")), None
        for length in count(1):
            page, start = queries.find(
                context, HoldingFilter(), glob, all_versions=True, after=start
            ).first_page(length)
            yield from page
            if not start:
                return

    for pattern in (one.replace("TOP", str(top)) for one in PATTERNS):
        glob = Glob(pattern.encode())
        matches = sorted(key for key in everything if glob.matches(key[1]) and key[1] != bytes(top))
        assert matches or pattern == "/*"
        assert keys(archive.find(pattern, all_versions=True)) == matches, pattern
        assert keys(by_pages(Account(archive.user, ["api"], [], [], "local", ""), glob)) == matches, pattern
        assert keys(by_pages(Account("stranger", ["api"], ["other"], [], "local", ""), glob)) == []
        newest = [key for key in matches if everything[key] is None and key[0] == "two"]
        assert (
            keys(archive.find(pattern, label="two"))
            == keys(archive.find(pattern, tags={"is": "two"}))
            == newest
        )
