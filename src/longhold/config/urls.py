"""Check and mask the URLs of services, which may hold passwords."""

import re
from urllib.parse import urlsplit

SCHEMES = {
    "catalog": ("sqlite", "postgresql", "postgres", "mysql", "mariadb"),
    "broker": ("amqp", "amqps"),
    "redis": ("redis", "rediss", "unix"),
}

_PASSWORD = re.compile(r"(?<=://)([^:/]*:).*(?=@)", re.DOTALL)
_PASSWORD_IN_QUERY = re.compile(r"([?&][^=&]*(?:pass|secret|ssl_options)[^=&]*=)[^&]*", re.IGNORECASE)


def masked(url: str) -> str:
    return _PASSWORD_IN_QUERY.sub(r"\1***", _PASSWORD.sub(r"\1***", url))


def fault_of(url: str, service: str) -> str | None:
    """Return what is wrong with a URL. Never quote the URL, because any part may be the password."""
    scheme, slashes, _ = url.partition("://")
    if not slashes or scheme.partition("+")[0] not in SCHEMES[service]:
        return f"the URL must begin with {' or '.join(f'{known}://' for known in SCHEMES[service])}"
    if scheme.startswith("sqlite"):
        return None
    try:
        parts = urlsplit(url)
        if service == "redis" and parts.username and parts.password is None:
            return "the password in the URL needs a colon before it, as in redis://:PASSWORD@HOST"
        if url.count("@") == parts.netloc.count("@") <= 1 and parts.port != 0:
            return None
    except ValueError:
        pass
    return (
        "the URL has an invalid port, or its user name or password contains one of the characters "
        "@ / ? # [ ]. Percent-encode those characters, for example @ as %40"
    )
