"""Debian's Chromium, and the steps that many tests take in it."""

import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE
from tests.support.web import PASSWORD

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    """Yield a page. The test fails on any error in the browser, and on any request to another machine."""
    path = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        arguments = [*_OFFLINE, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with closing(playwright.chromium.launch(executable_path=path, args=arguments)) as browser:
            page = browser.new_page(timezone_id="Asia/Kolkata")
            page.set_default_timeout(PATIENCE * 1000)
            page.complaints = complaints = []
            page.on(
                "console", lambda said: said.type in ("error", "warning") and complaints.append(said.text)
            )
            page.on("pageerror", complaints.append)
            page.on(
                "request",
                lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or complaints.append(sent.url),
            )
            page.on(
                "dialog", lambda box: (box.type == "alert" and complaints.append(box.message)) or box.accept()
            )
            yield page
            assert complaints == []


def sign_in(page, url, name, password=PASSWORD):
    """Sign in with the keyboard alone."""
    page.goto(url)
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Tab")
    page.keyboard.type(password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def go(page, text):
    page.get_by_role("navigation", name="Main").get_by_text(text).click()


def downloaded(page, locator):
    with page.expect_download() as download:
        locator.click()
    return Path(download.value.path())


def drop(page, path):
    """Drop a file on the page, as if it were dragged from a file manager."""
    box = page.locator(".drop").bounding_box()
    data = {"items": [], "files": [str(path.absolute())], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        )
