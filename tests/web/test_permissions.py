"""Every route against every permission, and against those who have only a grant or a link."""

import re
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from fastapi.routing import iter_route_contexts

from longhold.catalog import jobs
from longhold.errors import Conflict
from longhold.service.operation import all_operations
from longhold.web.server import make_app
from tests.support import packages, trees
from tests.support.web import Client, open_link

ADMIN = {"admin"}
WATCHERS = {"admin", "monitor"}
DELETERS = {"admin", "api"}
USERS = {"admin", "api", "api_restricted"}
ACCOUNTS = {"admin", "monitor", "api", "api_restricted"}
ANYBODY = {*ACCOUNTS, None}

_API = {
    "GET /holdings": USERS,
    "GET /holdings/{id}": USERS,
    "PATCH /holdings/{id}": USERS,
    "GET /holdings/{id}/versions": USERS,
    "GET /holdings/{id}/entries": USERS,
    "GET /holdings/{id}/files/{path}": USERS,
    "HEAD /holdings/{id}/files/{path}": USERS,
    "GET /holdings/{id}/grants": USERS,
    "POST /holdings/{id}/grants": USERS,
    "POST /holdings/{id}/grants/end": USERS,
    "POST /holdings/{id}/links": USERS,
    "POST /holdings/{id}/handover": ADMIN,
    "POST /handovers": ADMIN,
    "GET /entries": USERS,
    "GET /labels": USERS,
    "OPTIONS /uploads/{id}/files": USERS,
    "POST /uploads/{id}/files": USERS,
    "HEAD /uploads/{id}/files/{key}": USERS,
    "PATCH /uploads/{id}/files/{key}": USERS,
    "GET /copies": USERS,
    "GET /holdings/{id}/versions/{number}": USERS,
    "GET /jobs/{id}/obstacles": USERS,
    "POST /transfers": USERS,
    "POST /transfers/places": USERS,
    "POST /transfers/terms": USERS,
    **{
        f"POST /transfers/{{id}}/{what}": USERS
        for what in ("turn", "confirmations", "packs", "reports", "end")
    },
    **{
        f"POST /holdings/{{id}}/{what}": USERS
        for what in ("lookups", "children", "selections", "checks", "changes", "known-content", "contents")
    },
    "POST /puts": USERS,
    "POST /gets": USERS,
    "POST /diffs": USERS,
    "POST /verifications": USERS,
    "POST /migrations": ADMIN,
    "POST /evictions": ADMIN,
    "POST /stagings": USERS,
    "GET /holdings/{id}/copies": USERS,
    "PUT /holdings/{id}/pin": ADMIN,
    "DELETE /holdings/{id}/pin": ADMIN,
    "POST /deletions": DELETERS,
    "GET /deletions": USERS,
    "GET /deletions/{id}": USERS,
    "POST /deletions/{id}/undo": USERS,
    "POST /purges": ADMIN,
    "PUT /holdings/{id}/retention": ADMIN,
    "PUT /holdings/{id}/legal-hold": ADMIN,
    "DELETE /holdings/{id}/legal-hold": ADMIN,
    "GET /usage": USERS,
    "PUT /quotas/{group}": ADMIN,
    "DELETE /quotas/{group}": ADMIN,
    "GET /holdings/{id}/events": USERS,
    "GET /holdings/{id}/premis": USERS,
    "GET /preservation": ADMIN,
    "GET /jobs": USERS,
    "GET /jobs/{id}": USERS,
    "GET /jobs/{id}/steps": USERS,
    "GET /jobs/{id}/findings": USERS,
    "POST /jobs/{id}/cancel": USERS,
    "POST /jobs/{id}/retry": USERS,
    "POST /tickets": USERS,
    "GET /tickets": USERS,
    "GET /tickets/{id}": USERS,
    "GET /assets": USERS,
    "GET /assets/{id}": USERS,
    "GET /assets/{id}/packages": USERS,
    "GET /assets/{id}/aips/{aip}": USERS,
    "GET /assets/{id}/metadata": USERS,
    "GET /search": USERS,
    "POST /assets/{id}/dips": USERS,
    "GET /dips/{id}": USERS,
    "HEAD /dips/{id}": USERS,
    "DELETE /dips/{id}": DELETERS,
    "PUT /jobs/{id}/notification": USERS,
    "DELETE /jobs/{id}/notification": USERS,
    "GET /workers": WATCHERS,
    "GET /health": WATCHERS,
    "GET /statistics": WATCHERS,
    "POST /outage/retry": ADMIN,
    "PATCH /me": ACCOUNTS,
    "PUT /pauses/{what}": ADMIN,
    "DELETE /pauses/{what}": ADMIN,
    "GET /audit": ADMIN,
    "GET /file-types": USERS,
    "PUT /file-types/{id}": ADMIN,
    "DELETE /file-types/{id}": ADMIN,
    "GET /schemas": USERS,
    "GET /schemas/{name}": USERS,
    "POST /schemas": ADMIN,
    "DELETE /schemas/{name}": ADMIN,
    "GET /me": ACCOUNTS,
    "PUT /me/password": ACCOUNTS,
    "GET /tokens": ACCOUNTS,
    "POST /tokens": ACCOUNTS,
    "DELETE /tokens/{id}": ACCOUNTS,
    "GET /users": ADMIN,
    "POST /users": ADMIN,
    "GET /users/{name}": ADMIN,
    "PATCH /users/{name}": ADMIN,
    "DELETE /users/{name}": ADMIN,
    "GET /docs": ANYBODY,
    "GET /docs/{name}": ANYBODY,
    "GET /openapi.json": ANYBODY,
}
_NLDS = {
    "PUT /files/": USERS,
    "GET /files/": USERS,
    "PUT /files/getlist/": USERS,
    "GET /catalog/list/": USERS,
    "GET /catalog/find/": USERS,
    "POST /catalog/meta/": USERS,
    "GET /status/": USERS,
    "GET /init/": ANYBODY,
    "GET /init/token/": ANYBODY,
}
_OTHERS = {
    f"{method} {path}": allowed
    for allowed, method, paths in (
        (ANYBODY, "GET", "/probe/healthz /probe/ready /probe/roles/{role} /auth/oidc /auth/oidc/callback"),
        (ANYBODY, "GET", "/sign-in /static/{name} /s/{secret}"),
        (ANYBODY, "POST", "/auth/token /sign-in"),
        (ACCOUNTS, "GET", "/account"),
        (ACCOUNTS, "POST", "/sign-out /account/mail /account/password /account/tokens /tokens/{id}/revoke"),
        (WATCHERS, "GET", "/ /metrics"),
        (USERS, "GET", "/jobs /jobs/{id} /deposit /holdings /holdings/{id}"),
        (USERS, "POST", "/jobs/{id}/retry /jobs/{id}/cancel /jobs/{id}/notify"),
        (USERS, "POST", "/holdings/{id}/dips /holdings/{id}/verify"),
        (DELETERS, "GET", "/holdings/{id}/delete"),
        (DELETERS, "POST", "/holdings/{id}/delete"),
        (USERS, "GET", "/holdings/{id}/file /holdings/{id}/preview /holdings/{id}/zip"),
        (USERS, "POST", "/holdings/{id}/label /holdings/{id}/embargo /holdings/{id}/tags"),
        (USERS, "POST", "/holdings/{id}/describe /holdings/{id}/identify /holdings/{id}/scan"),
        (USERS, "GET", "/holdings/{id}/describe"),
        (USERS, "POST", "/holdings/{id}/recall /upload/discard"),
        (USERS, "POST", "/holdings/{id}/share /holdings/{id}/link /holdings/{id}/unshare"),
        (USERS, "GET", "/deleted /upload"),
        (USERS, "POST", "/deleted/{id}/undo"),
        (ADMIN, "GET", "/preservation"),
        (ADMIN, "POST", "/preservation/verify /preservation/copy /preservation/quota"),
        (ADMIN, "POST", "/holdings/{id}/retention /holdings/{id}/legal-hold /holdings/{id}/handover"),
        (ADMIN, "GET", "/manage /users /groups /tokens /users/edit /audit /audit.csv"),
        (ADMIN, "POST", "/manage/{what}/pause /manage/{what}/resume /manage/outage/retry"),
        (ADMIN, "POST", "/manage/file-types /manage/file-types/remove /manage/schemas/remove"),
        (ADMIN, "POST", "/users/edit /users/remove /users/tokens"),
    )
    for path in paths.split()
}
# Longhold's own client reaches each operation at a second route, with the same permission.
_WITHOUT_PUBLIC_ROUTE = {
    "list_warnings": USERS,
    "remove_schemas": ADMIN,
    "list_pauses": WATCHERS,
    "list_heartbeats": WATCHERS,
    "get_workload": WATCHERS,
}
_BY_LEVEL = {
    "account": ACCOUNTS,
    "monitor": WATCHERS,
    "read": USERS,
    "use": USERS,
    "delete": DELETERS,
    "admin": ADMIN,
}
# A new operation that the tables do not list is held to the permission that it declares.
for operation in all_operations():
    table, key = (
        (_API, operation.route.replace(":any", ""))
        if operation.route
        else (_WITHOUT_PUBLIC_ROUTE, operation.name)
    )
    _API[f"POST /operations/{operation.name}"] = table.setdefault(key, _BY_LEVEL[operation.permission])
