"""The command line: parse, call, print."""

from pathlib import Path

import click

from longhold.cli import completion  # noqa: F401  It teaches click how to complete in bash.
from longhold.cli.base import Invocation, Longhold, OnDemand

# Each command and its module, in the order of the help.
_COMMANDS = {
    "put": "put",
    "get": "get",
    "ls": "listing",
    "find": "listing",
    "diff": "diff",
    "meta": "meta",
    "export": "export",
    "login": "login",
    "logout": "login",
    "rm": "deletion",
    "undelete": "deletion",
    "retain": "deletion",
    "usage": "deletion",
    "quota": "deletion",
    "deposit": "deposit",
    "retrieve": "deposit",
    "search": "assets",
    "asset": "assets",
    "types": "registries",
    "schemas": "registries",
    "status": "jobs",
    "retry": "jobs",
    "cancel": "jobs",
    "notify": "health",
    "verify": "care",
    "report": "care",
    "events": "care",
    "migrate": "tiers",
    "evict": "tiers",
    "stage": "tiers",
    "pin": "tiers",
    "purge": "deletion",
    "rebuild": "care",
    "serve": "run",
    "user": "accounts",
    "token": "accounts",
    "audit": "accounts",
    "nlds-config": "accounts",
    "run": "run",
    "workers": "run",
    "health": "health",
    "stats": "health",
    "pause": "run",
    "resume": "run",
    "config": "setup",
    "doctor": "setup",
    "catalog": "setup",
    "completion": "completion",
    "demo": "demo",
}


@click.group(
    cls=Longhold,
    commands=OnDemand(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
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
      longhold login URL                 use another machine's archive

    Exit codes: 0 all done, 1 failed, 2 wrong usage, 3 done in part.
    """
    context.obj = Invocation(context, home, config, may_fork=context.obj == "alone")
