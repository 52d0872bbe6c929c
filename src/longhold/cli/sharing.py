"""The commands `share`, `unshare`, `embargo` and `handover`."""

from datetime import date
from functools import partial

import click

from longhold.cli.base import DATE, LABEL, Invocation, command
from longhold.cli.output import format_time
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.model import as_json
from longhold.model.sharing import DEFAULT_LINK_DAYS, Grant, grantee_of
from longhold.util.clock import now
from longhold.util.units import count


@command
@click.argument("label", type=LABEL)
@click.option("--with", "user", metavar="USER", help="Let the account USER read the holding.")
@click.option("--with-group", "group", metavar="GROUP", help="Let the members of GROUP read the holding.")
@click.option("--link", is_flag=True, help="Make a link with which anybody can read the holding.")
@click.option(
    "--days",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Let the link expire after N days. The default is {DEFAULT_LINK_DAYS}.",
)
@click.option("--no-expiry", is_flag=True, help="Let the link work until you end it.")
@warns_if_stale
def share(
    run: Invocation,
    label: str,
    user: str | None,
    group: str | None,
    link: bool,
    days: int | None,
    no_expiry: bool,
) -> int:
    """Let others read a holding, or list who can.

    Without options, this lists the users, groups and links with which the holding LABEL is shared. They can
    read all its versions, including later ones, but cannot change anything.

    A link needs no account. It is printed only once, because longhold does not store it.

    \b
    Examples:
      longhold share photos --with grace
      longhold share photos --link --days 7
    """
    if (user is not None) + (group is not None) + link > 1:
        raise click.UsageError("Give only one of --with, --with-group and --link.")
    if (days or no_expiry) and not link:
        raise click.UsageError("--days and --no-expiry apply only to --link.")
    if days and no_expiry:
        raise click.UsageError("--days and --no-expiry cannot be combined.")
    changes = ChangeTracker(run)
    if link:
        add = partial(run.archive.add_link, label, days=None if no_expiry else days or DEFAULT_LINK_DAYS)
        new = changes.make("the link was made", add)
        if run.as_json:
            run.json(**as_json.plain(new))
        else:
            run.line(new.url)
            run.message(
                f"Anybody who has this link can read '{label}'. Its id is {new.name}, and it {_expiry(new)}. "
                "Save the link now, because it cannot be shown again."
            )
    elif user is not None or group is not None:
        grant = changes.make(
            "the holding was shared", partial(run.archive.share, label, user=user, group=group)
        )
        if run.as_json:
            run.json(**as_json.plain(grant))
        else:
            run.line(f"Shared '{label}' with {grantee_of(grant.kind, grant.name)}.")
    else:
        _print_grants(run, label, run.archive.grants(label))
    if (holding := run.archive.holding(label)).is_embargoed:
        run.message(
            f"The holding is under embargo until {holding.embargo_until:%Y-%m-%d}. No grant or link works "
            "before then."
        )
    return changes.finish()


def _print_grants(run: Invocation, label: str, grants: list[Grant]) -> None:
    if run.as_json:
        run.json(label=label, grants=list(map(as_json.plain, grants)))
        return
    for grant in grants:
        expiry = f", {_expiry(grant)}" if grant.kind == "link" else ""
        run.line(
            f"{grant.kind:5}  {grant.name}  (shared by {grant.by}, {format_time(grant.created)}{expiry})"
        )
    if not grants:
        run.line(f"'{label}' is not shared. Only its owner, its group and the admins can read it.")


def _expiry(link: Grant) -> str:
    if link.expires is None:
        return "does not expire"
    return f"{'expires' if link.expires > now() else 'expired'} on {format_time(link.expires)}"


@command
@click.argument("label", type=LABEL)
@click.option("--with", "user", metavar="USER", help="End only the grant to the account USER.")
@click.option("--with-group", "group", metavar="GROUP", help="End only the grant to GROUP.")
@click.option("--link", metavar="ID", help="End only the link with this id, which `longhold share` lists.")
def unshare(run: Invocation, label: str, user: str | None, group: str | None, link: str | None) -> int:
    """Stop sharing a holding.

    Without options, this ends all grants and links of the holding LABEL. It takes effect at once. The
    holding's owner and the members of its own group can still read it.

    \b
    Examples:
      longhold unshare photos --with grace
      longhold unshare photos
    """
    changes = ChangeTracker(run)
    end = partial(run.archive.unshare, label, user=user, group=group, link=link)
    ended = changes.make("the sharing was ended", end)
    if run.as_json:
        run.json(label=label, ended=list(map(as_json.plain, ended)))
    else:
        for grant in ended:
            run.line(f"Ended the access of {grantee_of(grant.kind, grant.name)} to '{label}'.")
        if not ended:
            run.line(f"'{label}' was not shared, so nothing has changed.")
    return changes.finish()


@command
@click.argument("label", type=LABEL)
@click.option("--until", type=DATE, metavar="DATE", help="Close the holding until the end of DATE, in UTC.")
@click.option("--lift", is_flag=True, help="End the embargo now.")
@warns_if_stale
def embargo(run: Invocation, label: str, until: date | None, lift: bool) -> int:
    """Close a holding to all but its owner and the admins.

    Until DATE, the holding's group, its grants and its links cannot see or read the holding LABEL. They have
    their access again when the embargo ends. Without options, this shows whether there is an embargo. Only
    the owner or an admin may change it.

    \b
    Examples:
      longhold embargo interviews --until 2045-12-31
      longhold embargo interviews --lift
    """
    if until and lift:
        raise click.UsageError("--until and --lift cannot be combined.")
    changes = ChangeTracker(run)
    if until or lift:
        holding = changes.make("the embargo was changed", partial(run.archive.embargo, label, until))
    else:
        holding = run.archive.holding(label)
    if run.as_json:
        run.json(**as_json.holding(holding))
    elif holding.is_embargoed:
        run.line(
            f"'{label}' is under embargo until {holding.embargo_until:%Y-%m-%d %H:%M} UTC. Only its owner, "
            f"{holding.owner}, and the admins can see it."
        )
    else:
        run.line(f"'{label}' is not under embargo.")
    return changes.finish()


@command
@click.argument("user")
@click.option("--owner", metavar="NEW", help="Make the user NEW the owner of the holdings.")
@click.option("--group", "-g", metavar="GROUP", help="Move the holdings to GROUP.")
def handover(run: Invocation, user: str, owner: str | None, group: str | None) -> int:
    """Hand all holdings of one user over to another.

    USER owns the holdings now. Their data then counts towards the quota of the new group. If one holding
    cannot be handed over, none is. Only an admin may do this. To hand over a single holding, use
    `longhold meta LABEL --owner NEW`.

    \b
    Examples:
      longhold handover grace --owner ada --group climate
    """
    changes = ChangeTracker(run)
    hand_over = partial(run.archive.hand_over_all, user, owner=owner, group=group)
    number = changes.make("the holdings were handed over", hand_over).holdings
    run.json(holdings=number) if run.as_json else run.line(f"Handed over {count(number, 'holding')}.")
    return changes.finish()
