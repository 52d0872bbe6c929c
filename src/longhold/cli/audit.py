"""The command `audit`."""

from itertools import islice

import click

from longhold.cli.base import Invocation, command
from longhold.model import PAUSE_REASONS, as_json
from longhold.util.advice import did_you_mean

_RECENT = 50


@command
@click.option("--user", "actor", help="Show only what this user did. By default, all users are shown.")
@click.option(
    "--event", help="Show only events of this kind, such as sign_in_failed. By default, all kinds are shown."
)
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help=f"Show all entries. By default, only the newest {_RECENT} are shown.",
)
def audit(run: Invocation, actor: str | None, event: str | None, show_all: bool) -> None:
    """Show who signed in, and who changed or deleted what.

    The command prints the audit log, newest entry first. FROM is the network address of the request, or
    "command" if the action did not come over the network. The user "system" stands for longhold's own
    automatic actions.

    \b
    Examples:
      longhold audit --user grace
      longhold audit --event sign_in_failed --all
    """
    lines = islice(run.archive.audit(actor=actor, event=event), None if show_all else _RECENT)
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
        run.message(
            f"The audit log has no {'matching ' if actor or event else ''}entries. {suggestion}".rstrip()
        )


def _detail_in_words(detail: str) -> str:
    """Return the detail of an audit line, with the code of a pause's reason replaced by its description."""
    for code, words in PAUSE_REASONS.items():
        if detail.partition(";")[0] == f"reason: {code}":
            return detail.replace(code, words, 1)
    return detail
