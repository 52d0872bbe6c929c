"""Restrict a list of holdings, jobs or deletions to those that a user may see."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, false, or_, select

from longhold.catalog.schema import grants, holdings


class Scope(NamedTuple):
    """Selects the rows that belong to the reader or to one of their groups. With no reader, all rows.

    It also selects the holdings that are shared with the reader, but not their jobs or deletions.
    """

    reader: str | None = None
    groups: tuple[str, ...] = ()
    # These fields narrow the selection further.
    owner: str | None = None
    group: str | None = None
    only_shared: bool = False
    is_link: bool = False  # The reader is the id of a link, and not the name of an account.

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
        return [*found, or_(false(), *own, *self._shared(table))]

    def parts(self, table: Table) -> list[list[ColumnElement[bool]]]:
        """Split the conditions into several selections, each of which an index can return in order."""
        if not self._has_own:
            return [self.conditions(table)]
        narrowed = self._replace(reader=None).conditions(table)
        if self.reader in (None, self.owner):
            return [narrowed]
        alternatives = [table.c.owner == self.reader, *(table.c.group_name == group for group in self.groups)]
        return [[*narrowed, alternative] for alternative in (*alternatives, *self._shared(table))]

    def shared_ids(self) -> Select[Any]:
        """Return a query for the ids of the holdings that are shared with the reader."""
        to_reader = (grants.c.kind == ("link" if self.is_link else "user")) & (grants.c.name == self.reader)
        to_groups = [(grants.c.kind == "group") & grants.c.name.in_(self.groups)] if self.groups else []
        return select(grants.c.holding_id).where(or_(to_reader, *to_groups))

    @property
    def _has_own(self) -> bool:
        return not (self.only_shared or self.is_link)

    def _shared(self, table: Table) -> list[ColumnElement[bool]]:
        return [holdings.c.id.in_(self.shared_ids())] if table is holdings else []


EVERYTHING = Scope()
