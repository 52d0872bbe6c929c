import socket

import pytest

from longhold.catalog import jobs
from longhold.errors import SettingsError, UsageError
from longhold.model import LONG_JOB
from longhold.util.clock import now
from tests.support import packages
from tests.support.backends import on_every_backend
from tests.support.packages import running
from tests.support.services import PASSWORD
from tests.support.waiting import PATIENCE, wait_for

ADA = "ada@example.org"


def mail_check(archive):
    return next(check for check in archive.doctor() if check.subject == "mail")


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_a_follower_is_told_when_the_job_ends(smtp, open_archive, longhold, tree, monkeypatch, security):
    smtp.start(security)
    monkeypatch.setenv("LONGHOLD_MAIL_SECURITY", security)
    for name in ("USER", "PASSWORD") if security == "none" else ():
        monkeypatch.delenv(f"LONGHOLD_MAIL_{name}")
    archive = open_archive()
    longhold("notify", archive.put(tree, "Köln <b>", queue=True).id, ADA)
    archive.run(["index"], once=True)
    assert smtp.received == []
    for _ in range(2):
        archive.run(["transfer-put"], once=True)
    (email_message,) = smtp.received
    assert (email_message["Delivered-To"], smtp.subjects) == (ADA, ["Job 1 (put): done"])
    assert "put of Köln <b>" in email_message.get_content()
    assert mail_check(archive).state == "ok"


@on_every_backend
def test_an_account_is_told_of_its_long_jobs_and_of_those_it_asks_for(site, smtp, tree):
    ada = site.start(["web"]).account("ada")
    short, long, asked = (ada.post("/puts", 202, paths=[site.root], label=name)["id"] for name in "abc")
    assert "no email address" in ada("PUT", f"/jobs/{asked}/notification", 409).text
    ada("PATCH", "/me", json={"email": ADA, "notify": True})
    for method, job in (("PUT", asked), ("PUT", short), ("DELETE", short)):
        ada(method, f"/jobs/{job}/notification", 204)
    with site.archive._catalog.writing() as tx:
        jobs.change(tx, long, created=now() - LONG_JOB)
    for job in (short, long, asked):
        ada.post(f"/jobs/{job}/cancel")
    wait_for(lambda: len(smtp.received) == 2)
    assert sorted(smtp.subjects) == [f"Job {job} (put): cancelled" for job in (long, asked)]


def test_a_server_that_hangs_delays_no_job_and_loses_no_mail(smtp, open_archive, home, monkeypatch):
    monkeypatch.setenv("LONGHOLD_MAIL_TIMEOUT_SECONDS", "600")
    archive = open_archive()
    archive.notify(archive.deposit(packages.write("sip.zip", packages.uof())).job.id, ADA)
    smtp.stop()
    silent = socket.create_server(("127.0.0.1", smtp.port))
    silent.settimeout(PATIENCE)
    with running(archive, "scheduler", "loader", "stats"):
        with silent, silent.accept()[0]:
            packages.write(home / "upload/second.zip", packages.uof(identifier="second"))
            wait_for(lambda: [job.state for job in archive.jobs()] == ["done"] * 2)
            assert archive.overview().unsent_mail == 1
        smtp.start()
        wait_for(lambda: not archive.overview().unsent_mail)
    assert smtp.subjects == ["Ticket 1 (deposit): done"]


def test_a_deferred_address_gets_the_mail_later_and_a_refused_one_blocks_nothing(smtp, open_archive, tree):
    archive, smtp.answers = open_archive(), {ADA: "450 later", "gone@example.org": "550 no such user"}
    job = archive.put(tree)
    for address in (*smtp.answers, "here@example.org"):
        archive.notify(job.id, address)
    archive.run([], once=True)
    assert archive.overview().unsent_mail == 1
    del smtp.answers[ADA]
    wait_for(lambda: archive.run([], once=True) or not archive.overview().unsent_mail)
    assert [message["Delivered-To"] for message in smtp.received] == ["here@example.org", ADA]


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("PASSWORD", "wrong", "refused the sign-in with mail.user"),
        ("CA_FILE", "", "set mail.ca_file"),
        ("SECURITY", "tls", "TLS"),
    ],
)
def test_doctor_says_why_no_mail_goes(smtp, open_archive, monkeypatch, variable, value, words):
    monkeypatch.setenv(f"LONGHOLD_MAIL_{variable}", value)
    check = mail_check(open_archive())
    assert (check.state, words in check.detail, PASSWORD in check.detail) == ("failed", True, False)


def test_no_password_goes_to_a_server_without_tls(smtp, open_archive, longhold, monkeypatch):
    smtp.start("none")
    assert "STARTTLS" in mail_check(open_archive()).detail
    assert PASSWORD not in longhold("config").out
    monkeypatch.setenv("LONGHOLD_MAIL_SECURITY", "none")
    with pytest.raises(SettingsError, match="never sends a password unencrypted"):
        open_archive()


@pytest.mark.parametrize(
    "address", ["a@b\n", "a@b\r\nBcc: c@d", "a@b, c@d", "Ada <a@b>", "ada", "=?utf-8?q?x?=@b"]
)
def test_only_one_plain_address_is_taken(archive, address):
    with pytest.raises(UsageError, match="not a single email address"):
        archive.users.add("ada", ["api"], email=address)
