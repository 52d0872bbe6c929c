"""The line that the server logs for each request."""

import logging

from tests.support.waiting import wait_for


def test_the_line_names_the_account_and_leaves_out_the_query(site, caplog):
    ada = site.start(["web"]).account("ada")
    with caplog.at_level(logging.INFO, "longhold.web"):
        ada.get("/holdings", limit=7)
        wait_for(lambda: "GET /api/v1/holdings" in caplog.text)
    assert "127.0.0.1 ada GET /api/v1/holdings 200 in " in caplog.text
