"""Which asset a package joins, and which group may read it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold.errors import Conflict, Interrupted, JobFailed
from tests.support.faults import lose_catalog, on
from tests.support.packages import ID, bag, ingest_uploads, mets_xml, retrieved, uof, write


def nameless_bag(content):
    return bag({"a": content}, info="")


def nameless_eark(content):
    """Return a package of E-ARK version 1, because version 2 requires an identifier."""
    mets = b'<mets xmlns="http://www.loc.gov/METS/" PROFILE="http://www.eark-project.com/METS/IP.xml"/>'
    return {"METS.xml": mets, "representations/r/data/a": content}


def groups(archive):
    return sorted((holding.group, holding.newest.number) for holding in archive.holdings())


@pytest.mark.parametrize("name", ["export.zip", "export"])
@pytest.mark.parametrize("make", [nameless_bag, nameless_eark])
def test_a_file_name_never_adds_a_package_to_an_asset(archive, make, name):
    sent = [("climate", b"1"), ("ocean", b"2"), ("climate", b"3"), ("climate", b"4"), ("ocean", b"1")]
    tickets = [archive.deposit(write(name, make(content)), group=group) for group, content in sent]
    assert tickets[0].identifier == "export"
    for ticket, (group, content) in zip(tickets, sent, strict=True):
        asset = archive.holding(ticket.identifier)
        assert (asset.group, asset.newest.number) == (group, 1)
        assert retrieved(archive, ticket.identifier) == make(content)


def test_the_same_package_is_stored_once_and_its_identifier_adds_a_version(archive):
    for content in (b"1", b"2"):
        first, again = (archive.deposit(write("export.zip", nameless_bag(content))) for _ in range(2))
        assert (again.outcome, again.identifier) == ("duplicate", first.identifier)
    (note,) = (finding.reason for finding in archive.findings(first.job.id) if finding.code == "identifier")
    assert f"'{first.identifier}' if it is accepted. To add a later package" in note
    assert archive.deposit(write("export.zip", nameless_bag(b"3")), first.identifier).aip == 2


def test_a_new_identifier_avoids_labels_and_deleted_assets(archive, tree):
    archive.put(tree, label="put")
    archive.deposit(write("gone.zip", nameless_bag(b"1")))
    archive.delete("gone")
    for name in ("put", "gone"):
        assert archive.deposit(write(f"{name}.zip", nameless_bag(b"2"))).identifier.startswith(f"{name}-")
    archive.undelete("gone")
    assert retrieved(archive, "gone") == nameless_bag(b"1")


@pytest.mark.parametrize("name", ["n" * 251, "a\nb\udcff", " "], ids=["long", "control", "blank"])
def test_any_file_name_gives_an_identifier(archive, name):
    made = {
        archive.deposit(write(f"{name}.zip", nameless_bag(content))).identifier for content in (b"1", b"2")
    }
    assert {archive.holding(identifier).label for identifier in made} == made
    assert len(made) == 2


def test_packages_of_one_name_that_arrive_together_get_an_asset_each(open_archive, archive):
    def deposit(number):
        return open_archive().deposit(write(f"{number}/export.zip", nameless_bag(b"%d" % number)), group="g")

    archive.deposit(write("first.zip", uof()), group="g")
    with ThreadPoolExecutor() as pool:
        list(pool.map(deposit, range(4)))
    assert groups(archive) == [("g", 1)] * 5


def test_a_ticket_that_was_interrupted_after_its_commit_makes_no_second_asset(open_archive, archive):
    def interrupt():
        raise KeyboardInterrupt

    archive.deposit(write("export.zip", nameless_bag(b"1")), group="g")
    stopped = open_archive(wrap_store=on("write", interrupt, prefix="records/"))
    with pytest.raises(Interrupted):
        stopped.deposit(write("export.zip", nameless_bag(b"2")), group="g")
    made = archive.ticket(2).identifier
    archive.deposit(write("next.zip", nameless_bag(b"3")), made)
    assert archive.retry(2).state == "done"
    assert sorted(holding.label for holding in archive.holdings()) == ["export", made]


def test_an_upload_that_is_found_again_after_the_loss_of_the_catalog_makes_no_second_asset(archive, home):
    write(home / "upload/export.zip", nameless_bag(b"1"))
    ingest_uploads(archive)
    write(home / "upload/export.zip", nameless_bag(b"2"))
    ingest_uploads(archive)
    write(home / f"upload/.queued/{'0' * 32}/export.zip", nameless_bag(b"2"))
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    ingest_uploads(archive)
    assert [ticket.outcome for ticket in archive.tickets("export.zip")] == ["duplicate"]
    assert [version for _, version in groups(archive)] == [1, 1]


@pytest.mark.parametrize(
    ("first", "second", "identifier"),
    [
        (bag({"a": b"1"}), bag({"a": b"2"}), None),
        (bag({"a": b"1"}), bag({"a": b"1"}), None),
        (nameless_eark(b"1"), nameless_eark(b"2"), "given"),
        ({"a": b"1"}, {"a": b"2"}, "given"),
        (uof(), uof(title="New"), None),
        (uof(), {"mets.xml": mets_xml(title="New")}, None),
    ],
    ids=["bag", "duplicate", "eark", "plain", "uof", "metadata update"],
)
def test_a_chosen_group_is_never_dropped(archive, first, second, identifier):
    archive.deposit(write("first.zip", first), identifier, group="climate")
    package = write("second.zip", second)
    for check in (True, False):
        with pytest.raises(JobFailed, match=r"belongs to the group 'climate', but .* the group 'ocean'"):
            archive.deposit(package, identifier, group="ocean", check=check)
    with pytest.raises(JobFailed, match="deposit it for the group 'climate'"):
        archive.retry(3)
    assert groups(archive) == [("climate", 1)]
    assert archive.deposit(package, identifier, group="climate").job.state == "done"
    assert archive.deposit(package, identifier).job.group == "climate"


def test_another_identifier_makes_a_new_asset_in_the_chosen_group(archive, longhold):
    package = write("sip.zip", bag({"a": b"1"}))
    longhold("deposit", package, "--group", "climate")
    assert "another identifier" in longhold("deposit", package, "--group", "ocean", code=1).err
    longhold("deposit", package, "--group", "ocean", "--id", "other")
    assert groups(archive) == [("climate", 1), ("ocean", 1)]


def test_the_group_of_an_upload_folder_is_never_dropped(open_archive, home):
    folder = '[uploads.{0}]\npath = "{0}/in"\nreceipts = "{0}/out"\nowner = "ada"\ngroup = "{0}"\n'
    archive = open_archive(folder.format("climate") + folder.format("ocean"))
    for group in ("climate", "ocean"):
        write(home / group / "in/export.zip", nameless_bag(group.encode()))
        write(home / group / "in/sip.zip", uof(title=group))
        ingest_uploads(archive)
    assert groups(archive) == [("climate", 1), ("climate", 1), ("ocean", 1)]
    assert "belongs to the group 'climate'" in next(archive.tickets(ID)).job.error


def test_a_server_shows_a_package_only_to_the_chosen_group(site, remote_for):
    both, one = site.start().account("ada", groups=["climate", "ocean"]), site.account("bo")
    both.deposit(write("export.zip", nameless_bag(b"1")), group="climate")
    second = both.deposit(write("export.zip", nameless_bag(b"2")), group="ocean")
    third = remote_for(both).deposit(write("export.zip", nameless_bag(b"3")), group="ocean")
    refused = both.deposit(write("sip.zip", nameless_bag(b"4")), "error", group="ocean", identifier="export")
    with pytest.raises(JobFailed, match="belongs to the group 'climate'"):
        remote_for(both).deposit("sip.zip", "export", group="ocean")
    for hidden in (f"/assets/{second['holding']}", f"/assets/{third.job.holding}", f"/jobs/{refused['id']}"):
        one.get(hidden, 404)
    assert groups(site.archive) == [("climate", 1), ("ocean", 1), ("ocean", 1)]
    # An admin can add to an asset of any group, so the page must take any group.
    assert site.reader("root").get("/deposit").forms[1].inputs["group"].tag == "input"


def test_a_put_through_a_server_never_drops_its_group(site, remote_for, nlds_for):
    both = site.start().account("ada", groups=["climate", "ocean"])
    (file := site.root / "f").write_bytes(b"1")
    holding = both.put(file, label="f", group="climate")["holding"]
    file.write_bytes(b"22")
    for into in ({"label": "f"}, {"holding": holding}, {}):
        assert "group 'climate'" in both.post("/puts", 409, paths=[file], group="ocean", **into)["detail"]
    with pytest.raises(Conflict, match="group 'climate'"):
        remote_for(both).put(file, label="f", group="ocean")
    nlds = nlds_for(both, "ocean")
    for into in (("-l", "f"), ("-i", holding)):
        assert "group 'climate'" in nlds("put", *into, file, "-j").out
    assert groups(site.archive) == [("climate", 1)]
