"""A real SMTP server on loopback, which wants TLS and a sign-in."""

import email
import email.policy
import ssl
from contextlib import contextmanager

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.services import PASSWORD, certify, free_port

OPERATORS = "operators@example.org"
HANG_UP = "close the connection without a reply"


class MailServer:
    def __init__(self, folder):
        folder.mkdir()
        self.port, self.certificate = free_port(), certify(folder)
        self.received = []
        self.answers = {}  # Replies to RCPT by address, and to "MAIL", "DATA" and "QUIT".
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(self.certificate, folder / "key.pem")
        self._controller = None

    @property
    def subjects(self):
        return [message["Subject"].removeprefix("[longhold] ") for message in self.received]

    @property
    def variables(self):
        given = {"host": "127.0.0.1", "port": self.port, "ca_file": self.certificate, "retry_seconds": 0.1}
        given |= {"user": "longhold", "password": PASSWORD, "sender": "archive@example.org", "to": OPERATORS}
        return {f"LONGHOLD_MAIL_{key.upper()}": str(value) for key, value in given.items()}

    def start(self, security="starttls"):
        ways = {
            "starttls": {"tls_context": self._tls, "require_starttls": True, "auth_required": True},
            "tls": {"ssl_context": self._tls, "auth_require_tls": False},
            "none": {},
        }
        self.stop()
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="mail",
            ready_timeout=60,
            authenticator=_check,
            **ways[security],
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            transports = self._controller.loop._transports
            held = list(transports.values())
            self._controller.stop()
            # The event loop may end before it has closed a connection, and the warning about that would fail
            # a test.
            for transport in (*held, *transports.values()):
                if transport._sock:
                    transport._sock = transport._sock.close()
        self._controller = None

    @contextmanager
    def stopped(self):
        self.stop()
        yield
        self.start()

    def _answer(self, server, key, usual="250 OK"):
        if self.answers.get(key) == HANG_UP:
            server.transport.abort()
        return self.answers.get(key, usual)

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = address
        return self._answer(server, "MAIL")

    async def handle_QUIT(self, server, session, envelope):
        return self._answer(server, "QUIT", "221 Bye")

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.answers:
            envelope.rcpt_tos.append(address)
        return self._answer(server, address)

    async def handle_DATA(self, server, session, envelope):
        if "DATA" in self.answers:
            return self._answer(server, "DATA")
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message["Delivered-To"] = ", ".join(envelope.rcpt_tos)
        self.received.append(message)
        return "250 OK"


def _check(server, session, envelope, mechanism, given):
    return AuthResult(success=tuple(given) == (b"longhold", PASSWORD.encode()), handled=False)


@pytest.fixture
def smtp(tmp_path, monkeypatch):
    """Yield a running mail server, which the environment variables tell longhold to use."""
    server = MailServer(tmp_path / "smtp")
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    server.start()
    yield server
    server.stop()
