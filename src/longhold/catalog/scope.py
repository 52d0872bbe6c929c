"""Restrict a list of holdings or jobs to those that a user may see."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Table


class Scope(NamedTuple):
    """Selects the rows that belong to the reader or to one of their groups. With no reader, all rows."""

    reader: str | None = None
    groups: tuple[str, ...] = ()
    # These fields narrow the selection further.
    owner: str | None = None
    group: str | None = None

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        owner, group = table.c.owner, table.c.group_name
        found = [
            column == value
            for column, value in ((owner, self.owner), (group, self.group))
            if value is not None
        ]
        return found if self.reader is None else [*found, (owner == self.reader) | group.in_(self.groups)]

    def parts(self, table: Table) -> list[list[ColumnElement[bool]]]:
        """Split the conditions into several selections, each of which an index can return in order."""
        narrowed = self._replace(reader=None).conditions(table)
        if self.reader in (None, self.owner):
            return [narrowed]
        alternatives = [table.c.owner == self.reader, *(table.c.group_name == group for group in self.groups)]
        return [[*narrowed, alternative] for alternative in alternatives]


EVERYTHING = Scope()
