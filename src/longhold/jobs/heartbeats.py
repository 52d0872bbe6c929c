"""Record which workers are alive, and how many tasks each role has waiting and has done."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from longhold.catalog import Catalog, tasks
from longhold.config.places import shared_places
from longhold.config.settings import Settings
from longhold.errors import RedisUnavailable
from longhold.jobs.kv_cache import KeyValueCache, prefix_of
from longhold.model import Heartbeat, Workload
from longhold.util.names import show


class _Process(Struct):
    roles: list[Heartbeat]
    places: dict[str, str]


class Heartbeats:
    def __init__(self, catalog: Catalog, kv_cache: KeyValueCache, settings: Settings) -> None:
        self._catalog = catalog
        self._kv_cache = kv_cache
        self._settings = settings
        prefix = prefix_of(catalog, settings)
        self._heartbeat_prefix = f"{prefix}heartbeats:"
        self._done_prefix = f"{prefix}tasks-done:"
        self._waiting_key = f"{prefix}statistics:tasks-waiting"

    def beat(self, process: str, roles: list[Heartbeat], seconds: float) -> None:
        """Record that the process is alive. The record expires after `seconds`."""
        body = msgspec.json.encode(
            _Process(roles, self._shared_paths([heartbeat.role for heartbeat in roles]))
        )
        self._kv_cache.put(self._heartbeat_prefix + process, body, seconds)

    def remove(self, process: str) -> None:
        """Remove the heartbeat of a process that is shutting down."""
        self._kv_cache.remove(self._heartbeat_prefix + process)

    def alive(self) -> list[Heartbeat]:
        beats = (beat for process in self._processes() for beat in process.roles)
        return sorted(beats, key=lambda beat: (beat.role, beat.host, beat.pid))

    def differences(self) -> list[str]:
        """Return a warning for each shared path that a live worker has set differently from this process."""
        ours, found = self._shared_paths(None), {}
        for process in self._processes():
            for key, path in process.places.items():
                if ours.get(key) != path:
                    worker = f"{process.roles[0].host}:{process.roles[0].pid}"
                    here = f"it is {ours[key]} here" if key in ours else "it is not set here"
                    found[key, path] = (
                        f"{key} is {path} for the worker {worker}, but {here}. "
                        "Give this setting the same value in both places."
                    )
        return sorted(found.values())

    def count_done(self, role: str, number: int) -> None:
        self._kv_cache.increment(self._done_prefix + role, number)

    def done(self) -> dict[str, int]:
        counts = self._kv_cache.starting_with(self._done_prefix)
        return {name.removeprefix(self._done_prefix): int(number) for name, number in counts.items()}

    def waiting(self, cache_seconds: float | None = None) -> Mapping[str, int]:
        """Return the number of unclaimed tasks of each role.

        Counting is slow when there are many tasks, so workers pass `cache_seconds` to cache the result.
        """
        with suppress(RedisUnavailable):
            if cached := self._kv_cache.get(self._waiting_key):
                return msgspec.json.decode(cached, type=dict[str, int])
        with self._catalog.reading() as tx:
            counts = tasks.unclaimed_by_role(tx)
        if cache_seconds:
            self._kv_cache.put(self._waiting_key, msgspec.json.encode(counts), cache_seconds)
        return counts

    def workload(self) -> dict[str, Workload]:
        waiting, done = self.waiting(), {}
        with suppress(RedisUnavailable):
            done = self.done()
        return {role: Workload(waiting.get(role, 0), done.get(role, 0)) for role in sorted({*waiting, *done})}

    def _processes(self) -> list[_Process]:
        bodies = self._kv_cache.starting_with(self._heartbeat_prefix).values()
        return [msgspec.json.decode(body, type=_Process) for body in bodies]

    def _shared_paths(self, roles: list[str] | None) -> dict[str, str]:
        return {key: show(path) for key, path in shared_places(self._settings, roles).items()}
