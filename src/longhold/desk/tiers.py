"""Move copies between stores, for an account."""

from collections.abc import Sequence

from longhold.care import whereabouts
from longhold.care.evict import EvictRequest
from longhold.care.migrate import MigrateRequest
from longhold.catalog import Transaction
from longhold.desk import holdings
from longhold.desk.nearline import check_wanted
from longhold.desk.visit import Submission, Visit
from longhold.model import Holding, Job
from longhold.nearline.stage import StageRequest, recall_for_reader


def migrate(visit: Visit, how: Submission) -> Job:
    visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "migrate", MigrateRequest(), None)


def evict(visit: Visit, how: Submission, holding: Holding | None, everything: bool = False) -> Job:
    visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "evict", EvictRequest(holding.id if holding else None, everything), holding)


def stage(visit: Visit, how: Submission, holding: Holding, number: int | None, paths: Sequence[bytes]) -> Job:
    if paths:
        check_wanted(paths)
    request = StageRequest(holding.id, holdings.version(visit, holding, number).number, list(paths))
    return visit.queue(how, "stage", request, holding)


def stage_pack(visit: Visit, holding: Holding, number: int) -> Job:
    def add(tx: Transaction) -> int:
        return recall_for_reader(tx, visit.parts.queue, visit.who.name, holding, number)

    return visit.submit(Submission("api", name=f"pack {number}"), add, "", None, holding)


def pin(visit: Visit, holding: Holding, pinned: bool) -> None:
    """The cache is everybody's, so this is for admins."""
    visit.who.require("admin")
    whereabouts.pin(visit.parts.vault, visit.who.actor, holding, pinned)