WHO_MAY = {
    route.replace(" ", f" {prefix}"): allowed
    for prefix, table in (("/api/v1", _API), ("/api/1.0.0", _NLDS), ("", _OTHERS))
    for route, allowed in table.items()
}
# The only routes that the holder of a link may use. Add a route only if it shows nothing but that holding.
FOR_LINKS = {
    "GET /holdings/{id}",
    "GET /holdings/{id}/file",
    "GET /holdings/{id}/preview",
    "GET /holdings/{id}/zip",
    "HEAD /api/v1/holdings/{id}/files/{path}",
    *(
        f"GET /api/v1/holdings/{{id}}{rest}"
        for rest in ("", "/versions", "/versions/{number}", "/entries", "/history", "/files/{path}")
    ),
    "GET /api/v1/holdings/{id}/description",
    "GET /api/v1/holdings/{id}/descriptions",
}


def test_the_table_has_every_route(archive):
    routes = iter_route_contexts(make_app(archive._app).routes)
    assert {
        f"{method} {route.path_format}" for route in routes for method in route.methods or ()
    } == WHO_MAY.keys()


def test_each_route_admits_only_those_in_the_table(site):
    site.start(["web"])
    clients = {None: site.anybody} | {name: site.account(name, name) for name in ACCOUNTS}
    for route, allowed in WHO_MAY.items():
        method, path = re.sub(r"\{\w+\}", "999", route).split()
        admitted = set()
        for permission, client in clients.items():
            answer = client(method, site.url + path, "any", allow_redirects=False)
            assert answer.status_code < 500, route
            is_stopped = "WWW-Authenticate" in answer.headers and "you are not signed in" in answer.text
            if method == "HEAD":
                is_stopped = answer.status_code in (401, 403)
            is_stopped |= answer.headers.get("Location", "").partition("?page")[0] in (
                "/sign-in",
                "/holdings",
            )
            if not is_stopped and "action needs the permission" not in answer.text:
                admitted.add(permission)
        assert admitted == allowed, route


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "cross-site"}, {"Origin": "https://other.example"}])
def test_another_sites_page_changes_nothing(site, headers):
    admin = site.start(["web"]).account("ada", "admin")
    admin("PUT", "/pauses/ingest", 403, headers)
    assert site.archive.pauses() == []
    admin("PUT", "/pauses/ingest", 200, {"Origin": site.url})


