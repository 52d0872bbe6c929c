"""Send one email through the mail server."""

import logging
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP

from longhold.config.maintenance import MailSettings
from longhold.errors import MailUnavailable
from longhold.model import Email
from longhold.util.names import show

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_CLOSING = 421
# These replies to RCPT say nothing against the address: the server wants a sign-in, or has too many
# recipients (RFC 5321, section 4.5.3.1.10).
_NOT_FINAL = (530, 552)

log = logging.getLogger(__name__)


def title_of(settings: MailSettings) -> str:
    return f"the mail server {settings.host}:{settings.port or _PORTS[settings.security]}"


def send(settings: MailSettings, email: Email) -> list[str]:
    """Return the addresses to try again later. Raise `MailUnavailable` if all must be tried again."""
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["From"], message["To"], message["Date"] = settings.sender, ", ".join(email.to), email.time
    message["Subject"] = f"[longhold] {email.subject}"
    # The id is the same in every attempt, so mail readers show an email once even if it was sent twice.
    message["Message-ID"] = f"<{email.id}@{str(settings.sender).partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(email.text)
    with session(settings) as server:
        delivered, refused = _transfer(server, str(settings.sender), email.to, message.as_bytes())
    for address, code in refused.items():
        log.error(
            "%s refused to deliver the mail '%s' to %s (SMTP code %s)",
            title_of(settings),
            email.subject,
            address,
            code,
        )
    return [address for address in email.to if address not in delivered and address not in refused]


def _transfer(
    server: smtplib.SMTP, sender: str, addresses: list[str], content: bytes
) -> tuple[list[str], dict[str, int]]:
    """Return the addresses that got the email, and the reply code of each permanently refused address.

    smtplib's `sendmail` cannot tell this: when it fails, it forgets which addresses the server had accepted.
    """
    server.ehlo_or_helo_if_needed()
    code, reply = server.mail(sender)
    if code != 250:
        raise smtplib.SMTPSenderRefused(code, reply, sender)
    accepted: list[str] = []
    refused: dict[str, int] = {}
    for address in addresses:
        code, _ = server.rcpt(address)
        if code == _CLOSING:
            return [], refused
        if code in (250, 251):
            accepted.append(address)
        elif code >= 500 and code not in _NOT_FINAL:
            refused[address] = code
    if not accepted:
        return [], refused
    try:
        code, _ = server.data(content)
    except smtplib.SMTPDataError as error:  # The server did not ask for the content.
        code = error.smtp_code
    else:
        if code == 250:
            return accepted, refused
    return [], refused | dict.fromkeys(accepted if code >= 500 else (), code)


@contextmanager
def session(settings: MailSettings) -> Iterator[smtplib.SMTP]:
    try:
        with closing(_connect(settings)) as server:
            if settings.security == "starttls":
                server.starttls(context=ssl.create_default_context(cafile=settings.ca_file))
            if settings.user and settings.password:
                server.login(settings.user, settings.password)
            yield server
            with suppress(OSError):
                server.quit()
    # The server's text is left out, as it may quote the password.
    except smtplib.SMTPResponseException as error:
        what = {
            smtplib.SMTPAuthenticationError: "the sign-in with mail.user and mail.password",
            smtplib.SMTPSenderRefused: "the sender address in mail.sender",
        }
        is_final = error.smtp_code >= 500
        refusal = (
            f"refused {what.get(type(error), 'the request')}"
            if is_final
            else "cannot accept mail at the moment"
        )
        raise MailUnavailable(f"{title_of(settings)} {refusal} ({error.smtp_code})") from None
    except ssl.SSLError as error:
        hint = (
            "Check the settings mail.security and mail.port. If a private certificate authority signed the "
            "server's certificate, set mail.ca_file."
        )
        raise MailUnavailable(
            f"the TLS connection to {title_of(settings)} failed: {error.reason}", hint
        ) from None
    except (OSError, UnicodeError) as error:
        why = show(str(getattr(error, "strerror", None) or error).rstrip("."))
        raise MailUnavailable(f"{title_of(settings)} cannot be used: {why}") from None


def _connect(settings: MailSettings) -> smtplib.SMTP:
    # Without a host name, smtplib would look this machine up in DNS, which may hang.
    where = str(settings.host), settings.port or _PORTS[settings.security], socket.gethostname()
    if settings.security == "tls":
        context = ssl.create_default_context(cafile=settings.ca_file)
        return smtplib.SMTP_SSL(*where, timeout=settings.timeout_seconds, context=context)
    return smtplib.SMTP(*where, timeout=settings.timeout_seconds)
