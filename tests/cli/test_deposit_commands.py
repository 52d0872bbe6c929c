import pytest

from tests.support.packages import ID, bag, mets_xml, read, uof, write


def test_the_deposit_commands_work_together(longhold, home):
    write("atlas.zip", uof())
    assert longhold("deposit", "atlas.zip", "--check").out.startswith(
        f"Valid: atlas.zip (4 files, 5.8 kB) would be accepted as '{ID}'"
    )
    done = longhold("deposit", "atlas.zip").out
    assert done.startswith(f"Done: stored atlas.zip (4 files, 5.8 kB) as package 1 of '{ID}'")
    assert done.endswith("a koala package. It was NOT scanned for viruses. (ticket 2)\n")
    assert "already stored" in longhold("deposit", "atlas.zip").out
    assert (
        "new metadata of package 1"
        in longhold("deposit", write("new.zip", {"mets.xml": mets_xml(title="Neue Wege")})).out
    )
    assert longhold("search", "title:neue wege").out.splitlines()[1].split() == [
        ID,
        "1",
        "koala",
        "Neue",
        "Wege",
    ]
    assert "Version 2: new metadata for package 1 (koala, from new.zip)" in longhold("asset", ID).out
    assert longhold("status", "atlas.zip").out.startswith(f"Ticket 3: deposit '{ID}' from atlas.zip")
    assert len(longhold("status", ID, "--all").out.splitlines()) == 5
    assert "package/content/atlas.pdf" in longhold("ls", ID).out
    assert "dip.zip" in longhold("retrieve", ID, "--target", "dip.zip").out
    assert read("dip.zip") == uof(title="Neue Wege")
    assert not (home / "error").exists()


def test_some_good_and_some_bad_packages_are_done_in_part(longhold):
    write("good.zip", uof())
    write("bad.zip", uof() | {"content/empty": b"x"})
    result = longhold("deposit", "bad.zip", "good.zip", code=3)
    reason = "the file's size in bytes does not match the SIZE that mets.xml lists for it"
    assert f"failed: content/empty: {reason} (expected 0, found 1)" in result.err
    assert "ticket 1 for bad.zip failed" in result.err
    longhold("deposit", "bad.zip", "--check", code=1)
    tickets = longhold("deposit", "bad.zip", "good.zip", "--json", code=3).json["tickets"]
    assert [(ticket["file_name"], ticket["state"], len(ticket["findings"])) for ticket in tickets] == [
        ("bad.zip", "error", 3),
        ("good.zip", "done", 1),
    ]


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        ("20.3", "the bag declares 3 files (20 bytes), but holds 2 files (12 bytes)."),
        (
            "many",
            "the line Payload-Oxum does not have the form BYTES.FILES. The bag holds 2 files (12 bytes)",
        ),
    ],
)
def test_a_wrong_payload_oxum_is_explained_in_files_and_bytes(longhold, declared, reason):
    write("bag.zip", bag({"a": b"123456", "b": b"654321"}, info=f"Payload-Oxum: {declared}\n"))
    (ticket,) = longhold("deposit", "bag.zip", "--json", code=1).json["tickets"]
    (finding,) = (finding for finding in ticket["findings"] if finding["code"] == "oxum")
    assert finding["reason"].startswith(reason)
    assert (finding["expected"], finding["found"]) == (declared, "12.2")


def test_the_other_commands_answer_in_json(longhold, corpora):
    def json(*arguments):
        return longhold(*arguments, "--json").json

    schemas = (corpora / "schemas" / name for name in ("mets.xsd", "xlink.xsd"))
    assert len(json("schemas", "add", *schemas)["schemas"]) == 2
    assert json("types", "add", "fmt/95", "-d", "PDF/A")["types"] == [
        {"id": "fmt/95", "description": "PDF/A"}
    ]
    assert json("types", "rm", "fmt/95")["types"] == []
    json("deposit", write("atlas.zip", uof()))
    assert json("status", ID)["schemas"] == ["mets.xsd", "xlink.xsd"]
    assert json("search", "karto*")["results"][0]["identifier"] == ID
    assert len(json("asset", ID)["packages"][0]["events"]) == 6
    assert json("retrieve", ID, "--target=dip.tar")["path"].endswith("/dip.tar")
    assert json("run", "purger", "--once") == {"roles": ["purger"]}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["deposit", "a.zip", "b.zip", "--id=x"], 2, "names one holding"),
        (["deposit", "typo.zip"], 1, "no such file"),
        (["retrieve", ID[:-1], "--target=a.zip"], 1, f"Did you mean '{ID}'?"),
        (["retrieve", ID, "--target=a.rar"], 2, "must end in .zip or .tar"),
        (["retrieve", ID, "--target=a.zip", "--aip=2"], 1, "has no archived package 2"),
        (["retrieve", ID, "--target=../a.zip", "--queue"], 2, "a file name without a folder"),
        (["run", "lodaer"], 2, "The roles are"),
        (["status", "typo.zip"], 1, "no job or ticket"),
    ],
)
def test_mistakes_get_a_cause_and_an_exit_code(longhold, arguments, code, message):
    longhold("deposit", write("atlas.zip", uof()))
    assert message in longhold(*arguments, code=code).err
