"""The catalog database, and the only package with SQL.

Each module is a set of functions that take a transaction, `tx`, from `Catalog.reading` or `Catalog.writing`.
"""

from sqlalchemy import Connection as Transaction

from longhold.catalog.database import Catalog

__all__ = ["Catalog", "Transaction"]
