"""Drive the pages in Debian's Chromium, as a user would."""

import json
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support import packages, trees
from tests.support.browser import downloaded, drop, go, sign_in
from tests.support.faults import Gate, on
from tests.support.services import free_port
from tests.support.waiting import wait_for
from tests.support.web import PASSWORD, ROLES, Client

NASTY = "<script>alert(1)<\\script><img src=x onerror=alert(1)>\"'=1+1"
SCHEMA = b'<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:example:maps"/>'


def test_an_archivist_deposits_follows_and_downloads(site, page):
    gate = Gate()
    site.start(wrap_store=on("written", gate)).account("ada", "api", password=PASSWORD)
    sign_in(page, f"{site.url}/deposit", "ada")
    drop(page, packages.write("sip.zip", packages.uof()))
    expect(page.locator("#uploads")).to_contain_text("Being checked")
    expect(page.locator("#live")).to_contain_text("Store, and read back")
    page.get_by_role("link", name="job 1").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator("body")).to_have_attribute("data-live", "yes")
    gate.open()
    expect(page.locator("h1")).to_contain_text("Done")

    page.get_by_role("link", name="Open the holding").click()
    page.get_by_role("link", name="content", exact=True).click()
    assert (
        downloaded(page, page.get_by_label("Download atlas.pdf")).read_bytes()
        == packages.CONTENT["content/atlas.pdf"]
    )
    page.get_by_label("Form of the package").select_option("tar")
    page.get_by_role("button", name="Download package").click()
    assert (
        packages.read(downloaded(page, page.get_by_role("link", name="Download package"))) == packages.uof()
    )

    go(page, "Deposit")
    page.locator("[type=file]").set_input_files(
        packages.write("bad.zip", packages.uof() | {"content/empty": b"x"})
    )
    page.get_by_role("link", name="job 3").click()
    expect(page.locator("main")).to_contain_text("Keep your own copy")
    expect(page.locator(".list")).to_contain_text("content/empty")


def test_an_admin_pauses_and_edits_users_and_schemas(site, page):
    site.start(["web", "stats"]).account("ada", "admin", password=PASSWORD)
    sign_in(page, site.url, "ada")
    expect(page.locator("h1")).to_contain_text("Everything is running")
    page.get_by_role("link", name="Week").focus()
    since = site.archive.pause("retrieval").since + timedelta(hours=5.5)
    expect(page.locator(".pause")).to_contain_text(f"Paused by hand since {since:%Y-%m-%d %H:%M:%S}")
    expect(page.get_by_role("link", name="Week")).to_be_focused()

    go(page, "Manage")
    page.get_by_role("button", name="Pause ingest").click()
    expect(page.get_by_role("button", name="Resume ingest")).to_be_visible()
    page.get_by_role("button", name="Resume retrieval").click()
    expect(page.get_by_role("button", name="Pause retrieval")).to_be_visible()
    assert [pause.what for pause in site.archive.pauses()] == ["ingest"]
    page.get_by_label("Schema files").set_input_files(
        {"name": "maps.xsd", "mimeType": "text/xml", "buffer": SCHEMA}
    )
    page.get_by_role("button", name="Add the schemas").click()
    expect(page.get_by_role("cell", name="urn:example:maps")).to_be_visible()

    go(page, "Users")
    page.get_by_role("link", name="Add a user").click()
    page.get_by_label("Name", exact=True).fill("bo")
    page.locator("[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="bo", exact=True).click()
    page.get_by_label("See the dashboard").check()
    page.locator("[name=manages]").fill("maps")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="bo")).to_contain_text("maps (manager)")
    assert Client(site.url, auth=("bo", PASSWORD.encode())).get("/me")["permissions"] == [
        "api_restricted",
        "monitor",
    ]
    page.get_by_role("link", name="bo", exact=True).click()
    page.get_by_role("button", name="Remove the user").click()
    expect(page.locator("main")).to_contain_text("Removed.")
    assert [account.name for account in site.archive.users.all()] == ["ada"]