def test_a_holding_is_read_by_its_group_and_changed_by_its_owner_and_managers(site):
    owner = site.start().account("ada")
    others = [
        site.account("bo"),
        site.account("cy", manages=["climate"]),
        site.account("di", "admin", ["other"]),
    ]
    (file := site.root / "f").write_bytes(b"1")
    holding = owner.put(file)["holding"]
    for client, status in zip(others, (403, 200, 200), strict=True):
        assert client("GET", f"/holdings/{holding}/files{file}").content == b"1"
        client("PATCH", f"/holdings/{holding}", status, json={"tags": {client.name: "was here"}})
        client.post("/puts", 202 if status == 200 else 403, holding=holding, paths=[file])
    assert owner.get(f"/holdings/{holding}")["tags"].keys() == {"cy", "di"}
    assert "not a member" in owner.post("/puts", 403, paths=[file], label="new", group="other")["detail"]

    failed = others[0].run("/gets", "failed", holding=holding, target="/nowhere")["id"]
    owner.get(f"/jobs/{failed}", 404)
    site.archive.users.change("bo", groups=["elsewhere"])
    others[0].get(f"/holdings/{holding}", 404)
    others[0].post(f"/jobs/{failed}/retry", 403)
    failed = owner.put(site.root / "absent", state="failed")["id"]
    assert "another user's rights" in others[1].post(f"/jobs/{failed}/retry", 403)["detail"]


