"""The secrets of links, which let anybody who has one read one holding without an account."""

import hashlib
import secrets

from longhold.accounts.principal import HeldLink, Principal
from longhold.catalog import Catalog, accounts, grants, holdings
from longhold.config.settings import Settings
from longhold.model import Account
from longhold.util.clock import now


def new_secret() -> str:
    return secrets.token_hex(24)  # Mail programs may drop a final hyphen from a URL, so it has none.


def digest_of(secret: str) -> str:
    """A fast hash is enough, because the secret is too long to be guessed."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def holder_of(catalog: Catalog, settings: Settings, secret: str, address: str) -> Principal | None:
    """Return the holder of this link, or None if the link does not work now. Nothing is cached."""
    if not settings.web.links:
        return None
    with catalog.reading() as tx:
        link = grants.link_with(tx, digest_of(secret))
        if not link or (link.expires and link.expires <= now()) or not holdings.find(tx, link.holding_id):
            return None
        if (maker := accounts.get(tx, link.by)) and maker.disabled:  # That person still knows the secret.
            return None
    # No account can have this name, because of the colon.
    account = Account(f"link:{link.name}", [], [], [], "local", "")
    return Principal(account, address, link=HeldLink(link.name, link.holding_id))
