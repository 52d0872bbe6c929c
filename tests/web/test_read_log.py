"""Every read of content through the server is in the audit log."""

import ast
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import fsspec
import msgspec
import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import delete

import longhold
from longhold.accounts.principal import Principal
from longhold.catalog import audit, schema
from longhold.catalog.database import Catalog
from longhold.format import FORMAT_VERSION
from longhold.model import Actor
from longhold.nearline.messages import JOB_HEADER, SMALL_FILE, GetOpening, PathsRequest
from longhold.service import read_log
from longhold.service.context import RequestContext, Submission
from longhold.web.server import make_app
from tests.support import trees
from tests.support.backends import on_every_backend
from tests.support.web import PASSWORD, Client, PlainBrowser, open_link

MARK = b"the content that must not leave unseen"
TREE = {"a.txt": MARK, "b.gif": MARK + b"!", "sub": {f"{n}.txt": b"%d" % n for n in range(12)}}


@pytest.fixture
def served(site):
    """Ada has the holding "data"."""
    site.start(["web", "transfer-get", "retriever"], deletion__grace_days=0)
    ada = site.account("ada", "api_restricted", password=PASSWORD)
    top = trees.build(site.root / "data", TREE)
    holding = site.archive.put(top, group="climate").holding
    return SimpleNamespace(ada=ada, id=holding, top=top, files=f"/holdings/{holding}/files{top}")


def reads(archive):
    return [line.detail for line in archive.audit(event="read")][::-1]


def forget_reads(archive):
    with archive._catalog.writing() as tx:
        tx.execute(delete(schema.audit).where(schema.audit.c.event == "read"))


def deposit_asset(site):
    folder = trees.build(site.root / "scans", {"scan.txt": MARK})
    return site.archive.deposit(folder, "urn:scans", group="climate").job.holding


def answers_of_every_route(site, served, dip, before, only=None):
    """Ask each route that may hand out content, as a program and as a browser, in each way that fits it."""
    browser = Client(site.url, cookies=dict([PlainBrowser(site.url, "ada").cookie.split("=", 1)]))
    paths = [served.top / "a.txt", served.top / "b.gif"]
    body = msgspec.msgpack.encode(PathsRequest(1, [bytes(paths[0])]))
    for route in iter_route_contexts(make_app(site.archive._app).routes):
        is_api = route.path_format.startswith("/api/")
        url = route.path_format.replace("{id}", str(dip if "/dips/" in route.path_format else served.id))
        url = site.url + re.sub(r"\{\w+\}", "1", url.replace("/{path}", str(paths[0])))
        for method in {"GET", "POST"} & set(route.methods or ()):
            if method == "POST" and not is_api:  # A form answers with a redirect, and one signs the user out.
                continue
            if only and f"{method} {route.path_format}" not in only:
                continue
            for path in [None] if is_api else paths:
                before()
                options = {"data": body} if method == "POST" else {"params": {"path": path and str(path)}}
                answer = (served.ada if is_api else browser)(
                    method, url, "any", allow_redirects=False, **options
                )
                yield f"{method} {route.path_format}", answer


def test_no_route_hands_out_content_without_a_line_or_if_the_line_cannot_be_written(
    site, served, monkeypatch
):
    dip = served.ada.run(f"/assets/{deposit_asset(site)}/dips", container="tar")["id"]
    with_content = set()
    for route, answer in answers_of_every_route(site, served, dip, lambda: forget_reads(site.archive)):
        if MARK in answer.content:
            with_content.add(route)
            (line,) = site.archive.audit(event="read")
            assert (line.actor, line.address) == ("ada", "127.0.0.1"), route
    assert with_content >= {
        "GET /api/v1/holdings/{id}/files/{path}",
        "POST /api/v1/holdings/{id}/contents",
        "GET /api/v1/dips/{id}",
        *(f"GET /holdings/{{id}}/{page}" for page in ("file", "preview", "zip")),
    }

    def fail(*_):
        raise longhold.errors.DiskFull("the catalog's disk is full")

    forget_reads(site.archive)
    monkeypatch.setattr(audit, "add_read", fail)
    for route, answer in answers_of_every_route(site, served, dip, lambda: None, with_content):
        assert MARK not in answer.content, route
    jobs = list(site.archive.jobs())
    assert not served.ada("POST", "/gets", "any", json={"holding": served.id, "target": str(site.root)}).ok
    assert list(site.archive.jobs()) == jobs


