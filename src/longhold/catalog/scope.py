"""Restrict a list of holdings, jobs or deletions to those that a user may see."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, false, or_, select

from longhold.catalog import embargoes
from longhold.catalog.schema import grants, holdings


class Scope(NamedTuple):
    """Selects the rows that belong to the reader or to one of their groups. With no reader, all rows.

    It also selects the holdings that are shared with the reader, but not their jobs or deletions. An embargo
    leaves only the reader's own rows.
    """

    reader: str | None = None
    groups: tuple[str, ...] = ()
    # These fields narrow the selection further.
    owner: str | None = None
    group: str | None = None
    only_shared: bool = False
    with_shared: bool = True
    is_link: bool = False  # The reader is the id of a link, and not the name of an account.
    ignores_embargoes: bool = False  # This serves only to tell a reader why a holding is closed.

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        owner, group = table.c.owner, table.c.group_name
        found = [
            column == value
            for column, value in ((owner, self.owner), (group, self.group))
            if value is not None
        ]
        if self.reader is None:
            return found
        own = [(owner == self.reader) | group.in_(self.groups)] if self._has_own else []
        return [*found, or_(false(), *own, *self._shared(table)), *self._not_closed(table)]

    def parts(self, table: Table) -> list[list[ColumnElement[bool]]]:
        """Split the conditions into several selections, each of which an index can return in order."""
        if not self._has_own:
            return [self.conditions(table)]
        narrowed = self._replace(reader=None).conditions(table)
        if self.reader in (None, self.owner):
            return [narrowed]
        others = [*(table.c.group_name == group for group in self.groups), *self._shared(table)]
        own = [*narrowed, table.c.owner == self.reader]
        return [own, *([*narrowed, other, *self._not_closed(table)] for other in others)]

    def shared_ids(self) -> Select[Any]:
        """Return a query for the ids of the holdings that are shared with the reader."""
        to_reader = (grants.c.kind == ("link" if self.is_link else "user")) & (grants.c.name == self.reader)
        to_groups = [(grants.c.kind == "group") & grants.c.name.in_(self.groups)] if self.groups else []
        return select(grants.c.holding_id).where(or_(to_reader, *to_groups))

    @property
    def _has_own(self) -> bool:
        return not (self.only_shared or self.is_link)

    def _not_closed(self, table: Table) -> list[ColumnElement[bool]]:
        is_own = false() if self.is_link else table.c.owner == self.reader
        return [] if self.ignores_embargoes else [is_own | ~embargoes.closes(table)]

    def _shared(self, table: Table) -> list[ColumnElement[bool]]:
        return [holdings.c.id.in_(self.shared_ids())] if table is holdings and self.with_shared else []


EVERYTHING = Scope()
