"""What the pages do when a user mistypes, clicks twice or follows an old link."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from longhold.catalog import accounts
from longhold.errors import Conflict, UsageError
from tests.accounts.test_accounts import quick_hashes  # noqa: F401
from tests.support import trees
from tests.support.web import PASSWORD, PlainBrowser, words_of

pytestmark = pytest.mark.usefixtures("quick_hashes")


@pytest.fixture
def ada(site):
    return site.start(["web"]).reader("ada")


def complaint(page):
    """Return the name and the value of the one field that is marked as wrong, and the message beside it."""
    (field,) = page.xpath("//*[@aria-invalid]")
    return field.name, field.value or "", page.get_element_by_id(field.get("aria-describedby")).text_content()


def test_an_error_is_beside_its_field_and_the_input_is_kept(site, ada):
    user = {"name": "bo", "sign_in": "local", "permissions": "api"}
    quota = {"group": "climate", "size": "1 TB"}
    for path, form, field, typed, said in (
        ("/preservation/quota", quota, "size", "lots", "is not a size"),
        ("/preservation/quota", quota, "size", "500", "as in 500 GB"),
        ("/preservation/quota", quota, "group", "climat", "Did you mean 'climate'?"),
        ("/manage/file-types", {}, "id", "x" * 300, "255"),
        ("/account/tokens", {"name": "script"}, "days", "-1", "whole number"),
        ("/users/tokens", {"name": "script", "account": "ada"}, "days", "99999", "36,500"),
        ("/account/mail", {}, "email", "nobody", "address"),
        ("/users/edit", user, "name", "Ada", "'ada' already exists"),
        ("/users/edit", user, "groups", "climate, ocean", "looks like several"),
        ("/users/edit", user, "email", "nobody", "address"),
    ):
        name, kept, message = complaint(ada.post(path, 400, **form | {field: typed}))
        assert (name, kept) == (field, typed)
        assert said in message
    assert complaint(ada.get("/audit", 400, to="soon"))[:2] == ("to", "soon")
    wrong = ada.post("/account/password", 400, old=PASSWORD, new="a new one", again="another")
    assert complaint(wrong)[:2] == ("again", "")
    assert (site.archive.usage(), [one.name for one in site.archive.users.all()]) == ([], ["ada"])


def test_a_wrong_address_or_a_missing_permission_is_explained_in_plain_words(site, ada):
    assert "There is no page at this address" in ada.text("/jobs/abc", 404)
    assert "no valid value for 'holding'" in ada.text("/deleted", 422, holding="abc")
    assert "“Administrator” or “User”" in site.reader("bo", "monitor").text("/jobs", 403)


def test_names_that_look_like_others_are_refused_everywhere(archive):
    archive.users.add("grace", ["api"])
    with pytest.raises(Conflict, match="'grace' already exists"):
        archive.users.add("GRACE", ["api"])
    with pytest.raises(UsageError, match="looks like several"):
        archive.users.change("grace", groups=["climate,ocean"])
    with archive._catalog.writing() as tx:
        accounts.save(tx, replace(accounts.get(tx, "grace"), groups=["old, name"]))
    assert archive.users.add("bo", ["api"], groups=["old, name"]).groups == ["old, name"]


def test_an_admin_needs_the_current_password_to_change_their_own(site, ada):
    form = next(form for form in ada.get("/users/edit", name="ada").forms if "seen" in form.fields)
    assert "password" not in form.fields
    page = ada.post(form.action, 400, **dict(form.form_values()), password="a new one")
    assert "on the page Your account" in words_of(page)
    assert PlainBrowser(site.url, "ada").csrf


def test_the_tokens_of_a_disabled_user_do_not_look_live(site, ada):
    site.account("bo")
    with site.archive._catalog.writing() as tx:  # Release 0.1.0 kept the tokens.
        accounts.save(tx, replace(accounts.get(tx, "bo"), disabled=True))
    assert "bo Disabled, so the token does not work" in ada.text("/tokens")


def test_a_double_click_starts_one_job_with_one_line_in_the_audit_log(site, ada, tree):
    site.archive.put(tree)
    with ThreadPoolExecutor(2) as pool:
        pages = list(pool.map(lambda _: ada("POST", "/preservation/verify", data={"csrf": ada.csrf}), "12"))
    assert pages[0].url == pages[1].url
    assert [job.kind for job in site.archive.jobs()].count("verify") == 1
    log = ada.get("/audit", event="repair")
    assert log.xpath("//option[@selected]/text()") == log.xpath("//td[3]/a/text()") == ["Repair started"]
    assert "Signed in" in log.xpath("//option/text()")


@pytest.mark.parametrize("what", ["", "?path={tree}/notes.txt", "?version=1"])
def test_a_delete_or_undelete_that_is_sent_again_has_succeeded(site, ada, tree, what):
    site.archive.put(tree)
    site.archive.put(trees.build(tree, {"new": b"1"}))
    other_session, path = PlainBrowser(site.url, "ada"), "/holdings/1/delete" + what.format(tree=tree)
    (mark,) = ada.get(path).xpath("//input[@name='mark']/@value")
    pages = [browser.post(path, mark=mark) for browser in (ada, other_session)]
    (undo,) = pages[1].xpath("//main//form/@action")
    ada.post(path, 404, mark="of something else")
    for browser in (ada, other_session):
        assert "The deleted data is back" in words_of(browser.post(undo))


def test_a_deleted_holdings_address_leads_to_its_deletion(site, ada, tree):
    for label in ("first", "second"):
        site.archive.put(tree, label)
        site.archive.delete(label)
    assert ada.get("/deleted").xpath("//td[1]/text()") == ["second", "first"]
    page = ada.get("/holdings/1", tab="versions")
    assert ("That holding was deleted" in words_of(page), page.xpath("//td[1]/text()")) == (True, ["first"])
    site.reader("bo", "api", groups=["other"]).get("/holdings/1", 404)
    site.archive.put(tree, "taken")
    refused = ada.post(page.xpath("//main//form/@action")[0], 409, label="taken")
    assert complaint(refused)[:2] == ("label", "taken")
    assert "--label" not in words_of(refused)