@pytest.mark.parametrize("route", ["/evictions", "/verifications", "/migrations", "/purges"])
def test_a_former_admin_cannot_retry_a_job_that_needed_an_admin(site, route):
    owner, admin = site.start().account("ada"), site.account("di", "admin", ["climate"])
    (file := site.root / "f").write_bytes(b"1")
    holding = owner.put(file)["holding"]
    request = {"holding": holding} if route in ("/evictions", "/verifications") else {}
    job = admin.run(route, **request)["id"]
    with site.archive._catalog.writing() as tx:
        jobs.change(tx, job, state="failed")

    site.archive.users.change("di", permissions=["api"])
    admin.post(f"/jobs/{job}/retry", 403)
    site.archive.users.change("di", permissions=["admin"])
    admin.post(f"/jobs/{job}/retry", 202)


@pytest.fixture
def shared(site):
    """Ada has two holdings and an asset, and has deleted a file. Nothing is shared yet."""
    ada = site.start().account("ada")
    for label in ("shared", "private"):
        trees.build(site.root / label, {f"{label}.gif": label.encode(), "withdrawn.txt": b"1"})
    jobs = [ada.put(site.root / label) for label in ("shared", "private")]
    deletion = ada.post("/deletions", holding=jobs[0]["holding"], paths=[site.root / "shared/withdrawn.txt"])
    asset = ada.deposit(packages.write("sip.zip", packages.uof(title="Faust")))["holding"]
    return SimpleNamespace(
        ada=ada,
        id=jobs[0]["holding"],
        private=jobs[1]["holding"],
        asset=asset,
        job=jobs[0]["id"],
        deletion=deletion["id"],
        file=site.root / "shared/shared.gif",
    )


def answered(site, client, number, file, routes=WHO_MAY):
    """Send each route with this number as its id, and return the routes that succeed."""
    succeeded = set()
    for route in routes:
        path = route.replace("{id}", str(number)).replace("/{path}", str(file))
        method, path = re.sub(r"\{\w+\}", "1", path).split()
        query = {"path": str(file)} if path.endswith(("/history", "/file", "/preview")) else {}
        answer = client(method, site.url + path, "any", params=query, allow_redirects=False)
        assert answer.status_code < 500, route
        # OPTIONS names the upload protocol's features, which are the same for every id.
        if answer.status_code < 300 and None not in WHO_MAY[route] and method != "OPTIONS":
            succeeded.add(route)
    return succeeded


def test_a_link_opens_only_the_routes_that_read_its_holding(site, shared):
    holder = open_link(site, shared.ada.post(f"/holdings/{shared.id}/links", 201)["url"])
    assert answered(site, holder, shared.id, shared.file) == FOR_LINKS
    # The same secret is of no use in the cookie for another holding.
    (secret,) = holder.cookies.values()
    other = Client(site.url, cookies={f"longhold_link_{shared.private}": secret})
    assert answered(site, other, shared.private, site.root / "private/private.gif", FOR_LINKS) == set()


def test_a_grant_opens_only_the_routes_that_read_its_holding(site, shared):
    bo = site.account("bo", groups=["ocean"])
    with_id = [route for route in WHO_MAY if "{id}" in route]
    assert answered(site, bo, shared.id, shared.file, with_id) == set()
    shared.ada.post(f"/holdings/{shared.id}/grants", user="bo")
    gained = answered(site, bo, shared.id, shared.file, with_id)
    assert gained == FOR_LINKS | {"GET /api/v1/holdings/{id}/copies"}
    for path, body in (
        (f"/holdings/{shared.id}/grants", {"user": "bo"}),
        ("/deletions", {"holding": shared.id}),
        ("/verifications", {"holding": shared.id}),
        ("/puts", {"holding": shared.id, "paths": [shared.file]}),
        ("/puts", {"label": "shared", "owner": "ada", "paths": [shared.file]}),
    ):
        bo.post(path, 403, **body)


