"""Every page passes axe-core's checks, and fits a phone. To cover a new page, add its address to `PAGES`."""

from axe_playwright_python.sync_playwright import Axe

from tests.support import packages, trees
from tests.support.browser import sign_in
from tests.support.web import PASSWORD, ROLES

# The names in braces are the keys of what `fill` returns.
PAGES = [
    "/",
    "/jobs",
    "/jobs/{refused}",
    "/deposit",
    "/deleted",
    "/preservation",
    "/manage",
    "/users",
    "/groups",
    "/tokens",
    "/users/edit?name=bo",
    "/audit",
    "/account",
    "/holdings/{files}/delete",
    "/holdings",
    "/holdings?q=a",
    "/upload",
    *(f"/holdings/{{files}}?tab={tab}" for tab in ("files", "versions", "changes", "copies", "settings")),
    *(f"/holdings/{{package}}?tab={tab}" for tab in ("files", "description", "formats", "events")),
    "/holdings/{package}/describe",
    "/holdings/{package}/file?path=/package/mets.xml",
]
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 800}


def fill(site):
    """Give each page something to show, and return the ids that the addresses need."""
    ada = site.start([*ROLES, "stats"]).account("ada", "admin", password=PASSWORD)
    site.account("bo", groups=["climate", "ocean"], manages=["ocean"])
    tree = trees.build(site.root / "survey", trees.SAMPLE)
    ada.post("/deletions", holding=ada.put(tree, label="old survey")["holding"])
    site.archive.file_types.add("fmt/353", "TIFF")
    broken = packages.uof() | {"content/empty": b"x"}
    return {
        "files": ada.put(tree, label="survey")["holding"],
        "package": ada.deposit(packages.write("atlas.zip", packages.uof()))["holding"],
        "refused": ada.deposit(packages.write("bad.zip", broken), "error")["id"],
    }


def faults_of(page):
    """Return axe's serious findings at desktop width, and what does not fit at phone width."""
    page.set_viewport_size(DESKTOP)
    violations = Axe().run(page).response["violations"]
    page.set_viewport_size(PHONE)
    faults = [
        (violation["id"], node["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    too_wide = page.evaluate(
        """[document.documentElement, ...document.querySelectorAll(".scroll")]
          .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.ariaLabel ?? "the page")"""
    )
    return faults + [("too wide for a phone", name) for name in too_wide]


def test_no_page_has_a_serious_violation_or_is_cut_off_on_a_phone(site, page):
    ids = fill(site)
    page.goto(f"{site.url}/sign-in")
    faults = {"/sign-in": faults_of(page)}
    sign_in(page, site.url, "ada")
    for address in PAGES:
        assert page.goto(site.url + address.format(**ids)).ok, address
        faults[address] = faults_of(page)
    page.emulate_media(color_scheme="dark")  # The next page has most of the colors.
    page.goto(f"{site.url}/preservation")
    page.get_by_label("Group").fill("climate")
    page.get_by_label("Quota").fill("500")
    page.get_by_role("button", name="Set the quota").click()
    page.locator(".field-error").wait_for()
    faults["a refused form"] = faults_of(page)
    page.goto(f"{site.url}/nothing")
    faults["the error page"] = faults_of(page)
    page.complaints[:] = [said for said in page.complaints if "responded with a status of 40" not in said]
    assert {address: found for address, found in faults.items() if found} == {}
