"""Log a get that searches several holdings. Only the job finds out which of them it reads."""

from collections.abc import Iterable
from functools import lru_cache

from longhold.catalog import audit, holdings, repacks
from longhold.catalog.database import Catalog
from longhold.fs.paths import common_path
from longhold.jobs.lease import Lease
from longhold.model import Actor, Entry


def log_search(catalog: Catalog, lease: Lease, reader: Actor, found: Iterable[Entry]) -> None:
    """Add a line for each holding that has one of the entries."""

    @lru_cache(10_000)
    def holding_of(pack: int) -> int:
        with catalog.reading() as tx:
            return repacks.status_of(tx, pack).holding_id

    folders: dict[int, bytes] = {}
    for entry in found:
        lease.advance()
        holding_id = holding_of(entry.pack)
        folders[holding_id] = common_path(folders.get(holding_id), entry.path)
    with lease.transaction() as tx:
        for holding_id, folder in folders.items():
            holding = holdings.by_id(tx, holding_id)
            read = audit.Read(f"get job {lease.job_id}", holding.newest.number, folder)
            audit.add_read(tx, reader, holding, read)
