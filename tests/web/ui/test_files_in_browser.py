"""Uploading, previewing and downloading in real browsers."""

import base64
import os
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support import promises, trees
from tests.support.browser import downloaded, drop, sign_in
from tests.support.waiting import wait_for
from tests.support.web import PASSWORD

FILES = {"notes.txt": b"first words", "empty": b"", "Müller & Söhne": {"100%.dat": trees.noise(3000)}}
PIXEL = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
SCRIPT = b"<script>alert(1)</script>"


@pytest.fixture
def ada(site):
    return site.start(files__roots=[]).account("ada", password=PASSWORD)


def archive_it(page, button="Upload and archive"):
    page.wait_for_load_state()
    page.get_by_role("button", name=button).press("Enter")
    expect(page.locator("h1")).to_contain_text("Done")


@pytest.mark.usefixtures("ada")
def test_a_folder_goes_up_and_comes_down(site, page, tmp_path):
    top = trees.build(tmp_path / "survey", FILES)
    os.utime(top / "notes.txt", (0, 1_600_000_000))
    sign_in(page, f"{site.url}/upload", "ada")
    page.get_by_label("Choose a folder").set_input_files(top)
    expect(page.get_by_label("Label of the new holding")).to_have_value("survey")
    archive_it(page)
    assert promises.files_of(site.archive, "survey") == trees.files_in(top)
    assert next(iter(site.archive.entries("survey", "/survey/notes.txt"))).mtime == 1_600_000_000

    page.goto(f"{site.url}/holdings/{site.archive.holding('survey').id}")
    page.get_by_role("link", name="Müller & Söhne", exact=True).click()
    page.get_by_role("link", name="Upload to this folder").click()
    page.get_by_label("Choose files").set_input_files([top / "notes.txt"])
    archive_it(page)
    page.goto(f"{site.url}/holdings/{site.archive.holding('survey').id}")
    for name in ("Müller & Söhne", "empty"):
        page.get_by_label(f"Select {name}").press("Space")
    with zipfile.ZipFile(downloaded(page, page.get_by_role("button", name="Download 2 selected"))) as archive:
        assert archive.read("Müller & Söhne/notes.txt") == b"first words"
        assert len(archive.namelist()) == 4

    page.get_by_role("link", name="Upload to this folder").click()
    page.get_by_label("Choose a folder").set_input_files(trees.build(top, {"notes.txt": b"second words"}))
    expect(page.get_by_label("Update the folder survey itself")).to_be_visible()
    archive_it(page)
    assert promises.files_of(site.archive, "survey")["notes.txt"] == b"second words"


@pytest.mark.usefixtures("ada")
def test_a_dropped_folder_resumes_after_a_broken_connection_and_a_reload(site, page, tmp_path):
    top = trees.build(tmp_path / "survey", {"large": trees.noise(40 * 2**20), "small": b"1", "nothing": {}})
    patches, held = [], []

    def break_then_hold(route):
        if route.request.method == "PATCH":
            patches.append(int(route.request.headers["upload-offset"]) // 2**20)
            if len(patches) in (1, 3):
                return route.abort() if len(patches) == 1 else held.append(route)
        return route.continue_()

    page.route("**/files/*", break_then_hold)
    sign_in(page, f"{site.url}/upload", "ada")
    drop(page, top)
    expect(page.locator("#chosen")).to_contain_text("2 files (41.9 MB) and 1 empty folder")
    page.get_by_role("button", name="Upload and archive").click()
    wait_for(lambda: page.title() and held)
    page.reload()
    expect(page.locator("main")).to_contain_text("1 of 2 files have arrived")
    drop(page, top)
    archive_it(page)
    assert patches == [16, 16, 32, 32]
    assert promises.files_of(site.archive, "survey") == trees.files_in(top)
    assert next(iter(site.archive.entries("survey", "/survey/nothing"))).kind == "directory"
    page.complaints[:] = [said for said in page.complaints if "ERR_FAILED" not in said]


def test_previews_run_nothing_and_a_holding_is_renamed_tagged_and_compared(
    site, page, ada, remote_for, tmp_path
):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="alert(1)">%s</svg>' % SCRIPT
    top = trees.build(tmp_path / "mixed", {"a.gif": PIXEL, "b.svg": svg, "c.html": SCRIPT, "d.pdf": SCRIPT})
    remote_for(ada).put(top)
    remote_for(ada).put(trees.build(top, {"c.html": SCRIPT + b" again"}))
    sign_in(page, here := f"{site.url}/holdings/{site.archive.holding('mixed').id}", "ada")
    for name, width in (("a.gif", 1), ("b.svg", 7)):
        page.get_by_role("link", name=name, exact=True).press("Enter")
        expect(page.locator(".preview img")).to_have_js_property("naturalWidth", width)
        assert (
            page.request.get(page.locator(".preview img").evaluate("image => image.src"))
            .headers["content-disposition"]
            .startswith("attachment")
        )
        page.get_by_role("link", name="Back to the folder").press("Enter")
    with page.expect_response(lambda answer: "/preview" in answer.url) as pdf:
        page.get_by_role("link", name="d.pdf", exact=True).click()
    assert pdf.value.headers["content-type"] == "application/pdf"

    page.goto(f"{here}?tab=changes")
    page.get_by_role("link", name="mixed/c.html").press("Enter")
    expect(page.locator("pre")).to_have_text(SCRIPT.decode() + " again")
    page.get_by_role("link", name="Version 1").press("Enter")
    expect(page.locator("pre")).to_have_text(SCRIPT.decode())

    page.get_by_role("link", name="Settings").press("Enter")
    page.get_by_label("Name of the tag").fill("year")
    for field, text in {"Value": "2024", "Label": "samples"}.items():
        page.get_by_label(field, exact=True).fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert site.archive.holding("samples").tags == {"year": "2024"}
    page.get_by_role("link", name="Description").press("Enter")
    page.get_by_role("link", name="Add a description").press("Enter")
    page.get_by_role("textbox", name="Title").fill("Some odd files")
    with page.expect_navigation():
        page.get_by_role("button", name="Save the description").press("Enter")
    page.get_by_role("link", name="year: 2024").press("Enter")
    expect(page.get_by_role("row", name="samples")).to_contain_text("Some odd files")
    page.complaints[:] = [
        said for said in page.complaints if "chrome-extension://" not in said and "chrome://" not in said
    ]