def test_names_stay_text_on_every_page_and_a_phone_shows_them_all(site, page):
    client = site.start([*ROLES, "stats"]).account(NASTY, "admin", [NASTY], password=PASSWORD)
    held = client.put(
        trees.build(site.root / NASTY, {NASTY: {}, f"{NASTY}.{NASTY}": b"1"}), tags={NASTY: NASTY}
    )
    files = packages.uof({f"content/{NASTY}".replace("\\", ""): b"1"}, identifier=f"={NASTY}", title=NASTY)
    asset = client.deposit(packages.write(f"{NASTY}.zip", files))["holding"]
    refused = client.deposit(
        packages.write(f"{NASTY}.zip", files | {NASTY[:9]: b"", "content/<script>": b""}), "error"
    )
    site.archive.file_types.add(NASTY, NASTY)
    site.archive.tokens.add(NASTY, NASTY)
    sign_in(page, site.url, NASTY)
    page.set_viewport_size({"width": 360, "height": 700})
    tabs = ("files", "versions", "formats", "copies", "events")
    paths = [
        "/",
        "/jobs",
        f"/jobs/{held['id']}",
        f"/jobs/{refused['id']}",
        "/deposit",
        "/holdings",
        "/manage",
        "/audit",
    ]
    paths += [
        "/users",
        "/groups",
        "/tokens",
        "/account",
        f"/users/edit?name={quote(NASTY)}",
        "/holdings?q=script",
    ]
    for path in (*paths, *(f"/holdings/{one}?tab={tab}" for one in (held["holding"], asset) for tab in tabs)):
        page.goto(site.url + path)
        if page.locator("#live").count():
            expect(page.locator("body")).to_have_attribute("data-live", "yes")
        assert "<script>alert(1)" in page.inner_text("main"), path
        assert page.locator("main script, main img").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_page_says_that_its_server_is_gone_and_catches_up(site, longhold, page, monkeypatch):
    monkeypatch.setenv("LONGHOLD_WEB_PORT", str(site.port))
    site.open().account("ada", "admin", password=PASSWORD)
    server = longhold.start("run", "web")
    wait_for(site.answers)
    sign_in(page, site.url, "ada")
    expect(page.locator("body")).to_have_attribute("data-live", "yes")
    server.terminate()
    longhold.finish(server)
    expect(page.locator("#connection")).to_contain_text("may be out of date")
    site.archive.pause()
    longhold.start("run", "web")
    expect(page.locator("h1")).to_contain_text("Ingest is paused")
    expect(page.locator("#connection")).to_be_empty()
    page.complaints[:] = [one for one in page.complaints if not one.startswith("WebSocket connection to")]
    site.archive.users.change("ada", disabled=True)
    expect(page.locator("h1")).to_have_text("Sign in")


def test_the_demo_opens_a_busy_archive_and_leaves_nothing(longhold, page):
    demo = longhold.start("demo", "--serve", "--port", free_port(), "--json")
    told = json.loads(demo.stdout.readline())
    sign_in(page, told["url"], "admin", told["password"])
    expect(page.locator("main")).to_contain_text("The package was refused")
    go(page, "Holdings")
    expect(page.locator("main")).to_contain_text("urn:example:")
    page.goto("about:blank")
    demo.terminate()
    longhold.finish(demo)
    assert not Path(told["home"]).exists()


def test_a_refused_package_keeps_its_identifier_and_a_file_waits_for_its_group(site, page):
    site.start().account("ada", groups=["climate", "ocean"], password=PASSWORD)
    bag = packages.bag({"a.txt": b"1"}, info="")
    sign_in(page, f"{site.url}/deposit", "ada")
    page.get_by_label("Identifier").fill("survey")
    page.locator("[type=file]").set_input_files(packages.write("bad.zip", bag | {"data/a.txt": b"2"}))
    expect(page.locator("#held")).to_contain_text("Not uploaded yet: bad.zip")
    page.get_by_label("Group").select_option("ocean")
    page.get_by_role("button", name="Start the upload").dblclick()
    expect(page.locator("#uploads .fault")).to_contain_text("Refused")
    expect(page.locator("#uploads progress")).to_have_count(0)
    expect(page.get_by_label("Identifier")).to_have_value("survey")

    page.get_by_role("link", name="job 1").click()
    expect(page.locator("main .primary")).to_have_text("Deposit a corrected package")
    page.locator("main .primary").click()
    expect(page.locator("body")).to_have_attribute("data-live", "yes")
    page.locator("[type=file]").set_input_files(packages.write("good.zip", bag))
    expect(page.locator("#uploads")).to_contain_text("Stored: job 2")
    expect(page.get_by_label("Identifier")).to_have_value("")
    assert site.archive.holding("survey").group == "ocean"


def test_a_double_click_sends_a_form_once(site, page):
    site.start(["web"]).account("ada", "admin", password=PASSWORD)
    sign_in(page, f"{site.url}/manage", "ada")
    expect(page.locator("body")).to_have_attribute("data-live", "yes")
    were_sent = page.get_by_role("button", name="Pause ingest").evaluate(
        """(button) => {
          const sent = [];
          addEventListener("submit", (event) => {
            sent.push(!event.defaultPrevented);
            event.preventDefault();
          });
          button.click();
          button.click();
          return sent;
        }"""
    )
    assert were_sent == [True, False]
