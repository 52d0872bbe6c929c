"""Hand one letter to the mail server."""

import logging
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP

from longhold.config.operations import MailSettings
from longhold.errors import MailUnavailable
from longhold.model import Letter
from longhold.names import show

_PORTS = {"starttls": 587, "tls": 465, "none": 25}

log = logging.getLogger(__name__)


def title_of(settings: MailSettings) -> str:
    return f"the mail server {settings.host}:{settings.port or _PORTS[settings.security]}"


def send(settings: MailSettings, letter: Letter) -> list[str]:
    """Returns the addresses that it has put off. Raises `MailUnavailable` if it may take the letter later."""
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["From"], message["To"], message["Date"] = settings.sender, ", ".join(letter.to), letter.time
    message["Subject"] = f"[longhold] {letter.subject}"
    # The same each time, so that a letter which had to be sent twice is shown once.
    message["Message-ID"] = f"<{letter.id}@{str(settings.sender).partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(letter.text)
    with session(settings) as server:
        try:
            refused = server.send_message(message, settings.sender, letter.to)
        except smtplib.SMTPRecipientsRefused as error:
            refused = error.recipients
        except smtplib.SMTPDataError as error:
            refused = dict.fromkeys(letter.to, (error.smtp_code, b""))
    for address, (code, _) in refused.items():
        if code >= 500:
            log.error("%s has refused '%s' for %s (%s)", title_of(settings), letter.subject, address, code)
    return [address for address, (code, _) in refused.items() if code < 500]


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
    except smtplib.SMTPResponseException as error:  # Its words may quote the sign-in.
        what = {
            smtplib.SMTPAuthenticationError: "mail.user and mail.password",
            smtplib.SMTPSenderRefused: "mail.sender",
        }
        refusal = f"refuses {what.get(type(error), 'to serve')} ({error.smtp_code})"
        raise MailUnavailable(f"{title_of(settings)} {refusal}") from None
    except ssl.SSLError as error:
        hint = (
            "Check mail.security and mail.port. If a private CA has signed its certificate, set mail.ca_file."
        )
        raise MailUnavailable(f"TLS with {title_of(settings)} failed: {error.reason}", hint) from None
    except (OSError, UnicodeError) as error:
        why = show(str(getattr(error, "strerror", None) or error).rstrip("."))
        raise MailUnavailable(f"{title_of(settings)} cannot be used: {why}") from None


def _connect(settings: MailSettings) -> smtplib.SMTP:
    # Given no name, smtplib would ask DNS for this machine's, which may hang.
    where = str(settings.host), settings.port or _PORTS[settings.security], socket.gethostname()
    if settings.security == "tls":
        context = ssl.create_default_context(cafile=settings.ca_file)
        return smtplib.SMTP_SSL(*where, timeout=settings.timeout_seconds, context=context)
    return smtplib.SMTP(*where, timeout=settings.timeout_seconds)
