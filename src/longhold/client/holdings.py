"""Look at a server's holdings, change their labels and tags, and delete."""

from collections.abc import Collection, Iterator
from datetime import date
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec.structs import replace

from longhold.client import from_json
from longhold.client.base import Base, Tags
from longhold.fs.globs import Glob
from longhold.model import Deletion, Holding, Match, Version
from longhold.model.deletions import end_of, mark_of
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.util.iterate import one_or_many
from longhold.util.names import as_text, check_tags, is_control, show


class HoldingCalls(Base):
    def holdings(self, tags: Tags | None = None, *, prefix: str = "") -> Iterator[Holding]:
        if any(map(is_control, prefix)):
            return iter(())
        found = self._link.pages("/holdings", order="label", tag=_pairs(tags), prefix=prefix)
        return map(from_json.holding, found)

    def versions(self, label: str) -> Iterator[Version]:
        return map(from_json.version, self._link.pages(f"{self._url_of(label)}/versions"))

    def find(
        self,
        pattern: AnyPath,
        *,
        label: str | None = None,
        tags: Tags | None = None,
        all_versions: bool = False,
    ) -> Iterator[Match]:
        glob = Glob(exact := next(arguments.encoded(pattern)))
        only = None if label is None else self.holding(label).id
        holding = lru_cache(1000)(lambda number: from_json.holding(self._link.get(f"/holdings/{number}")))

        def search(text: bytes | str) -> Iterator[Match]:
            found = self._link.pages(
                "/entries", pattern=text, label=label, tag=_pairs(tags), all_versions=all_versions
            )
            return (
                Match(holding(one["holding"]), from_json.entry(one))
                for one in found
                if only in (None, one["holding"])
            )

        if (loose := as_text(exact).encode(errors="replace")) == exact:
            return search(exact)
        # A query is UTF-8. A name can go with escapes, and in a pattern each other byte becomes a ?.
        name = Glob(exact, is_literal=True)
        named = (match for match in search(show(exact)) if name.matches(match.entry.path))
        if first := next(named, None):
            return chain([first], named)
        return (match for match in search(loose) if glob.matches(match.entry.path))

    def update(
        self,
        label: str,
        *,
        new_label: str | None = None,
        tags: Tags | None = None,
        untag: Collection[str] = (),
    ) -> Holding:
        change = {"label": new_label, "tags": dict(tags or {}), "untag": one_or_many(untag)}
        return self._link.record("PATCH", self._url_of(label), from_json.holding, **change)

    def preview_delete(
        self, label: str, paths: Paths | None = None, *, version: int | None = None, aip: int | None = None
    ) -> Deletion:
        return self._delete(label, paths, version=version, aip=aip, dry_run=True)

    def delete(
        self,
        label: str,
        paths: Paths | None = None,
        *,
        version: int | None = None,
        aip: int | None = None,
        expected: Deletion | None = None,
    ) -> Deletion:
        return self._delete(
            label, paths, version=version, aip=aip, mark=mark_of(expected) if expected else None
        )

    def deletions(self, label: str | None = None) -> Iterator[Deletion]:
        found = map(from_json.deletion, self._link.pages("/deletions"))
        return (one for one in found if label in (None, one.label))

    def undelete(self, which: str | int, *, label: str | None = None) -> Deletion:
        url = f"/deletions/{self._deletion_id(which)}/undo"
        return self._link.record("POST", url, from_json.deletion, label=label)

    def retain(self, label: str, until: date) -> Holding:
        url = f"{self._url_of(label)}/retention"
        return self._link.record("PUT", url, from_json.holding, until=end_of(until).isoformat())

    def set_legal_hold(self, label: str, reason: str | None) -> Holding:
        holding = self.holding(label)
        url = f"/holdings/{holding.id}/legal-hold"
        if reason is not None:
            return self._link.record("PUT", url, from_json.holding, reason=reason)
        return self._link.record("DELETE", url, lambda _: replace(holding, legal_hold=None))

    def _delete(self, label: str, paths: Paths | None, **options: Any) -> Deletion:
        archived = self.archived(label)
        given = None if paths is None else list(map(as_text, archived.spelled(arguments.encoded(paths))))
        options |= {"holding": archived.holding.id, "paths": given}
        if options.get("dry_run"):
            return from_json.deletion(self._link.change("POST", "/deletions", **options))
        return self._link.record("POST", "/deletions", from_json.deletion, **options)


def _pairs(tags: Tags | None) -> list[str]:
    check_tags(tags or {})
    return [f"{name}:{value}" for name, value in (tags or {}).items()]
