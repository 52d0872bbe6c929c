"""The text that the pages show for states, steps and codes."""

import re
from collections.abc import Iterable, Mapping

from markupsafe import Markup

from longhold.model import Event
from longhold.util.advice import without_shell_advice
from longhold.util.format_names import pronom_names

KINDS = {
    "deposit": "Deposit",
    "check": "Package check",
    "put": "Archive files",
    "get": "Restore files",
    "retrieve": "Download package",
    "diff": "Compare",
    "verify": "Verify copies",
    "identify": "Identify formats",
    "scan": "Scan for viruses",
    "migrate": "Copy to stores",
    "evict": "Clear the cache",
    "stage": "Recall from tape",
    "import": "Import from NLDS",
    "convert": "Convert files from NLDS",
    "purge": "Purge deleted data",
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
    "fatal": ("Crashed", "bad"),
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
    "store": "A store refused the data",
    "disk-full": "A volume was full",
    "tape-timeout": "Tape took too long",
    "over-quota": "The group's quota was used up",
    "damaged": "A copy is damaged",
}
SEVERITIES = {"failed": ("Problem", "bad"), "skipped": ("Left out", "warn"), "note": ("Note", "plain")}
USES = {"cache": "Cache", "copy": "Permanent", "drain": "Being emptied", "none": "Not in use"}
SERVICES = {"broker": "RabbitMQ", "redis": "Redis", "scanner": "Virus scanner"}
SCANS = {"clean": "No virus found", "infected": "Infected", "not-scanned": "Not scanned, or not in full"}
PERMISSIONS = {
    "admin": "Do everything in every group, and manage users and the archive",
    "api": "Upload, search, download and delete, in the browser or with commands",
    "api_restricted": "Upload, search and download, but delete nothing",
    "monitor": "See the dashboard, without labels or file names",
}
PERMISSION_NAMES = {
    "admin": "Administrator",
    "api": "User",
    "api_restricted": "User who cannot delete",
    "monitor": "Observer",
}
SIGN_IN_METHODS = {
    "local": "A longhold password",
    "ldap": "The LDAP directory",
    "oidc": "An OpenID provider",
    "jasmin": "The JASMIN accounts service",
}
DIRECTIONS = {"ingest": "Adding data", "retrieval": "Reading data"}
# What the workers with each role do.
ROLES = {
    "web": "Serve the web pages",
    "scheduler": "Watch the upload folders",
    "loader": "Check and store packages",
    "retriever": "Build download packages",
    "purger": "Clean up after deposits",
    "index": "List the files to archive",
    "transfer-put": "Archive files",
    "transfer-get": "Restore files",
    "archive-put": "Copy between stores",
    "archive-get": "Recall from tape",
    "auditor": "Verify copies",
    "stats": "Check the archive's health",
    "logger": "Collect the logs",
}
PROFILES = {"bagit": "BagIt bag", "eark": "E-ARK package", "uof": "koala package", "plain": "Plain files"}
# The keys are PREMIS event types.
EVENT_TYPES = {
    "unpacking": "Unpacked",
    "virus check": "Virus scan",
    "validation": "Validation",
    "fixity check": "Checksum check",
    "format identification": "File formats identified",
    "ingestion": "Stored",
    "accession": "Entered in the catalog",
    "deaccession": "Deleted",
    "deletion": "Deleted permanently",
    "recovery": "Repair",
    "policy assignment": "Retention or legal hold changed",
    "deletion of originals": "Originals freed from disk",
}
OUTCOMES = {
    "success": "succeeded",
    "failure": "failed",
    "warning": "with a warning",
    "clean": "no virus found",
}
# An event that is not listed is shown by its name, with spaces for the underscores.
AUDIT_EVENTS = {
    "put": "Archiving of files started",
    "deposit": "Deposit started",
    "verify": "Verification started",
    "repair": "Repair started",
    "migrate": "Copying to stores started",
    "evict": "Clearing of the cache started",
    "purge": "Purge started",
    "freed": "Originals freed from disk",
    "retained": "Retention date set",
    "dip_removed": "Download package removed",
    "sign_in_failed": "Sign-in failed",
    "auto_pause_ltp_down": "Paused because a store was down",
    "auto_pause_circuit_breaker": "Paused after repeated errors",
    "auto_resume": "Resumed automatically",
}
# For each kind of alert, the page on which an admin can act, and the text of the link to it.
ALERT_LINKS = {
    "files-lost": ("/preservation#lost", "See the lost files"),
    "damage": ("/preservation#copies", "Repair on the page Preservation"),
    "migration-stalled": ("/preservation#copies", "Start the copying on the page Preservation"),
    "records-owed": ("/preservation#copies", "Start the copying on the page Preservation"),
    "store-away": ("/preservation#copies", "Start the copying on the page Preservation"),
    "store-filling": ("/preservation#quotas", "See what each group uses"),
    "store-down": ("/manage", "See the pauses on the page Manage"),
    "circuit-breaker": ("/manage", "Resume on the page Manage"),
    "backup-failed": ("/jobs?kind=backup", "See the backup jobs"),
    "recall-stuck": ("/jobs?state=running", "See the running jobs"),
    "no-worker": ("/jobs?state=queued", "See the waiting jobs"),
}
NOTICES = {
    "paused": "Paused. Tasks that have begun are finished, and other jobs wait.",
    "resumed": "Resumed.",
    "retried": "The work is queued again.",
    "cancelled": "The job is cancelled.",
    "notify": "You will get a mail when the job ends.",
    "unnotify": "You will get no mail about this job.",
    "dip": "The package is being built. The button Download package appears here when it is ready.",
    "recall": "The data is being recalled from tape. Download it again when this job is done.",
    "verify": "The copies are being read back.",
    "check": "The files are being read and checked. The findings appear here.",
    "copy": "The stores are getting the copies that they lack.",
    "deleted": "The data is deleted. You can bring it back with Undelete until the time shown below.",
    "holding-deleted": "That holding was deleted. Its owner can bring it back with Undelete until the time "
    "shown below.",
    "undeleted": "The deleted data is back.",
    "undeleted-earlier": "The deleted data is back in the versions that had it. Versions that were made "
    "after the deletion stay as they are.",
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
    "link-exists": "That form has already made a link, so no second one was made. "
    "If you did not copy its address, end the link below and make a new one.",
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


def format_name(puid: str, registered: Mapping[str, str] | None = None) -> str:
    """Return the name of a format such as x-fmt/111, or "" if none is known.

    `registered` has the descriptions of the archive's own file types, which come before PRONOM's names.
    """
    return (registered or {}).get(puid) or pronom_names().get(puid, "")


def event_type(event: Event) -> str:
    # PREMIS has no type for an undelete, so an undelete is recorded as a second accession.
    if event.type == "accession" and re.search(r"\(deletion \d+\)$", event.detail):
        return "Undeleted"
    return EVENT_TYPES.get(event.type, event.type.capitalize())


def audit_event(name: str) -> str:
    return AUDIT_EVENTS.get(name, name.replace("_", " ").capitalize())


def permission_list(permissions: Iterable[str]) -> str:
    return ", ".join(PERMISSION_NAMES[name] for name in permissions)


def with_plain_permissions(message: str) -> str:
    """Name the permissions in a refusal as the page Users names them."""

    def plain(found: re.Match[str]) -> str:
        return " or ".join(f"“{PERMISSION_NAMES.get(name, name)}”" for name in found[0].split(" or "))

    return re.sub(r"(?<=^this action needs the permission )[\w ]+", plain, message)


def field_title(name: str) -> str:
    """Return a Dublin Core field as a heading, such as "Access rights" for accessRights."""
    return re.sub("(?=[A-Z])", " ", name).capitalize()
