"""The only SQL. Each module is a set of functions on a transaction that `Catalog` opens."""

from sqlalchemy import Connection as Transaction

from longhold.catalog.database import Catalog

__all__ = ["Catalog", "Transaction"]
