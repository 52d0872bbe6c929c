import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import trees
from tests.support.backends import on_every_backend
from tests.support.faults import rot


@pytest.fixture
def ada(site):
    return site.start().account("ada")


@pytest.fixture
def tree(site):
    return trees.build(site.root / "tree", trees.SAMPLE)


@on_every_backend
def test_a_tree_is_put_and_restored_and_every_list_is_paged(site, ada, tree):
    holding = ada.put(tree, tags={"a": "1", "b": "2"}, verify=True)["holding"]
    ada.run("/gets", holding=holding, target=site.root / "out")
    assert trees.describe(site.root / "out/tree") == trees.describe(tree)
    ada.run("/diffs", holding=holding, path=tree)
    (tree / "notes.txt").write_bytes(b"second words")
    (tree / "raw/b.dat").unlink()
    assert ada.run("/diffs", "partial", holding=holding, path=tree)["findings"].keys() == {
        f"{tree}/notes.txt",
        f"{tree}/raw/b.dat",
        None,  # The number of copies.
    }
    assert ada.put(tree, snapshot=True, exclude=["*.nc"])["version"] == 2
    ada.run("/gets", holding=holding, target=site.root / "old", paths=["*.txt"], version=1, full_paths=True)
    assert trees.files_in(site.root / "old") == {f"{tree.relative_to('/')}/notes.txt": b"first words"}
    ada.put(tree / "raw", tags={"a": "1"})

    for path, query, number in (
        ("/holdings", {}, 2),
        ("/holdings", {"tag": ["a:1", "b:2"]}, 1),
        ("/holdings", {"label": "a\0"}, 0),
        (f"/holdings/{holding}/versions", {}, 2),
        (f"/holdings/{holding}/entries", {"version": 1}, 11),
        (f"/holdings/{holding}/entries", {"under": f"{tree}/raw"}, 3),
        ("/entries", {"pattern": "*.dat"}, 3),
        ("/entries", {"pattern": "notes.txt", "all_versions": True}, 2),
        ("/jobs", {"kind": ["put", "get"], "state": "done"}, 5),
        ("/jobs/1/steps", {}, 2),
        ("/jobs/4/findings", {}, 3),
    ):
        whole = ada.get(path, **query)
        assert (len(whole["items"]), whole["next"]) == (number, None), path
        assert ada.all(path, limit=1 + number // 5, **query) == whole["items"]
    assert ada.get("/holdings", 400, after="junk")["code"] == "usage"


def test_a_search_through_many_entries_goes_on_where_it_stopped(ada, tree, monkeypatch):
    monkeypatch.setattr("longhold.service.queries.MAX_LOOKED_AT", 3)
    for label in "ab":
        ada.put(tree, label=label)
    assert ada.get("/entries", pattern="*.nc")["items"] == []
    assert [one["label"] for one in ada.all("/entries", pattern="*.nc")] == ["a", "b"]


def test_a_repeated_request_makes_one_job(site, ada, tree):
    def send(client=ada, status=202, label="h"):
        return client(
            "POST", "/puts", status, {"Idempotency-Key": "k"}, json={"paths": [str(tree)], "label": label}
        )

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: send(), range(6)))
    assert {answer.headers["Location"] for answer in answers} == {f"{site.url}/api/v1/jobs/1"}
    ada.ended(answers[0].json())
    assert (send().json()["id"], send().json()["state"]) == (1, "done")
    assert send(status=422, label="other").json()["code"] == "key-reused"
    assert send(site.account("bo", groups=["ocean"])).json()["id"] == 2


def test_a_job_is_cancelled_and_retried(site, tree):
    ada = site.start(["web"]).account("ada")
    job = ada.post("/puts", paths=[tree])["id"]
    assert ada.get(f"/jobs/{job}", wait=0.01)["state"] == "queued"
    assert ada.post(f"/jobs/{job}/cancel")["state"] == "cancelled"
    ada.post(f"/jobs/{job}/retry", 202)
    site.archive.run(["index", "transfer-put"], once=True)
    assert "nothing to retry" in ada.post(f"/jobs/{job}/retry", 409)["detail"]
    assert [line.event for line in site.archive.audit(actor="ada")] == [
        "job_retried",
        "job_cancelled",
        "put",
        "signed_in",
    ]


