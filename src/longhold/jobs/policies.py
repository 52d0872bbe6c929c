"""Track which storage policy each process follows. Nothing is evicted or purged while they disagree.

The announcements are kept in the catalog and not in Redis, so they can be read whenever a job can run.
"""

import os
import socket
from datetime import datetime

import msgspec
from msgspec import Struct

from longhold.catalog import Catalog
from longhold.config.settings import PolicySettings
from longhold.jobs.kv_cache import TableCache
from longhold.util.clock import now

ALERT = "settings-differ"

_PROCESSES = "longhold:policies:"
_LAST_COMMAND = "longhold:policy-of-last-command"
_ADVICE = (
    "No copy is evicted or purged until the two agree. Put the same stores and policy into the settings "
    "file on every machine, and restart any process that takes them from environment variables."
)


class _Announcement(Struct):
    process: str
    policy: str
    since: datetime
    fault: str | None = None


class Disagreement(Struct):
    process: str  # As HOST:PID.
    text: str
    since: datetime


class PolicyRegistry:
    def __init__(self, catalog: Catalog) -> None:
        self._kv_cache = TableCache(catalog)

    def announce(
        self, key: str, policy: PolicySettings, fault: str | None, since: datetime, seconds: float
    ) -> None:
        """Publish the policy of a process that runs roles, for the next `seconds`.

        `fault` says why the process does not follow its settings file.
        """
        announcement = _Announcement(_this_process(), _describe(policy), since, fault)
        self._kv_cache.put(_PROCESSES + key, msgspec.json.encode(announcement), seconds)

    def withdraw(self, key: str) -> None:
        self._kv_cache.remove(_PROCESSES + key)

    def note_command(self, policy: PolicySettings) -> None:
        """Record the policy that a command has just read, so that roles can tell if theirs is outdated."""
        if not (last := self._last_command()) or last.policy != _describe(policy):
            announcement = _Announcement(_this_process(), _describe(policy), now())
            self._kv_cache.put(_LAST_COMMAND, msgspec.json.encode(announcement))

    def forget_command(self) -> None:
        """Forget the last command's policy, because the caller has read the settings more recently."""
        if self._last_command():
            self._kv_cache.remove(_LAST_COMMAND)

    def disagreements(self, policy: PolicySettings) -> list[Disagreement]:
        """Return the running processes that follow a different policy, or cannot use their settings."""
        ours, found = _describe(policy), []
        for announcement in self._processes():
            if announcement.fault:
                text = (
                    f"The process {announcement.process} cannot use the changed settings file, "
                    "and keeps its previous stores and copy policy: "
                    f"{announcement.fault.rstrip('.')}. Nothing is evicted or purged until the settings "
                    "file is corrected, or the process is restarted."
                )
            elif announcement.policy != ours:
                text = (
                    f"The process {announcement.process} uses the copy policy {announcement.policy}, "
                    f"but the policy here is {ours}. {_ADVICE}"
                )
            else:
                continue
            found.append(Disagreement(announcement.process, text, announcement.since))
        return found

    def disagreements_with_command(self, policy: PolicySettings) -> list[Disagreement]:
        """Return the last migrate, evict or purge command, if its policy was different from `policy`."""
        if not (last := self._last_command()) or last.policy == (ours := _describe(policy)):
            return []
        text = (
            f"The last migrate, evict or purge command ({last.process}) used the copy policy "
            f"{last.policy}, but "
            f"the process {_this_process()} uses {ours}. That process evicts and purges nothing until its "
            "policy is changed, it is restarted, or such a command is run with the same policy."
        )
        return [Disagreement(last.process, text, last.since)]

    def _processes(self) -> list[_Announcement]:
        bodies = self._kv_cache.starting_with(_PROCESSES).values()
        return [msgspec.json.decode(body, type=_Announcement) for body in bodies]

    def _last_command(self) -> _Announcement | None:
        body = self._kv_cache.get(_LAST_COMMAND)
        return msgspec.json.decode(body, type=_Announcement) if body else None


def alert_name(disagreement: Disagreement) -> str:
    return f"{ALERT}:{disagreement.process[-48:]}"


def _this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _describe(policy: PolicySettings) -> str:
    """Describe the part of a policy that decides where packs are written and kept."""
    uses = {"cache": policy.cache, "copies": policy.copies, "drain": policy.drain}
    return " ".join(f"{use} = [{', '.join(names)}]" for use, names in uses.items() if names)
