"""Which addresses are tried again, for each way in which a real mail server can fail."""

import pytest

from longhold.errors import MailUnavailable
from longhold.model import Email
from longhold.notifications import alerts, outbox
from longhold.notifications import smtp as sending
from longhold.util.clock import now
from tests.support.mail import HANG_UP
from tests.support.waiting import wait_for

A, B, C = EVERYONE = ["a@example.org", "b@example.org", "c@example.org"]


@pytest.fixture
def send(smtp, open_archive):
    settings = open_archive().settings.mail
    return lambda: sending.send(settings, Email(id="1", time=now(), subject="Hi", text=".\nö", to=EVERYONE))


@pytest.mark.parametrize(
    ("answers", "delivered", "again"),
    [
        ({}, EVERYONE, []),
        ({A: "421 closing"}, [], EVERYONE),
        ({B: "421 closing"}, [], EVERYONE),
        ({C: "421 closing"}, [], EVERYONE),
        ({A: "550 unknown", B: "421 closing"}, [], [B, C]),
        ({A: "450 later", B: "550 unknown"}, [C], [A]),
        ({A: "450 later", B: "550 unknown", C: "452 too many"}, [], [A, C]),
        ({C: "552 too many recipients"}, [A, B], [C]),
        (dict.fromkeys(EVERYONE, "530 sign in first"), [], EVERYONE),
        ({"DATA": "421 closing"}, [], EVERYONE),
        ({A: "550 unknown", "DATA": "451 later"}, [], [B, C]),
        ({A: "450 later", "DATA": "554 refused"}, [], [A]),
        ({"DATA": "552 too large"}, [], []),
        ({"QUIT": "421 closing"}, EVERYONE, []),
        ({A: "450 later", "QUIT": HANG_UP}, [B, C], [A]),
    ],
)
def test_each_address_gets_the_mail_or_is_tried_again_or_is_logged(
    smtp, send, caplog, answers, delivered, again
):
    smtp.answers = answers
    assert send() == again
    assert [message["Delivered-To"] for message in smtp.received] == [", ".join(delivered)] * bool(delivered)
    assert all(message.get_content().splitlines() == [".", "ö"] for message in smtp.received)
    errors = " ".join(record.getMessage() for record in caplog.records if record.name == sending.__name__)
    assert {address for address in EVERYONE if address in errors} == {*EVERYONE} - {*delivered, *again}


@pytest.mark.parametrize(
    "answers",
    [{stage: HANG_UP} for stage in ("MAIL", B, "DATA")] + [{"MAIL": "421 closing"}, {"MAIL": "451 later"}],
)
def test_a_session_that_breaks_off_is_an_outage_and_blames_no_setting(smtp, send, answers):
    smtp.answers = answers
    with pytest.raises(MailUnavailable) as raised:
        send()
    assert "mail.sender" not in str(raised.value)
    assert smtp.received == []


def test_every_operator_gets_an_alert_once_after_a_421(smtp, open_archive, monkeypatch):
    monkeypatch.setenv("LONGHOLD_MAIL_TO", ",".join(EVERYONE))
    archive, smtp.answers = open_archive(), {B: "421 closing"}
    with archive._catalog.writing() as tx:
        alerts.queue_email(tx, "Trouble", "A store is down.")
    outbox.send_next(archive._catalog, archive.settings)
    smtp.answers = {}
    wait_for(lambda: outbox.send_next(archive._catalog, archive.settings))
    assert [message["Delivered-To"] for message in smtp.received] == [", ".join(EVERYONE)]
    assert archive.overview().unsent_mail == 0
