"""The command `audit`."""

from itertools import islice

import click

from longhold.cli.base import LABEL, Invocation, command
from longhold.model import PAUSE_REASONS, as_json
from longhold.service.audit_log import ReadHoldingsAuditLog, read_holdings_audit_log
from longhold.util.advice import did_you_mean

_RECENT = 50


@command
@click.option("--user", "actor", help="Show only what this user did. By default, all users are shown.")
@click.option(
    "--event",
    help="Show only events of this kind, such as read or sign_in_failed. By default, all kinds are shown.",
)
@click.option(
    "--holding",
    "label",
    type=LABEL,
    metavar="LABEL",
    help="Show only what was done with this holding. By default, the whole archive is shown.",
)
@click.option(
    "--holding-id",
    type=click.IntRange(1),
    metavar="N",
    help="Like --holding, but with the number that the log shows. It also works for a deleted holding.",
)
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help=f"Show all entries. By default, only the newest {_RECENT} are shown.",
)
def audit(
    run: Invocation,
    actor: str | None,
    event: str | None,
    label: str | None,
    holding_id: int | None,
    show_all: bool,
) -> None:
    """Show who signed in, and who read, changed or deleted what.

    The command prints the audit log, newest entry first. FROM is the network address of the request, or
    "command" if the action did not come over the network. The user "system" stands for longhold's own
    automatic actions, and a user such as "link:ID" for the holder of a link.

    The event "read" says that the server has handed out content. A job has one entry, however many files it
    reads. Of many downloads without a job, the log lists the first ones, and then the folder that has them.

    \b
    Examples:
      longhold audit --holding photos --event read
      longhold audit --event sign_in_failed --all
    """
    if label is not None:
        if holding_id:
            raise click.UsageError("--holding cannot be combined with --holding-id.")
        holding_id = run.archive.holding(label).id
    found = (
        run.archive.call(read_holdings_audit_log, ReadHoldingsAuditLog(holding_id, actor, event))
        if holding_id
        else run.archive.audit(actor=actor, event=event)
    )
    lines = islice(found, None if show_all else _RECENT)
    if run.as_json:
        run.json(lines=map(as_json.plain, lines))
        return
    rows = (
        (
            f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}",
            line.actor,
            line.address or "command",
            line.event,
            line.subject,
            _detail_in_words(line.detail),
        )
        for line in lines
    )
    if not run.table(("TIME", "USER", "FROM", "EVENT", "SUBJECT", "DETAIL"), rows):
        names = [account.name for account in run.archive.users.all()] if actor else []
        suggestion = did_you_mean(actor, names) if actor and actor not in names else ""
        matching = "matching " if actor or event or holding_id else ""
        run.message(f"The audit log has no {matching}entries. {suggestion}".rstrip())


def _detail_in_words(detail: str) -> str:
    """Return the detail of an audit line, with the code of a pause's reason replaced by its description."""
    for code, words in PAUSE_REASONS.items():
        if detail.partition(";")[0] == f"reason: {code}":
            return detail.replace(code, words, 1)
    return detail
