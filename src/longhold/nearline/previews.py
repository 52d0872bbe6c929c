"""Dry runs: what a put or a get would do."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from longhold.care.vault import Vault
from longhold.model import Entry, Finding, Kind, Tally
from longhold.nearline.get_target import Action, Placement
from longhold.nearline.put_plan import Item, Planner
from longhold.nearline.selection import Selection, selected


class Addition(NamedTuple):
    path: bytes
    kind: Kind
    size: int


class Restoration(NamedTuple):
    entry: Entry
    destination: bytes
    action: Action


class PutPreview:
    """Iterate once. After that, `tally` has the totals."""

    def __init__(self, label: str, planned: Iterator[tuple[Planner, list[Item]]]) -> None:
        self.label = label
        self.tally = Tally()
        self._planned = planned

    def __iter__(self) -> Iterator[Addition | Finding]:
        for planner, items in self._planned:
            for finding in planner.findings:
                self.tally.count_finding(finding)
                yield finding
            planner.findings.clear()
            for item in items:
                first = Addition(item.path, "hardlink" if item.stored else item.kind, item.size)
                for addition in (first, *(Addition(path, "hardlink", 0) for path in item.other_names)):
                    self.tally.count(Entry(*addition))
                    yield addition
            self.tally.unchanged = planner.unchanged


class GetPreview:
    """Iterate once. After that, `tally` has the totals, and `from_tape` the files that would be recalled."""

    def __init__(self, vault: Vault, selection: Selection, placement: Placement) -> None:
        self.findings = selection.findings
        self.tally = Tally()
        for finding in self.findings:
            self.tally.count_finding(finding)
        self.from_tape = Tally()
        self._vault = vault
        self._copies = lru_cache(10_000)(lambda number: vault.locate(number)[1])
        self._entries = selected(vault.catalog, selection)
        self._placement = placement

    def __iter__(self) -> Iterator[Restoration]:
        for entry, action in self._actions():
            if action in ("restore", "replace"):
                self.tally.count(entry)
                if entry.has_content and self._vault.has_tape and self._is_offline(entry):
                    self.from_tape.count(entry)
            elif action != "present":
                self.tally.failed += 1
            elif entry.kind != "directory":
                self.tally.unchanged += 1
            yield Restoration(entry, self._placement.destination(entry.path), action)

    def _is_offline(self, entry: Entry) -> bool:
        having = [copy.store for copy in self._copies(entry.location[0]) if not copy.has_lost(entry.offset)]
        return bool(having) and set(having).isdisjoint(self._vault.online)

    def _actions(self) -> Iterator[tuple[Entry, Action]]:
        if not os.path.lexists(self._placement.directory):
            yield from ((entry, "restore") for entry in self._entries)
            return
        with self._placement.open() as target:
            for entry in self._entries:
                try:
                    action = target.action_for(entry)
                except OSError as error:
                    is_in_the_way = isinstance(error, NotADirectoryError) and not target.overwrite
                    action = "conflict" if is_in_the_way else "restore"
                yield entry, action
