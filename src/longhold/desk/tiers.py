"""Move copies between stores, for an account."""

from collections.abc import Sequence

from longhold.care import whereabouts
from longhold.care.evict import EvictRequest
from longhold.care.migrate import MigrateRequest
from longhold.catalog import Transaction, jobs
from longhold.desk import holdings
from longhold.desk.nearline import check_wanted
from longhold.desk.visit import Submission, Visit
from longhold.model import Holding, Job
from longhold.nearline.stage import StageRequest


def migrate(visit: Visit, how: Submission) -> Job:
    visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "migrate", MigrateRequest(), None)


def evict(visit: Visit, how: Submission, holding: Holding | None) -> Job:
    visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "evict", EvictRequest(holding.id if holding else None), holding)


def stage(visit: Visit, how: Submission, holding: Holding, number: int | None, paths: Sequence[bytes]) -> Job:
    if paths:
        check_wanted(paths)
    request = StageRequest(holding.id, holdings.version(visit, holding, number).number, list(paths))
    return visit.queue(how, "stage", request, holding)


def stage_pack(visit: Visit, holding: Holding, number: int) -> Job:
    """A reader who asks again and again gets one job."""
    request, name = StageRequest(holding.id, holding.newest.number, [], pack=number), f"pack {number}"

    def add(tx: Transaction) -> int:
        scope, wanted = visit.who.scope._replace(owner=visit.who.name), jobs.Wanted(["stage"], name=name)
        running = (job.id for job in jobs.within(tx, scope, wanted, None, 1, backwards=True) if not job.ended)
        return next(running, 0) or visit.parts.queue.add(
            tx, "stage", visit.who.name, holding.label, request, True
        )

    return visit.submit(Submission("api", name=name), add, "", None, holding)


def pin(visit: Visit, holding: Holding, pinned: bool) -> None:
    """The cache is everybody's, so this is for admins."""
    visit.who.require("admin")
    whereabouts.pin(visit.parts.vault, visit.who.actor, holding, pinned)
