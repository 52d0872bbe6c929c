"""Pauses are described in words, and only JSON shows their codes."""

import pytest

from longhold.jobs import pauses
from longhold.model import BREAKER, STORAGE_DOWN


@pytest.mark.parametrize(
    ("reason", "words"), [(STORAGE_DOWN, "because a store went down"), (BREAKER, "too many packages failed")]
)
def test_an_automatic_pause_is_explained(archive, longhold, tree, reason, words):
    archive.put(tree)
    with archive._catalog.writing() as tx:
        pauses.start(tx, "ingest", reason)
    for shown in (longhold("workers").out, longhold("health", code=1).out):
        assert words in shown
        assert reason not in shown
    assert longhold("workers", "--json").json["pauses"][0]["reason"] == reason
    longhold("resume")
    assert reason not in longhold("audit").out
    assert longhold("audit", "--json").json["lines"][0]["detail"] == f"reason: {reason}"
