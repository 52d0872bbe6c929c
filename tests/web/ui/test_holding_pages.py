"""Browsing, downloading, comparing and finding, in a browser without scripts."""

import io
import os
import subprocess
import unicodedata
import zipfile
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import requests

from longhold.nearline.get_stream import MAX_BUFFERED
from tests.support import packages, trees
from tests.support.commands import need
from tests.support.faults import packs_in, rot, unprotect
from tests.support.web import words_of

B_DAT = trees.SAMPLE["raw"]["b.dat"]


@pytest.fixture
def ada(site):
    return site.start().reader("ada")


def put(site, tree, **options):
    site.archive.put(tree, **options)
    return f"/holdings/{site.archive.holding(tree.name).id}"


def names(page):
    return page.xpath("//table//a[@class='folder' or @class='file']/text()")


def follow(reader, page, text):
    return reader.get(page.xpath(f"//main//a[normalize-space()='{text}']/@href")[0])


def test_a_large_folder_has_its_folders_first_and_can_be_sorted_filtered_and_paged(site, ada, tmp_path):
    top = trees.build(tmp_path / "big", {f"File {n}": bytes(n) for n in range(250)} | {"zebra": {}})
    here = put(site, top)
    site.archive.put(trees.build(top / "zone/only/above", {"deep": b""}) / "deep", "big")
    first = ada.get(here)
    assert names(first)[:5] == ["zebra", "zone", "File 0", "File 1", "File 2"]
    last = follow(ada, first, "Last page")
    assert (names(last)[-1], names(follow(ada, last, "Previous page"))[0]) == ("File 249", "File 98")
    assert names(follow(ada, follow(ada, first, "Size"), "Size"))[2] == "File 249"
    assert names(ada.get(here, filter="ILE 24"))[:2] == ["File 24", "File 240"]

    hit = follow(ada, ada.get("/holdings", q="file 222"), "File 222")
    assert hit.xpath("//tr[@id='found']//a[@class='file']/text()") == ["File 222"]
    assert "Page 3 of 3" in words_of(hit)


def test_the_place_stays_the_same_in_another_version(site, ada, tree, tmp_path):
    here = put(site, tree)
    (tmp_path / "new").mkdir()
    new = trees.build(tree.rename(tmp_path / "new/tree"), {"raw/later": {"x": b"x"}})
    put(site, new, moved_from=tree)
    assert names(ada.get(here, path=new / "raw/deep", version=1)) == ["c.nc"]
    assert names(ada.get(here, path=tree / "raw/deep", version=2)) == ["c.nc"]
    nearest = ada.get(here, path=new / "raw/later", version=1)
    assert "nearest folder" in words_of(nearest)
    assert names(nearest) == ["deep", "a.dat", "b.dat"]
    assert "1 added, 7 moved" in ada.text(here, tab="changes")
    assert "Moved" in ada.text(f"{here}/file", path=new / "notes.txt")


def zipped(reader, here, **query):
    return zipfile.ZipFile(io.BytesIO(reader("GET", f"{here}/zip?{urlencode(query, True)}").content))


