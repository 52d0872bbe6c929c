"""Whose holdings or jobs a list shows."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Table


class Scope(NamedTuple):
    """What the reader owns, or one of their groups has. With no reader, everything."""

    reader: str | None = None
    groups: tuple[str, ...] = ()
    # These narrow it further.
    owner: str | None = None
    group: str | None = None

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        owner, group = table.c.owner, table.c.group_name
        found = [
            column == one for column, one in ((owner, self.owner), (group, self.group)) if one is not None
        ]
        return found if self.reader is None else [*found, (owner == self.reader) | group.in_(self.groups)]

    def parts(self, table: Table) -> list[list[ColumnElement[bool]]]:
        """The same as several selections, each of which an index gives in order."""
        narrowed = self._replace(reader=None).conditions(table)
        if self.reader in (None, self.owner):
            return [narrowed]
        ways = [table.c.owner == self.reader, *(table.c.group_name == group for group in self.groups)]
        return [[*narrowed, way] for way in ways]


EVERYTHING = Scope()
