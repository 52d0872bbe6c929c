"""Importing this makes catalogs of one dialect share compiled statements, as the tests open thousands."""

from collections import defaultdict

from sqlalchemy import Engine, event


class _ForAnyEngine(dict):
    """A cache that ignores the first item of each key, which is the engine's own dialect object."""

    def get(self, key, default=None):
        return super().get(key[1:], default)

    def __setitem__(self, key, value):
        super().__setitem__(key[1:], value)


_COMPILED = defaultdict(_ForAnyEngine)


@event.listens_for(Engine, "engine_connect")
def _share(connection):
    connection.execution_options(compiled_cache=_COMPILED[connection.dialect.name])
