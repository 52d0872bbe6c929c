from datetime import UTC, datetime, timedelta

import pytest

from longhold.catalog import totals
from longhold.errors import JobFailed
from longhold.monitoring.statistics import RESOLUTIONS, compute
from tests.support import packages
from tests.support.backends import on_every_backend
from tests.support.statements import statements_of

MONDAY = datetime(2027, 3, 1, 0, 0, 30, tzinfo=UTC)


def sums(periods):
    return [sum(getattr(period, name) for period in periods) for name in ("done", "failed", "files")]


@on_every_backend
def test_puts_and_deposits_count_at_every_resolution(archive, tree, out, longhold):
    files = archive.put(tree).tally.files
    archive.get("tree", target=out)
    deposited = archive.deposit(packages.write("sip.zip", packages.uof())).job.tally.files
    with pytest.raises(JobFailed):
        archive.deposit(packages.write("bad.zip", {"mets.xml": b"<"}))
    archive.verify()
    for found in map(archive.statistics, RESOLUTIONS):
        assert (sums(found.ingest), sums(found.retrieval)) == ([2, 1, files + deposited], [1, 0, files])
    assert "JOBS IN" in longhold("stats", "--by", "month").out


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_a_period_ends_where_the_calendar_says(archive, resolution):
    with archive._catalog.writing() as tx:
        for seconds, number in ((-31, 1), (-30, 10), (0, 100)):
            totals.add_activity(tx, "put", MONDAY + timedelta(seconds=seconds), totals.Amounts(number))
        *_, before, last = compute(tx, resolution, MONDAY).ingest
    assert (before.done, last.done, last.start) == (1, 110, MONDAY.replace(second=0))


def test_years_of_activity_keep_a_bounded_number_of_rows(archive):
    with archive._catalog.writing() as tx:
        for days in range(1000):
            totals.add_activity(tx, "put", MONDAY + timedelta(days), totals.Amounts(1))
        kept = [len(totals.activity_since(tx, width)) for width in (totals.MINUTE, totals.HOUR, totals.DAY)]
        assert (kept, totals.activity_since(tx, totals.ALL_TIME)[0][2].done) == ([121, 73, 401], 1000)


def test_the_overview_reads_no_table_that_grows_with_the_archive(archive, tree, watch):
    archive.put(tree)
    with statements_of(archive) as statements:
        watch(archive)
    large = ("packs", "copies", "entries", "holdings", "versions", "steps", "audit")
    assert len(statements) > 10
    assert [
        statement for statement in statements if any(f"longhold_{name}" in statement for name in large)
    ] == []


def test_what_is_cached_is_shown(open_archive, tree, watch, monkeypatch):
    monkeypatch.setenv("LONGHOLD_STATS_INTERVAL_SECONDS", "3600")
    watch(archive := open_archive())
    archive.put(tree)
    assert sums(archive.statistics("minute").ingest)[0] == 0
    watch(archive)
    assert sums(archive.statistics("minute").ingest)[0] == 1