def test_a_damaged_file_is_never_restored_and_verify_names_it(site, ada):
    content = {"large": trees.noise(3 * 2**20), "next": b"whole", "small": trees.noise(100, 1)}
    tree = trees.build(site.root / "s", content)
    holding = ada.put(tree)["holding"]
    for name in ("large", "small"):
        rot(site.home / "store", content[name])
    assert len(ada.run("/gets", "partial", holding=holding, target=site.root / "out")["findings"]) == 2
    assert trees.files_in(site.root / "out") == {"s/next": b"whole"}
    assert f"{tree}/large" in ada.run("/verifications", "partial", holding=holding)["findings"]
    ada.post("/verifications", 403)


def test_a_full_target_fails_the_get_with_a_reason(site, ada, volume, tmp_path):
    holding = ada.put(trees.build(site.root / "s", {"large": trees.noise(8 * 2**20)}))["holding"]
    small = volume(os.path.relpath(site.root / "small", tmp_path), "1m")
    assert ada.run("/gets", "failed", holding=holding, target=small)["error_code"] == "disk-full"


def test_wrong_requests_get_problem_documents(site, ada):
    several = site.account("bo", groups=["one", "two"])
    for client, body, status, words in (
        (ada, {"paths": ["relative"]}, 400, "not an absolute path"),
        (ada, {"paths": []}, 400, "no path"),
        (ada, {"paths": ["/a\ud800"]}, 400, "not a valid path"),
        (ada, {"paths": ["/a"], "lable": "x"}, 422, "unknown field `lable`"),
        (ada, {"paths": ["/a"], "label": "a\nb"}, 400, "control character"),
        (ada, {"paths": ["/a"] * 500_001}, 413, "the limit for one request is 500,000"),
        (ada, {"paths": ["/a"], "exclude": ["*" * 4097]}, 400, "the limit is 4,096"),
        (ada, {"paths": [1] * 500_000}, 422, "body.paths[0]"),
        (ada, {"paths": [1] * 1_000_002}, 413, "1,000,000 values"),
        (ada, dict.fromkeys(map(str, range(101))), 422, "unknown field `0`"),
        (ada, {"paths": ["/a"], "exclude": ["./b"]}, 400, "relative to a working folder"),
        (several, {"paths": ["/a"]}, 400, "belongs to (`--group NAME`): one, two"),
    ):
        answer = client("POST", "/puts", status, json=body)
        problem = answer.json()
        assert answer.headers["Content-Type"] == "application/problem+json"
        assert (problem["status"], problem.keys()) == (status, {"type", "title", "status", "detail", "code"})
        assert words in problem["detail"]
    assert "application/json" in ada("POST", "/puts", 422, data={"paths": "/a"}).json()["detail"]
    assert ada.get("/nothing", 404)["code"] == "not-found"
    assert ada("DELETE", "/holdings/1", 405).headers["Allow"] == "GET, PATCH"
    ada("PATCH", "/holdings/1", 413, data=iter([json.dumps({"label": "x" * 2**20}).encode()]))
    assert list(site.archive.jobs()) == []


@pytest.mark.parametrize(
    ("path", "signed_in", "status"), [("puts", 1, 413), ("tickets?name=a", 1, 413), ("puts", 0, 401)]
)
def test_a_request_is_refused_before_its_body_is_sent(site, path, signed_in, status):
    ada = site.start(["web"]).account("ada")
    with (ada if signed_in else site.anybody).post_without_body(f"/{path}", 2**41) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 %d" % status)


def test_the_pages_load_nothing_from_elsewhere(site):
    page = site.start(["web"]).anybody("GET", "/docs")
    assert "://" not in page.text
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "SwaggerUIBundle" in site.anybody("GET", "/docs/swagger-ui-bundle.js").text
    assert "`admin`" in site.anybody.get("/openapi.json")["paths"]["/api/v1/audit"]["get"]["description"]


def test_an_exclude_holds_where_its_path_leads_through_a_link(site, ada, tree):
    (site.root / "short").symlink_to(site.root)
    holding = ada.put(site.root / "short/tree", exclude=[site.root / "short/tree/raw"])["holding"]
    assert ada.all(f"/holdings/{holding}/entries", under=f"{tree}/raw") == []


def test_the_search_for_missing_paths_is_limited(site, ada, tree):
    holding, paths = (
        ada.put(tree)["holding"],
        [*(f"gone-{number}" for number in range(260)), "tree/notes.txt"],
    )
    job = ada.run("/gets", "partial", holding=holding, target=site.root / "out", paths=paths)
    assert (job["tally"]["files"], sum("at most 250" in reason for reason in job["findings"].values())) == (
        1,
        10,
    )
    assert (
        "one get" in ada.post("/gets", 413, holding=holding, target="/x", paths=["a" * 2**16] * 400)["detail"]
    )
