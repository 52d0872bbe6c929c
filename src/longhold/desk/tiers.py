"""Move copies between stores, for an account."""

from collections.abc import Sequence

from longhold.catalog import Transaction
from longhold.desk import holdings
from longhold.desk.nearline import check_wanted
from longhold.desk.visit import RequestContext, Submission
from longhold.model import Holding, Job
from longhold.nearline.stage import StageRequest, recall_for_reader
from longhold.tiering import copy_summary
from longhold.tiering.evict import EvictRequest
from longhold.tiering.migrate import MigrateRequest


def migrate(context: RequestContext, how: Submission) -> Job:
    context.who.require("admin")
    context.app.check_has_content()
    return context.queue(how, "migrate", MigrateRequest(), None)


def evict(context: RequestContext, how: Submission, holding: Holding | None, everything: bool = False) -> Job:
    context.who.require("admin")
    context.app.check_has_content()
    return context.queue(how, "evict", EvictRequest(holding.id if holding else None, everything), holding)


def stage(
    context: RequestContext, how: Submission, holding: Holding, number: int | None, paths: Sequence[bytes]
) -> Job:
    if paths:
        check_wanted(paths)
    request = StageRequest(holding.id, holdings.version(context, holding, number).number, list(paths))
    return context.queue(how, "stage", request, holding)


def stage_pack(context: RequestContext, holding: Holding, number: int) -> Job:
    def add(tx: Transaction) -> int:
        return recall_for_reader(tx, context.app.queue, context.who.name, holding, number)

    return context.submit(Submission("api", name=f"pack {number}"), add, "", None, holding)


def pin(context: RequestContext, holding: Holding, pinned: bool) -> None:
    """The cache is everybody's, so this is for admins."""
    context.who.require("admin")
    copy_summary.pin(context.app.repo, context.who.actor, holding, pinned)
