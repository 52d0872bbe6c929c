"""Queues and routing keys, which have NLDS's form: ROOT.WORKER.ACTION."""

LEVELS = ("debug", "info", "warning", "error", "critical")
# The roles that have a queue, each with the queue's default name.
QUEUES = {
    "loader": "loader_q",
    "retriever": "retriever_q",
    "index": "index_q",
    "transfer-put": "transfer_put_q",
    "transfer-get": "transfer_get_q",
    "archive-put": "archive_put_q",
    "archive-get": "archive_get_q",
    "auditor": "auditor_q",
    "logger": "logging_q",
}


def task_key(root: str, role: str, step: str) -> str:
    return f"{root}.{role}.{'init' if step == 'plan' else 'start'}"


def log_key(root: str, level: str) -> str:
    return f"{root}.log.{level}"


def routing_keys(root: str, role: str) -> list[str]:
    if role == "logger":
        return [log_key(root, level) for level in LEVELS]
    return [task_key(root, role, step) for step in ("plan", "work")]


def matches(pattern: str, key: str) -> bool:
    """Match a key as a topic exchange does: * stands for one word, and # for any number of words."""
    words, reached = key.split("."), {0}
    for part in pattern.split("."):
        if part == "#":
            reached = {place for start in reached for place in range(start, len(words) + 1)}
        else:
            reached = {place + 1 for place in reached if place < len(words) and part in ("*", words[place])}
    return len(words) in reached
