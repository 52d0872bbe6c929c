"""The dashboard and the preservation page do not look better than the archive is."""

import pytest

from longhold.web.ui import wording
from tests.accounts.test_accounts import quick_hashes  # noqa: F401
from tests.support import packages
from tests.support.faults import rot
from tests.support.store_servers import toml
from tests.support.waiting import wait_for
from tests.support.web import words_of
from tests.tiering.test_removable import Disk

pytestmark = pytest.mark.usefixtures("quick_hashes")


def badges(page, heading):
    return page.xpath("//section[.//h2=$name]//*[contains(@class, 'badge')]/text()", name=heading)


def test_lost_files_come_first_and_no_damaged_store_looks_healthy(site, open_archive, home, tree):
    stores = {name: {"kind": "directory", "path": name, "parity_percent": 0} for name in ("store", "second")}
    archive = open_archive(toml(**stores))
    archive.put(tree)
    archive.migrate()
    for store in stores:
        rot(home / store, b"first words")
    archive.verify(repair=True)
    ada = site.start(["web"]).reader("ada")
    page = ada.get("/")
    assert page.findtext(".//h1").startswith("Files lost. Damaged copies")
    assert badges(page, "Stores") == ["Damaged", "Damaged"]
    links = page.xpath("//section[contains(@class, 'verdict')]//a/@href")
    assert links == ["/preservation#lost", "/preservation#copies", "/preservation#copies"]
    assert "longhold verify" not in words_of(page)
    assert ada.get("/preservation").xpath("//*[@id='lost' or @id='copies']/@id") == ["copies", "lost"]


def test_a_store_that_is_away_does_not_look_complete(site, archive, home, tree):
    archive.put(tree)
    disk = Disk(archive, "usb", home / "usb")
    archive.migrate()
    ada = site.start(["web"]).reader("ada")
    disk.unplug()
    assert badges(ada.get("/"), "Stores")[1] == "Not connected"
    assert badges(ada.get("/preservation"), "Copies in each store") == ["Complete", "Not connected"]
    assert "Copy to stores" in words_of(ada.post("/preservation/copy"))


def test_one_copy_is_not_all_well(site):
    ada = site.start(["web", "stats"]).reader("ada")
    wait_for(lambda: site.archive.overview().level == "well")
    (verdict,) = ada.get("/").find_class("warning")
    assert "only one permanent copy" in verdict.findtext(".//h1")


def test_a_folded_description_is_one_value_and_formats_have_names(site):
    ada = site.start(["web"], deposit__identify=True).reader("ada")
    info = "Title: Rivers of\n  the north\n\tin winter\nExternal-Identifier:\n  bag-1\n"
    site.archive.deposit(packages.write("bag.zip", packages.bag({"a.txt": b"words"}, info=info)))
    (package,) = site.archive.packages("bag-1")
    assert package.description["title"] == ["Rivers of the north in winter"]
    assert "Plain Text File x-fmt/111" in ada.text("/preservation")
    assert (wording.format_name("x-fmt/111", {"x-fmt/111": "Notes"}), wording.format_name("fmt/0")) == (
        "Notes",
        "",
    )
