"""The text that the pages show for states, steps and codes."""

import re

from markupsafe import Markup

from longhold.model import Package
from longhold.util.advice import without_shell_advice

KINDS = {
    "deposit": "Deposit",
    "check": "Check",
    "put": "Put",
    "get": "Get",
    "retrieve": "DIP",
    "diff": "Compare",
    "verify": "Verify",
    "migrate": "Copy to stores",
    "evict": "Evict",
    "stage": "Recall",
    "purge": "Purge",
    "backup": "Catalog backup",
}
# Each state has a text and the CSS class of its badge.
STATES = {
    "queued": ("Queued", "plain"),
    "running": ("Running", "busy"),
    "done": ("Done", "good"),
    "partial": ("Done in part", "warn"),
    "failed": ("Failed", "bad"),
    "error": ("Error", "bad"),
    "fatal": ("Fatal", "bad"),
    "cancelled": ("Cancelled", "plain"),
    "interrupted": ("Interrupted", "warn"),
}
PARTIAL = {
    "verify": "The check found damaged or missing data, or could not check everything.",
    "diff": "Some files are not safely archived. Do not delete the original.",
    "put": "Some files were not archived. Keep your own copy of them.",
    "get": "Some files were not restored, or not completely.",
}
STEPS = {state: text for state, (text, _) in STATES.items()} | {
    "resumed": "Queued again",
    "retrying": "Will be tried again",
    "unpack": "Unpack",
    "virus_scan": "Scan for viruses",
    "validate": "Validate",
    "checksum": "Compare checksums",
    "identify": "Identify formats",
    "store_aip": "Store, and read back",
    "update_data_management": "Enter in the catalog",
    "copying": "Make further copies",
    "recalling": "Recall from tape",
    "refilling": "Refill the cache",
    "recalled": "Back from tape",
    "saved": "Saved",
    "rollback": "Roll back",
    "purged": "Removed from the download area",
}
# These are shown to users who may not read the job's own message.
ERRORS = {
    "refused": "The package was refused",
    "store-down": "The storage was down",
    "store-unavailable": "A store did not answer",
    "store-full": "A store was full",
    "store": "A store refused it",
    "disk-full": "A volume was full",
    "tape-timeout": "Tape took too long",
    "over-quota": "The group's quota was used up",
    "damaged": "A copy is damaged",
}
SEVERITIES = {"failed": ("Fault", "bad"), "skipped": ("Left out", "warn"), "note": ("Note", "plain")}
USES = {"cache": "Cache", "copy": "Permanent", "drain": "Being drained", "none": "Not in use"}
SERVICES = {"broker": "RabbitMQ", "redis": "Redis", "scanner": "Virus scanner"}
SCANS = {"clean": "No virus found", "infected": "Infected", "not-scanned": "Not scanned, or not in full"}
PERMISSIONS = {
    "admin": "Everything, in every group",
    "api": "Put, get, deposit, retrieve and search",
    "api_restricted": "The same, but delete nothing",
    "monitor": "See the dashboard",
}
NOTICES = {
    "paused": "Paused. Tasks that have begun are finished, and other jobs wait.",
    "resumed": "Resumed.",
    "retried": "Queued again.",
    "cancelled": "Cancelled.",
    "notify": "You will get a mail when it ends.",
    "unnotify": "You will get no mail for it.",
    "dip": "The DIP is requested. Its download appears here once it is built.",
    "recall": "That file is on tape, and is being recalled. Download it again when this job is done.",
    "verify": "The copies are being read back.",
    "deleted": "Deleted. It can be brought back from here until its grace period is over.",
    "undeleted": "It is back.",
    "undeleted-earlier": "It is back in the versions that had it. Those made since stay as they are.",
    "record-not-stored": "The change has taken effect, but no store has its record yet. If the catalog were "
    "lost now, the change would be lost too. Ask the operator to check the stores.",
    "saved": "Saved.",
    "removed": "Removed.",
    "revoked": "The token is revoked.",
    "password": "The password is changed. Sign in with the new one.",
    "password-tokens-kept": "The password is changed. Sign in with the new one. Your API tokens were not "
    "revoked and still work. You can revoke them on your account page.",
    "saved-tokens-kept": "Saved. The new password has not revoked the user's API tokens, which still work. "
    "You can revoke them under Tokens.",
    "token-exists": "That form has already made a token, so no second one was made. "
    "If you did not copy its secret, revoke the token below and make a new one.",
    "signed-out": "You are signed out.",
}


def prose(text: str) -> Markup:
    """Return a message as HTML. Advice for the shell is left out, and other commands are marked as code."""
    parts = re.split(r"`(longhold [\w -]+)`", without_shell_advice(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def sentence(text: str) -> Markup:
    return prose(text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else "."))


def title_of(package: Package) -> str | None:
    fields = (package.description.get(name) for name in ("title", "label", "external-description"))
    return next((values[0][:300] for values in fields if values), None)
