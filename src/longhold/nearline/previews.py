"""Dry runs: what a put or a get would do."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from longhold.fs.guard import TRUSTING
from longhold.fs.paths import Roots
from longhold.model import Entry, Finding, Kind, Tally
from longhold.nearline.archived import Listing, VersionReader
from longhold.nearline.get_target import Action, Placement
from longhold.nearline.put_items import PutItem
from longhold.nearline.put_plan import Planner, PlanRules, extent_of, version_for
from longhold.nearline.survey import Inspector


class Addition(NamedTuple):
    path: bytes
    kind: Kind
    size: int


class Restoration(NamedTuple):
    entry: Entry
    destination: bytes
    action: Action


class PutPreview:
    """Yields what a put would add, once. After that, `tally` has the totals."""

    def __init__(self, label: str, newest: VersionReader | None, roots: Roots, rules: PlanRules) -> None:
        """The preview closes `roots` when it is done."""
        self.label = label
        self.tally = Tally()
        self._planned = _planned(newest, roots, rules)

    def __iter__(self) -> Iterator[Addition | Finding]:
        for planner, items in self._planned:
            for finding in planner.findings:
                self.tally.count_finding(finding)
                yield finding
            planner.findings.clear()
            for item in items:
                reused = item.reusable.size if item.reusable else 0
                self.tally.reused_size += reused
                first = Addition(item.path, "hardlink" if item.link_target else item.kind, item.size + reused)
                for addition in (first, *(Addition(path, "hardlink", 0) for path in item.other_names)):
                    self.tally.count(Entry(*addition))
                    yield addition
            self.tally.unchanged, self.tally.ignored = planner.counts.unchanged, planner.counts.ignored


def _planned(
    newest: VersionReader | None, roots: Roots, rules: PlanRules
) -> Iterator[tuple[Planner, list[PutItem]]]:
    with roots, closing(Inspector(TRUSTING, lambda *_: None)) as survey:
        version = version_for(newest, extent_of(survey, roots), rules.choices)
        planner = Planner(newest, survey, roots, version, rules)
        for items in chain(planner.items(), [[]]):
            yield planner, items


class GetPreview:
    """Yields what a get would do, once. Then `tally` has the totals, and `from_tape` the files to recall."""

    def __init__(self, archived: VersionReader, listing: Listing, placement: Placement) -> None:
        self.findings = listing.findings
        self.tally = Tally()
        self.from_tape = Tally()
        self._archived = archived
        self._entries = iter(listing)
        self._placement = placement

    def __iter__(self) -> Iterator[Restoration]:
        for entry, action in self._actions():
            if action in ("restore", "replace"):
                self.tally.count(entry)
                if self._archived.is_offline(entry):
                    self.from_tape.count(entry)
            elif action != "present":
                self.tally.failed += 1
            elif entry.kind != "directory":
                self.tally.unchanged += 1
            yield Restoration(entry, self._placement.destination(entry.path), action)
        for finding in self.findings:
            self.tally.count_finding(finding)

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
