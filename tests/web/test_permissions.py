"""Every route against every permission."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from longhold.catalog import jobs
from longhold.service.operation import all_operations
from longhold.web.server import make_app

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
        (ANYBODY, "GET", "/sign-in /static/{name}"),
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
        (USERS, "POST", "/holdings/{id}/label /holdings/{id}/description /holdings/{id}/tags"),
        (USERS, "POST", "/holdings/{id}/recall /upload/discard"),
        (USERS, "GET", "/deleted /upload"),
        (USERS, "POST", "/deleted/{id}/undo"),
        (ADMIN, "GET", "/preservation"),
        (ADMIN, "POST", "/preservation/verify /preservation/copy /preservation/quota"),
        (ADMIN, "POST", "/holdings/{id}/retention /holdings/{id}/legal-hold"),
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
_BY_LEVEL = {"account": ACCOUNTS, "monitor": WATCHERS, "use": USERS, "delete": DELETERS, "admin": ADMIN}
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
