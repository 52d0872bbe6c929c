"""A link lets anybody read one holding, until it expires or is ended."""

import logging

import pytest

from tests.support.waiting import wait_for
from tests.support.web import Client, open_link


@pytest.fixture
def holding(site, tree):
    site.start(["web"]).archive.put(tree, group="climate")
    return site.archive.holding("tree").id


def test_opening_a_link_sets_a_cookie_and_logs_no_secret(site, holding, caplog):
    with caplog.at_level(logging.DEBUG, "longhold"):
        link = site.account("ada", manages=["climate"]).post(f"/holdings/{holding}/links", 201)
        answer = site.anybody("GET", link["url"], 303, allow_redirects=False)
        site.anybody("GET", f"{link['url']}/", 404)
        wait_for(lambda: "GET /s/... 303" in caplog.text and "GET /s/... 404" in caplog.text)
    base, _, secret = link["url"].rpartition("/s/")
    assert (base, answer.headers["Location"]) == (site.url, f"/holdings/{holding}")
    assert "HttpOnly" in answer.headers["Set-Cookie"]
    assert secret not in caplog.text + str(list(site.archive.audit()))
    Client(site.url, token=secret).get(f"/holdings/{holding}", 401)


@pytest.mark.parametrize("end", ["unshare", "expiry", "deletion", "disabled maker"])
def test_a_link_stops_working_at_once(site, holding, tree, later, end):
    url = site.archive.add_link("tree", days=2).url
    holder, file = open_link(site, url), f"/holdings/{holding}/files{tree}/raw/deep/c.nc"
    assert holder("GET", file).content == (tree / "raw/deep/c.nc").read_bytes()
    if end == "expiry":
        later(days=2)
    elif end == "disabled maker":
        site.archive.users.add(site.archive.user, ["api"])
        site.archive.users.change(site.archive.user, disabled=True)
    else:
        (site.archive.unshare if end == "unshare" else site.archive.delete)("tree")
    holder("GET", file, 401)
    assert "This link does not work" in site.anybody("GET", url, 404).text


def test_the_setting_forbids_new_links_and_stops_the_existing_ones(site, tree):
    site.open(web__port=site.port).archive.put(tree)
    url, holding = site.archive.add_link("tree").url, site.archive.holding("tree").id
    site.start(["web"], web__links=False).anybody("GET", url, 404)
    holder = Client(site.url, cookies={f"longhold_link_{holding}": url.rpartition("/")[2]})
    holder.get(f"/holdings/{holding}", 401)
    assert "does not allow" in site.account("ada", "admin").post(f"/holdings/{holding}/links", 403)["detail"]


def test_a_signed_in_user_can_open_links_and_keeps_their_own_rights(site, holding, tree):
    site.archive.put(tree, "own", group="ocean")
    browser = site.reader("bo", "api", groups=["ocean"], manages=["ocean"])
    browser.get(f"/holdings/{holding}", 404)
    for label in ("tree", "own"):
        browser.get(site.archive.add_link(label).url.removeprefix(site.url))
    assert "Delete" not in browser.text(f"/holdings/{holding}")
    assert "Delete" in browser.text(f"/holdings/{site.archive.holding('own').id}")
