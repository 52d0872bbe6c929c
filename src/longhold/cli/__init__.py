"""The command line: parse, call, print."""

from pathlib import Path

import click

from longhold.cli import (
    accounts,
    assets,
    care,
    deletion,
    demo,
    deposit,
    diff,
    get,
    health,
    jobs,
    listing,
    meta,
    put,
    registries,
    run,
    setup,
    tiers,
)
from longhold.cli.base import Invocation, Longhold


@click.group(cls=Longhold, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--home",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="The archive's folder. Default: $LONGHOLD_HOME, else ~/.local/share/longhold.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings, or an NLDS server_config. Default: $LONGHOLD_CONFIG, else longhold.toml in the home.",
)
@click.version_option(package_name="longhold")
@click.pass_context
def cli(context: click.Context, home: Path | None, config: Path | None) -> None:
    """Keep the only copy of your data safe, and get any of it back.

    \b
      longhold put photos                archive a folder
      longhold diff photos photos        may I delete it from disk?
      longhold get photos --target out   bring it back
      longhold deposit thesis.zip        check a package and archive it
      longhold serve                     do all that for others, over HTTP

    Exit codes: 0 all done, 1 failed, 2 wrong usage, 3 done in part.
    """
    context.obj = Invocation(context, home, config)


for command in (
    put.put,
    get.get,
    listing.ls,
    listing.find,
    diff.diff,
    meta.meta,
    deletion.rm,
    deletion.undelete,
    deletion.retain,
    deletion.usage,
    deletion.quota,
    deposit.deposit,
    deposit.retrieve,
    assets.search,
    assets.asset,
    registries.types,
    registries.schemas,
    jobs.status,
    jobs.retry,
    jobs.cancel,
    health.notify,
    care.verify,
    care.report,
    care.events,
    tiers.migrate,
    tiers.evict,
    tiers.stage,
    tiers.pin,
    deletion.purge,
    care.rebuild,
    run.serve,
    accounts.user,
    accounts.token,
    accounts.audit,
    accounts.nlds_config,
    run.run,
    run.workers,
    health.health,
    health.stats,
    run.pause,
    run.resume,
    setup.config,
    setup.doctor,
    setup.catalog,
    demo.demo,
):
    cli.add_command(command)
