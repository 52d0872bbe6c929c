"""Text that is not valid Unicode, in every field of every route."""

import http.client
import inspect
import json
import os
import re
import types
import typing
import uuid
from contextlib import closing
from functools import cache
from importlib.resources import files
from urllib.parse import quote, urlencode

import msgspec
import pytest
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from longhold.service.operation import all_operations
from longhold.web.api.json_requests import layout_of
from longhold.web.server import make_app
from tests.support.packages import ID, bag, uof, write
from tests.support.services import PostgreSQL
from tests.support.waiting import PATIENCE
from tests.support.web import PASSWORD

OPERATIONS = {operation.name: operation for operation in all_operations() if operation.route}
BAD_BYTES = (b"\xff", b"\0")
BAD_JSON = ("\ud800", "\udcff", "\0")
HEADERS = ("Host", "Idempotency-Key", "Cookie", "Authorization", "Origin", "Content-Type", "X-CSRF-Token")
# Pages do not declare their fields, so the names are taken from the templates.
TEMPLATES = "".join(one.read_text() for one in (files("longhold.web.ui") / "templates").iterdir())
PAGE_FIELDS = {*re.findall(r'name="(\w+)"', TEMPLATES), "after", "done", "in", "mark", "path", "release"}
PAGE_FIELDS |= {"grant_type", "username", "refresh_token"}
# All routes read the common headers in the same way, so only these are tested with them.
WITH_HEADERS = ("/api/v1/puts", "/api/v1/tickets", "/account", "/sign-in", "/api/1.0.0/catalog/list/")
# With these values, a request gets far enough to use the field under test.
GOOD = {
    "user": "ada",
    "account": "ada",
    "group": "climate",
    "name": "bo",
    "label": "tree",
    "what": "ingest",
    "permissions": ["api"],
    "until": "2999-01-01T00:00:00Z",
    "transaction_id": str(uuid.UUID(int=1)),
}


def parameters(dependant, place):
    yield from getattr(dependant, f"{place}_params")
    for dependency in dependant.dependencies:
        yield from parameters(dependency, place)


def options_of(annotation):
    if typing.get_origin(annotation) is typing.Annotated:
        return options_of(typing.get_args(annotation)[0])
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return [option for part in typing.get_args(annotation) for option in options_of(part)]
    return [annotation]


def values(annotation, text):
    """Return the ways to put the text into a field of this type."""
    kind = options_of(annotation)[0]
    return {list: [[text]], dict: [{text: "a"}, {"a": text}]}.get(typing.get_origin(kind), [text])


@cache
def words_in(module):
    return {*re.findall(r'"(\w+)"', inspect.getsource(module)), "after"}


def good(name, annotation):
    return GOOD.get(name, 1 if int in options_of(annotation) else values(annotation, "/a")[0])


def declared_fields(route):
    """Return the fields in the path, the query and the body, each as {name: (type, whether required)}."""
    if operation := OPERATIONS.get(route.name):
        path, query, body = (
            {field.name: (field.type, field.required) for field in msgspec.structs.fields(part)}
            if part
            else {}
            for part in layout_of(operation)
        )
        return path, query | ({"after": (str, False)} if operation.item_type else {}), body
    path, query = (
        {field.alias: field.field_info for field in parameters(route.dependant, place)}
        for place in ("path", "query")
    )
    model = options_of(route.body_field.field_info.annotation)[0] if route.body_field else object
    body = model.model_fields if issubclass(model, BaseModel) else {}
    return [
        {name: (info.annotation, info.is_required()) for name, info in part.items()}
        for part in (path, query, body)
    ]


def required_values(fields):
    return {name: good(name, kind) for name, (kind, is_required) in fields.items() if is_required}


def requests_for(route, method):
    """Yield for each request the field under test, the path's values, the query, the body and the headers."""
    path_fields, query_fields, body_fields = declared_fields(route)
    path = {name: str(good(name, int)) for name in path_fields}
    query, body = required_values(query_fields), required_values(body_fields) if body_fields else None
    is_page = not route.path.startswith(("/api/", "/probe", "/metrics"))
    page_fields = PAGE_FIELDS & words_in(inspect.getmodule(route.endpoint)) if is_page else set()
    for bad in BAD_BYTES:
        for name in path:
            yield name, path | {name: b"a" + bad}, query, body, {}
        for name in {*query_fields, *(page_fields if method == "GET" else ())}:
            yield name, path, query | {name: b"/a:" + bad}, body, {}
        for name in page_fields if method == "POST" else ():
            form = {key: GOOD.get(key, "a") for key in ("name", "account", "group")}
            yield name, path, query, urlencode(form | {"grant_type": "password", name: b"a" + bad}), {}
    for bad in BAD_JSON if body_fields else ():
        yield "a key", path, query, body | {bad: 1}, {}
        for name, (kind, _) in body_fields.items():
            for value in values(kind, f"/a{bad}"):
                yield name, path, query, body | {name: value}, {}
    common = HEADERS if route.path in WITH_HEADERS else ()
    for name in {*common, *(header.alias for header in parameters(route.dependant, "header"))}:
        start = {"Cookie": b"longhold_session=", "Authorization": b"Bearer longhold_"}.get(name, b"")
        yield name, path, query, body, {name: start + b"\xff\x80"}