@pytest.mark.parametrize("grantee", [{"user": "bo"}, {"group": "ocean"}])
def test_a_grantee_finds_the_holding_and_nothing_else(site, shared, remote_for, grantee):
    bo, stranger = site.account("bo", groups=["ocean"]), site.account("ocean", groups=["bo"])
    for holding in (shared.id, shared.asset):
        shared.ada.post(f"/holdings/{holding}/grants", **grantee)
    for order in ("age", "label"):
        assert {one["id"] for one in bo.all("/holdings", order=order)} == {shared.id, shared.asset}
        assert stranger.all("/holdings", order=order) == []
    for pattern in ("*ed.gif", "shared.gif", f"{site.root}/*/*.*"):
        assert [one["path"] for one in bo.all("/entries", pattern=pattern)] == [str(shared.file)]
    assert [hit["asset"] for hit in bo.all("/search", q="faust")] == [shared.asset]
    assert stranger.all("/search", q="faust") == []
    assert [bo.all(path) for path in ("/jobs", "/tickets", "/deletions")] == [[], [], []]
    for path in (f"/jobs/{shared.job}", f"/deletions/{shared.deletion}", f"/holdings/{shared.private}"):
        bo.get(path, 404)

    files = fsspec.filesystem("longhold", archive=site.url, token=bo.token, skip_instance_cache=True)
    assert "private" not in files.ls("", detail=False)
    assert files.cat("shared/shared/shared.gif") == b"shared"
    assert remote_for(bo).get("shared", target="out").state == "done"
    assert trees.files_in(Path("out")) == {"shared/shared.gif": b"shared"}
    dip = bo.run(f"/assets/{shared.asset}/dips")["id"]
    bo("GET", f"/dips/{dip}", 200)

    for holding in (shared.id, shared.asset):
        shared.ada.post(f"/holdings/{holding}/grants/end", **grantee)
    assert bo.all("/holdings") == bo.all("/entries", pattern="*") == bo.all("/search", q="faust") == []
    bo("GET", f"/dips/{dip}", 404)
    with pytest.raises(FileNotFoundError):
        files.cat("shared/shared/shared.gif")


def test_a_grantee_reads_through_nlds_only_what_is_named(site, shared, nlds_for):
    bo, colleague = (nlds_for(site.account(name, groups=["ocean"])) for name in ("bo", "cy"))
    shared.ada.post(f"/holdings/{shared.id}/grants", user="bo")
    assert bo.labels() == ["shared"]
    assert bo.found("-l", "shared") == [str(shared.file)]
    (out := site.root / "out").mkdir()
    bo.run("get", shared.file, "-r", out, state="FAILED")
    bo.run("get", site.root / "private/private.gif", "-i", shared.private, "-r", out, state="FAILED")
    job = bo.run("get", shared.file, "-l", "shared", "-r", out)["id"]
    assert list(trees.files_in(out).values()) == [b"shared"]
    assert job in [record["id"] for record in bo("stat", "-j").json["data"]["records"]]
    assert job not in [record["id"] for record in colleague("stat", "-A", "-j").json["data"]["records"]]
    bo.run("put", shared.file, "-i", shared.id, state="FAILED")
    bo.run("put", shared.file, "-l", "shared")
    assert {holding["user"] for holding in bo.holdings("-l", "shared")} == {"ada", "bo"}


def test_the_end_of_a_grant_cancels_the_restores_that_wait(site, tree):
    site.start(["web"]).archive.put(tree, group="climate")
    clients = site.account("bo", groups=["ocean"]), site.account("cy", groups=["ocean", "climate"])
    site.archive.share("tree", group="ocean")
    request = {"holding": site.archive.holding("tree").id, "target": site.root / "out"}
    waiting = [client.post("/gets", 202, **request)["id"] for client in clients]
    site.archive.unshare("tree")
    assert [site.archive.job(job).state for job in waiting] == ["cancelled", "queued"]


@pytest.mark.parametrize("queue", [False, True])
def test_a_put_must_choose_between_a_colleagues_holding_and_a_second_one(site, remote_for, queue):
    ada, cy = site.start().account("ada"), remote_for(site.account("cy", manages=["climate"]))
    folder = trees.build(site.root / "survey", {"a": b"1"})
    ada.put(folder)
    (folder / "b").write_bytes(b"2")
    with pytest.raises(Conflict, match="ada already has a holding 'survey'"):
        cy.put(folder, queue=queue)
    cy.follow(cy.put(folder, "survey", owner="ada", queue=queue).id)
    assert [(one.owner, one.newest.files) for one in cy.holdings()] == [("ada", 2)]
    for owner in ("cy", None):
        cy.follow(cy.put(folder, "survey", owner=owner, queue=queue).id)
    assert [one.owner for one in cy.holdings()] == ["ada", "cy"]


def test_a_handover_moves_the_rights_and_stops_the_former_owners_queued_put(site):
    ada, bo = site.start(["web"]).account("ada"), site.account("bo", groups=["ocean"])
    site.archive.put(folder := trees.build(site.root / "survey", {"a": b"1"}), group="climate")
    holding = site.archive.hand_over("survey", owner="ada").id
    job = ada.post("/puts", 202, paths=[folder])["id"]
    site.account("di", "admin").post(f"/holdings/{holding}/handover", owner="bo", group="ocean")
    site.archive.run(["index"], once=True)
    assert "was handed over" in ada.get(f"/jobs/{job}")["error"]
    ada.get(f"/holdings/{holding}", 404)
    bo("PATCH", f"/holdings/{holding}", 200, json={"label": "mine"})