def test_a_function_that_reads_content_also_logs_it():
    """This finds a new route even if the test above cannot guess its parameters."""
    reading = {"read_files", "read_range", "zip_chunks", "checked_contents", "write_stream", "PackReader"}
    reading |= {"archived.read", "reader.read", "streaming.stream", "dip_path", "GetRequest", "request_for"}
    logging = {"_log_read", "log_download", "start_reading_job"}
    silent, source = set(), Path(longhold.__file__).parent
    for file in (*source.glob("web/**/*.py"), *source.glob("service/*.py")):
        for function in ast.walk(ast.parse(file.read_text())):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                used = (ast.unparse(n) for n in ast.walk(function) if isinstance(n, ast.Name | ast.Attribute))
                names = {".".join(name.split(".")[-parts:]) for name in used for parts in (1, 2)}
                if names & reading and not names & logging:
                    silent.add(function.name)
    # `open_dip` returns the function that logs the first. The job of the second writes its own lines.
    assert silent == {"_finished_dip", "get_newest"}


def test_a_job_has_one_line(site, served, remote_for, out):
    remote, top = remote_for(served.ada), served.top
    trees.build(top / "sub", {"large": bytes(SMALL_FILE + 1)})
    site.archive.put(top)
    asset = deposit_asset(site)
    jobs = [
        remote.get("data", target=out),
        remote.get("data", ["sub/*"], target=out / "again"),
        served.ada.run("/gets", holding=served.id, target=site.root / "1", version=1, paths=["data/a.txt"])[
            "id"
        ],
        served.ada.run("/gets", holding=served.id, target=site.root / "2", paths=[top / "sub/1*"])["id"],
        remote.retrieve("urn:scans", target=out / "dip.zip"),
    ]
    ids = [getattr(job, "id", job) for job in jobs]
    site.archive.get("data", target=out / "local")
    site.archive.follow(site.archive.get("data", [top / "sub"], target=site.root / "3", queue=True).id)
    assert reads(site.archive) == [
        f"get job {ids[0]}, version 2: {top}",
        f"get job {ids[1]}, version 2: {top}/sub",
        f"get job {ids[2]}, version 1: {top}/a.txt",
        f"get job {ids[3]} of 1 path or pattern, version 2: {top}/sub",
        f"retrieve job {ids[4]}, version 1",
        f"queued get, version 2: {top}/sub",
    ]
    site.account("di", "admin")("GET", f"/dips/{ids[4]}")
    line = next(site.archive.audit())
    assert (line.actor, line.subject) == ("di", f"urn:scans (holding {asset})")
    assert line.detail == f"download from retrieve job {ids[4]}, version 1"


def test_a_get_of_nlds_has_a_line(site, served):
    bo = site.account("bo")
    site.archive.put(served.top / "sub", "other", group="climate")
    for label in ("data", "other"):
        site.archive.hand_over(label, owner="bo")
    query = {"user": "bo", "group": "climate", "transaction_id": "1" * 32, "target": str(site.root / "out")}
    bo("GET", f"{site.url}/api/1.0.0/files/", params=query | {"filepath": str(served.top / "a.txt")})
    site.archive.follow(job := next(iter(site.archive.jobs())).id)
    (line,) = site.archive.audit(event="read")
    assert (line.actor, line.address, line.subject) == ("bo", "127.0.0.1", f"data (holding {served.id})")
    assert line.detail == f"get job {job}, version 1: {served.top}/a.txt"


def test_a_clients_job_stands_only_for_its_own_folder_and_only_while_it_runs(site, served):
    opening = GetOpening(b"key", served.id, 1, format=FORMAT_VERSION, folder=bytes(served.top / "sub"))
    for _ in range(2):
        opened = served.ada("POST", "/transfers", data=msgspec.msgpack.encode(opening))
    headers = {JOB_HEADER: str(job := msgspec.msgpack.decode(opened.content)["job"])}
    for path in ("sub/1.txt", "a.txt"):
        served.ada("GET", f"{served.files}/{path}", headers=headers)
    site.account("bo")("GET", f"{served.files}/sub/2.txt", headers=headers)
    site.archive.cancel(job)
    served.ada("GET", f"{served.files}/sub/3.txt", headers=headers)
    assert reads(site.archive) == [
        f"get job {job}, version 1: {served.top}/sub",
        *(f"download, version 1: {served.top}/{path}" for path in ("a.txt", "sub/2.txt", "sub/3.txt")),
    ]


def test_a_program_gets_few_lines(site, served, monkeypatch, later):
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    monkeypatch.setenv("LONGHOLD_TOKEN", served.ada.token)
    files = fsspec.filesystem("longhold", skip_instance_cache=True)
    served.ada("HEAD", f"{served.files}/a.txt")
    for number in range(4):
        files.cat_file(f"data/data/sub/{number}.txt")
    served.ada("GET", f"{served.files}/a.txt")
    lines = [f"download, version 1: {served.top}/sub/{number}.txt" for number in range(3)]
    lines += [f"download of further files, version 1: {served.top}{rest}" for rest in ("/sub", "")]
    assert reads(site.archive) == lines
    with monkeypatch.context() as patch:
        patch.setattr(audit, "add_read", None)
        for number in range(12):
            files.cat_file(f"data/data/sub/{number}.txt")
            served.ada("GET", f"{served.files}/a.txt", 206, {"Range": f"bytes={number}-{number}"})
    later(hours=1, minutes=1)
    served.ada("GET", f"{served.files}/a.txt")
    assert reads(site.archive) == [*lines, f"download, version 1: {served.top}/a.txt"]