def test_a_zip_has_the_content_times_modes_and_links(site, ada, tree, out):
    need("unzip")
    trees.build(tree, {"large": trees.noise(17 * 2**20), "Müller": b"m"})
    os.utime(tree / "notes.txt", (0, 1_000_000_001))
    (tree / "notes.txt").chmod(0o750)
    here = put(site, tree)
    (file := out.with_suffix(".zip")).write_bytes(ada("GET", f"{here}/zip").content)
    subprocess.run(["unzip", "-q", file, "-d", out], check=True, env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert trees.files_in(out / "tree") == trees.files_in(tree)
    status = (out / "tree/notes.txt").stat()
    assert (status.st_mtime, status.st_mode & 0o777, os.readlink(out / "tree/latest")) == (
        1_000_000_001,
        0o750,
        "raw/b.dat",
    )
    assert (out / "tree/nothing-here").is_dir()
    assert zipped(ada, here, path=tree / "raw/deep").namelist() == ["deep/", "deep/c.nc"]
    assert sorted(zipped(ada, here, path=tree / "raw", name=["a.dat", "deep"]).namelist()) == [
        "a.dat",
        "deep/",
        "deep/c.nc",
    ]
    ada("GET", f"{here}/zip?{urlencode({'path': tree, 'name': '*.txt'})}", 404)


def test_no_name_in_a_zip_leads_out_of_its_folder_on_windows(site, ada, tmp_path):
    here = put(site, trees.build(tmp_path / "odd", {"..\\up": b"1", b"caf\xe9": b"2", "caf%E9": b"3"}))
    assert zipped(ada, here).namelist() == ["odd/", "odd/..%5Cup", "odd/caf%E9", "odd/caf%E9~"]


def test_a_zip_leaves_out_a_large_file_that_is_known_to_be_lost(site, ada, tmp_path):
    large = trees.noise(MAX_BUFFERED + 1)
    here = put(site, trees.build(tmp_path / "data", {"large": large, "small": b"intact"}))
    rot(site.home / "store", large)
    site.archive.verify()
    archive = zipped(ada, here)
    assert (archive.read("data/small"), b"data/large" in archive.read("MISSING FILES.txt")) == (
        b"intact",
        True,
    )


def test_a_lost_file_is_named_everywhere_and_never_just_breaks_off(site, ada, tree):
    here = put(site, tree)
    unprotect(packs_in(site.home / "store")[0])
    rot(site.home / "store", B_DAT)
    assert "No good copy" in ada.text(f"/api/v1{here}/files{tree}/raw/b.dat", 500)
    archive = zipped(ada, here)
    assert "tree/raw/b.dat" in archive.read("MISSING FILES.txt").decode()
    assert archive.read("tree/notes.txt") == b"first words"
    site.archive.verify(repair=True)
    assert "1 file lost" in ada.text("/holdings")
    assert "b.dat Lost" in ada.text(here, path=tree / "raw")


def test_files_on_tape_are_announced_and_can_be_recalled(site, on_tape_only):
    on_tape_only()
    ada = site.start(["web", "index", "transfer-get", "archive-get", "archive-put"]).reader("ada")
    here = f"/holdings/{next(site.archive.holdings()).id}"
    assert "On tape" in ada.text(here)
    page = ada.get(f"{here}/zip", 409)
    assert "must be recalled" in words_of(page)
    ada.post(page.xpath("//main//form/@action")[0])
    site.archive.follow(next(site.archive.jobs()).id)
    assert zipped(ada, here).read("tree/raw/b.dat") == B_DAT


def test_the_search_finds_what_people_type(site, ada, tmp_path):
    top = trees.build(
        tmp_path / "top",
        {"raw": {"scan [1].tif": b"", "Old.TXT": b"", unicodedata.normalize("NFD", "Müller"): b""}},
    )
    put(site, top, tags={"Site": "North Pier"})
    (top / "raw/Old.TXT").unlink()
    put(site, top, snapshot=True)
    site.archive.deposit(packages.write("Thesis-Final.zip", packages.uof()))
    for typed, found in {
        "north": "Site: North Pier",
        "site:north pier": "Site: North Pier",
        "müller": "ller top",
        "scan [1]": "scan [1].tif",
        "raw/sc": "scan [1].tif",
        f"{top}/raw/": "raw top",
        "old.txt": "Old.TXT Only in an earlier version",
        "thesis-final": "deposited as Thesis-Final.zip",
    }.items():
        assert found in ada.text("/holdings", q=typed), typed
    assert packages.ID not in words_of(follow(ada, ada.get("/holdings"), "Site: North Pier"))


def test_the_counts_of_a_package_are_those_of_its_job(site, ada):
    job = site.archive.deposit(packages.write("sip.zip", packages.uof())).job
    assert f"· {job.tally.files} files," in ada.text(f"/holdings/{job.holding}")
    assert ada.get("/holdings").xpath("//tbody//td[4]/text()") == [str(job.tally.files)]


def test_a_long_retention_needs_its_year_again_and_errors_keep_the_input(site, ada, tree):
    here = put(site, tree)
    refused = ada.post(f"{here}/retention", 400, until="2001-01-01")
    assert refused.xpath("//input[@aria-invalid]/@value") == ["2001-01-01"]
    assert "before 1 January 2300" in words_of(ada.post(f"{here}/retention", until="2300-01-01"))
    ada.post(f"{here}/retention", 400, until="2300-01-01", confirmed="yes", year="2030")
    assert site.archive.holding("tree").retain_until is None
    ada.post(f"{here}/retention", until="2300-01-01", confirmed="yes", year="2300")
    assert site.archive.holding("tree").retain_until == datetime(2300, 1, 1, 23, 59, 59, tzinfo=UTC)


def test_a_holding_is_shared_linked_and_handed_over_from_its_page(site, ada, tree):
    here, grace = put(site, tree), site.reader("grace", "api", groups=["ocean"])
    grace.get(here, 404)
    assert ada.post(f"{here}/share", 400, kind="user", grantee="gracie").xpath(
        "//input[@aria-invalid]/@value"
    ) == ["gracie"]
    ada.post(f"{here}/share", kind="user", grantee="grace")
    url = ada.post(f"{here}/link", days="7").get_element_by_id("new-link").text
    status_of = {f"{here}?tab={tab}": 200 for tab in ("files", "versions", "changes", "formats")}
    status_of |= {f"{here}?tab={tab}": 404 for tab in ("copies", "events", "settings")}
    status_of |= {f"{here}/zip": 200, f"{here}/file?path={tree}/notes.txt": 200}
    with requests.Session() as stranger:
        stranger.trust_env = False
        assert stranger.get(url).url == site.url + here
        for path, status in status_of.items():
            assert grace("GET", path, status).status_code == stranger.get(site.url + path).status_code, path
        grace.post(f"{here}/label", 403, label="mine")
        ada.post(f"{here}/unshare")
        assert stranger.get(f"{site.url}{here}/zip").url.startswith(f"{site.url}/sign-in")
    grace.get(here, 404)
    ada.post(f"{here}/handover", owner="grace", group="ocean", **{"from": site.archive.user})
    assert "Owned by grace" in grace.text(here, tab="settings")


def test_a_reload_makes_no_second_link(site, ada, tree):
    here = put(site, tree)
    first, second = (ada.get(here, tab="settings").xpath("//*[@name='form_id']/@value")[0] for _ in range(2))
    assert ada.post(f"{here}/link", days="7", form_id=first).xpath("//*[@id='new-link']")
    assert "no second one was made" in ada.post(f"{here}/link", days="7", form_id=first).text_content()
    assert len(site.archive.grants("tree")) == 1
    assert ada.post(f"{here}/link", days="7", form_id=second).xpath("//*[@id='new-link']")


def test_a_zip_of_a_store_that_is_down_is_an_error_page_without_the_servers_paths(site, ada, tree):
    here = put(site, tree)
    url = ada.post(f"{here}/link", days="7").get_element_by_id("new-link").text
    (site.home / "store").rename(site.home / "away")
    with requests.Session() as stranger:
        stranger.trust_env = False
        stranger.get(url)
        for rest, status in (("zip", 503), (f"file?path={tree}/notes.txt", 200)):
            answer = stranger.get(f"{site.url}{here}/{rest}")
            assert (answer.status_code, str(site.home) in answer.text) == (status, False)
