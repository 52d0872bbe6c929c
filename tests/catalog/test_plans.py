"""The cost of a query must not grow with the archive. These tests count the cost, and do not time it."""

from contextlib import contextmanager

from tests.support import large_catalog
from tests.support.statements import statements_of, watched

SMALL, LARGE = 10_100, 30_300  # Both are large enough for a tag or word to count as common.
_STEPS_AT_A_TIME = 100


@contextmanager
def counting(archive):
    """Count queries, and the steps of SQLite's virtual machine, which grow with the rows that it reads."""
    cost = {"queries": 0, "steps": 0}

    def step():
        cost["steps"] += _STEPS_AT_A_TIME

    def count_steps(driver):
        driver.set_progress_handler(step, _STEPS_AT_A_TIME)

    with statements_of(archive) as statements, watched(archive, count_steps):
        yield cost
    cost["queries"] = len(statements)


def costs_at(archive, first, last):
    large_catalog.load(archive, first, last, entries_each=4)
    found = {}
    for title, (ask, length) in large_catalog.questions(archive, last).items():
        with counting(archive) as found[title]:
            assert len(ask()) == length, title
    return found


def test_three_times_the_holdings_cost_no_more_queries_and_hardly_more_rows(open_archive):
    archive = open_archive(large_catalog.SETTINGS)
    small, large = costs_at(archive, 1, SMALL), costs_at(archive, SMALL + 1, LARGE)
    grown = {
        title: (small[title], cost)
        for title, cost in large.items()
        if cost["queries"] > small[title]["queries"] or cost["steps"] > 1.3 * small[title]["steps"] + 2000
    }
    assert grown == {}
    assert {title: cost for title, cost in large.items() if cost["queries"] > 40} == {}