def test_servers_agree_on_one_line_and_then_only_read(archive, open_archive, tree, monkeypatch):
    archive.put(tree)
    holding, who = archive.holding("tree"), Principal(archive.users.add("ada", ["api"]), "192.0.2.1")
    contexts = [RequestContext(open_archive()._app, who, Submission("api")) for _ in range(4)]

    def read(context):
        read_log.log_read(context, holding, 1, "download", [b"/a"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, contexts))
    read(RequestContext(archive._app, who._replace(address="192.0.2.2"), Submission("api")))
    assert [line.address for line in archive.audit(event="read")] == ["192.0.2.2", "192.0.2.1"]
    monkeypatch.setattr(Catalog, "writing", None)
    read(contexts[0])


def test_each_file_of_a_browser_is_listed_and_a_link_is_named_without_its_secret(site, served):
    link = site.account("di", "admin").post(f"/holdings/{served.id}/links", 201)
    holder, page = open_link(site, link["url"]), f"{site.url}/holdings/{served.id}"
    for number in (*range(6), 0):
        holder("GET", f"{served.files}/sub/{number}.txt")
    holder("GET", f"{page}/file", params={"path": served.top / "a.txt"})
    holder("GET", f"{page}/zip", params={"path": served.top / "sub", "name": ["1.txt", "2.txt"]})
    holder("GET", f"{page}/zip")
    assert reads(site.archive) == [
        *(f"download, version 1: {served.top}/sub/{number}.txt" for number in range(6)),
        f"preview, version 1: {served.top}/a.txt",
        f"zip download of several files, version 1: {served.top}/sub",
        "zip download, version 1: /",
    ]
    (grant,) = site.archive.grants("data")
    assert {line.actor for line in site.archive.audit(event="read")} == {f"link:{grant.name}"}
    assert link["url"].rpartition("/")[2] not in repr(list(site.archive.audit()))


def test_a_purge_erases_the_purged_names_and_keeps_the_rest(site, served, tmp_path):
    odd = b"secret: \xff\n\\x41"
    trees.build(served.top, {odd: b"1"})
    site.archive.put(served.top)
    served.ada("GET", f"{served.files}/secret%3A%20%FF%0A%5Cx41")
    served.ada("GET", f"{served.files}/a.txt")
    job = served.ada.run("/gets", holding=served.id, target=site.root / "out", paths=["secr*"])["id"]
    site.archive.delete("data", version=1)
    site.archive.purge()
    assert reads(site.archive)[0] == f"download, version 2: {served.top}/secret: \\xff\\n\\\\x41"
    site.archive.delete("data", ["secr*"])
    site.archive.purge()
    assert reads(site.archive) == [
        "download, version 2: (erased by a purge)",
        f"download, version 2: {served.top}/a.txt",
        f"get job {job} of 1 path or pattern, version 2: /",
    ]
    site.archive.delete("data")
    site.archive.purge()
    lines = list(site.archive.audit(event="read"))
    assert len(lines) == 3
    assert "data" not in repr(lines)


@on_every_backend
def test_the_command_lists_the_lines_of_one_holding(archive, longhold, tree):
    for label in ("one", "two"):
        archive.put(tree, label)
        with archive._catalog.writing() as tx:
            audit.add_read(tx, Actor("ada", "192.0.2.1"), archive.holding(label), audit.Read("download", 1))
    one = archive.holding("one").id
    with archive._catalog.reading() as tx:
        assert audit.recent_reads(tx, Actor("ada", "192.0.2.1"), one, archive.holding("one").created)

    def listed(*options):
        return [
            (line["event"], line["subject"]) for line in longhold("audit", "--json", *options).json["lines"]
        ]

    read = ("read", f"one (holding {one})")
    assert listed("--holding", "one") == [read, ("put", "one")]
    assert listed("--holding", "one", "--event", "read") == [read]
    archive.delete("one")
    assert listed("--holding-id", str(one), "--event", "read") == [read]
    assert "no holding 999" in longhold("audit", "--holding-id", "999", code=1).err


def test_the_page_lists_the_reads_of_one_holding(site, served):
    served.ada("GET", f"{served.files}/a.txt")
    served.ada.run(f"/assets/{deposit_asset(site)}/dips")
    admin = site.reader("di")
    for holding in ("data", f"data (holding {served.id})"):
        (row,) = admin.get("/audit", holding=holding, event="read").xpath("//tbody/tr")
        assert "a.txt" in row.text_content()
    assert admin("GET", "/audit.csv?holding=urn:scans&event=read").text.count("retrieve job") == 1
    assert "there is no holding 'dat'" in admin.text("/audit", 400, holding="dat").lower()