@pytest.fixture
def filled(site, tree):
    site.start(["web"]).account("bo")  # The requests revoke the token with the id 1.
    ada = site.account("ada", "admin", password=PASSWORD)
    site.archive.put(tree, group="climate")
    site.archive.deposit(write("sip.zip", uof()))
    return ada


@pytest.fixture
def on_postgresql(service, monkeypatch):
    """PostgreSQL refuses a NUL in text, which the other databases take."""
    with service(PostgreSQL).database() as url:
        monkeypatch.setenv("LONGHOLD_CATALOG_URL", url)
        yield


def test_no_field_of_any_route_gives_a_server_error(on_postgresql, site, filled):
    faults, sent, tested = {}, 0, set()
    with closing(http.client.HTTPConnection("127.0.0.1", site.port, PATIENCE)) as connection:
        for route in iter_route_contexts(make_app(site.archive._app).routes):
            for method in route.methods or ():
                for field, path, query, body, headers in requests_for(route, method):
                    url = route.path_format.format(**{name: quote(value) for name, value in path.items()})
                    kind = "x-www-form-urlencoded" if isinstance(body, str) else "json"
                    usual = {"Authorization": f"Bearer {filled.token}", "Content-Type": f"application/{kind}"}
                    if "Cookie" in headers:
                        del usual["Authorization"]
                    data = json.dumps(body) if isinstance(body, dict) else body
                    connection.request(method, f"{url}?{urlencode(query)}", data, usual | headers)
                    answer = connection.getresponse()
                    answer.read()
                    sent += 1
                    tested.add((route.name, field))
                    assert answer.status != 401 or headers or url.startswith("/auth/"), url
                    if answer.status >= 500 and url != "/probe/ready":
                        faults.setdefault(f"{method} {route.path}", set()).add(ascii(field))
    assert faults == {}
    assert sent > 500
    assert {("change_holding", "id"), ("change_holding", "label"), ("list_holdings", "after")} <= tested


def test_two_names_that_are_not_utf_8_are_never_taken_for_one(site, filled):
    package = write("a.zip", bag({"a": b"1"})).read_bytes()
    refused = filled("POST", "/tickets?name=a.zip&identifier=K%F6ln", 400, data=package).json()
    assert "'identifier'" in refused["detail"]
    filled("PUT", "/quotas/K%F6ln", 400, json={"size": 1})
    filled("POST", "/tickets?name=a.zip&identifier=K%C3%B6ln", 202, data=package)


def test_file_names_need_not_be_utf_8(site, remote_for):
    ada = site.start().account("ada")
    (site.root / "K\udcf6ln").write_bytes(b"K\xf6ln")
    (site.root / "K\udce4ln").mkdir()
    (site.root / "K\udce4ln" / "a").touch()
    holding = ada.put(site.root / "K\udcf6ln", site.root / "K\udce4ln", label="x")["holding"]
    (found,) = ada("GET", "/entries?pattern=K%F6*").json()["items"]
    assert ada("GET", found["url"]).content == b"K\xf6ln"
    under = f"/holdings/{holding}/entries?under={quote(bytes(site.root))}/K%E4ln"
    assert [one["kind"] for one in ada("GET", under).json()["items"]] == ["file"]
    ada.run("/gets", holding=holding, paths=["K\udcf6ln"], target=site.root / "\udcff")
    assert os.listdir(site.root / "\udcff") == ["K\udcf6ln"]
    remote = remote_for(ada)
    assert remote.deposit(write("K\udcf6ln.zip", uof())).identifier == ID
    assert [ticket.file_name for ticket in remote.tickets("K\udcf6ln.zip")] == [b"K\xf6ln.zip"]


def test_a_link_to_the_next_page_of_a_folder_keeps_its_name(site, tree, monkeypatch):
    monkeypatch.setattr("longhold.nearline.browsing.PAGE_LENGTH", 1)
    folder = tree / "K\udcf6ln"
    folder.mkdir()
    for name in ("first", "second"):
        (folder / name).write_text(name)
    reader = site.start(["web"]).reader("ada")
    site.archive.put(tree)
    page = reader.get(f"/holdings/{site.archive.holding('tree').id}?path={quote(bytes(folder))}")
    (link,) = page.xpath("//a[@rel='next']/@href")
    assert "second" in reader.text(link)
