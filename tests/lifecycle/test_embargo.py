"""An embargo closes a holding to all but its owner and the admins."""

import re
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from longhold.errors import UsageError
from longhold.web.server import make_app
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.packages import write
from tests.support.web import PASSWORD, Client, PlainBrowser, open_link

UNTIL = "2300-01-01T00:00:00Z"
_QUERIES = {"/search": ["q"], "/holdings": ["q"], "/entries": ["pattern"], "/holdings/{id}/file": ["path"]}
_QUERIES |= {"/holdings/{id}/history": ["path"]}


@pytest.fixture
def closed(site):
    """Ada owns two holdings whose names contain "secret". Bo manages her group, and Cy has grants."""
    site.start(["web", "index", "transfer-put", "loader", "retriever"])
    ada, bo = site.account("ada"), site.account("bo", manages=["climate"], password=PASSWORD)
    cy = site.account("cy", groups=["ocean"])
    top = trees.build(site.root / "data", {"secret.txt": b"secret", "secret-2": b"2"})
    put = ada.put(top, label="secret-put", tags={"topic": "secret"})
    package = write(site.root / "secret.zip", {"secret.txt": b"secret"})
    ticket = ada.deposit(package, identifier="secret-asset")
    ada.deposit(write(site.root / "secret-empty.zip", {}), "error", identifier="secret-asset")
    ids = [put["holding"], ticket["holding"]]
    ada.post("/deletions", holding=ids[0], paths=["secret-2"])
    dip = bo.run(f"/assets/{ids[1]}/dips")
    for holding_id in ids:
        ada.post(f"/holdings/{holding_id}/grants", user="cy")
    link = open_link(site, ada.post(f"/holdings/{ids[0]}/links")["url"])
    return SimpleNamespace(ada=ada, bo=bo, cy=cy, link=link, ids=ids, top=top, dip=dip["id"], package=package)


def place(closed, who=None, status=200):
    for holding_id in closed.ids:
        (who or closed.ada)("PUT", f"/holdings/{holding_id}/embargo", status, json={"until": UNTIL})


def routes_that_tell(site, closed, client):
    """Ask every GET route with every id, and return those whose answer has a name or content."""
    query = {"q": "secret", "pattern": "*", "path": f"{closed.top}/secret.txt"}
    told = set()
    for route in iter_route_contexts(make_app(site.archive._app).routes):
        if "GET" not in (route.methods or ()) or route.path.startswith(
            ("/api/0.1", "/api/v1/openapi", "/docs")
        ):
            continue
        is_job = re.search("jobs|tickets|dips", route.path)
        for number in range(1, 4) if is_job else range(3, 7) if "deletions" in route.path else closed.ids:
            path = re.sub(r"\{\w+\}", "1", route.path.replace("{id}", str(number)))
            path = path.replace("{path:path}", f"{str(closed.top)[1:]}/secret.txt")
            given = {key: query[key] for key in _QUERIES.get(route.path.removeprefix("/api/v1"), ())}
            text = client("GET", site.url + path, "any", params=given).text
            if re.search(r"secret(\.txt|-asset|-2|-empty|$)", text):
                told.add(route.path)
            if "{id}" not in route.path:
                break
    return told


def test_no_route_tells_the_group_or_a_grantee_or_a_link_anything(site, closed):
    browser = Client(site.url, cookies=dict([PlainBrowser(site.url, "bo").cookie.split("=", 1)]))
    assert len(routes_that_tell(site, closed, browser)) > 15
    place(closed)
    # Bo's own job keeps the label that he has already seen.
    assert routes_that_tell(site, closed, browser) <= {"/jobs", "/api/v1/jobs", "/"}
    closed.bo("GET", f"/dips/{closed.dip}", 404)
    for client in (closed.cy, closed.link):
        refusal = client("GET", f"/holdings/{closed.ids[0]}/files{closed.top}/secret.txt", 403)
        assert "under embargo until 2300-01-01" in refusal.text
    assert closed.ada("GET", f"/holdings/{closed.ids[0]}/files{closed.top}/secret.txt").text == "secret"


@on_every_backend
def test_lists_leave_the_holding_out_until_the_embargo_ends(site, closed):
    def seen(client):
        lists = [("/holdings", {}), ("/holdings", {"order": "label"}), ("/search", {"q": "secret"})]
        lists += [("/entries", {"pattern": "secret.txt"}), ("/deletions", {}), ("/tickets", {})]
        return [len(client.all(path, **query)) for path, query in lists]

    before = seen(closed.bo), seen(closed.cy)
    assert before == ([2, 2, 2, 2, 1, 2], [2, 2, 2, 2, 0, 0])
    place(closed, closed.bo, 403)
    place(closed)
    assert seen(closed.bo) == seen(closed.cy) == [0] * 6
    assert seen(closed.ada) == seen(site.account("root", "admin")) == before[0]
    closed.bo("DELETE", f"/holdings/{closed.ids[0]}/embargo", 403)
    assert "may not add" in closed.bo.deposit(closed.package, "error", identifier="secret-asset")["error"]
    for holding_id in closed.ids:
        closed.ada("DELETE", f"/holdings/{holding_id}/embargo")
    assert seen(closed.cy) == before[1]


def test_a_waiting_restore_is_cancelled_and_cannot_be_retried(site, closed):
    jobs = [
        one.post("/gets", 202, holding=closed.ids[0], target=site.root / "out")
        for one in (closed.bo, closed.ada)
    ]
    place(closed)
    assert [site.archive.job(job["id"]).state for job in jobs] == ["cancelled", "queued"]
    closed.bo.post(f"/jobs/{jobs[0]['id']}/retry", 403)


def test_the_nlds_client_of_a_colleague_sees_nothing(site, closed, nlds_for):
    nlds = nlds_for(closed.bo)
    assert nlds.labels("-A") == ["secret-put"]
    place(closed)
    for arguments in (["list", "-A"], ["find", "-A"], ["find", "-A", "-i", closed.ids[0]], ["stat", "-A"]):
        assert "secret" not in str(nlds(*arguments, code=2))


def test_an_embargo_survives_a_rebuild_and_an_undelete_and_ends_by_itself(archive, longhold, tree, later):
    archive.put(tree)
    with pytest.raises(UsageError, match="must be in the future"):
        archive.embargo("tree", date(2001, 1, 1))
    day = datetime.now(UTC).date() + timedelta(days=2)
    assert f"until {day} 23:59 UTC" in longhold("embargo", "tree", "--until", day.isoformat()).out
    archive.delete("tree")
    archive.undelete("tree")
    promises.check_store_is_enough(archive)
    assert archive.holding("tree").is_embargoed
    later(days=4)
    assert not archive.holding("tree").is_embargoed
