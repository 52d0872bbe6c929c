"""Plain descriptions of roles and pauses, for messages."""

from longhold.model import BREAKER, MANUAL, STORAGE_DOWN, Pause

_PAUSED = {"ingest": "Ingest (puts and deposits)", "retrieval": "Retrieval (gets and downloads)"}
_AUTOMATIC_CAUSES = {
    BREAKER: "too many packages failed with the same kind of error (circuit breaker)",
    STORAGE_DOWN: "a store went down",
}
_ROLE_WORK = {
    "scheduler": "picks up packages from the upload folders",
    "loader": "checks and stores packages",
    "retriever": "builds download packages",
    "purger": "cleans up after interrupted deposits",
    "index": "lists the files to archive",
    "transfer-put": "stores files",
    "transfer-get": "restores files",
    "archive-put": "copies data between stores",
    "archive-get": "recalls data from tape",
    "auditor": "checks and compares stored data",
}


def describe_pause(pause: Pause) -> str:
    """Return a sentence, without its full stop, that says what is paused and why."""
    if pause.reason == MANUAL:
        return f"{_PAUSED[pause.what]} is paused by an operator"
    return f"Ingest of queued packages is paused, because {_AUTOMATIC_CAUSES[pause.reason]}"


def describe_role(role: str) -> str:
    work = _ROLE_WORK.get(role)
    return f"the worker that {work} (role '{role}')" if work else f"the worker with the role '{role}'"
