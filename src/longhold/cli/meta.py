from functools import partial

import click

from longhold.cli.base import LABEL, Invocation, command, tag_option
from longhold.cli.changes import Changes
from longhold.cli.output import contents, places, when
from longhold.cli.staleness import warns_if_stale
from longhold.model import Holding, Tally, as_json
from longhold.model.deletions import retention_of
from longhold.util.names import show


@command
@click.argument("label", type=LABEL)
@click.option("--label", "-l", "new_label", metavar="NEW", help="Give the holding this label.")
@tag_option("Set a tag. May be repeated.")
@click.option("--untag", multiple=True, metavar="NAME", help="Remove a tag. May be repeated.")
@warns_if_stale
def meta(
    run: Invocation, label: str, new_label: str | None, tags: dict[str, str], untag: tuple[str, ...]
) -> int:
    """Show a holding, or change its label and tags.

    \b
      longhold meta photos --label photos-2024 --tag camera:d750 --untag draft
    """
    changes = Changes(run)
    if new_label is not None or tags or untag:
        update = partial(run.archive.update, label, new_label=new_label, tags=tags, untag=untag)
        holding = changes.make("the holding was changed", update)
    else:
        holding = run.archive.holding(label)
    if run.as_json:
        run.json(**as_json.holding(holding))
    else:
        _show(run, holding)
    return changes.conclude()


def _show(run: Invocation, holding: Holding) -> None:
    newest = holding.newest
    totals = Tally(files=newest.files, size=newest.size, links=newest.links, directories=newest.directories)
    for name, value in (
        ("Label", holding.label),
        ("Owner", f"{holding.owner} (group {holding.group})"),
        ("Created", when(holding.created)),
        (
            "Version",
            f"{newest.number}, put {when(newest.created)}{'' if newest.finished else ', unfinished'}",
        ),
        ("From", show(newest.source)),
        ("Holds", contents(totals)),
        ("Copies", places(run.archive.copies(holding))),
        *((("Kept", why),) if (why := retention_of(holding)) else ()),
        *(("Tag", f"{key}:{value}") for key, value in holding.tags.items()),
    ):
        run.line(f"{name:8} {value}")
